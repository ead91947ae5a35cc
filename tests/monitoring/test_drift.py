import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import long, wave
from scipy.signal import lfilter
from scipy.stats import ks_2samp

import farcast
from farcast import Ridge
from farcast.data.series_table import SeriesTable
from farcast.monitoring.retraining import review
from farcast.monitoring.shift import distribution_columns, shifts

DATA = long({"a": wave(2000), "b": wave(2000, 1)}).assign(x=np.random.default_rng(0).standard_normal(4000))
NEW = DATA.ds >= DATA.ds[1500]
LATE = (DATA.ds >= DATA.ds[1600]) & (DATA.unique_id == "b")
RESHAPED = DATA.assign(y=DATA.y.mask(NEW, 10 + 3 * np.sin(np.arange(4000) * 2 * np.pi / 7)))
FARCAST = [sys.executable, "-m", "farcast"]


@pytest.fixture(scope="module")
def model():
    return farcast.Forecaster(24, Ridge(lookback=48)).fit(DATA[~NEW], past="x")


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "m.farcast")
    RESHAPED.to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "m.farcast"


def test_unchanged_data_is_stable_with_or_without_its_history(model):
    whole, alone = model.monitor(DATA), model.monitor(DATA[NEW])
    assert whole.verdict == "stable"
    assert whole.coverage["80"] == pytest.approx(0.8, abs=0.06)
    assert whole.series.rows.tolist() == [500, 500]
    assert not whole.columns.shifted.any()
    pd.testing.assert_frame_equal(whole.series, alone.series)


@pytest.mark.parametrize(
    "change",
    [1.5, np.random.default_rng(1).normal(0, 0.52, 4000), np.sin(np.arange(4000) * np.pi / 6)],
    ids=["level", "noise", "shape"],
)
def test_a_change_is_caught_in_the_series_that_changed(model, change):
    found = model.monitor(DATA.assign(y=DATA.y + LATE * change))
    assert (found.verdict, found.series.verdict.tolist()) == ("drift", ["stable", "drift"])
    assert DATA.ds[1600] < pd.Timestamp(found.since) <= DATA.ds[1750]


def test_a_moved_covariate_is_reported_but_errors_decide(model):
    found = model.monitor(DATA.assign(x=DATA.x + 3 * NEW))
    assert (found.verdict, found.columns.shifted.tolist()) == ("stable", [False, False, True, True])


def test_too_little_is_never_taken_for_stable(model):
    for data in (
        DATA[DATA.ds < DATA.ds[1520]],
        DATA[~NEW],
        DATA.assign(y=DATA.y.mask(NEW)),
        DATA.assign(unique_id=DATA.unique_id + "2"),
    ):
        assert model.monitor(data).verdict == "not enough data"


def test_a_constant_series_that_moves_has_drifted():
    model = farcast.Forecaster(4, "ridge").fit(long({"a": [5.0] * 300}))
    assert model.monitor(long({"a": [5.0] * 400})).verdict == "stable"
    moved = model.monitor(long({"a": np.r_[[5.0] * 300, wave(100)]}))
    assert moved.verdict == "drift"
    assert np.isfinite(moved.series[["psi", "ks"]]).all().all()


def test_psi_and_ks_equal_the_textbook_ones():
    rng = np.random.default_rng(0)
    old, new, edges = rng.standard_normal(1000), rng.normal(0.7, 1, 600), np.array([0])
    panel = farcast.read(long({"a": old}))
    found = shifts(
        SeriesTable(panel.keys, distribution_columns(panel, 1) | {"training_rows": panel.ends}),
        edges,
        "",
        np.minimum(new, old.max()),
        edges,
        np.array([600]),
    )
    deciles = np.r_[-np.inf, np.quantile(old, np.arange(1, 10) / 10), np.inf]
    before, after = (np.histogram(x, deciles)[0] / len(x) for x in (old, new))
    assert found["psi"][0] == pytest.approx(np.sum((after - before) * np.log(after / before)), rel=0.05)
    assert found["ks"][0] == pytest.approx(ks_2samp(old, new).statistic, abs=0.03)


def test_retraining_replaces_only_a_beaten_model_and_keeps_it(saved, monkeypatch):
    before = saved.read_bytes()
    assert not farcast.retrain(saved, DATA).fitted
    starved = farcast.retrain(saved, DATA, every="1 week", window=30)
    assert (starved.fitted, starved.replaced, saved.read_bytes()) == (True, False, before)
    assert farcast.retrain(saved, RESHAPED, window="2 weeks").replaced
    assert saved.with_name("m.farcast.previous").read_bytes() == before
    assert farcast.load(saved).predict().ds[0] > DATA.ds[1999]  # the winner has learnt the rows it was judged on too
    assert not farcast.retrain(saved, RESHAPED).fitted
    assert saved.with_name("m.farcast.previous").read_bytes() == before


@pytest.mark.parametrize(
    ("data", "lacking"), [(RESHAPED[NEW], "2 series (a, b)"), (RESHAPED[RESHAPED.unique_id == "a"], "1 series (b)")]
)
def test_retraining_never_shortens_a_history_or_drops_a_series_unasked(saved, data, lacking):
    before = saved.read_bytes()
    done = farcast.retrain(saved, data)
    assert (done.monitoring.verdict, done.replaced, saved.read_bytes()) == ("drift", False, before)
    assert f"less history than the model learned from for {lacking}" in done.outcome
    assert farcast.retrain(saved, data, window=200).replaced
    assert set(farcast.load(saved).predict().unique_id) == {"a", "b"}


