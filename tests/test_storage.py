import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import hourly, long, wave

import farcast
from farcast import FarcastError

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def saved(tmp_path):
    farcast.Forecaster(4, "ridge").fit(hourly(1)).save(tmp_path / "m.farcast")
    return tmp_path / "m.farcast"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_a_moved_file_still_answers(saved):
    before = farcast.load(saved).predict()
    pd.testing.assert_frame_equal(farcast.load(saved.rename(saved.with_name("elsewhere"))).predict(), before)


def test_size_does_not_grow_with_the_history(tmp_path):
    for length in (1000, 20_000):
        farcast.Forecaster(4, farcast.Ridge(lookback=48)).fit(hourly(1, length)).save(tmp_path / str(length))
    assert (tmp_path / "20000").stat().st_size < 1.1 * (tmp_path / "1000").stat().st_size


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b"date,y\n", lambda b: b[:3000] + bytes(900) + b[3900:]],
)
def test_a_damaged_or_foreign_file_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(FarcastError, match="not a farcast model file, or it is truncated"):
        farcast.load(saved)


def test_a_newer_file_is_refused(saved):
    rewrite(saved, lambda m: m.update({"model.json": json.dumps(json.loads(m["model.json"]) | {"format": 99})}))
    with pytest.raises(FarcastError, match="newer version"):
        farcast.load(saved)


def test_loading_never_unpickles(saved):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object), allow_pickle=True)
    rewrite(saved, lambda members: members.update({"0.npy": pickled.getvalue()}))
    with pytest.raises(FarcastError):
        farcast.load(saved)


def test_a_failed_save_leaves_the_earlier_file(saved, monkeypatch):
    before, model = saved.read_bytes(), farcast.load(saved)

    def full_disk(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(FarcastError, match="No space"):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.farcast")), ids=lambda path: path.stem)
def test_files_from_every_release_open_and_answer_as_they_did(path):
    expected = pd.read_csv(path.with_suffix(".csv"))
    out = farcast.load(path).predict()
    assert list(out) == list(expected)
    np.testing.assert_allclose(out.iloc[:, 2:].astype(float), expected.iloc[:, 2:].astype(float), rtol=1e-4)


def test_a_risk_model_from_the_first_release_scores_as_it_did():
    panel = farcast.read(long({"a": wave(80, period=7), "b": wave(80, period=7, noise=0.01, level=99)}, "D"))
    scores = farcast.Triage.load(FIXTURES / "format1-triage.risk").model.score(panel, panel.latest)
    np.testing.assert_allclose(scores, [0.52553588, 0.61676219], rtol=1e-5)
