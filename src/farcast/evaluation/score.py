"""`score`: the backtest's measures for forecasts that were made anywhere."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.data.summary import summary
from farcast.data.time.axis import DAY
from farcast.distribution.columns import OutputColumns
from farcast.distribution.forecast import DECILES, Forecast, interval_ends
from farcast.errors import FarcastError, count, some
from farcast.evaluation import metrics
from farcast.evaluation.significance import holm, p_value
from farcast.io.cells import plain
from farcast.io.forecasts import KEYS, Forecasts, actual_values, read_forecasts
from farcast.io.reading import Names, ReadOptions, Source, read
from farcast.io.tables import Table, for_caller
from farcast.memory import memory_explained
from farcast.runtime import tell
from farcast.views import View, Viewed

CHANCE = 0.05  # the p-value under which a difference is beyond chance


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Viewed):
    scores: Table  # a row for each forecast, best first
    by_series: Table
    unmatched: Table  # the rows that were not scored, with the `reason`
    notes: tuple[str, ...]

    def view(self) -> View:
        return View("Scores", self.notes, self.scores)


@memory_explained()
def score(
    forecasts: Source | Sequence[Source] | Mapping[str, Source],
    actuals: Source,
    *,
    columns: Names = None,
    **reading: Unpack[ReadOptions],
) -> Scores:
    """Score forecasts against the actual values, and rank them on the rows that they share.

    Args:
        forecasts: a path or a frame; or several, in a list or under their names. Each column of numbers is a forecast,
            with any interval ends and quantiles beside it. A `model` or `cutoff` column tells apart rows of one time.
        actuals: the actual values. MASE, `sql` and `skill` need the history before the forecasts too.
        columns: the only columns to take for forecasts.
        reading: the options of `read`, for the actual values.

    Returns:
        The `scores` of each forecast, the same `by_series`, the rows that were `unmatched`, and `notes`.

    Example:
        >>> farcast.score(["plan.xlsx", "forecast.csv"], "sales.csv").scores
    """
    panel, chosen = read(actuals, **reading), [columns] if isinstance(columns, str) else list(columns or ())
    tell(summary(panel))
    entrants = [_matched(one, panel) for one in _entrants(forecasts, panel, chosen, reading.get("date_order"))]
    shared = _shared_rows(entrants)
    unmatched = pd.concat([_unmatched(one, shared[place]) for place, one in enumerate(entrants)], ignore_index=True)
    notes = [*dict.fromkeys(note for one in entrants for note in one.notes), *_unmatched_notes(unmatched)]
    if shared.empty:
        raise FarcastError(f"No forecast can be scored: {'; '.join(_unmatched_notes(unmatched))}.")
    series, tables = shared["series"].to_numpy(), [one.rows.loc[shared[place]] for place, one in enumerate(entrants)]
    actual, (naive, scale) = actual_values(panel, tables[0]), _benchmark(panel, shared)
    for one, table in zip(entrants, tables, strict=True):
        _refuse_spans(one.name, table, actual, panel)
    asked = OutputColumns(_levels(tables))
    sums = pd.concat(
        metrics.score_sums(actual[:, None], naive[:, None], scale[:, None], _forecast(table, asked), asked).groupby(series).sum().assign(model=one.name)
        for one, table in zip(entrants, tables, strict=True)
    )  # fmt: skip
    by_series = pd.concat(
        [
            panel.ids.iloc[sums.index].reset_index(drop=True),
            sums["model"].reset_index(drop=True),
            metrics.scores(sums).reset_index(drop=True),
        ],
        axis=1,
    )
    overall = metrics.scores(sums.groupby("model", sort=False).sum()).assign(rows=len(shared)).reset_index()
    notes += panel.noted(
        "no forecast was scored for {count} of the actual values: {names}", ~np.isin(np.arange(len(panel)), series)
    )
    errors = np.abs(actual - np.array([table["point"].to_numpy() for table in tables]))
    overall, verdicts = _ranked(overall, errors, scale, shared)
    tell(notes := notes + verdicts)
    return Scores(for_caller(overall, panel), for_caller(by_series, panel), for_caller(unmatched, panel), tuple(notes))


def _entrants(forecasts: Source, panel: Panel, chosen: list[str], date_order: str | None) -> list[Forecasts]:
    """Named by their columns, and by their sources if there are several."""
    if isinstance(forecasts, Mapping):
        names, sources = list(map(str, forecasts)), list(forecasts.values())
    else:
        sources = list(forecasts) if isinstance(forecasts, list | tuple) else [forecasts]
        paths = [
            Path(one) if isinstance(one, str | os.PathLike) else Path(f"forecasts {place}")
            for place, one in enumerate(sources, 1)
        ]
        names = [path.stem if [other.stem for other in paths].count(path.stem) == 1 else str(path) for path in paths]
    if not sources or len(set(names)) < len(names):
        raise FarcastError("Give at least one table of forecasts, and each once.")
    found = []
    for name, source in zip(names, sources, strict=True):
        own = read_forecasts(source, panel, chosen, date_order)
        alone = len(sources) == 1 and not isinstance(forecasts, Mapping)
        found += [one if alone else replace(one, name=name if len(own) == 1 else f"{name}: {one.name}") for one in own]
    if absent := [name for name in chosen if not any(plain(name) == plain(one.column) for one in found)]:
        raise FarcastError(f"The forecasts have no column of numbers {absent[0]!r} for --column.")
    return found


def _matched(one: Forecasts, panel: Panel) -> Forecasts:
    """With the reasons that lie in the values too."""
    rows = one.rows
    problems = {
        "a blank forecast": rows["point"].isna(),
        "no actual value": np.isnan(actual_values(panel, rows)),
        "a time that its cutoff had seen": rows["tick"] <= rows.get("cutoff", -np.inf),
    }
    found = np.select(list(problems.values()), list(problems), "")
    return replace(one, rows=rows.assign(problem=rows["problem"].where(rows["problem"] != "", found)))


def _shared_rows(entrants: list[Forecasts]) -> pd.DataFrame:
    """The keys that all have, and under each entrant's place, its row for them."""
    shared = None
    for place, one in enumerate(entrants):
        keys = one.rows.loc[one.rows["problem"] == "", [name for name in KEYS if name in one.rows]]
        keys[place] = keys.index
        shared = (
            keys
            if shared is None
            else shared.merge(keys, on=[name for name in KEYS if name in shared and name in keys])
        )
    assert shared is not None
    return shared


