"""A user's own model: a subclass of `farcast.Model`, and the adapter that runs it as a built-in one is run."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast
from farcast.errors import FarcastError, MachineError
from farcast.evaluation.residuals import Holdout
from farcast.models.base import DEFAULT_CONTEXT, FITTED_STATE, FitContext, FittedModel, ModelConfig
from farcast.persistence.components import State, saved_as
from farcast.runtime import batches

BATCH_VALUES = 4_000_000  # in the windows of one call
TRAINING_WINDOWS = 50_000


@dataclass(frozen=True, eq=False)
class Windows:
    """What is known at some origins. Nothing later is in it, so a model cannot look ahead.

    Attributes:
        values: origins x lookback, oldest first. Gaps are filled, and a short series repeats its first season.
        observed: origins x lookback. False for those made-up values.
        known: origins x (lookback + horizon) x known covariates, with the holiday count last. Text is a code.
        past: origins x lookback x past covariates.
        static: origins x static covariates.
        horizon: the steps to forecast.
        season: the steps in the shortest season, or 1.
    """

    values: np.ndarray
    observed: np.ndarray
    known: np.ndarray
    past: np.ndarray
    static: np.ndarray
    horizon: int
    season: int


class Model(ABC):
    """Subclass this, and give an instance as `model`. It gets intervals, and works in ensembles and backtests.

    Write `predict`, and `fit` if there is something to learn. Each fit works on a copy of the instance. To be saved,
    it also needs `get_state` and `from_state`, and the program that loads it must define the class first.

    Attributes:
        name: in leaderboards and model files. Default: the name of the class.
        lookback: the steps in a window. Default: four seasons or two horizons, whichever is longer.
        uses: which covariates it reads, of "known", "past" and "static". Others are reported as ignored.

    Example:
        >>> class Average(farcast.Model):
        ...     def predict(self, windows):
        ...         return windows.values.mean(axis=1, keepdims=True).repeat(windows.horizon, axis=1)
        >>> farcast.forecast("sales.csv", 6, Average())
    """

    name: ClassVar[str]
    lookback: int | None = None
    uses: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.name = vars(cls).get("name", cls.__name__)
        _SUBCLASSES[cls.name] = cls

    def fit(self, windows: Windows, actual: np.ndarray) -> None:  # noqa: B027
        """Learn from training windows and what followed them: origins x horizon, with NaN where nothing was observed."""

    @abstractmethod
    def predict(self, windows: Windows) -> np.ndarray | Forecast:
        """Give origins x horizon, in the data's units; or a `Forecast`, to pass on quantiles of your own."""

    def get_state(self) -> State:
        """Give the settings and what `fit` learned, as a dict of numbers, text, lists, dicts and NumPy arrays."""
        raise NotImplementedError

    @classmethod
    def from_state(cls, state: State) -> "Model":
        """Rebuild the model from what `get_state` gave. Lists come back as tuples."""
        raise NotImplementedError


_SUBCLASSES: dict[str, type[Model]] = {}


@contextmanager
def users_code(name: str) -> Iterator[None]:
    """An error in a user's model is theirs to mend. It stays attached, with its traceback."""
    try:
        yield
    except (FarcastError, MemoryError):
        raise
    except Exception as error:
        raise FarcastError(f"{name} raised {type(error).__name__}: {error}") from error


@saved_as("custom.model", "name state")
@dataclass(frozen=True, eq=False)
class _Saved:
    """An instance, which a model file holds as its class's name and its state."""

    model: Model

    def get_state(self) -> State:
        kind = type(self.model)
        if kind.get_state is Model.get_state or kind.from_state.__func__ is Model.from_state.__func__:  # type: ignore[attr-defined]
            raise FarcastError(f"{kind.name} cannot be saved. Give its class the methods get_state and from_state.")
        with users_code(kind.name):
            return {"name": kind.name, "state": self.model.get_state()}

    @staticmethod
    def from_state(state: State) -> "_Saved":
        if state["name"] not in _SUBCLASSES:  # importing what a file names would run code of the file's choosing
            raise MachineError(
                f"This model holds a {state['name']!r}, a subclass of farcast.Model that this program has not "
                "defined. Load it in Python, after importing that class."
            )
        return _Saved(_SUBCLASSES[state["name"]].from_state(state["state"]))


