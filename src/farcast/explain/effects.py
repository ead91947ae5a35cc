"""`auto`'s effects by name, such as "Christmas Day: −95%", and the calendar's part in its forecast."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import Columns
from farcast.data.time import holidays
from farcast.effects.daily import last_day
from farcast.effects.day_search import as_effect
from farcast.effects.effect import Effect
from farcast.effects.model import Effects
from farcast.effects.named_days import named_days
from farcast.effects.periods import with_periods
from farcast.errors import count
from farcast.models.auto.base_models import BaseModels

SMALLEST = 0.01  # the least share of a series' level that is named
SMALLEST_ELASTICITY = 0.05
DAYS = 4 * 365  # over which a named day is described, so that it meets most weekdays
LISTED = 12
Described = Iterator[tuple[int, str, float, str]]  # a series, a name, a share of its level, and that in words


def named_effects(base: BaseModels, panel: Panel, origins: Origins) -> pd.DataFrame:
    """The id, the `effect`'s name, its `share` of the series' usual level, and its `size` in words, largest first."""
    rows, _, series = base.narrowed(panel, origins)
    rest, effects = base.effects.taken_from(rows, series), base.effects
    level = rest.standard[0]
    described = (
        *_closures(effects, rows, series),
        *_covariates(effects, rows, series, level),
        *_days(effects, rows, series, level),
    )
    table = pd.DataFrame(described, columns=["row", "effect", "share", "size"]).astype({"row": int, "share": float})
    table = table[table["share"].abs() >= SMALLEST].drop_duplicates(["row", "effect"])
    table = table.iloc[np.lexsort((-table["share"].abs(), table["row"]))]
    return pd.concat([rows.ids.iloc[table.pop("row")].reset_index(drop=True), table.reset_index(drop=True)], axis=1)


def sentences(table: pd.DataFrame, series: int) -> list[str]:
    """The largest effects, each as it is in its middle series. `series` is how many the table covers."""
    lines, ids = [], list(table.columns[:-3])
    for name, rows in table.groupby("effect", sort=False):
        middle = rows.sort_values("share").iloc[len(rows) // 2]
        where = "" if series == 1 else "/".join(map(str, middle[ids]))
        where = f"typical of {count(len(rows), 'series')}, such as {where}" if len(rows) > 1 else where
        where = where and f" ({where})"
        lines.append((-min(abs(middle["share"]), 1) * len(rows), f"  {name}: {middle['size']}{where}"))
    more = [f"  and {len(lines) - LISTED} more"] if len(lines) > LISTED else []
    return ["Effects:", *(line for _, line in sorted(lines)[:LISTED]), *more] if lines else []


def _in_words(effect: Effect, level: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """For each of the levels: the effect as a share of it, and in words. An additive one is given as an amount."""
    change = effect.put_on(level) - level
    share = change / np.where(level != 0, np.abs(level), 1)
    words = [
        "closed"
        if factor == 0
        else f"{amount:+,.{max(2 - int(np.log10(abs(amount) + 1e-9)), 0)}f}"
        if offset
        else f"{part:+.0%}"
        for factor, offset, amount, part in zip(effect.factor, effect.offset, change, share, strict=True)
    ]
    return share, [text.replace("-", "−") for text in words]


def _for_each_series(name: str, effect: Effect, level: np.ndarray) -> Described:
    for row, (share, words) in enumerate(zip(*_in_words(effect, level), strict=True)):
        yield row, name, share, words


def _label(panel: Panel, source: int, value: float) -> str:
    name = panel.known_covariate_names[source]
    if name in panel.spec.levels:
        return f"{name} = {panel.spec.levels[name][int(value)]}"
    return name if value == 1 else f"{name} = {value:g}"


def _closures(effects: Effects, panel: Panel, series: Columns) -> Described:
    for row, place in np.argwhere(series["closes"]):
        yield row, _label(panel, effects.closures.source[place], effects.closures.value[place]), -1.0, "closed"


def _covariates(effects: Effects, panel: Panel, series: Columns, level: np.ndarray) -> Described:
    if not (covariates := effects.covariates):
        return
    given, panel, terms = len(panel.spec.known), with_periods(panel, effects.periods), covariates.terms
    for source in np.unique(terms.source).tolist():
        name, values, centre = (
            panel.known_covariate_names[source],
            panel.known_covariates[:, source],
            series["centre"][:, source],
        )
        distinct = np.unique(values[~np.isnan(values)])
        if name in effects.periods and (distinct < 0).any():  # a month's departure from its usual share
            more, less = (covariates.at(series, source, centre + side / 2) for side in (1, -1))
            effect = Effect(more.factor / less.factor, more.offset - less.offset)
            label = f"one more {name[:-1]}" if name.endswith(" days") else name
            yield from _for_each_series(label, effect, level)
        elif source >= given:  # a count of days: that of a typical period that has any
            effect = covariates.at(
                series, source, np.full(len(level), np.median(values[values > 0]) if values.any() else 1)
            )
            label = "a holiday with no effect of its own" if name == "holidays" and effects.calendar else name
            yield from _for_each_series(label, effect, level)
        elif name in panel.spec.levels or np.isin(distinct, (0, 1)).all():
            levels = terms.level[terms.source == source]
            for value in levels if name in panel.spec.levels else (0, 1):
                effect = covariates.at(series, source, np.full(len(level), value))
                yield from _for_each_series(_label(panel, source, value), effect, level)
        else:
            yield from _curve(effects, panel, series, level, source)


def _curve(effects: Effects, panel: Panel, series: Columns, level: np.ndarray, source: int) -> Described:
    """A number's lasting effect at its low and high values; or for one like a price, its elasticity between them."""
    assert effects.covariates
    name, centre = panel.known_covariate_names[source], series["centre"][:, source]
    by_series = pd.Series(panel.known_covariates[:, source]).groupby(panel.row_series)
    ends = np.array([by_series.quantile(0.02), by_series.quantile(0.98)])
    relative = effects.covariates.terms.relative[source]
    if relative:
        ends = np.array([np.fmin(ends[0], 0.98 * centre), np.fmax(ends[1], 1.02 * centre)])
    (low, low_words), (high, high_words) = (
        _in_words(effects.covariates.at(series, source, end, lasting=True), level) for end in ends
    )
    for row in range(len(level)):
        share = max(low[row], high[row], key=abs)
        if relative and low[row] * high[row] < 0 and min(low[row], high[row]) > -1 and ends[0, row] > 0:
            elasticity = (np.log1p(high[row]) - np.log1p(low[row])) / np.log(ends[1, row] / ends[0, row])
            share = np.copysign(max(abs(share), SMALLEST), share) * (abs(elasticity) >= SMALLEST_ELASTICITY)
            yield row, name, share, f"elasticity {elasticity:+.2f}".replace("-", "−")
        else:
            sides = ((low_words, ends[0]), (high_words, ends[1]))
            at = [f"{words[row]} at {end[row]:,.4g}" for words, end in sides if end[row] != centre[row]]
            yield row, name, share, f"{' and '.join(at)}, compared with {centre[row]:,.4g}"


