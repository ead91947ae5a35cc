import numpy as np
import pandas as pd
import pytest
from samples import hourly, long, wave

import farcast
from farcast import Ridge


@pytest.mark.parametrize("shape", ["random", "sine"])
@pytest.mark.parametrize(("freq", "words"), [("h", "a weekly cycle (168 steps)"), (None, "a cycle of 168 steps")])
def test_a_planted_cycle_is_named(shape, freq, words):
    rng = np.random.default_rng(0)
    pattern = rng.standard_normal(168) if shape == "random" else np.sin(2 * np.pi * np.arange(168) / 168)
    data = long({"a": np.tile(pattern, 15) + 0.3 * rng.standard_normal(15 * 168)}, freq)
    found = farcast.Forecaster(12, "ridge").fit(data).explain()
    assert words in str(found)
    assert "Long memory" in str(found)
    assert shape == "sine" or found.strongest_lags.steps[0] % 168 == 0


def test_a_random_walks_weight_sits_on_the_last_values():
    walks = np.random.default_rng(0).standard_normal((3, 800)).cumsum(axis=1)
    found = farcast.Forecaster(6, "ridge").fit(long(dict(enumerate(walks)), "D")).explain()
    assert "sits on the last values" in str(found)
    assert found.strongest_lags.lag[0] == "the last values"


def covariates():
    rng = np.random.default_rng(0)
    series = {"a": wave(905, period=7, level=30), "b": wave(905, 1, period=7, level=30), "tiny": wave(10, level=30)}
    data = long(series, "D", aligned="end")
    data = data.assign(price=rng.random(1820), noise=rng.random(1820), lead=rng.standard_normal(1820))
    data["y"] += 6 * data.price + 2 * data.lead.shift(fill_value=0)
    return data.assign(y=data.y.mask(data.ds > data.ds[899]))


@pytest.mark.parametrize("config", [Ridge(lookback=28), Ridge(lookback=28, log=True, long_season=True)])
def test_the_split_sums_to_the_forecast(config):
    model = farcast.Forecaster(5, config, floor=31).fit(covariates(), known="price", past="lead", holidays="US")
    split = model.explain().split
    assert list(split)[2:] == ["forecast", "level", "lags", "calendar", "price", "holidays", "lead", "floor"]
    np.testing.assert_allclose(split.iloc[:, 3:].sum(axis=1), model.predict().forecast, rtol=1e-9)
    assert np.polyfit(covariates().price[900:905], split.price[:5], 1)[0] == pytest.approx(6, rel=0.25)


def test_other_models_show_each_covariates_effect():
    model = farcast.Forecaster(5, [Ridge(lookback=28), "theta"]).fit(covariates(), known=["price", "noise"])
    found = model.explain()
    assert found.effects.price.abs().mean() > 4 * found.effects.noise.abs().mean()
    assert set(found.leaderboard.model) == {"ridge", "theta", "ensemble", "seasonal naive"}
    assert "Check 1 series by hand" in str(found) and "tiny" in str(found)


def test_validation_figures_agree_with_a_backtest_and_survive_saving(tmp_path):
    data, config = hourly(4, 1500), Ridge(lookback=48)
    model = farcast.Forecaster(12, config).fit(data)
    model.save(tmp_path / "m")
    found = farcast.load(tmp_path / "m").explain()
    scores = farcast.backtest(data, 12, config, windows=30, refit=False).scores
    assert found.by_step.mase.mean() == pytest.approx(scores.mase[0], rel=0.08)
    np.testing.assert_allclose(found.coverage.held, found.coverage.nominal, atol=0.05)
    pd.testing.assert_frame_equal(found.settings, model.explain().settings)


def test_series_that_behave_alike_are_grouped():
    series = {f"{name}{i}": wave(1500, i, period) for name, period in (("fast", 5), ("slow", 37)) for i in range(2)}
    alike = farcast.Forecaster(6, Ridge(lookback=80, series_group=1)).fit(long(series)).explain().alike
    assert alike.group.tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize("options", [{"floor": 31}, {"clip_outliers": True}], ids=["floor", "clipping"])
def test_holidays_have_no_effect_in_a_week_without_any(options):
    y = wave(400, period=7, level=30)
    y[-2] += 500 * ("clip_outliers" in options)
    data = long({"a": y}, "D", "2023-07-01")  # ends in early August
    model = farcast.Forecaster(5, [Ridge(lookback=28), "theta"], **options).fit(data, holidays="US")
    np.testing.assert_allclose(model.explain().effects.holidays, 0, atol=1e-9)
