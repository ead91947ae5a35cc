"""Train the network of `zero-shot` on generated series: `python -m pretraining.train`.

Each round adds fresh examples to a pool, and passes over the pool once. A round's examples and order follow from the
seed and its number alone, so a run that is stopped goes on from its checkpoint to the same weights.
"""

import argparse
import multiprocessing
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from farcast.heap import heap_kept
from farcast.models.zero_shot.features import Inputs
from farcast.models.zero_shot.network import MEDIAN, PROBABILITIES, forward
from farcast.runtime import cores
from pretraining.examples import examples
from pretraining.soap import Soap

WEIGHTS = Path(__file__).parent.parent / "src/farcast/models/zero_shot/weights.npz"
PARTS = 8  # of a round's examples, which are made side by side
Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    rounds: int = 180
    long_view_rounds: int = 30  # after those: with off-seasons, and more forecasts of a year ahead
    batches: int = 16  # of generated series, in each part of a round
    pool: int = 3  # rounds whose examples are kept, and so the times that each is seen
    batch_size: int = 1536
    rate: float = 1.5e-3
    decay: float = 0.02
    noise: float = 0.1
    origin_width: int = 256
    origin_blocks: int = 3
    step_width: int = 128
    step_blocks: int = 2


def initial_weights(inputs: Inputs, settings: Settings) -> Weights:
    """The heads start near 0, so the first forecast is the baseline."""
    level, origin, trend, season, step = (array.shape[-1] for array in inputs[:5])
    wide, narrow = settings.origin_width, settings.step_width
    layers = {"origin.in": (level + origin, wide, 1.0), "step.in": (trend + season + step, narrow, 1.0)}
    for name, width, blocks in (("origin", wide, settings.origin_blocks), ("step", narrow, settings.step_blocks)):
        for block in range(blocks):
            layers |= {f"{name}.{block}.up": (width, width, 1.0), f"{name}.{block}.down": (width, width, 0.3)}
    layers |= {"gain": (wide, narrow, 0.2), "shift": (wide, narrow, 0.5)}
    heads = {"level": level, "trend": trend, "season": season, "spread": 2 * MEDIAN, "other": 5}
    layers |= {name: (narrow, outputs, 0.02) for name, outputs in heads.items()}
    generator, weights = torch.Generator().manual_seed(settings.seed), {}
    for name, (rows, columns, size) in layers.items():
        weights[f"{name}.weight"] = torch.randn(rows, columns, generator=generator) * size / rows**0.5
        weights[f"{name}.bias"] = torch.zeros(columns)
    return weights


