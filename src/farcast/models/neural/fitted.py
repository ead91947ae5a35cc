"""A trained network as plain arrays, which any device can load."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.errors import FarcastError, some
from farcast.models.base import FITTED_STATE, FittedModel
from farcast.models.encoder import Encoder
from farcast.models.neural.configs import AOSNet, Network
from farcast.persistence.components import saved_as


@saved_as("network.inputs", "lookback horizon channel_groups series_rows cycles known past static")
@dataclass(frozen=True, eq=False)
class Inputs:
    """How a panel becomes a network's input: fixed at training, and the same ever after."""

    lookback: int
    horizon: int
    channel_groups: (
        np.ndarray
    )  # groups x channels: the series that are read together, padded with -1; none for a sample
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


def scales(config: Network, training: Panel) -> SeriesTable:
    """Each series' `centre` and `scale`. A flat series has a scale of 0."""
    centre, scale = training.standard[0], training.deviation
    if config.scaler == "robust":
        rows = pd.Series(training.values[training.observed]).groupby(training.row_series[training.observed])
        low, centre, high = (rows.quantile(q).to_numpy() for q in (0.25, 0.5, 0.75))
        scale = np.maximum((high - low) / 1.349, 0.2 * scale)  # the quartiles of sparse data coincide
    return SeriesTable(training.keys, {"centre": centre, "scale": scale})


@saved_as("network.fitted", f"{FITTED_STATE} config inputs weights seed loss")
@dataclass(frozen=True, eq=False)
class FittedNetwork(FittedModel):
    config: Network
    inputs: Inputs
    weights: tuple[dict[str, np.ndarray], ...]  # one set for each seed
    seed: int
    loss: float  # the best on the validation tail

    @cached_property
    def modules(self) -> Any:
        self.config.check_installed()
        from farcast.models.neural.inference import restore

        return restore(self)

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        modules = self.modules
        from farcast.models.neural.inference import forecast

        return forecast(self, modules, panel, origins)

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        groups, keys = self.inputs.channel_groups, self.series.keys
        given = np.isin(groups, panel.match(keys)) & (groups >= 0)
        absent = groups[given.any(axis=1, keepdims=True) & ~given & (groups >= 0)]
        names = some(key.replace("\x1f", "/") for key in keys[absent])
        return [f"{self.config.name} reads series together, and masked the absent {names}"] * bool(len(absent))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "modules"}

    @property
    def multivariate(self) -> bool:
        return bool(self.inputs.channel_groups.shape[1] > 1)

    def measure(self, panel: Panel) -> SeriesTable:
        return scales(self.config, panel.until(training_ends(panel, self.horizon, self.config.validation)))

    @property
    def prior(self) -> np.ndarray:
        """AOSNet's learned prior: series x lookback, in the units of a normalised window."""
        if not isinstance(self.config, AOSNet):
            raise FarcastError("Only AOSNet has a prior and a gate.")
        return np.broadcast_to(self.weights[0]["net.prior"], (len(self.series.keys), self.inputs.lookback))

    def gate(self, panel: Panel, origins: Origins) -> np.ndarray:
        """AOSNet's gate: origins x lookback, from 0 (keep the input) to 1 (take the prior)."""
        from farcast.models.neural.inference import per_origin

        module, width = self.modules[0], self.prior.shape[1]

        def read(batch: Any) -> list[Any]:
            return [module.net.align(module.normalised(batch)[0])[1]]

        return per_origin(self, panel, origins, read, width)[0][0]
