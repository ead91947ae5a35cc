"""Faults of the machine and of its setup get a message, and the caller's settings change no result."""

import ctypes
import os
import platform
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from samples import assert_same, hourly

import farcast
from farcast import NHITS, AOSNet, FarcastError, Ridge, memory
from farcast.cli.main import main
from farcast.heap import heap_kept
from farcast.models.base import FitContext
from farcast.models.naive import FittedNaive
from farcast.models.neural import trainer
from farcast.models.trees import fit_trees

DATA = hourly(2, 120)
TINY = {"width": 8, "max_steps": 3, "batch_size": 8}
IN_PARTS = Path(__file__).parent / "fixtures" / "format2-parts.farcast"


@pytest.mark.parametrize("value", ["many", "0", "-2", "1.5"])
def test_bad_threads_are_refused_even_in_an_ensemble(monkeypatch, value):
    monkeypatch.setenv("FARCAST_THREADS", value)
    with pytest.raises(FarcastError, match=r"^FARCAST_THREADS is .* whole number"):
        farcast.forecast(DATA, 4, ["seasonal-naive", "ridge"])


@pytest.mark.parametrize("value", ["gpu", "cuda:99", "meta"])
def test_a_bad_device_is_refused_even_in_an_ensemble(monkeypatch, value):
    monkeypatch.setenv("FARCAST_DEVICE", value)
    with pytest.raises(FarcastError, match=r"^FARCAST_DEVICE is .* cpu"):
        farcast.forecast(DATA, 4, ["seasonal-naive", NHITS(**TINY)])


def test_the_callers_torch_settings_change_nothing(odd_torch):
    expected = farcast.Forecaster(4, AOSNet(**TINY)).fit(DATA)
    with odd_torch():
        model = farcast.Forecaster(4, AOSNet(**TINY)).fit(DATA)
        table, oscillation = model.predict(), model.explain().oscillation
    assert_same(table, expected.predict(), 0)
    assert_same(oscillation, expected.explain().oscillation, 0)


def test_export_works_under_the_callers_torch_settings_and_names_a_torch_too_old(odd_torch, tmp_path, monkeypatch):
    model = farcast.Forecaster(4, NHITS(**TINY)).fit(DATA)
    with odd_torch():
        model.export(tmp_path / "m.onnx")  # which compares the file with `predict`
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.4.1"))
    with pytest.raises(FarcastError, match=r"needs torch .* or later, and this is 2\.4\.1"):
        model.export(tmp_path / "m.onnx")


@contextmanager
def full_disk():
    """No file grows past 1,000 bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_temporary_folder_is_named():
    x = np.random.default_rng(0).random((50, 2))
    fit_trees(x, x[:, 0], FitContext(), iterations=3)
    with pytest.raises(FarcastError, match="trees to the temporary folder"), full_disk():
        fit_trees(x, x[:, 0], FitContext(), iterations=3)
    with pytest.raises(FarcastError, match="parts in the temporary folder"), full_disk():
        farcast.load(IN_PARTS)


@pytest.mark.parametrize(
    ("error", "message"), [(OSError(28, "No space left on device"), "Free some space"), (MemoryError(), "memory")]
)
def test_the_command_explains_a_fault_of_the_machine(monkeypatch, capsys, error, message):
    def app(prog_name):
        raise error

    monkeypatch.setattr("farcast.cli.main.app", app)
    with pytest.raises(SystemExit, match="2"):
        main()
    assert message in capsys.readouterr().err


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_standard_output_gets_one_message():
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", "farcast", "--version"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert done.stderr.startswith(b"Error: No space left on device.")


@pytest.mark.parametrize(("model", "rows"), [("auto", 2000), (Ridge(), 2000), (NHITS(), 100)])
def test_a_horizon_that_cannot_fit_is_refused_before_the_work(monkeypatch, model, rows):
    monkeypatch.setattr(memory, "memory_limit", lambda: 3e8)
    with pytest.raises(FarcastError, match=r"100,000 steps needs about .* GB of memory, and there is 0\.3 GB"):
        farcast.forecast(hourly(1, rows), 100_000, model)


def test_running_out_of_memory_is_explained(monkeypatch):
    monkeypatch.setattr(trainer, "_descend", lambda *arguments: torch.empty(2**55))
    with pytest.raises(FarcastError, match="not enough memory"):
        farcast.forecast(DATA, 4, NHITS(**TINY))
    model = farcast.Forecaster(4, "seasonal-naive").fit(DATA)
    monkeypatch.setattr(FittedNaive, "predict", lambda *arguments: np.empty(2**55))
    with pytest.raises(FarcastError, match="not enough memory"):
        model.predict()


def test_the_last_task_on_a_worker_puts_its_malloc_settings_back(monkeypatch):
    settings = {}
    libc = SimpleNamespace(mallopt=settings.__setitem__, malloc_trim=lambda pad: None)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: libc)
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
    environment = {"MALLOC_TRIM_THRESHOLD_": "65536", "GLIBC_TUNABLES": "glibc.malloc.top_pad=0x1000"}
    monkeypatch.setattr(os, "environ", environment)
    first, second = heap_kept(), heap_kept()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert settings[-1] == 256 << 20
    second.__exit__(None, None, None)
    assert settings == {-1: 65536, -2: 4096, -3: 128 << 10}
