"""New rows joined to the history that a model holds. Both are on one grid."""

from dataclasses import replace

import numpy as np
import pandas as pd

from farcast.data import gaps
from farcast.data.ids import id_order, left_out
from farcast.data.index import SeriesIndex
from farcast.data.limits import MAX_SPARSITY, SMALL_GRID
from farcast.data.panel import Panel
from farcast.data.spec import no_values
from farcast.errors import FarcastError
from farcast.notes import Tally

OTHER_UNIT = 300  # times larger or smaller


def holes(stored: SeriesIndex, newer: SeriesIndex) -> np.ndarray:
    """For each newer series, the steps between its stored values and its new rows, which neither side has."""
    place = stored.find(newer.keys)
    if newer.spec.sparse_rows:  # no row means 0, for as long as either table runs
        return np.where(place < 0, 0, max(int(newer.starts.min()) - stored.last - 1, 0))
    return np.where(place < 0, 0, np.maximum(newer.starts - stored.starts[place] - stored.ends[place], 0))


def long_hole_notes(stored: SeriesIndex, newer: SeriesIndex, context: int) -> list[str]:
    """A note on the series whose forecast, which reads `context` steps, would reach into a long hole."""
    steps = holes(stored, newer)
    long = (steps > gaps.longest_short_hole(stored.season)) & (newer.ends < context)
    names = (
        f"{newer.name(series)} ({steps[series]:,} steps before {newer.axis.label(newer.starts[series])})"
        for series in np.flatnonzero(long)
    )
    template = (
        "the new rows leave a long hole after the model's history, in {count}: {names}. Send the missing rows too, "
        "blank if they were never recorded, or add them to the model with `farcast update`"
    )
    return [Tally(template, long.sum(), "series", names)] if long.any() else []


def continued(stored: Panel, newer: Panel, context: int, bridge: bool = False) -> Panel:
    """The newer series, each preceded by the stored rows that it does not reach back to.

    Stored rows that lie over `context` steps back are of no use to a forecast, and are joined only with `bridge`.
    """
    panel = joined_to(stored, newer, context, bridge)
    if not len(panel):
        raise no_values(newer.spec)
    return panel


def joined_to(stored: Panel, newer: Panel, context: int, bridge: bool) -> Panel:
    """As `continued`, but the result may have no series, as a shard may."""
    place, leading = stored.find(newer.keys), _leading_blanks(newer)
    wanted = np.minimum(newer.starts + leading - stored.starts[place], stored.ends[place])
    if not bridge:
        wanted = np.where(holes(stored, newer) >= context, 0, wanted)
    wanted = np.where(place < 0, 0, np.maximum(wanted, 0))
    notes = tuple(dict.fromkeys([*newer.notes, *long_hole_notes(stored, newer, context)]))
    if not wanted.any() and not leading.any():
        return newer if notes == newer.notes else replace(newer, notes=notes)
    return _overlaid(stored, replace(newer, notes=notes), wanted)


def check_update(stored: SeriesIndex, newer: SeriesIndex, context: int) -> None:
    """Refuse rows that would add nothing, or would push the whole stored history out, as a mistyped year does."""
    if newer.spec.resamples and not newer.counts.any():
        raise FarcastError(
            f"The new rows cover no whole period of '{newer.axis}' data. Send each period's rows together."
        )
    if (hole := int(newer.starts.min()) - stored.last - 1) >= context > newer.ends.max():
        raise FarcastError(
            f"The new rows start at {newer.axis.label(newer.starts.min())}, after a hole of {hole:,} steps that is "
            "longer than the model's history, and would leave none of it. Check their times, or send the missing rows."
        )


def updated(stored: Panel, newer: Panel) -> Panel:
    """All the series of both. A new value replaces a stored one, and a blank or an absent row does not."""
    place = stored.find(newer.keys)
    _check_units(stored, newer, place)
    given = _overlaid(stored, newer, np.where(place < 0, 0, stored.lengths[place]))
    others = stored.select(np.flatnonzero(given.find(stored.keys) < 0))
    if not len(given):
        raise no_values(newer.spec)
    panel = Panel.join([given, others])
    ids = panel.ids.astype({name: _common_type(stored.ids[name], newer.ids[name]) for name in panel.ids})
    spec = replace(stored.spec, inputs=newer.spec.inputs, blank_end=newer.spec.blank_end, events=newer.spec.events)
    panel = replace(panel, ids=ids, spec=spec, style=stored.style).select(id_order(ids))
    return _zeros_to_the_end(panel) if spec.sparse_rows else panel


