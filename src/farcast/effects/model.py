"""All the effects of one fit: closures, then covariates, then the calendar, each learned from what the others leave."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from farcast.data import gaps
from farcast.data.clock import follows_clock
from farcast.data.panel import Origins, Panel
from farcast.data.series_table import Columns
from farcast.distribution.bounds import bound_columns
from farcast.effects.calendar import CalendarEffects
from farcast.effects.closures import Closures
from farcast.effects.covariates import CovariateEffects
from farcast.effects.daily_shape import has_daily_shape, measure_shapes, shapes_at
from farcast.effects.effect import Effect
from farcast.effects.idle import idle_rows, unanswered
from farcast.effects.periods import period_names, with_periods
from farcast.evaluation.metrics import ratio
from farcast.persistence.components import saved_as

MOSTLY_ZERO = 0.6  # the share of zeros: more than the nights of solar power
IDLE_MARGIN = 1.5


@dataclass(frozen=True, eq=False)
class Ahead:
    """The effects on the steps after some origins, and for each origin how far off they may be, as shares of them."""

    known: Effect
    days: Effect
    lately: Effect  # origins x 1: what `known` has been, and so what the history's own errors already allow for
    known_doubt: np.ndarray
    day_doubt: np.ndarray

    @property
    def effect(self) -> Effect:
        return self.known.around(self.days)

    def deviation(self, values: np.ndarray) -> np.ndarray:
        """The standard deviation that the effects add to these values, which are without them."""
        of_days = self.day_doubt * self.known.factor * self.days.at_stake(values)
        change = Effect(self.known.factor / self.lately.factor, self.known.offset - self.lately.offset)
        of_known = self.known_doubt * change.at_stake(self.lately.factor * self.days.put_on(values))
        return np.asarray(np.hypot(of_days, of_known))


@saved_as("effects", "closures periods covariates calendar daily_shape")
@dataclass(frozen=True, eq=False)
class Effects:
    """What all series share. Each one's own are columns of the series table: below, `series` has a row of those for
    each of the panel's series."""

    closures: Closures
    periods: tuple[str, ...]  # the calendar's covariates, for data that is coarser than daily
    covariates: CovariateEffects | None
    calendar: CalendarEffects | None
    daily_shape: bool

    @staticmethod
    def fit(
        panel: Panel, horizon: int, like: "Effects | None" = None, deadline: float = np.inf
    ) -> tuple["Effects", Columns]:
        """With `like`, covariates add or multiply as they do there. After the `deadline`, they get a simpler fit."""
        form = like.covariates.multiplicative if like and like.covariates else None
        periods = period_names(panel)
        blank = Effects(Closures.fit(panel), periods, None, None, has_daily_shape(panel, horizon))
        return blank._learned(
            panel, lambda rows: CovariateEffects.fit(rows, len(periods), form, deadline), CalendarEffects.fit
        )

    def measure(self, panel: Panel) -> Columns:
        return self._learned(panel, lambda _: self.covariates, lambda _: self.calendar)[1]

    def _learned(
        self,
        panel: Panel,
        covariates_of: Callable[[Panel], CovariateEffects | None],
        calendar_of: Callable[[Panel], CalendarEffects | None],
    ) -> tuple["Effects", Columns]:
        series = _traits(panel) | self.closures.measure(panel)
        rest = _hiding(panel, self.closures.rows(panel, series))
        active = with_periods(_hiding(rest, idle_rows(panel, hindsight=True)), self.periods)
        if covariates := covariates_of(active):
            series |= covariates.measure(active)
            rest = without(rest, covariates.on_rows(active, series))
        if calendar := calendar_of(rest):
            series |= calendar.measure(rest)
        if self.daily_shape:
            series["daily_shape"] = measure_shapes(rest)
        return replace(self, covariates=covariates, calendar=calendar), series

    @property
    def reach(self) -> int:
        """The earlier rows that the effect on a row reads."""
        return int(self.covariates.terms.window.max()) if self.covariates else 0

    def of_known(self, panel: Panel, series: Columns) -> Effect:
        """The effect on each row of all but the named days."""
        effect = Effect.none(len(panel.values))
        if self.covariates:
            effect = self.covariates.on_rows(with_periods(panel, self.periods), series)
        if self.daily_shape:
            shape = shapes_at(panel, series["daily_shape"], panel.row_series, panel.row_ticks)
            effect = effect.around(Effect(np.ones(len(shape)), shape))
        is_open = ~self.closures.rows(panel, series)
        return effect if is_open.all() else effect.map(lambda part: part * is_open)

    def taken_from(self, panel: Panel, series: Columns) -> Panel:
        return _without_both(panel, series, self.of_known(panel, series), self._of_days(panel, series))

    def _of_days(self, panel: Panel, series: Columns) -> Effect:
        return self.calendar.on_rows(panel, series) if self.calendar else Effect.none(len(panel.values))

    def split(self, panel: Panel, series: Columns, origins: Origins, horizon: int) -> tuple[Panel, Ahead]:
        """The panel without the effects, and the effects after each origin. The panel has rows for those steps."""
        known, days = self.of_known(panel, series), self._of_days(panel, series)
        known_ahead, days_ahead = (_ahead(effect, panel, origins, horizon) for effect in (known, days))
        recent = panel.rows_before(origins, max(panel.season, 14))
        factor, offset = (np.median(part[recent], axis=1, keepdims=True) for part in (known.factor, known.offset))
        lately = Effect(np.where(factor > 0, factor, 1), offset * known_ahead.offset.any(axis=1, keepdims=True))
        doubts = (series.get(name, np.zeros(len(panel)))[origins.series, None] for name in ("known_doubt", "day_doubt"))
        return _without_both(panel, series, known, days), Ahead(known_ahead, days_ahead, lately, *doubts)

    def strongest_covariates(self, panel: Panel, series: Columns) -> np.ndarray:
        """The places of all the known covariates, from the largest effect down."""
        sizes = np.zeros(len(panel.known_covariate_names) + len(self.periods))
        if self.covariates:
            for place, effect in self.covariates.by_covariate(with_periods(panel, self.periods), series):
                sizes[place] = effect.std()
        return np.argsort(-sizes[: len(panel.known_covariate_names)], kind="stable")


