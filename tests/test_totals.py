"""`by`: forecasts at every level, which add up."""

import numpy as np
import pandas as pd
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import assert_same, long, wave
from scipy.sparse import csr_array

import farcast
from farcast import FarcastError
from farcast.distribution.hierarchy import Hierarchy
from farcast.distribution.reconciliation import chosen_weight, reconciled
from farcast.distribution.total_history import PartialSums, total_history

BY = ["region", "item", ("region", "item")]
KEYS = ["store", "item", "region"]


def shops(days=120, stores=4):
    tables = [
        long({item: wave(days, 3 * store + place, 7, 1, 10 * (store + 1))}, "D").assign(
            store=store, region="NS"[store % 2]
        )
        for store in range(stores)
        for place, item in enumerate(["tea", "jam"])
    ]
    return pd.concat(tables, ignore_index=True).rename(columns={"unique_id": "item"})[[*KEYS, "ds", "y"]]


DATA, IDS = shops(), {"id": ["store", "item"]}


def assert_adds_up(table, column="forecast", within=("ds",)):
    is_total = (table[KEYS] == "(all)").any(axis=1)
    parts, checked = table[~is_total], 0
    for pattern, totals in table[is_total].groupby([table[key] != "(all)" for key in KEYS]):
        keys = [key for key, kept in zip(KEYS, pattern, strict=True) if kept] + list(within)
        sums = totals.merge(parts.groupby(keys)[column].sum().rename("sum").reset_index(), "left")
        np.testing.assert_allclose(sums[column], sums["sum"], rtol=1e-12, atol=1e-9)
        checked += len(sums)
    assert checked


@pytest.fixture(scope="module")
def model():
    return farcast.Forecaster(14, "theta", by=BY).fit(DATA, **IDS)


@given(st.integers(0, 99), st.sampled_from([1 / 16, 1.0]))
def test_reconciling_is_mint(seed, weight):
    rng = np.random.default_rng(seed)
    summing = np.vstack([np.ones(6), np.kron(np.eye(2), np.ones(3)), np.kron(np.ones(2), np.eye(3))])
    means, variances = rng.normal(size=(6, 4)), rng.uniform(0.5, 3, (6, 4))
    totals = summing @ means + rng.uniform(-1, 1, (6, 4))
    found, whole = reconciled(csr_array(summing), means, variances, totals, weight), np.vstack([summing, np.eye(6)])
    for step in range(4):
        precision = np.diag(1 / np.r_[summing @ variances[:, step] / weight, variances[:, step]])
        expected = np.linalg.solve(
            whole.T @ precision @ whole, whole.T @ precision @ np.r_[totals[:, step], means[:, step]]
        )
        np.testing.assert_allclose(found[:, step], expected, atol=1e-8)


@pytest.mark.parametrize(("bias", "noise", "expected"), [(0.5, 0.1, 1), (0, 30, 0)])
def test_validation_reconciles_only_if_that_beats_plain_sums(bias, noise, expected):
    rng, panel = np.random.default_rng(0), farcast.read(DATA, by="total", **IDS)
    actual = 0.3 * rng.standard_normal((8, 200))
    parts = np.array(np.broadcast_arrays(bias, 1, -np.inf, np.inf, actual))
    totals = noise * rng.standard_normal((1, 200))
    assert chosen_weight(Hierarchy.of(panel.ids, panel.spec), np.array([0]), np.ones(8), parts, totals)[0] == expected


def test_a_totals_history_is_like_for_like():
    data = long(
        {"steady": np.full(90, 10.0), "gappy": np.full(90, 20.0), "late": np.full(30, 30.0)}, "D", aligned="end"
    )
    panel = farcast.read(data.drop(index=[150, 151]))
    ticks = np.arange(panel.starts.min(), panel.last + 1)
    sums = PartialSums.of(panel, csr_array(np.ones((1, 3))), ticks, panel.last + 1)
    np.testing.assert_allclose(total_history([sums], panel.ids[:1], ticks, panel)[0].values, np.full(90, 60))


def test_every_level_adds_up_and_has_intervals(model):
    table = model.predict(quantiles=0.99)
    assert list(table)[:5] == [*KEYS, "ds", "forecast"] and len(table) == (1 + 2 + 2 + 4 + 8) * 14
    assert table.iloc[0, :3].tolist() == ["(all)"] * 3 and table.iloc[-1, :3].tolist() == ["3", "tea", "S"]
    assert_adds_up(table)
    assert (np.diff(table[["lo_95", "lo_80", "forecast", "hi_80", "hi_95", "q_0.99"]], axis=1) > 0).all()
    width = (table.hi_80 - table.lo_80).groupby([table.store, table.item, table.region]).mean()
    assert width["(all)", "(all)", "(all)"] == pytest.approx(2.56 * np.sqrt(8), rel=0.35)  # the noise is independent


