"""A fitted network as plain arrays, which any device can load."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.data.series_table import SeriesTable
from farcast.distribution.forecast import Forecast
from farcast.errors import FarcastError, some
from farcast.models.base import FITTED_STATE, FittedModel
from farcast.models.neural.hyperparameters import Hyperparameters
from farcast.models.neural.inputs import Inputs, scales, training_ends
from farcast.persistence.components import saved_as

if TYPE_CHECKING:
    from farcast.models.neural.inference import Predictor


@saved_as("network.fitted", f"{FITTED_STATE} config inputs weights seed loss")
@dataclass(frozen=True, eq=False)
class FittedNetwork(FittedModel):
    config: Hyperparameters
    inputs: Inputs
    weights: tuple[dict[str, np.ndarray], ...]  # one set for each seed
    seed: int
    loss: float  # the best on the validation tail

    @cached_property
    def predictor(self) -> "Predictor":
        self.config.check_installed()
        from farcast.models.neural.inference import Predictor

        return Predictor(self.config, self.inputs, self.series, self.weights, self.seed)

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        return self.predictor.forecast(panel, origins)

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        groups, keys = self.inputs.channel_groups, self.series.keys
        given = np.isin(groups, panel.match(keys)) & (groups >= 0)
        absent = groups[given.any(axis=1, keepdims=True) & ~given & (groups >= 0)]
        names = some(key.replace("\x1f", "/") for key in keys[absent])
        return [f"{self.config.name} reads series together, and masked the absent {names}"] if len(absent) else []

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "predictor"}

    @property
    def multivariate(self) -> bool:
        return bool(self.inputs.channel_groups.shape[1] > 1)

    def measure(self, panel: Panel) -> SeriesTable:
        return scales(self.config, panel.until(training_ends(panel, self.horizon, self.config.validation)))

    @property
    def prior(self) -> np.ndarray:
        """AOSNet's learned prior: series x lookback, in the units of a normalised window."""
        if self.config.name != "aosnet":
            raise FarcastError("Only AOSNet has a prior and a gate.")
        return np.broadcast_to(self.weights[0]["net.prior"], (len(self.series.keys), self.inputs.lookback))

    def gate(self, panel: Panel, origins: Origins) -> np.ndarray:
        """AOSNet's gate: origins x lookback, from 0 (keep the input) to 1 (take the prior)."""
        return self.predictor.gate(panel, origins, self.prior.shape[1])
