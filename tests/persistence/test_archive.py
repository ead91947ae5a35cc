import io
import json
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from samples import hourly, long, wave

import farcast
from farcast import FarcastError
from farcast.persistence import archive
from farcast.persistence.archive import FORMAT
from farcast.persistence.components import BY_CLASS, BY_TAG, saved_as
from farcast.persistence.encoding import decode, encode

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def saved(tmp_path):
    farcast.Forecaster(4, "ridge").fit(hourly(1)).save(tmp_path / "m.farcast")
    return tmp_path / "m.farcast"


def rewrite(path, change, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w", method) as archive:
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
def test_files_from_every_release_open_and_answer_as_they_did(path, request):
    if "chronos" in path.stem:
        request.getfixturevalue("chronos")
    expected = pd.read_csv(path.with_suffix(".csv"))
    out = farcast.load(path).predict()
    assert list(out) == list(expected)
    np.testing.assert_allclose(
        out.loc[:, "forecast":].astype(float), expected.loc[:, "forecast":].astype(float), rtol=1e-4
    )


def test_a_risk_model_from_the_first_release_scores_as_it_did():
    panel = farcast.read(long({"a": wave(80, period=7), "b": wave(80, period=7, noise=0.01, level=99)}, "D"))
    scores = farcast.Triage.load(FIXTURES / "format1-triage.risk")._scores(panel, panel.latest)
    np.testing.assert_allclose(scores, [0.52553588, 0.61676219], rtol=1e-5)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def set_field(path, place, value):
    """`place` is a dotted path of fields. `...` removes the field, and an array becomes a new member."""

    def change(members):
        document = json.loads(members["model.json"])
        *parents, name = place.split(".")
        fields = document["state"]["state"]
        for parent in parents:
            fields = fields[parent].get("state") or fields[parent]["dict"]
        fields[name] = {"array": "new.npy"} if isinstance(value, np.ndarray) else value
        if value is ...:
            del fields[name]
        if isinstance(value, np.ndarray):
            members["new.npy"] = npy(value)
        members["model.json"] = json.dumps(document)

    rewrite(path, change)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("model.horizon", ...),
        ("model.colour", 1),
        ("model.horizon", "4"),
        ("model.horizon", 5),
        ("model.lags", None),
        ("notes", [1]),
        ("options.seed", -1),
        ("history.values", 3),
        ("history.values", np.zeros(3)),
        ("history.axis.zone", "Nowhere/Land"),
        ("history.ids", {"frame": {"unique_id": ["int65", ["s0"]]}, "rows": 1}),
        ("history.ids", {"frame": {"unique_id": ["object", ["s0"]]}, "rows": 10**12}),
        ("history.ids", {"frame": [], "rows": 1}),
        ("calibration.widths", np.zeros(2)),
        ("series.columns.signal_mean", np.zeros((2, 1))),
        ("calibration.coverage", np.array(list("abcd"))),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_a_wrong_field_is_refused_on_loading(saved, place, value):
    set_field(saved, place, value)
    with pytest.raises(FarcastError, match="truncated or damaged"):
        farcast.load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(f'"format": {FORMAT}', '"format": NaN'),
        lambda text: text.replace(f'"format": {FORMAT}', '"format": "2"'),
        lambda text: text.replace('"notes": []', '"notes": ' + "[" * 5000 + "]" * 5000),
        lambda text: json.dumps(json.loads(text) | {"state": 3}),
        lambda text: json.dumps(json.loads(text) | {"more": ["model.json"]}),
    ],
)
def test_a_wrong_document_is_refused_on_loading(saved, change):
    rewrite(saved, lambda members: members.update({"model.json": change(members["model.json"].decode())}))
    with pytest.raises(FarcastError, match="truncated or damaged"):
        farcast.load(saved)


def test_settings_in_a_looser_type_than_their_annotation_open(tmp_path):
    model = farcast.Forecaster(np.int64(4), farcast.Ridge(alpha=1, log=0), floor=0, time_limit=60, clip_outliers=0)
    model.fit(hourly(1)).save(tmp_path / "m")
    pd.testing.assert_frame_equal(farcast.load(tmp_path / "m").predict(), model.predict())