def _unmatched(one: Forecasts, scored: pd.Series) -> pd.DataFrame:
    problem = one.rows["problem"].drop(scored.unique())
    return one.given.loc[problem.index].assign(
        model=one.name, reason=problem.replace("", "no match in another forecast")
    )


def _unmatched_notes(unmatched: pd.DataFrame) -> list[str]:
    """One for each reason, for all the forecasts that lack as many rows for it."""
    found: dict[tuple[str, int, str], list[str]] = {}
    for (model, reason), rows in unmatched.groupby(["model", "reason"], sort=False):
        *ids, time = (str(cell) for cell in rows.drop(columns=["model", "reason"]).iloc[0].dropna().tolist() or [""])
        first = " at ".join(filter(None, ["/".join(ids), time.removesuffix(" 00:00:00")]))
        found.setdefault((reason, len(rows), first), []).append(model)
    return [
        f"left out {count(number, 'row')} of {some(models)} with {reason}, first {first}"
        for (reason, number, first), models in found.items()
    ]


def _benchmark(panel: Panel, shared: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For each row: seasonal naive's forecast, and MASE's scale. Without cutoffs, they are from before its series' first."""
    cutoffs = shared["cutoff"] if "cutoff" in shared else shared.groupby("series")["tick"].transform("min") - 1
    (series, cutoff), origin = np.unique([shared["series"], cutoffs], axis=1, return_inverse=True)
    origins, origin = Origins(series, (cutoff + 1 - panel.starts[series]).clip(0)), origin.ravel()
    last = metrics.seasonal_naive(panel, Origins(series, origins.position.clip(1)), panel.season, panel.season)
    return last[origin, (shared["tick"] - cutoffs - 1) % panel.season], metrics.mase_scale(panel, origins)[origin]


def _refuse_spans(name: str, rows: pd.DataFrame, actual: np.ndarray, panel: Panel) -> None:
    """A monthly plan must not be scored against the first day of each month, nor daily peaks against midnight. The
    user's `freq` says that the steps are the same."""
    apart = rows.sort_values("tick").groupby([key for key in ("series", "cutoff") if key in rows])["tick"].diff().min()
    larger = rows["point"].abs().sum() > (3 if np.isnan(apart) else (1 + apart) / 2) * np.abs(actual).sum() > 0
    local = panel.axis.local(rows["tick"].unique())
    daily = panel.axis.within_day and len(local) > 1 and not (local % DAY).any()
    if apart != 1 and (larger or daily) and not panel.spec.freq:
        raise FarcastError(
            f"The forecasts of {name} look like totals or peaks over several steps of the actual values, which are {panel.axis}. If "
            "so, resample those too, as with --freq M --aggregate sum. If not, give their own step as --freq."
        )


def _levels(tables: list[pd.DataFrame]) -> tuple[float, ...]:
    """Of the intervals that any of the forecasts has both ends of."""
    lows = [
        (table, round(100 - 200 * low, 9)) for table in tables for low in table if isinstance(low, float) and low < 0.5
    ]
    found = {level for table, level in lows if interval_ends(level)[1] in table}
    return tuple(sorted(found if len(found) < 4 else found & {50, 80, 90, 95} or found))


def _forecast(rows: pd.DataFrame, asked: OutputColumns) -> Forecast:
    """Each row as an origin of one step. A quantile that was not given is NaN, and so is any measure that needs it."""
    probabilities = tuple(sorted({*DECILES, *asked.probabilities}))
    return Forecast(
        rows[["point"]].to_numpy(), probabilities, rows.reindex(columns=probabilities).to_numpy(float).T[..., None]
    )


def _ranked(
    scores: pd.DataFrame, errors: np.ndarray, scale: np.ndarray, shared: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    """Best first, with whether each trails the best beyond chance; and that in words. `errors` is forecasts x rows."""
    scaled, notes = scale > 0, []
    measure = "mase" if scaled.mean() > 0.5 else "mae"
    if measure == "mae":
        notes.append(
            "MASE needs actual values from before the forecasts, and there are too few. If the forecasts begin with values that were fitted to the history, leave those out. The ranking is by MAE"
        )
    order = np.argsort(scores[measure].to_numpy(), kind="stable")
    scores = scores.iloc[order].reset_index(drop=True)
    if len(scores) == 1:
        return scores, notes
    losses, keys = (
        (errors[order][:, scaled] / scale[scaled], shared[scaled]) if measure == "mase" else (errors[order], shared)
    )
    p_values = holm(
        np.array([p_value(loss - losses[0], keys["series"].to_numpy(), keys["tick"].to_numpy()) for loss in losses[1:]])
    )
    best, behind = scores["model"][0], scores[1:].assign(p=p_values)
    for name, error, p in zip(behind["model"], behind[measure], behind["p"], strict=True):
        if error == scores[measure][0]:
            notes.append(f"{best} and {name} have the same {measure.upper()}")
            continue
        chance = (
            "there are too few rows to tell that from chance"
            if np.isnan(p)
            else f"that {'is beyond' if p < CHANCE else 'could be'} chance (p = {p:.2g})"
        )
        notes.append(
            f"{best} has a {measure.upper()} {np.nan_to_num(1 - metrics.ratio(scores[measure][0], error)):.1%} below that of {name}, and {chance}"
        )
    return scores.assign(p_value=[np.nan, *p_values], beyond_chance=[False, *(p_values < CHANCE)]), notes
