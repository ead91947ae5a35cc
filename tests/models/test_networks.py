"""The architectures' own claims, and the trainer's."""

import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import hourly, long, wave
from scipy.interpolate import BSpline
from scipy.signal import hilbert

import farcast
from farcast import KAN, NHITS, TCN, AOSNet, FarcastError, Informer
from farcast.data.panel import Origins
from farcast.distribution.forecast import BAND
from farcast.models.base import FitContext
from farcast.models.neural import aosnet, informer, kan, losses, tcn, trainer
from farcast.models.neural.inputs import describe, scales
from farcast.models.neural.settings import has_bfloat16
from farcast.models.neural.windows import Windows
from farcast.models.neural.wrapper import Wrapper

TINY = {"width": 16, "lookback": 40, "max_steps": 120, "batch_size": 48, "learning_rate": 0.01}
QUICK = TINY | {"max_steps": 30}


def untrained(config, data, horizon=8):
    panel = farcast.read(data)
    inputs = describe(config, panel, panel, horizon, config.lookback)
    batch = Windows(panel, inputs, scales(config, panel), torch.device("cpu")).gather(
        Origins(np.array([0]), np.array([200])), panel.ends
    )[0]
    return Wrapper.seeded(config, inputs, 0).eval(), batch


@pytest.mark.parametrize(
    "config",
    [kind(**TINY) for kind in (TCN, Informer, AOSNet, NHITS, KAN)]
    + [
        Informer(**TINY, decoder="autoregressive", highway=False),
        Informer(**TINY, multivariate=False, highway=False, patch=3),
    ],
    ids=repr,
)
def test_a_network_learns_a_cycle_that_seasonal_naive_cannot(config):
    scores = farcast.backtest(hourly(2, 700, period=17, noise=0.1), 8, config, windows=4, refit=False).scores
    assert scores.skill[0] > 0.75


