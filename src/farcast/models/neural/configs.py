"""The networks' settings. A new network is a config here, and a module of the same name with a class `Net`."""

from dataclasses import dataclass
from typing import Any

from farcast.data.panel import Panel
from farcast.distribution.forecast import Forecast
from farcast.errors import FarcastError
from farcast.evaluation.residuals import Holdout
from farcast.memory import check_memory
from farcast.models.base import DEFAULT_CONTEXT, FitContext, FittedModel, registered
from farcast.models.neural.hyperparameters import Hyperparameters


@dataclass(frozen=True)
class Network(Hyperparameters):
    """How any network is fitted. `Hyperparameters` has the settings that they share."""

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        return self.cross_validate(Holdout(panel, horizon), ctx)[0]

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        """One network, trained on the rows before the first fold, forecasts every fold. It then learns the rest."""
        panel, horizon, folds = holdout.panel, holdout.horizon, holdout.folds
        self.check_installed()
        check_memory(self.memory(horizon), f"{self.name} with a horizon of {horizon:,} steps")
        from farcast.models.neural.trainer import train
        from farcast.models.neural.tuning import tuned

        config: Any = tuned(self, panel, horizon, ctx.share(0.6)) if self.tune else self
        if not folds:
            return train(config, panel, horizon, ctx), Forecast.join([], horizon)
        early = train(config, panel.until(folds[0].ends), horizon, ctx.share(0.55), panel.ends)
        out_of_fold = Forecast.join([early.predict(panel, fold.origins) for fold in folds], horizon)
        return train(config, panel, horizon, ctx.share(0.9), start=early), out_of_fold


@registered
@dataclass(frozen=True)
class TCN(Network):
    """Causal dilated convolutions (Bai, Kolter and Koltun, 2018).

    patch: the steps in one position; by default a 16th of the horizon, which keeps long horizons cheap.
    depth: the residual blocks; by default the fewest whose receptive field spans two horizons.
    """

    name = "tcn"
    uses = ("calendar", "known", "past", "static")
    step_bytes = 500
    width: int = 24
    depth: int | None = None
    learning_rate: float = 2e-3
    kernel: int = 3
    patch: int | None = None


@registered
@dataclass(frozen=True)
class Informer(Network):
    """ProbSparse attention, distilling and a generative decoder (Zhou et al., 2021).

    factor: c in the c ln L keys that are sampled and queries that are kept.
    decoder: "one-pass", or "autoregressive".
    multivariate: read the series as the channels of one input.
    highway: add a linear map of each channel's own window to the decoder's output.
    patch: the steps in one position; by default as many as keep the horizon to 96 positions.
    """

    name = "informer"
    uses = ("calendar", "known", "past", "static")
    horizons_back = 2
    least_channels = 4  # its cost is by the window, whatever the channels
    width: int = 48
    batch_size: int = 128
    heads: int = 4
    factor: float = 3.0
    distil: bool = True
    decoder: str = "one-pass"
    multivariate: bool = True
    highway: bool = True
    patch: int | None = None

    @property
    def across_series(self) -> bool:
        return self.multivariate


@registered
@dataclass(frozen=True)
class AOSNet(Network):
    """Alignment of local oscillatory state with a learned prior (Song et al., arXiv 2606.06010).

    The switches are ablations. alignment: the gate reads Hilbert descriptors; if off, it is a constant half.
    prior: the prior is learned; if off, it is zero. attention_head, linear_head: the two heads.
    period: replace prior and gate by a learned template of this fixed period, which the paper compares itself with.
    """

    name = "aosnet"
    horizons_back = 1
    width: int = 512
    depth: int | None = 1
    dropout: float = 0.4
    loss: str = "frequency"
    learning_rate: float = 3e-3
    max_steps: int = 600
    heads: int = 4
    alignment: bool = True
    prior: bool = True
    attention_head: bool = True
    linear_head: bool = True
    period: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.attention_head or self.linear_head):
            raise FarcastError("AOSNet needs at least one of its two heads.")

    @property
    def across_series(self) -> bool:
        return True


@registered
@dataclass(frozen=True)
class NHITS(Network):
    """Stacked blocks that pool their input and interpolate their output at different rates (Challu et al., 2023)."""

    name = "nhits"

    def memory(self, horizon: int) -> int:
        return 10 * horizon**2  # each block interpolates with a matrix of knots x steps


@registered
@dataclass(frozen=True)
class KAN(Network):
    """Layers whose edges are learned cubic B-splines (Liu et al., 2024). grid: the spline's intervals."""

    name = "kan"
    width: int = 64
    grid: int = 5
