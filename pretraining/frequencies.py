"""The frequencies, lengths and horizons that the network is trained on, and how often."""

from dataclasses import dataclass

import numpy as np

from farcast.models.zero_shot.history import WEEKS_IN_YEAR, Seasons


@dataclass(frozen=True)
class Frequency:
    share: float  # of the training examples, relative to the others
    seasons: Seasons  # as the network is told them
    year: float  # in steps
    lengths: tuple[int, int]  # the range of the histories
    horizon: int  # the longest

    @property
    def day(self) -> int:
        """The steps in a day, or 0 if a step is longer than a day."""
        short = self.seasons.short
        return 0 if self.year < 200 or short == 1 else 1 if self.year < 400 else short

    @property
    def fine(self) -> bool:
        """Whether a step is shorter than a day."""
        return self.day > 1

    @property
    def coarse(self) -> bool:
        """Whether a step is a month or longer."""
        return self.year <= 12

    @property
    def week(self) -> int:
        return round(self.year / WEEKS_IN_YEAR) if self.day else 0


def within_days(share: float, day: int, lengths: tuple[float, float], horizon: float, week: int = 7) -> Frequency:
    """Lengths and the horizon are in days."""
    steps = (int(lengths[0] * day), int(lengths[1] * day))
    return Frequency(share, Seasons(day, week * day, True), WEEKS_IN_YEAR * week * day, steps, int(horizon * day))


def unusual(rng: np.random.Generator) -> Frequency:
    """A season that the user gave, or that was found in whole-number time."""
    period = int(np.exp(rng.uniform(np.log(2), np.log(400))))
    if period >= 20 and rng.random() < 0.6:
        day = within_days(0, period, (2, min(60, 6000 / period)), 4, int(rng.choice([5, 5, 6, 7])))
        return Frequency(
            0, Seasons(period, day.seasons.long * (rng.random() < 0.8)), day.year, day.lengths, day.horizon
        )
    return Frequency(0, Seasons(period), min(period, 199), (period, max(10 * period, 200)), 3 * period)


def frequency(rng: np.random.Generator, long_view: bool) -> Frequency:
    if long_view and rng.random() < YEAR_AHEAD:
        far = [one for one in FREQUENCIES if one.day and one.horizon > one.year]
        return far[rng.integers(len(far))]
    shares = np.array([*(one.share for one in FREQUENCIES), UNUSUAL])
    chosen = rng.choice(len(shares), p=shares / shares.sum())
    return FREQUENCIES[chosen] if chosen < len(FREQUENCIES) else unusual(rng)


YEAR_AHEAD = 0.1  # in the long view, the further share of daily or finer data with a horizon of a year
UNUSUAL = 4
FREQUENCIES = [
    Frequency(0.8, Seasons(), 1, (1, 12), 12),  # years
    Frequency(5, Seasons(), 1, (10, 80), 10),
    Frequency(2.5, Seasons(), 250, (20, 700), 120),  # no season known
    Frequency(0.7, Seasons(4), 4, (1, 14), 12),  # quarters
    Frequency(6, Seasons(4), 4, (12, 160), 12),
    Frequency(2, Seasons(12), 12, (1, 24), 24),  # months
    Frequency(10, Seasons(12), 12, (20, 130), 24),
    Frequency(8, Seasons(12), 12, (100, 450), 48),
    Frequency(1, Seasons(52), WEEKS_IN_YEAR, (2, 60), 60),  # weeks
    Frequency(8, Seasons(52), WEEKS_IN_YEAR, (55, 700), 60),
    Frequency(1.5, Seasons(7, 0, True), 365.2425, (1, 40), 60),  # days
    Frequency(7, Seasons(7, 0, True), 365.2425, (40, 420), 90),
    Frequency(12, Seasons(7, 0, True), 365.2425, (400, 1900), 400),
    Frequency(0.5, Seasons(7), 365.2425, (40, 500), 90),
    Frequency(1.5, Seasons(5, 0, True), 5 * WEEKS_IN_YEAR, (40, 1400), 130),  # working days
    Frequency(0.5, Seasons(6, 0, True), 6 * WEEKS_IN_YEAR, (40, 1400), 130),
    within_days(1.5, 24, (0.1, 14), 14),  # hours
    within_days(13, 24, (14, 120), 14),
    within_days(4.5, 24, (370, 1300), 21),
    within_days(2, 24, (370, 1300), 400),
    within_days(0.4, 8, (14, 400), 60),
    within_days(1.2, 8, (370, 1400), 400),
    within_days(2.5, 48, (5, 100), 14),
    within_days(0.5, 48, (370, 900), 14),
    within_days(1.5, 96, (3, 70), 8),
    within_days(0.5, 144, (2, 50), 4),
    within_days(2.5, 288, (1, 30), 2),
]
