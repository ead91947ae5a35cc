"""A weighted mean of any models, with weights learned by horizon range from the error table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.errors import FarcastError
from farcast.evaluation import metrics
from farcast.evaluation.origins import independent_windows, make_folds
from farcast.models.base import DEFAULT_RUN, Fitted, Fold, Model, Prediction, Run
from farcast.models.naive import FittedNaive
from farcast.models.ridge.weights import blend
from farcast.runtime import track
from farcast.selection.weights import learn, ranges

LEAST = 0.03  # a member that never gets this much weight is dropped


@dataclass(frozen=True)
class Ensemble(Model):
    """What a list given as `model` becomes. A member that fails is left out, and reported."""

    members: tuple[Model, ...] = ()
    uses = ("calendar", "known", "past", "static")
    shift_free = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return "+".join(member.name for member in self.members)

    def choose(self, panel: Panel, horizon: int) -> tuple[Model, ...]:
        return self.members

    def check_installed(self) -> None:
        for member in self.members:
            member.check_installed()

    def fit(self, panel: Panel, horizon: int, run: Run = DEFAULT_RUN) -> Fitted:
        return self.rehearse(panel, horizon, make_folds(panel, horizon), run)[0]

    def rehearse(self, panel: Panel, horizon: int, folds: Sequence[Fold], run: Run) -> tuple[Fitted, Prediction]:
        members, notes, run = self.choose(panel, horizon), [], replace(run, shared={Ensemble: panel})
        done: list[tuple[Model, Fitted, Prediction]] = []
        for place, member in enumerate(track(members, "fitting members", len(members))):
            if done and run.expired:
                notes.append(f"no time was left for {member.name}")
                continue
            try:
                share = member.cost / sum(later.cost for later in members[place:])
                done.append((member, *member.rehearse(panel, horizon, folds, run.share(share))))
            except Exception as error:
                notes.append(f"{member.name} failed and was left out: {error}")
        if not done:
            raise FarcastError(f"No model could be fitted. {'; '.join(notes)}")

        origins = Origins.join([fold.origins for fold in folds])
        actual, scale = panel.actuals(origins, horizon), metrics.naive_error(panel, origins)[:, None]
        naive = FittedNaive(horizon, panel.season).predict(panel, origins).mean
        means = np.array([np.where(np.isfinite(prediction.mean), prediction.mean, np.nan) for _, _, prediction in done])
        for (member, _, _), found in zip(done, means, strict=True):
            spoilt = np.isin(np.arange(len(panel)), origins.series[np.isnan(found).any(axis=1)])
            if spoilt.any() and not member.samples_origins:
                notes.append(f"{member.name} gave no finite forecast for {panel.names(spoilt)}; the others stand in")
        errors, edges = metrics.ratio(actual - means, scale), ranges(horizon)
        common = ~np.isnan(errors[:, :, 0]).any(axis=0)
        sparse = panel.sparse  # absolute error would reward a forecast of nothing
        weights = np.array([
            learn(errors[:, :, begin:stop].reshape(len(done), -1), max(independent_windows(origins[common], len(panel), np.array([stop])).sum(), 1), sparse)
            for begin, stop in zip(edges[:-1], edges[1:], strict=True)
        ]).T  # fmt: skip
        weights = np.round(0.8 * weights + 0.2 * weights.mean(axis=1, keepdims=True), 3)
        kept = np.flatnonzero(weights.max(axis=1) >= LEAST)
        weights = np.maximum(weights[kept], 1e-3) @ blend(edges)
        weights /= weights.sum(axis=0)
        prediction = combine(means[kept], weights, naive)

        names = [member.name for member, _, _ in done]
        scored = [*means, prediction.mean, naive]
        mase = np.array([float(metrics.mean(metrics.ratio(np.abs(actual - one), scale)[common])) for one in scored])
        shares = np.zeros(len(done))
        shares[kept] = weights.mean(axis=1)
        board = Leaderboard((*names, "ensemble", "seasonal naive"), mase, shares)
        notes += [note for place in kept for note in done[place][1].notes]
        notes += Model.unused(self, panel, {role for place in kept for role in done[place][0].uses})
        chosen = tuple(done[place][1] for place in kept)
        context = max(panel.season, *(fitted.context for fitted in chosen))
        notes += [str(board)] * bool(common.any())
        return FittedEnsemble(
            horizon,
            context,
            chosen,
            tuple(names[place] for place in kept),
            weights,
            board,
            notes=tuple(dict.fromkeys(notes)),
        ), prediction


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
class FittedEnsemble(Fitted):
    members: tuple[Fitted, ...]
    names: tuple[str, ...]
    weights: np.ndarray  # members x steps
    leaderboard: Leaderboard

    def predict(self, panel: Panel, origins: Origins) -> Prediction:
        means = np.array([member.predict(panel, origins).mean for member in self.members])
        return combine(means, self.weights, FittedNaive(self.horizon, panel.season).predict(panel, origins).mean)

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        return list(dict.fromkeys(note for member in self.members for note in member.caveats(panel, origins)))
