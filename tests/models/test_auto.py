"""The default model, from the outside. `tests/effects` has its effects."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import hourly, long, shop_days, single, wave

import farcast
from farcast.data.panel import Origins
from farcast.models.auto.model import Auto
from farcast.models.base import FitContext

DAYS, MONTHS = pd.date_range("2023-01-01", periods=428), pd.date_range("2019", periods=72, freq="MS")
PROMO = np.random.default_rng(0).random(len(DAYS)) < 0.15


def monthly(seed=0):
    return 100 + 15 * np.sin(2 * np.pi * np.arange(72) / 12) + 2 * np.random.default_rng(seed).normal(size=72)


def promoted(lifts, first=0):
    series = {name: shop_days(DAYS, at) * np.where(PROMO, lift, 1) for at, (name, lift) in enumerate(lifts.items())}
    table = long(series, "D", DAYS[0]).assign(promo=np.tile(PROMO, len(lifts)))
    return table.assign(y=table.y.where(table.ds < DAYS[400]))[table.ds >= DAYS[first]]


def lift_in(table):
    ratio = table.forecast.to_numpy() / shop_days(DAYS, noise=0)[400:]
    return ratio[PROMO[400:]].mean() / ratio[~PROMO[400:]].mean()


def test_it_shows_a_leaderboard_and_imports_no_torch_and_no_hub():
    board = farcast.Forecaster(6).fit(single(MONTHS, monthly())).notes[-1]
    assert {"zero-shot", "ridge", "theta", "ensemble", "seasonal"} <= set(board.split())
    code = "import sys, farcast, samples; farcast.forecast(samples.hourly(1, 2600), 2); print({'torch', 'huggingface_hub'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert done.stdout.strip() == "set()"


def test_trees_find_what_acts_together_and_widen_a_spiky_hour_on_one_side(tmp_path, monkeypatch):
    rng, hours = np.random.default_rng(0), pd.date_range("2024", periods=4024, freq="h")
    a, b = rng.integers(2, size=(2, len(hours)))
    truth = wave(len(hours), noise=0) + 2 * (a ^ b)
    y = truth + rng.normal(0, 0.3, len(hours)) + 10 * (hours.hour == 18) * (rng.random(len(hours)) < 0.3)
    table = single(hours, np.where(hours < hours[4000], y, np.nan)).assign(a=a, b=b)
    model = farcast.Forecaster(24).fit(table, known=["a", "b"])
    out, spiky = model.predict(), hours[4000:].hour == 18
    assert np.abs(out.forecast - truth[4000:])[~spiky].mean() < 0.45  # 1 without the trees
    above, below = out.hi_95 - out.forecast, out.forecast - out.lo_95
    assert above[spiky].item() > max(3 * above[~spiky].median(), 2 * below[spiky].item())
    model.save(tmp_path / "m.farcast")
    assert farcast.load(tmp_path / "m.farcast").predict().equals(out)
    monkeypatch.setenv("FARCAST_THREADS", "1")
    assert farcast.forecast(table, 24, known=["a", "b"]).equals(out)


def test_a_spent_time_limit_still_gives_a_forecast():
    model = farcast.Forecaster(4, time_limit=1e-6).fit(hourly(1, 2600))
    assert "the time limit cut the fit short" in model.notes
    np.testing.assert_allclose(model.predict().forecast, wave(2604, noise=0)[-4:], atol=0.7)


def test_a_folds_base_forecasts_read_nothing_after_its_start():
    panel = farcast.read(promoted({"a": 2, "b": 1.5}).dropna(), known="promo", target="y")
    holdout = Auto().holdout(panel, 7, brief=True)
    fold, early = holdout.folds[0], []
    later = panel.row_ticks >= (panel.starts + fold.ends).max()
    for values in (panel.values, np.where(later, panel.values * np.where(panel.known[:, 0], 1.2, 1), panel.values)):
        fitted = Auto().cross_validate(replace(holdout, panel=replace(panel, values=values)), FitContext(sampled=True))[
            0
        ]
        early.append(fitted.early.base.predict(panel, fold.origins).point)
    np.testing.assert_array_equal(*early)


@pytest.mark.parametrize("factor", [10, 0.1])
def test_one_wild_last_value_moves_the_forecast_little_and_is_named(factor):
    clean = farcast.forecast(single(MONTHS, monthly()), 12)
    model = farcast.Forecaster(12).fit(single(MONTHS, monthly() * np.where(MONTHS[-1] == MONTHS, factor, 1)))
    assert np.abs(model.predict().forecast - clean.forecast).max() < 8
    assert any("1 recent outlier: value at 2024-12-01" in note for note in model.notes)
    assert model.explain().outliers.date.tolist() == [MONTHS[-1]]


def test_an_odd_series_neither_widens_nor_moves_its_neighbours():
    series = {f"s{seed}": monthly(seed) for seed in range(3)}
    alone, beside = (
        farcast.forecast(long(series | more, "MS"), 12).query("unique_id != 'z'")
        for more in ({}, {"z": np.r_[np.zeros(55), 1.6 ** np.arange(17)]})
    )
    assert np.abs(beside.forecast - alone.forecast).max() < 3
    assert (beside.hi_95 - beside.lo_95).mean() < 1.4 * (alone.hi_95 - alone.lo_95).mean()


@pytest.mark.parametrize(
    "table",
    [
        single(MONTHS, np.tile(np.random.default_rng(0).uniform(50, 150, 12), 6)),
        long({"a": wave(400, period=11, noise=0.02)}, "D"),
    ],
)
def test_the_mix_is_never_clearly_behind_a_member(table):
    board = farcast.Forecaster(12).fit(table).explain().leaderboard.set_index("model").mase
    assert not board["ensemble"] > 1.081 * board.min() + 1e-9


def test_a_sharp_yearly_season_is_forecast_in_full_from_the_quiet_months():
    days = pd.date_range("2020-03-01", "2024-12-31")
    truth = (
        shop_days(days, noise=0)
        * (1 + 2 * np.exp(-(((days.day_of_year - 290) / 12) ** 2)))
        * np.linspace(1, 1.3, len(days))
    )
    out = farcast.forecast(single(days, truth * shop_days(days) / shop_days(days, noise=0))[:-300], 300)
    peak = slice(-84, -70)
    assert out.forecast[peak].mean() == pytest.approx(truth[peak].to_numpy().mean(), rel=0.1)


def test_a_short_history_keeps_intervals_that_grow_with_the_horizon():
    for seed in range(8):
        out = farcast.forecast(single(MONTHS[:30], 100 + np.random.default_rng(seed).normal(size=30).cumsum()), 24)
        widths = (out.hi_80 - out.lo_80).to_numpy().reshape(4, 6).mean(axis=1)
        assert (np.diff(widths) > 0).all()


def test_a_new_series_gets_the_pooled_effect_and_then_its_own_from_before_each_origin():
    model = farcast.Forecaster(28).fit(promoted({"a": 2, "b": 2.3, "c": 1.7}), known="promo", target="y")
    unseen = promoted({"new": 2}, first=340)
    unseen = unseen.assign(promo=unseen.promo & unseen.y.isna(), y=unseen.y / np.where(unseen.promo, 2, 1))
    assert lift_in(model.predict(unseen)) == pytest.approx(2, rel=0.1)
    own = promoted({"new": 4})
    assert lift_in(model.predict(own)) == pytest.approx(4, rel=0.1)
    spoilt = own.assign(y=own.y.where(own.ds <= DAYS[200], own.y * np.where(own.promo, 9, 1)))
    origins, fitted = Origins(np.zeros(3, int), np.array([60, 201, 300])), model.pipeline.model
    with_others, alone = fitted.predict(model.read(spoilt), origins), fitted.predict(model.read(own), origins[1:2])
    np.testing.assert_allclose(with_others.quantiles[:, 1], alone.quantiles[:, 0], rtol=1e-4)


def test_a_covariate_is_not_followed_far_past_its_range_and_that_is_named():
    x = np.random.default_rng(0).uniform(0, 10, len(DAYS))
    table = single(DAYS, np.where(DAYS[-2] > DAYS, shop_days(DAYS) + 10 * x, np.nan)).assign(x=np.r_[x[:-2], 12, 500])
    model = farcast.Forecaster(2).fit(table, known="x", target="value")
    np.testing.assert_allclose(model.predict().forecast - shop_days(DAYS, noise=0)[-2:], [120, 150], rtol=0.1)
    assert any(note.startswith("x goes far outside") and note.endswith("(500)") for note in model.notes)


def test_hours_that_are_always_zero_stay_zero_whatever_the_weather():
    hours, rng = pd.date_range("2024", periods=24 * 40, freq="h"), np.random.default_rng(0)
    warmth, is_open = rng.normal(size=len(hours)), (hours.hour >= 8) & (hours.hour < 23)
    y = (50 + 30 * np.sin(hours.hour / 3) ** 2 + 8 * warmth + rng.normal(size=len(hours))) * is_open
    out = farcast.forecast(
        single(hours, np.where(hours < hours[-24], y, np.nan)).assign(warmth=warmth), 24, known="warmth"
    )
    assert not out.iloc[~is_open[-24:], 1:].to_numpy().any() and np.abs(out.forecast - y[-24:]).mean() < 3


def test_weekdays_without_rows_are_closed_but_gaps_at_random_and_an_outage_are_not():
    table, late = single(DAYS, shop_days(DAYS)), DAYS[-42] <= DAYS
    model = farcast.Forecaster(14).fit(table[~late | (DAYS.day_of_week != 2)])
    out = model.predict()
    assert (out.hi_95 == 0).equals(out.date.dt.day_of_week == 2) and any("as closed" in note for note in model.notes)
    gappy = {
        f"s{seed}": np.where(np.random.default_rng(seed).random(200) < 0.4, np.nan, shop_days(DAYS[:200]))
        for seed in range(40)
    }
    gappy["outage"] = np.where((np.arange(200) > 160) & (np.arange(200) < 197), np.nan, shop_days(DAYS[:200]))
    assert farcast.forecast(long(gappy, "D"), 7).forecast.min() > 20


def test_an_off_season_and_holidays_without_rows_are_closed_and_an_event_can_open_a_sunday():
    days = pd.date_range("2022-05-01", "2024-09-30")
    table = single(days, shop_days(days))
    assert not farcast.forecast(table[days.month.isin([5, 6, 7, 8, 9])], 90).hi_95.any()
    sundays = pd.DatetimeIndex(["2023-03-05", "2023-10-01", "2024-03-03", "2024-10-06"])
    holiday = farcast.read(table, holidays="US").known_covariates[:, 0] > 0
    rows = table[~holiday & ((days.day_of_week < 6) | days.isin(sundays))]
    out = farcast.forecast(rows, 14, freq="D", holidays="US", events=pd.DataFrame({"name": "open", "date": sundays}))
    assert out.date[out.hi_95 == 0].dt.day.tolist() == [13, 14] and out.forecast[5] == pytest.approx(50, rel=0.3)


@pytest.mark.parametrize("end", ["2024-03-28", "2024-04-02", "2024-10-24"])
def test_a_shop_keeps_its_hours_when_the_clocks_change_and_the_sun_does_not(end):
    hours = pd.date_range(end=pd.Timestamp(end, tz="Europe/Berlin") + pd.Timedelta(days=5), periods=24 * 230, freq="h")
    noise = 1 + 0.03 * np.random.default_rng(0).normal(size=len(hours))
    truth = {
        name: 50 * noise * ((clock.hour >= 9) & (clock.hour < 17))
        for name, clock in (("shop", hours), ("sun", hours.tz_convert("UTC")))
    }
    table = pd.concat(single(hours, y)[:-120].assign(site=name) for name, y in truth.items())
    out = farcast.forecast(table, 120).forecast.to_numpy().reshape(2, -1)
    assert np.abs(out - [y[-120:] for y in truth.values()]).max() < 10


def test_a_promotion_wakes_no_dead_series_and_keeps_the_spread_of_counts():
    table = promoted({"a": 1})
    y = (shop_days(DAYS) * np.linspace(1, 3, len(DAYS)) + 80 * PROMO) * (DAYS[280] > DAYS)
    assert farcast.forecast(table.assign(y=table.y * 0 + y), 28, known="promo", target="y").forecast.max() < 3
    sales = np.random.default_rng(0).poisson(np.where(PROMO, 8, 0.2))
    out = farcast.forecast(table.assign(y=table.y * 0 + sales), 28, known="promo", target="y")[PROMO[400:]]
    assert out.forecast.between(6, 10).all() and out.lo_80.min() >= 2 and out.hi_80.max() <= 16


def test_intervals_hold_and_grow_with_the_horizon():
    rng, steps = np.random.default_rng(0), np.arange(112)
    noise = {"walk": lambda: rng.normal(size=112).cumsum(), "heavy": lambda: rng.standard_t(3, 112)}
    for kind, draw in noise.items():
        y = np.array([200 + rng.uniform(0, 9) * np.sin(2 * np.pi * steps / 12) + draw() for _ in range(150)])
        out = farcast.forecast(long(dict(enumerate(y[:, :100])), "MS"), 12).assign(y=y[:, 100:].ravel())
        assert 0.75 < out.y.between(out.lo_80, out.hi_80).mean() < 0.86, kind
        assert 0.92 < out.y.between(out.lo_95, out.hi_95).mean() < 0.98, kind
        widths = (out.hi_80 - out.lo_80).groupby(out.ds).mean()
        assert widths.iloc[-1] > (2.5 if kind == "walk" else 0.95) * widths.iloc[0]


def test_effects_are_named_with_their_sizes_in_explain_and_the_report(tmp_path):
    days = pd.date_range("2021-01-01", "2024-06-30")
    price = np.random.default_rng(0).uniform(8, 12, len(days))
    y = (
        shop_days(days)
        * (1 + (days.day == 20))
        * np.where((days.month == 12) & (days.day == 25), 0.05, 1)
        * (price / 10) ** -1.5
    )
    model = farcast.Forecaster(30).fit(
        single(days, y).assign(price=price), known="price", target="value", holidays="US"
    )
    found = model.explain()
    table = found.named_effects.set_index("effect")
    assert table["size"]["Christmas Day"] == "−95%" and table.share["the 20th"] == pytest.approx(1, abs=0.05)
    assert float(table["size"]["price"].removeprefix("elasticity −")) == pytest.approx(1.5, abs=0.07)
    assert "  Christmas Day: −95%" in found.summary and (table.share.abs() > 0.1).sum() == 3
    assert found.effects.calendar.argmax() == 19
    model.report(tmp_path / "r.html")
    assert "Christmas Day" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("model", ["auto", "zero-shot"])
def test_a_slow_seller_among_fast_ones_is_forecast_its_mean_and_not_nothing(model):
    rng = np.random.default_rng(0)
    fast = {f"fast{number}": rng.lognormal(3, 0.8, 300) for number in range(9)}
    data = long(fast | {"slow": 4.0 * (rng.random(300) < 0.3)}, "D")
    table = farcast.forecast(data, 14, model, quantiles=[0.5]).set_index("unique_id")
    assert (table.loc["slow", "q_0.5"] == 0).all() and table.loc["slow", "forecast"].mean() == pytest.approx(
        1.2, rel=0.3
    )
    np.testing.assert_allclose(table.drop("slow")["forecast"], table.drop("slow")["q_0.5"])


@pytest.mark.parametrize("model", ["auto", "zero-shot"])
@pytest.mark.parametrize("idle", [30, 100, 280])
def test_a_product_that_has_ended_is_not_taken_for_a_slow_seller(model, idle):
    rng = np.random.default_rng(0)
    series = {f"fast{number}": rng.normal(50, 5, 400) for number in range(6)}
    series["fast0"][-idle:] = 0
    table = farcast.forecast(long(series, "D"), 28, model, quantiles=[0.5]).set_index("unique_id").loc["fast0"]
    np.testing.assert_allclose(table["forecast"], table["q_0.5"])
    assert table["forecast"].iloc[:3].mean() < 0.5
