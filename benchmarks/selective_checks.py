"""Selective forecasting on generated data, and its speed.

python benchmarks/selective_checks.py DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measure import timed

import farcast
from farcast.data.panel import Origins
from farcast.evaluation.metrics import smape
from farcast.risk.descriptors import describe

HORIZON, BOUND, RUNS = 6, 8.0, 100


def panel_of(values):
    return farcast.read(pd.DataFrame(values.T).assign(t=np.arange(values.shape[1])), time="t", season=1)


def spells(rng, wild):
    """Noise of 1, or of `wild`, in spells that last 50 steps on average."""
    state = np.cumsum(rng.random((50, 1000)) < 1 / 50, axis=1) % 2
    panel = panel_of(100 + np.where(state, wild, 1) * rng.standard_normal(state.shape))
    return farcast.backtest(panel, HORIZON, "ridge", windows=30, refit=False, reject=0.2)


def bounded_run(rng):
    """The accepted share and its mean sMAPE, over 10 later windows of each of 400 series."""
    values = 100 * np.exp(rng.uniform(0.01, 0.15, (400, 1)) * rng.standard_normal((400, 100 + 10 * HORIZON)))
    panel = panel_of(values)
    model = farcast.Forecaster(HORIZON, "seasonal-naive", max_error=BOUND).fit(panel.until(np.full(400, 100)))
    origins = Origins(np.repeat(np.arange(400), 10), np.tile(100 + HORIZON * np.arange(10), 400))
    forecast, _, rejected, _ = model.pipeline.predict(panel, origins)
    errors = smape(panel.actuals(origins, HORIZON), forecast.point)[~rejected]
    return 1 - rejected.mean(), errors.mean() if len(errors) else 0


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print(f"calm and wild spells: ρ within series {spells(rng, 5).scores.rho_within[0]:.2f}")
    print("pure noise:", *(note for note in spells(rng, 1).notes if "correlation" in note))
    shares, errors = np.array([bounded_run(rng) for _ in range(RUNS)]).T
    print(
        f"max error {BOUND}: broken in {np.mean(errors > BOUND):.1%} of {RUNS} runs; {shares.mean():.0%} accepted, at {errors.mean():.1f}"
    )

    panel = farcast.read(Path(sys.argv[1]) / "m3_monthly.parquet")
    origins = Origins.sample(np.arange(len(panel)), np.full(len(panel), 24), panel.ends - 24, 100_000)
    describe(panel, origins[:1], 72, "tsfel")
    ours = len(origins) / timed(lambda: describe(panel, origins, 72), 3)[0]
    theirs = 200 / timed(lambda: describe(panel, origins[:200], 72, "tsfel"))[0]
    print(f"descriptors: {ours:,.0f} windows a second, TSFEL {theirs:.0f}, ratio {ours / theirs:,.0f}")
    for model in ("auto", "ridge"):
        plain, selective = (
            timed(lambda: farcast.Forecaster(HORIZON, model, reject=r).fit(panel))[0] for r in (None, 0.2)
        )
        print(f"{model} on M3 monthly: {plain:.1f} s, with reject {selective:.1f} s, ratio {selective / plain:.2f}")
