"""Chronos-2 (Ansari et al., 2025), a pretrained model, used zero-shot through `chronos-forecasting`."""

import contextlib
import io
import math
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from farcast.data.panel import Origins, Panel, scattered
from farcast.distribution.forecast import Forecast
from farcast.errors import FarcastError, require
from farcast.evaluation.residuals import Holdout
from farcast.models.base import DEFAULT_CONTEXT, FITTED_STATE, FitContext, FittedModel, ModelConfig, registered
from farcast.persistence.components import saved_as
from farcast.runtime import batches, track

PATCH = 16  # the steps in one of the network's input tokens
NATIVE_HORIZON = 1024  # the steps that one pass gives
PATHS = 9  # for each pass after the first, the library continues this many quantiles of the earlier ones
QUANTILES = (0.01, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99)
CENTRAL = slice(2, -2)  # of those: the middles of five equal shares, so their mean is near the distribution's
FILES = ("config.json", "model.safetensors")
CALIBRATION_PATCHES = 25_000  # the budget of input patches for cross-validation, which limits its origins


@registered
@dataclass(frozen=True)
class Chronos2(ModelConfig):
    """Chronos-2 (Ansari et al., 2025), a pretrained transformer that is used zero-shot. Needs the `pretrained` extra.

    Args:
        weights: a name on the Hugging Face hub, or a folder. The model file holds this name and the hub's revision, not
            the weights.
        context: the steps of history that the network reads, 8192 at most.

    Example:
        >>> farcast.forecast("load.csv", 48, model=farcast.Chronos2(context=1024))
    """

    name = "chronos-2"
    uses = ("known", "past")
    costly = True
    cost = 10
    weights: str = "amazon/chronos-2"
    context: int = 4096

    def __post_init__(self) -> None:
        if self.context < 1:
            raise FarcastError(f"Chronos2's context must be above 0, not {self.context!r}.")

    def check_installed(self) -> None:
        """Raise if the `pretrained` extra is missing."""
        require("chronos", "pretrained", "The model chronos-2")

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        """Load the weights, and record their revision. Nothing is estimated."""
        folder = Path(self.weights).expanduser()
        weights = str(folder.resolve()) if folder.is_dir() else str(self.weights)
        revision = _pipeline(weights)[1]
        notes: tuple[str, ...] = ()
        if horizon > NATIVE_HORIZON:
            notes = (f"chronos-2 was trained for {NATIVE_HORIZON:,} steps, and continues its own forecast after them",)
        return FittedChronos(horizon, self.context, weights, revision, notes=notes)

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        """Forecast a sample of the folds' origins, as each forecast is costly. The other origins are NaN."""
        panel, horizon, origins = holdout.panel, holdout.horizon, holdout.origins
        fitted = self.fit(panel, horizon)
        point = np.full((len(origins), horizon), np.nan)
        quantiles = np.full((len(QUANTILES), *point.shape), np.nan)
        channels = 1 + panel.known_covariates.shape[1] + panel.past.shape[1]
        passes = 1 + PATHS * (math.ceil(horizon / NATIVE_HORIZON) - 1)
        steps = min(self.context, panel.ends.mean()) + min(horizon, NATIVE_HORIZON)
        patches = passes * channels * (steps + 2 * PATCH) / PATCH
        order = np.argsort(scattered(np.arange(len(origins))))[: max(int(CALIBRATION_PATCHES / patches), 24)]
        parts = batches(len(order), int(1500 / patches))
        for part in track(parts, "chronos-2: calibrating", len(parts)):
            found = fitted.predict(panel, origins[order[part]])
            point[order[part]], quantiles[:, order[part]] = found.point, found.quantiles
            if ctx.expired:
                break
        return fitted, Forecast(point, QUANTILES, quantiles)


def _pipeline(weights: str, revision: str | None = None) -> tuple[Any, str | None]:
    """The library's pipeline, and the revision of its weights if they are from the hub."""
    Chronos2().check_installed()
    from farcast.models.neural.settings import device

    where = str(device())
    try:
        if Path(weights).is_dir():
            return _loaded(Path(weights), where), None
        folder = _from_hub(weights, revision)
        return _loaded(folder, where), folder.name
    except (OSError, ValueError) as error:
        wanted = f"{weights!r} at revision {revision}" if revision else repr(weights)
        raise FarcastError(
            f"Cannot load the Chronos-2 weights {wanted}. Check the name, the folder, the network and the disk's space."
        ) from error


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
    from chronos import Chronos2Pipeline

    from farcast.models.neural.settings import torch_defaults

    with torch_defaults(), torch.random.fork_rng(devices=[]), contextlib.redirect_stderr(io.StringIO()):
        return Chronos2Pipeline.from_pretrained(str(folder), device_map=device)


def _quantiles(pipeline: Any, tasks: list[dict[str, Any]], horizon: int, length: int) -> np.ndarray:
    """Tasks x steps x QUANTILES. `length` is that of the longest history."""
    from farcast.models.neural.settings import torch_defaults

    size = max(16, 8192 // length) if horizon <= NATIVE_HORIZON else 1  # one task is then PATHS long series already
    with torch_defaults(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "We recommend keeping prediction length")  # the fit has a note on that
        found = pipeline.predict_quantiles(tasks, horizon, list(QUANTILES), batch_size=size)[0]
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


@saved_as("chronos-2.fitted", f"{FITTED_STATE} weights revision encode_covariates")
@dataclass(frozen=True, eq=False)
class FittedChronos(FittedModel):
    weights: str
    revision: str | None = None  # the hub's commit; None for a folder
    encode_covariates: bool = True  # otherwise text goes in as its codes, as in model files before format 3

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        pipeline = _pipeline(self.weights, self.revision)[0]
        point = np.empty((len(origins), self.horizon))
        quantiles = np.empty((len(QUANTILES), *point.shape))
        order = np.argsort(origins.position, kind="stable")
        for part in batches(len(origins), 64):
            some = origins[order[part]]
            length = min(self.context, int(some.position.max()))
            rows, after = panel.rows_before(some, length), panel.rows_after(some, self.horizon)
            # Centre and scale first: the network works in float32, where a large level would round the signal away.
            last = panel.values[rows[:, -1:]]
            x = np.where(panel.seen(some, length), panel.values[rows] - last, np.nan)
            x[np.isnan(x).all(axis=1), -1] = 0
            size = np.nanmax(np.abs(x), axis=1, keepdims=True)
            x /= np.where(size > 0, size, 1)
            # A series that has hardly moved yet cannot show what a covariate does, and the network would guess wildly.
            varies = np.sum(np.abs(np.diff(x)) > 0, axis=1) >= 8
            tasks = [
                self._task(panel, x[i, start:], rows[i, start:], after[i], varies[i])
                for i, start in enumerate(np.maximum(length - some.position, 0))
            ]
            found = last + size * _quantiles(pipeline, tasks, self.horizon, length).transpose(2, 0, 1)
            # The median, except of sparse demand, whose median is 0.
            sparse = np.sum((panel.values[rows] == 0) & ~np.isnan(x), axis=1) > 0.4 * np.sum(~np.isnan(x), axis=1)
            point[order[part]] = np.where(sparse[:, None], found[CENTRAL].mean(axis=0), found[QUANTILES.index(0.5)])
            quantiles[:, order[part]] = np.sort(found, axis=0)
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
