"""The networks' settings. A new network is a config here, and a module of the same name with a class `Net`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from farcast.data.panel import Panel
from farcast.distribution.forecast import Forecast
from farcast.errors import FarcastError, require
from farcast.evaluation.residuals import Holdout
from farcast.memory import check_memory
from farcast.models.base import DEFAULT_CONTEXT, FitContext, FittedModel, ModelConfig, registered

CHOICES = {
    "loss": ("mse", "mae", "huber", "quantile", "frequency"),
    "scaler": ("standard", "robust"),
    "uncertainty": ("quantile", "dropout", "seeds", None),
    "decoder": ("one-pass", "autoregressive"),
}
POSITIVE = ("lookback", "width", "depth", "heads", "learning_rate", "batch_size", "max_steps", "patience", "samples", "kernel", "patch", "factor", "grid")  # fmt: skip


@dataclass(frozen=True)
class Network(ModelConfig):
    """What all networks share.

    lookback: the window; by default a few horizons or seasons, as far as the data allows.
    loss: "mse", "mae", "huber", "quantile" (the median, with the quantile head) or "frequency".
    scaler: each series is scaled by its "standard" mean and deviation, or its "robust" median and quartiles.
    window_norm: also centre and scale each window by itself.
    batch_size: the windows in a step, over all channels.
    patience: stop after this many checks without a better validation loss. There are 20 checks in `max_steps`.
    validation: the share at the end of each series that decides when to stop.
    uncertainty: the spread comes from a "quantile" head, MC "dropout", or an ensemble of "seeds".
    samples: the dropout passes, or the seeds.
    tune: Optuna trials over window, width, depth, heads and dropout.
    """

    lookback: int | None = None
    width: int = 256
    depth: int | None = 2
    dropout: float = 0.1
    loss: str = "huber"
    scaler: str = "standard"
    window_norm: bool = True
    learning_rate: float = 1e-3
    batch_size: int = 256
    max_steps: int = 1000
    patience: int = 4
    validation: float = 0.15
    uncertainty: str | None = "quantile"
    samples: int = 5
    tune: int = 0

    cost = 2
    horizons_back: ClassVar[int] = 3  # the default window, in horizons
    step_bytes: ClassVar[int] = 250  # training's peak for each window and step: measured at 10,000 steps
    least_channels: ClassVar[int] = 1  # what a window counts for in `batch_size`, if it has fewer

    def __post_init__(self) -> None:
        given, kind = vars(self), type(self).__name__
        for name, choices in CHOICES.items():
            if name in given and given[name] not in choices:
                raise FarcastError(f"{kind}'s {name} is one of {', '.join(map(str, choices))}, not {given[name]!r}.")
        for name in POSITIVE:
            if given.get(name) is not None and not given[name] > 0:
                raise FarcastError(f"{kind}'s {name} must be above 0, not {given[name]!r}.")
        if not (0 <= self.dropout < 1 and 0 < self.validation < 1 and self.tune >= 0):
            raise FarcastError(f"{kind}'s dropout and validation are shares under 1, and tune is 0 or more.")
        if self.width % given.get("heads", 1):
            raise FarcastError(f"{kind}'s width, {self.width}, must be a multiple of its {given['heads']} heads.")
        if self.uncertainty in ("dropout", "seeds") and (
            self.samples < 2 or not (self.dropout or self.uncertainty == "seeds")
        ):
            raise FarcastError(
                f"A spread from {self.uncertainty} needs 2 or more samples, and MC dropout a dropout above 0."
            )

    @property
    def across_series(self) -> bool:
        return False

    @property
    def has_quantile_head(self) -> bool:
        return "quantile" in (self.uncertainty, self.loss)

    @property
    def sample_values(self) -> float:
        return 5 * super().sample_values  # windows are gathered a batch at a time, so more rows cost little

    def window(self, horizon: int, season: int) -> int:
        return max(min(self.horizons_back * horizon, max(horizon, 1024)), min(4 * season, 1024), 12)

    def memory(self, horizon: int) -> int:
        """About the bytes that training needs, where the horizon is long enough to matter."""
        return self.step_bytes * self.batch_size * horizon

    def check_installed(self) -> None:
        require("torch", "neural", f"The model {self.name}")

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
    period: replace prior and gate by a learned template of this fixed period, the rival that the paper names.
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
