import socket
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import assert_same, long, wave

import farcast
from farcast import Chronos2, FarcastError
from farcast.data.panel import Origins
from farcast.models import chronos as module
from farcast.models.chronos import FittedChronos

DATA = long({"a": wave(208)}).assign(x=np.random.default_rng(0).integers(0, 2, 208).astype(float)).eval("y = y + 4 * x")


def test_it_equals_the_pipeline_with_covariates_and_the_file_holds_no_weights(chronos, tmp_path):
    past, future = DATA[:200], DATA[200:].drop(columns="y")
    model = farcast.Forecaster(8, "chronos-2").fit(past, known="x")
    direct = chronos.predict_df(past, future, "unique_id", "ds", "y", 8, [0.5])
    np.testing.assert_allclose(model.predict(future=future).forecast, direct["0.5"], atol=1e-3)
    model.save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 50_000


def test_weights_from_a_folder(chronos, tmp_path):
    chronos.save_pretrained(tmp_path / "weights")
    panel = farcast.read(DATA)
    ours, hub = (
        one.fit(panel, 4).predict(panel, panel.latest).point
        for one in (Chronos2(str(tmp_path / "weights")), Chronos2())
    )
    np.testing.assert_allclose(ours, hub)
    with pytest.raises(FarcastError, match="Cannot load"):
        Chronos2(str(tmp_path)).fit(panel, 4)


def with_weather(length=160):
    """The effects are in no order, so the categories' codes say nothing."""
    rng, effects = np.random.default_rng(0), {"a": 0, "b": 20, "c": 5, "d": 30, "e": -10, "f": 12}
    weather = rng.choice(np.array(list(effects), object), length)
    return long({"a": 50 + np.array([effects[one] for one in weather]) + rng.normal(size=length)}).assign(k=weather)


def forecasts(panel, fitted=None, series=slice(None)):
    return (
        (fitted or Chronos2().fit(panel, 8))
        .predict(panel, Origins(np.arange(len(panel)), panel.ends - 8)[series])
        .point
    )


@pytest.mark.parametrize("role", ["known", "past"])
def test_text_covariates_are_read_as_the_pipeline_reads_strings(chronos, role):
    data = with_weather()
    data.loc[[50, 159], "k"] = [None, "new"]
    data.loc[:3, "k"] = None
    filled = data.ffill().fillna("blank")  # as the reader takes them
    past, future = filled[:152], filled[152:].drop(columns="y")
    direct = chronos.predict_df(past, future if role == "known" else None, "unique_id", "ds", "y", 8, [0.5])
    np.testing.assert_allclose(forecasts(farcast.read(data, **{role: "k"}))[0], direct["0.5"], atol=0.01)


def test_a_constant_covariate_gives_the_same_in_any_batch(chronos):
    data = with_weather()
    others = [data[13 * i :].assign(unique_id=f"b{i}", k="a", y=data.y * 1.37 + i) for i in range(1, 7)]
    panel = farcast.read(pd.concat([data, *others]).assign(price=1.37), known=["k", "price"])
    alone = [forecasts(panel, series=[series])[0] for series in range(len(panel))]
    np.testing.assert_allclose(forecasts(panel), alone, atol=1e-3)


def test_a_model_of_0_2_0_still_reads_text_as_codes(chronos):
    panel = farcast.read(with_weather(), known="k")
    old = FittedChronos(8, 4096, "chronos-2", "amazon/chronos-2", None, encode_covariates=False)
    np.testing.assert_array_equal(
        forecasts(panel, old), forecasts(replace(panel, spec=replace(panel.spec, levels={})), old)
    )


