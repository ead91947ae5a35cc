import numpy as np
import pandas as pd
import pytest
from samples import hourly, long, wave

import farcast
from farcast import FarcastError

NUMBERS = ["forecast", "lo_80", "hi_80", "lo_95", "hi_95"]
DATA = hourly(2, 300)


@pytest.fixture(scope="module")
def result():
    return farcast.backtest(DATA, 12, ["ridge", "seasonal-naive"], windows=3)


def test_a_fold_equals_fit_then_predict_on_truncated_data(result):
    rows = result.forecasts.query("model == 'ridge'")
    assert list(rows) == ["unique_id", "ds", *NUMBERS, "model", "cutoff", "actual"]
    assert sorted(set(rows.cutoff)) == DATA.ds[[263, 275, 287]].tolist()
    live = farcast.forecast(DATA[DATA.ds <= DATA.ds[275]], 12, "ridge")
    np.testing.assert_allclose(rows[rows.cutoff == DATA.ds[275]][NUMBERS], live[NUMBERS])
    assert "refitted at every cutoff" in result.policy


def test_scores_equal_a_slow_computation(result):
    rows = result.forecasts.merge(DATA)
    assert (rows.actual == rows.y).all()
    rows["scale"] = [
        DATA.y[(DATA.unique_id == r.unique_id) & (DATA.ds <= r.cutoff)].diff(24).abs().mean() for r in rows.itertuples()
    ]
    rows = (
        rows.eval("e = abs(y - forecast)").eval("mase = e / scale").eval("smape = 200 * e / (abs(y) + abs(forecast))")
    )
    rows = rows.eval("coverage_80 = lo_80 <= y <= hi_80").eval("mae = e").eval("square = e ** 2")
    for table, by in ((result.scores, ["model"]), (result.by_series, ["model", "unique_id"])):
        slow = rows.groupby(by)[["mase", "smape", "mae", "coverage_80", "square"]].mean().eval("rmse = square ** 0.5")
        fast = table.set_index(by).sort_index()
        pd.testing.assert_frame_equal(
            fast[slow.columns.drop("square")], slow.drop(columns="square"), check_index_type=False
        )
    ridge, naive = result.scores.itertuples()
    assert (ridge.model, naive.skill) == ("ridge", 0)
    assert ridge.skill == pytest.approx(1 - ridge.mase / naive.mase)
    assert ridge.seconds > 0


def test_wape_bias_and_sql_equal_a_slow_computation():
    data = DATA.assign(y=DATA.y.mask(DATA.index == 295) * np.where(DATA.unique_id == "s0", 1, -30))
    result = farcast.backtest(data, 12, ["theta"], windows=2, quantiles="deciles", point="mean")
    rows, losses = result.forecasts.dropna(subset="actual"), []
    for _, row in rows.iterrows():
        scale = data.y[(data.unique_id == row.unique_id) & (data.ds <= row.cutoff)].diff(24).abs().mean()
        for decile in range(1, 10):
            over = row[f"q_0.{decile}"] - row.actual
            losses.append(2 * (over * (1 - decile / 10) if over > 0 else -over * decile / 10) / scale)
    error, total = rows.forecast - rows.actual, rows.actual.abs().sum()
    expected = [error.abs().sum() / total, error.sum() / total, np.mean(losses)]
    assert len(rows) == 47 and result.scores[["wape", "bias", "sql"]].iloc[0].tolist() == pytest.approx(expected)


def test_without_refits_the_first_model_serves_every_window():
    result = farcast.backtest(DATA, 12, "ridge", windows=2, refit=False)
    model = farcast.Forecaster(12, "ridge").fit(DATA[DATA.ds <= DATA.ds[275]])
    np.testing.assert_allclose(result.forecasts[NUMBERS], model.predict(DATA, cutoffs=DATA.ds[[275, 287]])[NUMBERS])
    assert "not refitted" in result.policy


