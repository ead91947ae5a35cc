"""Drift: forecast errors that stay larger, or stay on one side, for longer than the model's own history explains.

New rows are cut into blocks, each forecast from its start. A block's errors become z-scores by the
series' errors in validation. Their moving averages, over runs of several lengths, are tested against a t threshold
that allows for the number of series and runs, for correlation between blocks, and for the history's shortness.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import stdtrit

from farcast.data.panel import Panel
from farcast.evaluation.metrics import mean, ratio
from farcast.evaluation.residuals import Residuals
from farcast.evaluation.splits import non_overlapping
from farcast.monitoring.shift import Distribution

FALSE_ALARMS = 0.03  # for one look at all the new rows
MATERIAL = 1.15  # however significant, the error must also have grown by this factor
RUN = 2  # the fewest blocks that count as sustained


def signals(errors: np.ndarray, mae: np.ndarray) -> np.ndarray:
    """Each block's size, roughness and bias of error, relative to its series' usual error.

    Roughness, the change from step to step, shows added noise sooner where errors persist. Cube roots are near normal.
    """
    parts = np.abs(errors), np.abs(np.diff(errors)) if errors.shape[-1] > 1 else np.abs(errors), errors
    size, roughness, bias = (ratio(mean(part, axis=-1), mae) for part in parts)
    return np.array([np.cbrt(size), np.cbrt(np.where(np.isnan(roughness), size, roughness)), bias])


@dataclass(frozen=True, eq=False)
class Baseline:
    block: int
    keys: np.ndarray
    mae: np.ndarray
    blocks: np.ndarray  # for each series, those in validation that do not overlap
    centre: np.ndarray  # size, roughness and bias x series
    deviation: np.ndarray
    persistence: np.ndarray  # size, roughness and bias: the correlation between one block and the next
    together: np.ndarray  # and between two series at one time
    columns: dict[str, Distribution]  # the target under "", then the covariates

    per_series: ClassVar = {"keys": 0, "mae": 0, "blocks": 0, "centre": 1, "deviation": 1}

    @staticmethod
    def of(panel: Panel, table: Residuals, sample: "Baseline | None" = None) -> "Baseline":
        """With a `sample`, all that is pooled over series comes from it."""
        usual = np.clip(min(np.median(panel.ends) // 50, max(panel.season, 24)), 1, table.actual.shape[1])
        origins, number, block = table.origins, len(panel), sample.block if sample else int(usual)
        errors = table.errors[:, :block]
        rows = np.flatnonzero(np.sum(~np.isnan(errors), axis=1) > block / 2)
        rows = rows[np.lexsort((origins.position[rows], origins.series[rows]))]
        errors, origins = errors[rows], origins[rows]
        series, counts = origins.series, np.bincount(origins.series, minlength=number)

        def by_series(values: np.ndarray) -> np.ndarray:
            return ratio(np.array([np.bincount(series, part, number) for part in values]), counts)

        # A series that was forecast perfectly still needs a yardstick, or any error at all would be infinite.
        least = 1e-6 * panel.deviation + 1e-12 * np.abs(panel.standard[0]) + 1e-100
        mae = np.maximum(by_series(mean(np.abs(errors), axis=1)[None])[0], least)
        found, independent = signals(errors, mae[series]), non_overlapping(origins, block)
        centre, blocks = by_series(found), np.bincount(series[independent], minlength=number)
        variance = by_series((found - centre[:, series]) ** 2) * blocks / np.maximum(blocks - 1, 1)
        pooled = mean((sample.deviation - 0.01) ** 2 if sample else np.where(blocks > 1, variance, np.nan), axis=1)
        freedom = (blocks - 1).clip(0)
        deviation = np.sqrt((np.nan_to_num(variance) * freedom + 10 * pooled[:, None]) / (freedom + 10)) + 0.01
        z = np.nan_to_num((found - centre[:, series]) / deviation[:, series])[:, independent]
        when = (panel.starts[series] + origins.position)[independent] // block
        correlations = (sample.persistence, sample.together) if sample else _correlations(z, series[independent], when)
        begin, among = panel.offsets[:-1], len(sample.keys) if sample else number
        columns = {name: Distribution.of(x, begin, begin + panel.ends, among) for name, x in watched(panel).items()}
        return Baseline(block, panel.keys, mae, blocks, centre, deviation, *correlations, columns)

    def alarms(
        self, known: np.ndarray, errors: np.ndarray, shifted: np.ndarray
    ) -> tuple[np.ndarray, int | None, np.ndarray]:
        """`errors` is series x blocks x steps. Gives the block at which each series first drifted (or -1), the same
        for the panel as a whole (or None), and which series had data enough to be judged.

        Where most series' values have `shifted` beyond their history, their errors need less evidence. A few
        shifted series earn nothing: in a large panel, some always are.
        """
        found = signals(errors, self.mae[known, None])
        z = (found - self.centre[:, known, None]) / self.deviation[:, known, None]
        z[:, self.blocks[known] < 3] = np.nan
        length, judged = z.shape[2], np.sum(~np.isnan(z[0]), axis=1) >= RUN
        runs = sorted({*(RUN * 2**power for power in range(12) if RUN * 2**power < length), length} - {0, 1})
        shifted = shifted & (shifted.sum() > judged.sum() / 2)
        first, overall = np.full(len(known), length), length
        # One side each for size and roughness, and two for bias. Neighbouring runs overlap.
        looks = 4 * sum(2 * length / run - 1 for run in runs)
        inflation = ((1 + self.persistence) / (1 - self.persistence))[:, None, None]
        freedom = np.maximum(self.blocks[known] - 1 + 10 * (len(self.keys) > 1), 2)[:, None]
        for run in runs if judged.any() else ():
            (average, number), growth = _moving(z, run), _moving(found[0] ** 3, run)[0]
            score = average / np.sqrt(
                inflation * (1 / np.maximum(number, 1) + 1 / np.maximum(self.blocks[known, None], 1))
            )
            score = np.where(number >= RUN, score, np.nan)
            limit = -stdtrit(freedom, FALSE_ALARMS / looks / judged.sum() / (1 + (judged.sum() > 1)))
            limit = np.where(shifted[:, None], np.minimum(limit, -stdtrit(freedom, FALSE_ALARMS)), limit)
            beyond = (np.max([*score, -score[2]], axis=0) > limit) & (growth > MATERIAL)
            first = np.minimum(first, np.where(beyond.any(axis=1), beyond.argmax(axis=1) + run - 1, length))
            if judged.sum() > 1:  # a change too small to show in any one series may show in their mean
                present = np.maximum(np.sum(~np.isnan(score), axis=1), 1)
                joint = mean(score, axis=1) / np.sqrt(self.together[:, None] + (1 - self.together[:, None]) / present)
                limit = -stdtrit(freedom.max(), FALSE_ALARMS / looks / 2)
                beyond = (np.max([*joint, -joint[2]], axis=0) > limit) & (mean(growth, axis=0) > MATERIAL)
                overall = min(overall, int(beyond.argmax()) + run - 1 if beyond.any() else length)
        return np.where(first < length, first, -1), overall if overall < length else None, judged


def _correlations(z: np.ndarray, series: np.ndarray, when: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each signal: between a block and the next, and between two series at one time. Both err on the high side."""
    follows, when = np.diff(series) == 0, np.unique(when, return_inverse=True)[1]
    steps, pairs = follows.sum() + 1, np.sum(np.bincount(when) * (np.bincount(when) - 1))
    persistence = np.sum(z[:, 1:] * z[:, :-1] * follows, axis=1) / steps + 1 / np.sqrt(steps)
    together = np.array([np.sum(np.bincount(when, part) ** 2) - part @ part + 10 for part in z]) / (pairs + 10)
    return persistence.clip(0, 0.8), (1.5 * together).clip(0.005, 1)


def _moving(values: np.ndarray, run: int) -> tuple[np.ndarray, np.ndarray]:
    """Means over each run along the last axis, and how many values they hold."""
    sums, counts = (
        np.cumsum(np.insert(part, 0, 0, axis=-1), axis=-1) for part in (np.nan_to_num(values), 1 * ~np.isnan(values))
    )
    number = counts[..., run:] - counts[..., :-run]
    return ratio(sums[..., run:] - sums[..., :-run], number), number


def watched(panel: Panel) -> dict[str, np.ndarray]:
    covariates = dict(zip(panel.spec.known + panel.spec.past, [*panel.known.T, *panel.past.T], strict=True))
    return {"": np.where(panel.observed, panel.values, np.nan)} | covariates
