"""Informer's attention beside full attention, and each network's size, latency and memory beside an LSTM.

python benchmarks/network_costs.py
"""

import numpy as np
import pandas as pd
import torch
from measure import timed
from torch import nn
from torch.profiler import ProfilerActivity, profile

import farcast
from farcast.data.panel import Origins
from farcast.models.neural.informer import prob_sparse, sparse_size
from farcast.models.neural.inputs import describe, scales
from farcast.models.neural.settings import device
from farcast.models.neural.windows import Windows
from farcast.models.neural.wrapper import Wrapper

WHERE = device()


def cost(work):
    """Milliseconds, and the most megabytes of tensors alive at once."""

    def finished():
        work()
        if WHERE.type == "cuda":
            torch.cuda.synchronize()

    milliseconds = 1000 * timed(finished, 7)[0]
    if WHERE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return milliseconds, (torch.cuda.max_memory_allocated() - before) / 1e6
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as record:
        work()
    events = sorted(
        (e for e in record.profiler.kineto_results.events() if e.name() == "[memory]"), key=lambda e: e.start_ns()
    )
    return milliseconds, np.cumsum([event.nbytes() for event in events]).max() / 1e6


class LSTM(nn.Module):
    def __init__(self, width, horizon):
        super().__init__()
        self.layer, self.head = nn.LSTM(1, width, batch_first=True), nn.Linear(width, horizon)

    def forward(self, batch):
        return self.head(self.layer(batch.x[:, 0, :, None])[0][:, -1])


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


def attention():
    print(
        "| L | ProbSparse ms | Full ms | Fused full ms | ProbSparse MB | Full MB | Fused full MB |\n" + "|---" * 7 + "|"
    )
    for length in (512, 1024, 2048, 4096):
        q, k, v = torch.randn(3, 4, 4, length, 16, device=WHERE)
        sample = torch.randperm(length, device=WHERE)[: sparse_size(length, 3)]
        ways = (
            lambda: prob_sparse(q, k, v, sample, len(sample)),
            lambda: torch.softmax(q / 4 @ k.transpose(-1, -2), -1) @ v,
            lambda: nn.functional.scaled_dot_product_attention(q, k, v),
        )
        print(
            f"| {length} | "
            + " | ".join(f"{cell:.1f}" for cell in np.array([cost(way) for way in ways]).T.ravel())
            + " |"
        )


def networks(horizon=96):
    print("\n| Network | Window | Parameters | ms, 1 window | ms, 256 | MB, 256 |\n" + "|---" * 6 + "|")
    panel = farcast.read(pd.Series(np.sin(np.arange(2000.0)), pd.date_range("2024", periods=2000, freq="h")))
    for config in (farcast.TCN(), farcast.Informer(), farcast.AOSNet(), farcast.NHITS(), farcast.KAN()):
        inputs = describe(config, panel, panel, horizon, config.window(horizon, 24))
        modules = {config.name: Wrapper.seeded(config, inputs, 0).net}
        if config.name == "tcn":
            modules["lstm"] = min(
                (LSTM(w, horizon) for w in range(8, 200)), key=lambda m: abs(size(m) - size(modules["tcn"]))
            )
        one, many = (
            Windows(panel, inputs, scales(config, panel), WHERE).gather(Origins(np.zeros(n, int), 1000 + np.arange(n)))[
                0
            ]
            for n in (1, 256)
        )
        for name, module in modules.items():
            module.to(WHERE).eval()
            alone, batched = cost(lambda: module(one)), cost(lambda: module(many))
            print(
                f"| {name} | {inputs.lookback} | {size(module):,} | {alone[0]:.2f} | {batched[0]:.1f} | {batched[1]:.1f} |"
            )


if __name__ == "__main__":
    with torch.no_grad():
        attention()
        networks()
