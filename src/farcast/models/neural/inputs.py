"""What training fixes about a network's input: its window, its channel groups, its encodings and its scales."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from farcast.data.panel import Panel
from farcast.data.series_table import SeriesTable
from farcast.data.time.calendar import phases
from farcast.models.encoder import Encoder
from farcast.models.neural.hyperparameters import Hyperparameters
from farcast.persistence.components import saved_as

MAX_CHANNELS = 32  # the most series that a multivariate network reads together


@saved_as("network.inputs", "lookback horizon channel_groups series_rows cycles known past static")
@dataclass(frozen=True, eq=False)
class Inputs:
    """How a panel becomes a network's input: fixed at training, and the same ever after."""

    lookback: int
    horizon: int
    channel_groups: np.ndarray  # groups x channels: series that are read together, padded with -1. A sample has none.
    series_rows: int  # of the weights that are learned for each series. For a sample, all series share one row.
    cycles: tuple[str, ...]
    known: Encoder
    past: Encoder
    static: Encoder

    @property
    def ahead(self) -> int:
        """The features that are known for every step, the future's too."""
        return 2 * len(self.cycles) + len(self.known)


def training_ends(panel: Panel, horizon: int, share: float) -> np.ndarray:
    """Each series' rows before its validation tail."""
    tail = np.maximum(np.round(share * panel.ends), np.minimum(horizon, panel.ends // 4))
    return np.maximum(panel.ends - tail.astype(np.int64), 1)


def scales(config: Hyperparameters, training: Panel) -> SeriesTable:
    """Each series' `centre` and `scale`. A flat series has a scale of 0."""
    centre, scale = training.standard[0], training.deviation
    if config.scaler == "robust":
        rows = pd.Series(training.values[training.observed]).groupby(training.row_series[training.observed])
        low, centre, high = (rows.quantile(q).to_numpy() for q in (0.25, 0.5, 0.75))
        scale = np.maximum((high - low) / 1.349, 0.2 * scale)  # the quartiles of sparse data coincide
    return SeriesTable(training.keys, {"centre": centre, "scale": scale})


def describe(
    config: Hyperparameters, panel: Panel, training: Panel, horizon: int, lookback: int, sampled: bool = False
) -> Inputs:
    """The encodings come from the `training` rows alone."""
    groups = np.arange(0 if sampled else len(panel))[:, None]
    if config.across_series and not sampled:
        end = pd.Series(panel.starts + panel.ends)
        place = end.groupby(end).cumcount().to_numpy()
        group = pd.factorize(end.rank(method="dense").to_numpy() * len(panel) + place // MAX_CHANNELS)[0]
        groups = np.full((group.max() + 1, min(place.max() + 1, MAX_CHANNELS)), -1)
        groups[group, place % MAX_CHANNELS] = np.arange(len(panel))
    cycles = phases(panel.axis, np.zeros(1, np.int64), panel.seasons) if "calendar" in config.uses else {}
    # With under three years of history, the network would use the time of year to memorise rows.
    years = np.median(panel.ends) / (panel.axis.year or 1)
    encoders = (Encoder.of(training, role if role in config.uses else None) for role in ("known", "past", "static"))
    kept = tuple(name for name in cycles if name != "time of year" or years >= 3)
    return Inputs(lookback, horizon, groups, 1 if sampled else len(panel), kept, *encoders)
