"""Sample paths: normal scores with the dependence of `dependence.py`, turned into values by each step's quantiles."""

import numpy as np
from scipy.fft import dct, idct
from scipy.special import ndtri

from farcast.distribution.bounds import whole
from farcast.distribution.dependence import slow_terms
from farcast.distribution.joint import JointForecast
from farcast.runtime import batches

BATCH_VALUES = 1_000_000


def sample_paths(joint: JointForecast, number: int, seed: int) -> np.ndarray:
    """Origins x paths x steps. A series' paths depend on the seed and on its own forecast, and on no other's."""
    loadings, horizon = joint.copula["loadings"], joint.horizon
    found = np.empty((len(joint), number, horizon))
    for place, own_seed in enumerate(joint.copula["seed"].tolist()):
        np.random.default_rng([seed, own_seed]).standard_normal(out=found[place])
    shared, slow = np.random.default_rng(seed), slow_terms(horizon)
    bands = [(slice(slow), loadings[:, 0]), (slice(slow, None), loadings[:, 1])]
    for paths in batches(number, BATCH_VALUES // (horizon * loadings.shape[2] + 1)):
        factors = shared.standard_normal((paths.stop - paths.start, horizon, loadings.shape[2]), np.float32)
        for terms, own in bands:
            found[:, paths, terms] *= np.sqrt(np.maximum(1 - np.sum(own**2, axis=1), 0))[:, None, None]
            found[:, paths, terms] += np.tensordot(own, factors[:, terms], (1, 2))
    for rows in batches(len(joint), BATCH_VALUES // (number * horizon)):
        found[rows] = values_at(joint[rows], _over_steps(found[rows], joint.copula["spectrum"][rows]))
    return found


def even_scores(spectrum: np.ndarray, number: int) -> np.ndarray:
    """Paths x steps normal scores with this spectrum, for one series' totals and peaks. Each cosine term and each step
    covers its distribution evenly (a Latin hypercube), so few paths are enough, and the seed does not matter."""
    even = ndtri((np.arange(number) + 0.5) / number)
    terms = np.random.default_rng(0).permuted(np.repeat(even[None], len(spectrum), axis=0), axis=1)
    scores = _over_steps(terms.T[None], spectrum[None])[0]
    np.put_along_axis(scores, np.argsort(scores, axis=0), even[:, None], axis=0)
    return scores


def _over_steps(terms: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """From independent cosine terms (origins x paths x terms) to standard normal scores by step."""
    return np.asarray(idct(terms * np.sqrt(spectra)[:, None], norm="ortho") / np.sqrt(step_variances(spectra))[:, None])


def step_variances(spectra: np.ndarray) -> np.ndarray:
    """Of the inverse transform of independent terms. A squared cosine is a constant and a cosine twice as fast."""
    horizon = spectra.shape[1]
    doubled = np.zeros((len(spectra), 2 * horizon))
    doubled[:, 2::2] = spectra[:, 1:]
    folded = doubled[:, :horizon] - np.c_[doubled[:, :1], doubled[:, :horizon:-1]]
    return np.asarray(spectra.mean(axis=1, keepdims=True) + dct(folded, type=3) / (2 * horizon))


def values_at(joint: JointForecast, scores: np.ndarray) -> np.ndarray:
    """Origins x paths x steps, from scores of that shape, or from paths x steps that serve every origin."""
    forecast, horizon = joint.forecast, joint.horizon
    assert forecast.quantiles is not None
    knots = ndtri(forecast.probabilities)
    place = np.interp(scores, knots, np.arange(len(knots)))
    below = np.minimum(place.astype(np.intp), len(knots) - 2)
    cell = below * horizon + np.arange(horizon)
    quantiles = np.moveaxis(forecast.quantiles, 0, 1).reshape(len(joint), -1)
    rises = quantiles[:, horizon:] - quantiles[:, :-horizon]

    def at(table: np.ndarray) -> np.ndarray:
        return table.take(cell, axis=1) if cell.ndim == 2 else table[np.arange(len(joint))[:, None, None], cell]

    values = at(quantiles) + (place - below) * at(rises)
    return whole(values, joint.counts[:, None, None], joint.floor[:, None], joint.cap[:, None])
