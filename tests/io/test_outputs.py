"""An output never destroys an input."""

import os
import stat
import subprocess
import sys

import pytest
from samples import hourly

import farcast
from farcast import FarcastError
from farcast.cli.main import app


@pytest.fixture
def data(file):
    path = file(hourly(1, 60).to_csv(index=False))
    before = path.read_bytes()
    yield path
    assert path.read_bytes() == before


def test_not_through_standard_input(data):
    command = [sys.executable, "-m", "farcast", "forecast", "-", "-H", "2", "-m", "seasonal-naive", "-o", data]
    with data.open("rb") as stdin:
        done = subprocess.run(command, stdin=stdin, capture_output=True, text=True)
    assert (done.returncode, "is also an input" in done.stderr) == (2, True)


def test_not_through_a_model_or_a_panel_that_was_read_from_it(data, tmp_path):
    model = farcast.Forecaster(2, "seasonal-naive").fit(data)
    model.save(saved := tmp_path / "m.farcast")
    (link := tmp_path / "link.csv").symlink_to(data)
    attempts = [
        lambda: model.predict(output=data),
        lambda: farcast.load(saved).update(hourly(1, 70)).predict(hourly(1, 80), output=link),
        lambda: farcast.forecast(farcast.read(data), 2, output=data),
        lambda: farcast.backtest(farcast.read(data), 2, forecasts=data),
        lambda: app(["predict", str(saved), "-o", str(data)], standalone_mode=False),
    ]
    for attempt in attempts:
        with pytest.raises(FarcastError, match="is an input"):
            attempt()
    assert tmp_path.name.encode() not in saved.read_bytes()


def test_not_by_writing_into_the_folder_that_was_read(tmp_path):
    (tmp_path / "in").mkdir()
    hourly(1, 60).to_parquet(tmp_path / "in/0.parquet")
    with pytest.raises(FarcastError, match="is inside"):
        farcast.Forecaster(2, "seasonal-naive").fit(tmp_path / "in").predict(output=tmp_path / "in/1.parquet")


@pytest.mark.parametrize("name", ["other.CSV", "other.xlsx", "other.json", "other.csv.gz"])
def test_a_model_does_not_take_a_tables_name(data, name):
    model = farcast.Forecaster(2, "seasonal-naive").fit(data)

    def command(path):
        app(["fit", str(data), "-H", "2", "-o", str(path)], standalone_mode=False)

    for write in (model.save, model.export, model.report, command):
        with pytest.raises(FarcastError, match="name of a table"):
            write(data.with_name(name))


def test_a_replaced_file_keeps_its_owner_and_mode(data):
    (out := data.with_name("out.csv")).touch()
    out.chmod(0o640)
    owner = (1234, 5678) if os.geteuid() == 0 else (out.stat().st_uid, out.stat().st_gid)
    os.chown(out, *owner)
    farcast.forecast(data, 2, "seasonal-naive", output=out)
    assert (out.stat().st_uid, out.stat().st_gid, stat.S_IMODE(out.stat().st_mode)) == (*owner, 0o640)
    assert out.stat().st_size
