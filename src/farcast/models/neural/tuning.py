"""Search a network's sizes with Optuna, on its validation tail."""

import math
from dataclasses import replace
from typing import Any

from farcast.data.panel import Panel
from farcast.errors import FarcastError
from farcast.models.base import Run
from farcast.models.neural.configs import Network
from farcast.models.neural.fitted import FittedNetwork
from farcast.models.neural.trainer import train
from farcast.models.study import minimise


def tuned(config: Network, panel: Panel, horizon: int, run: Run) -> Network:
    """Window, width and depth range around the config's own, which is the first trial."""
    window = config.lookback or max(min(config.window(horizon, panel.season), int(panel.ends.max()) // 2), 4)
    own = {"lookback": window, "width": config.width, "depth": config.depth or 4, "dropout": config.dropout}
    heads = getattr(config, "heads", None)
    tried: list[tuple[float, Network]] = []

    def loss(trial: Any) -> float:
        found: dict[str, Any] = {
            "lookback": trial.suggest_int(
                "lookback", max(window // 4, 1), max(min(2 * window, int(panel.ends.max()) // 2), window), log=True
            ),
            "width": trial.suggest_int("width", max(config.width // 4, 1), 2 * config.width, log=True),
            "depth": trial.suggest_int("depth", 1, int(own["depth"]) + 2),
            "dropout": trial.suggest_float("dropout", min(0.02, config.dropout), max(0.4, config.dropout)),
        }
        if heads:
            found["heads"] = trial.suggest_categorical("heads", sorted({1, 2, 4, 8, heads}))
            found["width"] = -(-found["width"] // found["heads"]) * found["heads"]
        candidate = replace(config, tune=0, **found) if tried else replace(config, tune=0)
        try:
            fitted = train(
                replace(candidate, uncertainty=None), panel, horizon, run.share(1 / (config.tune - len(tried)))
            )
        except FarcastError:  # it diverged
            fitted = None
        tried.append((fitted.loss if isinstance(fitted, FittedNetwork) else math.inf, candidate))
        return tried[-1][0]

    minimise(loss, config.tune, run, "tune=", own | ({"heads": heads} if heads else {}))
    return min(tried, key=lambda pair: pair[0])[1]
