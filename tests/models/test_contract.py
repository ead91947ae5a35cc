"""What every model must do: those that are registered, the manual's example of a user's own, and a regressor."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from manual import ROOT, own_model
from samples import hourly, long, wave
from sklearn.linear_model import Ridge

import farcast
from farcast.data.panel import Origins
from farcast.models.base import MODELS
from farcast.models.boosted.model import Boosted
from farcast.models.chronos import Chronos
from farcast.models.neural.configs import Network
from farcast.models.registry import resolve

HORIZON = 6
NUMBERS = ["forecast", "lo_80", "hi_80", "lo_95", "hi_95"]
DATA = hourly(3, 330)
TRAIN = DATA[DATA.ds < DATA.ds[300]]
CUTOFFS = list(DATA.ds[[299, 304, 317]])


def small(name):
    """The registered model, at a size that trains in a moment."""
    model = resolve(name)
    if isinstance(model, Network):
        return replace(model, width=16, lookback=30, max_steps=60, batch_size=48, learning_rate=0.01)
    return Boosted(rows=1500, trees=30) if name == "boosted" else model


def fit(model, data, **options):
    return farcast.Forecaster(HORIZON, model, **options).fit(data)


def close(left, right, tolerance=1e-5):
    np.testing.assert_allclose(left[NUMBERS], right[NUMBERS], rtol=0, atol=tolerance)


@pytest.fixture(scope="module", params=[*MODELS, "own", "regressor"])
def model(request):
    if request.param not in MODELS:
        return own_model()() if request.param == "own" else Ridge(alpha=1000)
    if request.param == "chronos-3":
        return request.getfixturevalue("tiny_chronos_3")
    if request.param in ("chronos-2", "best"):
        request.getfixturevalue("chronos")
    return small(request.param)


@pytest.fixture(scope="module")
def fitted(model):
    return fit(model, TRAIN)


def test_shapes_stamps_and_ordered_ends(fitted):
    out = fitted.predict()
    assert list(out) == ["unique_id", "ds", *NUMBERS]
    assert out.unique_id.tolist() == ["s0"] * HORIZON + ["s1"] * HORIZON + ["s2"] * HORIZON
    assert out.ds.tolist() == DATA.ds[300 : 300 + HORIZON].tolist() * 3
    assert (np.diff(out[["lo_95", "lo_80", "forecast", "hi_80", "hi_95"]]) >= 0).all()
    assert (out.hi_95 > out.lo_95).all()


def test_garbage_after_the_origin_changes_nothing(fitted):
    holed = DATA.assign(y=DATA.y.mask(DATA.ds.between(DATA.ds[303], DATA.ds[306])))  # a gap straddles the cutoff
    garbage = holed.assign(y=holed.y.where(holed.ds <= CUTOFFS[1], -1e6))
    close(fitted.predict(holed, cutoffs=[CUTOFFS[1]]), fitted.predict(garbage, cutoffs=[CUTOFFS[1]]), 1e-9)


def test_a_cutoff_equals_a_forecast_from_truncated_data(fitted):
    close(fitted.predict(DATA, cutoffs=[CUTOFFS[2]]), fitted.predict(DATA[DATA.ds <= CUTOFFS[2]]))
    close(fitted.predict(TRAIN), fitted.predict())


def test_row_order_and_the_same_seed_give_the_same_result(model, fitted):
    close(fit(model, TRAIN.sample(frac=1, random_state=1)).predict(), fitted.predict(), 1e-9)


def test_batch_size_and_subsets_of_origins_change_nothing(fitted):
    together = fitted.predict(DATA, cutoffs=CUTOFFS)
    for cutoff in CUTOFFS:
        close(together[together.cutoff == cutoff], fitted.predict(DATA, cutoffs=[cutoff]))
    panel, origins = fitted.read(DATA), Origins(np.array([2, 0, 1, 0]), np.array([310, 300, 325, 321]))
    batch = fitted.pipeline.model.predict(panel, origins).point
    for place in range(4):
        alone = fitted.pipeline.model.predict(panel, origins[place : place + 1]).point
        np.testing.assert_allclose(alone[0], batch[place], atol=1e-5)


def test_a_change_of_units_carries_through(model, fitted):
    # The other models have multiplicative parts, which depend on where zero is.
    shift = 5e4 * isinstance(resolve(model), farcast.Naive | farcast.SeasonalNaive | farcast.Ridge | Network | Chronos)
    moved = fit(model, TRAIN.assign(y=1000 * TRAIN.y + shift)).predict()
    np.testing.assert_allclose((moved.forecast - shift) / 1000, fitted.predict().forecast, atol=0.02)


def test_a_huge_level_keeps_its_sine(model):
    sine = np.sin(2 * np.pi * np.arange(300 + HORIZON) / 24)
    high, low = (fit(model, long({"a": level + sine[:300]})).predict().forecast - level for level in (1e9, 10))
    np.testing.assert_allclose(high, low, atol=0.05)
    assert (
        isinstance(model, farcast.Naive | farcast.Chronos3) or np.corrcoef(high, sine[300:])[0, 1] > 0.9
    )  # whose weights are random


def test_odd_series_give_finite_forecasts(model):
    gappy = np.where(np.random.default_rng(0).random(200) < 0.3, np.nan, wave(200))
    gappy[[0, -1]], gappy[80:130] = 10, np.nan
    series = {"gappy": gappy, "one": [3.0], "two": [3.0, 4.0], "spike": [0.0] * 30 + [50.0], "usual": wave(200)}
    constants = {"zero": 0.0, "seven": 7.0, "huge": 1e9}
    out = fit(model, long(series | {name: [value] * 200 for name, value in constants.items()}, aligned="end")).predict()
    assert len(out) == 8 * HORIZON
    assert np.isfinite(out[NUMBERS]).all().all()
    assert out.forecast[out.unique_id == "spike"].max() <= 150
    for name, value in constants.items():
        np.testing.assert_allclose(out.forecast[out.unique_id == name], value, rtol=1e-12, atol=1e-6)


@pytest.mark.parametrize("values", [[5.0], [5.0, 6.0], [4.0] * 60])
def test_a_lone_odd_series_gives_a_finite_forecast(model, values):
    out = farcast.forecast(long({"a": values}), HORIZON, model, freq="h")
    assert np.isfinite(out[NUMBERS]).all().all()
    assert out.forecast.between(3.999, 12).all()


def test_a_new_series_gets_a_forecast_and_is_named(fitted):
    out = fitted.predict(pd.concat([TRAIN, long({"new": 100 * wave(300, seed=9)})]))
    assert out.forecast[out.unique_id == "new"].between(500, 1500).all()
    assert any("new to the model: new" in note for note in fitted.notes)


def test_nothing_is_mutated_printed_or_written(model, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    data, state = TRAIN.copy(), np.random.get_state()[1].copy()  # noqa: NPY002
    before = pickle.dumps(vars(model))
    fit(model, data).predict(data)
    pd.testing.assert_frame_equal(data, TRAIN)
    assert pickle.dumps(vars(model)) == before
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_quantiles_never_cross_and_meet_the_interval_ends(fitted):
    out = fitted.predict(quantiles=["percentiles", 0.0001, 0.975])
    assert (np.diff(out.filter(like="q_")) >= 0).all()
    assert out["q_0.1"].equals(out.lo_80) and out["q_0.975"].equals(out.hi_95) and out["q_0.5"].equals(out.forecast)


def test_a_saved_model_answers_as_the_live_one(model, fitted, tmp_path):
    if isinstance(model, Ridge):
        with pytest.raises(farcast.FarcastError, match="Ridge cannot be saved"):
            fitted.save(tmp_path / "m.farcast")
        assert not list(tmp_path.iterdir())
        return
    fitted.save(tmp_path / "m.farcast")
    loaded = farcast.load(tmp_path / "m.farcast")
    pd.testing.assert_frame_equal(loaded.predict(), fitted.predict())
    pd.testing.assert_frame_equal(loaded.predict(DATA, cutoffs=CUTOFFS), fitted.predict(DATA, cutoffs=CUTOFFS))


def test_a_fresh_process_knows_every_model_and_component():
    """Here, other tests' imports would register them."""
    code = "import farcast; farcast.Triage; farcast.load; from farcast.persistence.components import BY_TAG; print(*BY_TAG)"
    tags = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    listed = (ROOT / "tests/persistence/components.txt").read_text().splitlines()
    assert set(tags) == {line.split()[0] for line in listed} > set(MODELS)
