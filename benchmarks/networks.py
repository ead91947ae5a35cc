"""The networks under the long-horizon protocol, beside ridge and seasonal naive.

python benchmarks/networks.py DATA_FOLDER [DATA_SET:HORIZON ...] [--only MODEL ...]
"""

import argparse
from dataclasses import replace
from pathlib import Path

from long_horizon import ridge
from measure import timed
from protocol import load

from farcast.models.base import FitContext
from farcast.models.registry import resolve

NETWORKS = ("tcn", "informer", "aosnet", "nhits", "kan")


def trained(splits, horizon, name, seconds=None, seed=0, **changes):
    """Default sizes. The network learns from the training rows, and stops by the validation rows."""
    if name == "ridge":
        return ridge(splits, horizon)
    model = resolve(name)
    if name in NETWORKS:
        model = replace(model, validation=1 - splits.train / splits.validation, **changes)
    fitted = model.fit(splits.until(splits.validation), horizon, FitContext.within(seconds, seed))
    return lambda panel, origins: fitted.predict(panel, origins).point


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", default=["ETTh1:96", "ETTh1:720", "ETTh2:96", "ETTh2:720"])
    parser.add_argument("--only", nargs="*", default=[*NETWORKS, "ridge", "seasonal-naive"])
    parser.add_argument("--seconds", type=float)
    given = parser.parse_args()
    print("| Data | Horizon | Model | Test MSE | Seconds to fit |\n|---|---|---|---|---|")
    for data, horizon in (task.split(":") for task in given.tasks):
        splits = load(given.folder, data)
        for name in given.only:
            seconds, predict = timed(lambda: trained(splits, int(horizon), name, given.seconds))
            print(
                f"| {data} | {horizon} | {name} | {splits.mse(predict, int(horizon)):.3f} | {seconds:.0f} |", flush=True
            )
