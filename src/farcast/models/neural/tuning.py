"""Search a network's sizes with Optuna, on its validation tail."""

import math
from dataclasses import replace
from typing import Any

from farcast.data.panel import Panel
from farcast.errors import FarcastError, MachineError
from farcast.models.base import FitContext
from farcast.models.neural.fitted import FittedNetwork
from farcast.models.neural.hyperparameters import Hyperparameters
from farcast.models.neural.settings import device, threads_at_most
from farcast.models.neural.trainer import train
from farcast.models.study import minimise
from farcast.runtime import cores, parallel_map

WAVE = 4  # trials that may run at once


def tuned(config: Hyperparameters, panel: Panel, horizon: int, ctx: FitContext) -> Hyperparameters:
    """Window, width and depth range around the config's own, which is the first trial."""
    window = config.lookback or max(min(config.window(horizon, panel.seasons), int(panel.ends.max()) // 2), 4)
    own = {"lookback": window, "width": config.width, "depth": config.depth or 4, "dropout": config.dropout}
    heads = getattr(config, "heads", None)
    tried: list[tuple[float, Hyperparameters]] = []

    def candidate(trial: Any) -> Hyperparameters:
        longest = max(min(2 * window, int(panel.ends.max()) // 2), window)
        found: dict[str, Any] = {
            "lookback": trial.suggest_int("lookback", max(window // 4, 1), longest, log=True),
            "width": trial.suggest_int("width", max(config.width // 4, 1), 2 * config.width, log=True),
            "depth": trial.suggest_int("depth", 1, int(own["depth"]) + 2),
            "dropout": trial.suggest_float("dropout", min(0.02, config.dropout), max(0.4, config.dropout)),
        }
        if heads:
            found["heads"] = trial.suggest_categorical("heads", sorted({1, 2, 4, 8, heads}))
            found["width"] = -(-found["width"] // found["heads"]) * found["heads"]
        return replace(config, tune=0, **found) if trial.number else replace(config, tune=0)

    def loss(job: tuple[int, Hyperparameters]) -> float:
        number, network = job
        if number and ctx.expired:
            return math.inf
        try:
            fitted = train(replace(network, uncertainty=None), panel, horizon, ctx.share(1 / (config.tune - number)))
        except MachineError:
            raise
        except FarcastError:  # it diverged
            return math.inf
        return fitted.loss if isinstance(fitted, FittedNetwork) else math.inf

    def losses(trials: list[Any]) -> list[float]:
        jobs = [(trial.number, candidate(trial)) for trial in trials]
        in_turn = ctx.limited or device().type != "cpu"
        with threads_at_most(cores()):  # trials side by side would undo each other's thread limits
            found = list(parallel_map(loss, jobs, len(jobs), f"{config.name}: tuning", in_turn))
        tried.extend(zip(found, (network for _, network in jobs), strict=True))
        return found

    minimise(losses, config.tune, ctx, "tune=", own | ({"heads": heads} if heads else {}), WAVE)
    return min(tried, key=lambda pair: pair[0])[1]
