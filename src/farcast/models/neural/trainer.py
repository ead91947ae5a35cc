"""The one training loop."""

import math
import time
from dataclasses import replace

import numpy as np
import torch

from farcast.data import gaps
from farcast.data.panel import Origins, Panel
from farcast.errors import FarcastError
from farcast.models.base import FitContext, FittedModel
from farcast.models.naive import FittedNaive
from farcast.models.neural.fitted import FittedNetwork
from farcast.models.neural.hyperparameters import Hyperparameters
from farcast.models.neural.inputs import Inputs, describe, scales, training_ends
from farcast.models.neural.linear_blend import fit_linear_blend
from farcast.models.neural.losses import point_loss, quantile_loss
from farcast.models.neural.settings import device, exact, has_bfloat16, threads_at_most, torch_defaults
from farcast.models.neural.windows import Windows
from farcast.models.neural.wrapper import Wrapper
from farcast.runtime import batches, cores, track

CHECKS = 20  # of the validation loss, over `max_steps`
VALIDATION_WINDOWS = 3000
RIDGE_WINDOWS = 8000
CONTINUED = 0.4  # the share of the steps and of the learning rate for a warm start
MIXED_PRECISION = 1 << 24  # window x width x batch from which bfloat16 pays on a GPU


@torch_defaults()
def train(
    config: Hyperparameters,
    panel: Panel,
    horizon: int,
    ctx: FitContext,
    final_ends: np.ndarray | None = None,
    start: FittedModel | None = None,
) -> FittedModel:
    """Fit a network, stopping early on the end of each series. Data that is too short or flat gets seasonal naive.

    `final_ends` are the lengths that size the window, if more rows are to come. `start` gives the initial weights.
    """
    cut = training_ends(panel, horizon, config.validation)
    training, where = panel.until(cut), device()
    room = int(np.quantile(panel.ends if final_ends is None else final_ends, 0.75)) // 2
    earlier = start if isinstance(start, FittedNetwork) else None
    lookback = config.lookback or max(min(config.window(horizon, panel.seasons), room), 4)
    inputs = describe(config, panel, training, horizon, lookback, ctx.sampled)
    if earlier and _widths(inputs, config) != _widths(earlier.inputs, config):
        earlier = None  # a covariate began to vary late, or a series began late, so the weights have another shape
    inputs = replace(inputs, cycles=earlier.inputs.cycles) if earlier else inputs
    table = scales(config, training)
    windows, varies = Windows(panel, inputs, table, where), table["scale"] > 0

    begin, stop = gaps.stretches(training.observed, training.offsets, panel.season)
    series = np.searchsorted(training.offsets, begin, "right") - 1
    skipped = np.clip((stop - begin) // 4, 1, lookback)  # a short series is padded, but a long one need not be
    runs = series, begin - training.offsets[series] + skipped, (stop - begin - skipped) * varies[series]
    channels = inputs.channel_groups.shape[1]
    held = Origins.sample(
        np.arange(len(panel)), cut, (panel.ends - cut) * varies, max(VALIDATION_WINDOWS // channels, 50)
    )
    if runs[2].sum() < 8 or not len(held):
        note = f"the series are too short or too flat to train {config.name}: used seasonal naive"
        return FittedNaive(horizon, panel.season, notes=(note,))

    weights, losses = [], []
    members = config.samples if config.uncertainty == "seeds" else 1
    for member in range(members):
        seed = ctx.seed * 1009 + member
        module = Wrapper.seeded(config, inputs, seed)
        if earlier:
            module.load_state_dict({name: torch.tensor(array) for name, array in earlier.weights[member].items()})
        if config.blends_with_ridge:
            module.set_blend()
        own = replace(ctx.share(1 / (members - member)), seed=seed)
        # Rounding depends on the number of threads, and training magnifies it, so one thread keeps a fit repeatable.
        # A fit under a time limit is not repeatable anyway, so it takes all the cores.
        with exact(), threads_at_most(cores() if ctx.limited else 1):
            losses.append(_descend(module.to(where), windows, runs, cut, held, own, bool(earlier)))
            if config.blends_with_ridge:
                fit_linear_blend(module, windows, Origins.sample(*runs, RIDGE_WINDOWS), cut, held)
        weights.append({name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()})
    context, loss = max(lookback, panel.season), float(np.mean(losses))
    return FittedNetwork(horizon, context, config, inputs, tuple(weights), ctx.seed, loss, series=table)


def _widths(inputs: Inputs, config: Hyperparameters) -> tuple[int, ...]:
    return len(inputs.known), len(inputs.past), len(inputs.static), inputs.series_rows if config.across_series else 1


@torch.no_grad()
def _validate(module: Wrapper, windows: Windows, held: Origins, size: int) -> float:
    module.eval()
    total = number = 0.0
    for part in batches(len(held), size):
        batch = windows.gather(held[part], windows.panel.ends)[0]
        assert batch.target is not None and batch.scored is not None
        total += float(point_loss(module.config.loss, batch.target - module(batch)[0], batch.scored))
        number += float(batch.scored.sum())
    module.train()
    return total / max(number, 1)


def _descend(
    module: Wrapper,
    windows: Windows,
    runs: tuple[np.ndarray, ...],
    cut: np.ndarray,
    held: Origins,
    ctx: FitContext,
    continued: bool,
) -> float:
    """AdamW on a cosine schedule. Leaves the module with the weights that did best on `held`, and gives that loss."""
    config, where = module.config, windows.device
    share = CONTINUED if continued else 1.0
    steps = math.ceil(config.max_steps * share)
    size = max(config.batch_size // max(windows.groups.shape[1], config.least_channels), min(8, config.batch_size))
    optimiser = torch.optim.AdamW(module.parameter_groups(), weight_decay=0.01, fused=where.type != "mps")
    rng = np.random.default_rng([ctx.seed, continued])
    module.draw_from(torch.Generator(where).manual_seed(ctx.seed))
    series, first, count = runs
    stops = np.cumsum(count)
    mixed = has_bfloat16(where) and windows.inputs.lookback * config.width * size >= MIXED_PRECISION

    def snapshot() -> dict[str, torch.Tensor]:
        return {name: tensor.clone() for name, tensor in module.state_dict().items()}

    best, best_weights = (_validate(module, windows, held, size), snapshot()) if continued else (math.inf, None)
    started, allowed, checks, stale = time.monotonic(), max(ctx.seconds_left, 1e-9), 0, 0
    for step in track(range(1, steps + 1), f"{config.name}: training", steps):
        # Under a time limit the schedule follows the clock, so that it still comes to its end.
        progress = min(max((step - 1) / steps, (time.monotonic() - started) / allowed), 1)
        rate = config.learning_rate * share * min(step / 20, 1) * (1 + math.cos(math.pi * progress)) / 2
        for group in optimiser.param_groups:
            group["lr"] = rate * group["multiple"]
        drawn = rng.integers(stops[-1], size=size)
        which = np.searchsorted(stops, drawn, "right")
        batch = windows.gather(Origins(series[which], first[which] + drawn - (stops - count)[which]), cut)[0]
        assert batch.target is not None and batch.scored is not None
        with torch.autocast("cuda", torch.bfloat16) if mixed else torch.enable_grad():
            forecast, offsets = module(batch)
        error = batch.target - forecast
        loss = point_loss(config.loss, error, batch.scored)
        if offsets is not None:
            error = error if config.loss == "quantile" else error.detach()
            loss = loss + quantile_loss(error, offsets, config.probabilities, batch.scored)
        optimiser.zero_grad()
        (loss / batch.scored.sum().clamp(min=1)).backward()
        torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0, foreach=where.type != "mps")
        optimiser.step()

        last = step == steps or ctx.expired
        if last or (progress * CHECKS * share >= checks + 1 and step >= 10 * (checks + 1)):
            checks, found = checks + 1, _validate(module, windows, held, size)
            best, best_weights, stale = (found, snapshot(), 0) if found < best else (best, best_weights, stale + 1)
            if last or stale >= config.patience or not math.isfinite(found):
                break
    if best_weights is None or not math.isfinite(best):
        raise FarcastError(
            f"Training {config.name} gave a loss that is not finite. Lower its learning rate, or check the data for extremes."
        )
    module.load_state_dict(best_weights)
    return best
