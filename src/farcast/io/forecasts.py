"""Tables of forecasts that were made anywhere, put on the series and the time grid of the actual values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from farcast.data.ids import ALL, labels
from farcast.data.panel import Panel
from farcast.data.spec import Spec
from farcast.data.time.axis import DAY
from farcast.distribution.forecast import interval_ends
from farcast.errors import FarcastError, some
from farcast.io.cells import Numbers, plain
from farcast.io.layout import Records, arrange, find
from farcast.io.reading import Source
from farcast.io.sources import load
from farcast.io.time_columns import conform, read_times
from farcast.io.time_spelling import BAD

NOT_FORECASTS = ("actual", "risk", "reject", "path")  # in farcast's own tables
MAIN = ("forecast", "yhat", "mean", "predictions")  # the column that a bare quantile belongs to
INTERVAL_END = re.compile(r"(?:(?P<owner>.*)[-_ ])?(?P<side>lo|hi)[-_ ]?(?P<level>\d\d?(?:\.\d+)?)", re.IGNORECASE)
QUANTILE = re.compile(r"(?:(?P<owner>.*?)[-_ ])??(?:(?:q[-_]?)?(?P<share>0\.\d+)|p(?P<percent>\d\d))", re.IGNORECASE)
KEYS = ["series", "tick", "cutoff"]


@dataclass(frozen=True, eq=False)
class Forecasts:
    """One forecaster's rows.

    `rows` has `series`, a place in the panel or -1; `tick`; perhaps `cutoff`; `point`; a column for each quantile, under
    its probability; and `problem`, which says why a row has no place. `given` has its ids and time as they were given.
    """

    name: str
    column: str
    rows: pd.DataFrame
    given: pd.DataFrame
    notes: list[str] = field(default_factory=list)


def read_forecasts(source: Source, panel: Panel, chosen: Sequence[str], date_order: str | None) -> list[Forecasts]:
    """One for each column of forecasts, or for each value of a `model` column. `chosen` names the columns to take."""
    spec = Spec(missing=panel.spec.missing, date_order=date_order, unix=panel.spec.unix, timezone=panel.axis.zone)
    raw = load(source, spec)
    numbers, named = Numbers(raw.table, None, raw.decimal, spec.missing), {plain(name): name for name in raw.table}
    extra: dict[str, str] = {
        role: named[role] for role in ("model", "cutoff") if role in named and role not in map(plain, panel.ids)
    }
    if "path" in named and "value" in named:
        raise FarcastError("These are sample paths. Score the forecast itself, with its quantiles.")
    ids = _id_columns(raw.table.drop(columns=list(extra.values())), panel)
    time = tuple(named[plain(name)] for name in panel.spec.time or () if plain(name) in named)
    spec = replace(spec, time=time or None, id=(*ids.values(), *extra.values()))
    records = arrange(raw.table, spec, numbers, all_numbers=True)
    rows, given, values = _long(records, ids, extra, numbers, panel)
    columns = _forecast_columns(
        values, panel, rows, [find(values, name, "column") for name in chosen if plain(name) in map(plain, values)]
    )
    quantiles = _quantile_columns(list(values))
    ignored = [name for name in values if name not in (*columns, *quantiles) and plain(name) not in NOT_FORECASTS]
    notes = [f"did not take {some(map(repr, ignored))} for forecasts"] if ignored else []
    models = rows.pop("model") if "model" in rows else pd.Series("", rows.index)
    if models.nunique() > 1 and not rows[rows["problem"] == ""].duplicated().any():  # each series' own method
        models = pd.Series("", rows.index)
    found = []
    for model, own in rows.groupby(models, sort=False):
        for column, parts in columns.items():
            table = own.join(pd.DataFrame({part: values[name] for part, name in parts.items()}))
            name = column if not model else model if len(columns) == 1 else f"{model}: {column}"
            found.append(Forecasts(name, column, _without_repeats(table, given), given, notes))
    return found


def _id_columns(table: pd.DataFrame, panel: Panel) -> dict[str, str]:
    """The table's column for each of the panel's ids: by its name, or else by its values."""
    named, found = {plain(name): name for name in table}, dict[str, str]()
    for name in (name for name in panel.ids if name not in panel.spec.labels):
        if plain(name) in named:
            found[name] = named[plain(name)]
            continue
        values = set(labels(panel.ids[name]))
        free = [column for column in table if column not in found.values() and table[column].dtype.kind not in "fM"]
        shares = {column: pd.Series(labels(table[column])).isin(values).mean() for column in free[:20]}
        if shares and max(shares.values()) > 0.5:
            found[name] = max(shares, key=shares.__getitem__)
    return found


def _long(
    records: Records, ids: dict[str, str], extra: dict[str, str], numbers: Numbers, panel: Panel
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """A row for each series and time: its keys, its ids and time as given, and its values."""
    table, stamps = records.table, conform(records.stamps, panel.axis, "the forecasts")
    values = pd.DataFrame({name: numbers(table[name]) for name in records.columns})
    text = pd.DataFrame({name: labels(table[column]) for name, column in (ids | extra).items()}, values.index)
    lacking = [name for name in panel.ids if name not in (*ids, *panel.spec.labels)]
    row, time = np.arange(len(table)), np.arange(len(stamps.local))
    if records.measures:  # the periods run across
        row, measure = np.repeat(row, values.shape[1]), np.tile(records.measures, len(table))
        text, values = text.iloc[row].reset_index(drop=True), pd.DataFrame({"forecast": values.to_numpy().ravel()})
        text = text.assign(model=measure) if len(set(records.measures)) > 1 and not lacking else text
    elif len(lacking) == 1 and set(values) & set(labels(panel.ids[lacking[0]])):  # a column for each series
        row = time = np.repeat(row, values.shape[1])
        text = text.iloc[row].reset_index(drop=True).assign(**{lacking.pop(): np.tile(values.columns, len(table))})
        values = pd.DataFrame({"forecast": values.to_numpy().ravel()})
    if lacking and len(panel) > 1:
        raise FarcastError(
            f"The forecasts have no column for the id {lacking[0]!r} of the actual values. Give it that name."
        )
    stamps, own = stamps[time], [name for name in panel.ids if name not in panel.spec.labels]
    series = np.zeros(len(text), np.int64)
    if own and not lacking:
        series = panel.find(
            text[own[0]].astype(str).str.cat(text[own[1:]].astype(str), "\x1f").to_numpy(str)
            if own[1:]
            else text[own[0]].to_numpy(str)
        )
    ticks = panel.axis.period(stamps) if panel.spec.resamples else panel.axis.nearest(stamps)
    distance = np.abs(panel.axis.positions(ticks) - panel.axis.position(stamps))
    between = distance > panel.axis.step / 10
    if panel.spec.resamples and panel.axis.dated:  # a week may be named by its first day or its last
        between &= distance != panel.axis.step - DAY
    problems = {
        "a time that does not exist": stamps.local == BAD,
        "a total of other rows": (text[list(ids)] == ALL).any(axis=1),
        "a series that the actual values lack": series < 0,
        "a time between two steps of the actual values": between & (panel.axis.unit != "month"),
    }
    rows = pd.DataFrame(
        {"series": series, "tick": ticks, "problem": np.select(list(problems.values()), list(problems), "")}
    )
    if "cutoff" in extra:
        cutoffs = read_times([table[extra["cutoff"]]], records.spec)[0]
        if (cutoffs.local == BAD).any():
            raise FarcastError(
                f"Row {table.index[np.argmax(cutoffs.local == BAD)]} of the forecasts has no valid cutoff."
            )
        rows["cutoff"] = panel.axis.at_or_before(conform(cutoffs, panel.axis, "the cutoffs"))[row]
    when = pd.to_datetime(stamps.local, unit="us", errors="coerce") if stamps.dated else stamps.local
    given = text.drop(columns=["model", "cutoff"], errors="ignore").assign(**{panel.style.time_name: when})
    return rows.assign(model=text["model"]) if "model" in text and "model" not in ids else rows, given, values


def _forecast_columns(
    values: pd.DataFrame, panel: Panel, rows: pd.DataFrame, chosen: list[str]
) -> dict[str, dict[str | float, str]]:
    """For each forecast, its columns: under "point", and under each quantile's probability."""
    quantiles = _quantile_columns(list(values))
    covariates = set(map(plain, panel.spec.covariates))
    points = [name for name in values if name not in quantiles and plain(name) not in (*NOT_FORECASTS, *covariates)]
    if "yhat" in points:  # Prophet gives its components too
        points = ["yhat"]
    points = [name for name in points if len(points) == 1 or not _is_actual(values[name], panel, rows)]
    owners = {name: name for name in points} | {"": next((name for name in points if plain(name) in MAIN), "")}
    for name, (owner, probability) in quantiles.items():
        if probability == 0.5 and not owners.get(owner):  # quantiles alone are a forecast too
            owners[owner] = name
            points.append(name)
    owners[""] = owners[""] or (points[0] if len(points) == 1 else "")
    found: dict[str, dict[str | float, str]] = {name: {"point": name} for name in chosen or points}
    for name, (owner, probability) in quantiles.items():
        if owners.get(owner) in found:
            found[owners[owner]][probability] = name
    if not found:
        raise FarcastError(f"No column holds forecasts. There are {some(map(repr, values))}; name one with --column.")
    return found


