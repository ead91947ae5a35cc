"""How forecast errors depend on one another, over steps and across series: a Gaussian copula, fitted to residuals.

Over steps, the cosine transform of a window's errors has nearly independent terms. Their variances are the *spectrum*.
The first term is the sum over the horizon, so the spectrum holds the variance of that sum as it was in validation. Series
share one spectrum, and each *tilts* it toward slow or fast errors.

Across series, a series' *loadings* are its residuals at the shared cutoffs. Two series' loadings have their correlation
as their product, so any group that erred together in validation does so in the paths. As in the Schaake shuffle (Clark
et al., 2004), no matrix of all pairs is needed. The slow terms have loadings of their own, as series may share
their level and not their noise. Few residuals are shrunk toward the mean loadings.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.fft import dct
from scipy.special import ndtri, softmax

from farcast.data.panel import Origins, Panel, scattered
from farcast.data.series_table import Columns, SeriesTable
from farcast.distribution.forecast import DECILES, Forecast, interval_ends
from farcast.evaluation.metrics import ratio
from farcast.evaluation.residuals import Residuals
from farcast.evaluation.splits import independent_windows
from farcast.persistence.components import saved_as
from farcast.runtime import batches

PROBABILITIES = tuple(sorted({*DECILES, *interval_ends(95)}))  # of the forecasts that it is fitted to
LARGEST_SCORE = 4  # in standard deviations, so that one spike does not set a correlation
LEAST_LINEAR = 0.3  # of the correlation of normal scores, the least that the values are taken to show
PRIOR_WINDOWS = 2  # what the spectrum that suits no evidence counts for
TILTS = np.linspace(-1.6, 2, 19)
TILT_DEVIATION = 0.4  # among series, before any is seen
TILTED_TERMS = 32  # the faster terms tilt as one
LOADINGS = 128  # the most that a series keeps, for each of the two kinds of term
PRIOR_LOADINGS = 5  # what the mean loadings count for beside those


@saved_as("dependence", "spectrum tilt_shares mean_loadings")
@dataclass(frozen=True, eq=False)
class Dependence:
    """What all series share. The series table holds each one's `tilt` and `loadings`."""

    spectrum: np.ndarray  # for each cosine term; its mean is 1
    tilt_shares: np.ndarray  # of the series, at each of TILTS
    mean_loadings: np.ndarray  # their squares add up to the mean correlation of two series; none for a lone series

    @staticmethod
    def prior(horizon: int) -> "Dependence":
        """Half of each error is new, and half is a level that wanders."""
        wandering = (np.arange(horizon) + 0.7) ** -2.0
        return Dependence(
            0.5 + 0.5 * wandering / wandering.mean(), softmax(-0.5 * (TILTS / TILT_DEVIATION) ** 2), np.zeros((2, 0))
        )

    def tilted(self, tilt: np.ndarray) -> np.ndarray:
        """A spectrum for each tilt. From 0 to -1 it flattens, to that of independent errors; beyond those, it slopes."""
        flatter, terms = tilt.clip(-1, 0)[:, None], np.minimum(1 + np.arange(len(self.spectrum)), TILTED_TERMS)
        spectra = self.spectrum ** (1 + flatter) * terms ** (flatter - tilt[:, None])
        return np.asarray(spectra / spectra.mean(axis=1, keepdims=True))

    def copula(self, panel: Panel, origins: Origins, series: SeriesTable, steps: int, across: bool) -> Columns:
        """For each origin: its spectrum over the first steps; and if `across` series, its loadings and its seed."""
        tilts, kind = np.unique(series.lookup(panel, "tilt", 0.0)[origins.series], return_inverse=True)
        terms = np.arange(len(self.spectrum)) * steps // len(self.spectrum)  # as fast as those of the whole horizon
        found = {"spectrum": np.array([np.bincount(terms, one) for one in self.tilted(tilts)])[kind]}
        if across:
            own = series.lookup(panel, "loadings", 0)[origins.series].astype(float)
            found["loadings"] = own + (1 - np.linalg.norm(own, axis=2, keepdims=True)) * self.mean_loadings
            found["seed"] = pd.util.hash_array(panel.keys.astype(object))[origins.series]
        return found

    def measure(self, residuals: Residuals, forecast: Forecast, last: int) -> Columns:
        """The series table's columns. `forecast` is the calibrated one of those residuals."""
        errors = _Errors.of(residuals, forecast)
        return self._columns(errors, errors.loadings(last))

    def _columns(self, errors: "_Errors", loadings: np.ndarray) -> Columns:
        tilt = TILTS[np.argmin(np.abs(self._posterior(errors) @ TILTS - TILTS[:, None]), axis=0)]
        return {"tilt": tilt, "loadings": loadings[..., : self.mean_loadings.shape[1]].astype(np.float16)}

    def _posterior(self, errors: "_Errors") -> np.ndarray:
        """Series x TILTS, by Whittle's likelihood."""
        spectra = self.tilted(TILTS)
        misfit = len(self.spectrum) * np.log(errors.spectra @ (1 / spectra).T) + np.log(spectra).sum(axis=1)
        return np.asarray(softmax(np.log(self.tilt_shares) - errors.windows[:, None] * misfit / 2, axis=1))


