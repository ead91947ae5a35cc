"""The contract of the built-in models. A model is a frozen config; `fit` gives a separate fitted model."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.errors import some
from farcast.evaluation.residuals import Holdout
from farcast.persistence.components import saved_as
from farcast.runtime import parallel_map

SAMPLE_VALUES = 2_000_000
FITTED_STATE = "horizon context notes series"  # what every fitted model saves
Sums = dict[tuple[int, ...], Any]  # sufficient statistics of some series, which add to those of others
Config = TypeVar("Config", bound="type[ModelConfig]")


@dataclass(frozen=True)
class FitContext:
    """The seed of one fit, and the time that it may take."""

    seed: int = 0
    deadline: float = np.inf  # on the wall clock, which workers share
    shared: dict[object, object] = field(default_factory=dict, compare=False)  # a cache for an ensemble's members
    sampled: bool = False  # the panel is a sample of many more series, so learn no weights for particular ones

    @staticmethod
    def within(seconds: float | None, seed: int) -> "FitContext":
        return FitContext(seed, np.inf if seconds is None else time.time() + seconds)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.time()

    @property
    def limited(self) -> bool:
        return self.deadline < np.inf

    @property
    def expired(self) -> bool:
        return self.seconds_left <= 0

    def share(self, part: float) -> "FitContext":
        """A context that ends when this part of the remaining time is spent."""
        return replace(self, deadline=time.time() + part * max(self.seconds_left, 0))


DEFAULT_CONTEXT = FitContext()


@dataclass(frozen=True, eq=False)
class FittedModel(ABC):
    """What a fit leaves. Only `predict` must be written."""

    learns: ClassVar[bool] = True  # otherwise it holds no weights that were fitted to the training rows

    horizon: int
    context: int  # the rows before an origin that `predict` may read
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    series: SeriesTable = field(default_factory=SeriesTable, kw_only=True)  # all that it keeps for each series
    # Only for a fit on a sample, and not saved: the same model as fitted for the first fold.
    early: "FittedModel | None" = field(default=None, kw_only=True)

    @abstractmethod
    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        """Forecast from each origin, reading nothing at or after it but the covariates that are known ahead."""

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        """What the user should hear about these forecasts."""
        return []

    def refitted(self, panel: Panel) -> "FittedModel | None":
        """With weights from more rows of the same series, and the same settings. None if that takes a whole new fit."""
        return None if self.learns else self

    @property
    def padded(self) -> int:
        """The steps that a forecast works through, however short the series is."""
        return self.context

    @property
    def multivariate(self) -> bool:
        """Whether a forecast reads other series than its own, so that they cannot be split over shards."""
        return False

    # Large data is fitted on a sample of its series. The rest of this class carries that fit to the others.

    def measure(self, panel: Panel) -> SeriesTable:
        """What this model keeps for each series, from the series' own rows."""
        return SeriesTable()

    def for_series(self, panel: Panel, early: bool = False) -> "FittedModel":
        """The same weights, with the series table of these series: its own, and that of any model inside it.

        With `early`, the weights are the first fold's, which have not seen the rows that cross-validation holds out.
        """
        model = replace((self.early or self) if early else self, early=None)

        values = {item.name: _carried(getattr(model, item.name), panel, early) for item in fields(model)}
        values["series"] = model.measure(panel)
        return replace(model, **values)

    @property
    def solves_from_sums(self) -> bool:
        """Whether its weights follow from `sums`, so that every series can count toward them."""
        return False

    def sums(self, panel: Panel) -> Sums:
        return {}

    def solved(self, sums: Sums) -> "FittedModel":
        """With weights from the sums over all series."""
        return self


def _carried(value: Any, panel: Panel, early: bool) -> Any:
    """`for_series` of each model in a field."""
    if isinstance(value, tuple):
        return tuple(_carried(item, panel, early) for item in value)
    return value.for_series(panel, early) if isinstance(value, FittedModel) else value


