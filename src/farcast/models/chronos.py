"""Chronos-2 (Ansari et al., 2025), a pretrained model, used zero-shot through `chronos-forecasting`."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from farcast.data.panel import Origins, Panel, scattered
from farcast.errors import FarcastError, require
from farcast.models.base import DEFAULT_RUN, Fitted, Fold, Model, Prediction, Run
from farcast.runtime import batches, track

PATCH = 16
REHEARSAL_PATCHES = 25_000  # the work spent on calibration, which is what bounds its origins


@dataclass(frozen=True)
class Chronos2(Model):
    """weights: a name on the Hugging Face hub, or a folder. The model file holds this name, not the weights.

    context: the steps of history that the network reads, 8192 at most.
    """

    name = "chronos-2"
    uses = ("known", "past")
    samples_origins = True
    cost = 10
    weights: str = "amazon/chronos-2"
    context: int = 4096

    def check_installed(self) -> None:
        require("chronos", "pretrained", "The model chronos-2")

    def fit(self, panel: Panel, horizon: int, run: Run = DEFAULT_RUN) -> Fitted:
        folder = Path(self.weights).expanduser()
        weights = str(folder.resolve()) if folder.is_dir() else str(self.weights)
        _pipeline(weights)
        return FittedChronos(horizon, self.context, weights)

    def rehearse(self, panel: Panel, horizon: int, folds: Sequence[Fold], run: Run) -> tuple[Fitted, Prediction]:
        """Nothing is trained, but each forecast is dear. So only a sample of the origins is forecast; the rest are NaN."""
        fitted, origins = self.fit(panel, horizon), Origins.join([fold.origins for fold in folds])
        mean, spread = np.full((2, len(origins), horizon), np.nan)
        channels = 1 + panel.drivers.shape[1] + panel.past.shape[1]
        patches = channels * (min(self.context, panel.ends.mean()) + horizon + 2 * PATCH) / PATCH
        order = np.argsort(scattered(np.arange(len(origins))))[: max(int(REHEARSAL_PATCHES / patches), 24)]
        parts = batches(len(order), int(1500 / patches))
        for part in track(parts, "chronos-2: calibrating", len(parts)):
            found = fitted.predict(panel, origins[order[part]])
            mean[order[part]], spread[order[part]] = found.mean, found.spread
            if run.expired:
                break
        return fitted, Prediction(mean, spread)


@lru_cache(2)
def _pipeline(weights: str) -> Any:
    chronos = require("chronos", "pretrained", "The model chronos-2")
    import torch

    from farcast.models.neural.shell import device

    try:
        with contextlib.redirect_stderr(io.StringIO()), torch.random.fork_rng(devices=[]):  # its progress bars
            return chronos.Chronos2Pipeline.from_pretrained(weights, device_map=str(device()))
    except (OSError, ValueError) as error:
        raise FarcastError(
            f"Cannot load the Chronos-2 weights {weights!r}. Check the name, the folder or the network."
        ) from error


@dataclass(frozen=True, eq=False)
class FittedChronos(Fitted):
    weights: str

    def predict(self, panel: Panel, origins: Origins) -> Prediction:
        pipeline = _pipeline(self.weights)
        mean, spread = np.empty((2, len(origins), self.horizon))
        order = np.argsort(origins.position, kind="stable")
        for part in batches(len(origins), 64):
            some = origins[order[part]]
            length = min(self.context, int(some.position.max()))
            rows, after = panel.rows_before(some, length), panel.rows_after(some, self.horizon)
            # Standard units first: the network works in float32, where a large level would swallow the signal.
            last = panel.values[rows[:, -1:]]
            x = np.where(panel.seen(some, length), panel.values[rows] - last, np.nan)
            x[np.isnan(x).all(axis=1), -1] = 0
            size = np.nanmax(np.abs(x), axis=1, keepdims=True)
            x /= np.where(size > 0, size, 1)
            # A series that has hardly moved yet cannot show what a covariate does, and the network would guess wildly.
            moved = np.sum(np.abs(np.diff(x)) > 0, axis=1) >= 8
            tasks = []
            for i, start in enumerate(np.maximum(length - some.position, 0)):
                columns = np.c_[panel.drivers[rows[i, start:]], panel.past[rows[i, start:]]].T
                past, future = (
                    {f"{c:04}": v * moved[i] for c, v in enumerate(both)}
                    for both in (columns, panel.drivers[after[i]].T)
                )
                tasks.append({"target": x[i, start:], "past_covariates": past, "future_covariates": future})
            found = pipeline.predict_quantiles(
                tasks, self.horizon, [0.1, 0.3, 0.5, 0.7, 0.9], batch_size=max(16, 8192 // length)
            )[0]
            quantiles = np.array([one[0].float().cpu().numpy() for one in found], float)
            # The median, except of sparse demand, whose median is 0.
            sparse = np.sum((panel.values[rows] == 0) & ~np.isnan(x), axis=1) > 0.4 * np.sum(~np.isnan(x), axis=1)
            mean[order[part]] = last + size * np.where(sparse[:, None], quantiles.mean(axis=2), quantiles[..., 2])
            spread[order[part]] = size * np.abs(quantiles[..., -1] - quantiles[..., 0]) / 2
        return Prediction(mean, spread)
