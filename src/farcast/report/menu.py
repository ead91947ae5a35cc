"""The series that a report's reader can choose among, and the way down the levels."""

from dataclasses import dataclass, field

import numpy as np

from farcast.distribution.hierarchy import Hierarchy

TOTALS = 90  # the most in a menu


@dataclass(frozen=True)
class Menu:
    names: list[str] = field(default_factory=list)
    note: str = ""
    levels: list[str] = field(default_factory=list)  # each name's, if there are totals
    parts: list[list[int]] = field(default_factory=list)  # for each name, the places of those just below it

    @staticmethod
    def of_nodes(hierarchy: Hierarchy, nodes: list[int], names: list[str], note: str) -> "Menu":
        summing, level = hierarchy.summing[nodes], hierarchy.level[nodes]
        shared, sizes = (summing @ summing.T).toarray(), summing.sum(axis=1)
        below = (shared == sizes) & ((sizes[:, None] > sizes) | (level[:, None] < level))
        # A level that lies within another's totals, as regions do in states, is reached by way of those.
        nested = np.zeros((len(hierarchy.names),) * 2, bool)
        for upper in np.unique(level):
            for lower in np.unique(level[level != upper]):
                nested[upper, lower] = hierarchy.is_nested(lower, upper) and (
                    upper < lower or not hierarchy.is_nested(upper, lower)
                )
        steps = below & nested[level][:, level]
        direct = steps & ~(steps.astype(int) @ steps.astype(int) > 0)
        titles = [hierarchy.names[one].replace(",", " × ") for one in level]
        return Menu(names, note, titles, [np.flatnonzero(row).tolist() for row in direct])


def chosen_totals(hierarchy: Hierarchy, by_size: np.ndarray) -> list[int]:
    """The largest of each level. A small level is whole, and leaves its room to the others."""
    totals = by_size[by_size < hierarchy.totals]
    level = hierarchy.level[totals]
    rank = np.arange(len(totals)) - np.searchsorted(level, level)
    return list(totals[np.sort(np.argsort(rank, kind="stable")[:TOTALS])])
