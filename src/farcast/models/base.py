"""The contract. A model is a frozen config; `fit` returns a separate fitted object with one forecasting method."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.errors import some
from farcast.runtime import parallel_map

SAMPLE_VALUES = 2_000_000
Sums = dict[tuple[int, ...], Any]  # statistics of some series, which add to those of others


def unsaved() -> Any:
    """A field that only the fit needs. A model file leaves it out."""
    return field(default=None, kw_only=True, metadata={"saved": False})


@dataclass(frozen=True)
class FitContext:
    """What one fit may spend, and its seed."""

    seed: int = 0
    deadline: float = np.inf  # on the wall clock, which workers share
    shared: dict[object, object] = field(default_factory=dict, compare=False)  # work that members may reuse
    sampled: bool = False  # the panel stands for many more series, so learn nothing that only its own could use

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
        """A run that ends when this part of the remaining time is spent."""
        return replace(self, deadline=time.time() + part * max(self.seconds_left, 0))


DEFAULT_CONTEXT = FitContext()


@dataclass(frozen=True)
class Prediction:
    """Origins by steps, in the user's units. `spread` is the model's own sense of its error, if it has one."""

    mean: np.ndarray
    spread: np.ndarray | None = None

    @staticmethod
    def join(parts: "Sequence[Prediction]", horizon: int) -> "Prediction":
        spreads = [part.spread for part in parts if part.spread is not None]
        mean = np.concatenate([np.zeros((0, horizon))] + [part.mean for part in parts])
        return Prediction(mean, np.concatenate(spreads) if parts and len(spreads) == len(parts) else None)


@dataclass(frozen=True)
class Fold:
    """A rehearsal: learn from each series' first `ends` rows, then forecast from origins at or after them."""

    ends: np.ndarray
    origins: Origins


@dataclass(frozen=True, eq=False)
class FittedModel(ABC):
    """A trained model. Its fields (numbers, text, arrays and other such dataclasses) are all that gets saved."""

    horizon: int
    context: int  # the rows before an origin that `predict` may read
    notes: tuple[str, ...] = field(default=(), kw_only=True)

    @abstractmethod
    def predict(self, panel: Panel, origins: Origins) -> Prediction:
        """Forecast from each origin, reading nothing at or after it but the covariates that are known ahead."""

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        """What the user should hear about these forecasts."""
        return []

    @property
    def together(self) -> bool:
        """Whether a forecast reads other series than its own, so that they cannot be sharded."""
        return False

    # Large data is fitted on a sample of its series. These carry that fit to the rest, a shard at a time.

    @property
    def pools(self) -> bool:
        """Whether its weights follow from `sums`."""
        return False

    def sums(self, panel: Panel) -> Sums:
        """What these series add to the weights."""
        return {}

    def pooled(self, sums: Sums) -> "FittedModel":
        """With weights from the sums over all series."""
        return self

    def adopt(self, panel: Panel) -> "FittedModel":
        """The same weights for these series, with what is kept for each series taken from its own rows.

        Classes list such fields in `per_series`, each with its axis of series.
        """
        return self


class Model(ABC):
    name: ClassVar[str]
    uses: ClassVar[tuple[str, ...]] = ()  # of "calendar", "known", "past" and "static"

    shift_invariant: ClassVar[bool] = True  # adding a constant to the data adds it to the forecast
    cost: ClassVar[float] = 1  # its claim on a time limit that it shares with others

    @property
    def costly(self) -> bool:
        """It is too dear to cross_validate everywhere, and leaves the rest NaN."""
        return False

    @property
    def sample_values(self) -> float:
        """The size of the sample that it is fitted on, if the data is over twice that."""
        return SAMPLE_VALUES

    @abstractmethod
    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel: ...

    def cross_validate(
        self, panel: Panel, horizon: int, folds: Sequence[Fold], ctx: FitContext
    ) -> tuple[FittedModel, Prediction]:
        """Fit on all rows, and also forecast each fold's origins out of sample. Override this to share work."""
        fitted = self.fit(panel, horizon, ctx.share(1 / (len(folds) + 1)))

        def forecast(done: int) -> Prediction:
            early = self.fit(panel.until(folds[done].ends), horizon, ctx.share(1 / (len(folds) - done)))
            return early.predict(panel, folds[done].origins)

        return fitted, Prediction.join(
            list(parallel_map(forecast, range(len(folds)), len(folds), in_turn=True)), horizon
        )

    def check_installed(self) -> None:  # noqa: B027
        """Raise, before any work, if an extra that this model needs is missing."""

    def unused(self, panel: Panel, uses: Collection[str] | None = None) -> list[str]:
        """A note on the covariates that this model cannot use."""
        given = {"known": panel.known_covariate_names, "past": panel.spec.past, "static": panel.spec.static}
        names = [name for role in given if role not in (self.uses if uses is None else uses) for name in given[role]]
        return [f"{self.name} cannot use {some(names)}, and ignores {'them' if len(names) > 1 else 'it'}"] * bool(names)