@pytest.mark.parametrize(("kernel", "depth", "patch"), [(3, 3, 1), (2, 4, 1), (3, 2, 4)])
def test_tcn_is_causal_with_the_stated_receptive_field(kernel, depth, patch):
    module, batch = untrained(TCN(lookback=120, kernel=kernel, depth=depth, patch=patch), hourly(1))
    batch.x.requires_grad_(True)
    module.net.encode(batch)[0, 100 // patch - 1].sum().backward()  # the position that ends at step 99
    reached = np.flatnonzero(batch.x.grad[0, 0])
    field = patch * (1 + 2 * (kernel - 1) * (2**depth - 1))
    assert reached.tolist() == list(range(100 - field, 100))
    assert tcn.receptive_field(kernel, depth, patch) == field


@pytest.mark.parametrize("horizon", [4, 24, 96, 720])
def test_tcn_depth_spans_two_to_about_four_horizons(horizon):
    net = untrained(TCN(lookback=50), hourly(1), horizon)[0].net
    assert 2 * horizon <= tcn.receptive_field(3, net.depth, net.patch) < 5 * horizon


def test_prob_sparse_attention():
    q, k, v = torch.randn(3, 2, 4, 50, 8, generator=torch.Generator().manual_seed(0))
    full, sample = torch.softmax(q @ k.transpose(-1, -2) / 8**0.5, -1) @ v, torch.arange(0, 50, 5)
    torch.testing.assert_close(informer.prob_sparse(q, k, v, sample, 50), full)
    sparse = informer.prob_sparse(q, k, v, sample, 10)[1, 2]
    scores = q[1, 2] @ k[1, 2, sample].T
    order = (scores.max(1).values - scores.mean(1)).argsort(descending=True)
    torch.testing.assert_close(sparse[order[:10]], full[1, 2, order[:10]])
    torch.testing.assert_close(sparse[order[10:]], v[1, 2].mean(0).expand(40, -1))


@pytest.mark.parametrize("patch", [1, 3])
def test_stepwise_decoding_equals_teacher_forcing_on_its_own_output(patch):
    module, batch = untrained(Informer(lookback=32, decoder="autoregressive", patch=patch), hourly(2))
    stepwise = module.net(replace(batch, target=None))
    torch.testing.assert_close(module.net(replace(batch, target=stepwise)), stepwise, atol=1e-5, rtol=0)


@given(st.integers(2, 64), st.integers(0, 99))
def test_hilbert_descriptors_equal_scipys(length, seed):
    x = 10 * np.random.default_rng(seed).standard_normal(length)
    found, z = aosnet.descriptors(torch.tensor(x).float(), aosnet.hilbert_matrix(length)).numpy(), hilbert(x)
    np.testing.assert_allclose(np.exp(found[0]) * (found[1] + 1j * found[2]), z, atol=1e-3)
    np.testing.assert_allclose(np.exp(1j * found[3, 1:]), np.exp(1j * np.angle(z[1:] * z[:-1].conj())), atol=3e-3)


def test_aosnet_has_finite_gradients_on_flat_windows():
    module, batch = untrained(AOSNet(lookback=32, width=16), hourly(2))
    module.net.prior.data.zero_()
    flat = torch.zeros_like(batch.x, requires_grad=True)
    losses.point_loss("frequency", 0 * module(replace(batch, x=flat))[0], batch.scored).backward(retain_graph=True)
    module(replace(batch, x=flat))[0].sum().backward()
    assert all(torch.isfinite(g).all() for g in (flat.grad, module.net.prior.grad, module.net.gate[0].weight.grad))


def test_aosnet_shows_its_prior_and_gate_and_has_ablations():
    panel = farcast.read(hourly(3))
    full, no_gate, no_prior = (
        AOSNet(**QUICK, **off).fit(panel, 8) for off in ({}, {"alignment": False}, {"prior": False})
    )
    gate = full.gate(panel, panel.latest)
    assert gate.shape == full.prior.shape == (3, 40)
    assert 0 <= gate.min() < gate.max() <= 1
    assert (no_gate.gate(panel, panel.latest) == 0.5).all()
    assert full.prior.any() and not no_prior.prior.any()
    for off in ({"attention_head": False}, {"linear_head": False}, {"period": 24}):
        other = AOSNet(**QUICK, **off).fit(panel, 8).predict(panel, panel.latest).point
        assert 1e-3 < np.abs(other - full.predict(panel, panel.latest).point).max() < 3


@pytest.mark.parametrize("kind", [AOSNet, Informer])
def test_channels_inform_each_other_and_an_absent_one_is_reported(kind):
    data = hourly(3)
    model = farcast.Forecaster(8, kind(**QUICK)).fit(data)
    whole, without = model.predict(data), model.predict(data[data.unique_id != "s1"])
    assert 1e-5 < np.abs(whole.forecast[:8] - without.forecast[:8]).max() < 2
    assert "masked the absent s1" in " ".join(model.notes)


def test_hundreds_of_unequal_series_form_channel_groups_that_end_together():
    panel = farcast.read(long({i: wave(60 + 10 * (i % 2), i) for i in range(200)}))
    fitted = AOSNet(**QUICK).fit(panel, 4)
    groups = fitted.inputs.channel_groups
    assert groups.shape == (8, 32)
    assert all(len(set(panel.ends[group[group >= 0]])) == 1 for group in groups)
    assert np.isfinite(fitted.predict(panel, panel.latest).point).all()


def test_kan_edges_are_real_b_splines():
    x, knots = np.linspace(-3, 3, 101), -3 + 1.2 * np.arange(-3, 9)
    np.testing.assert_allclose(kan.bsplines(torch.tensor(x), 5), BSpline(knots, np.eye(8), 3)(x), atol=1e-9)


@pytest.mark.parametrize("kind", [TCN, Informer])
def test_covariates_reach_the_forecast_but_the_future_of_past_ones_does_not(kind):
    rng = np.random.default_rng(0)
    data = long({"a": wave(600), "b": wave(600, 1)}).assign(x=rng.integers(0, 2, 1200), z=rng.standard_normal(1200))
    data = data.assign(y=data.y + 4 * data.x, size=data.unique_id)
    cutoff = data.ds[560]
    model = farcast.Forecaster(8, kind(**TINY)).fit(data[data.ds <= cutoff], known="x", past="z", static="size")

    def forecast(**changes):
        return model.predict(data.assign(**changes), cutoffs=[cutoff]).forecast

    assert (
        forecast(x=data.x.mask(data.ds > cutoff, 1)) - forecast(x=data.x.mask(data.ds > cutoff, 0))
    ).mean() == pytest.approx(4, abs=1.5)
    assert forecast(z=data.z.mask(data.ds > cutoff, 99)).equals(forecast())
    assert not forecast(z=-data.z).equals(forecast())
    assert not forecast(size="a").equals(forecast())


def test_masked_targets_and_the_validation_tail_stay_out_of_the_loss():
    y = wave(100)
    y[52] = np.nan
    panel = farcast.read(long({"a": y}))
    windows = Windows(panel, describe(NHITS(), panel, panel, 6, 60), scales(NHITS(), panel), torch.device("cpu"))
    batch = windows.gather(Origins(np.array([0]), np.array([50])), np.array([55]))[0]
    assert batch.scored.flatten().tolist() == [1, 1, 0, 1, 1, 0]
    assert batch.seen.flatten().tolist() == [0] * 10 + [1] * 50
    error = torch.ones(1, 1, 6)
    for name in ("mse", "mae", "huber", "quantile", "frequency"):
        assert (
            losses.point_loss(name, error, batch.scored)
            == losses.point_loss(name, error + 9 * (1 - batch.scored), batch.scored)
            > 0
        )


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "mse"},
        {"loss": "mae"},
        {"loss": "quantile"},
        {"scaler": "robust"},
        {"window_norm": False},
        {"uncertainty": None},
    ],
)
def test_trainer_options_learn_in_the_users_units(options):
    y = 1000 * wave(508, noise=0.05)
    out = farcast.forecast(long({"a": y[:500]}), 8, NHITS(**TINY | {"width": 32}, **options))
    np.testing.assert_allclose(out.forecast, y[500:], atol=500)


