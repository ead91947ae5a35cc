"""Chronos-2 (Ansari et al., 2025) and Chronos-3, pretrained models that are used zero-shot through `chronos-forecasting`."""

import contextlib
import io
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from farcast.data.panel import Origins, Panel, scattered
from farcast.distribution.forecast import Forecast
from farcast.errors import FarcastError, MachineError, require
from farcast.evaluation.residuals import Holdout
from farcast.models.base import DEFAULT_CONTEXT, FITTED_STATE, FitContext, FittedModel, ModelConfig, registered
from farcast.persistence.components import saved_as
from farcast.runtime import batches, track

PATCH = 16  # the steps in one of the network's input tokens
PATHS = 9  # for each pass after the first, the library continues this many quantiles of the earlier ones
QUANTILES = (0.01, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99)
CENTRAL = slice(2, -2)  # of those: the middles of five equal shares, so their mean is near the distribution's
FILES = ("config.json", "model.safetensors")
CALIBRATION_PATCHES = 25_000  # the budget for cross-validation, in input patches of a network of Chronos-2's size
CHRONOS_2_WEIGHTS = 120e6
LEAST_ORIGINS = 24
# Chronos-3 would read the other forecasts of a batch, which may start later, and so hold this one's future. It would
# also clip and round, but it is given values that are centred and scaled.
CHRONOS_3_SETTINGS = {"cross_learning": False, "clip_nonnegative": False, "snap_integers": False}


@dataclass(frozen=True)
class Chronos(ModelConfig):
    """What the Chronos models share."""

    uses = ("known", "past")
    costly = True
    cost = 10
    readings: ClassVar[int] = 1  # how many times over the library reads a history, by default
    weights: str = ""
    context: int = 4096

    def __post_init__(self) -> None:
        if self.context < 1:
            raise FarcastError(f"{type(self).__name__}'s context must be above 0, not {self.context!r}.")

    def check_installed(self) -> None:
        """Raise if the `pretrained` extra is missing."""
        _pipeline_class(self.name)

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> "FittedChronos":
        """Load the weights, and record their revision. Nothing is estimated."""
        folder = Path(self.weights).expanduser()
        weights = str(folder.resolve()) if folder.is_dir() else str(self.weights)
        pipeline, revision = _pipeline(self.name, weights)
        notes: tuple[str, ...] = ()
        if horizon > (native := pipeline.model_prediction_length):
            notes = (f"{self.name} was trained for {native:,} steps, and continues its own forecast after them",)
        return FittedChronos(
            horizon, self.context, self.name, weights, revision, from_launch=not panel.sparse, notes=notes
        )

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        """Forecast a sample of the folds' origins, as each forecast is costly. The other origins are NaN."""
        return self.sampled(holdout, ctx)

    def sampled(
        self, holdout: Holdout, ctx: FitContext, budget: float = 1.0, enough: Callable[[Forecast], bool] | None = None
    ) -> tuple[FittedModel, Forecast]:
        """As `cross_validate`, with control of the cost.

        Args:
            holdout, ctx: as for `cross_validate`.
            budget: a share of the usual work.
            enough: is asked after each batch, with the forecasts so far, whether to stop.

        Returns:
            The fitted model, and its forecasts, which are NaN for the origins that were left out.

        Example:
            >>> farcast.Chronos2().sampled(Holdout.of(panel, 12), FitContext(), budget=0.5)
        """
        panel, horizon, origins = holdout.panel, holdout.horizon, holdout.origins
        fitted, shape = self.fit(panel, horizon), (len(origins), horizon)
        point, quantiles = np.full(shape, np.nan), np.full((len(QUANTILES), *shape), np.nan)
        forecast, patches = Forecast(point, QUANTILES, quantiles), self._patches(fitted, panel)
        order = np.argsort(scattered(np.arange(len(origins))))
        order = order[: max(int(budget * CALIBRATION_PATCHES / patches), LEAST_ORIGINS)]
        parts = batches(len(order), int(1500 / patches))
        for part in track(parts, f"{self.name}: validating", len(parts)):
            found = fitted.predict(panel, origins[order[part]])
            point[order[part]], quantiles[:, order[part]] = found.point, found.quantiles
            if ctx.expired or (enough and enough(forecast)):
                break
        return fitted, forecast

    def _patches(self, fitted: "FittedChronos", panel: Panel) -> float:
        """The work of one forecast."""
        pipeline, horizon = fitted.pipeline(), fitted.horizon
        channels, native = 1 + panel.known_covariates.shape[1] + panel.past.shape[1], pipeline.model_prediction_length
        passes = self.readings * (1 + PATHS * (math.ceil(horizon / native) - 1))
        steps = min(self.context, panel.ends.mean()) + min(horizon, native) + 2 * PATCH
        size = max(pipeline.model.num_parameters() / CHRONOS_2_WEIGHTS, 0.1)
        return float(size * passes * channels * steps / PATCH)


