"""Forecasts that add up: MinT with diagonal weights (Wickramasuriya, Athanasopoulos and Hyndman, 2019).

A series counts by the inverse of its forecast's variance at that step, and a total by the inverse of the sum of its
series' variances, times one *total weight*. With a weight of 1, each level has as much say as the series themselves. With
0, the totals are plain sums. Validation chooses it.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from farcast.distribution.bounds import SMALL_COUNT, clipped
from farcast.distribution.forecast import Forecast
from farcast.distribution.hierarchy import Hierarchy
from farcast.distribution.joint import JointForecast
from farcast.evaluation.metrics import mean, ratio

TOTAL_WEIGHTS = (1 / 16, 1 / 4, 1)
LEAST_GAIN = 0.001  # on plain sums
LARGEST_GAP = 2  # between a total's forecast and its series', in sums of their standard deviations
DISAGREEMENT = (
    0.5  # of that gap squared, what adds to a total's variance: tuned on five public hierarchies, before their tests
)
SHARE_STEPS = 50  # a spectrum's first term is capped in steps, so that totals share their paths' scores
LEAST_FORECAST = 0.8  # of a total's size: in validation, the series that must have a forecast for it to count


def reconciled(
    summing: csr_array, means: np.ndarray, variances: np.ndarray, totals: np.ndarray, weight: float
) -> np.ndarray:
    """The series' means (series x steps), moved toward the totals' own forecasts, which may be NaN.

    Scaled as here, the system is so well conditioned that conjugate gradients solve all the steps in a few dozen rounds.
    """
    if not weight:
        return means
    limit = LARGEST_GAP * (summing @ np.sqrt(variances))
    gap = np.clip(totals - summing @ means, -limit, limit)
    unit = np.nan_to_num(ratio(~np.isnan(gap), np.sqrt(summing @ variances)))

    def moves(multipliers: np.ndarray) -> np.ndarray:
        return np.asarray(variances * (summing.T @ (unit * multipliers.reshape(gap.shape))))

    system = LinearOperator(
        (gap.size, gap.size), lambda x: (unit * (summing @ moves(x))).ravel() + x / weight, dtype=float
    )
    return means + moves(cg(system, (unit * np.nan_to_num(gap)).ravel(), rtol=1e-11)[0])


def chosen_weight(
    hierarchy: Hierarchy, modelled: np.ndarray, sizes: np.ndarray, parts: np.ndarray, totals: np.ndarray
) -> tuple[float, float]:
    """The total weight with the least error in validation, averaged over the levels; and its gain on plain sums.

    Args:
        modelled: the totals that have forecasts.
        sizes: each series' recent size; 0 for one that has ended.
        parts: the mean, the variance, the floor, the cap and the actual value, x series x cells. NaN without a forecast.
        totals: their means: modelled x cells.
    """
    has_forecast, summing = ~np.isnan(parts[0]) & (sizes > 0)[:, None], hierarchy.summing[modelled]
    means, variances, floor, cap, actual = np.where(has_forecast, parts, 0)
    share = (summing @ (sizes[:, None] * has_forecast)) / (summing @ sizes)[:, None]
    totals = np.where(share >= LEAST_FORECAST, totals * share, np.nan)

    def errors(weight: float) -> np.ndarray:
        found = np.clip(reconciled(summing, means, variances, totals, weight), floor, cap)
        return np.linalg.norm(hierarchy.summing @ np.nan_to_num(actual - found), axis=1)

    def gain(weight: float) -> float:
        own = errors(weight)
        change = ratio(2 * (plain - own), plain + own)
        return float(mean(np.array([mean(change[hierarchy.level == level]) for level in range(len(hierarchy.names))])))

    plain = errors(0)
    gains = np.nan_to_num([gain(weight) for weight in TOTAL_WEIGHTS])
    return (TOTAL_WEIGHTS[gains.argmax()], float(gains.max())) if gains.max() >= LEAST_GAIN else (0.0, 0.0)


def added_up(
    hierarchy: Hierarchy, running: np.ndarray, parts: JointForecast, totals: JointForecast, weight: float
) -> JointForecast:
    """A forecast for each node that holds any of the `parts`, from one time. Those that are not `running` count as 0.

    The `series` of the parts are places among the hierarchy's series, and those of the totals among its nodes. Each
    node keeps the quantiles of its own forecast, moved to its reconciled mean.
    """
    nodes = np.flatnonzero(hierarchy.holding(np.isin(np.arange(len(running)), parts.series)))
    summing, live = hierarchy.summing[:, parts.series], running[parts.series, None]
    floor, cap = (np.where(live, limit, 0) for limit in (parts.floor, parts.cap))
    parts = replace(parts, forecast=clipped(parts.forecast, floor, cap), floor=floor, cap=cap)
    means = reconciled(summing[totals.series], parts.mean, parts.forecast.variance, totals.mean, weight)
    summing, means = summing[nodes], np.clip(means, floor, cap)

    row = np.zeros(len(hierarchy.ids), np.int64)
    row[np.r_[totals.series, hierarchy.totals + parts.series]] = np.arange(len(totals) + len(parts))
    own = JointForecast.join([totals, parts])[row[hierarchy.stand_ins(running)[nodes]]]
    floor, cap, total = summing @ floor, summing @ cap, summing @ means
    own = _with_spread(own, parts, summing)
    is_series = nodes >= hierarchy.totals
    counts = (summing @ ~parts.counts == 0) & ((np.abs(total).mean(axis=1) < SMALL_COUNT) | own.counts)
    return replace(
        own, series=nodes, forecast=clipped(_moved(own.forecast, total, floor), floor, cap), floor=floor, cap=cap,
        counts=counts, risk=_risk(summing, parts, means), actuals=_actuals(summing, parts, is_series),
        risk_scores={name: np.r_[np.full(len(nodes) - len(parts), np.nan), values] for name, values in parts.risk_scores.items()},
    )  # fmt: skip


def _with_spread(own: JointForecast, parts: JointForecast, summing: csr_array) -> JointForecast:
    """A total's own forecast, wider where it disagrees with the sum of its series': one of the two is then off by more
    than it allows for. But a total is never less sure than if all its series erred as one, at a step or over all steps."""
    forecast, deviation = own.forecast, np.sqrt(own.forecast.variance)
    gap = np.nan_to_num(ratio(np.abs(own.mean - summing @ parts.mean), deviation)).clip(0, LARGEST_GAP)
    # The intervals of a series that seldom sells say too little of its deviation, which is at least its mean.
    seldom = parts.forecast.quantile(0.5) <= parts.floor
    of_parts = np.maximum(np.sqrt(parts.forecast.variance), np.where(seldom, parts.mean - parts.floor, 0))
    stretch = np.fmin(np.sqrt(1 + DISAGREEMENT * gap**2), ratio(summing @ of_parts, deviation))
    assert forecast.quantiles is not None
    own = replace(
        own,
        forecast=replace(
            forecast, quantiles=forecast.quantiles + (stretch - 1) * (forecast.quantiles - forecast.quantile(0.5))
        ),
    )
    if "spectrum" not in own.copula or own.horizon == 1:
        return own
    spectrum, theirs = (
        joint.copula["spectrum"] / joint.copula["spectrum"].sum(axis=1, keepdims=True) for joint in (own, parts)
    )
    most = ratio(summing @ (of_parts.sum(axis=1) * np.sqrt(theirs[:, 0])), np.sum(stretch * deviation, axis=1)) ** 2
    over = most < spectrum[:, 0] * (1 - 1e-9)
    first, capped = np.ceil(most[over] * SHARE_STEPS) / SHARE_STEPS, own.copula["spectrum"].copy()
    capped[over, 0] = np.minimum(capped[over, 0], capped[over, 1:].sum(axis=1) * first / np.maximum(1 - first, 1e-9))
    return replace(own, copula=own.copula | {"spectrum": capped})


def _moved(forecast: Forecast, means: np.ndarray, floor: np.ndarray) -> Forecast:
    """With these means. Quantiles between the floor and the mean move in proportion, so those on the floor stay there."""
    assert forecast.quantiles is not None and forecast.mean is not None
    bounded = np.where(np.isfinite(floor), floor, np.nan)
    shares = np.nan_to_num(ratio(forecast.quantiles - bounded, forecast.mean - bounded), nan=1).clip(0, 1)
    return Forecast(means, forecast.probabilities, forecast.quantiles + shares * (means - forecast.mean), means)


def _risk(summing: csr_array, parts: JointForecast, means: np.ndarray) -> dict[str, np.ndarray]:
    """A total's risk is that of its series, weighted by their forecasts. It is rejected if most of its units are."""
    if not parts.risk:
        return {}
    units = np.abs(means).sum(axis=1) + 1e-100
    risk, rejected = (summing @ (units * parts.risk[name]) / (summing @ units) for name in ("risk", "reject"))
    return {"risk": risk, "reject": rejected > 0.5}


def _actuals(summing: csr_array, parts: JointForecast, is_series: np.ndarray) -> dict[str, np.ndarray]:
    """A total has no actual value where one of its series has a gap, unless that series has ended or was closed."""
    found, given = {}, parts.actuals
    if "so_far" in given:
        found["so_far"] = np.where(
            summing @ ~np.isnan(given["so_far"]) > 0, summing @ np.nan_to_num(given["so_far"]), np.nan
        )
    if "actual" in given:
        found["actual"] = summing @ np.where(given["ended"], 0, parts.summable("actual"))
        found["naive"] = summing @ (parts.summable("naive") * (parts.cap != 0))
        found["closed"] = np.zeros(found["actual"].shape, bool)
        for name in ("actual", "closed"):
            found[name][is_series] = given[name]
    return found
