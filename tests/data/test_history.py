"""New rows join the history that a model holds."""

import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from manual import ROOT
from samples import assert_same, long, wave

import farcast
from farcast import FarcastError, Ridge
from farcast.cli.main import app
from farcast.data.history import updated
from farcast.io.reading import read_like
from farcast.io.tables import as_frame

DATA = long({name: wave(700, seed) for seed, name in enumerate("abc")}).assign(x=np.tile([0.0, 1, 1, 0, 3], 420))
DATA["y"] += DATA.x
TIME = DATA.ds[:700]
PLAN = DATA.drop(columns="y")


def rows(begin, stop, names="abc"):
    return DATA[DATA.ds.between(TIME[begin], TIME[stop - 1]) & DATA.unique_id.isin(list(names))]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    path = tmp_path_factory.mktemp("history") / "m.farcast"
    farcast.Forecaster(12, Ridge(lookback=48)).fit(rows(0, 500), known="x").save(path)
    return path


@pytest.fixture
def model(fitted):
    return farcast.load(fitted)


@pytest.mark.parametrize("stop", [501, 524, 680])
def test_the_newest_rows_give_the_whole_historys_forecast(model, stop):
    assert_same(model.predict(rows(500, stop), future=PLAN), model.predict(rows(0, stop), future=PLAN), 1e-9)


def test_a_series_that_is_not_given_is_not_forecast(model):
    assert set(model.predict(rows(500, 510, "b"), future=PLAN).unique_id) == {"b"}


def test_a_series_whose_new_rows_are_all_blank_is_forecast_with_the_rest(model):
    blank = DATA.assign(y=DATA.y.mask((DATA.unique_id == "b") & (DATA.ds >= TIME[500])))
    blank = blank[blank.ds < TIME[506]]
    out = model.predict(blank[blank.ds >= TIME[500]], future=PLAN)
    assert out.groupby("unique_id").ds.min().tolist() == [TIME[506]] * 3
    assert_same(out, model.predict(blank, future=PLAN))


def test_future_rows_alone_are_enough(model):
    assert_same(model.predict(rows(500, 512).assign(y=np.nan)), model.predict(future=PLAN))
    with pytest.raises(FarcastError, match="no value"):
        model.predict(rows(500, 512, "a").assign(y=np.nan, unique_id="unknown"))


def test_a_folder_of_new_rows_is_joined_shard_by_shard(model, tmp_path, monkeypatch):
    monkeypatch.setattr("farcast.distributed.shards.VALUES", 10)
    (tmp_path / "new").mkdir()
    rows(500, 524).to_parquet(tmp_path / "new/0.parquet", index=False, row_group_size=10)
    assert_same(model.predict(tmp_path / "new", future=PLAN), model.predict(rows(0, 524), future=PLAN))


def test_a_long_hole_is_named(model):
    for act in (lambda new: model.predict(new, future=PLAN), model.update):
        act(rows(503, 510))
        assert "hole" not in " ".join(model.notes)
        act(rows(600, 610, "a"))
        assert "long hole after the model's history, in 1 series: a (" in " ".join(model.notes)


def test_updates_add_up_and_keep_the_file_small(model, fitted, tmp_path):
    expected = model.predict(rows(0, 680), future=PLAN)
    for begin in range(500, 680, 20):
        model.update(rows(begin, begin + 20, "ac")).update(rows(begin, begin + 20, "b"))
    model.save(tmp_path / "m")
    assert_same(farcast.load(tmp_path / "m").predict(future=PLAN), expected, 1e-9)
    later = long({name: wave(5000) for name in "abc"}, start=TIME[680]).assign(x=0.0)
    sizes = [len(model.update(part).pipeline.history.values) for part in (later[later.ds < later.ds[2000]], later)]
    assert sizes[0] == sizes[1]


def test_an_update_corrects_values_adds_series_and_loses_nothing(model, tmp_path):
    before = as_frame(model.pipeline.history, "y")
    new = pd.concat([rows(480, 481, "a").assign(y=-1.0), rows(490, 491, "a").assign(y=np.nan)])
    model.update(pd.concat([new, rows(400, 500, "a").assign(unique_id="ab")]))
    after = as_frame(model.pipeline.history, "y")
    assert after.unique_id.unique().tolist() == ["a", "ab", "b", "c"]
    both = before.merge(after, on=["unique_id", "ds"], how="left")
    assert both[both.y_x != both.y_y][["unique_id", "ds", "y_y"]].to_numpy().tolist() == [["a", TIME[480], -1]]
    model.save(tmp_path / "m")
    assert farcast.load(tmp_path / "m").explain().by_series.mase.isna().tolist() == [False, True, False, False]