@pytest.mark.parametrize("freq", ["h", None])
def test_garbage_after_a_cutoff_does_not_reach_it(freq):
    data = long({"a": wave(300), "b": wave(300, 1)}, freq)
    garbage = data.assign(y=data.y.where(data.ds <= data.ds[199], 1e3 * np.sin(np.arange(600) * 2 * np.pi / 7)))
    clean, dirty = (farcast.backtest(table, 100, "ridge", windows=1).forecasts for table in (data, garbage))
    np.testing.assert_allclose(clean[NUMBERS], dirty[NUMBERS])


def test_a_stale_series_learns_nothing_from_the_others_later_rows():
    data = long({"stale": wave(200), "current": wave(300, 1)})
    garbage = data.assign(y=data.y.where(data.ds <= data.ds[187], -50))
    clean, dirty = (
        farcast.backtest(t, 12, "ridge", windows=1).forecasts.query("unique_id == 'stale'") for t in (data, garbage)
    )
    assert len(clean) == 12
    np.testing.assert_allclose(clean[NUMBERS], dirty[NUMBERS])


def test_fills_are_not_scored_and_undefined_terms_are_counted():
    y = wave(100)
    y[-3] = np.nan
    result = farcast.backtest(long({"flat": np.zeros(100), "gappy": y}), 5, "seasonal-naive", windows=1)
    assert result.forecasts.actual.isna().sum() == 1
    flat, gappy = result.by_series.itertuples()
    assert np.isnan([flat.mase, flat.smape]).all()
    assert (result.scores.undefined[0], result.scores.mase[0]) == (5, gappy.mase)


def test_too_many_windows_states_the_rows():
    with pytest.raises(FarcastError, match="more than 360 rows, and the longest series has 300"):
        farcast.backtest(DATA, 12, windows=30)


LONG = hourly(3, 1000)


@pytest.mark.parametrize("model", ["auto", "ridge", ["ridge", "theta"]])
def test_windows_that_share_a_search_get_new_weights_and_see_nothing_later(model):
    def forecasts(data, **how):
        result = farcast.backtest(data, 24, [model], windows=3, **how)
        return result.policy, result.forecasts.set_index("cutoff")[NUMBERS]

    first, middle, last = LONG.ds[[927, 951, 975]]
    policy, shared = forecasts(LONG)
    assert "from 1 of them" in policy
    np.testing.assert_allclose(shared.loc[first], farcast.forecast(LONG[LONG.ds <= first], 24, model)[NUMBERS])
    spoiled = forecasts(LONG.assign(y=LONG.y.mask(LONG.ds > middle, 3 * LONG.y - 40)))[1]
    np.testing.assert_array_equal(spoiled.loc[middle], shared.loc[middle])

    once, (policy, anew) = forecasts(LONG, refit=False)[1], forecasts(LONG, refit=True)
    assert policy.endswith("refitted at every cutoff")
    np.testing.assert_allclose(anew.loc[last], farcast.forecast(LONG[LONG.ds <= last], 24, model)[NUMBERS])
    assert not np.allclose(shared.loc[last].forecast, once.loc[last].forecast, rtol=1e-9, atol=0)
    np.testing.assert_allclose(shared.loc[last], anew.loc[last], rtol=0.05)


def test_a_history_that_has_grown_by_a_quarter_is_searched_anew():
    assert "from 2 of them" in farcast.backtest(LONG, 60, "naive", windows=5).policy  # 700 to 940 rows


def test_a_logarithm_is_not_kept_once_a_series_has_turned_negative():
    steps, rng = np.arange(1200), np.random.default_rng(0)
    series = {
        name: np.exp(steps / 200 + 0.8 * np.sin(steps * 2 * np.pi / 7) + rng.normal(0, 0.2, 1200)) for name in "abc"
    }
    series["a"][-200:] = rng.normal(-50, 1, 200)
    table = farcast.backtest(long(series, "D"), 14, "ridge", windows=2, stride=200, forecasts=True).forecasts
    assert table.forecast[(table.unique_id == "a") & (table.model == "ridge")][-14:].mean() == pytest.approx(
        -50, abs=10
    )
