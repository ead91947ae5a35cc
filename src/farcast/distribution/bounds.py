"""The floor under forecasts and their bounds."""

import numpy as np

from farcast.data.panel import Origins, Panel


def went_negative(panel: Panel, origins: Origins) -> np.ndarray:
    return np.asarray(
        np.minimum(origins.position, panel.lengths[origins.series]) > panel.first_negative[origins.series]
    )


def floors(panel: Panel, origins: Origins, floor: float | str | None, negative_keys: np.ndarray) -> np.ndarray:
    """Under "auto", 0 for a series that has never been negative: in this panel, or among the keys from training."""
    if floor != "auto":
        return np.full((len(origins), 1), -np.inf if floor is None else float(floor))
    negative = went_negative(panel, origins) | (panel.match(negative_keys) >= 0)[origins.series]
    return np.where(negative, -np.inf, 0.0)[:, None]