@registered
@dataclass(frozen=True)
class Chronos2(Chronos):
    """Chronos-2 (Ansari et al., 2025), a pretrained transformer that is used zero-shot. Needs the `pretrained` extra.

    Args:
        weights: a name on the Hugging Face hub, or a folder. The model file holds this name and the hub's revision, not
            the weights.
        context: the steps of history that the network reads, 8192 at most.

    Example:
        >>> farcast.forecast("load.csv", 48, model=farcast.Chronos2(context=1024))
    """

    name = "chronos-2"
    weights: str = "amazon/chronos-2"


@registered
@dataclass(frozen=True)
class Chronos3(Chronos):
    """Chronos-3, its successor, by default in the smallest size. Needs the `pretrained` extra.

    Args:
        weights: as for `Chronos2`. The larger sizes end in mini, small, base and large.
        context: the steps of history that the network reads.

    Example:
        >>> farcast.forecast("load.csv", 48, model=farcast.Chronos3("amazon/chronos-3-small"))
    """

    name = "chronos-3"
    readings = 4  # with its sign flipped too, and four times as finely if it is short
    weights: str = "amazon/chronos-3-tiny"


def _pipeline_class(family: str) -> Any:
    library = require("chronos", "pretrained", f"The model {family}")
    if not hasattr(library, name := f"Chronos{family[-1]}Pipeline"):
        raise MachineError(f"The model {family} needs a newer library. Run: pip install --upgrade chronos-forecasting")
    return getattr(library, name)


def _pipeline(family: str, weights: str, revision: str | None = None) -> tuple[Any, str | None]:
    """The library's pipeline, and the revision of its weights if they are from the hub."""
    kind = _pipeline_class(family)
    from farcast.models.neural.settings import device

    is_folder, where = Path(weights).is_dir(), str(device())
    try:
        folder = Path(weights) if is_folder else _from_hub(weights, revision)
        pipeline = _loaded(folder, where)
    except (OSError, ValueError) as error:
        wanted = f"{weights!r} at revision {revision}" if revision else repr(weights)
        raise FarcastError(
            f"Cannot load the {family.title()} weights {wanted}. Check the name, the folder, the network and the disk's space."
        ) from error
    if not isinstance(pipeline, kind):
        raise FarcastError(f"The weights {weights!r} are for {type(pipeline).__name__}, and not for {family}.")
    return pipeline, None if is_folder else folder.name


