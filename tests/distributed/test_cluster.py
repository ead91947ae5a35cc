"""Real scheduler and worker processes, on 127.0.0.1."""

import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client
from samples import SHOP, assert_same, hourly

import farcast
from farcast import NHITS, AOSNet, FarcastError, Ridge
from farcast.cli.main import app
from farcast.distributed.cluster import connected
from farcast.models.naive import FittedNaive, SeasonalNaive
from farcast.runtime import parallel_map

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
FLAGS = ["--target", "sold", "--known", "promo", "--static", "aisle"]
TINY = {"width": 8, "max_steps": 10, "batch_size": 16}


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Run a `dask` command, in a folder of its own, until the module ends."""
    started, env = [], os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}

    def run(*arguments):
        command, folder = [sys.executable, "-m", "dask", *arguments, *LOCAL], tmp_path_factory.mktemp("dask")
        started.append(
            subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL, start_new_session=True)
        )
        return started[-1]

    yield run
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def client(start):
    address = free_address()
    start("scheduler", "--port", address.rpartition(":")[2])
    for _ in range(2):
        start("worker", address, "--nthreads", "1")
    with Client(address, timeout=60, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


def test_the_commands_agree_with_one_machine_and_the_client_opens_no_data(
    client, shop, shrink, folder, tmp_path, monkeypatch
):
    shrink(1500)
    monkeypatch.chdir(tmp_path)  # relative paths must reach workers that run elsewhere
    folder(shop)
    expected = farcast.forecast(shop, 7, reject=0.2, **SHOP)
    scores = farcast.backtest(shop, 7, "ridge", windows=2, **SHOP).scores

    def run(*arguments):
        app([*arguments, "--scheduler", client.scheduler.address], standalone_mode=False)

    with monkeypatch.context() as patch:
        patch.delattr("farcast.io.parquet.Piece.frame")
        patch.setattr("farcast.distributed.shards.Path.read_bytes", None)  # of a shard in the scratch folder
        run("forecast", "data", "-H", "7", "--reject", "0.2", "-o", "forecast", *FLAGS)
        run("fit", "data", "-H", "7", "--reject", "0.2", "-o", "m.farcast", *FLAGS)
        run("predict", "m.farcast", "data", "-o", "predict")
        run("backtest", "data", "-H", "7", "-m", "ridge", "--windows", "2", "-o", "scores.csv", *FLAGS)
    run("predict", "m.farcast", "-o", "again.parquet")
    for name in ("forecast", "predict", "again.parquet"):
        assert_same(pd.read_parquet(name), expected, 1e-4)  # the network's features are in float32
    assert_same(pd.read_csv("scores.csv").drop(columns="seconds"), scores.drop(columns="seconds"))


@pytest.mark.parametrize(
    "model",
    ["auto", Ridge(search="tpe", trials=3), NHITS(**TINY, tune=3), AOSNet(**TINY)],
    ids=lambda model: getattr(model, "name", model),
)
def test_small_data_spreads_its_folds_and_trials_to_the_same_result(model, client):
    data = hourly(6, 400)
    assert_same(farcast.forecast(data, 12, model, scheduler=client), farcast.forecast(data, 12, model))


@dataclass(frozen=True)
class Witness(SeasonalNaive):
    """Leaves a file for each process that fits it."""

    folder: Path

    def fit(self, panel, horizon, run):
        (self.folder / str(os.getpid())).touch()
        time.sleep(0.3)
        return super().fit(panel, horizon, run)


def test_the_folds_of_one_fit_run_on_both_workers(client, tmp_path):
    farcast.Forecaster(4, Witness(tmp_path)).fit(hourly(), scheduler=client)
    assert {int(path.name) for path in tmp_path.iterdir()} == set(client.run(os.getpid).values())


@dataclass(frozen=True, eq=False)
class Accident(FittedNaive):
    """Seasonal naive, until a shard with the last series is forecast: then it fails, or once kills its worker."""

    flag: Path | None

    def predict(self, panel, origins):
        if "i47" in panel.keys and "i00" not in panel.keys:
            if self.flag is None:
                raise FarcastError("an accident")
            if not self.flag.exists():
                self.flag.touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return super().predict(panel, origins)


@dataclass(frozen=True)
class Unlucky(SeasonalNaive):
    flag: Path | None = None

    def fit(self, panel, horizon, run):
        return Accident(horizon, panel.season, self.flag)


def test_a_failed_run_leaves_the_earlier_output_and_nothing_else(client, shop, folder, tmp_path):
    path = folder(shop)
    farcast.forecast(path, 2, "seasonal-naive", output=tmp_path / "old", scheduler=client, **SHOP)
    for name in ("old", "new", "new.csv"):
        with pytest.raises(FarcastError, match="an accident"):
            farcast.forecast(path, 7, Unlucky(), output=tmp_path / name, scheduler=client, scratch=tmp_path, **SHOP)
    assert sorted(one.name for one in tmp_path.iterdir()) == ["data", "old"]
    assert len(pd.read_parquet(tmp_path / "old")) == 48 * 2


def test_a_killed_worker_costs_only_time(client, shop, folder, tmp_path):
    before = set(client.run(os.getpid).values())
    farcast.forecast(folder(shop), 7, Unlucky(tmp_path / "flag"), output=tmp_path / "out", scheduler=client, **SHOP)
    assert_same(pd.read_parquet(tmp_path / "out"), farcast.forecast(shop, 7, "seasonal-naive", **SHOP))
    client.wait_for_workers(2, timeout=60)  # its nanny brings it back
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_workers_that_cannot_see_a_folder_are_found_out_first(client, shop, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryDirectory.__enter__", lambda self: str(tmp_path / "on another machine"))
    with pytest.raises(FarcastError, match=r"A worker cannot see .* Give --scratch"):
        farcast.forecast(folder(shop), 7, scheduler=client, **SHOP)


def test_workers_with_another_version_are_refused(client, monkeypatch):
    here = os.getpid()
    monkeypatch.setattr("farcast.distributed.cluster.version", lambda name: "0.2" if os.getpid() == here else "0.1")
    with pytest.raises(FarcastError, match=r"A worker has farcast 0\.1"):
        farcast.forecast(hourly(), 3, scheduler=client)


def test_an_unreachable_scheduler_is_one_clear_error(monkeypatch):
    monkeypatch.setattr("farcast.distributed.cluster.CONNECT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        listening = f"127.0.0.1:{silent.getsockname()[1]}"
        for address in (free_address(), listening, f"http://{listening}", "tcp://127.0.0.1:port"):
            with pytest.raises(FarcastError, match="Cannot reach a Dask scheduler"):
                farcast.forecast(hourly(), 3, scheduler=address)


def test_a_scheduler_with_no_workers_or_that_dies_is_an_error(start, monkeypatch):
    monkeypatch.setattr("farcast.distributed.cluster.PATIENCE_SECONDS", 0.5)
    address = free_address()
    scheduler = start("scheduler", "--port", address.rpartition(":")[2])
    Client(address, timeout=60, set_as_default=False).close()
    with pytest.raises(FarcastError, match="no worker"):
        farcast.forecast(hourly(), 3, scheduler=address)
    starved = start("worker", address, "--nthreads", "1", "--no-nanny", "--memory-limit", "10MB")
    with Client(address, set_as_default=False) as client:
        while [worker["status"] for worker in client.scheduler_info()["workers"].values()] != ["paused"]:
            assert starved.poll() is None
            time.sleep(0.1)
    with pytest.raises(FarcastError, match="paused for lack of memory"):
        farcast.forecast(hourly(), 3, scheduler=address)
    starved.kill()
    monkeypatch.setattr("farcast.distributed.cluster.PATIENCE_SECONDS", 60)
    monkeypatch.setattr("farcast.distributed.cluster.CONNECT_SECONDS", 1)
    start("worker", address, "--nthreads", "1", "--no-nanny")
    with pytest.raises(FarcastError, match="failed or was lost"), connected(address):
        list(parallel_map(lambda pid: os.kill(pid, signal.SIGKILL) or time.sleep(60), [scheduler.pid], 1))


def test_totals_add_over_the_workers_shards(client, shop):
    options = SHOP | {"by": "aisle", "total_over": 7}
    assert_same(
        farcast.forecast(shop, 7, "theta", scheduler=client, **options), farcast.forecast(shop, 7, "theta", **options)
    )
    there, here = (farcast.backtest(shop, 7, "theta", windows=1, scheduler=one, **options) for one in (client, None))
    assert_same(there.forecasts, here.forecasts)