def _ahead(effect: Effect, panel: Panel, origins: Origins, horizon: int) -> Effect:
    """An idle series takes only so much of an amount as lies well beyond those that it has passed over."""
    rows = panel.rows_after(origins, horizon)
    factor, offset = effect.factor[rows], effect.offset[rows]
    if offset.any():
        passed = IDLE_MARGIN * np.maximum(unanswered(panel, origins, effect.offset), 0)
        offset = np.where(np.isnan(passed), offset, np.maximum(offset - passed, 0))
    return Effect(factor, offset)


def _without_both(panel: Panel, series: Columns, known: Effect, days: Effect) -> Panel:
    effect = known.around(days)
    if effect.offset.any():
        # Less its amount, a day of a series that is mostly 0 would be noise around 0, so it is left out.
        hidden = (days.offset != 0) & series["mostly_zero"][panel.row_series]
        hidden |= known.offset > series["hiding_amount"][panel.row_series]
        effect = Effect(effect.factor * ~hidden, effect.offset * ~idle_rows(panel, hindsight=False))
    return without(panel, effect)


def _traits(panel: Panel) -> Columns:
    """What kind of series each is."""
    zero, active = panel.values == 0, panel.observed & ~idle_rows(panel, hindsight=True)
    sparse = panel.total(zero & active) > MOSTLY_ZERO * panel.total(active)
    return {
        "mostly_zero": panel.total(zero & panel.observed) > MOSTLY_ZERO * panel.counts,
        "hiding_amount": np.where(sparse, 2 * ratio(panel.total(panel.values * active), panel.total(active)), np.inf),
        "counts": bound_columns(panel)["counts"],
        "follows_clock": follows_clock(panel),
    }


def without(panel: Panel, effect: Effect) -> Panel:
    """A value that the effect all but closes becomes a gap. A series' first cannot, and stays as it is."""
    if (effect.factor == 1).all() and not effect.offset.any():
        return panel
    values, first = effect.taken_from(panel.values), panel.offsets[:-1]
    values[first] = np.where(np.isnan(values[first]), panel.values[first], values[first])
    observed = panel.observed & ~np.isnan(values)
    return panel.with_values(gaps.fill(values, observed, panel.offsets, panel.season), observed)


def _hiding(panel: Panel, rows: np.ndarray) -> Panel:
    return panel.with_values(panel.values, panel.observed & ~rows) if rows.any() else panel