def _quantile_columns(names: list[str]) -> dict[str, tuple[str, float]]:
    """Each with the forecast that it names, or "", and its probability. `ses_0.3` is none if there is no `ses`."""
    found = {name: (parsed[0] or "", parsed[1]) for name in names if (parsed := _as_quantile(name))}
    owners = {"", *names, *(owner for owner, probability in found.values() if probability == 0.5)}
    return {name: parsed for name, parsed in found.items() if parsed[0] in owners or INTERVAL_END.fullmatch(name)}


def _as_quantile(name: str) -> tuple[str | None, float] | None:
    """The forecast column that it names, if any, and its probability."""
    if end := INTERVAL_END.fullmatch(name):
        return end["owner"], interval_ends(float(end["level"]))[end["side"].lower() == "hi"]
    if quantile := QUANTILE.fullmatch(name):
        return quantile["owner"], float(quantile["share"] or int(quantile["percent"]) / 100)
    return None


def _is_actual(column: pd.Series, panel: Panel, rows: pd.DataFrame) -> bool:
    """Whether a column only repeats the actual values, as other tools' backtests do. One of their name may be rounded."""
    actual, values = actual_values(panel, rows), column.to_numpy()
    both = ~np.isnan(actual) & ~np.isnan(values)
    is_named = plain(str(column.name)) in map(plain, (*(panel.spec.target or ()), "y", "actuals"))
    slack = min(0.5, 0.05 * np.ptp(actual[both])) if is_named and both.any() else 0
    return bool(
        both.any() and np.ptp(actual[both]) > 0 and np.allclose(values[both], actual[both], rtol=1e-6, atol=slack)
    )


def actual_values(panel: Panel, rows: pd.DataFrame) -> np.ndarray:
    """NaN where the panel has none."""
    series = rows["series"].to_numpy()
    place = rows["tick"].to_numpy() - panel.starts[series]
    inside = (rows["problem"] == "").to_numpy() & (place >= 0) & (place < panel.lengths[series])
    row = panel.offsets[series.clip(0)] + place * inside
    return np.where(inside & panel.observed[row], panel.values[row], np.nan)


def _without_repeats(rows: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
    """A row that is there twice counts once. Two forecasts of one time need their cutoffs."""
    keys, placed = [name for name in KEYS if name in rows], rows["problem"] == ""
    rows = rows[~(placed & rows.duplicated())]
    if (again := rows.duplicated(keys, keep=False) & (rows["problem"] == "")).any():
        which = " at ".join(map(str, given.loc[again.idxmax()]))
        raise FarcastError(
            f"There are several forecasts of {which}, or of its step in the actual values. If they were made at different "
            "times or by different models, tell them apart with a column `cutoff` or `model`."
        )
    return rows
