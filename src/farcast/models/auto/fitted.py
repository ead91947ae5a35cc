"""A fitted `auto`: base forecasts, moved by the mix and the trees, and stretched."""

from dataclasses import dataclass, replace

import numpy as np

from farcast.data.panel import Origins, Panel
from farcast.distribution.forecast import Forecast
from farcast.distribution.recalibration import stretched
from farcast.evaluation.metrics import ratio
from farcast.models.auto.base_models import BaseModels
from farcast.models.auto.caveats import caveats
from farcast.models.auto.correction import Correction
from farcast.models.auto.features import Features
from farcast.models.auto.mix import Mix
from farcast.models.base import FITTED_STATE, FittedModel
from farcast.models.ensemble import Leaderboard
from farcast.models.slow_sellers import slow_sellers
from farcast.persistence.components import saved_as
from farcast.runtime import batches, single_blas

BATCH_CELLS = 250_000  # origins x steps


@saved_as("auto.fitted", f"{FITTED_STATE} base names mix features correction stretch leaderboard")
@dataclass(frozen=True, eq=False)
class FittedAuto(FittedModel):
    base: BaseModels
    names: tuple[str, ...]  # of the members
    mix: Mix
    features: Features | None  # None without trees
    correction: Correction
    stretch: np.ndarray  # probabilities x steps
    leaderboard: Leaderboard

    @property
    def weights(self) -> np.ndarray:
        return self.mix.weights

    @property
    def padded(self) -> int:
        return max(member.padded for member in (self.base.network, *self.base.others))

    def predict(self, panel: Panel, origins: Origins) -> Forecast:
        def forecast(part: slice) -> Forecast:
            base = self.base.forecasts(panel, origins[part])
            raw = self.correction.raw(self.features.of(base)[1] if self.features else np.zeros(0), base.unit.shape)
            found = self.corrected(base.network, base.unit, base.leans, raw)
            return stretched(
                found.with_mean_at(slow_sellers(panel, origins[part], base.network)), self.stretch[:, None]
            )

        parts = batches(len(origins), BATCH_CELLS // self.horizon)
        return Forecast.join([forecast(part) for part in parts], self.horizon)

    def corrected(self, network: Forecast, unit: np.ndarray, leans: np.ndarray, raw: np.ndarray) -> Forecast:
        """The network's forecast, moved by the mix and the trees, and as wide as the trees say. `raw` is theirs."""
        (location, scale), median = self.correction.trust, network.quantile(0.5)
        above = (np.array(network.probabilities) > 0.5).astype(int)
        move = (self.mix(leans) + location * raw[0]) * unit
        quantiles = median + (network.quantiles - median) * np.exp(scale * raw[1:])[above]
        # A higher mean of sparse demand is more sales on some days, and not a little on each of the days without any.
        shares = np.clip(np.nan_to_num(ratio(quantiles, network.point), nan=1), 0, 1) if self.base.network.sparse else 1
        assert network.mean is not None
        return Forecast(network.point + move, network.probabilities, quantiles + shares * move, network.mean + move)

    @single_blas()
    def refitted(self, panel: Panel) -> "FittedAuto":
        base = self.base.refitted(panel)
        return replace(self, base=base, context=max(self.context, base.context))

    def caveats(self, panel: Panel, origins: Origins) -> list[str]:
        return caveats(self.base, panel, origins)