def fit_dependence(residuals: Residuals, forecast: Forecast, last: int) -> tuple[Dependence, Columns]:
    """Also gives the series table's columns. `forecast` is the calibrated one, with its mean and PROBABILITIES."""
    errors, prior = _Errors.of(residuals, forecast), Dependence.prior(residuals.horizon)
    pooled = (errors.windows @ errors.spectra + PRIOR_WINDOWS * prior.spectrum) / (errors.windows.sum() + PRIOR_WINDOWS)
    found = replace(prior, spectrum=pooled / pooled.mean())
    for _ in range(3):  # series may be of several kinds, so the tilts' shares are learned too
        shares = found._posterior(errors).sum(axis=0) + prior.tilt_shares + 1e-3
        found = replace(found, tilt_shares=shares / shares.sum())
    loadings = errors.loadings(last)
    if np.count_nonzero(loadings.any(axis=(1, 2))) > 1:
        found = replace(found, mean_loadings=np.array([_mean_loadings(loadings[:, band]) for band in (0, 1)]))
    return found, found._columns(errors, loadings)


def slow_terms(horizon: int) -> int:
    """How many of the cosine terms count as slow."""
    return max(round(np.sqrt(horizon) / 2), 1)


def _mean_loadings(loadings: np.ndarray) -> np.ndarray:
    lengths, total = np.linalg.norm(loadings, axis=1), loadings.sum(axis=0)
    correlation = ratio(total @ total - lengths @ lengths, lengths.sum() ** 2 - lengths @ lengths)
    return np.nan_to_num(ratio(total, np.sqrt(total @ total)) * np.sqrt(correlation.clip(0, 1)))


@dataclass(frozen=True, eq=False)
class _Errors:
    residuals: Residuals
    scores: np.ndarray  # origins x steps: the errors from the mean, in standard deviations
    spectra: np.ndarray  # series x terms
    windows: np.ndarray  # for each series: the independent, whole windows behind its spectrum

    @staticmethod
    def of(residuals: Residuals, forecast: Forecast) -> "_Errors":
        panel, origins, horizon = residuals.panel, residuals.origins, residuals.horizon
        scores = ratio(residuals.actual - forecast.mean, np.sqrt(forecast.variance)).clip(-LARGEST_SCORE, LARGEST_SCORE)
        whole = origins.position + horizon <= panel.ends[origins.series]
        power = np.zeros((len(panel), horizon))
        np.add.at(power, origins.series[whole], dct(np.nan_to_num(scores[whole]), norm="ortho") ** 2)
        linear = _linear_shares(forecast)
        sums, cells = (
            np.bincount(origins.series, part.sum(axis=1), len(panel))
            for part in (np.nan_to_num(linear), ~np.isnan(linear))
        )
        seen = ratio(power, power.mean(axis=1, keepdims=True))
        # Skewed or sparse values are less correlated than the normal scores behind them.
        spectra = 1 + (seen - 1) / ratio(sums, cells).clip(LEAST_LINEAR, 1)[:, None]
        spectra, usable = (
            np.nan_to_num(np.maximum(spectra, LEAST_LINEAR * seen), nan=1) + 1e-6,
            ~np.isnan(spectra[:, 0]),
        )
        windows = independent_windows(origins[whole], len(panel), np.array([horizon]))[:, 0]
        return _Errors(residuals, scores, spectra / spectra.mean(axis=1, keepdims=True), windows * usable)

    def loadings(self, last: int) -> np.ndarray:
        """Series x 2 x at most LOADINGS: for the slow terms, and for the rest. The squares of each add up to less than 1:
        the fewer the residuals, the more so."""
        horizon, cutoffs = self.residuals.horizon, self.residuals.holdout.cutoffs
        scores, slow = self.residuals.by_cutoff(self.scores, last), slow_terms(horizon)
        terms = dct(np.nan_to_num(scores), norm="ortho")
        windows = np.mean(~np.isnan(scores), axis=2).sum(axis=1, keepdims=True)
        windows *= (
            min((1 + np.ptp(cutoffs) / horizon) / len(cutoffs), 1) if len(cutoffs) else 0
        )  # as far as they do not overlap
        found = np.zeros((len(scores), 2, min(LOADINGS, len(cutoffs) * max(slow, horizon - slow))))
        for band, some in enumerate(np.split(terms, [slow], axis=2)):
            number, some = np.minimum(windows * some.shape[2], LOADINGS), some.reshape(len(some), -1)
            # Any beyond the limit are folded in, with signs that do not go with the terms' own.
            signs = np.where(scattered(np.arange(some.shape[1]) ** 2) < 0.5, 1, -1)
            for part in batches(some.shape[1], LOADINGS):
                found[:, band, : part.stop - part.start] += some[:, part] * signs[part]
            unit = np.nan_to_num(ratio(found[:, band], np.linalg.norm(found[:, band], axis=1, keepdims=True)))
            found[:, band] = unit * np.sqrt(number / (number + PRIOR_LOADINGS))
        return found


def _linear_shares(forecast: Forecast) -> np.ndarray:
    """Origins x steps: the squared correlation between a value and its normal score. NaN if the value is certain."""
    quantiles = np.array([forecast.quantile(probability) for probability in PROBABILITIES])
    scores, quantiles = ndtri(PROBABILITIES), quantiles - quantiles.mean(axis=0)
    return ratio(np.tensordot(scores, quantiles, 1) ** 2, np.sum(quantiles**2, axis=0) * (scores @ scores))
