"""Windows, gathered a batch at a time, so that memory follows the data and not rows x window."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import SeriesTable
from farcast.data.time.calendar import phases
from farcast.models.neural.inputs import Inputs


@dataclass
class Batch:
    """Windows x channels x ..., in each series' standard units. A network for single series has one channel."""

    x: Tensor  # x lookback
    seen: Tensor  # x lookback: 1 where observed
    ahead: Tensor  # x (lookback + horizon) x features: calendar and known covariates
    past: Tensor  # x lookback x features
    static: Tensor  # x features
    series: Tensor  # its place among the training series; -1 for a new one
    present: Tensor  # false for a channel that is absent or has not begun
    tick: Tensor  # windows: the first step to be forecast
    target: Tensor | None = None  # x horizon, in training only
    scored: Tensor | None = None  # x horizon: 1 where the target counts


class Windows:
    def __init__(self, panel: Panel, inputs: Inputs, series: SeriesTable, device: torch.device) -> None:
        self.panel, self.inputs, self.series, self.device = panel, inputs, series, device
        self.table_rows = series.rows(panel)  # -1 for a new series
        here = np.full(len(series) + 1, -1)
        here[self.table_rows[self.table_rows >= 0]] = np.flatnonzero(self.table_rows >= 0)
        ungrouped = np.flatnonzero(
            (self.table_rows < 0) | (len(inputs.channel_groups) == 0)
        )  # each is a group of its own
        alone = np.full((len(ungrouped), inputs.channel_groups.shape[1]), -1)
        alone[:, 0] = ungrouped
        self.groups = np.r_[here[inputs.channel_groups], alone]
        self.group, self.channel = np.zeros((2, len(panel)), np.int64)
        group, channel = np.nonzero(self.groups >= 0)
        self.group[self.groups[group, channel]], self.channel[self.groups[group, channel]] = group, channel

    def _calendar(self, ticks: np.ndarray) -> np.ndarray:
        steps = ticks[:, None] + np.arange(-self.inputs.lookback, self.inputs.horizon)
        if not self.inputs.cycles:
            return np.zeros((*steps.shape, 0), np.float32)
        dense = np.ptp(steps) < steps.size
        found = phases(
            self.panel.axis, np.arange(steps.min(), steps.max() + 1) if dense else steps.ravel(), self.panel.seasons
        )
        angles = 2 * np.pi * np.column_stack([found[name] for name in self.inputs.cycles]).astype(np.float32)
        table = np.c_[np.sin(angles), np.cos(angles)]
        return table.take(steps - steps.min(), axis=0) if dense else table.reshape(*steps.shape, -1)

    def gather(self, origins: Origins, limits: np.ndarray | None = None) -> tuple[Batch, np.ndarray, np.ndarray]:
        """Each origin's group at that time, and each channel's centre and scale.

        With `limits`, also the targets, which count only before that many rows of their series.
        """
        panel, inputs = self.panel, self.inputs
        ticks = panel.starts[origins.series] + origins.position
        members = self.groups[self.group[origins.series]]
        position = ticks[:, None] - panel.starts[members]
        present = (members >= 0) & (position > 0)
        each = Origins(
            np.where(present, members, origins.series[:, None]).ravel(),
            np.where(present, position, origins.position[:, None]).ravel(),
        )
        rows, last = panel.rows_before(each, inputs.lookback), panel.offsets[each.series + 1, None] - 1
        seen = (rows <= last) & (np.arange(-inputs.lookback, 0) >= -each.position[:, None]) & present.reshape(-1, 1)
        rows = np.minimum(rows, last)
        seen &= panel.observed[rows]
        values, table_rows = panel.values[rows], self.table_rows[each.series]
        centre, scale = self.series["centre"][table_rows], self.series["scale"][table_rows]
        if (unscaled := (table_rows < 0) | (scale == 0)).any():
            first = values[unscaled, :1]
            shifted = values[unscaled] - first
            centre[unscaled], scale[unscaled] = first[:, 0] + shifted.mean(axis=1), shifted.std(axis=1)
        divisor = np.where(scale > 0, scale, np.inf)[:, None]

        def tensor(array: np.ndarray, dtype: type = np.float32) -> Tensor:
            shaped = array.reshape(*members.shape, *array.shape[1:])
            return torch.from_numpy(np.ascontiguousarray(shaped, dtype)).to(self.device)

        after = panel.rows_after(each, inputs.horizon)
        ahead = torch.from_numpy(self._calendar(ticks)).to(self.device)[:, None].expand(-1, members.shape[1], -1, -1)
        if len(inputs.known):
            ahead = torch.cat([ahead, tensor(inputs.known(panel.known_covariates[np.c_[rows, after]]))], -1)
        batch = Batch(
            tensor((values - centre[:, None]) / divisor * present.reshape(-1, 1)),
            tensor(seen),
            ahead,
            tensor(inputs.past(panel.past[rows]) if len(inputs.past) else np.zeros((*rows.shape, 0))),
            tensor(inputs.static(panel.static[each.series])),
            tensor(table_rows, np.int64),
            tensor(present.ravel(), bool),
            torch.from_numpy(ticks).to(self.device),
        )
        if limits is not None:
            inside = each.position[:, None] + np.arange(inputs.horizon) < limits[each.series, None]
            scored = inside & panel.observed[after] & (seen.any(axis=1) & ~unscaled)[:, None]
            batch.target = tensor((panel.values[after] - centre[:, None]) / divisor * scored)
            batch.scored = tensor(scored)
        return batch, centre.reshape(members.shape), scale.reshape(members.shape)
