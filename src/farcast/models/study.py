"""A seeded, silent Optuna search."""

from collections.abc import Callable
from typing import Any

from farcast.errors import require
from farcast.models.base import FitContext


def minimise(
    losses: Callable[[list[Any]], list[float]],
    trials: int,
    ctx: FitContext,
    purpose: str,
    first: dict[str, Any] | None = None,
    wave: int = 1,
) -> None:
    """Call `losses` with each wave of a TPE study's trials: at least once, and no more once the time is up.

    The waves' size does not depend on the workers, so neither does the result.
    """
    optuna = require("optuna", "tune", purpose)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        sampler = optuna.samplers.TPESampler(seed=ctx.seed, n_startup_trials=min(10, max(trials // 2, 2)))
        study = optuna.create_study(sampler=sampler)
        if first:
            study.enqueue_trial(first)
        for done in range(0, trials, wave):
            asked = [study.ask() for _ in range(min(wave, trials - done))]
            for trial, loss in zip(asked, losses(asked), strict=True):
                study.tell(trial, loss)
            if ctx.expired:
                break
    finally:
        optuna.logging.set_verbosity(verbosity)
