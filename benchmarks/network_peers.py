"""Our networks beside neuralforecast's on ETTh1 at H = 96, each in a process of its own.

The peer has its default sizes and our window, stops early on the validation rows, and trains for PEER_SECONDS at
most. Ours then gets a time limit of 45% of what the peer took. Both are scored on every test origin.

python benchmarks/network_peers.py DATA_FOLDER PYTHON_WITH_NEURALFORECAST [MODEL ...]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measure import process, timed
from networks import trained
from protocol import load

from farcast.models.registry import resolve

HORIZON, PEER_SECONDS = 96, 90


def peer(splits, name):
    import torch
    from neuralforecast import NeuralForecast, models

    torch.set_flush_denormal(True)
    lookback = resolve(name).window(HORIZON, 24)
    network = getattr(models, "Informer" if name == "informer" else name.upper())(
        h=HORIZON, input_size=lookback, early_stop_patience_steps=4, max_time={"seconds": PEER_SECONDS},
        windows_batch_size=256, inference_windows_batch_size=256,
        enable_progress_bar=False, enable_model_summary=False, logger=False, enable_checkpointing=False,
    )  # fmt: skip
    known = splits.until(splits.validation)
    table = pd.DataFrame({"unique_id": known.row_series, "ds": known.row_ticks, "y": known.values})
    engine = NeuralForecast([network], freq=1)
    seconds = timed(lambda: engine.fit(table, val_size=splits.validation - splits.train))[0]

    def predict(panel, origins):
        frames = pd.DataFrame({
            "unique_id": np.repeat(np.arange(len(origins)), lookback),
            "ds": np.tile(np.arange(lookback), len(origins)),
            "y": panel.history(origins, lookback).ravel(),
        })  # fmt: skip
        return engine.predict(frames).iloc[:, -1].to_numpy().reshape(len(origins), HORIZON)

    return seconds, predict


if __name__ == "__main__":
    if sys.argv[2] in ("peer", "ours"):
        splits, name = load(Path(sys.argv[1]), "ETTh1"), sys.argv[3]
        import torch  # noqa: F401  (neither side's time includes importing it)

        ours = sys.argv[2] == "ours"
        seconds, predict = (
            timed(lambda: trained(splits, HORIZON, name, float(sys.argv[4]))) if ours else peer(splits, name)
        )
        print(seconds, splits.mse(predict, HORIZON))
    else:
        print("| Model | Peer MSE | Our MSE | Peer s | Our s | Time ratio | Peer MB | Our MB |\n" + "|---" * 8 + "|")
        for name in sys.argv[3:] or ("tcn", "informer", "nhits", "kan"):
            _, their_memory, output = process(__file__, sys.argv[1], "peer", name, python=sys.argv[2])
            their_time, their_error = map(float, output.split()[-2:])
            _, memory, output = process(__file__, sys.argv[1], "ours", name, 0.45 * their_time)
            seconds, error = map(float, output.split()[-2:])
            cells = f"{their_error:.3f} | {error:.3f} | {their_time:.0f} | {seconds:.0f} | {seconds / their_time:.2f}"
            print(f"| {name} | {cells} | {their_memory:,.0f} | {memory:,.0f} |", flush=True)
