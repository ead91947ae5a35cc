"""The same time in earlier years. Far ahead in daily or finer data, a sharp yearly season is where the network is most
cautious, and ridge cannot look back so far."""

from dataclasses import dataclass

import numpy as np

from farcast.data.panel import Origins, Panel, scattered
from farcast.distribution.forecast import Forecast
from farcast.evaluation.metrics import mean
from farcast.models.base import FITTED_STATE, FittedModel
from farcast.models.zero_shot.history import History
from farcast.models.zero_shot.seasons import possible_seasons
from farcast.persistence.components import saved_as

LEAST_WEEKS = 2  # of horizon
LEVEL_WEEKS = 13  # the recent ones, which say how far the level has moved since
LEVEL_VALUES = 91  # that are sampled from those


def suits_earlier_years(panel: Panel, horizon: int) -> bool:
    seasons = possible_seasons(panel)[0]
    return bool(
        seasons.yearly and horizon >= LEAST_WEEKS * seasons.longest and np.median(panel.ends) > 1.5 * seasons.year
    )


@saved_as("auto.earlier_years", FITTED_STATE)
@dataclass(frozen=True, eq=False)
class EarlierYears(FittedModel):
    """The mean of the same weekday and time in the last three years, moved by the change in level since. NaN where
    none was observed."""

    learns = False

    @staticmethod
    def of(panel: Panel, horizon: int) -> "EarlierYears":
        return EarlierYears(horizon, possible_seasons(panel)[0].reach)

    @property
    def padded(self) -> int:
        return 1

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        seasons, (history, gap) = possible_seasons(panel)[0], History.of(panel, origins)
        steps = gap[:, None] + np.arange(self.horizon)
        before = history.at(seasons.years_back(steps[..., None], seasons.longest))

        place = np.arange(LEVEL_VALUES)
        recent = (
            1 + ((place + scattered(place)) * LEVEL_WEEKS * seasons.longest / LEVEL_VALUES).astype(int)[None, :, None]
        )
        now, then = history.at(recent), history.at(recent + seasons.years_back(np.zeros(1, int), seasons.longest))
        now, then = (mean(part + 0 * (now + then), axis=1)[:, None] for part in (now, then))
        growth = np.where((now > 0) & (then > 0), now / np.where(then > 0, then, 1), 1)
        # A quiet season's level says little of the busy one's, so only a moderate growth multiplies.
        moved = np.where(np.abs(np.log(growth)) < 0.5, growth * before + (now - growth * then), before + now - then)
        return Forecast(mean(np.where(np.isnan(moved), before, moved), axis=2))
