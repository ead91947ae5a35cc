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


def run(job):
    """The delay in steps for each change, or NaN where no drift was declared."""
    process, series, seed = job
    rng, hour, after = (
        np.random.default_rng(seed),
        np.arange(len(TIME))[:, None],
        (np.arange(len(TIME)) >= ONSET)[:, None],
    )
    noise, angle = rng.standard_normal((len(TIME), series)), 2 * np.pi * hour / 24 + rng.uniform(0, 7, series)
    noise = lfilter([np.sqrt(0.19)], [1, -0.9], noise, axis=0) if process == "AR(0.9)" else noise
    values = 50 + noise + 3 * np.sin(angle) * (process == "seasonal")
    # A panel is pooled, which is what its search would choose, to keep 200 runs short.
    ridge = farcast.Ridge(series_group=series) if series > 1 else "ridge"
    model, delays = farcast.Forecaster(24, ridge).fit(pd.DataFrame(values, TIME)[:TRAINED]), []
    for change, looks in ((0, [len(TIME)]), (2, LOOKS), (noise, LOOKS), (2 * np.sin(2 * angle), LOOKS)):
        panel = model.read(pd.DataFrame(values + after * change, TIME))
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
