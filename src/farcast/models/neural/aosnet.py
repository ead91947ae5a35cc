"""AOSNet: gate each window toward a learned prior by their local oscillatory state, then forecast with two heads."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farcast.models.neural.configs import AOSNet
from farcast.models.neural.inputs import Inputs
from farcast.models.neural.windows import Batch
from farcast.models.neural.wrapper import Dropout, of_series

EPSILON = 1e-3


def hilbert_matrix(length: int) -> Tensor:
    """The FFT Hilbert transform of each unit vector: x + i (x @ this) is the analytic signal."""
    frequencies = torch.fft.fftfreq(length, dtype=torch.float64)
    turn = -1j * torch.sign(frequencies) * (frequencies.abs() < 0.5 - 1e-12)
    return torch.fft.ifft(torch.fft.fft(torch.eye(length, dtype=torch.float64)) * turn).real.float().contiguous()


def descriptors(x: Tensor, hilbert: Tensor) -> Tensor:
    """Log amplitude, the phase's cosine and sine, and the instantaneous frequency, on a new last axis but one.

    Phase is undefined where the amplitude is 0. EPSILON keeps the gradients finite there, and moves the angle's
    cut off the real axis, where spikes and flat windows would sit on it.
    """
    y = x @ hilbert
    amplitude = (x.square() + y.square() + EPSILON**2).sqrt()
    cos, sin = x / amplitude, y / amplitude
    along = cos[..., 1:] * cos[..., :-1] + sin[..., 1:] * sin[..., :-1]
    across = sin[..., 1:] * cos[..., :-1] - cos[..., 1:] * sin[..., :-1]
    frequency = torch.atan2(across + EPSILON, along + EPSILON)
    return torch.stack([amplitude.log(), cos, sin, F.pad(frequency, (1, 0))], -2)


class ChannelAttention(nn.Module):
    def __init__(self, config: AOSNet) -> None:
        super().__init__()
        self.heads, self.dropout = config.heads, Dropout(config.dropout)
        self.inward, self.outward = nn.Linear(config.width, 3 * config.width), nn.Linear(config.width, config.width)

    def forward(self, tokens: Tensor, present: Tensor) -> Tensor:
        q, k, v = self.inward(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, present[:, None, None])
        return tokens + self.dropout(self.outward(mixed.transpose(1, 2).flatten(2)))


class Net(nn.Module):
    def __init__(self, config: AOSNet, inputs: Inputs) -> None:
        super().__init__()
        self.config, length, width = config, inputs.lookback, config.width
        self.hilbert: Tensor
        self.register_buffer("hilbert", hilbert_matrix(length), persistent=False)
        trainable = config.prior and not config.period
        self.prior = nn.Parameter(0.1 * trainable * torch.randn(inputs.series_rows, length), requires_grad=trainable)
        self.gate = nn.Sequential(nn.Conv1d(8, 8, 5, padding=2), nn.GELU(), nn.Conv1d(8, 1, 5, padding=2), nn.Sigmoid())
        self.template = nn.Parameter(torch.zeros(inputs.series_rows, config.period)) if config.period else None
        self.embed, self.dropout = nn.Linear(length, width), Dropout(config.dropout)
        self.attention = nn.ModuleList(ChannelAttention(config) for _ in range(config.depth or 1))
        self.mlp = nn.Sequential(
            nn.Linear(width, width), nn.GELU(), Dropout(config.dropout), nn.Linear(width, inputs.horizon)
        )
        self.linear = nn.Linear(length, inputs.horizon)
        self.fusion = nn.Parameter(torch.zeros(()))

    def learning_rates(self) -> dict[Tensor, float]:
        """Multiples of the usual one. Adam moves a weight by about the rate at each step, and the prior must reach the
        size of a window, which is far further than a layer's weights go."""
        return {self.prior if self.template is None else self.template: self.config.prior_rate}

    def align(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The aligned windows, and the gate."""
        prior, gate = of_series(self.prior, batch.series), torch.full_like(batch.x, 0.5)
        if self.config.alignment:
            state = torch.cat([descriptors(batch.x, self.hilbert), descriptors(prior, self.hilbert)], -2)
            gate = self.gate(state.flatten(0, 1)).view_as(batch.x)
        return (1 - gate) * batch.x + gate * prior, gate

    def _heads(self, x: Tensor, present: Tensor) -> Tensor:
        if not self.config.attention_head:
            return self.linear(x)
        tokens = self.dropout(F.gelu(self.embed(x))) if self.config.activation else self.embed(x)
        for attend in self.attention:
            tokens = attend(tokens, present)
        share = torch.sigmoid(self.fusion)
        return share * self.mlp(tokens) + (1 - share) * self.linear(x) if self.config.linear_head else self.mlp(tokens)

    def forward(self, batch: Batch) -> Tensor:
        if self.template is None:
            return self._heads(self.align(batch)[0], batch.present)
        length, steps = batch.x.shape[-1], batch.ahead.shape[2]
        phase = (
            batch.tick[:, None, None] + torch.arange(-length, steps - length, device=batch.x.device)
        ) % self.template.shape[1]
        cycle = of_series(self.template, batch.series).gather(-1, phase.expand(-1, batch.x.shape[1], -1))
        return self._heads(batch.x - cycle[..., :length], batch.present) + cycle[..., length:]
