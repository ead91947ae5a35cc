"""Informer. Unlike the reference code: the sampled keys are fixed, convolutions do not wrap around the window,
normalisation never mixes windows, and autoregressive decoding uses full causal attention, as masked ProbSparse
ranks queries against later keys and so is not causal.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farcast.models.neural.configs import Informer
from farcast.models.neural.inputs import Inputs
from farcast.models.neural.windows import Batch
from farcast.models.neural.wrapper import Dropout, of_series

POSITIONS = 96  # in the horizon, by default, at most


def sparse_size(length: int, factor: float) -> int:
    return min(length, math.ceil(factor * math.log(length + 1)))


def prob_sparse(q: Tensor, k: Tensor, v: Tensor, sample: Tensor, kept: int) -> Tensor:
    """Full attention for the `kept` queries that stand out most on the sampled keys; the mean value for the rest."""
    with torch.no_grad():
        scores = q @ k[..., sample, :].transpose(-1, -2)
        top = (scores.amax(-1) - scores.mean(-1)).topk(kept, sorted=False).indices
    top = top[..., None].expand(*top.shape, q.shape[-1])
    attended = F.scaled_dot_product_attention(q.gather(-2, top), k, v)
    return v.mean(-2, keepdim=True).to(attended.dtype).expand_as(q).scatter(-2, top, attended)


class Attention(nn.Module):
    """ProbSparse over `length` positions if a length is given, otherwise full."""

    def __init__(self, config: Informer, length: int | None = None) -> None:
        super().__init__()
        self.heads, self.norm, self.dropout = config.heads, nn.LayerNorm(config.width), Dropout(config.dropout)
        self.query, self.out = nn.Linear(config.width, config.width), nn.Linear(config.width, config.width)
        self.key_value = nn.Linear(config.width, 2 * config.width)
        self.sample: Tensor | None
        self.register_buffer("sample", torch.randperm(length)[: sparse_size(length, config.factor)] if length else None)

    def forward(self, x: Tensor, source: Tensor, causal: bool = False) -> Tensor:
        q, k, v = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(x), *self.key_value(source).chunk(2, -1))
        )
        if self.sample is None:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=causal)
        else:
            mixed = prob_sparse(q, k, v, self.sample, len(self.sample))
        return self.norm(x + self.dropout(self.out(mixed.transpose(1, 2).flatten(2))))


class FeedForward(nn.Module):
    def __init__(self, config: Informer) -> None:
        super().__init__()
        width = config.width
        self.layers = nn.Sequential(
            nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width), Dropout(config.dropout)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.layers(x))


class Distil(nn.Module):
    """A convolution and a pooling that halve the length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool1d(F.elu(self.convolution(x.transpose(1, 2))), 3, 2, 1).transpose(1, 2)


