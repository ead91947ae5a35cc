import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import hourly

import farcast
from farcast.cli.main import main

DATA = hourly(2, 200)


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["farcast", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capfd.readouterr()

    return call


def test_forecast_writes_a_table_and_a_picture(run, tmp_path):
    status, out, err = run("forecast data.csv --horizon 6 -o out.csv --plot out.png")
    assert (status, out) == (0, "")
    assert "Read 2 series, hourly" in err
    table = pd.read_csv("out.csv")
    assert table.ds[0] == "2024-01-09T08:00:00"
    np.testing.assert_allclose(table.forecast, farcast.forecast("data.csv", 6).forecast)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_fit_then_predict(run):
    assert run("fit data.csv --horizon 3 --model seasonal-naive -o m.farcast")[0] == 0
    status, out, _ = run("predict m.farcast --level 50")
    table = pd.read_csv(io.StringIO(out))
    assert (status, list(table)) == (0, ["unique_id", "ds", "forecast", "lo_50", "hi_50"])
    np.testing.assert_allclose(table.forecast[:3], DATA.y[176:179])
    summary = json.loads(run("predict m.farcast data.csv --cutoff 2024-01-10 --json")[1])
    assert summary["forecast"][0]["ds"] == "2024-01-10T01:00:00"


def test_backtest(run):
    status, out, err = run(
        "backtest data.csv --horizon 6 --model seasonal-naive --model ridge --windows 2 --forecasts f.parquet"
    )
    assert (status, pd.read_csv(io.StringIO(out)).model.tolist()) == (0, ["ridge", "seasonal-naive"])
    assert "refitted at every cutoff" in err
    assert len(pd.read_parquet("f.parquet")) == 2 * 2 * 2 * 6


def test_inspect(run):
    assert "hourly" in run("inspect data.csv")[1]
    facts = json.loads(run("inspect data.csv --season 12 --json")[1])
    assert (facts["series"], facts["seasons"], facts["id"]) == (2, [12], ["unique_id"])


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("", "", "no rows"),
        ("ds,y\n", "", "no rows"),
        ("a,b\n1,2\n3,5\n4,4\n", "", "--time"),
        ("ds,y\n2024-01-01,1\n2024-01-02,oops\n2024-01-03,3\n", "", "'oops' in row 3"),
        (None, "--horizon 0", "horizon"),
        (None, "--plot nowhere/p.png", "nowhere does not exist"),
        (None, "--plot p.bmp", "format"),
        (None, "-o data.csv", "also an input"),
        (None, "--target sales", "no column 'sales'"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_files_alone(run, tmp_path, content, flags, message):
    if content is not None:
        (tmp_path / "data.csv").write_text(content)
    (tmp_path / "out.csv").write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, err = run(f"forecast data.csv --horizon 3 -o out.csv {flags}")
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_real_process_reads_standard_input():
    command = [sys.executable, "-m", "farcast", "forecast", "-", "--horizon", "2", "--model", "seasonal-naive"]
    done = subprocess.run(command, input=DATA.to_csv(index=False), capture_output=True, text=True, check=True)
    assert len(pd.read_csv(io.StringIO(done.stdout))) == 4


def test_import_and_help_load_nothing_heavy():
    code = "import sys, farcast.cli.main; print({'numpy', 'pandas', 'scipy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"


def test_reject_and_triage(run, tmp_path):
    hourly(6, 200).to_csv("data.csv", index=False)
    status, out, err = run("forecast data.csv -H 2 -m theta -m ets --reject 0.2")
    assert (status, out.partition("\n")[0].split(",")[-2:]) == (0, ["risk", "reject"])
    assert "rank correlation" in err and "Validation" in err
    status, _, err = run("backtest data.csv -H 2 -m theta --reject 0.2 --no-refit --plot curves.svg")
    assert status == 0 and "oracle" in err and "mean past error" in (tmp_path / "curves.svg").read_text()
    assert run("triage data.csv -H 2 -m theta --save risk.farcast")[0] == 0
    assert len(json.loads(run("triage data.csv --using risk.farcast --adapt 0.3 --json")[1])["risk"]) == 6
    assert run("triage data.csv")[0] == 2


def test_anomalies_by_a_saved_model_name_their_kind(run):
    data = hourly(1, 900)
    data.loc[850, "y"] += 9
    data.to_csv("all.csv", index=False)
    data[:800].to_csv("early.csv", index=False)
    assert run("fit early.csv -H 24 -m ridge:lookback=48 -o m.farcast")[0] == 0
    events = pd.read_csv(io.StringIO(run("anomalies all.csv --using m.farcast")[1]))
    assert events[["peak", "anomaly"]].values.tolist() == [[data.ds[850].isoformat(), "spike"]]
    assert run("anomalies all.csv --using m.farcast -m tcn")[0] == 2


def test_holidays_on_utc_times_and_a_coarse_future_are_pointed_out(run):
    DATA.assign(ds=DATA.ds.dt.tz_localize("UTC"), x=np.arange(400) % 5).to_csv("utc.csv", index=False)
    assert "give --timezone" in run("inspect utc.csv --holidays KR --target y")[1]
    assert "give --timezone" not in run("inspect utc.csv --holidays KR --target y --timezone Asia/Seoul")[1]
    pd.DataFrame({"ds": pd.date_range("2024-01-09", periods=9, freq="3h", tz="UTC"), "x": 1}).to_csv(
        "f.csv", index=False
    )
    assert "a row for every step" in run("forecast utc.csv -H 6 --known x --future f.csv")[2]