def test_an_array_that_claims_a_huge_shape_is_refused(saved):
    np.lib.format.write_array_header_1_0(
        file := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
    )
    rewrite(saved, lambda members: members.update({"0.npy": file.getvalue()}))
    with pytest.raises(FarcastError, match="truncated or damaged"):
        farcast.load(saved)


def test_a_file_that_inflates_is_refused_but_never_one_of_our_own(saved, monkeypatch):
    monkeypatch.setattr(archive, "DEFLATED", 100_000)
    wordy = replace(farcast.load(saved).pipeline, notes=("a" * 5_000_000,))
    archive.save(wordy, saved)
    assert farcast.load(saved).notes == list(wordy.notes)
    rewrite(saved, lambda members: None, zipfile.ZIP_DEFLATED)
    with pytest.raises(FarcastError, match="would unpack to 5 MB, past the limit"):
        farcast.load(saved)


def test_a_folder_or_a_forbidden_file_is_not_called_damaged(saved, monkeypatch):
    def forbidden(*arguments):
        raise PermissionError(13, "Permission denied")

    with pytest.raises(FarcastError, match="is a folder"):
        farcast.load(saved.parent)
    monkeypatch.setattr(archive, "open", forbidden, raising=False)
    with pytest.raises(FarcastError, match=r"Cannot read .*: Permission denied"):
        farcast.load(saved)


def test_a_model_in_parts_leaves_its_file_closed_and_outlives_it(tmp_path):
    path = Path(shutil.copy(FIXTURES / "format2-parts.farcast", tmp_path))
    model = farcast.load(path)
    assert str(path) not in [file.path for file in psutil.Process().open_files()]
    before = model.predict()
    path.write_bytes(b"")
    pd.testing.assert_frame_equal(model.predict(), before)


def test_no_component_changes_without_a_new_version():
    """If this fails for a released component, raise its version and write its `upgrade`. Then edit the list."""
    listed = Path(__file__).with_name("components.txt").read_text().splitlines()
    assert [" ".join([tag, str(one.version), *sorted(one.fields)]) for tag, one in sorted(BY_TAG.items())] == listed


def test_a_component_upgrades_its_older_state_and_refuses_a_newer_one(request):
    @saved_as("length", "metres", version=2)
    @dataclass
    class Length:
        metres: float

        @staticmethod
        def upgrade(state, version):
            return {"metres": state["centimetres"] / 100}

    request.addfinalizer(lambda: (BY_TAG.pop("length"), BY_CLASS.pop(Length)))
    assert decode({"component": "length", "version": 1, "state": {"centimetres": 250}}, None) == Length(2.5)
    assert decode(encode(Length(3.0), None), None) == Length(3.0)
    with pytest.raises(FarcastError, match="newer version"):
        decode(encode(Length(3.0), None) | {"version": 3}, None)


def test_loading_alone_knows_every_component():
    code = "import farcast; farcast.load; from farcast.persistence.components import BY_TAG; print(len(BY_TAG))"
    assert int(subprocess.check_output([sys.executable, "-c", code])) == len(BY_TAG)


@pytest.mark.parametrize("name", ["format1-auto", "format2-auto-trees", "format2-ridge-nhits", "format2-parts"])
def test_an_old_file_is_saved_anew_whole_and_gives_quantiles_and_a_mean(name, tmp_path):
    old = farcast.load(FIXTURES / f"{name}.farcast")
    old.save(tmp_path / "m")
    asked = {"quantiles": [0.9], "point": "mean"}
    out = farcast.load(tmp_path / "m").predict(**asked)
    pd.testing.assert_frame_equal(out, old.predict(**asked))
    assert out["q_0.9"].equals(out.hi_80) and out.forecast.between(out.lo_95, out.hi_95).all()
    assert old.residuals().empty


def test_a_risk_model_is_not_taken_for_a_forecaster():
    with pytest.raises(FarcastError, match="holds a risk model"):
        farcast.load(FIXTURES / "format1-triage.risk")
