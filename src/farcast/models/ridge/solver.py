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

from farcast.models.ridge.cholesky import Cholesky
from farcast.models.ridge.moments import Moments
from farcast.persistence.components import saved_as


@saved_as("ridge.setting", "lookback span alpha noise strength warmup")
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


def _factor(moments: Moments, system: Setting) -> Cholesky:
    size = system.lookback
    matrix = centred = moments.lag_lag[:size, :size]
    if system.noise == "frequency":
        if system.span:
            mean = moments.spans.index(system.span)
            u = moments.lag_extra[:size, mean] - moments.extra_extra[mean, mean] / 2
            centred = matrix - u - u[:, None]
        matrix = matrix + system.strength**2 * amplitude_noise(centred)
    return Cholesky(matrix, system.alpha + system.strength**2 * (system.noise == "time"))


def covering(share: np.ndarray) -> slice:
    """The steps from the first to the last that have any share."""
    steps = np.flatnonzero(share)
    return slice(steps[0], steps[-1] + 1)


class Solver:
    def __init__(self, moments: Moments, system: Setting, steps: slice = slice(None)) -> None:
        size = system.lookback
        self.moments, self.alpha, self.factor = moments, system.alpha, _factor(moments, system)
        self.solved = self.factor.forward(
            np.c_[moments.lag_extra[:size], np.ones(size), moments.lag_target[:size, steps]]
        )
        self.border, self.targets = np.split(self.solved, [len(moments.extra_extra) + 1], axis=1)
        in_sum = np.r_[np.ones(len(moments.spans)), np.zeros(len(moments.spans) + 1)]
        self.corner = np.block([[moments.extra_extra, in_sum[:, None]], [in_sum, 0]])
        self.right = np.r_[moments.extra_target[:, steps], np.ones((1, self.targets.shape[1]))]

    def bordered(self, lookback: int, spans: Sequence[int], steps: slice = slice(None)) -> np.ndarray:
        """For each span, the weights of all the extras and then the multiplier: spans x border x steps."""
        border, number = self.border[:lookback], len(self.moments.spans)
        schur, right = self.corner - border.T @ border, self.right[:, steps] - border.T @ self.targets[:lookback, steps]
        deviations = np.arange(number, 2 * number)
        schur[deviations, deviations] += self.alpha
        used = np.zeros((len(spans), len(schur), 1), bool)
        for row, span in zip(used, spans, strict=True):
            row[[(k := self.moments.spans.index(span)), number + k, -1] if span else -2] = True
        return np.linalg.solve(np.where(used & used.transpose(0, 2, 1), schur, np.eye(len(schur))), right * used)

    def basis(self, lookback: int) -> np.ndarray:
        """[Q, W]: whatever the span, the lag weights are W - Q @ bordered."""
        return self.factor.backward(self.solved[:lookback])

    def average(self, shares: dict[Setting, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The weights of lags and of extras, summed over settings that each have a share of each step."""
        lags, extras = np.zeros_like(self.targets), np.zeros_like(self.right)
        for setting, share in shares.items():
            size, steps = setting.lookback, covering(share)
            bordered = self.bordered(size, [setting.span], steps)[0]
            lags[:size, steps] += share[steps] * (self.targets[:size, steps] - self.border[:size] @ bordered)
            extras[:, steps] += share[steps] * bordered
        return self.factor.backward(lags), extras[:-1]
