"""An exported model's inputs, as rows: one for each window, or for each window and channel."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Panel
from farcast.data.time.axis import DAY, SECOND, WEEK, TimeAxis, months
from farcast.data.time.calendar import phases
from farcast.models.encoder import Encoder
from farcast.onnx.graph import Graph, Value

DAYS = np.arange(47_482)  # 1970 to 2099: the dates that the calendar's tables cover


@dataclass
class Rows:
    """Each input enters the graph only when something asks for it."""

    graph: Graph
    panel: Panel  # the training series
    lookback: int
    horizon: int
    channels: int  # above 1 for a network that reads series together

    @property
    def batch(self) -> list[int | str]:
        return ["batch", self.channels] if self.channels > 1 else ["batch"]

    def _input(self, name: str, *shape: int) -> Value:
        return self.graph.input(name, [*self.batch, *shape]).reshape(-1, *shape)

    def output(self, name: str, value: Value) -> None:
        channels = [self.channels] if self.channels > 1 else []
        self.graph.output(name, value.reshape(-1, *channels, self.horizon), [*self.batch, self.horizon])

    @property
    def history(self) -> Value:
        return self._input("history", self.lookback)

    def raw(self, role: str) -> Value:
        """Rows x steps x the "known" or the "past" covariates."""
        if role == "known":
            return self._input(role, self.lookback + self.horizon, self.panel.known_covariates.shape[1])
        return self._input(role, self.lookback, self.panel.past.shape[1])

    def covariates(self, role: str, encoder: Encoder) -> Value:
        """Rows x steps x the encoder's columns."""
        x = self.raw(role).to("Gather", encoder.source, axis=2)
        is_level = x.to("Equal", np.nan_to_num(encoder.level, nan=-2.0)).float()
        above_knot = x.to("Max", np.nan_to_num(encoder.knot, nan=-3e38))
        raw = self.graph.op("Where", np.isnan(encoder.level), above_knot, is_level)
        return (raw - encoder.mean) / encoder.deviation

    def of_series(self, table: np.ndarray) -> Value:
        """Each row's entry of a table with one for each training series."""
        if len(self.panel) == 1:
            return self.graph.constant(table)
        return self.graph.input("series", self.batch, whole=True).reshape(-1).pick(table)

    def ticks(self, steps: np.ndarray) -> Value:
        """Windows x steps, where step 0 is the first to be forecast, on the local clock's grid."""
        axis, time = local_axis(self.panel), self.graph.input("time", ["batch"], whole=True).reshape(-1, 1)
        position = time * SECOND if axis.dated else time
        tick = ((position // DAY).pick(months(DAYS * DAY)) if axis.unit == "month" else position) - axis.phase
        tick = (tick + axis.step // 2) // axis.step
        if axis.slots:
            cycle = WEEK // axis.step
            slot_of = np.searchsorted(axis.slots, np.arange(cycle), "right") - 1
            tick = tick // cycle * len(axis.slots) + (tick % cycle).pick(slot_of)
        return tick + (steps + 1)

    def phase(self, name: str, ticks: Value) -> Value:
        """As `calendar.phases` has it."""
        axis = local_axis(self.panel)
        if not axis.dated or axis.unit == "month":
            period = 12 if axis.dated else int(name.rpartition(" ")[2])
            return (ticks % period).pick(phases(axis, np.arange(period), self.panel.seasons)[name])
        if axis.slots:
            ticks = ticks // len(axis.slots) * (WEEK // axis.step) + (ticks % len(axis.slots)).pick(axis.slots)
        local = ticks * axis.step + axis.phase
        if name == "time of day":
            return (local % DAY).float() / float(DAY)
        days = DAYS[: 7 if name == "day of week" else None]
        return (local // DAY % len(days)).pick(phases(TimeAxis("clock", DAY), days, ())[name])


def local_axis(panel: Panel) -> TimeAxis:
    """The grid on the local clock. Elapsed time with a zone keeps the offset that it had when training ended."""
    axis = panel.axis
    if axis.unit != "elapsed":
        return axis
    last = np.array([panel.last])
    return TimeAxis("clock", axis.step, axis.phase + int(axis.local(last)[0] - axis.positions(last)[0]))