def _check_units(stored: Panel, newer: Panel, place: np.ndarray) -> None:
    """Refuse values that in most series are far beyond all the stored ones, as kW are beside MW."""

    def sizes(panel: Panel) -> pd.DataFrame:
        given = panel.observed & (panel.values != 0)
        return pd.Series(np.abs(panel.values[given])).groupby(panel.row_series[given]).agg(["min", "median", "max"])

    new = sizes(newer)
    old = sizes(stored).reindex(place[new.index]).set_axis(new.index)
    ratio, apart = new["median"] / old["median"], (new["min"] > old["max"]) | (new["max"] < old["min"])
    if (odd := apart & ~ratio.between(1 / OTHER_UNIT, OTHER_UNIT)).sum() > ratio.count() / 2:
        raise FarcastError(
            f"The new values are about {ratio[odd].median():.3g} times the stored ones. Check their unit. "
            "If the change is real, fit a new model."
        )


def _common_type(stored: pd.Series, newer: pd.Series) -> object:
    """Ids keep the type that they were trained with, if the new ones fit it."""
    if isinstance(stored.dtype, pd.CategoricalDtype):
        return "category"
    return stored.dtype if stored.dtype.kind == newer.dtype.kind or stored.dtype.kind == "O" else object


def _zeros_to_the_end(panel: Panel) -> Panel:
    longer = panel.extended(panel.last + 1 - panel.starts)
    added = longer.row_ticks >= (panel.starts + panel.lengths)[longer.row_series]
    known = gaps.carry_forward(longer.known, longer.offsets)
    return replace(longer, values=np.where(added, 0, longer.values), observed=longer.observed | added, known=known)


def _leading_blanks(panel: Panel) -> np.ndarray:
    """Each series' rows before its first value. Nothing could fill them."""
    if not np.isnan(panel.values[panel.offsets[:-1]]).any():
        return np.zeros(len(panel), np.int64)
    rows = np.r_[np.flatnonzero(~np.isnan(panel.values)), len(panel.values)]
    return np.minimum(rows[np.searchsorted(rows, panel.offsets[:-1])] - panel.offsets[:-1], panel.lengths)


def _overlaid(stored: Panel, newer: Panel, wanted: np.ndarray) -> Panel:
    """The newer series laid over the first `wanted` stored rows of each. One with no value in either is left out."""
    place, having = stored.find(newer.keys), np.flatnonzero(wanted)
    older = stored.cut(place[having], np.zeros(len(having), np.int64), wanted[having])
    starts, stops = newer.starts.copy(), newer.starts + newer.lengths
    starts[having] = np.minimum(starts[having], older.starts)
    stops[having] = np.maximum(stops[having], older.starts + older.lengths)
    offsets = np.r_[0, np.cumsum(stops - starts)]
    if offsets[-1] > max(SMALL_GRID, MAX_SPARSITY * (len(older.values) + len(newer.values))):
        far = newer.axis.label(newer.last)
        raise FarcastError(f"The new rows, up to {far}, lie far from the model's history. Check their times.")
    old_rows = (offsets[:-1] - starts)[having][older.row_series] + older.row_ticks
    new_rows = (offsets[:-1] - starts)[newer.row_series] + newer.row_ticks

    values, observed = np.full(offsets[-1], np.nan), np.zeros(offsets[-1], bool)
    if newer.spec.sparse_rows:
        ticks = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts)
        short = holes(stored, newer).max() <= gaps.longest_short_hole(stored.season)
        observed = short | (ticks <= stored.last) | (ticks >= newer.starts.min())
        values[observed], observed[new_rows] = 0, False
    values[old_rows], observed[old_rows] = older.values, older.observed
    replaces = newer.observed | ~observed[new_rows]
    values[new_rows[newer.observed]], observed[new_rows[newer.observed]] = newer.values[newer.observed], True

    covariates = []
    for old, new in ((older.known, newer.known), (older.past, newer.past)):
        both = np.full((offsets[-1], new.shape[1]), np.nan)
        both[old_rows] = old
        both[new_rows] = np.where(replaces[:, None] & ~np.isnan(new), new, both[new_rows])
        covariates.append(both)
    static = newer.static.copy()
    static[having] = np.where(np.isnan(static[having]), older.static, static[having])
    panel = replace(
        newer, values=values, observed=observed, offsets=offsets, starts=starts, static=static,
        known=covariates[0], past=gaps.carry_forward(covariates[1], offsets),
    )  # fmt: skip
    return _trimmed_and_filled(panel)


def _trimmed_and_filled(panel: Panel) -> Panel:
    """Drop each series' leading blanks, and any empty series. Then fill the gaps."""
    if (leading := _leading_blanks(panel)).any():
        empty = leading == panel.lengths
        notes = (*panel.notes, left_out(panel.ids[empty])) if empty.any() else panel.notes
        kept = np.flatnonzero(~empty)
        panel = replace(panel.cut(kept, leading[kept], panel.lengths[kept]), notes=notes)
    return panel.with_known_filled().with_seasons(panel.seasons)
