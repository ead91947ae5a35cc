"""Values of a flag or a category at which a series is always 0, such as `open` = 0."""

from dataclasses import dataclass, replace

import numpy as np

from farcast.data.panel import Panel, consecutive, few_values
from farcast.data.series_table import Columns
from farcast.persistence.components import saved_as

BY_CHANCE = 1e-3  # the probability under which the zeros are not taken for those of sparse demand
ALONE = 1e-7  # the same, for one series whose neighbours stay open
MOST_VALUES = 30  # of a covariate whose values are tried one by one
STRAY = 0.03  # the share of a closure's values that may be other than 0


@saved_as("effects.closures", "source value shared")
@dataclass(frozen=True, eq=False)
class Closures:
    """The series table's `closes` says which of these hold for each series."""

    source: np.ndarray  # the covariate
    value: np.ndarray
    shared: np.ndarray  # whether it closes nearly all series, and so also one that has not yet seen it

    @staticmethod
    def fit(panel: Panel) -> "Closures":
        found = []
        if (panel.values[panel.observed] == 0).any():
            for source, column in enumerate(panel.known_covariates.T):
                values = few_values(column, MOST_VALUES)
                for value in values if values is not None and len(values) > 1 else ():
                    rows, shut, log_chance = _evidence(panel, column == value)
                    shared = np.sum(rows * shut) >= (1 - STRAY) * rows.sum() and log_chance.sum() < np.log(BY_CHANCE)
                    if shared or (shut & (log_chance < np.log(ALONE))).any():
                        found.append((source, value, shared))
        table = np.array(found, float).reshape(-1, 3)
        closures = Closures(table[:, 0].astype(int), table[:, 1], table[:, 2] > 0)
        return closures.without_echoes(panel)

    def without_echoes(self, panel: Panel) -> "Closures":
        """A holiday on which the shops were flagged as shut does not close one that is flagged as open."""
        at = panel.known_covariates[panel.observed][:, self.source] == self.value
        inside = at.T.astype(float) @ at >= (1 - STRAY) * at.sum(axis=0)[:, None]
        larger = at.sum(axis=0) - 1e-6 * np.arange(at.shape[1])
        kept = ~(inside & self.shared & (larger > larger[:, None])).any(axis=1)
        return replace(self, source=self.source[kept], value=self.value[kept], shared=self.shared[kept])

    def measure(self, panel: Panel) -> Columns:
        closes = np.zeros((len(panel), len(self.source)), bool)
        for place, (source, value) in enumerate(zip(self.source, self.value, strict=True)):
            _, shut, log_chance = _evidence(panel, panel.known_covariates[:, source] == value)
            closes[:, place] = shut & (self.shared[place] | (log_chance < np.log(ALONE)))
        return {"closes": closes}

    def rows(self, panel: Panel, series: Columns) -> np.ndarray:
        """A mask of the closed rows."""
        at = panel.known_covariates[:, self.source] == self.value
        return np.asarray((at & series["closes"][panel.row_series]).any(axis=1))


def _evidence(panel: Panel, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each series: its observed rows among these; whether they are all about 0; and the log of the chance of that."""
    zero, at, others = panel.values == 0, at & panel.observed, ~at & panel.observed
    rows, zeros = panel.total(at), panel.total(at & zero)
    usual = (panel.total(others & zero) + 0.5) / (panel.total(others) + 1)
    # Zeros come in runs, so only those count that follow a step or a season after a value that was not 0.
    place = consecutive(0, panel.lengths)
    fallen = at & zero & np.any([np.roll(others & ~zero, lag) & (place >= lag) for lag in (1, panel.season)], axis=0)
    sightings = panel.total(fallen) / max(panel.season // 7, 1)  # the hours of one day are not each a sighting
    return rows, zeros >= (1 - STRAY) * rows, sightings * np.log(usual) * (zeros > 1)
