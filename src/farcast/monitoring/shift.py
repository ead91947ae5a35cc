"""How far a column's distribution has moved: PSI and KS, each beside what the training history itself reached.

Textbook thresholds assume independent draws. Seasons and persistence move a window's distribution far more than
that, so the reference here is the largest value among the history's own windows of about the same length.
"""

import numpy as np

from farcast.data.panel import Panel, scattered
from farcast.data.series_table import Columns, SeriesTable
from farcast.evaluation.metrics import ratio
from farcast.runtime import batches

BINS = 10
SHARES = np.array([1 / 64, 1 / 16, 1 / 4, 1 / 2])  # of the history: the window lengths that have a reference value
MIN_VALUES = 8  # the fewest values in a window


def _resampled(values: np.ndarray, begin: np.ndarray, stop: np.ndarray, size: int) -> np.ndarray:
    """Up to `size` values of each stretch, evenly spaced but jittered against seasons, and padded with NaN."""
    length, place = (stop - begin)[:, None], np.arange(size)
    rows = np.where(length > size, ((place + scattered(place)) * length / size).astype(np.int64), place)
    return np.where(rows < length, values[np.minimum(begin[:, None] + rows, len(values) - 1)], np.nan)


def _below(sample: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The share at or under each edge, with a first edge just under the least value, so that ties keep a bin."""
    counts = np.sum(sample[:, None] <= edges[:, :, None], axis=2)
    return (counts + 0.5 * np.arange(1, edges.shape[1] + 1) / BINS) / (
        np.sum(~np.isnan(sample), axis=1, keepdims=True) + 0.5 * (edges.shape[1] + 1) / BINS
    )


def distances(expected: np.ndarray, found: np.ndarray) -> np.ndarray:
    """PSI and KS (2 x series), from the shares at or under the same edges."""
    before, after = (np.diff(shares, prepend=0, append=1) for shares in (expected, found))
    return np.array([np.sum((after - before) * np.log(after / before), axis=1), np.abs(found - expected).max(axis=1)])


def watched(panel: Panel) -> dict[str, np.ndarray]:
    """The target under "", and then the covariates."""
    covariates = dict(zip(panel.spec.known + panel.spec.past, [*panel.known.T, *panel.past.T], strict=True))
    return {"": np.where(panel.observed, panel.values, np.nan)} | covariates


def _column(what: str, name: str) -> str:
    return f"{what} of {name}" if name else what


def distribution_columns(panel: Panel, among: int) -> Columns:
    """For the series table: each watched column's deciles, the shares at or under them, and the largest PSI and KS
    that its own windows reached. The more series these are `among`, the fewer values and windows of each are read."""
    begin, stop, columns = panel.offsets[:-1], panel.offsets[:-1] + panel.ends, Columns()
    for name, values in (all_watched := watched(panel)).items():
        among_all = among * (len(all_watched) if name else 1)  # the covariates share the work that the target gets
        size = int(np.clip(2_000_000 // among_all // BINS, 32, 1000))
        sample = np.sort(_resampled(values, begin, stop, min(size, int(panel.ends.max()))), axis=1)
        number = np.maximum(np.sum(~np.isnan(sample), axis=1, keepdims=True), 1)
        edges = np.take_along_axis(sample, (np.linspace(0, 1, BINS + 1) * (number - 1)).astype(int), axis=1)
        edges[:, 0] = np.nextafter(edges[:, 0], -np.inf)
        below, usual = _below(sample, edges), np.zeros((len(panel), 2, len(SHARES)))
        for column, share in enumerate(SHARES):
            length = np.minimum(np.maximum(share * panel.ends, MIN_VALUES), panel.ends).astype(np.int64)
            places, width = (
                np.linspace(0, 1, int(np.clip(20_000 // among_all, 3, 2 / share))),
                min(size, int(length.max())),
            )
            for part in batches(len(places), 50_000 // (len(panel) * width)):
                start = (begin + (places[part, None] * (panel.ends - length)).astype(np.int64)).ravel()
                series = np.arange(len(start)) % len(panel)
                window = _resampled(values, start, start + length[series], width)
                reached = distances(below[series], _below(window, edges[series])).reshape(2, -1, len(panel))
                usual[..., column] = np.maximum(usual[..., column], reached.max(axis=1).T)
        found = {"deciles": edges, "shares": below.astype(np.float32), "usual_shift": usual.astype(np.float32)}
        columns |= {_column(what, name): array for what, array in found.items()}
    return columns


def shifts(
    table: SeriesTable, rows: np.ndarray, name: str, values: np.ndarray, begin: np.ndarray, stop: np.ndarray
) -> dict[str, np.ndarray]:
    """For new stretches of one watched column, of the series at these `rows`. NaN where there are too few values."""
    edges, below, usual = (table[_column(what, name)][rows] for what in ("deciles", "shares", "usual_shift"))
    size = np.clip((stop - begin).max(initial=1), 1, max(2_000_000 // max(len(begin), 1), 32))
    sample = _resampled(values, begin, stop, int(size))
    enough = (np.sum(~np.isnan(sample), axis=1) >= MIN_VALUES) & ~np.isnan(edges[:, 0])
    psi, ks = np.where(enough, distances(below.astype(float), _below(sample, edges)), np.nan)
    column = np.maximum(np.searchsorted(SHARES, ratio(stop - begin, table["training_rows"][rows]), "right") - 1, 0)
    usual_psi, usual_ks = usual[np.arange(len(rows)), :, column].T
    shifted = (psi > np.maximum(2 * usual_psi, 0.2)) & (ks > 1.25 * usual_ks)
    return {"psi": psi, "usual_psi": usual_psi, "ks": ks, "usual_ks": usual_ks, "shifted": shifted}