def test_totals_combine_with_spans_and_paths(model):
    assert_adds_up(model.predict(total_over="week", gap=2))
    assert_adds_up(model.paths(5), "value", ("ds", "path"))
    assert_adds_up(model.paths(5, total_over="month", horizon=14), "value", ("ds", "path"))
    peaks = model.predict(peak_over=14)
    assert model.predict().forecast[:14].max() < peaks.forecast[0] < peaks.forecast[-8:].sum()


@pytest.mark.parametrize("name", ["auto", "zero-shot", "ridge", "seasonal-naive", "nhits:max_steps=5,width=8"])
def test_any_model_and_its_file(name, tmp_path):
    model = farcast.Forecaster(7, name).fit(DATA, by=BY, **IDS)
    model.save(tmp_path / "m.farcast")
    assert_adds_up(table := farcast.load(tmp_path / "m.farcast").predict())
    assert_same(table, model.predict())
    assert_same(table, model.predict(DATA))


def test_the_ways_to_name_levels_agree(model):
    expected = model.predict()
    assert_same(farcast.forecast(farcast.read(DATA, static="region", **IDS), 14, "theta", by=BY), expected)
    found = farcast.forecast(
        polars.from_pandas(DATA), 14, "theta", by=["Region", "total", "item", "region, item", "store,item"], **IDS
    )
    assert_same(found.to_pandas(), expected)
    assert len(farcast.forecast(DATA, 1, "naive", by="total", **IDS)) == 9


def test_floors_and_caps_bound_the_series_and_so_the_totals():
    table = farcast.forecast(DATA, 7, "theta", by=BY, floor=12, cap=35, **IDS)
    assert_adds_up(table)
    parts, grand = table.query("store != '(all)'").iloc[:, 4:], table.iloc[:7, 4:]
    assert (parts.min(axis=None), parts.max(axis=None)) == (12, 35) and grand.min(axis=None) >= 96


def test_a_day_that_is_always_closed_stays_0():
    data = DATA.assign(y=DATA.y.mask((DATA.ds.dt.day_of_week == 6) & (DATA.region == "N"), 0))
    table = farcast.forecast(data, 7, "zero-shot", by=BY, **IDS)
    assert (table[(table.ds.dt.day_of_week == 6) & (table.region == "N")].iloc[:, 4:] == 0).all(axis=None)


def test_a_total_of_one_series_is_that_series():
    table = farcast.forecast(DATA[DATA.store < 2], 7, "theta", by=[("region", "item")], **IDS)
    np.testing.assert_allclose(np.sort(table.iloc[7:35, 4:], axis=0), np.sort(table.iloc[35:, 4:], axis=0))


def test_a_series_that_has_ended_adds_only_its_values_so_far():
    data = DATA[(DATA.store < 3) | (DATA.ds <= "2024-04-25")]
    model = farcast.Forecaster(7, "theta", by=BY).fit(data, **IDS)
    table = model.predict()
    assert_adds_up(table)
    assert table.forecast[:7].mean() == pytest.approx(120, abs=3)
    assert table.query("store == '3'").ds.dt.day.tolist() == [26, 27, 28, 29] * 2
    assert "took 2 series to have ended" in model.notes[-1]
    assert_adds_up(month := model.predict(total_over="month"))
    assert month.forecast[0] == pytest.approx(data[data.ds >= "2024-04-01"].y.sum() + table.forecast[0])


def test_a_total_is_left_out_if_new_data_lacks_one_of_its_series(model):
    table = model.predict(DATA[DATA.region == "N"])
    assert set(table.region) == {"N"} and "left out the totals that hold 4 series" in " ".join(model.notes)
    assert_adds_up(table)
    assert len(model.predict(DATA[:120])) == 14


def test_a_new_store_joins_its_totals(model):
    table = model.predict(shops(stores=5))
    assert_adds_up(table)
    assert table.forecast[:14].mean() == pytest.approx(300, abs=5)


def test_cutoffs_and_backtests_see_nothing_later():
    cutoff = pd.Timestamp("2024-04-15")
    garbled = DATA.assign(y=DATA.y.mask(DATA.ds > cutoff, -999))
    model = farcast.Forecaster(14, "ridge", by=BY).fit(DATA[DATA.ds <= cutoff], **IDS)
    expected = model.predict()
    assert_same(model.predict(garbled, cutoffs=[cutoff]).drop(columns="cutoff"), expected)
    assert_same(farcast.backtest(garbled, 14, "ridge", windows=1, by=BY, **IDS).forecasts[list(expected)], expected)


