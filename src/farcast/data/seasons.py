"""Find seasons in the values themselves, for time that has no calendar."""

import numpy as np


def find_seasons(windows: np.ndarray) -> tuple[int, ...]:
    """The season lengths of some series (one a row): the shortest clear period, and perhaps a multiple of it."""
    return _dips(windows) or _dips(np.diff(windows))  # differencing shows a season that a random walk hides


def _dips(windows: np.ndarray) -> tuple[int, ...]:
    """Periods at which the variogram of the detrended series has a clear local minimum."""
    length = windows.shape[1]
    if length < 12:
        return ()
    time = np.linspace(-1, 1, length)
    x = windows - windows.mean(axis=1, keepdims=True)
    x = x - np.outer(x @ time / (time @ time), time)
    deviation = x.std(axis=1)
    varied = deviation > 1e-12 * np.abs(windows).max(axis=1)
    if not varied.any():
        return ()
    x = x[varied] / deviation[varied, None]
    lags = np.arange(length // 2 + 1)
    products = np.fft.irfft((np.abs(np.fft.rfft(x, 2 * length)) ** 2).mean(axis=0))[lags]
    squares = np.r_[0, np.cumsum((x**2).mean(axis=0))]
    # The mean squared change over each lag. A season is a dip in it that comes again at twice the lag.
    change = (squares[length - lags] + squares[-1] - squares[lags] - 2 * products) / (length - lags)
    noise = 1 / np.sqrt(length * len(x))

    def depth(lag: int, period: int) -> float:
        before, after = change[lag - period + 1 : lag], change[lag + 1 : lag + period]
        rim = min(np.quantile(before, 0.75), np.quantile(after, 0.75) if len(after) else np.inf)
        return float(1 - change[lag] / max(rim, 1e-12))

    inner = np.arange(2, length // 3 + 1)
    dips = inner[(change[inner] < change[inner - 1]) & (change[inner] <= change[inner + 1])]
    dips = [int(lag) for lag in dips if change[lag] <= change[lag - lag // 3 : lag + lag // 3 + 1].min()]
    depths = {lag: min(depth(lag, lag), 1.5 * depth(2 * lag, lag) if 2 * lag <= lags[-1] else 1) for lag in dips}
    clear = {lag: d for lag, d in depths.items() if d > 0.08 + 3 * noise + 1.5 * lag / length / np.sqrt(len(x))}
    if not clear:
        return ()
    first = min(lag for lag, d in clear.items() if d >= 0.6 * max(clear.values()))
    if first > 12:  # noise blurs a wide dip, and its multiples sharpen it
        near = np.arange(first - first // 10, first + first // 10 + 1)
        first = int(near[change[near[:, None] * np.arange(1, lags[-1] // near[-1] + 1)].sum(axis=1).argmin()])
    multiples = np.arange(first, length // 3 + 1, first)
    for place, lag in enumerate(multiples[2:], 2):
        if change[lag] < (0.9 - 6 * noise) * change[multiples[place // 2 : place]].max() and (
            change[lag] <= change[multiples[place - 1 : place + 2]].min() and change[lag] > 1e-9 * change.max()
        ):
            return first, int(lag)
    return (first,)
