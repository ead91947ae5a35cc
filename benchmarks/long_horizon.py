"""Test MSE of ridge under the long-horizon protocol, beside plain least squares on 720 lags.

python benchmarks/long_horizon.py DATA_FOLDER [DATA_SET ...]
"""

import sys
import time
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from protocol import DATA_SETS, HORIZONS, load

from farcast.models.ridge.model import Ridge
from farcast.runtime import single_blas

PUBLISHED = dict(zip(DATA_SETS, (0.405, 0.334, 0.346, 0.237, 0.215, 0.341), strict=True))
LAGS = 720


def ridge(splits, horizon):
    """Settings come from the training and validation rows, weights from the training rows."""
    with single_blas():
        fitted = Ridge().searched(splits.until(splits.validation), horizon).fit(splits.until(splits.train))
    return lambda panel, origins: fitted.predict(panel, origins).point


def least_squares(splits, horizon):
    """One map with an intercept for all series, from explicit windows."""
    xx, xy = np.zeros((LAGS + 1, LAGS + 1)), np.zeros((LAGS + 1, horizon))
    for series in splits.until(splits.train).values.reshape(len(splits.panel), -1):
        windows = sliding_window_view(series, LAGS + horizon)
        x = np.c_[windows[:, :LAGS], np.ones(len(windows))]
        xx, xy = xx + x.T @ x, xy + x.T @ np.ascontiguousarray(windows[:, LAGS:])
    weights = np.linalg.solve(xx, xy)
    return lambda panel, origins: panel.history(origins, LAGS) @ weights[:-1] + weights[-1]


if __name__ == "__main__":
    print("| Data | Model | " + " | ".join(map(str, HORIZONS)) + " | Mean | Published | Seconds a fit |")
    print("|---" * 9 + "|")
    for name in sys.argv[2:] or DATA_SETS:
        splits = load(Path(sys.argv[1]), name)
        for method, published in ((ridge, PUBLISHED[name]), (least_squares, "")):
            errors, seconds = [], 0.0
            for horizon in HORIZONS:
                started = time.perf_counter()
                predict = method(splits, horizon)
                seconds += (time.perf_counter() - started) / len(HORIZONS)
                errors.append(splits.mse(predict, horizon))
            cells = " | ".join(f"{error:.3f}" for error in errors)
            label = method.__name__.replace("_", " ")
            print(f"| {name} | {label} | {cells} | {np.mean(errors):.4f} | {published} | {seconds:.1f} |", flush=True)