def _days(effects: Effects, panel: Panel, series: Columns, level: np.ndarray) -> Described:
    """A day of each month is given alone. A day of the year comes with all the others that typically fall on it, and
    with being a holiday."""
    if not (calendar := effects.calendar):
        return
    first, regions = last_day(panel) + 365 - DAYS, panel.spec.holidays
    falls_on = named_days(first, DAYS, regions).only(calendar.names).falls_on
    sizes, monthly = calendar.sizes(series, np.arange(len(level))), falls_on.sum(axis=1) > DAYS / 62
    holiday = np.isin(calendar.names, list(_holidays(panel)))
    total = as_effect((sizes * ~monthly) @ falls_on, series["day_additive"][:, None])
    if regions and effects.covariates:
        flag, on = effects.covariates.at(series, len(panel.spec.known), np.ones(len(level))), holiday @ falls_on > 0
        total = Effect(np.where(on, flag.factor[:, None], 1), on * flag.offset[:, None]).around(total)
    for place in np.flatnonzero((holiday | sizes.any(axis=0)) & (falls_on.sum(axis=1) > 0)):
        factor, offset = (
            np.median(part[:, falls_on[[place]].indices], axis=1) for part in (total.factor, total.offset)
        )
        effect = as_effect(sizes[:, place], series["day_additive"]) if monthly[place] else Effect(factor, offset)
        share, words = _in_words(effect, level)
        for row in np.flatnonzero(holiday[place] | (sizes[:, place] != 0)).tolist():
            yield row, calendar.names[place], share[row], words[row]


def _holidays(panel: Panel) -> Iterable[str]:
    year = 1970 + int(last_day(panel) / 365.25)
    return holidays.by_name(range(year - 10, year + 2), panel.spec.holidays) if panel.spec.holidays else ()


def calendar_parts(base: BaseModels, panel: Panel, origins: Origins) -> dict[str, np.ndarray]:
    """Origins x steps: how far holidays, each event and the rest of the calendar move the network's forecast."""
    rows, inside, series = base.narrowed(panel, origins)
    effects, given, events = base.effects, len(panel.spec.known), panel.spec.events
    rest, ahead = effects.split(rows, series, inside, base.horizon)
    level = base.network.predict(rest, inside).point
    named, public_holidays = effects.calendar.names if effects.calendar else (), _holidays(panel)
    public = np.array([any(holiday in name for holiday in public_holidays) for name in named], bool)
    columns = len(panel.known_covariate_names)
    parts = {"holidays": ([given], public)} if panel.spec.holidays else {}
    for place, (name, _) in enumerate(events.columns, columns - len(events.columns)) if events else ():
        parts.setdefault(name, ([], public & False))[0].append(place)
    parts["calendar"] = (list(range(columns, columns + len(effects.periods))), ~public)

    def moved(sources: list[int], names: np.ndarray) -> np.ndarray:
        others, own = _without(effects, series, sources, names)
        return ahead.effect.put_on(level) - others.split(rows, own, inside, base.horizon)[1].effect.put_on(level)

    found = {name: moved(*part) for name, part in parts.items()}
    return {name: part for name, part in found.items() if name != "calendar" or part.any()}


def _without(effects: Effects, series: Columns, sources: list[int], names: np.ndarray) -> tuple[Effects, Columns]:
    """The same effects, less those of some covariates and of a mask of the calendar's names."""
    series = series | {"closes": series["closes"] & ~np.isin(effects.closures.source, sources)}
    if covariates := effects.covariates:
        kept = ~np.isin(covariates.terms.source, sources)
        effects = replace(effects, covariates=replace(covariates, pooled=covariates.pooled * kept))
        series["slopes"] = series["slopes"] * kept
    if calendar := effects.calendar:
        effects = replace(effects, calendar=replace(calendar, pooled=calendar.pooled * ~names))
        series["day_sizes"] = series["day_sizes"] * ~names[series["day_places"]]
    return effects, series
