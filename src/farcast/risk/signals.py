"""What is known about a forecast when it is made, that tells how wrong it will be. Each signal is a log, free of scale."""

from dataclasses import replace

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast
from farcast.evaluation.metrics import mean, ratio, seasonal_naive
from farcast.models.zero_shot.model import FittedZeroShot
from farcast.models.zero_shot.network import INNER_SHARES, PROBABILITIES
from farcast.risk.metrics import floored_smape
from farcast.runtime import batches

LONG_RUN = 2048  # the most steps that say what is usual for a series
LEAST_ERROR = 1e-3  # an sMAPE: below it, errors are rounding
PADDING = 0.3  # added to a ratio before its log is taken, so that a ratio near 0 counts for little
BATCH_VALUES = 2_000_000


def year_back(panel: Panel, horizon: int) -> int:
    """The steps back to the same window of an earlier year, or with no dates an earlier season. Weekdays match."""
    year = panel.axis.year or panel.season
    year = round(year * 364 / 365.25 if year > 300 else year)
    return -(-horizon // max(year, 1)) * max(year, 1)


def signals(
    network: FittedZeroShot, panel: Panel, origins: Origins, forecast: Forecast | None
) -> dict[str, np.ndarray]:
    """The pretrained `network` is a second opinion on any model's `forecast`, and stands in if there is none.

    Then nothing but the history is read.
    """
    length = min(network.context, LONG_RUN)
    size = BATCH_VALUES // ((length + network.horizon) * (1 + len(panel.known_covariate_names)))
    parts = [
        _signals(network, panel, origins[part], forecast and forecast[part], length)
        for part in batches(len(origins), size) or [slice(0, 0)]
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _signals(
    network: FittedZeroShot, panel: Panel, origins: Origins, forecast: Forecast | None, length: int
) -> dict[str, np.ndarray]:
    history = np.where(panel.seen(origins, length), panel.history(origins, length), np.nan)
    size = np.nan_to_num(mean(np.abs(history), axis=1))[:, None]
    least = 2 * size * (history <= 0).any(axis=1, keepdims=True)  # as in `window_error`
    second = network.predict(panel, origins)
    covariates = _unusual_covariates(panel, origins, network.horizon, length) if forecast else np.zeros(len(origins))
    forecast = forecast or second

    def distance(values: np.ndarray, point: np.ndarray = forecast.point) -> np.ndarray:
        return mean(floored_smape(values, point, least), axis=-1)

    def expected_error(one: Forecast) -> np.ndarray:
        assert one.quantiles is not None
        return np.asarray(INNER_SHARES @ distance(one.quantiles, one.point) + LEAST_ERROR)

    expected = expected_error(second)
    own = expected if forecast.quantiles is None else expected_error(forecast.at(PROBABILITIES))

    def relative(error: np.ndarray) -> np.ndarray:
        return np.log(PADDING + np.nan_to_num(error / expected, nan=1))

    def against_long_run(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
        return np.log(PADDING + np.nan_to_num(ratio(mean(values, axis=1), mean(usual, axis=1)), nan=1)).clip(max=3)

    horizon, latest = network.horizon, max(network.horizon // 4, 1)
    lag, recent = min(panel.season, length - 1), max(horizon, panel.season)
    changes = np.abs(history[:, lag:] - history[:, :-lag])
    return {
        "expected error": np.log(expected),
        "interval width": np.log(own / expected).clip(-3, 3),
        "disagreement with the pretrained network": relative(distance(second.point)),
        "departure from the last season": relative(distance(seasonal_naive(panel, origins, horizon, panel.season))),
        "latest errors": relative(distance(*_earlier(network, panel, origins, latest, latest))),
        "errors a year ago": relative(distance(*_earlier(network, panel, origins, year_back(panel, horizon), horizon))),
        "recent volatility": against_long_run(changes[:, -recent:], changes),
        "recent level": against_long_run(np.abs(history[:, -recent:]), np.abs(history)),
        "forecast level": against_long_run(np.abs(forecast.point), np.abs(history)),
        "unusual covariates or events": covariates,
    }


def _earlier(
    network: FittedZeroShot, panel: Panel, origins: Origins, back: int, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """The values of a window that began `back` steps before each origin, and the network's forecast of them; or NaN.

    The network was fitted to none of them, so its errors are out of sample, as the fitted model's would not be.
    """
    rows = np.flatnonzero(origins.position - back >= min(panel.season, steps))
    earlier = Origins(origins.series[rows], origins.position[rows] - back)
    found = np.full((2, len(origins), steps), np.nan)
    if len(rows):
        found[:, rows] = panel.actuals(earlier, steps), replace(network, horizon=steps).predict(panel, earlier).point
    return found[0], found[1]


def _unusual_covariates(panel: Panel, origins: Origins, horizon: int, length: int) -> np.ndarray:
    """How far the coming known covariates, holidays and events lie from the last season's, in standard deviations."""
    if not panel.known_covariate_names:
        return np.zeros(len(origins))
    past = panel.known_covariates[panel.rows_before(origins, max(length, panel.season))]
    coming = panel.known_covariates[panel.rows_after(origins, horizon)]
    both = np.concatenate([past, coming], axis=1) - coming[:, :1]
    deviation = np.sqrt(mean((both - mean(both, axis=1)[:, None]) ** 2, axis=1))
    change = mean(np.abs(coming - past[:, np.arange(horizon) % panel.season - panel.season]), axis=1)
    return np.log1p(np.nan_to_num(ratio(change, deviation)).max(axis=1))
