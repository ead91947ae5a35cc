"""From a panel's seasons to those that the network takes."""

import numpy as np

from farcast.data.panel import Panel
from farcast.models.zero_shot import masked
from farcast.models.zero_shot.history import WEEKS_IN_YEAR, History, Seasons
from farcast.runtime import batches

LEAST_DAY = 20  # a lone season of at least this many steps may be a day
YEARS_OF_STEPS = (52, 53, 365)  # unless it is one of these
CLEARLY_BETTER = 0.8  # the changes over a week of five or six days, as a share of those over seven


def possible_seasons(panel: Panel) -> list[Seasons]:
    """One choice; or for a lone long season in whole-number time, a week of seven, five or six of it."""
    given = list(panel.seasons) or [1]
    if panel.spec.season is None and len(given) == 2 and panel.axis.year:
        given.append(round(panel.axis.year))
    year = next(
        (at for at in range(1, min(len(given), 3)) if abs(given[at] / given[at - 1] - WEEKS_IN_YEAR) < 0.5), None
    )
    short, long = (*given[:year], 0)[:2]
    if not panel.axis.dated and len(given) == 1 and short >= LEAST_DAY and short not in YEARS_OF_STEPS:
        return [Seasons(short, days * short) for days in (7, 5, 6)]
    return [Seasons(short, long, year is not None)]


def unused_seasons(panel: Panel) -> list[int]:
    used = possible_seasons(panel)[0]
    others = (season for season in panel.seasons if season not in (used.short, used.long))
    return [season for season in others if not (used.yearly and abs(season - used.year) < used.longest / 2)]


def chosen_seasons(history: History, options: list[Seasons]) -> np.ndarray:
    """For each origin, the option over whose week the days' levels change least. The first is preferred."""
    first, chosen = options[0], np.zeros(len(history), int)
    if len(options) == 1:
        return chosen
    for part in batches(len(history), 250_000 // first.window):
        days = masked.mean(masked.cycles(history[part].recent(first.window), first.short))
        days[np.arange(days.shape[1], 0, -1) * first.short > history.lengths[part, None]] = np.nan
        changes = (masked.changes(days, option.long // first.short, days.shape[1]) for option in options)
        sizes = np.array([masked.mean(np.abs(change)) for change in changes])
        sizes[0] *= CLEARLY_BETTER * (history.lengths[part] >= 3 * first.long)
        chosen[part] = sizes.argmin(axis=0)
    return chosen
