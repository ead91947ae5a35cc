"""AOSNet beside its ablations and a fixed-period template, on cycles whose amplitude, phase or length drifts.

python benchmarks/aosnet_drift.py [amplitude|phase|frequency|none ...]
"""

import sys

import numpy as np
import pandas as pd
from networks import trained
from protocol import Splits
from scipy.ndimage import gaussian_filter1d

import farcast

ROWS, CHANNELS, PERIOD, HORIZON, SEEDS = 6000, 4, 24, 48, 3
VARIANTS = {
    "AOSNet": {},
    "A constant gate": {"alignment": False},
    "No prior": {"prior": False},
    "Fixed period": {"period": PERIOD},
}


def generated(kind, strength, seed):
    rng = np.random.default_rng(seed)
    slow = gaussian_filter1d(rng.standard_normal((ROWS, CHANNELS)), 4 * PERIOD, axis=0)
    slow *= strength / slow.std(axis=0)
    rate = 2 * np.pi / PERIOD * (1 + 0.15 * slow * (kind == "frequency"))
    phase = rate.cumsum(axis=0) + rng.uniform(0, 7, CHANNELS) + 2 * slow * (kind == "phase")
    values = np.exp(0.6 * slow * (kind == "amplitude")) * (np.sin(phase) + 0.4 * np.sin(2 * phase + 1))
    values += 0.3 * rng.standard_normal(values.shape)
    table = pd.DataFrame(values / values[: int(0.7 * ROWS)].std(axis=0), pd.date_range("2024", periods=ROWS, freq="h"))
    return Splits(farcast.read(table), int(0.7 * ROWS), int(0.8 * ROWS), ROWS)


if __name__ == "__main__":
    print("| Drift | Strength | " + " | ".join(VARIANTS) + " |\n" + "|---" * 6 + "|")
    for kind in sys.argv[1:] or ("none", "amplitude", "phase", "frequency"):
        for strength in (0,) if kind == "none" else (0.5, 1):
            cells = []
            for changes in VARIANTS.values():
                sizes = {"width": 64, "lookback": 96, "max_steps": 400, "dropout": 0.1, "batch_size": 128} | changes
                sets = [generated(kind, strength, seed) for seed in range(SEEDS)]
                errors = [
                    one.mse(trained(one, HORIZON, "aosnet", seed=seed, **sizes), HORIZON)
                    for seed, one in enumerate(sets)
                ]
                cells.append(f"{np.mean(errors):.4f} ± {np.std(errors, ddof=1):.4f}")
            print(f"| {kind} | {strength} | " + " | ".join(cells) + " |", flush=True)
