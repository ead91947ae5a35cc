"""False alarms and detection of `monitor` on generated hourly data, with ridge at H = 24.

Each run fits on 2,000 steps and watches 720 more. A change begins 120 steps in. A deviation is the noise's.
Unchanged data gets one look, at the end. A delay is the first of LOOKS that says drift.

python benchmarks/drift.py [RUNS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import farcast

TRAINED, WATCHED, ONSET = 2000, 720, 2120
TIME = pd.date_range("2024-01-01", periods=TRAINED + WATCHED, freq="h")
LOOKS = ONSET + np.array([24, 48, 96, 192, 288, 432, 600])
CHANGES = ("none", "level", "noise", "shape")


def generated(process, series, rng, phase=None):
    """Unchanged values, and what each change adds to them."""
    hour = np.arange(len(TIME))[:, None]
    noise = rng.standard_normal((len(TIME), series))
    angle = 2 * np.pi * hour / 24 + (rng.uniform(0, 7, series) if phase is None else phase)
    noise = lfilter([np.sqrt(0.19)], [1, -0.9], noise, axis=0) if process == "AR(0.9)" else noise
    changes = {
        name: (hour >= ONSET) * added for name, added in zip(CHANGES, (0, 2, noise, 2 * np.sin(2 * angle)), strict=True)
    }
    return 50 + noise + 3 * np.sin(angle) * (process == "seasonal"), changes


def run(job):
    """The delay in steps for each change, or NaN where no drift was declared."""
    process, series, seed = job
    values, changes = generated(process, series, np.random.default_rng(seed))
    # A panel is pooled, which is what its search would choose, to keep 200 runs short.
    ridge = farcast.Ridge(series_group=series) if series > 1 else "ridge"
    model, delays = farcast.Forecaster(24, ridge).fit(pd.DataFrame(values, TIME)[:TRAINED]), []
    for name, change in changes.items():
        panel, looks = model.read(pd.DataFrame(values + change, TIME)), [len(TIME)] if name == "none" else LOOKS
        alarms = (now for now in looks if model.monitor(panel.until(np.full(series, now))).verdict == "drift")
        delays.append(next(alarms, np.nan) - ONSET)
    return delays


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    print(
        "| Process | Series | False alarms | "
        + " | ".join(f"{name}: caught, median delay" for name in CHANGES[1:])
        + " |\n"
        + "|---" * 6
        + "|"
    )
    with ProcessPoolExecutor() as pool:
        for series in (1, 100):
            for process in ("seasonal", "AR(0.9)"):
                none, *changed = np.array(list(pool.map(run, [(process, series, seed) for seed in range(runs)]))).T
                cells = " | ".join(f"{np.mean(delay >= 0):.1%}, {np.nanmedian(delay):.0f}" for delay in changed)
                print(f"| {process} | {series} | {np.mean(~np.isnan(none)):.1%} | {cells} |", flush=True)
