"""`score`: forecasts from anywhere, against the actual values."""

import json

import numpy as np
import pandas as pd
import pytest
from samples import assert_same, long, wave
from scipy.signal import lfilter

import farcast
from farcast import FarcastError
from farcast.cli.main import app
from farcast.evaluation.significance import holm, p_value

ACTUAL = long({f"s{i}": wave(60, i, 12, level=20) for i in range(12)}, "MS", "2020-01-01")
ACTUAL = ACTUAL.rename(columns={"unique_id": "store", "ds": "month", "y": "sales"})
LAST = ACTUAL[ACTUAL.month >= "2024-01-01"].reset_index(drop=True)
PLAN = LAST.assign(sales=LAST.sales + 1)


def test_a_backtests_forecasts_get_the_backtests_scores(tmp_path):
    result = farcast.backtest(ACTUAL, 6, ["naive", "theta"], windows=3, stride=2, quantiles="deciles")
    farcast.backtest(
        ACTUAL, 6, ["naive", "theta"], windows=3, stride=2, quantiles="deciles", forecasts=tmp_path / "f.xlsx"
    )
    for given in (result.forecasts, tmp_path / "f.xlsx"):
        found, shared = farcast.score(given, ACTUAL), list(result.scores)[:-1]
        assert_same(found.scores[shared], result.scores[shared], 1e-9)
        assert_same(found.by_series[list(result.by_series)], result.by_series, 1e-9)
        assert found.scores.beyond_chance.tolist() == [False, True] and found.unmatched.empty


@pytest.mark.parametrize(
    "table",
    [
        PLAN,
        PLAN.rename(columns={"store": "unique_id", "month": "ds", "sales": "ETS"}).assign(y=LAST.sales),
        PLAN.assign(month=PLAN.month + pd.offsets.MonthEnd()),
        PLAN.pivot(index="month", columns="store", values="sales").reset_index(),
        PLAN.assign(month=PLAN.month.dt.strftime("%b %Y"))
        .pivot_table("sales", "store", "month", sort=False)
        .reset_index(),
        PLAN.rename(columns={"sales": "yhat"}).assign(trend=3.0, yhat_lower=0.0),
        PLAN.rename(columns={"sales": "0.5"}),
        PLAN.assign(model=PLAN.store.map({"s0": "ets"}).fillna("theta")),
        PLAN.rename(columns={"sales": "plan"}).assign(sales=LAST.sales.round(1)),
        pd.concat([PLAN, PLAN[:5]]).sample(frac=1, random_state=0),
    ],
    ids=[
        "plain",
        "other names",
        "month ends",
        "series across",
        "months across",
        "components",
        "median",
        "methods",
        "rounded actuals",
        "repeats",
    ],
)
def test_layouts_score_alike(table, tmp_path):
    table.to_csv(tmp_path / "plan.csv", index=False)
    for given in (table, tmp_path / "plan.csv"):
        (found,) = farcast.score(given, ACTUAL).scores.itertuples()
        assert (found.mae, found.rows, found.bias) == pytest.approx((1, 144, 1 / LAST.sales.mean()))


def test_intervals_belong_to_their_own_forecast():
    table = LAST.assign(a=PLAN.sales, b=PLAN.sales + 1, **{"a-lo-90": 0, "a-hi-90": 99, "b_p05": 98, "b_p95": 99}).drop(
        columns="sales"
    )
    scores = farcast.score(table.assign(c=0), ACTUAL).scores
    assert scores.model.tolist() == ["a", "b", "c"] and scores.sql.isna().all()
    np.testing.assert_array_equal(scores.coverage_90, [1, 0, np.nan])
    assert farcast.score(table, ACTUAL, columns="B").scores.model.tolist() == ["b"]


def test_a_median_is_a_forecast_and_a_setting_is_no_quantile():
    table = PLAN.rename(columns={"sales": "p50"}).assign(p10=0, p90=99, **{"ses_0.3": 0, "ses_0.7": 1})
    scores = farcast.score(table, ACTUAL).scores
    assert scores.model.tolist() == ["p50", "ses_0.7", "ses_0.3"]
    np.testing.assert_array_equal(scores.coverage_80, [1, np.nan, np.nan])


