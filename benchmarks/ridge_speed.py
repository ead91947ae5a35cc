"""The speed of ridge's search, beside one that builds explicit windows.

python benchmarks/ridge_speed.py DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from measure import timed
from protocol import load
from scipy import linalg

from farcast.data.panel import Origins
from farcast.models.base import FitContext
from farcast.models.ridge import search
from farcast.models.ridge.objective import Objective, splits
from farcast.models.ridge.space import Space, scored_steps
from farcast.runtime import single_blas

HORIZON, SAMPLED = 720, 8


def explicit_error(folds, setting, steps):
    """One setting's validation error from window matrices, as the method is usually written."""
    total = 0.0
    for fold in folds:
        data, parts = fold.training.data, []
        for runs in (fold.training.runs(np.arange(len(data.panel)), setting.warmup), fold.validation):
            origins = Origins.sample(runs.series, runs.first, runs.count, 10**9)
            x = data.standardise(data.panel.history(origins, setting.lookback), origins.series)
            rows = data.panel.offsets[origins.series, None] + origins.position[:, None] + steps.ravel()
            y = data.standardise(data.panel.values[rows], origins.series)
            tail = x[:, -setting.span :]
            mean = tail.mean(axis=1, keepdims=True)
            root = np.sqrt(np.repeat(runs.weight / np.average(runs.weight, weights=runs.count), runs.count))[:, None]
            parts += [np.c_[x - mean, tail.std(axis=1)] * root, (y - mean) * root]
        x, y, held_x, held_y = parts
        weights = linalg.solve(x.T @ x + setting.alpha * len(x) * np.eye(x.shape[1]), x.T @ y, assume_a="pos")
        total += np.sum((held_x @ weights - held_y) ** 2) / steps.shape[1]
    return total


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    data, space = load(folder, "ETTh1"), Space(scope="local", augmentation="none")
    panel, edges = data.until(data.validation), space.edges(HORIZON)
    folds, steps = splits(panel, HORIZON, "calm"), scored_steps(edges)
    objective = Objective(folds, [np.arange(len(panel))], steps)
    with single_blas():
        fast = timed(lambda: search.grid(objective, space, 2048, panel.season, FitContext()))[0]
    settings = sorted(objective.scores)
    sample = [settings[int(place)] for place in (np.arange(SAMPLED) + 0.5) * len(settings) / SAMPLED]
    seconds, errors = timed(lambda: [explicit_error(folds, setting, steps) for setting in sample])
    worst = max(abs(error / objective.scores[setting].sum() - 1) for error, setting in zip(errors, sample, strict=True))
    slow = seconds * len(settings) / SAMPLED
    print(f"pooled search of {len(settings)} settings: {fast:.1f} s from moments")
    print(
        f"explicit windows: {slow:.0f} s (from {SAMPLED} settings), {slow / fast:.0f} times as long; errors agree to {worst:.0e}"
    )
