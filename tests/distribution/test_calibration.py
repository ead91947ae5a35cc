import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import hourly, long, wave

import farcast
from farcast.distribution.conformal import conformal_quantiles


def covered(out, truth, level):
    rows = out.merge(truth, on=["unique_id", "ds"])
    return rows.assign(hit=rows.y.between(rows[f"lo_{level}"], rows[f"hi_{level}"]))


@pytest.mark.parametrize("model", ["ridge", "seasonal-naive"])
def test_bands_cover_on_a_large_panel_of_mixed_scales(model):
    rng = np.random.default_rng(0)
    data = long({i: 10.0 ** (i % 5) * rng.standard_t(5, 90).cumsum() for i in range(1200)}, freq=None)
    out = farcast.forecast(data[data.ds < 82], 8, model, season=1, floor=None)
    for level in (80, 95):
        rows = covered(out, data, level)
        assert rows.hit.mean() == pytest.approx(level / 100, abs=0.03)
        np.testing.assert_allclose(rows.groupby("ds").hit.mean(), level / 100, atol=0.05)
        np.testing.assert_allclose(rows.groupby(rows.unique_id % 5).hit.mean(), level / 100, atol=0.06)
    width = (out.hi_80 - out.lo_80).to_numpy().reshape(-1, 8)
    assert np.median(width[:, -1] / width[:, 0]) == pytest.approx(np.sqrt(8), rel=0.2)


def test_long_series_with_unlike_tails_each_get_their_coverage():
    rng = np.random.default_rng(1)
    data = long({"light": rng.uniform(-1, 1, 6000), "heavy": rng.standard_t(2, 6000)}, freq=None)
    model = farcast.Forecaster(2, "ridge").fit(data[data.ds < 4000], season=1)
    rows = covered(model.predict(data, cutoffs=range(4000, 5990, 2)), data, 80)
    np.testing.assert_allclose(rows.groupby("unique_id").hit.mean(), 0.8, atol=0.04)


def test_the_quantile_has_the_finite_sample_correction():
    scores = np.arange(1.0, 20)
    assert conformal_quantiles(scores, np.array([0.8, 0.95]), 19).tolist() == [16, 19]
    assert conformal_quantiles(scores, np.array([0.99]), 19)[0] > 19


@pytest.fixture(scope="module")
def model():
    return farcast.Forecaster(5, "ridge").fit(hourly(2))


@given(st.lists(st.floats(1, 99.99).map(lambda level: round(level, 2)), min_size=2, max_size=5, unique=True))
def test_ends_never_cross(model, levels):
    out, names = model.predict(level=levels), [f"{level:g}" for level in sorted(levels)]
    ordered = out[[*(f"lo_{name}" for name in names[::-1]), "forecast", *(f"hi_{name}" for name in names)]]
    assert (np.diff(ordered) >= 0).all()


def test_a_subset_of_ids_equals_those_rows_of_the_whole():
    data = long({level: level * wave(300, seed=i) for i, level in enumerate((1, 1000, 1_000_000))})
    model = farcast.Forecaster(5).fit(data)
    whole = model.predict(data)
    pd.testing.assert_frame_equal(model.predict(data[data.unique_id == 1000]), whole[5:10].reset_index(drop=True))


def test_the_floor():
    falling = np.linspace(60, 1, 60) + 0.1 * np.sin(np.arange(60))
    data = long({"sales": falling, "price": np.r_[-1, falling[1:]]}, freq=None)
    model = farcast.Forecaster(10, "ridge").fit(data)
    lowest = model.predict().groupby("unique_id")[["forecast", "lo_95"]].min()
    assert lowest.loc["sales"].tolist() == [0, 0]
    assert (lowest.loc["price"] < 0).all()
    assert any("floor raised the forecast of 1 series: sales" in note for note in model.notes)
    assert model.predict(data[data.ds > 5]).lo_95.min() < 0  # the model remembers that the price was negative
    assert farcast.forecast(data[:60], 10, "ridge", floor=None).forecast.min() < 0
    assert farcast.forecast(data, 10, "ridge", floor=0.5).lo_95.min() == 0.5


def test_too_little_history_is_flagged():
    model = farcast.Forecaster(12).fit(long({"a": wave(15)}))
    assert any("intervals are rough" in note for note in model.notes)
    assert (model.predict().eval("hi_80 - lo_80") > 0).all()
