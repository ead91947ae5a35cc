"""`predict --every`. On standard input, forecasts are written as their rows arrive."""

import io
import sys
from collections import deque
from collections.abc import Iterator

import pandas as pd

from farcast.cli.options import Flags
from farcast.cli.terminal import describe
from farcast.data.time.frequency import steps_in
from farcast.errors import FarcastError
from farcast.forecaster import Forecaster


def sliding(model: Forecaster, data: str, every: str, asked: Flags, reading: Flags) -> Iterator[pd.DataFrame]:
    """Forecast tables from regular cutoffs, for a file or for standard input ("-")."""
    if data == "-":
        return _follow(model, every, asked, reading)
    describe(history := model.read(data, **reading))
    return model.slide(history, every, **asked)


def _follow(model: Forecaster, every: str, asked: Flags, reading: Flags) -> Iterator[pd.DataFrame]:
    """The first line is the header, and rows come in time order. Only the rows that forecasting needs are kept.

    A cutoff falls due when every series has reached it, when a later row arrives, or when the input ends.
    """
    pipeline, stream = model.pipeline, sys.stdin.buffer
    steps, recent = steps_in(every, pipeline.history.axis, "--every"), pipeline.history
    if recent.spec.resamples:
        raise FarcastError(
            "A model that resamples cannot follow standard input, as it cannot tell when a period is complete."
        )
    header, pending, done, per_step = stream.readline(), b"", recent.last - 1, len(recent)
    lines: deque[bytes] = deque()
    while True:
        chunk = stream.read1(1 << 20)  # type: ignore[union-attr]
        *arrived, pending = (pending + (chunk or b"\n")).split(b"\n")
        lines.extend(line for line in arrived if line.strip())
        if lines and (arrived or not chunk):
            panel = model.read(io.BytesIO(header + b"\n".join(lines)), **reading)
            last = panel.starts + panel.ends - 1
            due = int(last.max()) - (bool(chunk) and last.min() < last.max())
            yield from model.slide(panel, steps, between=(done + 1, due), **asked)
            done, per_step = max(done, due), max(per_step, len(panel))
            for _ in range(len(lines) - 2 * (pipeline.context + steps) * per_step):
                lines.popleft()
        if not chunk:
            return