def loss(weights: Weights, inputs: Inputs, actual: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Pinball loss for the quantiles and Huber loss for the mean, each over a power of the forecast's own width, so
    that hard series do not drown the easy ones. Also gives the mean log of the pinball loss, to watch."""
    quantiles, mean = forward(weights, inputs, torch)
    probabilities, floor = torch.tensor(PROBABILITIES, device=actual.device), inputs.floor[:, None, None]
    # A quantile under the floor is right if the value is at the floor, and is otherwise drawn up.
    quantiles = torch.where(actual[..., None] <= floor, torch.maximum(quantiles, floor), quantiles)
    miss = actual[..., None] - quantiles
    emphasis = (probabilities * (1 - probabilities)) ** -0.5  # or the tails would hardly count
    pinball = (torch.maximum(probabilities * miss, (probabilities - 1) * miss) * emphasis).mean((1, 2))
    served = torch.maximum(quantiles.detach(), floor)
    width = (served[..., -3] - served[..., 2]).mean(1) + 0.1 * (served[..., -1] - served[..., 0]).mean(1) + 0.3
    off = torch.nn.functional.huber_loss((actual - mean) / width[:, None], torch.zeros_like(mean), delta=6.0)
    return (pinball / width**0.65).mean() + 0.1 * off, torch.log(pinball.detach() + 0.1).mean()


def learning_rate(settings: Settings, done: float) -> float:
    """After `done` rounds. In each of the two stages it warms up, and then falls to 0."""
    if done <= settings.rounds:
        return settings.rate * min(done / 2, 1, 1.3 * (1 - done / settings.rounds) + 0.002)
    done -= settings.rounds
    return 0.45 * settings.rate * min(done, 1.002 - done / settings.long_view_rounds)


def _examples(seed: tuple[int, ...], batches: int, long_view: bool) -> list[np.ndarray]:
    with heap_kept():
        return examples(seed, batches, long_view)


def rounds_of_examples(settings: Settings, numbers: range) -> Iterator[list[torch.Tensor]]:
    """Other processes make each round's examples while the round before it trains."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(max(cores() - 1, 1), context, threadpool_limits, (1,)) as workers:

        def begun(number: int) -> list[Future[list[np.ndarray]]]:
            work = settings.batches, number >= settings.rounds
            return [workers.submit(_examples, (settings.seed, number, part), *work) for part in range(PARTS)]

        coming = begun(numbers.start)
        for number in numbers:
            parts, coming = [part.result() for part in coming], begun(number + 1) if number + 1 in numbers else []
            yield [torch.from_numpy(np.concatenate(arrays)) for arrays in zip(*parts, strict=True)]


def train_round(
    weights: Weights, optimiser: Soap, arrays: list[torch.Tensor], settings: Settings, number: int
) -> float:
    """One pass over the examples. Gives the mean log of the pinball loss."""
    random = torch.Generator().manual_seed(settings.seed * 100_003 + number)
    order = torch.randperm(len(arrays[0]), generator=random)
    groups, losses = order.tensor_split(max(len(order) // settings.batch_size, 1)), []
    for place, rows in enumerate(groups):
        optimiser.param_groups[0]["lr"] = learning_rate(settings, number + (place + 1) / len(groups))
        *given, actual = (array[rows] for array in arrays)
        inputs = Inputs(*given)
        # Noise keeps the network from leaning on fine details of the statistics that only generated series have.
        for statistics in (inputs.origin_statistics, inputs.step_statistics):
            statistics += settings.noise * torch.randn(statistics.shape, generator=random).to(actual.device)
        value, log_pinball = loss(weights, inputs, actual)
        optimiser.zero_grad()
        value.backward()
        if torch.nn.utils.clip_grad_norm_(weights.values(), 1.0).isfinite():
            optimiser.step()
        losses.append(log_pinball.item())
    return float(np.mean(losses))


def train(settings: Settings, checkpoint: Path, device: str, stop: int | None = None) -> dict[str, np.ndarray]:
    """Go on from the checkpoint, if there is one. Gives the weights after the last round, or after `stop` rounds."""
    saved = torch.load(checkpoint, device) if checkpoint.exists() else None
    if saved and saved["settings"] != asdict(settings):
        raise SystemExit(f"{checkpoint} is of a run with other settings. Delete it, or name another.")
    weights = saved["weights"] if saved else initial_weights(Inputs(*examples((0,), 1)[:-1]), settings)
    weights = {name: weight.detach().to(device).requires_grad_() for name, weight in weights.items()}
    optimiser, done = Soap(weights.values(), settings.rate, settings.decay), saved["rounds"] if saved else 0
    if saved:
        optimiser.load_state_dict(saved["optimiser"])

    total = settings.rounds + settings.long_view_rounds
    numbers = range(max(done - settings.pool + 1, 0), total if stop is None else stop)
    pool, started = deque[list[torch.Tensor]](maxlen=settings.pool), time.perf_counter()
    for number, fresh in zip(numbers, rounds_of_examples(settings, numbers), strict=True):
        pool.append(fresh)
        if number < done:
            continue
        arrays = [torch.cat(parts).to(device) for parts in zip(*pool, strict=True)]
        log_loss = train_round(weights, optimiser, arrays, settings, number)
        state = {"settings": asdict(settings), "rounds": number + 1, "weights": weights}
        torch.save(state | {"optimiser": optimiser.state_dict()}, partial := checkpoint.with_suffix(".partial"))
        partial.replace(checkpoint)
        minutes = (time.perf_counter() - started) / 60
        print(f"round {number + 1} of {total}: log loss {log_loss:.4f} after {minutes:.1f} minutes", flush=True)
    return {name: weight.detach().cpu().numpy().astype(np.float16) for name, weight in weights.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    parser.add_argument("--checkpoint", type=Path, default=Path("pretraining/checkpoint.pt"))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    for setting in fields(Settings):
        parser.add_argument(f"--{setting.name.replace('_', '-')}", type=type(setting.default), default=setting.default)
    given = vars(parser.parse_args())
    output, checkpoint, device = (given.pop(name) for name in ("output", "checkpoint", "device"))
    torch.set_num_threads(1)  # more threads round differently, so the weights would depend on the cores
    torch.set_flush_denormal(True)
    with heap_kept():
        np.savez(output, **train(Settings(**given), checkpoint, device))  # type: ignore[arg-type]
    checkpoint.unlink()  # or the next run would take these weights for its own


if __name__ == "__main__":
    main()