def test_rows_taken_in_are_still_judged_and_may_be_cutoffs(model):
    whole = model.monitor(rows(0, 700))
    model.update(rows(500, 690))
    assert_same(model.monitor(rows(690, 700)).series, whole.series)
    assert model.predict(cutoffs=TIME[600], future=PLAN).cutoff.unique().tolist() == [TIME[600]]


def test_the_update_command(model, tmp_path, capfd):
    model.save(path := tmp_path / "m.farcast")
    rows(500, 524).to_csv(tmp_path / "day.csv", index=False)
    app(["update", str(path), str(tmp_path / "day.csv")], standalone_mode=False)
    assert "took in 72 values of 3 series" in capfd.readouterr().err
    assert_same(farcast.load(path).predict(future=PLAN), model.predict(rows(0, 524), future=PLAN))


def test_a_model_in_parts_is_updated_part_by_part():
    model = farcast.load(ROOT / "tests/fixtures/format2-parts.farcast")
    recent = model.pipeline.history
    table = as_frame(recent, recent.spec.target[0])
    time = recent.style.time_name
    new = table[table[time] == table[time].max()].assign(**{time: recent.axis.index(np.array([recent.last + 1]))[0]})
    future = pd.concat(new.assign(**{time: at}) for at in recent.axis.index(recent.last + np.arange(2, 30)))
    future = future.drop(columns=recent.spec.target[0]) if recent.spec.known else None
    expected = model.predict(new, future=future)
    assert_same(model.update(new).predict(future=future), expected)
    assert len(model.fitted) > 1


def test_transactions_join_with_zeros_between():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 80, 300), "D")
    sales = pd.DataFrame({"day": days, "item": rng.choice(list("abcde"), 300, p=[0.6, 0.1, 0.1, 0.1, 0.1]), "n": 1})
    model = farcast.Forecaster(7, "seasonal-naive").fit(sales[sales.day < "2024-03-15"], id="item", aggregate="sum")
    expected = model.predict(sales)
    assert_same(model.update(sales[sales.day >= "2024-03-15"]).predict(), expected)