def test_the_order_of_dates_is_that_of_both_tables():
    assert farcast.score(
        PLAN.assign(month=PLAN.month.dt.strftime("%d/%m/%Y"))[1:3], ACTUAL, date_order="dmy"
    ).scores.mae[0] == pytest.approx(1)


def test_no_row_is_dropped_in_silence():
    odd = pd.DataFrame(
        {
            "store": ["s99", "s0", "(all)"],
            "month": pd.to_datetime(["2024-01-01", "2025-01-01", "2024-01-01"]),
            "sales": 1.0,
        }
    )
    theirs = PLAN.assign(sales=(PLAN.sales + 2).mask(PLAN.index == 0))[:-12]
    found = farcast.score({"ours": pd.concat([PLAN, odd]), "theirs": theirs}, ACTUAL)
    assert found.scores[["model", "rows", "mae"]].round(9).to_numpy().tolist() == [["ours", 131, 1], ["theirs", 131, 3]]
    assert found.unmatched.groupby(["model", "reason"]).size().to_dict() == {
        ("ours", "a series that the actual values lack"): 1,
        ("ours", "a total of other rows"): 1,
        ("ours", "no actual value"): 1,
        ("ours", "no match in another forecast"): 13,
        ("theirs", "a blank forecast"): 1,
    }
    assert sum(note.startswith("left out") for note in found.notes) == 5 and "actual values: s11" in " ".join(
        found.notes
    )


def test_without_a_history_the_ranking_is_by_mae():
    found = farcast.score([PLAN.assign(sales=0), PLAN], LAST)
    assert found.scores.model.tolist() == ["forecasts 2", "forecasts 1"] and found.scores.mase.isna().all()
    assert "ranking is by MAE" in found.notes[0]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (pd.concat([PLAN, LAST]), "several forecasts of s0"),
        (PLAN.assign(store="x" + PLAN.store), "No forecast can be scored.*lack"),
        (PLAN.drop(columns="store"), "no column for the id 'store'"),
        (PLAN[::12].assign(sales=12 * PLAN.sales), "look like totals"),
        (PLAN[::3].assign(sales=3 * PLAN.sales), "look like totals"),
    ],
)
def test_what_cannot_be_matched_is_refused(table, words):
    with pytest.raises(FarcastError, match=words):
        farcast.score(table, ACTUAL)


@pytest.mark.parametrize(("series", "times"), [(1, 200), (40, 12), (40, 1)])
def test_chance_is_seldom_taken_for_a_difference(series, times):
    rng, found = np.random.default_rng(0), []
    keys = np.repeat(np.arange(series), times), np.tile(np.arange(times), series)
    for _ in range(300):
        lasting = lfilter(
            [1], [1, -0.6], rng.standard_normal((series, times)) + rng.standard_normal(times) * (times > 1)
        )
        found.append([p_value(lasting.ravel() + shift, *keys) for shift in (0, 4)])
    false, true = np.mean(np.array(found) < 0.05, axis=0)
    assert false < 0.13 and true > 0.8


def test_holm_is_that_of_statsmodels():
    from statsmodels.stats.multitest import multipletests

    p_values = np.random.default_rng(0).random(6) ** 3
    np.testing.assert_allclose(holm(p_values), multipletests(p_values, method="holm")[1])


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, table in (("plan", PLAN), ("old", PLAN.assign(sales=0)[1:]), ("sales", ACTUAL)):
        table.to_csv(f"{name}.csv", index=False)
    app(["score", "old.csv", "plan.csv", "sales.csv", "--unmatched", "left.csv", "--json"], standalone_mode=False)
    out, said = capsys.readouterr()
    assert [row["model"] for row in json.loads(out)["scores"]] == ["plan", "old"] and "is beyond chance" in said
    assert pd.read_csv("left.csv").iloc[0].tolist() == ["s0", "2024-01-01", "plan", "no match in another forecast"]
