"""The model file: a zip of JSON and NumPy arrays. Loading builds only the listed classes, and runs nothing."""

import dataclasses
import errno
import hashlib
import importlib
import json
import math
import os
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import IO, Any

import numpy as np
import pandas as pd

from farcast.errors import FarcastError, MachineError, OutOfMemoryError
from farcast.io.destinations import replacing
from farcast.memory import memory_explained
from farcast.persistence.checks import check_shapes, check_types, try_forecast
from farcast.persistence.upgrade import FORMAT, upgraded
from farcast.pipeline import Trained

# A class is saved under its name and its fields' names. Moving one only changes this table; renaming one or
# changing its fields needs a new FORMAT and a migration.
HOMES = {
    "data.panel": "Panel",
    "data.index": "Style",
    "data.spec": "Spec",
    "data.time.axis": "TimeAxis",
    "options": "Options",
    "pipeline": "Trained",
    "risk.triage": "Triage",
    "risk.rejection": "Selector Honesty",
    "risk.model": "RiskModel RiskOptions",
    "models.encoder": "Encoder",
    "models.naive": "SeasonalNaive FittedNaive",
    "models.neural.configs": "TCN Informer AOSNet NHITS KAN",
    "models.neural.fitted": "FittedNetwork Inputs",
    "models.ridge.effects": "Effects",
    "models.ridge.lags": "Lags",
    "models.ridge.leads": "Leads",
    "models.ridge.model": "Ridge FittedRidge",
    "models.ridge.solver": "Setting",
    "models.ridge.weights": "Choice LinearMap",
    "models.boosted.features": "Layout",
    "models.boosted.model": "Boosted FittedBoosted",
    "models.chronos": "Chronos2 FittedChronos",
    "models.ridge.preparation": "Preparation",
    "models.smoothing.ets": "ETS FittedETS",
    "models.smoothing.theta": "Theta FittedTheta",
    "models.trees": "Trees",
    "models.auto": "Auto Best",
    "models.ensemble": "Ensemble FittedEnsemble Leaderboard",
    "monitoring.reference": "Baseline",
    "monitoring.shift": "Distribution",
    "evaluation.validation": "Validation",
    "distribution.calibration": "Intervals",
}
_HOME_OF = {name: f"farcast.{module}" for module, names in HOMES.items() for name in names.split()}

# A file may unpack to GROWTH times its size, and DEFLATED bytes more. The writer compresses no more than DEFLATED
# bytes and stores the rest as it is, so its own files always pass.
GROWTH = 10
DEFLATED = 64 << 20


def saved_fields(value: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(value) if field.metadata.get("saved", True)]


def _encode(value: Any, store: Callable[[np.ndarray], str]) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": store(value)}
    if isinstance(value, pd.DataFrame):
        columns = {name: [str(value[name].dtype), value[name].tolist()] for name in value}
        return {"frame": columns, "rows": len(value)}
    if dataclasses.is_dataclass(value):
        if _HOME_OF.get(type(value).__name__) != type(value).__module__:
            raise FarcastError(f"{type(value).__name__} is not one of farcast's own classes, so it cannot be saved.")
        fields = {name: _encode(getattr(value, name), store) for name in saved_fields(value)}
        return {"class": type(value).__name__, "fields": fields}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, store) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_encode(item, store) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return {"number": str(value)}  # JSON has no infinity
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, array: Callable[[str], np.ndarray], version: int) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, array, version) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return array(value["array"])
    if "number" in value:
        return float(value["number"])
    if "frame" in value:
        columns = {name: pd.Series(cells).astype(dtype) for name, (dtype, cells) in value["frame"].items()}
        if any(len(column) != value["rows"] for column in columns.values()):
            raise ValueError("a table's columns differ in length")
        return pd.DataFrame(columns, index=pd.RangeIndex(value["rows"]))
    if "dict" in value:
        return {key: _decode(item, array, version) for key, item in value["dict"].items()}
    kind = getattr(importlib.import_module(_HOME_OF[value["class"]]), value["class"])
    fields = {name: _decode(item, array, version) for name, item in value["fields"].items()}
    fields = upgraded(value["class"], fields, version)
    check_types(kind, fields)
    check_shapes(state := kind(**fields))
    return state


def _write(parts: Iterable[Any], file: IO[bytes]) -> None:
    """One part at a time. An array that comes again, as the weights do in every part, is stored once."""
    names: dict[tuple[Any, ...], str] = {}
    text_bytes = 0
    with zipfile.ZipFile(file, "w") as archive:

        def store(array: np.ndarray) -> str:
            key = array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).digest()
            if key not in names:
                names[key] = f"{len(names)}.npy"
                with archive.open(zipfile.ZipInfo(names[key]), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
            return names[key]

        def put(name: str, document: Any) -> str:
            nonlocal text_bytes
            text = json.dumps(document, ensure_ascii=False, default=str).encode()
            text_bytes += len(text)
            method = zipfile.ZIP_DEFLATED if text_bytes <= DEFLATED else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(name), text, method)
            return name

        states = (_encode(part, store) for part in parts)
        first = next(states)
        more = [put(f"part-{number}.json", state) for number, state in enumerate(states, 1)]
        put("model.json", {"kind": "farcast model", "format": FORMAT, "state": first, "more": more})


