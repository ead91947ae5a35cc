"""The drift reference: what errors were usual in validation, and the test of new errors against that.

New rows are cut into blocks, each forecast from its start. A block's errors become z-scores by the series' errors in
validation. Their moving averages, over runs of several lengths, are tested against a t threshold that allows for the
number of series and runs, for correlation between blocks, and for a short history.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from farcast.data.series_table import Columns, SeriesTable
from farcast.evaluation.metrics import mean, ratio
from farcast.evaluation.residuals import Residuals
from farcast.evaluation.splits import non_overlapping
from farcast.monitoring.shift import distribution_columns
from farcast.persistence.components import saved_as

FALSE_ALARMS = 0.03  # the false-alarm rate of one check of all the new rows
MIN_ERROR_GROWTH = 1.15  # however significant, the error must also have grown by this factor
SUSTAINED = 2  # the fewest consecutive blocks that can show drift
LEAST_BLOCKS = 3  # in validation, for a series to be judged
POOLED_BLOCKS = 10  # what the pooled variance counts for, beside a series' own blocks


def signals(errors: np.ndarray, mae: np.ndarray) -> np.ndarray:
    """Each block's size, roughness and bias of error, relative to its series' usual error.

    Roughness, the change from step to step, shows added noise sooner where errors persist. Cube roots are near normal.
    """
    parts = np.abs(errors), np.abs(np.diff(errors)) if errors.shape[-1] > 1 else np.abs(errors), errors
    size, roughness, bias = (ratio(mean(part, axis=-1), mae) for part in parts)
    return np.array([np.cbrt(size), np.cbrt(np.where(np.isnan(roughness), size, roughness)), bias])


@saved_as("drift_reference", "block series variance persistence cross_correlation")
@dataclass(frozen=True, eq=False)
class DriftReference:
    """What all series share. Each array has a number for size, roughness and bias."""

    block: int  # its steps
    series: int  # how many were fitted together
    variance: np.ndarray
    persistence: np.ndarray  # the correlation between one block and the next
    cross_correlation: np.ndarray  # between two series at one time

    def measure(self, residuals: Residuals) -> Columns:
        """The series table's columns for series outside the sample that this was fitted on."""
        return _measure(residuals, self.block, self.variance)[0] | distribution_columns(residuals.panel, self.series)

    def alarms(
        self, table: SeriesTable, rows: np.ndarray, errors: np.ndarray, shifted: np.ndarray
    ) -> tuple[np.ndarray, int | None, np.ndarray]:
        """`errors` is series x blocks x steps, for these `rows` of the table. Gives the block at which each series
        first drifted (or -1), the same for the panel as a whole (or None), and which series could be judged.

        Where most series' values have `shifted` beyond their history, their errors need less evidence. A few
        shifted series do not count: in a large panel, some always are.
        """
        found, blocks = signals(errors, table["usual_mae"][rows, None]), table["blocks"][rows]
        z = (found - table["signal_mean"][rows].T[..., None]) / table["signal_deviation"][rows].T[..., None]
        z[:, blocks < LEAST_BLOCKS] = np.nan
        length, judged = z.shape[2], np.sum(~np.isnan(z[0]), axis=1) >= SUSTAINED
        runs = sorted(
            {*(SUSTAINED * 2**power for power in range(12) if SUSTAINED * 2**power < length), length} - {0, 1}
        )
        shifted = shifted & (shifted.sum() > judged.sum() / 2)
        first, overall = np.full(len(rows), length), length
        # One side each for size and roughness, and two for bias. Neighbouring runs overlap.
        tests = 4 * sum(2 * length / run - 1 for run in runs)
        inflation = ((1 + self.persistence) / (1 - self.persistence))[:, None, None]  # of an AR(1) mean's variance
        shared = self.cross_correlation[:, None]
        dof = np.maximum(blocks - 1 + (POOLED_BLOCKS if self.series > 1 else 0), 2)[:, None]
        for run in runs if judged.any() else ():
            (average, number), growth = _moving(z, run), _moving(found[0] ** 3, run)[0]
            score = average / np.sqrt(inflation * (1 / np.maximum(number, 1) + 1 / np.maximum(blocks[:, None], 1)))
            score = np.where(number >= SUSTAINED, score, np.nan)
            limit = -stdtrit(dof, FALSE_ALARMS / tests / judged.sum() / (2 if judged.sum() > 1 else 1))
            limit = np.where(shifted[:, None], np.minimum(limit, -stdtrit(dof, FALSE_ALARMS)), limit)
            beyond = (np.max([*score, -score[2]], axis=0) > limit) & (growth > MIN_ERROR_GROWTH)
            first = np.minimum(first, np.where(beyond.any(axis=1), beyond.argmax(axis=1) + run - 1, length))
            if judged.sum() > 1:  # a change too small to show in any one series may show in their mean
                present = np.maximum(np.sum(~np.isnan(score), axis=1), 1)
                joint = mean(score, axis=1) / np.sqrt(shared + (1 - shared) / present)
                limit = -stdtrit(dof.max(), FALSE_ALARMS / tests / 2)
                beyond = (np.max([*joint, -joint[2]], axis=0) > limit) & (mean(growth, axis=0) > MIN_ERROR_GROWTH)
                overall = min(overall, int(beyond.argmax()) + run - 1 if beyond.any() else length)
        return np.where(first < length, first, -1), overall if overall < length else None, judged


