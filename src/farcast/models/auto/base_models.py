"""The first stage: effects out, a forecast of what is left from the network and each other member, and effects back in."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from farcast.data.clock import Clock
from farcast.data.panel import Origins, Panel
from farcast.data.series_table import Columns, SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.effects.effect import Effect
from farcast.effects.model import Effects
from farcast.models.auto.unrecorded import unrecorded_steps
from farcast.models.auto.with_effect import with_effect
from farcast.models.base import FITTED_STATE, FittedModel
from farcast.models.zero_shot.model import FittedZeroShot
from farcast.models.zero_shot.network import INNER_SHARES
from farcast.persistence.components import saved_as


@dataclass(frozen=True, eq=False)
class BaseForecasts:
    """From some origins, with the effects."""

    rest: Panel  # the rows that they read, without the effects
    origins: Origins  # in those rows
    effect: Effect  # origins x steps
    network: Forecast
    others: np.ndarray  # the other members' point forecasts: members x origins x steps
    by_clock: tuple[Panel, Origins, np.ndarray]  # `rest`, the origins and each step, as the members saw them

    @cached_property
    def unit(self) -> np.ndarray:
        """The absolute error that the network expects. Every later change to its forecast is so many of these, so a
        step that is closed or certain stays so."""
        assert self.network.quantiles is not None
        return np.tensordot(INNER_SHARES, np.abs(self.network.quantiles - self.network.point), 1)

    def in_units(self, change: np.ndarray) -> np.ndarray:
        found = change / np.where(self.unit > 0, self.unit, np.inf)
        return np.where(np.isfinite(found), found, 0)

    @cached_property
    def leans(self) -> np.ndarray:
        """How far each other member lies from the network, in units."""
        return self.in_units(self.others - self.network.point)


@saved_as("auto.base", f"{FITTED_STATE} effects network others")
@dataclass(frozen=True, eq=False)
class BaseModels(FittedModel):
    """The series table holds each series' effects."""

    effects: Effects
    network: FittedZeroShot
    others: tuple[FittedModel, ...]

    @staticmethod
    def of(
        effects: Effects, series: SeriesTable, network: FittedZeroShot, others: tuple[FittedModel, ...]
    ) -> "BaseModels":
        context = max(network.context, *(other.context for other in others)) + effects.reach
        return BaseModels(network.horizon, context, effects, network, others, series=series)

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        return self.forecasts(panel, origins).network

    def forecasts(self, panel: Panel, origins: Origins) -> BaseForecasts:
        panel, origins, series = self.narrowed(panel, origins)
        rest, ahead = self.effects.split(panel, series, origins, self.horizon)
        clock = Clock.of(panel, series["follows_clock"])
        plain, (starts, steps) = clock.panel(without_known(rest)), clock.origins(panel, origins, self.horizon)

        def in_time(values: np.ndarray) -> np.ndarray:
            return values if clock.place is None else values[..., np.arange(len(steps))[:, None], steps]

        on_clock = clock.panel(panel)
        closed = unrecorded_steps(on_clock, starts, self.horizon)
        if ahead.known.offset.any():  # which hides from the network the hours that are always 0
            closed |= self.network.always_zero(on_clock, starts)
        is_open, network = ~in_time(closed), self.network.distribution(plain, starts).map(in_time)
        effect = ahead.effect.map(lambda part: part * is_open)
        network = with_effect(
            network, effect, ahead.deviation(network.point) * is_open, series["counts"][origins.series]
        )
        others = in_time(np.array([member.predict(plain, starts).point for member in self.others]))
        return BaseForecasts(rest, origins, effect, network, effect.put_on(others), (plain, starts, steps))

    def narrowed(self, panel: Panel, origins: Origins) -> tuple[Panel, Origins, Columns]:
        """Only the rows that these forecasts read; the origins in them; and each of those series' effects.

        A new series learns its own from its rows before the origin, so it comes once for each of a few lengths.
        """
        row = self.series.rows(panel)[origins.series]
        coarse = np.maximum(np.frexp(origins.position)[1] - 4, 0)  # all but the first four binary digits
        learned = np.where(row < 0, origins.position >> coarse << coarse, 0)
        _, first, copy = np.unique(
            origins.series * (learned.max() + 1) + learned, return_index=True, return_inverse=True
        )
        source, begin, stop = origins.series[first], origins.position[first], origins.position[first]
        np.minimum.at(begin, copy, origins.position)
        np.maximum.at(stop, copy, origins.position)
        begin = np.maximum(begin - panel.steps_unobserved(Origins(source, begin)) - self.context, 0)
        stop += self.horizon
        series = {name: column[row[first]] for name, column in self.series.columns.items()}
        if len(new := np.flatnonzero(row[first] < 0)):
            for name, column in self.effects.measure(panel.cut(source[new], 0 * new, learned[first][new])).items():
                series[name][new] = column
        return panel.cut(source, begin, stop), Origins(copy, origins.position - begin[copy]), series

    def without_effects(self, panel: Panel, origins: Origins) -> tuple[Panel, Origins]:
        """The rows that these forecasts read, without the effects; and the origins in them."""
        rows, inside, series = self.narrowed(panel, origins)
        return self.effects.taken_from(rows, series), inside

    def refitted(self, panel: Panel) -> "BaseModels":
        effects, series = Effects.fit(panel, self.horizon, like=self.effects)
        rest = left_for_members(effects, panel, series)
        others = tuple(member.refitted(rest) or member for member in self.others)
        return BaseModels.of(effects, SeriesTable(panel.keys, series), self.network, others)

    def for_series(self, panel: Panel, early: bool = False) -> "BaseModels":
        series = self.effects.measure(panel)
        rest = left_for_members(self.effects, panel, series)
        others = tuple(member.for_series(rest) for member in self.others)
        return replace(self, others=others, series=SeriesTable(panel.keys, series))


def without_known(panel: Panel) -> Panel:
    """For the other members, which must not learn the known covariates' effects again."""
    return replace(panel, known=panel.known[:, :0], spec=replace(panel.spec, known=(), holidays=None, events=None))


def left_for_members(effects: Effects, panel: Panel, series: Columns) -> Panel:
    return Clock.of(panel, series["follows_clock"]).panel(without_known(effects.taken_from(panel, series)))
