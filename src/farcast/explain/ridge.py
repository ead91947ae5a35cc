"""What ridge's search and weights say about the data, and an exact split of its forecasts."""

from typing import Any

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.data.time.axis import DAY, spell
from farcast.errors import some
from farcast.evaluation.metrics import ratio
from farcast.models.ridge.effects import effect_by_column
from farcast.models.ridge.lags import Lags
from farcast.models.ridge.model import FittedRidge

LAST_LAGS = 3  # the lags that count as "the last values"
CYCLE_NAMES = {
    "1 day": "a daily cycle",
    "1 week": "a weekly cycle",
    "1 year": "a yearly cycle",
    "52 weeks": "a yearly cycle",
}


def in_units(steps: int, panel: Panel) -> str:
    """A number of steps as a span of time, such as "2 weeks", where the time axis allows."""
    axis = panel.axis
    if axis.slots and steps % len(axis.slots) == 0:
        return spell(steps // len(axis.slots) * 7 * DAY)
    if axis.slots or axis.unit == "number":
        return "1 step" if steps == 1 else f"{steps} steps"
    return spell(steps * axis.duration)


def tables(fitted: FittedRidge, training: Panel, panel: Panel) -> dict[str, Any]:
    """Ridge's fields of an `Explanation`."""
    lags, map_of = fitted.lags, fitted.series.lookup(training, "map", 0)
    weights = mean_weights(lags, map_of)
    lag_weights = pd.DataFrame(weights, columns=np.arange(1, weights.shape[1] + 1).astype(str))
    lag_weights.insert(0, "lag", np.arange(1, len(weights) + 1))
    return {
        "settings": settings(lags, map_of, training),
        "exponent": exponent(lags),
        "lag_weights": lag_weights,
        "strongest_lags": strongest(weights, panel),
        "alike": alike(lags, map_of, training) if len(training) > 1 else None,
    }


def sentences(fitted: FittedRidge, panel: Panel) -> list[str]:
    lines = [sentence(mean_weights(fitted.lags, fitted.series["map"]), panel)]
    if fitted.preparation.log:
        lines.append("Growth is multiplicative, so ridge works on logarithms.")
    if fitted.weighting == "recent":
        lines.append("Recent data predicts better than old, so it weighs more.")
    return lines


def settings(lags: Lags, map_of: np.ndarray, panel: Panel) -> pd.DataFrame:
    """For each group of series and of steps: the settings in use, averaged on a log scale by their shares."""
    rows = []
    for place, choice in enumerate(lags.choices):
        members = map_of == place
        label = "all series" if place == 0 else some(map(panel.name, np.flatnonzero(members)), int(members.sum()), 2)
        logs = np.log([(one.lookback, (one.span or one.lookback) / one.lookback, one.alpha) for one in choice.settings])
        lookback, share, penalty = np.exp(logs.T @ choice.shares)
        scope = np.array([one.span == 0 for one in choice.settings]) @ choice.shares
        columns = {
            "series": label,
            "first_step": lags.edges[:-1] + 1,
            "last_step": lags.edges[1:],
            "lookback": lookback.round(),
            "best_lookback": choice.best_lookbacks,
            "trailing_share": share,
            "penalty": penalty,
            "global_share": scope,
        }
        rows.append(pd.DataFrame(columns))
    return pd.concat(rows, ignore_index=True)


def exponent(lags: Lags) -> float:
    """b in "best lookback ~ horizon ** b", over the horizon groups of the pooled search. NaN for a single group."""
    best = lags.choices[0].best_lookbacks
    if best is None or len(best) < 2:
        return np.nan
    return float(np.polyfit(np.log(lags.edges[1:]), np.log(best), 1)[0])


def mean_weights(lags: Lags, map_of: np.ndarray) -> np.ndarray:
    """Lags x steps, averaged over the series."""
    weights = np.zeros((lags.lookback, lags.edges[-1]))
    for linear, number in zip(lags.maps, np.bincount(map_of, minlength=len(lags.maps)), strict=True):
        weights[: len(linear.weights)] += linear.weights * number / len(map_of)
    return weights


def _by_distance(weights: np.ndarray) -> np.ndarray:
    """The mean weight at each distance from input to target, apart from the last values. A cycle is a peak here."""
    distance = np.arange(1, len(weights) + 1)[:, None] + np.arange(weights.shape[1])
    return np.bincount(distance[LAST_LAGS:].ravel(), weights[LAST_LAGS:].ravel(), distance.max() + 1) / weights.shape[1]


def strongest(weights: np.ndarray, panel: Panel) -> pd.DataFrame:
    """The total weight of the last values, and the five highest peaks of weight by lag."""
    profile = _by_distance(weights)
    peaks = 1 + np.flatnonzero((profile[1:-1] >= profile[:-2]) & (profile[1:-1] > profile[2:]) & (profile[1:-1] > 0))
    peaks = peaks[np.argsort(-profile[peaks], kind="stable")][:5]
    rows: list[tuple[str, Any, float]] = [("the last values", 0, weights[:LAST_LAGS].sum(axis=0).mean())]
    rows += [(f"{in_units(int(lag), panel)} before", lag, profile[lag]) for lag in peaks]
    table = pd.DataFrame(rows, columns=["lag", "steps", "weight"])
    return table.sort_values("weight", ascending=False, ignore_index=True)


def cycle(weights: np.ndarray, panel: Panel) -> int | None:
    """The period whose multiples stand out most from the weights around them."""
    profile = _by_distance(weights)
    profile -= profile[LAST_LAGS + 1 :].mean() if len(profile) > LAST_LAGS + 1 else 0
    at_multiples = {period: profile[period::period] for period in range(2, len(weights) + 1)}
    score = {period: found.sum() / np.sqrt(len(found)) for period, found in at_multiples.items()}
    if not score or max(score.values()) < 1.3 * profile.std():
        return None
    best = max(score, key=lambda period: score[period])
    return next((season for season in panel.seasons if abs(season / best - 1) < 0.05), best)


def sentence(weights: np.ndarray, panel: Panel) -> str:
    """One sentence on how far back the weights reach, and on any cycle in them."""
    last = weights[:LAST_LAGS].sum(axis=0).mean()
    if last > 0.7:
        return (
            f"Short memory: the weight sits on the last values ({min(last, 1):.0%} of it), "
            "so the best guess is close to where the series now is."
        )
    sizes = np.abs(weights).mean(axis=1)
    reach = int(np.searchsorted(np.cumsum(sizes), 0.8 * sizes.sum())) + 1
    span = in_units(round(reach / panel.season) * panel.season or reach, panel)
    memory = f"{'Long' if reach > max(panel.season / 2, 12) else 'Short'} memory: the weights reach back over {span}"
    if (period := cycle(weights, panel)) is None:
        return f"{memory}, with no clear cycle."
    units = in_units(period, panel)
    name = CYCLE_NAMES.get(units, f"a cycle of {units}")
    if "step" not in units:
        name += f" ({period} steps)"
    return f"{memory}; {name} carries {'most' if last < 0.4 else 'much'} of the weight."


def alike(lags: Lags, map_of: np.ndarray, panel: Panel) -> pd.DataFrame:
    """Series whose weights are nearly the same, or shared."""
    from scipy.cluster.hierarchy import fcluster, linkage

    used, group = np.unique(map_of, return_inverse=True)
    if len(used) > 1:
        maps = (lags.maps[place].weights[:, ::7] for place in used)
        flat = [np.pad(weights, ((0, lags.lookback - len(weights)), (0, 0))).ravel() for weights in maps]
        group = fcluster(linkage(np.array(flat, float), "average", "cosine"), 0.1, "distance")[group]
    return panel.ids.assign(group=pd.factorize(group)[0] + 1)


def split(fitted: FittedRidge, panel: Panel, origins: Origins) -> dict[str, np.ndarray]:
    """Parts that sum to the forecast. On a log scale the parts multiply, and each gets its share of the product."""
    preparation, series, horizon = fitted.preparation, fitted.series, fitted.horizon
    rest = preparation.apply(panel, series)[0]
    level = np.repeat(rest.history(origins, panel.season).mean(axis=1, keepdims=True), horizon, axis=1)
    parts = {"lags": fitted.lags(rest, series, origins, horizon) - level, "calendar": np.zeros_like(level)}
    if preparation.cycle:
        parts["calendar"] = preparation.season(
            panel, series, origins.series[:, None], panel.ticks(origins, np.arange(horizon))
        )
    if (encoder := preparation.encoder) is not None:
        columns = effect_by_column(
            panel, panel.rows_after(origins, horizon), encoder, series.lookup(panel, "slopes", 0.0)
        )
        for place, name in enumerate(panel.known_covariate_names):
            parts[name] = columns[..., encoder.source == place].sum(axis=2)
    if leads := fitted.leads:
        scale = fitted.lags.scale(rest, series, origins)
        inputs, source = leads.inputs(rest, origins, scale), np.repeat(np.r_[-1, leads.encoder.source], leads.length)
        for place, name in enumerate(("lags", *panel.spec.past), -1):
            own = source == place
            parts[name] = parts.get(name, 0) + inputs[:, own] @ leads.weights[own] * scale[:, None]
    forecast = fitted.predict(panel, origins).point
    if preparation.log:
        level = np.exp(level) - preparation.log_offsets(panel, series)[origins.series, None]
        total = np.sum(list(parts.values()), axis=0)
        factor = np.nan_to_num(ratio((forecast - level) * np.sign(total), np.abs(total)))
        parts = {name: part * factor for name, part in parts.items()}
    if (short := origins.position < fitted.shortest).any():  # seasonal naive: all of it comes from the lags
        for name, part in parts.items():
            parts[name] = np.where(short[:, None], forecast - level if name == "lags" else 0.0, part)
    return {"level": level} | parts
