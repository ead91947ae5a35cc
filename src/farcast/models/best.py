"""`best`: the quantiles of `auto`, averaged with those of Chronos-2.

Beside those two, NHITS, ETS and ridge gained next to nothing on public data, so no other model is tried unless asked for.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast, interval_ends
from farcast.evaluation.metrics import mean, pinball, ratio
from farcast.evaluation.residuals import Holdout
from farcast.evaluation.splits import middle_windows
from farcast.models.auto.model import Auto
from farcast.models.base import FITTED_STATE, FitContext, FittedModel, ModelConfig, registered
from farcast.models.chronos import Chronos, Chronos2
from farcast.models.ensemble import Ensemble, FittedEnsemble, Leaderboard, Tried, attempt
from farcast.notes import merged
from farcast.persistence.components import saved_as

# Tuned on error and interval loss over 13 public tasks, at windows before their test windows.
CHRONOS_SHARE = 0.4  # with no evidence. Any other member starts at 0.
PRIOR_WINDOWS, LEAST_PULL = 24, 0.05  # the pull toward that: it fades as independent windows add up, but not wholly
INTERVAL_WEIGHT = 1 / 3  # of the interval loss, beside the error
SHARES = np.linspace(0, 1, 11)
BUDGET = 0.4  # of the work that Chronos spends on validation when it is alone
# Its validation stops after so many independent windows if it has earned nothing, and in any case after so many.
HOPELESS_WINDOWS, SETTLED_WINDOWS = 100, 600


@registered
@dataclass(frozen=True)
class Best(Ensemble):
    """`auto`, moved toward each of its members in turn, as far as validation favours that."""

    name = "best"
    calibrated = True
    members: tuple[ModelConfig, ...] = (Chronos2(context=2048),)

    def holdout(self, panel: Panel, horizon: int, brief: bool = False) -> Holdout:
        return Auto().holdout(panel, horizon, brief)

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        """Where a costly member was not run, the out-of-fold forecast is `auto`'s, whose errors are much the same."""
        tried, notes = [Tried(Auto(), *Auto().cross_validate(holdout, ctx.share(0.5)))], list[str]()
        forecast, weights = tried[0].forecast, np.ones(1)
        for place, member in enumerate(self.members):
            prior, run = 0.0, member.cross_validate
            if isinstance(member, Chronos):
                prior = CHRONOS_SHARE
                run = partial(member.sampled, budget=BUDGET, enough=partial(_is_settled, holdout, forecast, prior))
            if ctx.expired:
                notes.append(f"no time was left for {member.name}")
            elif found := attempt(member, run, holdout, ctx.share(1 / (len(self.members) - place)), notes):
                share = _share(holdout, forecast, prior, found.forecast)[0]
                forecast, weights = blended(forecast, found.forecast, share), np.r_[(1 - share) * weights, share]
                tried.append(found)

        common = np.all([np.isfinite(one.forecast.point).all(axis=1) for one in tried], axis=0)
        points = (*(one.forecast.point for one in tried), forecast.point, holdout.seasonal_naive)
        mase = np.array([float(mean(np.abs(holdout.scaled_errors(point[common], common)))) for point in points])
        board = Leaderboard((*(one.config.name for one in tried), "ensemble", "seasonal naive"), mase, weights)
        places = np.r_[0, np.flatnonzero(weights[1:]) + 1]  # `auto` stays, as it knows what is closed
        members, names = tuple(tried[at].fitted for at in places), tuple(tried[at].config.name for at in places)
        notes += [note for member in members for note in member.notes if "\n" not in note]  # one leaderboard is enough
        notes += [str(board)] if common.any() else []
        context, by_step = max(member.context for member in members), np.tile(weights[places, None], holdout.horizon)
        return FittedBest(
            holdout.horizon, context, members, names, by_step, board, notes=tuple(merged(notes))
        ), forecast


def blended(forecast: Forecast, other: Forecast, share: float) -> Forecast:
    """Each quantile moves this share of the way to the other's, or with its point if it has none.

    A step that is certain, such as a closed day, stays as it is. So does one that the other has no forecast for.
    """
    assert forecast.quantiles is not None and forecast.mean is not None
    is_open = np.isfinite(other.point) & (forecast.quantiles[-1] > forecast.quantiles[0])
    move = spread = np.where(is_open, share * (other.point - forecast.point), 0)
    if other.quantiles is not None:
        spread = np.where(is_open, share * (other.at(forecast.probabilities).quantiles - forecast.quantiles), 0)
    return Forecast(forecast.point + move, forecast.probabilities, forecast.quantiles + spread, forecast.mean + move)


def _share(holdout: Holdout, forecast: Forecast, prior: float, other: Forecast) -> tuple[float, float]:
    """The other's, by its error and interval loss on the origins that it forecast; and their independent windows."""
    scored = (holdout.mase_scale[:, 0] > 0) & ~np.isnan(holdout.actual).all(axis=1)
    rows = np.flatnonzero(scored & np.isfinite(other.point).all(axis=1))
    if not len(rows):
        return prior, 0
    actual, scale, power = holdout.actual[rows], holdout.mase_scale[rows], 1 + holdout.panel.sparse
    forecast, other = forecast[rows], other[rows]

    def loss(share: float) -> float:
        mixed = blended(forecast, other, share)
        error = np.mean(mean(np.abs(ratio(actual - mixed.point, scale)) ** power, axis=1) ** (1 / power))
        ends = np.mean([mean(pinball(actual - mixed.quantile(end), end) / scale) for end in interval_ends(80, 95)])
        return float(np.log(np.array([error, ends]) + 1e-12) @ [1 - INTERVAL_WEIGHT, INTERVAL_WEIGHT])

    windows = float(middle_windows(holdout.origins[rows], len(holdout.panel), holdout.horizon).sum())
    costs = [loss(share) for share in SHARES] + (PRIOR_WINDOWS / windows + LEAST_PULL) * (SHARES - prior) ** 2
    return float(SHARES[np.argmin(costs)]), windows


def _is_settled(holdout: Holdout, forecast: Forecast, prior: float, other: Forecast) -> bool:
    share, windows = _share(holdout, forecast, prior, other)
    return windows >= (SETTLED_WINDOWS if share else HOPELESS_WINDOWS)


@saved_as("best.fitted", f"{FITTED_STATE} members names weights leaderboard")
@dataclass(frozen=True, eq=False)
class FittedBest(FittedEnsemble):
    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        forecast, weights = self.members[0].predict(panel, origins), self.weights[:, 0]
        for member, share in zip(self.members[1:], weights[1:] / np.cumsum(weights)[1:], strict=True):
            forecast = blended(forecast, member.predict(panel, origins), share)
        return forecast
