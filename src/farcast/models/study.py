"""A seeded, silent Optuna search."""

from collections.abc import Callable
from typing import Any

from farcast.errors import require
from farcast.models.base import Run


def minimise(
    loss: Callable[[Any], float], trials: int, run: Run, purpose: str, first: dict[str, Any] | None = None
) -> None:
    """Call `loss` with each trial of a TPE study: at least once, and no more once the time is up."""
    optuna = require("optuna", "tune", purpose)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=run.seed, n_startup_trials=min(10, max(trials // 2, 2)))
        )
        if first:
            study.enqueue_trial(first)
        for _ in range(trials):
            trial = study.ask()
            study.tell(trial, loss(trial))
            if run.expired:
                break
    finally:
        optuna.logging.set_verbosity(verbosity)
