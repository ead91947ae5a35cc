"""`zero-shot`: the pretrained network as a model. Its fit learns nothing."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast
from farcast.evaluation.residuals import Holdout
from farcast.models.base import DEFAULT_CONTEXT, FITTED_STATE, FitContext, FittedModel, ModelConfig, registered
from farcast.models.slow_sellers import slow_sellers
from farcast.models.zero_shot import masked
from farcast.models.zero_shot.always_zero import closed_steps
from farcast.models.zero_shot.features import NO_FLOOR, inputs
from farcast.models.zero_shot.history import LONGEST_WINDOW, History, Seasons
from farcast.models.zero_shot.network import MEDIAN, PROBABILITIES, forward
from farcast.models.zero_shot.scaling import least_units
from farcast.models.zero_shot.seasons import chosen_seasons, possible_seasons, unused_seasons
from farcast.models.zero_shot.spikes import recent_spikes, spike_notes
from farcast.persistence.components import saved_as
from farcast.runtime import batches, thread_map

BATCH_VALUES = 250_000  # that are read at once: few enough to stay in the processor's cache
ORIGIN_VALUES, STEP_VALUES = 300, 30  # what the other work for an origin, and for each of its steps, counts for in that


@cache
def pretrained_weights() -> dict[str, np.ndarray]:
    with files(__package__).joinpath("weights.npz").open("rb") as file:
        return dict(np.load(file))


@registered
@dataclass(frozen=True)
class ZeroShot(ModelConfig):
    """A small network, pretrained on generated series. It needs no fit, no torch and no download."""

    name = "zero-shot"
    calibrated = True
    pretrained = True

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> "FittedZeroShot":
        context = max(seasons.reach for seasons in possible_seasons(panel))
        notes = tuple(
            f"zero-shot takes two seasons and a year, and ignores that of {one:,} steps"
            for one in unused_seasons(panel)
        )
        return FittedZeroShot(horizon, context, pretrained_weights(), panel.sparse, notes=notes)

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        """Every past forecast is out of sample, so one model serves all the folds."""
        fitted = self.fit(holdout.panel, holdout.horizon)
        return fitted, fitted.predict(holdout.panel, holdout.origins)


@saved_as("zero-shot.fitted", f"{FITTED_STATE} weights sparse")
@dataclass(frozen=True, eq=False)
class FittedZeroShot(FittedModel):
    weights: dict[str, np.ndarray]  # float16
    sparse: bool  # then the point forecast is the mean

    def refitted(self, panel: Panel) -> FittedModel | None:
        return replace(self, sparse=panel.sparse)

    @cached_property
    def _weights(self) -> dict[str, np.ndarray]:
        return {name: weight.astype(np.float32) for name, weight in self.weights.items()}

    @property
    def padded(self) -> int:
        return min(self.context, LONGEST_WINDOW)

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        forecast = self.distribution(panel, origins)
        return forecast.with_mean_at(slow_sellers(panel, origins, forecast))

    def distribution(self, panel: Panel, origins: Origins) -> Forecast:
        """With the same kind of point forecast for every series."""
        history, gap = History.of(panel, origins)
        found = np.empty((len(PROBABILITIES) + 1, len(origins), self.horizon))

        def forecast(job: tuple[Seasons, np.ndarray, History]) -> None:
            seasons, rows, some = job
            found[:, rows] = self._forecast(some, seasons, gap[rows, None] + np.arange(self.horizon))

        thread_map(forecast, _jobs(history, possible_seasons(panel), self.horizon))
        quantiles, mean = found[:-1], found[-1]
        return Forecast(mean if self.sparse else quantiles[MEDIAN], PROBABILITIES, quantiles, mean)

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        return spike_notes(panel, origins, *recent_spikes(panel, origins))

    def always_zero(self, panel: Panel, origins: Origins) -> np.ndarray:
        """Origins x steps: a mask of the hours, days or months at which the series has always been 0."""
        (history, gap), closed = History.of(panel, origins), np.zeros((len(origins), self.horizon), bool)
        for seasons, rows, some in _jobs(history, possible_seasons(panel), self.horizon) if 0 in panel.values else ():
            x = some.recent(seasons.window, seasons.longest)
            at_zero = masked.gaps_of(x, x == 0).astype(np.float32)
            closed[rows] = closed_steps(some, seasons, at_zero, gap[rows, None] + np.arange(self.horizon))
        return closed

    def _forecast(self, history: History, seasons: Seasons, steps: np.ndarray) -> np.ndarray:
        """The quantiles and then the mean, as a first axis, in the data's units."""
        given, scaled = inputs(history, seasons, steps, least_units(history, seasons))
        quantiles, mean = forward(self._weights, given)
        mean = np.clip(mean, quantiles[..., 0], quantiles[..., -1])
        found = np.concatenate([np.moveaxis(quantiles, -1, 0), mean[None]])
        # A flat series has no scale but its level. It goes on exactly, and the more surely the longer it has lasted.
        flat, values = scaled.flat, masked.seen(scaled.raw[scaled.flat]).sum(axis=1, keepdims=True)
        found[:, flat] = (found[:, flat] - quantiles[flat, :, MEDIAN]) / values * (scaled.centre[flat, None] != 0)
        found[-1, flat] = 0
        nothing, rows = found <= given.floor[:, None], np.flatnonzero(given.floor > NO_FLOOR)
        if len(rows):
            nothing[:, rows] |= closed_steps(history[rows], seasons, scaled.at_zero[rows], steps[rows])
        return np.where(nothing, 0, scaled.centre[:, None] + scaled.unit[:, None] * found)


def _jobs(history: History, options: list[Seasons], horizon: int) -> list[tuple[Seasons, np.ndarray, History]]:
    """Batches of origins that have the same seasons, and histories of about the same length."""
    chosen, jobs = chosen_seasons(history, options), []
    for place in np.unique(chosen):
        seasons, rows = options[place], np.flatnonzero(chosen == place)
        rows = rows[np.argsort(history.lengths[rows], kind="stable")]
        window = np.clip(history.lengths[rows[-1]], seasons.longest, seasons.window)
        size = BATCH_VALUES // (window + ORIGIN_VALUES * (1 + seasons.yearly) + STEP_VALUES * horizon)
        bridged = history[rows].over_long_gaps(seasons)
        jobs += [(seasons, rows[part], bridged[part]) for part in batches(len(rows), size)]
    return jobs