@pytest.mark.parametrize("uncertainty", ["quantile", "dropout", "seeds"])
def test_a_networks_quantiles_are_repeatable_and_widen_the_bands(uncertainty):
    noise = np.random.default_rng(0).standard_normal(1000) * np.repeat([0.1, 1.5] * 4, 125)
    data = long({"a": wave(1000, noise=0) + noise})
    model = farcast.Forecaster(4, NHITS(**TINY, uncertainty=uncertainty, samples=3)).fit(data)
    pipeline, panel, origins = model.pipeline, farcast.read(data), Origins(np.zeros(2, int), np.array([870, 995]))
    both, alone = (pipeline.model.predict(panel, some) for some in (origins, origins[1:]))
    np.testing.assert_allclose(both.dispersion[1:], alone.dispersion, rtol=1e-3)
    assert both.dispersion.min() > 0
    calm, wild = both.dispersion.mean(axis=1)
    assert uncertainty != "quantile" or wild > 2 * calm
    unsure = replace(both, quantiles=both.point + 3 * (both.quantiles - both.point))
    usual, wider = (pipeline.calibration.apply(panel, origins, one, pipeline.series, BAND) for one in (both, unsure))
    assert (wider.dispersion > 1.2 * usual.dispersion).all()


def test_aosnets_quantiles_follow_skewed_noise_before_calibration():
    noise = np.random.default_rng(0).exponential(size=3000)
    panel = farcast.read(long({"a": wave(3000, noise=0) + noise}))
    fitted = AOSNet(**TINY | {"loss": "mae", "max_steps": 250}).fit(panel.until(np.array([2400])), 4)
    origins = Origins(np.zeros(590, int), np.arange(2400, 2990))
    forecast = fitted.predict(panel, origins)
    assert len(forecast.probabilities) == 7 and (np.diff(forecast.quantiles, axis=0) > 0).all()
    below = np.mean(panel.actuals(origins, 4) <= forecast.quantiles, axis=(1, 2))
    np.testing.assert_allclose(below, forecast.probabilities, atol=0.05)
    low, high = forecast.interval(95)
    assert np.mean(high - forecast.point) > 2 * np.mean(forecast.point - low)


def test_aosnets_prior_learns_faster_than_its_layers():
    panel = farcast.read(hourly(3))
    slow, fast = (
        AOSNet(**QUICK | {"learning_rate": 1e-3}, **rate).fit(panel, 8).prior for rate in ({"prior_rate": 1}, {})
    )
    assert fast.std() > 2 * slow.std()


