"""All the effects of one fit: closures, then covariates, then the calendar, each learned from what the others leave."""

from dataclasses import dataclass

import numpy as np

from farcast.data import gaps
from farcast.data.panel import Origins, Panel
from farcast.data.series_table import Columns
from farcast.effects.calendar import CalendarEffects
from farcast.effects.closures import Closures
from farcast.effects.covariates import CovariateEffects
from farcast.effects.effect import Effect
from farcast.persistence.components import saved_as


@saved_as("effects", "closures covariates calendar")
@dataclass(frozen=True, eq=False)
class Effects:
    """What all series share. `measure` gives each one's own, as columns of the series table."""

    closures: Closures
    covariates: CovariateEffects | None
    calendar: CalendarEffects | None

    @staticmethod
    def fit(panel: Panel, like: "Effects | None" = None) -> tuple["Effects", Columns]:
        """With `like`, covariates add or multiply as they do there."""
        closures = Closures.fit(panel)
        series = closures.measure(panel)
        rest = _open_rows(panel, closures, series)
        form = like.covariates.multiplicative if like and like.covariates else None
        if covariates := CovariateEffects.fit(rest, form):
            series |= covariates.measure(rest)
            rest = without(rest, covariates.on_rows(rest, series))
        if calendar := CalendarEffects.fit(rest):
            series |= calendar.measure(rest)
        return Effects(closures, covariates, calendar), series

    def measure(self, panel: Panel) -> Columns:
        series = self.closures.measure(panel)
        rest = _open_rows(panel, self.closures, series)
        if self.covariates:
            series |= self.covariates.measure(rest)
            rest = without(rest, self.covariates.on_rows(rest, series))
        return series | (self.calendar.measure(rest) if self.calendar else {})

    @property
    def reach(self) -> int:
        """The earlier rows that the effect on a row reads."""
        return int(self.covariates.terms.window.max()) if self.covariates else 0

    def of_known(self, panel: Panel, series: Columns) -> Effect:
        """The known covariates' effect on each row. `series` has a row for each of the panel's series."""
        effect = self.covariates.on_rows(panel, series) if self.covariates else Effect.none(len(panel.values))
        is_open = ~self.closures.rows(panel, series)
        return effect if is_open.all() else effect.map(lambda part: part * is_open)

    def taken_from(self, panel: Panel, series: Columns, known: Effect | None = None) -> Panel:
        effect = known or self.of_known(panel, series)
        if self.calendar:
            effect = effect.around(self.calendar.at(panel, series, panel.row_series, panel.row_ticks))
        return without(panel, effect)

    def split(self, panel: Panel, series: Columns, origins: Origins, horizon: int) -> tuple[Panel, Effect, Effect]:
        """The panel without the effects; the effects on the steps after each origin; and the calendar's part of those."""
        known, rows = self.of_known(panel, series), panel.rows_after(origins, horizon)
        days = Effect.none(rows.shape)
        if self.calendar:
            days = self.calendar.at(panel, series, origins.series[:, None], panel.ticks(origins, np.arange(horizon)))
        return self.taken_from(panel, series, known), known.map(lambda part: part[rows]).around(days), days

    def strongest_covariates(self, panel: Panel, series: Columns) -> np.ndarray:
        """The places of all the known covariates, from the largest effect down."""
        sizes = np.zeros(len(panel.known_covariate_names))
        for place, effect in self.covariates.by_covariate(panel, series) if self.covariates else ():
            sizes[place] = effect.std()
        return np.argsort(-sizes, kind="stable")


def without(panel: Panel, effect: Effect) -> Panel:
    """A value that the effect all but closes becomes a gap."""
    if (effect.factor == 1).all() and not effect.offset.any():
        return panel
    values = effect.taken_from(panel.values)
    observed = panel.observed & ~np.isnan(values)
    first = panel.offsets[:-1]
    values[first] = np.where(np.isnan(values[first]), panel.values[first], values[first])
    return panel.with_values(gaps.fill(values, observed, panel.offsets, panel.season), observed)


def _open_rows(panel: Panel, closures: Closures, series: Columns) -> Panel:
    return (
        panel.with_values(panel.values, panel.observed & ~closures.rows(panel, series))
        if len(closures.source)
        else panel
    )
