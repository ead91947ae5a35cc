"""The networks' settings. A new network is a config here, and a module of the same name with a class `Net`."""

from dataclasses import dataclass, replace
from typing import Any

from farcast.data.panel import Panel
from farcast.distribution.forecast import BAND, Forecast, Probabilities
from farcast.errors import FarcastError
from farcast.evaluation.residuals import Holdout
from farcast.memory import check_memory
from farcast.models.base import DEFAULT_CONTEXT, FitContext, FittedModel, registered
from farcast.models.neural.hyperparameters import Hyperparameters


@dataclass(frozen=True)
class Network(Hyperparameters):
    """The base of the networks: how they are fitted. `Hyperparameters` has the settings that they share."""

    def fit(self, panel: Panel, horizon: int, ctx: FitContext = DEFAULT_CONTEXT) -> FittedModel:
        """Train the network, after tuning it if `tune` is set.

        Series that are too short or too flat get seasonal naive, with a note.
        """
        return self.cross_validate(Holdout(panel, horizon), ctx)[0]

    def cross_validate(self, holdout: Holdout, ctx: FitContext) -> tuple[FittedModel, Forecast]:
        """Train one network on the rows before the first fold, forecast every fold, and then train it on all the rows."""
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
        fitted = train(config, panel, horizon, ctx.share(0.9), start=early)
        return replace(fitted, early=early if ctx.sampled else None), out_of_fold


@registered
@dataclass(frozen=True)
class TCN(Network):
    """A temporal convolutional network of causal dilated convolutions (Bai, Kolter and Koltun, 2018).

    Needs the `neural` extra.

    Args:
        lookback: the input window, in steps; by default a few horizons or seasons, as far as the data allows.
        width: the hidden size.
        depth: the residual blocks; by default the fewest whose receptive field spans two horizons.
        dropout: the share of units that are dropped in training.
        loss: "mse", "mae", "huber", "quantile" (the median, with the quantile head) or "frequency".
        scaler: scale each series by its "standard" mean and deviation, or its "robust" median and quartiles.
        window_norm: also centre and scale each window by itself.
        learning_rate: the peak of AdamW's cosine schedule.
        batch_size: the windows in a training step, over all channels.
        max_steps: the most training steps.
        patience: stop after this many checks without a better validation loss. There are 20 checks in `max_steps`.
        validation: the share at the end of each series that decides when to stop.
        uncertainty: the source of its own quantiles: a "quantile" head, MC "dropout", an ensemble of "seeds", or None.
        samples: the dropout passes, or the seeds.
        tune: the Optuna trials over lookback, width, depth, dropout and any heads. Needs the `tune` extra.
        kernel: the positions that one convolution reads.
        patch: the steps in one position; by default a 16th of the horizon, which keeps long horizons cheap.
        blend: mix each step with a ridge regression on the same window, as far as validation favours that.

    Example:
        >>> farcast.forecast("load.csv", 48, model=farcast.TCN(lookback=168))
    """

    name = "tcn"
    uses = ("calendar", "known", "past", "static")
    step_bytes = 500
    width: int = 24
    depth: int | None = None
    learning_rate: float = 2e-3
    kernel: int = 3
    patch: int | None = None
    blend: bool = True

    @property
    def blends_with_ridge(self) -> bool:
        return self.blend


@registered
@dataclass(frozen=True)
class Informer(Network):
    """A transformer with ProbSparse attention, distilling and a generative decoder (Zhou et al., 2021).

    Needs the `neural` extra.

    Args:
        lookback, dropout, loss, scaler, window_norm, learning_rate, batch_size: as for `TCN`.
        max_steps, patience, validation, uncertainty, samples, tune: as for `TCN`.
        width, depth: the hidden size, and the encoder's layers.
        heads: the attention heads. They must divide `width`.
        factor: c in the c ln L keys that are sampled and queries that are kept.
        distil: halve the length between the encoder's layers.
        decoder: "one-pass", or "autoregressive".
        multivariate: read the series as the channels of one input.
        highway: add a linear map of each channel's own window to the decoder's output.
        patch: the steps in one position; by default as many as keep the horizon to 96 positions.

    Example:
        >>> farcast.forecast("load.csv", 48, model=farcast.Informer(heads=2))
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

    Needs the `neural` extra. It reads series together, and uses no covariates. The switches are for ablations.

    Args:
        lookback, dropout, loss, scaler, window_norm, learning_rate, batch_size: as for `TCN`.
        max_steps, patience, validation, uncertainty, samples, tune: as for `TCN`.
        width, depth: the hidden size, and the layers of attention across series.
        heads: the attention heads. They must divide `width`.
        alignment: the gate reads Hilbert descriptors; if off, it is a constant half.
        prior: the prior is learned; if off, it is zero.
        attention_head, linear_head: the two forecasting heads. At least one must be on.
        period: replace prior and gate by a learned template of this fixed period, the paper's baseline.
        prior_rate: the learning rate of the prior or the template, as a multiple of the other weights'.
        activation: a GELU and dropout follow each series' embedding.
        quantile_grid: the quantile head gives seven quantiles, from 2.5% to 97.5%; if off, only the 80% interval.

    Example:
        >>> farcast.forecast("load.csv", 48, model=farcast.AOSNet(width=128))
    """

    name = "aosnet"
    horizons_back = 1
    width: int = 512
    depth: int | None = 1
    loss: str = "frequency"
    max_steps: int = 600
    heads: int = 4
    alignment: bool = True
    prior: bool = True
    attention_head: bool = True
    linear_head: bool = True
    period: int | None = None
    prior_rate: float = 100.0
    activation: bool = True
    quantile_grid: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.attention_head or self.linear_head):
            raise FarcastError("AOSNet needs at least one of its two heads.")

    @property
    def across_series(self) -> bool:
        return True

    @property
    def probabilities(self) -> Probabilities:
        has_grid = self.quantile_grid and self.uncertainty not in ("seeds", "dropout")
        return (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975) if has_grid else BAND


@registered
@dataclass(frozen=True)
class NHITS(Network):
    """Stacked blocks that pool their input and interpolate their output at different rates (Challu et al., 2023).

    Needs the `neural` extra. It uses no covariates.

    Args:
        lookback, dropout, loss, scaler, window_norm, learning_rate, batch_size: as for `TCN`.
        max_steps, patience, validation, uncertainty, samples, tune: as for `TCN`.
        width, depth: the size and the number of the hidden layers in each of its three blocks.

    Example:
        >>> farcast.forecast("load.csv", 48, model=farcast.NHITS(loss="mae"))
    """

    name = "nhits"

    def memory(self, horizon: int) -> int:
        """The bytes that training needs: each block interpolates with a matrix of knots x steps."""
        return 10 * horizon**2


@registered
@dataclass(frozen=True)
class KAN(Network):
    """A Kolmogorov-Arnold network, whose edges are learned cubic B-splines (Liu et al., 2024).

    Needs the `neural` extra. It uses no covariates.

    Args:
        lookback, dropout, loss, scaler, window_norm, learning_rate, batch_size: as for `TCN`.
        max_steps, patience, validation, uncertainty, samples, tune: as for `TCN`.
        width, depth: the hidden size, and the number of layers.
        grid: the intervals of each spline.

    Example:
        >>> farcast.forecast("load.csv", 48, model=farcast.KAN(grid=8))
    """

    name = "kan"
    width: int = 64
    grid: int = 5
