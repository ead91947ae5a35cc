"""Learn then Test (Angelopoulos et al., 2021): the widest threshold whose accepted forecasts meet an error bound."""

import numpy as np

CONFIDENCE = 0.9
MAX_SMAPE = 200.0
STARTS = (0.1, 0.35, 0.7)  # the shares of the thresholds at which a sequence of tests begins


def p_value(errors: np.ndarray, bound: float) -> float:
    """The p-value of "the mean error exceeds the bound", by a betting test (Waudby-Smith and Ramdas, 2024).

    Under that hypothesis no stake on `bound - error` gains on average, so by Markov's inequality a wealth of 1 / p is
    reached with probability p at most. Unlike Hoeffding's bound, this is sharp when errors are far below 200.
    """
    if bound >= MAX_SMAPE:
        return 0.0
    stakes, mixture_weights = np.array([0.15, 0.5, 0.99])[:, None] / (MAX_SMAPE - bound), np.array([0.1, 0.2, 0.7])
    log_wealth = np.log(mixture_weights) + np.log1p(stakes * (bound - errors)).sum(axis=1)
    return float(np.exp(min(-np.logaddexp.reduce(log_wealth), 0)))


def widest_threshold(scores: np.ndarray, errors: np.ndarray, thresholds: np.ndarray, bound: float) -> float | None:
    """`thresholds` rise, and must not depend on these errors. Each sequence stops at its first failure."""
    starts, best = sorted({int(share * len(thresholds)) for share in STARTS}), None
    for start in starts:
        for threshold in thresholds[start:]:
            if p_value(errors[scores <= threshold], bound) > (1 - CONFIDENCE) / len(starts):
                break
            best = float(threshold) if best is None else max(best, float(threshold))
    return best