def save(state: Any, path: str | os.PathLike[str]) -> None:
    """`state` is one object, or a sequence of a model's parts."""
    with replacing(path) as file:
        _write(state if isinstance(state, Sequence) else [state], file)


def stash(parts: Iterable[Any], folder: Any) -> "Archive":
    """The parts in a temporary file with no name, which lasts as long as the result."""
    return _in_scratch_file(partial(_write, parts), folder, "the model's scratch file")


def load(path: str | os.PathLike[str]) -> Sequence[Any]:
    """The parts. Several are read when they are asked for, from a temporary copy, so that the file can be replaced."""
    with _opening(path), open(os.path.expanduser(path), "rb") as file:
        archive = Archive(file, path)
        if isinstance(first := archive[0], Trained):
            try_forecast(first)
        elif not dataclasses.is_dataclass(first):
            raise TypeError("not a model")
        if len(archive) == 1:
            return [first]
        file.seek(0)
        return _in_scratch_file(partial(shutil.copyfileobj, file), None, path)


def _in_scratch_file(write: Callable[[IO[bytes]], None], folder: Any, name: str | os.PathLike[str]) -> "Archive":
    try:
        with ExitStack() as stack:
            file = stack.enter_context(tempfile.TemporaryFile(dir=folder and os.path.expanduser(folder)))
            write(file)
            file.flush()
            archive = Archive(file, name)
            weakref.finalize(archive, stack.pop_all().close)
            return archive
    except OSError as error:
        where, other = (folder, "give another --scratch") if folder else ("the temporary folder", "set TMPDIR")
        raise MachineError(
            f"Cannot keep the model's parts in {where}: {error.strerror or error}. Free some space there, or {other}."
        ) from error


class _RefusedError(FarcastError):
    """A model file is refused for a reason other than damage."""


class Archive(Sequence[Any]):
    """The parts in an open model file."""

    def __init__(self, file: IO[bytes], name: str | os.PathLike[str]) -> None:
        self._zip, self._name = zipfile.ZipFile(file), name
        members = self._zip.infolist()
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise ValueError("Python would unpack other methods without a bound")
        unpacked, limit = sum(member.file_size for member in members), GROWTH * file.seek(0, os.SEEK_END) + DEFLATED
        if unpacked > limit:
            raise _RefusedError(
                f"{name} would unpack to {unpacked / 1e6:,.0f} MB, past the limit of {limit / 1e6:,.0f} MB for its "
                "size. It is not a farcast model file, or it is damaged. Copy it again, or fit again."
            )
        document = self._json("model.json")
        self._version, self._first = document["format"], document["state"]
        self._members = [None, *document.get("more", ())]
        if document["kind"] != "farcast model" or type(self._version) is not int or self._version < 1:
            raise ValueError("not a model")
        if self._version > FORMAT:
            raise _RefusedError(
                f"{name} has format {self._version}, and this farcast reads up to {FORMAT}: "
                "it was saved by a newer version. Upgrade farcast."
            )
        if len(set(self._members)) < len(self._members):
            raise ValueError("a part is listed twice")

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, place: Any) -> Any:
        member = self._members[place]
        with _opening(self._name):
            # An array that is named again is not read again, so memory is bounded by the file.
            state = _decode(self._json(member) if member else self._first, cache(self._array), self._version)
            if len(self) > 1 and not isinstance(state, Trained):
                raise TypeError("not a part of a model")
            return state

    def _json(self, name: str) -> Any:
        with self._zip.open(name) as member:
            return json.loads(member.read(self._zip.getinfo(name).file_size))  # and no more, whatever it holds

    def _array(self, name: str) -> np.ndarray:
        with self._zip.open(name) as member:
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            if math.prod(shape) * dtype.itemsize != self._zip.getinfo(name).file_size - member.tell():
                raise ValueError("an array's header claims another size than it has")
            member.seek(0)
            return np.lib.format.read_array(member, allow_pickle=False)


@contextmanager
def _opening(path: str | os.PathLike[str]) -> Iterator[None]:
    with memory_explained():
        try:
            yield
        except (_RefusedError, MachineError, MemoryError, OutOfMemoryError):
            raise
        except FileNotFoundError:
            raise _RefusedError(f"There is no model file {path}. Make one with `farcast fit`.") from None
        except Exception as error:  # a wrong field can cause any error at all
            if os.path.isdir(os.path.expanduser(path)):
                problem = f"{path} is a folder. Give the model file that `farcast fit` wrote."
            elif isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: a bad offset
                problem = f"Cannot read {path}: {error.strerror}. Check the path, and who may read it."
            else:
                problem = (
                    f"{path} is not a farcast model file, or it is truncated or damaged. Copy it again, or fit again."
                )
            raise _RefusedError(problem) from error