@saved_as("custom", "model")
@dataclass(eq=False)
class Custom(ModelConfig):
    model: Model
    latest_fit: Model | None = field(default=None, repr=False)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.model.name

    @property
    def uses(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.model.uses

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> "FittedCustom":
        model = copy.deepcopy(self.model)
        lookback = model.lookback or max(4 * panel.season, 2 * horizon)
        if type(model).fit is not Model.fit:
            first = np.clip(panel.ends // 4, 1, lookback)
            size = min(TRAINING_WINDOWS, _batch_size(panel, lookback, horizon))
            origins = Origins.sample(np.arange(len(panel)), first, np.maximum(panel.ends - first, 0), size)
            with users_code(self.name):
                model.fit(_windows(panel, origins, lookback, horizon), panel.actuals(origins, horizon))
        return FittedCustom(horizon, lookback, _Saved(model))

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        fitted, forecast = super().cross_validate(holdout, ctx)
        assert isinstance(fitted, FittedCustom)
        self.latest_fit = fitted.instance.model
        return fitted, forecast

    def get_state(self) -> State:
        """The instance as it was given, for later fits to start from. If it has no state yet, the fitted one."""
        try:
            type(self.model).from_state(self.model.get_state())
        except Exception:
            return {"model": _Saved(self.latest_fit or self.model)}
        return {"model": _Saved(self.model)}

    @staticmethod
    def from_state(state: State) -> "Custom":
        return Custom(state["model"].model)


@saved_as("custom.fitted", f"{FITTED_STATE} instance")
@dataclass(frozen=True, eq=False)
class FittedCustom(FittedModel):
    instance: _Saved

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        parts = batches(len(origins), _batch_size(panel, self.context, self.horizon))
        return Forecast.join([self._predict(panel, origins[part]) for part in parts], self.horizon)

    def _predict(self, panel: Panel, origins: Origins) -> Forecast:
        model, shape = self.instance.model, (len(origins), self.horizon)
        with users_code(model.name):
            given = model.predict(_windows(panel, origins, self.context, self.horizon))
            given = given if isinstance(given, Forecast) else Forecast(given)
            given = given.map(lambda values: np.array(values, float))
        if given.point.shape != shape:
            raise FarcastError(f"{model.name}.predict must give origins x horizon, {shape}, not {given.point.shape}.")
        if given.quantiles is None:
            return Forecast(given.point)
        grid = tuple(map(float, given.probabilities))
        if len(grid) < 2 or (np.diff([0, *grid, 1]) <= 0).any() or given.quantiles.shape != (len(grid), *shape):
            raise FarcastError(
                f"{model.name}.predict must give two or more rising probabilities between 0 and 1, and quantiles of "
                f"probabilities x origins x horizon, not {grid} and {given.quantiles.shape}."
            )
        return Forecast(given.point, grid, np.sort(given.quantiles, axis=0))


def _batch_size(panel: Panel, lookback: int, horizon: int) -> int:
    return max(BATCH_VALUES // ((lookback + horizon) * (1 + len(panel.spec.covariates))), 100)


def _windows(panel: Panel, origins: Origins, lookback: int, horizon: int) -> Windows:
    before = panel.rows_before(origins, lookback)
    known = panel.known_covariates[np.c_[before, panel.rows_after(origins, horizon)]]
    seen, static = panel.seen(origins, lookback), panel.static[origins.series]
    return Windows(panel.values[before], seen, known, panel.past[before], static, horizon, panel.season)
