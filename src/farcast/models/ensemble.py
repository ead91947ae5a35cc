"""A weighted mean of any models, with weights learned by horizon range from the error table."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.errors import BugWarning, FarcastError, MachineError
from farcast.evaluation import metrics
from farcast.evaluation.splits import make_folds
from farcast.memory import memory_explained
from farcast.models.base import DEFAULT_CONTEXT, FitContext, FittedModel, Fold, Model, Prediction, Sums
from farcast.models.ensemble_weights import by_step
from farcast.models.naive import FittedNaive
from farcast.notes import merged
from farcast.runtime import track


@dataclass(frozen=True)
class Ensemble(Model):
    """What a list given as `model` becomes. A member that fails is left out, and reported."""

    members: tuple[Model, ...] = ()
    uses = ("calendar", "known", "past", "static")
    shift_invariant = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return "+".join(member.name for member in self.members)

    @property
    def costly(self) -> bool:
        return any(member.costly for member in self.members)

    @property
    def sample_values(self) -> float:
        return max((member.sample_values for member in self.members), default=super().sample_values)

    def choose(self, panel: Panel, horizon: int) -> tuple[Model, ...]:
        return self.members

    def check_installed(self) -> None:
        for member in self.members:
            member.check_installed()

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        return self.cross_validate(panel, horizon, make_folds(panel, horizon), ctx)[0]

    def cross_validate(
        self, panel: Panel, horizon: int, folds: Sequence[Fold], ctx: FitContext
    ) -> tuple[FittedModel, Prediction]:
        notes: list[str] = []
        done = _rehearse_each(self.choose(panel, horizon), panel, horizon, folds, ctx, notes)
        origins = Origins.join([fold.origins for fold in folds])
        actual, scale = panel.actuals(origins, horizon), metrics.mase_scale(panel, origins)[:, None]
        naive = FittedNaive(horizon, panel.season).predict(panel, origins).mean
        means = np.array([one.mean for one in done])
        for one in done:
            spoilt = np.isin(np.arange(len(panel)), origins.series[np.isnan(one.mean).any(axis=1)])
            if spoilt.any() and not one.model.costly:
                notes.append(f"{one.model.name} gave no finite forecast for {panel.names(spoilt)}; the others stand in")
        errors = metrics.ratio(actual - means, scale)
        common = ~np.isnan(errors[:, :, 0]).any(axis=0)
        kept, weights = by_step(errors, origins[common], panel)
        prediction = combine(means[kept], weights, naive)

        names, scored = [one.model.name for one in done], [*means, prediction.mean, naive]
        mase = np.array([float(metrics.mean(metrics.ratio(np.abs(actual - one), scale)[common])) for one in scored])
        shares = np.zeros(len(done))
        shares[kept] = weights.mean(axis=1)
        board = Leaderboard((*names, "ensemble", "seasonal naive"), mase, shares)
        members, names = tuple(done[place].fitted for place in kept), [names[place] for place in kept]
        notes += [note for member in members for note in member.notes]
        notes += Model.unused(self, panel, {role for place in kept for role in done[place].model.uses})
        notes += [str(board)] * bool(common.any())
        context = max(panel.season, *(member.context for member in members))
        fitted = FittedEnsemble(horizon, context, members, tuple(names), weights, board, notes=tuple(merged(notes)))
        return fitted, prediction


class _Rehearsed(NamedTuple):
    model: Model
    fitted: FittedModel
    mean: np.ndarray  # NaN where it gave no finite forecast


def _rehearse_each(
    members: Sequence[Model], panel: Panel, horizon: int, folds: Sequence[Fold], ctx: FitContext, notes: list[str]
) -> list[_Rehearsed]:
    """In turn, each with its share of the time that is left. Those that fail are noted."""
    done: list[_Rehearsed] = []
    ctx = replace(ctx, shared={Ensemble: panel})
    for place, member in enumerate(track(members, "fitting members", len(members))):
        if done and ctx.expired:
            notes.append(f"no time was left for {member.name}")
            continue
        try:
            share = member.cost / sum(later.cost for later in members[place:])
            with memory_explained():
                fitted, prediction = member.cross_validate(panel, horizon, folds, ctx.share(share))
            done.append(_Rehearsed(member, fitted, np.where(np.isfinite(prediction.mean), prediction.mean, np.nan)))
        except MachineError:
            raise
        except Exception as error:
            if not isinstance(error, FarcastError | np.linalg.LinAlgError):  # what odd data can cause
                warnings.warn(f"{member.name} raised {error!r}, which is a bug", BugWarning, stacklevel=1)
            notes.append(f"{member.name} failed and was left out: {error}")
    if not done:
        raise FarcastError(f"No model could be fitted. {'; '.join(notes)}")
    return done


def combine(means: np.ndarray, weights: np.ndarray, fallback: np.ndarray) -> Prediction:
    """Members x origins x steps. Where a member has no finite forecast, the others share its weight."""
    usable = np.isfinite(means)
    shares = weights[:, None] * usable
    shares = shares / np.maximum(shares.sum(axis=0), 1e-300)
    apart = np.where(usable, means - fallback, 0)
    mean = np.sum(shares * apart, axis=0)
    return Prediction(fallback + mean)


@dataclass(frozen=True, eq=False)
class Leaderboard:
    names: tuple[str, ...]  # the members, then the ensemble and seasonal naive
    mase: np.ndarray
    weights: np.ndarray

    def __str__(self) -> str:
        shares = [f"{weight:8.0%}" for weight in self.weights] + ["", ""]
        lines = [f"  {self.names[i]:<16}{self.mase[i]:8.3f}{shares[i]}" for i in np.argsort(self.mase, kind="stable")]
        return "\n".join([f"{'Validation':<18}{'MASE':>8}{'weight':>8}", *lines])


@dataclass(frozen=True, eq=False)
class FittedEnsemble(FittedModel):
    members: tuple[FittedModel, ...]
    names: tuple[str, ...]
    weights: np.ndarray  # members x steps
    leaderboard: Leaderboard

    def predict(self, panel: Panel, origins: Origins) -> Prediction:
        means = np.array([member.predict(panel, origins).mean for member in self.members])
        return combine(means, self.weights, FittedNaive(self.horizon, panel.season).predict(panel, origins).mean)

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        return list(dict.fromkeys(note for member in self.members for note in member.caveats(panel, origins)))

    @property
    def together(self) -> bool:
        return any(member.together for member in self.members)

    @property
    def pools(self) -> bool:
        return any(member.pools for member in self.members)

    def sums(self, panel: Panel) -> Sums:
        found = [member.sums(panel) for member in self.members]
        return {(place, *key): value for place, own in enumerate(found) for key, value in own.items()}

    def pooled(self, sums: Sums) -> FittedModel:
        members = (
            member.pooled({key[1:]: value for key, value in sums.items() if key[0] == place})
            for place, member in enumerate(self.members)
        )
        return replace(self, members=tuple(members))

    def adopt(self, panel: Panel) -> FittedModel:
        return replace(self, members=tuple(member.adopt(panel) for member in self.members))
