"""Faults that are repaired when they are few, and refused when they are many. The counts add across shards."""

from dataclasses import dataclass, fields

import numpy as np

from farcast.data.spec import Spec
from farcast.data.time.axis import TimeAxis
from farcast.errors import FarcastError, count

RESAMPLE = "To resample, give --freq with --aggregate sum, mean, max, min or last."


@dataclass
class Audit:
    rows: int = 0
    far: int = 0  # rows well off the grid
    conflicts: int = 0  # cells with several different rows
    cells: int = 0
    present: int = 0  # cells with a row
    adjacent: int = 0  # those that follow another
    holes: int = 0  # runs of cells with no row
    values: int = 0
    non_counts: int = 0  # values that are not whole numbers above 0
    small: int = 0  # values up to 2
    off_grid: str = ""  # an example of each
    repeated: str = ""

    def __add__(self, other: "Audit") -> "Audit":
        pairs = ((getattr(self, item.name), getattr(other, item.name)) for item in fields(self))
        return Audit(*(own or more if isinstance(own, str) else own + more for own, more in pairs))  # type: ignore[arg-type]

    def count_cells(self, present: np.ndarray, values: np.ndarray) -> None:
        self.cells, self.present = len(present), int(present.sum())
        self.adjacent, self.holes = int(np.sum(present[1:] & present[:-1])), int(np.sum(~present[1:] & present[:-1]))
        self.values, self.small = int(np.sum(~np.isnan(values))), int(np.sum(values <= 2))
        self.non_counts = int(np.sum((values <= 0) | (values > np.floor(values))))

    def check(self, spec: Spec, axis: TimeAxis) -> None:
        if self.far > 0.02 * self.rows:
            raise off_grid(self.off_grid, axis)
        if self.conflicts > max(0.02 * self.present, min(2, 0.1 * self.present)):
            raise FarcastError(
                f"{count(self.conflicts, 'time')} appear more than once: {self.repeated}. If the rows are several "
                "series, name the column with --id. If they are transactions, give --aggregate sum|mean|last|max|min."
            )
        if self.present == self.cells or spec.zero_gaps:
            return
        filled, counts = self.present / self.cells, self.values > 0 and not self.non_counts
        many = self.holes >= 3 and min(1 - filled, 3 * self.holes / self.cells) >= (0.05 if self.small else 0.2)
        if spec.gaps is None and spec.aggregate is None and counts and many:
            raise FarcastError(
                f"The values are counts with no zero, and {1 - filled:.0%} of the periods have no row. "
                "Give --gaps zero if nothing happened then, or --gaps missing if it was not recorded."
            )
        scattered = self.values > 50 and self.adjacent / self.cells < 0.2 * filled**2
        if scattered or (filled < 0.02 and self.holes > 10):
            raise FarcastError(f"The rows fill only {filled:.1%} of one shared grid, '{axis}'. {RESAMPLE}")


def off_grid(example: str, axis: TimeAxis) -> FarcastError:
    return FarcastError(f"The times are not on one regular grid: {example} is off '{axis}'. {RESAMPLE}")