def test_a_rolling_export_of_the_same_length_may_retrain(saved):
    assert farcast.retrain(saved, RESHAPED[RESHAPED.ds >= DATA.ds[500]]).fitted


def test_a_challenger_is_judged_over_the_whole_horizon(tmp_path):
    farcast.Forecaster(300, "seasonal-naive").fit(DATA[~NEW]).save(path := tmp_path / "m")
    early = farcast.retrain(path, RESHAPED[RESHAPED.ds < DATA.ds[1700]])
    assert (early.fitted, "needs over 300 new steps, not 200" in early.outcome) == (False, True)
    assert "on the last 300 steps" in farcast.retrain(path, RESHAPED).outcome


def test_two_runs_at_once_and_a_kill_leave_a_loadable_model(saved):
    command = [*FARCAST, "monitor", saved, saved.with_name("new.csv"), "--retrain", "--json"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(2)]
    reports = [json.loads(run.communicate()[0]) for run in runs]
    assert 3 in [run.returncode for run in runs]
    assert sorted(report["replaced"] for report in reports) == [False, True]
    assert farcast.load(saved).pipeline.end > farcast.load(f"{saved}.previous").pipeline.end

    os.replace(f"{saved}.previous", saved)
    before = saved.read_bytes()
    dying = "import os, numpy; numpy.lib.format.write_array = lambda *a, **k: os.kill(os.getpid(), 9); from farcast.cli.main import main; main()"
    killed = subprocess.run([sys.executable, "-c", dying, *command[3:]], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    assert saved.read_bytes() == before
    assert farcast.retrain(saved, RESHAPED).replaced  # the dead run holds no lock


def test_sliding_equals_one_call_for_each_origin(model, saved):
    slid = pd.concat(model.slide(DATA[NEW], 200))
    assert slid.cutoff.unique().tolist() == DATA.ds[[1499, 1699, 1899]].tolist()
    for cutoff, rows in slid.groupby("cutoff"):
        np.testing.assert_allclose(rows.hi_80, model.predict(DATA[DATA.ds <= cutoff]).hi_80)
    data, output = saved.with_name("new.csv"), saved.with_name("o.parquet")
    subprocess.run([*FARCAST, "predict", saved, data, "--every", "1", "-o", output], check=True)
    assert len(pd.read_parquet(output)) == 501 * 2 * 24


def test_forecasts_are_written_as_rows_arrive(model, saved):
    rows = DATA[NEW].sort_values("ds").to_csv(index=False).encode().splitlines(keepends=True)
    command = [*FARCAST, "predict", saved, "-", "--every", "10"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdin.write(b"".join(rows[:20]))  # the tenth step is still short of one series
        child.stdin.flush()
        first = [child.stdout.readline() for _ in range(49)]
        time.sleep(0.2)
        child.stdin.write(rows[20])
        child.stdin.flush()
        second = [child.stdout.readline().split(b",") for _ in range(48)]
        child.stdin.close()
        assert child.stdout.read() == b""
    assert first[0].startswith(b"unique_id,ds,forecast")
    np.testing.assert_allclose([float(row[2]) for row in second], model.predict(DATA, cutoffs=[DATA.ds[1509]]).forecast)


def test_after_a_drift_a_challenge_falls_due_as_the_history_since_it_doubles(model):
    panel = model.read(DATA)
    settling, settled = (replace(model.pipeline, drift_since=model.pipeline.end - age) for age in (400, 600))
    assert review(settling, panel)[0].fitted
    assert not review(settled, panel)[0].fitted
    assert abs(review(model.pipeline, model.read(RESHAPED))[1].drift_since - model.pipeline.end) <= 24


def test_a_large_panel_of_persistent_series_raises_no_false_alarm():
    noise = lfilter([1], [1, -0.9], np.random.default_rng(0).standard_normal((100, 2720)))
    data = long(dict(enumerate(50 + noise)))
    model = farcast.Forecaster(24, Ridge(lookback=48, series_group=100)).fit(data[data.ds < data.ds[2000]])
    found = model.monitor(data)
    assert found.columns.shifted.any()
    assert found.verdict == "stable"


@pytest.mark.parametrize("hours", [0, 1, 30, 168])
def test_a_jump_that_the_model_follows_is_drift_if_it_lasts(hours):
    """Like real load, this wanders by as much as the drop, but smoothly."""
    weather = lfilter([1], np.poly([0.98, 0.85]), np.random.default_rng(0).standard_normal(3400))
    load = (1000 + 3 * weather + 20 * wave(3400, noise=0.1, level=0)) * (
        1 - 0.15 * np.isin(np.arange(3400), range(3130, 3130 + hours))
    )
    model = farcast.Forecaster(24, Ridge(lookback=48)).fit(long({"a": load[:3000]}))
    found = model.monitor(long({"a": load}))
    assert ("at 2024-05-10 10:00" in found.reason) == (hours == 168)
    assert hours in (1, 30) or (found.verdict == "drift") == (hours == 168)  # the others' errors are beyond doubt


def test_bias_is_forecast_less_actual(model):
    found = model.monitor(DATA.assign(y=DATA.y - LATE * (DATA.ds.dt.hour > 0) * 2))
    assert found.series.bias[1] > found.bias > 0.005 > abs(found.series.bias[0]) and f"{found.bias:+.1%}" in str(found)