def test_a_backtest_scores_each_level():
    result = farcast.backtest(DATA, 7, ["naive", "theta"], windows=2, by=BY, **IDS)
    assert result.scores.model.tolist() == ["theta"] * 5 + ["naive"] * 5
    assert result.scores.level.tolist()[:5] == ["total", "region", "item", "region,item", "series"]
    assert_adds_up(result.forecasts, "actual", ("ds", "model"))
    grand = result.forecasts[:14].query("model == 'naive'")
    assert (
        result.scores.mae[5] == pytest.approx((grand.forecast - grand.actual).abs().mean()) == result.by_series.mae[0]
    )


def test_a_total_with_a_gap_is_not_scored():
    rows = farcast.backtest(DATA.drop(index=118), 7, "naive", windows=1, by="region", **IDS).forecasts
    assert rows[rows.actual.isna()][KEYS].agg("/".join, axis=1).tolist() == [
        "(all)/(all)/(all)",
        "(all)/(all)/N",
        "0/tea/N",
    ]


def test_a_totals_risk_is_that_of_its_units():
    table = farcast.forecast(DATA, 7, "theta", by="total", reject=0.3, **IDS)
    assert table.risk[0] == pytest.approx(np.average(table.risk[7:], weights=table.forecast[7:]))


@pytest.mark.parametrize(
    ("data", "by", "words"),
    [
        (DATA, "state", "no id or static column 'state'"),
        (DATA, [3], "takes column names"),
        (DATA.assign(region=DATA.ds.dt.month), "region", "'region' changes within 0/jam"),
        (DATA.assign(region=DATA.region.replace("N", "(all)")), "region", "marks a total"),
    ],
)
def test_bad_levels_are_refused(data, by, words):
    with pytest.raises(FarcastError, match=words):
        farcast.forecast(data, 7, "naive", by=by, target="y", **IDS)


def test_levels_belong_to_the_fit(model):
    with pytest.raises(FarcastError, match="set when it is fitted"):
        model.predict(DATA, by="store")
    with pytest.raises(FarcastError, match="only one"):
        farcast.forecast(DATA[:120][["ds", "y"]], 7, by="total")


SUNDAYS_OFF = DATA[(DATA.ds <= "2024-04-28") & ((DATA.store < 3) | (DATA.ds.dt.day_of_week != 6))]  # to a Sunday


@pytest.mark.parametrize("weekend", [(6,), (5, 6), ()])
def test_a_store_that_is_closed_or_a_day_late_has_not_ended(weekend):
    data = SUNDAYS_OFF if weekend else DATA[(DATA.store < 3) | (DATA.ds < DATA.ds.max())]
    model = farcast.Forecaster(5, "theta", by=BY).fit(
        data[(data.store < 3) | ~data.ds.dt.day_of_week.isin(weekend)], **IDS
    )
    assert_adds_up(table := model.predict())
    assert (
        table.forecast[:5].mean() == pytest.approx(200, abs=10) and "2 series to be closed or late" in model.notes[-1]
    )


def test_whether_a_series_has_ended_is_judged_without_hindsight():
    silent = (DATA.store == 3) & (DATA.ds > "2024-04-18")
    tables = [
        farcast.backtest(DATA[~gone], 7, "theta", windows=1, by=BY, **IDS).forecasts
        for gone in (silent, silent & (DATA.ds < "2024-04-25"))
    ]
    assert_same(*tables)
    assert tables[0].forecast[:7].mean() == pytest.approx(120, abs=3)


def test_series_that_run_ahead_do_not_end_the_rest():
    with pytest.raises(FarcastError, match=r"Most series stop shortly before 2024-04-29.*only 0/jam, 0/tea run"):
        farcast.forecast(DATA[(DATA.store == 0) | (DATA.ds < "2024-04-27")], 7, "naive", by=BY, **IDS)


def test_a_closed_day_counts_as_0_in_every_models_scores():
    rows = farcast.backtest(
        SUNDAYS_OFF[SUNDAYS_OFF.ds < "2024-04-27"], 7, "theta", windows=1, by="total", total_over=7, **IDS
    ).forecasts
    assert rows.actual[0] == pytest.approx(SUNDAYS_OFF[SUNDAYS_OFF.ds.between("2024-04-20", "2024-04-26")].y.sum())


def test_a_series_that_has_ended_needs_no_future_values():
    data = DATA[(DATA.store < 3) | (DATA.ds < "2024-04-01")].assign(promo=0.0)
    future = data.query("store < 3 and ds > '2024-04-22'")[["store", "item", "ds", "promo"]]
    assert_adds_up(
        farcast.forecast(
            data, 7, "ridge", by=BY, known="promo", future=future.assign(ds=future.ds + pd.Timedelta(days=7)), **IDS
        )
    )
