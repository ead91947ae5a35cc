"""The generator and the trainer of `zero-shot`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from farcast.models.zero_shot.features import Inputs
from farcast.models.zero_shot.model import pretrained_weights
from pretraining import train
from pretraining.draws import Draws
from pretraining.examples import examples
from pretraining.frequencies import FREQUENCIES, unusual
from pretraining.generator import generate
from pretraining.soap import Soap


def test_every_frequency_gives_finite_series_that_follow_the_seed():
    for kind in (*FREQUENCIES, *(unusual(np.random.default_rng(seed)) for seed in range(4))):
        one, same, other = (generate(Draws(np.random.default_rng(seed), 24, 150), kind, True) for seed in (0, 0, 1))
        assert one.shape == (24, 150) and np.isfinite(one).all()
        assert (one == same).all() and (one != other).any()


def test_an_autoregression_has_its_memory_from_the_first_step():
    draws = Draws(np.random.default_rng(0), 4000, 30)
    x = draws.decayed(draws.white(), 5, 5, stationary=True)
    np.testing.assert_allclose(x.std(axis=0), 1, atol=0.05)
    assert np.corrcoef(x[:, 0], x[:, 5])[0, 1] == pytest.approx(np.exp(-1), abs=0.05)


def test_soap_solves_a_regression_on_correlated_inputs_that_adam_does_not():
    random = torch.Generator().manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(12, 12, generator=random))[0]
    x = torch.randn(200, 12, generator=random) * torch.logspace(0, -2, 12) @ rotation
    y = x @ torch.randn(12, 3, generator=random)

    def error(make):
        weight = torch.zeros(12, 3, requires_grad=True)
        optimiser = make([weight])
        for step in range(200):
            optimiser.param_groups[0]["lr"] = 0.1 * (1 - step / 200)
            optimiser.zero_grad()
            (value := ((x @ weight - y) ** 2).mean()).backward()
            optimiser.step()
        return value.item()

    assert error(lambda weights: Soap(weights, 0.1, 0)) < 0.1 * error(torch.optim.Adam)


def test_the_weights_in_the_package_fit_the_trainer_and_beat_untrained_ones():
    *given, actual = map(torch.from_numpy, examples((99,), 4))
    untrained = train.initial_weights(Inputs(*given), train.Settings())
    shipped = {name: torch.tensor(weight).float() for name, weight in pretrained_weights().items()}
    assert {name: w.shape for name, w in shipped.items()} == {name: w.shape for name, w in untrained.items()}
    assert train.loss(shipped, Inputs(*given), actual)[1] < train.loss(untrained, Inputs(*given), actual)[1] - 0.2


def test_a_stopped_run_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(train, "PARTS", 1)
    monkeypatch.setattr(train, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))  # each would import torch
    monkeypatch.setattr(train, "heap_kept", nullcontext)
    settings = train.Settings(
        rounds=2, long_view_rounds=1, batches=1, pool=2, batch_size=64, origin_width=16, step_width=8
    )
    whole = train.train(settings, tmp_path / "whole.pt", "cpu")
    stopped = train.train(settings, tmp_path / "parts.pt", "cpu", stop=2)
    resumed = train.train(settings, tmp_path / "parts.pt", "cpu")
    assert all((whole[name] == resumed[name]).all() for name in whole)
    assert any((whole[name] != stopped[name]).any() for name in whole)
    with pytest.raises(SystemExit, match="other settings"):
        train.train(replace(settings, seed=1), tmp_path / "parts.pt", "cpu")