def test_tcn_knows_a_sensors_next_value_as_well_as_a_random_walk_allows():
    steps = np.random.default_rng(0).standard_normal(2000)
    panel, origins = farcast.read(long({"a": steps.cumsum()})), Origins(np.zeros(400, int), np.arange(1500, 1900))
    errors = []
    for blend in (False, True):
        point = (
            TCN(width=8, max_steps=60, batch_size=48, blend=blend)
            .fit(panel.until(np.array([1500])), 48)
            .predict(panel, origins)
            .point
        )
        errors.append(np.abs(point - panel.actuals(origins, 48))[:, 0].mean() / np.abs(steps[1500:1900]).mean())
    assert errors[1] < 1.05 and errors[0] > 2


@pytest.mark.parametrize(("major", "expected"), [(7, False), (8, True)])
def test_bfloat16_is_used_only_on_a_card_that_has_it(major, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(major=major))
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    assert has_bfloat16(torch.device("cuda")) == expected
    assert not has_bfloat16(torch.device("cpu"))


def test_seeds_differ_and_leave_torchs_generator_alone():
    state = torch.get_rng_state()
    first, second = (farcast.forecast(hourly(1), 4, KAN(**QUICK), seed=seed).forecast for seed in (0, 1))
    assert not np.allclose(first, second)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("kind", [TCN, Informer, AOSNet, NHITS, KAN])
def test_weights_do_not_depend_on_torchs_threads_which_are_left_alone(kind):
    panel, before, found = farcast.read(hourly(2, 600)), torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            found.append(kind(max_steps=4).fit(panel, 24).weights[0])
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    np.testing.assert_equal(*found)


def test_calibration_trains_one_network_and_continues_it(monkeypatch):
    calls, descend = [], trainer._descend
    monkeypatch.setattr(trainer, "_descend", lambda *given: calls.append(given[-1]) or descend(*given))
    farcast.Forecaster(4, NHITS(**QUICK)).fit(hourly(1))
    assert calls == [False, True]


def test_training_stops_early_and_restores_the_best_weights(monkeypatch):
    script, seen = iter([3.0, 1.0, 2.0, 2.0]), []

    def validate(module, *given):
        seen.append(module.net.blocks[0].knots.bias.detach().cpu().numpy().copy())
        return next(script)

    monkeypatch.setattr(trainer, "_validate", validate)
    fitted = NHITS(**TINY, patience=2).fit(farcast.read(hourly(1)), 4)
    assert (len(seen), fitted.loss) == (4, 1.0)
    np.testing.assert_array_equal(fitted.weights[0]["net.blocks.0.knots.bias"], seen[1])


def test_a_spent_time_limit_still_gives_a_model_and_a_diverging_loss_gives_none():
    panel = farcast.read(hourly(1))
    assert np.isfinite(NHITS(max_steps=10**9).fit(panel, 4, FitContext(deadline=0)).loss)
    with pytest.raises(FarcastError, match="not finite"):
        NHITS(**TINY | {"learning_rate": 1e30}).fit(panel, 4)


def test_tuning_finds_sizes_that_validate_better():
    pytest.importorskip("optuna")
    panel, config = farcast.read(hourly(1, 600, period=17)), AOSNet(**QUICK | {"lookback": 6})
    plain, tuned = config.fit(panel, 8), replace(config, tune=6).fit(panel, 8)
    assert tuned.config != config
    assert tuned.loss < plain.loss


def test_without_torch_the_error_gives_the_install_command(tmp_path):
    hourly(1, 100).to_parquet(tmp_path / "a.parquet")
    code = "import sys; sys.modules['torch'] = None; from farcast.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "forecast", tmp_path / "a.parquet", "-H", "2", "-m", "tcn"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert 'pip install ".[neural]"' in done.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_file_saved_on_a_gpu_answers_on_a_cpu(tmp_path, monkeypatch):
    model = farcast.Forecaster(8, Informer(**QUICK)).fit(hourly(2))
    model.save(tmp_path / "m")
    expected = model.predict()
    monkeypatch.setenv("FARCAST_DEVICE", "cpu")
    pd.testing.assert_frame_equal(farcast.load(tmp_path / "m").predict(), expected, atol=1e-3)
