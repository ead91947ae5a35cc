"""Choose settings for each horizon group: by a deterministic grid, or by the paper's TPE procedure."""

from dataclasses import replace
from typing import Any

import numpy as np

from farcast.data.panel import Panel
from farcast.data.time.axis import DAY
from farcast.models.base import FitContext
from farcast.models.ridge.objective import Objective
from farcast.models.ridge.solver import Setting
from farcast.models.ridge.space import ALPHAS, STRENGTHS, Space
from farcast.models.ridge.weights import Choice
from farcast.models.study import minimise
from farcast.runtime import parallel_map

AVERAGED_LOOKBACKS = 5  # the best few, in each horizon group
DEFAULT_ALPHA = 0.25
DEFAULT_PULL = 0.5  # the relative gain that one validation window must show, for each unit of distance from the default


def _table(objective: Objective) -> tuple[list[Setting], np.ndarray]:
    settings = sorted(objective.scores)
    return settings, np.array([objective.scores[setting] for setting in settings])


def usual_lookback(panel: Panel) -> int:
    """Three weeks of steps shorter than a day; otherwise three seasons."""
    within_day = not panel.axis.dated or panel.axis.duration < DAY
    return 3 * max(panel.seasons[-1] if within_day and panel.seasons else panel.season, 4)


def _distance_from_default(settings: list[Setting], panel: Panel) -> np.ndarray:
    """One unit for each factor of 4 in lookback or of 25 in penalty, and for not centring on the last value."""
    usual = usual_lookback(panel)
    return np.array([
        abs(np.log2(s.lookback / usual)) / 2 + (s.span != 1) + abs(np.log(s.alpha / DEFAULT_ALPHA) / np.log(5)) / 2
        for s in settings
    ])  # fmt: skip


def _shares(objective: Objective, folds: np.ndarray, best: int) -> np.ndarray:
    """Settings x horizon groups, judged on some folds: the best setting of each of the best lookbacks.

    Errors are relative to the fold's best, so that one volatile fold does not decide alone, and later folds count
    more, as they train on nearly as much as the final fit. Far steps have few independent windows, and the winner
    among hundreds of settings is then mostly luck. So the fewer the windows, the more a setting far from the default
    must win by.
    """
    settings, scores = _table(objective)
    relative = scores[:, folds] / (scores[:, folds].min(axis=0) + 1e-9 * np.median(scores) + 1e-300)
    pull = DEFAULT_PULL / np.sqrt(objective.evidence)
    penalty = _distance_from_default(settings, objective.panel)[:, None] * pull
    cost = np.average(relative, axis=1, weights=folds + 1) + penalty
    cost, groups = np.round(cost, 7), np.arange(len(pull))
    lookbacks = np.array([setting.lookback for setting in settings])[:, None]
    winners = np.array([np.where(lookbacks == one, cost, np.inf).argmin(axis=0) for one in np.unique(lookbacks)])
    winners = np.take_along_axis(winners, np.argsort(cost[winners, groups], axis=0, kind="stable")[:best], axis=0)
    weights = np.exp((cost.min(axis=0) - cost[winners, groups]) / (pull / 4 + 0.002))
    shares = np.zeros_like(cost)
    shares[winners, groups] = np.where(weights > 0.1, np.round(weights, 3), 0)
    return shares / shares.sum(axis=0)


def choose(objective: Objective, best: int) -> Choice:
    shares = _shares(objective, np.arange(len(objective.folds)), best)
    settings, scores = _table(objective)
    used = np.flatnonzero(shares.any(axis=1))
    relative = scores / (scores.min(axis=0) + 1e-300 + 1e-9 * np.median(scores))
    best_lookbacks = np.array([settings[place].lookback for place in np.round(relative.sum(axis=1), 7).argmin(axis=0)])
    return Choice(tuple(settings[place] for place in used), shares[used], best_lookbacks)


def cross_validated_error(objective: Objective) -> np.ndarray:
    """By horizon group: each fold's error under the settings that the other folds choose."""
    scores, folds = _table(objective)[1], np.arange(len(objective.folds))
    errors = [_shares(objective, folds[folds != fold], AVERAGED_LOOKBACKS) * scores[:, fold] for fold in folds]
    return np.sum(errors, axis=(0, 1))


def grid(objective: Objective, space: Space, longest: int, season: int, ctx: FitContext) -> Choice:
    """Short lookbacks first, where every penalty is cheap; longer ones only around the penalties that did well.

    The search for one of many groups is repeated for each, and so tries fewer.
    """
    is_group = objective.is_group
    alphas: tuple[float, ...] = ALPHAS[::2] if is_group and longest > 200 else ALPHAS
    for warmup, lookbacks in space.lookbacks(longest, season).items():
        if objective.scores:
            chosen = choose(objective, 1)
            reaching = np.array([3 * setting.lookback > warmup for setting in chosen.settings]) @ chosen.shares
            if ctx.expired or (warmup > 1100 and reaching.mean() < 0.25):  # try the longest only if long ones lead
                break
            centre = np.average([np.log(s.alpha) for s in chosen.settings], weights=chosen.shares.sum(axis=1)) + 0.5
            nearest = sorted(ALPHAS, key=lambda alpha: abs(np.log(alpha) - centre))
            alphas = tuple(nearest[: 2 if warmup > (200 if is_group else 600) else 3 if warmup > 200 else None])
        objective.evaluate(space.settings(warmup, lookbacks, alphas, season))
    # Noise in time equals a larger penalty, so the grid has covered it. Noise in frequency is tried on the best.
    if space.augmentation is None and not ctx.expired:
        choice = choose(objective, 1)
        leader = choice.settings[int(choice.shares.sum(axis=1).argmax())]
        if leader.lookback <= 600:
            strengths = (space.strength,) if space.strength else STRENGTHS[1:]
            objective.evaluate([replace(leader, noise="frequency", strength=strength) for strength in strengths])
    return choose(objective, AVERAGED_LOOKBACKS)


def tpe(objective: Objective, space: Space, longest: int, season: int, ctx: FitContext) -> Choice:
    """One Optuna study for each horizon group, over the paper's ranges. A trial tries every penalty of the grid."""
    groups = len(objective.steps)

    def trial_error(trial: Any, group: int) -> float:
        lookback = min(space.lookback, longest) if space.lookback else 0
        lookback = lookback or trial.suggest_int("lookback", min(32, max(1, longest // 4)), longest, log=True)
        scope = space.scope or ("local" if space.trailing_share else None)
        span = 0
        if (scope or trial.suggest_categorical("scope", ["local", "global"])) == "local":
            span = max(1, int(lookback * (space.trailing_share or trial.suggest_float("share", 0.001, 1, log=True))))
        noise = space.augmentation or trial.suggest_categorical("noise", ["none", "time", "frequency"])
        strength = 0.0 if noise == "none" else space.strength or trial.suggest_float("strength", 0.001, 0.5, log=True)
        settings = [
            Setting(lookback, span, alpha, noise, strength, lookback)
            for alpha in ([space.alpha] if space.alpha else ALPHAS)
        ]
        objective.evaluate(settings)
        return float(min(objective.scores[setting][:, group].sum() for setting in settings))

    def study(group: int) -> dict[Setting, np.ndarray]:
        if not (group and ctx.expired):
            seeded = replace(ctx, seed=ctx.seed + group)
            minimise(lambda trials: [trial_error(one, group) for one in trials], space.trials, seeded, 'search="tpe"')
        return objective.scores

    for scores in parallel_map(study, range(groups), groups, in_turn=True):
        objective.scores |= scores
    return choose(objective, 1)
