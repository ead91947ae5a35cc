"""Retraining policies on a replay of AEP load.

python benchmarks/operations.py DATA_FOLDER
"""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

import farcast
from farcast.data.panel import Origins
from farcast.monitoring.retraining import review
from farcast.pipeline import Pipeline

WEEK, WEEKS, HISTORY = 168, 40, 52 * 168


def replay(folder):
    """A year of history, then 40 weekly decisions. From week 8, a large new load runs on a three-day rota."""
    panel = farcast.read(folder / "AEP_hourly.csv").tail(HISTORY + WEEKS * WEEK)
    hour = np.arange(len(panel.values))
    panel = replace(panel, values=panel.values + 3000 * (hour >= HISTORY + 8 * WEEK) * (hour % 72 < 30))
    first = farcast.Forecaster(24, "ridge").fit(panel.until(np.array([HISTORY]))).pipeline
    for policy, window in (("never", None), *product(("triggered", "every week"), (None, 12 * WEEK))):
        model, fits, errors = first, 0, []
        for now in HISTORY + WEEK * np.arange(WEEKS):
            seen = panel.until(np.array([now]))
            if policy == "every week" and now > HISTORY:
                model, fits = Pipeline.fit(seen.tail(window or now), first.options), fits + 1
            if policy == "triggered":
                done, challenger = review(model, seen, window=window)
                model, fits = challenger or model, fits + done.fitted + done.replaced  # a winner is fitted twice
            origins = Origins(np.zeros(7, int), now + 24 * np.arange(7))
            point = model.replay(panel, origins, slice(None)).point
            errors.append(np.nanmean(np.abs(panel.actuals(origins, point.shape[1]) - point)))
        print(f"{policy}, window {window}: MAE {np.mean(errors):.0f} MW, {fits} fits", flush=True)


if __name__ == "__main__":
    replay(Path(sys.argv[1]))