class Net(nn.Module):
    def __init__(self, config: Informer, inputs: Inputs) -> None:
        super().__init__()
        width, self.horizon = config.width, inputs.horizon
        self.patch = patch = min(config.patch or -(-inputs.horizon // POSITIONS), inputs.lookback)
        length, self.ahead = -(-inputs.lookback // patch), -(-inputs.horizon // patch)  # in positions
        self.start = max(1, min(length // 2, self.ahead // 2))
        self.stepwise, self.shared = config.decoder == "autoregressive", not config.multivariate
        # Each series has its own row of input and output weights: over one group, that is a linear layer.
        rows, self.calendar = 1 if self.shared else inputs.series_rows, 2 * len(inputs.cycles)
        features = patch * (2 + len(inputs.past) + len(inputs.known) + len(inputs.static))
        self.inward = nn.Parameter(
            torch.randn(rows, features * width) / math.sqrt(features * inputs.channel_groups.shape[1])
        )
        self.outward = nn.Parameter(torch.randn(rows, patch * width) * 0.1 / math.sqrt(width))
        self.clock = nn.Linear(patch * self.calendar + 1, width)
        angles = torch.arange(length + self.ahead)[:, None] * 1e-4 ** (torch.arange(width) // 2 * 2 / width)
        self.position: Tensor
        self.register_buffer("position", torch.sin(angles + torch.arange(width) % 2 * math.pi / 2), persistent=False)
        self.attend, self.feed, self.distil = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for layer in range(config.depth or 2):
            halves = config.distil and layer > 0
            length = (length + 1) // 2 if halves else length
            self.distil.append(Distil(width) if halves else nn.Identity())
            self.attend.append(Attention(config, length))
            self.feed.append(FeedForward(config))
        self.own = Attention(config, None if self.stepwise else self.start + self.ahead)
        self.cross, self.last = Attention(config), FeedForward(config)
        self.highway = nn.Linear(inputs.lookback, inputs.horizon) if config.highway else None

    def _embed(self, batch: Batch, observed: Tensor, first: int) -> Tensor:
        """`observed` holds the values, their mask and the past covariates from this step of window and horizon."""
        steps, before = observed.shape[2], -batch.x.shape[-1] % self.patch  # a patch ends at the origin
        padding = (0, 0, before, 0) if first == 0 else (0, 0, 0, -steps % self.patch)

        def patches(values: Tensor) -> Tensor:
            padded = F.pad(values, padding)
            return padded.reshape(*padded.shape[:-2], padded.shape[-2] // self.patch, self.patch * padded.shape[-1])

        ahead = batch.ahead[:, :, first : first + steps]
        static = batch.static[:, :, None].expand(-1, -1, steps, -1)
        features = patches(
            torch.cat([observed, ahead[..., self.calendar :], static], -1) * batch.present[..., None, None]
        )
        inward = of_series(self.inward, batch.series * (not self.shared)).unflatten(-1, (features.shape[-1], -1))
        tokens = features.transpose(1, 2).flatten(2) @ inward.flatten(1, 2)
        clock = self.clock(F.pad(patches(ahead[:, 0, :, : self.calendar]), (0, 1)))
        return tokens + clock + self.position[(first + before) // self.patch :][: tokens.shape[1]]

    def forward(self, batch: Batch) -> Tensor:
        length, patch = batch.x.shape[-1], self.patch
        observed = torch.cat([batch.x[..., None], batch.seen[..., None] - 1, batch.past], -1)
        memory = self._embed(batch, observed, 0)
        tokens = memory[:, -self.start :]
        for distil, attend, feed in zip(self.distil, self.attend, self.feed, strict=True):
            memory = distil(memory)
            memory = feed(attend(memory, memory))
        outward = of_series(self.outward, batch.series * (not self.shared)).unflatten(-1, (patch, -1))
        base = self.highway(batch.x) if self.highway else torch.zeros_like(batch.ahead[:, :, length:].sum(-1))

        def decode(queries: Tensor, source: Tensor, keep: int, causal: bool = False) -> Tensor:
            hidden = self.last(self.cross(self.own(queries, source, causal)[:, -keep:], memory))
            return (hidden[:, None] @ outward.transpose(2, 3)).flatten(2)

        def future(values: Tensor, step: int) -> Tensor:  # past covariates stay empty: they are not known here
            return self._embed(batch, F.pad(values[..., None], (0, observed.shape[-1] - 1)), length + step)

        if not self.stepwise or batch.target is not None:
            fed = torch.zeros_like(base)  # placeholders, or in stepwise training the true values of the patch before
            if self.stepwise and batch.target is not None and batch.scored is not None:
                true = torch.where(batch.scored > 0, batch.target, base.detach())
                fed = torch.cat([batch.x[..., -patch:], true], -1)[..., : self.horizon]
            tokens = torch.cat([tokens, future(fed, 0)], 1)
            return base + decode(tokens, tokens, self.ahead, self.stepwise)[..., : self.horizon]
        values = [batch.x[..., -patch:]]
        for step in range(0, self.horizon, patch):
            size = min(patch, self.horizon - step)
            tokens = torch.cat([tokens, future(values[-1][..., :size], step)], 1)
            values.append(base[..., step : step + size] + decode(tokens[:, -1:], tokens, 1)[..., :size])
        return torch.cat(values[1:], -1)