@pytest.fixture(scope="module")
def tills():
    seconds = np.sort(np.random.default_rng(0).integers(0, 60 * 86400, 20_000))
    return pd.DataFrame({"time": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"), "amount": 10})


def test_part_of_a_day_of_transactions_is_never_taken_for_the_days_total(tills):
    def batch(start, stop):
        return tills[tills.time.between(start, stop, "left")]

    model = farcast.Forecaster(2, "naive").fit(batch("2024-01-01", "2024-02-20"), freq="D", aggregate="sum")
    assert model.predict(batch("2024-02-20", "2024-02-20 03:00")).equals(model.predict())
    with pytest.raises(FarcastError, match="no whole period"):
        model.update(batch("2024-02-20", "2024-02-20 12:00"))
    model.update(batch("2024-02-19 22:00", "2024-02-21"))
    totals = [10 * len(batch(f"2024-02-{day}", f"2024-02-{day + 1}")) for day in (19, 20)]
    assert model.history.values[-2:].tolist() == totals


def test_a_mistyped_year_does_not_push_the_history_out(model):
    before, new = model.predict(future=PLAN), rows(600, 602)
    with pytest.raises(FarcastError, match="Check their times"):
        model.update(new.assign(ds=new.ds + pd.DateOffset(years=1)))
    assert model.predict(future=PLAN).equals(before)


@given(st.integers(0, 999))
def test_joining_equals_a_merge_of_the_tables(seed):
    rng = np.random.default_rng(seed)
    old, new = (
        long({name: rng.random(40) for name in rng.choice(list("abcd"), 3, replace=False)}, None)
        .assign(ds=lambda table: table.ds + rng.integers(0, 50))
        .sample(frac=0.9, random_state=seed)
        for _ in range(2)
    )
    new.loc[rng.random(len(new)) < 0.3, "y"] = np.nan
    stored = farcast.read(old, season=1, freq=1)
    found = as_frame(updated(stored, read_like(new, stored)), "y").dropna()
    expected = pd.concat([old, new]).groupby(["unique_id", "ds"]).y.last().dropna().reset_index()
    assert_same(found.reset_index(drop=True), expected, 0)


def test_a_shorter_horizon_is_the_start_of_the_whole_and_needs_only_its_own_future(model):
    short = model.predict(horizon="3 hours", future=PLAN[PLAN.ds < TIME[503]])
    assert_same(short, model.predict(future=PLAN).groupby("unique_id").head(3).reset_index(drop=True))
    assert len(next(model.slide(rows(500, 501), 5, horizon=2, future=PLAN))) == 6
    for horizon in (0, 13):
        with pytest.raises(FarcastError, match="from 1 to 12 steps"):
            model.predict(horizon=horizon, future=PLAN)


@pytest.mark.parametrize("keyword", [{"levels": [99]}, {"colour": None}, {"stacked": True}])
def test_an_unknown_keyword_is_an_error_in_every_call(model, fitted, keyword, tmp_path):
    panel = model.read(DATA)
    calls = [model.predict, model.explain, lambda **given: model.report(tmp_path / "r.html", **given)]
    for data in (DATA, panel):
        for call in (model.predict, model.update, model.monitor, model.anomalies, model.explain, model.fit):
            calls.append(lambda call=call, data=data, **given: call(data, **given))
        calls.append(lambda data=data, **given: model.slide(data, 5, **given))
        calls.append(lambda data=data, **given: farcast.retrain(fitted, data, **given))
        for call in (farcast.forecast, farcast.backtest, farcast.anomalies, farcast.Triage.fit):
            calls.append(lambda call=call, data=data, **given: call(data, 3, **given))
    for call in calls:
        with pytest.raises((FarcastError, TypeError), match=next(iter(keyword))):
            call(**keyword)


def test_a_reading_option_with_nothing_to_read_is_an_error(model):
    with pytest.raises(FarcastError, match="'target' would do nothing"):
        model.predict(target="x")


def stock_out(days):
    return long({"out": np.r_[wave(100 - days, period=7), [np.nan] * days], "in": wave(100, 1, period=7)}, "D")


@pytest.mark.parametrize(("days", "start"), [(5, "2024-04-10"), (14, "2024-04-10"), (15, "2024-03-26")])
def test_blank_last_rows_share_the_origin_for_up_to_a_horizon(days, start, caplog):
    with caplog.at_level(logging.INFO, "farcast"):
        out = farcast.forecast(stock_out(days), 14, "ridge")
    assert out.groupby("unique_id").ds.min().astype(str).to_dict() == {"in": "2024-04-10", "out": start}
    assert ("1 stale series" in caplog.text, "of 1 series as a gap" in caplog.text) == (days > 14, days <= 14)
    assert out.forecast.between(7, 13).all()


def test_a_series_whose_rows_stop_is_stale():
    assert farcast.forecast(stock_out(5).dropna(), 14, "ridge").ds.min() == pd.Timestamp("2024-04-05")


def test_a_lone_series_blank_end_is_future_rows_unless_told_otherwise(caplog):
    data = stock_out(20).query("unique_id == 'out'")
    with caplog.at_level(logging.INFO, "farcast"):
        assert farcast.forecast(data, 7, "ridge").ds[0] == pd.Timestamp("2024-03-21")
    assert "last 20 blank steps as future rows; if they are a gap in the past, give --blank-end gap" in caplog.text
    model = farcast.Forecaster(7, "ridge").fit(data, blank_end="gap")
    assert model.predict().ds[0] == model.explain().split.ds[0] == pd.Timestamp("2024-04-10")


def test_intervals_after_a_gap_are_as_wide_as_its_length_asks():
    walks = long(dict(enumerate(100 + np.random.default_rng(0).standard_normal((200, 111)).cumsum(axis=1))), "D")
    past = walks[walks.ds < walks.ds[110]]
    past = past.assign(y=past.y.mask((past.ds >= past.ds[100]) & (past.unique_id > 0)))
    first = farcast.forecast(past, 14, "ridge", season=1).merge(walks)
    assert first.y.between(first.lo_80, first.hi_80).mean() == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_an_update_in_another_unit_is_refused_but_a_stop_or_one_odd_series_is_not(factor):
    table = DATA.drop(columns="x").assign(y=DATA.y + 100)
    old, new = table[table.ds < TIME[650]], table[table.ds >= TIME[650]]
    model = farcast.Forecaster(7, "naive").fit(old)
    with pytest.raises(FarcastError, match=r"times the stored ones\. Check their unit"):
        model.update(new.assign(y=new.y * factor))
    assert (model.update(new.assign(y=0.0)).predict().forecast == 0).all()
    one = new.assign(y=new.y * np.where(new.unique_id == "a", factor, 1))
    assert model.update(one).predict().forecast[0] == pytest.approx(one.y.iloc[49])