def test_cached_weights_need_no_hub_and_a_saved_model_keeps_its_revision(chronos, tmp_path, monkeypatch):
    def no_network(*arguments):
        pytest.fail("the hub was asked")

    def loaded(folder, device):
        assert folder.name == model.pipeline.model.revision
        return chronos

    monkeypatch.setattr(socket, "getaddrinfo", no_network)
    monkeypatch.setattr(socket.socket, "connect", no_network)
    monkeypatch.setattr(module, "_loaded", module._loaded.__wrapped__)
    Chronos2().fit(farcast.read(DATA), 4)
    monkeypatch.setattr(module, "_loaded", lambda folder, device: chronos)
    model = farcast.Forecaster(4, "chronos-2").fit(DATA[:40], target="y")
    model.save(tmp_path / "m")

    cache = tmp_path / "models--amazon--chronos-2"  # in which a newer revision has arrived
    for revision in (model.pipeline.model.revision, "f" * 40):
        (cache / "snapshots" / revision).mkdir(parents=True)
        for name in module.FILES:
            (cache / "snapshots" / revision / name).touch()
    (cache / "refs").mkdir()
    (cache / "refs" / "main").write_text("f" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert Chronos2().fit(farcast.read(DATA), 4).revision == "f" * 40
    monkeypatch.setattr(module, "_loaded", loaded)
    assert_same(farcast.load(tmp_path / "m").predict(), model.predict())


@pytest.mark.filterwarnings("error::UserWarning")
def test_past_its_native_horizon_it_follows_covariates_with_a_note_and_no_warning(chronos, monkeypatch):
    monkeypatch.setattr(chronos.model.chronos_config, "max_output_patches", 1)  # 16 steps, which is quick
    panel = farcast.read(DATA, known="x")
    fitted = Chronos2().fit(panel, 32)
    mean = fitted.predict(panel, Origins(np.array([0]), np.array([176]))).point[0]
    assert np.abs(mean - DATA.y[176:])[16:].mean() < 1
    assert "trained for 16 steps" in fitted.notes[0]


def test_the_callers_torch_settings_change_nothing(chronos, odd_torch):
    panel = farcast.read(DATA, known="x")
    expected = forecasts(panel)
    with odd_torch():
        np.testing.assert_array_equal(forecasts(panel), expected)


def test_chronos_3_equals_its_pipeline_on_each_series_alone(tiny_chronos_3):
    from chronos import Chronos3Pipeline

    panel, pipeline = farcast.read(DATA, known="x"), Chronos3Pipeline.from_pretrained(tiny_chronos_3.weights)
    origins, y, x = Origins(np.zeros(2, int), np.array([190, 200])), DATA.y.to_numpy(), DATA.x.to_numpy()
    found = tiny_chronos_3.fit(panel, 8).predict(panel, origins)
    for end, point in zip(origins.position, found.point, strict=True):
        task = {
            "target": y[end - 64 : end],
            "past_covariates": {"x": x[end - 64 : end]},
            "future_covariates": {"x": x[end : end + 8]},
        }
        np.testing.assert_allclose(
            point, pipeline.predict_quantiles([task], 8, clip_nonnegative=False)[1][0][0], atol=1e-3
        )


def test_chronos_3_would_read_later_origins_if_it_were_let(tiny_chronos_3, monkeypatch):
    def moved():
        both = [farcast.read(DATA.assign(y=DATA.y.where(DATA.index < 190, later))) for later in (DATA.y, -DATA.y)]
        origins = Origins(np.zeros(2, int), np.array([190, 200]))
        first, second = (tiny_chronos_3.fit(panel, 8).predict(panel, origins).point[0] for panel in both)
        return np.abs(first - second).max()

    assert moved() < 1e-5
    monkeypatch.setitem(module.CHRONOS_3_SETTINGS, "cross_learning", True)
    assert moved() > 1e-3


def test_weights_of_the_other_chronos_are_refused(tiny_chronos_3):
    with pytest.raises(FarcastError, match="Chronos3Pipeline, and not for chronos-2"):
        Chronos2(tiny_chronos_3.weights).fit(farcast.read(DATA), 4)


def test_a_launch_is_not_taken_for_a_steep_trend(chronos):
    panel = farcast.read(long({"new": [0.0] * 46 + [6, 8], **{name: wave(48) for name in "abc"}}, "MS"))
    new = panel.latest[panel.keys == "new"]
    fitted = Chronos2().fit(panel, 6)
    assert (
        fitted.predict(panel, new).point.max() < 12 < replace(fitted, from_launch=False).predict(panel, new).point.max()
    )
