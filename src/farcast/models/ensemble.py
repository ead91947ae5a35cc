"""A weighted mean of any models, with weights learned by horizon range from their out-of-fold residuals."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast
from farcast.errors import BugWarning, FarcastError, MachineError
from farcast.evaluation import metrics
from farcast.evaluation.residuals import Holdout
from farcast.memory import memory_explained
from farcast.models.base import DEFAULT_CONTEXT, FITTED_STATE, FitContext, FittedModel, ModelConfig, Sums
from farcast.models.ensemble_weights import weights_by_step
from farcast.notes import merged
from farcast.persistence.components import saved_as
from farcast.runtime import track


@saved_as("ensemble", "members")
@dataclass(frozen=True)
class Ensemble(ModelConfig):
    """What a list given as `model` becomes. A member that fails is left out, and reported."""

    members: tuple[ModelConfig, ...] = ()
    uses = ("calendar", "known", "past", "static")

    @property
    def name(self) -> str:  # type: ignore[override]
        return "+".join(member.name for member in self.members)

    @property
    def costly(self) -> bool:
        return any(member.costly for member in self.members)

    @property
    def sample_values(self) -> float:
        return max((member.sample_values for member in self.members), default=super().sample_values)

    def check_installed(self) -> None:
        for member in self.members:
            member.check_installed()

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        return self.cross_validate(self.holdout(panel, horizon, brief=True), ctx)[0]

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        panel, notes = holdout.panel, list[str]()
        tried = _cross_validate_each(self.members, holdout, ctx, notes)
        errors = np.array([holdout.scaled_errors(one.forecast.point) for one in tried])
        common = ~np.isnan(errors[:, :, 0]).any(axis=0)  # the origins on which all the members can be compared
        places, weights = weights_by_step(errors, holdout.origins[common], panel)
        kept = [tried[place] for place in places]

        forecast = combine([one.forecast for one in kept], weights, holdout.seasonal_naive)
        # Where a costly member was not run, the rest would be another mix than the one that is served.
        for one in kept:
            if one.config.costly:
                forecast.point[np.isnan(one.forecast.point).any(axis=1)] = np.nan

        compared = [*errors, *map(holdout.scaled_errors, (forecast.point, holdout.seasonal_naive))]
        shares = np.zeros(len(tried))
        shares[places] = weights.mean(axis=1)
        board = Leaderboard(
            (*(one.config.name for one in tried), "ensemble", "seasonal naive"),
            np.array([float(metrics.mean(np.abs(one[common]))) for one in compared]),
            shares,
        )
        notes += [note for one in kept for note in one.fitted.notes]
        notes += self.unused(panel, {role for one in kept for role in one.config.uses})
        if common.any():
            notes.append(str(board))
        members, names = tuple(one.fitted for one in kept), tuple(one.config.name for one in kept)
        context = max(panel.season, *(member.context for member in members))
        fitted = FittedEnsemble(holdout.horizon, context, members, names, weights, board, notes=tuple(merged(notes)))
        return fitted, forecast


class Tried(NamedTuple):
    config: ModelConfig
    fitted: FittedModel
    forecast: Forecast  # NaN where it gave no finite one


def _cross_validate_each(
    members: Sequence[ModelConfig], holdout: Holdout, ctx: FitContext, notes: list[str]
) -> list[Tried]:
    """In turn, each with its share of the time that is left."""
    tried: list[Tried] = []
    ctx = replace(ctx, shared={Ensemble: holdout.panel})
    for place, member in enumerate(track(members, "fitting members", len(members))):
        share = member.cost / sum(later.cost for later in members[place:])
        if tried and ctx.expired:
            notes.append(f"no time was left for {member.name}")
        elif found := attempt(member, member.cross_validate, holdout, ctx.share(share), notes):
            tried.append(found)
    if not tried:
        raise FarcastError(f"No model could be fitted. {'; '.join(notes)}")
    return tried


def attempt(
    member: ModelConfig,
    cross_validate: Callable[[Holdout, FitContext], tuple[FittedModel, Forecast]],
    holdout: Holdout,
    ctx: FitContext,
    notes: list[str],
) -> Tried | None:
    """If the member fails, for all series or for some, that goes in the `notes`."""
    try:
        with memory_explained():
            fitted, forecast = cross_validate(holdout, ctx)
    except MachineError:
        raise
    except Exception as error:
        if not isinstance(error, FarcastError | np.linalg.LinAlgError):  # what odd data can cause
            warnings.warn(f"{member.name} raised {error!r}, which is a bug", BugWarning, stacklevel=1)
        notes.append(f"{member.name} failed and was left out: {error}")
        return None
    panel, forecast = holdout.panel, forecast.map(lambda values: np.where(np.isfinite(values), values, np.nan))
    failed = holdout.origins.mask(np.isnan(forecast.point).any(axis=1), len(panel))
    if failed.any() and not member.costly:
        notes.append(f"{member.name} gave no finite forecast for {panel.names(failed)}; the others stand in")
    return Tried(member, fitted, forecast)


def combine(forecasts: Sequence[Forecast], weights: np.ndarray, fallback: np.ndarray) -> Forecast:
    """The weighted mean of the points, and of the quantiles' distances from them. `weights` is members x steps.

    Members with no quantiles, or no finite forecast, leave their weight to the others. With none left, the
    `fallback` is the forecast.
    """

    def average(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        usable = np.isfinite(values)
        shares = weights[:, None] * usable
        return np.asarray(np.sum(shares * np.where(usable, values, 0), axis=0) / np.maximum(shares.sum(axis=0), 1e-300))

    # Averaging the distances from the fallback keeps a constant series exact, however large.
    point = fallback + average(np.array([one.point for one in forecasts]) - fallback, weights)
    having = [place for place, one in enumerate(forecasts) if one.quantiles is not None]
    if not having:
        return Forecast(point)
    grid = tuple(sorted({probability for place in having for probability in forecasts[place].probabilities}))
    distances = (np.array([forecasts[at].quantile(one) - forecasts[at].point for at in having]) for one in grid)
    return Forecast(point, grid, point + np.array([average(one, weights[having]) for one in distances]))


@saved_as("ensemble.leaderboard", "names mase weights")
@dataclass(frozen=True, eq=False)
class Leaderboard:
    names: tuple[str, ...]  # the members, then the ensemble and seasonal naive
    mase: np.ndarray
    weights: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """A weight for each name. Seasonal naive has one if `weights` has one more than the members."""
        members = len(self.names) - 2
        return np.r_[self.weights[:members], np.nan, self.weights[members:], np.nan][: len(self.names)]

    def __str__(self) -> str:
        shares = ["" if np.isnan(weight) else f"{weight:8.0%}" for weight in self.shares]
        lines = [f"  {self.names[i]:<16}{self.mase[i]:8.3f}{shares[i]}" for i in np.argsort(self.mase, kind="stable")]
        return "\n".join([f"{'Validation':<18}{'MASE':>8}{'weight':>8}", *lines])


@saved_as("ensemble.fitted", f"{FITTED_STATE} members names weights leaderboard")
@dataclass(frozen=True, eq=False)
class FittedEnsemble(FittedModel):
    members: tuple[FittedModel, ...]
    names: tuple[str, ...]
    weights: np.ndarray  # members x steps
    leaderboard: Leaderboard

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        forecasts = [member.predict(panel, origins) for member in self.members]
        return combine(forecasts, self.weights, metrics.seasonal_naive(panel, origins, self.horizon, panel.season))

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        return list(dict.fromkeys(note for member in self.members for note in member.caveats(panel, origins)))

    def refitted(self, panel: Panel) -> FittedModel | None:
        members = tuple(filter(None, (member.refitted(panel) for member in self.members)))
        return replace(self, members=members) if len(members) == len(self.members) else None

    @property
    def padded(self) -> int:
        return max(member.padded for member in self.members)

    @property
    def multivariate(self) -> bool:
        return any(member.multivariate for member in self.members)

    @property
    def solves_from_sums(self) -> bool:
        return any(member.solves_from_sums for member in self.members)

    def sums(self, panel: Panel) -> Sums:
        found = [member.sums(panel) for member in self.members]
        return {(place, *key): value for place, own in enumerate(found) for key, value in own.items()}

    def solved(self, sums: Sums) -> FittedModel:
        members = (
            member.solved({key[1:]: value for key, value in sums.items() if key[0] == place})
            for place, member in enumerate(self.members)
        )
        return replace(self, members=tuple(members))
