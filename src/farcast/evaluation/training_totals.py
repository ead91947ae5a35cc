"""The totals of a fit's training rows, and whether reconciling with their forecasts beat plain sums in validation."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Panel
from farcast.distribution.hierarchy import Hierarchy
from farcast.distribution.reconciliation import chosen_weight
from farcast.distribution.total_history import PartialSums, recent_sizes, total_history
from farcast.evaluation.out_of_fold import OutOfFold


@dataclass(frozen=True, eq=False)
class TrainingTotals:
    hierarchy: Hierarchy
    modelled: np.ndarray  # the totals that get a forecast of their own
    sizes: np.ndarray  # of the series; 0 for one that has ended
    history: Panel  # of the modelled totals

    @staticmethod
    def of(panel: Panel, running: np.ndarray) -> "TrainingTotals":
        """`running` is a mask of the series that have not ended."""
        hierarchy, origin = Hierarchy.of(panel.ids, panel.spec), panel.last + 1
        modelled, ticks = hierarchy.modelled(running), np.arange(panel.starts[running].min(), origin)
        sums = PartialSums.of(panel, hierarchy.over(modelled, running), ticks, origin)
        history = Panel.join(total_history([sums], hierarchy.ids.iloc[modelled], ticks, panel))
        return TrainingTotals(hierarchy, modelled, recent_sizes(panel, origin - panel.starts) * running, history)

    def validated(self, parts: OutOfFold, totals: OutOfFold) -> tuple[float, str]:
        """The total weight, and a note."""
        arrays = parts.forecast.mean, parts.forecast.variance, parts.floor, parts.cap, parts.residuals.actual
        of_parts, of_totals = (
            np.array([parts.at_cutoffs(one) for one in arrays]),
            totals.at_cutoffs(totals.forecast.mean),
        )
        weight, gain = chosen_weight(self.hierarchy, self.modelled, self.sizes, of_parts, of_totals)
        if not weight:
            return 0.0, "totals are plain sums of the series' forecasts, as reconciling gained nothing in validation"
        return weight, f"reconciled with the totals' own forecasts, which cut the error by {gain:.1%} in validation"