def fit_reference(residuals: Residuals) -> tuple[DriftReference, Columns]:
    """Also gives the series table's columns."""
    panel = residuals.panel
    block = int(np.clip(min(np.median(panel.ends) // 50, max(panel.season, 24)), 1, residuals.horizon))
    columns, variance, correlations = _measure(residuals, block, None)
    return DriftReference(block, len(panel), variance, *correlations), columns | distribution_columns(panel, len(panel))


def _measure(
    residuals: Residuals, block: int, pooled: np.ndarray | None
) -> tuple[Columns, np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Each series' usual signals; their pooled variance, unless that is given; and their correlations."""
    panel, origins, errors = residuals.panel, residuals.origins, residuals.errors[:, :block]
    rows = np.flatnonzero(np.sum(~np.isnan(errors), axis=1) > block / 2)
    rows = rows[np.lexsort((origins.position[rows], origins.series[rows]))]
    errors, origins = errors[rows], origins[rows]
    series, counts = origins.series, np.bincount(origins.series, minlength=len(panel))

    def by_series(values: np.ndarray) -> np.ndarray:
        return ratio(np.array([np.bincount(series, part, len(panel)) for part in values]), counts)

    # A series that was forecast perfectly still needs a usual error, or any error at all would be infinite.
    least = 1e-6 * panel.deviation + 1e-12 * np.abs(panel.standard[0]) + 1e-100
    mae = np.maximum(by_series(mean(np.abs(errors), axis=1)[None])[0], least)
    found, independent = signals(errors, mae[series]), non_overlapping(origins, block)
    centre, blocks = by_series(found), np.bincount(series[independent], minlength=len(panel))
    dof = (blocks - 1).clip(0)
    variance = by_series((found - centre[:, series]) ** 2) * blocks / np.maximum(dof, 1)
    pooled = mean(np.where(blocks > 1, variance, np.nan), axis=1) if pooled is None else pooled
    shrunk = (np.nan_to_num(variance) * dof + POOLED_BLOCKS * pooled[:, None]) / (dof + POOLED_BLOCKS)
    deviation = np.sqrt(shrunk) + 0.01
    z = np.nan_to_num((found - centre[:, series]) / deviation[:, series])[:, independent]
    when = (panel.starts[series] + origins.position)[independent] // block
    columns = {"usual_mae": mae, "blocks": blocks, "signal_mean": centre.T, "signal_deviation": deviation.T}
    return columns, pooled, _correlations(z, series[independent], when)


def _correlations(z: np.ndarray, series: np.ndarray, when: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each signal: between a block and the next, and between two series at one time. Both err on the high side."""
    follows, when = np.diff(series) == 0, np.unique(when, return_inverse=True)[1]
    steps, pairs = follows.sum() + 1, np.sum(np.bincount(when) * (np.bincount(when) - 1))
    persistence = np.sum(z[:, 1:] * z[:, :-1] * follows, axis=1) / steps + 1 / np.sqrt(steps)
    across = np.array([np.sum(np.bincount(when, part) ** 2) - part @ part + 10 for part in z]) / (pairs + 10)
    return persistence.clip(0, 0.8), (1.5 * across).clip(0.005, 1)


def _moving(values: np.ndarray, run: int) -> tuple[np.ndarray, np.ndarray]:
    """Means over each run along the last axis, and how many values they hold."""
    sums, counts = (
        np.cumsum(np.insert(part, 0, 0, axis=-1), axis=-1) for part in (np.nan_to_num(values), 1 * ~np.isnan(values))
    )
    number = counts[..., run:] - counts[..., :-run]
    return ratio(sums[..., run:] - sums[..., :-run], number), number
