import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from samples import hourly, long, wave

import farcast
from farcast import KAN, NHITS, TCN, AOSNet, FarcastError, Informer, Ridge
from farcast.onnx import formulas

TINY = {"width": 16, "lookback": 30, "max_steps": 20, "batch_size": 32}


def exported(model, tmp_path):
    model.export(tmp_path / "m.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    return session, {given.name: given.shape for given in session.get_inputs()}


@pytest.mark.parametrize(
    "config",
    [Ridge(), TCN(**TINY, depth=2), *(kind(**TINY) for kind in (AOSNet, NHITS, KAN, Informer))],
    ids=lambda config: config.name,
)
def test_raw_history_in_and_the_users_units_out(config, tmp_path):
    data = long({"a": 100 * wave(800)})
    model = farcast.Forecaster(12, config).fit(data[:700])
    session, inputs = exported(model, tmp_path)
    assert set(inputs) == ({"history", "time"} if config.name in ("tcn", "informer") else {"history"})
    assert b"site-packages" not in (tmp_path / "m.onnx").read_bytes()
    for ends in (np.array([750]), 700 + 13 * np.arange(7)):
        history = np.array([data.y[end + 1 - inputs["history"][1] : end + 1] for end in ends], np.float32)
        feeds = {"history": history, "time": data.ds[ends].to_numpy("M8[s]").astype(np.int64)}
        expected = model.predict(data, cutoffs=data.ds[ends])
        found = session.run(None, {name: feeds[name] for name in inputs})
        for output, values in zip(session.get_outputs(), found, strict=True):
            np.testing.assert_allclose(values.ravel(), expected[output.name], atol=0.5)


@pytest.mark.parametrize(
    ("config", "freq", "names"),
    [
        (Ridge(share_weights=False, log=True, long_season=True), "D", {"history", "series", "time", "known", "past"}),
        ([Ridge(lookback=14), Ridge(lookback=40)], "D", {"history", "series", "known", "past"}),
        (TCN(**TINY, depth=1), "B", {"history", "series", "time", "known", "past"}),
        (Informer(**TINY, depth=1, patch=2), "MS", {"history", "series", "time", "known", "past"}),
    ],
    ids=["ridge", "ensemble", "trading days", "channels"],
)
def test_several_series_with_covariates_pass_the_exports_own_check(config, freq, names, tmp_path):
    rng = np.random.default_rng(0)
    data = long({name: wave(900, period=7, level=30) for name in "ab"}, freq, "2000-01-01")
    data = data.assign(x=rng.random(1800), promo=rng.choice(["tv", "none"], 1800))
    data = data.assign(z=rng.standard_normal(1800), kind=data.unique_id)
    data["y"] += 3 * data.x + 2 * (data.promo == "tv") + 2 * data.z.shift(fill_value=0)
    model = farcast.Forecaster(5, config).fit(data, known=["x", "promo"], past="z", static="kind")
    session, inputs = exported(model, tmp_path)
    assert set(inputs) == names
    assert json.loads(session.get_modelmeta().custom_metadata_map["series"]) == ["a", "b"]


def test_a_short_series_in_a_zone_with_a_floor(tmp_path):
    times = pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Berlin")
    data = long({"a": np.linspace(60, 1, 60)}).assign(ds=times)
    session, inputs = exported(farcast.Forecaster(30, "ridge").fit(data, season=1), tmp_path)
    lookback = inputs["history"][1]
    outputs = session.run(None, {"history": np.linspace(lookback, 1, lookback, dtype=np.float32)[None]})
    assert np.min(outputs) == outputs[0][0, -1] == 0


@pytest.mark.parametrize("cap", [7.5, "seats"])
def test_counts_and_a_cap_are_in_the_file(cap, tmp_path):
    y = np.random.default_rng(0).poisson(6, 403).astype(float)
    data = long({"a": np.r_[y[:400], [np.nan] * 3]}, "D").assign(seats=np.where(np.arange(403) % 2, 7.5, 30))
    model = farcast.Forecaster(3, "ridge", cap=cap).fit(data, known="seats")
    session, inputs = exported(model, tmp_path)
    lookback = inputs["history"][1]
    feeds = {"history": y[None, 400 - lookback : 400], "known": data.seats.to_numpy()[None, 400 - lookback :, None]}
    found = session.run(["hi_95"], {name: feeds[name].astype(np.float32) for name in inputs})[0][0]
    assert found.tolist() == model.predict().hi_95.tolist() and found[1] == 7


def test_an_export_that_differs_is_refused_and_writes_nothing(tmp_path, monkeypatch):
    model, ridge = farcast.Forecaster(4, "ridge").fit(hourly(1)), formulas.ridge
    with pytest.raises(FarcastError, match="float32"):
        farcast.Forecaster(4, "ridge").fit(hourly(1, level=1e9)).export(tmp_path / "m.onnx")
    monkeypatch.setattr(formulas, "ridge", lambda *given: ridge(*given) + 0.1)
    with pytest.raises(FarcastError, match="differs from predict"):
        model.export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_an_ensemble_names_the_members_that_can_be_exported(tmp_path):
    with pytest.raises(FarcastError, match=r"theta cannot be exported.*--model ridge"):
        farcast.Forecaster(4, ["theta", "ridge"]).fit(hourly(1)).export(tmp_path / "m.onnx")