class ModelConfig(ABC):
    """A model's settings, as a frozen dataclass. Only `fit` must be written."""

    name: ClassVar[str]
    uses: ClassVar[tuple[str, ...]] = ()  # of "calendar", "known", "past" and "static"
    calibrated: ClassVar[bool] = False  # its mean and quantiles are given out as they are, when it is used alone
    pretrained: ClassVar[bool] = False  # it learns nothing from the data, so it needs only a brief validation
    cost: ClassVar[float] = 1  # of a fit: in an ensemble, its share of a time limit is in proportion to this

    @abstractmethod
    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        """Learn from all of the panel's rows to forecast `horizon` steps.

        Args:
            panel: the training data.
            horizon: the steps to forecast.
            ctx: the seed and the time limit.

        Returns:
            The fitted model.

        Example:
            >>> farcast.Ridge().fit(panel, 12).predict(panel, panel.latest)
        """

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        """Fit on all rows, and also forecast each fold's origins out of sample. Override this to share work.

        Args:
            holdout: the training data and its folds.
            ctx: the seed and the time limit.

        Returns:
            The fitted model, and its out-of-fold forecasts.

        Example:
            >>> fitted, out_of_fold = farcast.Ridge().cross_validate(Holdout.of(panel, 12), FitContext())
        """
        panel, horizon, folds = holdout.panel, holdout.horizon, holdout.folds
        fitted = self.fit(panel, horizon, ctx.share(1 / (len(folds) + 1)))

        def fit_fold(place: int) -> FittedModel:
            return self.fit(panel.until(folds[place].ends), horizon, ctx.share(1 / (len(folds) - place)))

        early, forecast = forecast_folds(holdout, fit_fold, ctx)
        return replace(fitted, early=early), forecast

    def holdout(self, panel: Panel, horizon: int, brief: bool = False) -> Holdout:
        """The folds and origins to cross-validate on. They may be `brief` if nothing but the model learns from them."""
        return (Holdout.brief if brief and self.pretrained else Holdout.of)(panel, horizon)

    @property
    def costly(self) -> bool:
        """Whether each forecast is slow. Then `cross_validate` forecasts only a sample of the origins, and gives NaN for the rest."""
        return False

    @property
    def sample_values(self) -> float:
        """The size of the sample that it is fitted on, if the data is over twice that."""
        return SAMPLE_VALUES

    def check_installed(self) -> None:  # noqa: B027
        """Raise, before any work, if an extra that this model needs is missing."""

    def unused(self, panel: Panel, uses: Collection[str] | None = None) -> list[str]:
        """A note on the covariates that this model cannot use."""
        given = {"known": panel.known_covariate_names, "past": panel.spec.past, "static": panel.spec.static}
        names = [name for role in given if role not in (self.uses if uses is None else uses) for name in given[role]]
        names = [name for name in names if name not in panel.spec.labels]
        if not names:
            return []
        return [f"{self.name} cannot use {some(names)}, and ignores {'them' if len(names) > 1 else 'it'}"]


def forecast_folds(
    holdout: Holdout, fit_fold: Callable[[int], FittedModel], ctx: FitContext, stage: str = "", in_turn: bool = True
) -> tuple[FittedModel | None, Forecast]:
    """Fit each fold's model, and forecast its origins. For a fit on a sample, also gives the first of those models."""

    def work(place: int) -> tuple[FittedModel | None, Forecast]:
        model = fit_fold(place)
        return model if ctx.sampled and not place else None, model.predict(holdout.panel, holdout.folds[place].origins)

    found = list(parallel_map(work, range(len(holdout.folds)), len(holdout.folds), stage, in_turn))
    return found[0][0] if found else None, Forecast.join([forecast for _, forecast in found], holdout.horizon)


MODELS: dict[str, type[ModelConfig]] = {}


def registered(config: Config) -> Config:
    """Make a model available by its name, and let it be saved. Its settings are public, so they are its state."""
    MODELS[config.name] = config
    return saved_as(config.name, " ".join(item.name for item in fields(config)))(config)  # type: ignore[arg-type]