def _from_hub(name: str, revision: str | None) -> Path:
    """The folder in the hub's cache, which is named after the revision. The hub is asked only if a file is missing."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached = [try_to_load_from_cache(name, file, revision=revision) for file in FILES]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent
    with contextlib.redirect_stderr(io.StringIO()):  # its progress bars
        return Path(snapshot_download(name, revision=revision))


@lru_cache(2)
def _loaded(folder: Path, device: str) -> Any:
    import torch
    from chronos import BaseChronosPipeline

    from farcast.models.neural.settings import torch_defaults

    with torch_defaults(), torch.random.fork_rng(devices=[]), contextlib.redirect_stderr(io.StringIO()):
        return BaseChronosPipeline.from_pretrained(str(folder), device_map=device, dtype=torch.float32)


def _quantiles(pipeline: Any, tasks: list[dict[str, Any]], horizon: int, length: int, **settings: bool) -> np.ndarray:
    """Tasks x steps x QUANTILES. `length` is that of the longest history."""
    from farcast.models.neural.settings import torch_defaults

    # Past the native horizon, one task is PATHS long series already.
    size = max(16, 8192 // length) if horizon <= pipeline.model_prediction_length else 1
    with torch_defaults(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "We recommend keeping prediction length")  # the fit has a note on that
        found = pipeline.predict_quantiles(tasks, horizon, list(QUANTILES), batch_size=size, **settings)[0]
        return np.array([one[0].float().cpu().numpy() for one in found], float)


def _encoded(column: np.ndarray, target: np.ndarray, is_text: bool) -> np.ndarray:
    """A covariate over the target's steps and any after them, centred so that a constant one is exactly 0.

    A category becomes the target's mean in it, shrunk to the overall mean, as the library does with strings. Missing
    is a category too, and one without history has no effect. The library's own encoding is not centred, and it then
    magnifies the rounding in a constant column, which differs from batch to batch.
    """
    if is_text:
        categories, category = np.unique(column, return_inverse=True)
        seen = np.flatnonzero(~np.isnan(target))
        sums = np.bincount(category[seen], target[seen] - target[seen].mean(), len(categories))
        column = (sums / (np.bincount(category[seen], minlength=len(categories)) + 1))[category]
    return np.asarray(column - column[np.argmax(~np.isnan(column))])


@saved_as("chronos.fitted", f"{FITTED_STATE} family weights revision encode_covariates from_launch")
@dataclass(frozen=True, eq=False)
class FittedChronos(FittedModel):
    learns = False

    family: str  # the model's name
    weights: str
    revision: str | None = None  # the hub's commit; None for a folder
    encode_covariates: bool = True  # otherwise text goes in as its codes, as in model files before format 3
    # Whether it skips the zeros before a series' first other value. It would take that step up for a steep trend.
    from_launch: bool = False

    def pipeline(self) -> Any:
        return _pipeline(self.family, self.weights, self.revision)[0]

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        pipeline, settings = self.pipeline(), CHRONOS_3_SETTINGS if self.family == Chronos3.name else {}
        point = np.empty((len(origins), self.horizon))
        quantiles = np.empty((len(QUANTILES), *point.shape))
        order = np.argsort(origins.position, kind="stable")
        for part in batches(len(origins), 64):
            some = origins[order[part]]
            length = min(self.context, int(some.position.max()))
            rows, after = panel.rows_before(some, length), panel.rows_after(some, self.horizon)
            # Centre and scale first: the network works in float32, where a large level would round the signal away.
            values, seen = panel.values[rows], panel.seen(some, length)
            last = values[:, -1:]
            if self.from_launch:
                begun = np.logical_or.accumulate(seen & (values != 0), axis=1)
                seen &= begun | ~begun[:, -1:]
            x = np.where(seen, values - last, np.nan)
            x[np.isnan(x).all(axis=1), -1] = 0
            size = np.nanmax(np.abs(x), axis=1, keepdims=True)
            x /= np.where(size > 0, size, 1)
            # A series that has hardly moved yet cannot show what a covariate does, and the network would guess wildly.
            varies = np.sum(np.abs(np.diff(x)) > 0, axis=1) >= 8
            tasks = [
                self._task(panel, x[i, start:], rows[i, start:], after[i], varies[i])
                for i, start in enumerate(np.maximum(length - some.position, 0))
            ]
            found = _quantiles(pipeline, tasks, self.horizon, length, **settings)
            found = last + size * np.sort(found).transpose(2, 0, 1)
            # The median, except of sparse demand, whose median is 0.
            sparse = np.sum((values == 0) & ~np.isnan(x), axis=1) > 0.4 * np.sum(~np.isnan(x), axis=1)
            point[order[part]] = np.where(sparse[:, None], found[CENTRAL].mean(axis=0), found[QUANTILES.index(0.5)])
            quantiles[:, order[part]] = found
        return Forecast(point, QUANTILES, quantiles)

    def _task(self, panel: Panel, x: np.ndarray, rows: np.ndarray, after: np.ndarray, varies: bool) -> dict[str, Any]:
        """One origin as the library takes it: the target `x` at `rows`, and the covariates there and `after`."""
        columns = [*panel.known_covariates[np.r_[rows, after]].T, *panel.past[rows].T]
        past, future = {}, {}
        names = panel.known_covariate_names + panel.spec.past
        for place, (name, column) in enumerate(zip(names, columns, strict=True)):
            values = varies * (_encoded(column, x, name in panel.spec.levels) if self.encode_covariates else column)
            past[f"{place:04}"] = values[: len(rows)]
            if place < len(panel.known_covariate_names):
                future[f"{place:04}"] = values[len(rows) :]
        return {"target": x, "past_covariates": past, "future_covariates": future}
