"""The search space: the axes that the user may pin, and the grid that the data can support."""

from dataclasses import dataclass

import numpy as np

from farcast.errors import FarcastError
from farcast.models.ridge.solver import Setting

LONGEST = 2048  # the longest lookback that is searched
WARMUPS = (8, 32, 128, 512, 1024, LONGEST)
SPANS = (1, 4, 16, 64, 256, 1024)
ALPHAS = (0.0004, 0.002, 0.01, 0.05, 0.25, 1.25, 6.25)
STRENGTHS = (0.1, 0.5)  # of the augmentation noise
GROUP = 48  # the steps in a horizon group, by default
SCORED_STEPS = 24  # about this many steps of the horizon stand for all in the search


def scored_steps(edges: np.ndarray) -> np.ndarray:
    """Horizon groups x the steps that stand for each. Over all origins, neighbouring steps have nearly the same error."""
    each = int(np.clip(SCORED_STEPS // (len(edges) - 1), 1, 4))
    return np.linspace(edges[:-1], edges[1:], 2 * each + 1)[1::2].T.astype(int)


@dataclass(frozen=True)
class Space:
    """`None` leaves an axis to the search. `Ridge` documents them."""

    lookback: int | None = None
    trailing_share: float | None = None
    scope: str | None = None
    alpha: float | None = None
    augmentation: str | None = None
    strength: float | None = None
    horizon_group: int | None = None
    series_group: int | None = None
    share_weights: bool | None = None
    weighting: str | None = None
    log: bool | None = None
    long_season: bool | None = None
    search: str = "grid"
    trials: int = 20

    def __post_init__(self) -> None:
        allowed = {
            "scope": ("local", "global"),
            "augmentation": ("none", "time", "frequency"),
            "weighting": ("equal", "calm", "recent"),
            "search": ("grid", "tpe"),
        }
        for name, choices in allowed.items():
            if getattr(self, name) not in (choices if name == "search" else (None, *choices)):
                raise FarcastError(f"Ridge's {name} is one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        for name in ("lookback", "trailing_share", "alpha", "strength", "horizon_group", "series_group", "trials"):
            if getattr(self, name) is not None and not getattr(self, name) > 0:
                raise FarcastError(f"Ridge's {name} must be above 0, not {getattr(self, name)!r}.")
        if (self.trailing_share or 0) > 1 or (self.lookback or 0) > 4 * LONGEST:
            raise FarcastError(f"Ridge's trailing_share is at most 1, and its lookback at most {4 * LONGEST}.")

    @property
    def pins_groups(self) -> bool:
        """Whether the user has fixed how series are grouped."""
        return self.series_group is not None or self.share_weights is False

    def edges(self, reach: int) -> np.ndarray:
        """Where horizon groups meet. By default the first steps, which differ most, get smaller groups."""
        if self.horizon_group:
            return np.r_[np.arange(0, reach, self.horizon_group), reach]
        size = GROUP * -(-reach // (16 * GROUP))
        inner = np.r_[2, 12, np.arange(size, reach, size)]
        return np.r_[0, inner[inner < 0.95 * reach], reach]

    def spans(self, lookback: int, season: int) -> list[int]:
        """The trailing spans to try: how many of the last values give the mean. 0 stands for global scope."""
        if self.scope == "global":
            return [0]
        if self.trailing_share:
            return [max(1, int(self.trailing_share * lookback))]
        nearest = min(SPANS[1:], key=lambda span: abs(np.log(span / season)))
        spans = [season if span == nearest and season > 1 else span for span in SPANS]
        local = [span for span in spans if span <= lookback]
        return [0, *local] if self.scope is None else local

    def lookbacks(self, longest: int, season: int) -> dict[int, list[int]]:
        """The lookbacks to try, by the warm-up that they share. Those over a season are whole seasons."""
        if self.lookback:
            return {min(self.lookback, longest): [min(self.lookback, longest)]}
        ladder = np.unique(np.round(2 ** np.arange(0, 11.1, 0.5)).astype(int))
        ladder = np.r_[ladder, longest]
        ladder = np.unique(np.r_[np.where(ladder > season, ladder // season * season, ladder), season])
        ladder = ladder[(ladder <= longest) & (ladder >= min(32, longest // 16))]
        tiers: dict[int, list[int]] = {}
        for lookback in ladder.tolist():
            warmup = next(top for top in WARMUPS if top >= max(lookback, min(128, longest // 4)))
            tiers.setdefault(warmup, []).append(lookback)
        return {max(tier): tier for tier in tiers.values()}

    def settings(self, warmup: int, lookbacks: list[int], alphas: tuple[float, ...], season: int) -> list[Setting]:
        """Every combination to try of these lookbacks and penalties with the spans and the noise strengths."""
        noise = self.augmentation or "none"
        strengths = (0.0,) if noise == "none" else (self.strength,) if self.strength else STRENGTHS
        return [
            Setting(lookback, span, alpha, noise, strength, warmup)
            for lookback in lookbacks
            for span in self.spans(lookback, season)
            for alpha in ((self.alpha,) if self.alpha else alphas)
            for strength in strengths
        ]
