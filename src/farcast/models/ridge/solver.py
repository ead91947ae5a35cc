"""Ridge solutions from moments. One factorisation serves every shorter lookback, every span and every step.

Subtracting a trailing mean from inputs and targets is the same as regressing on the raw lags and that mean, with no
penalty on the mean and all the weights summing to 1. So the lag block is the same for every span, and each span
only borders it with three unknowns: the weights of the mean and the deviation, and a Lagrange multiplier. With the
latest lag first, a shorter lookback's Cholesky factor is the leading corner of a longer one's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, linalg

from farcast.models.ridge.moments import Moments


@dataclass(frozen=True, order=True)
class Setting:
    """One point of the search space."""

    lookback: int
    span: int  # the last values that give the mean and deviation; 0 for global scope
    alpha: float  # the penalty for each window, in standard units
    noise: str = "none"  # or "time", or "frequency"
    strength: float = 0.0
    warmup: int = 0  # training windows have at least this much history, so that lookbacks up to it share moments

    @property
    def system(self) -> "Setting":
        """Settings with the same system share a factorisation."""
        return self if self.noise == "frequency" else replace(self, lookback=self.warmup, span=0)


def amplitude_noise(centred: np.ndarray) -> np.ndarray:
    """What unit noise on each Fourier amplitude adds to the lag moments, in expectation: the sum of P_f A P_f."""
    size = len(centred)
    place = np.arange(size)
    spectrum = fft.fft(fft.rfft(centred, axis=1), axis=0)
    half = place[: size // 2 + 1]
    toeplitz, hankel = spectrum[-half, half], spectrum[half, half] * (2 * half % size > 0)
    along, across = fft.irfft(toeplitz, size) / size, fft.irfft(hankel, size) / size
    return linalg.circulant(along) + linalg.hankel(across, np.roll(across, 1))


def _penalised(moments: Moments, system: Setting) -> np.ndarray:
    size = system.lookback
    matrix = moments.lag_lag[:size, :size].copy()
    if system.noise == "frequency":
        centred = matrix
        if system.span:
            mean = moments.spans.index(system.span)
            u = moments.lag_extra[:size, mean] - moments.extra_extra[mean, mean] / 2
            centred = matrix - u - u[:, None]
        matrix += system.strength**2 * amplitude_noise(centred)
    matrix.flat[:: size + 1] += system.alpha + system.strength**2 * (system.noise == "time")
    return matrix


class Solver:
    def __init__(self, moments: Moments, system: Setting, steps: slice | np.ndarray = slice(None)) -> None:
        size = system.lookback
        self.moments, self.alpha = moments, system.alpha
        self.factor = linalg.cholesky(_penalised(moments, system).T, lower=True, overwrite_a=True, check_finite=False)
        border = np.c_[moments.lag_extra[:size], np.ones(size)]
        solved = self._solve(np.c_[border, moments.lag_target[:size, steps]], "N")
        self.border, self.targets = np.split(solved, [border.shape[1]], axis=1)
        in_sum = np.r_[np.ones(len(moments.spans)), np.zeros(len(moments.spans) + 1)]
        self.corner = np.block([[moments.extra_extra, in_sum[:, None]], [in_sum, 0]])
        self.right = np.r_[moments.extra_target[:, steps], np.ones((1, self.targets.shape[1]))]

    def _solve(self, right: np.ndarray, trans: str) -> np.ndarray:
        corner = self.factor[: len(right), : len(right)]
        return np.asarray(linalg.solve_triangular(corner, right, lower=True, trans=trans, check_finite=False))

    def bordered(self, lookback: int, spans: Sequence[int]) -> np.ndarray:
        """For each span, the weights of all the extras and then the multiplier: spans x border x steps."""
        border, number = self.border[:lookback], len(self.moments.spans)
        schur, right = self.corner - border.T @ border, self.right - border.T @ self.targets[:lookback]
        deviations = np.arange(number, 2 * number)
        schur[deviations, deviations] += self.alpha
        used = np.zeros((len(spans), len(schur), 1), bool)
        for row, span in zip(used, spans, strict=True):
            row[[(k := self.moments.spans.index(span)), number + k, -1] if span else -2] = True
        return np.linalg.solve(np.where(used & used.transpose(0, 2, 1), schur, np.eye(len(schur))), right * used)

    def basis(self, lookback: int) -> np.ndarray:
        """[Q, W]: whatever the span, the lag weights are W - Q @ bordered."""
        return self._solve(np.c_[self.border[:lookback], self.targets[:lookback]], "T")

    def average(self, shares: dict[Setting, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The weights of lags and of extras, summed over settings that each have a share of each step."""
        lags, extras = np.zeros_like(self.targets), np.zeros_like(self.right)
        for setting, share in shares.items():
            size, bordered = setting.lookback, self.bordered(setting.lookback, [setting.span])[0]
            lags[:size] += share * (self.targets[:size] - self.border[:size] @ bordered)
            extras += share * bordered
        return self._solve(lags, "T"), extras[:-1]
