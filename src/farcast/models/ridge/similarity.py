"""Which series are alike, by their spectra."""

import numpy as np

from farcast.data.panel import Panel


def spectra(panel: Panel, length: int) -> np.ndarray:
    """Each series' spectrum in a few bands, on a log scale: series that are close in it want the same weights."""
    x = panel.history(panel.latest, int(np.clip(length, 2, 2048)))
    power = np.abs(np.fft.rfft((x - x.mean(axis=1, keepdims=True)) / panel.standard[1][:, None]))[:, 1:] ** 2
    bands = np.unique(np.geomspace(1, power.shape[1], 16).astype(int) - 1)
    share = np.add.reduceat(power, bands, axis=1) / (power.sum(axis=1, keepdims=True) + 1e-12)
    return np.log(share + 1e-4)


def groups(panel: Panel, size: int) -> list[np.ndarray]:
    """Groups of about `size` similar series: halve along the direction in which they differ most, and repeat."""
    if size == 1 or size >= len(panel):
        return np.array_split(np.arange(len(panel)), -(-len(panel) // size))
    features = spectra(panel, int(np.median(panel.ends)))

    def halve(series: np.ndarray) -> list[np.ndarray]:
        if len(series) <= size:
            return [np.sort(series)]
        centred = features[series] - features[series].mean(axis=0)
        direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        order = series[np.argsort(np.round(centred @ direction * np.sign(direction.sum()), 6), kind="stable")]
        cut = size * (-(-len(series) // size) // 2)
        return halve(order[:cut]) + halve(order[cut:])

    return halve(np.arange(len(panel)))
