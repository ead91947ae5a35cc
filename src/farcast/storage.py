"""The model file: a zip of JSON and NumPy arrays. Loading builds only the listed classes, and runs nothing."""

import dataclasses
import hashlib
import importlib
import json
import os
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pandas as pd

from farcast.data.destinations import replacing
from farcast.errors import FarcastError
from farcast.migrations import FORMAT, upgraded

# A class is saved under its name and its fields' names. Moving one only changes this table; renaming one or
# changing its fields needs a new FORMAT and a migration.
HOMES = {
    "data.panel": "Panel",
    "data.roster": "Style",
    "data.spec": "Spec",
    "data.time.axis": "TimeAxis",
    "options": "Options",
    "trained": "Trained",
    "triaging": "Triage",
    "trust.rejection": "Selector Honesty",
    "trust.risk": "RiskModel RiskOptions",
    "models.features": "Encoder",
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
    "selection.auto": "Auto Best",
    "selection.ensemble": "Ensemble FittedEnsemble Leaderboard",
    "trust.drift": "Baseline",
    "trust.shift": "Distribution",
    "trust.validation": "Validation",
    "trust.intervals": "Intervals",
}
_HOME_OF = {name: f"farcast.{module}" for module, names in HOMES.items() for name in names.split()}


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


def _decode(value: Any, archive: zipfile.ZipFile, version: int) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, archive, version) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        with archive.open(value["array"]) as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    if "number" in value:
        return float(value["number"])
    if "frame" in value:
        columns = {name: pd.Series(cells).astype(dtype) for name, (dtype, cells) in value["frame"].items()}
        return pd.DataFrame(columns, index=pd.RangeIndex(value["rows"]))
    if "dict" in value:
        return {key: _decode(item, archive, version) for key, item in value["dict"].items()}
    kind = getattr(importlib.import_module(_HOME_OF[value["class"]]), value["class"])
    fields = {name: _decode(item, archive, version) for name, item in value["fields"].items()}
    return kind(**upgraded(value["class"], fields, version))


def _write(parts: Iterable[Any], file: IO[bytes]) -> None:
    """One part at a time. An array that comes again, as the weights do in every part, is stored once."""
    names: dict[tuple[Any, ...], str] = {}
    with zipfile.ZipFile(file, "w") as archive:

        def store(array: np.ndarray) -> str:
            key = array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).digest()
            if key not in names:
                names[key] = f"{len(names)}.npy"
                with archive.open(zipfile.ZipInfo(names[key]), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
            return names[key]

        def put(name: str, document: Any) -> str:
            text = json.dumps(document, ensure_ascii=False, default=str)
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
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
    file = tempfile.TemporaryFile(dir=folder and os.path.expanduser(folder))  # noqa: SIM115
    _write(parts, file)
    return Archive(file, "the model's scratch file")


def load(path: str | os.PathLike[str]) -> Sequence[Any]:
    """The parts. A file with several stays open, and gives each when it is asked for."""
    with _opening(path):
        archive = Archive(open(os.path.expanduser(path), "rb"), path)  # noqa: SIM115
    return archive if len(archive) > 1 else [archive[0]]


class Archive(Sequence[Any]):
    def __init__(self, file: IO[bytes], name: str | os.PathLike[str]) -> None:
        weakref.finalize(self, file.close)
        self._zip, self._name = zipfile.ZipFile(file), name
        document = json.loads(self._zip.read("model.json"))
        if document["kind"] != "farcast model":
            raise KeyError("kind")
        if document["format"] > FORMAT:
            raise FarcastError(
                f"{name} has format {document['format']}, and this farcast reads up to {FORMAT}: "
                "it was saved by a newer version. Upgrade farcast."
            )
        self._version, self._first = document["format"], document["state"]
        self._members = [None, *document.get("more", ())]

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, place: Any) -> Any:
        member = self._members[place]
        with _opening(self._name):
            return _decode(json.loads(self._zip.read(member)) if member else self._first, self._zip, self._version)


@contextmanager
def _opening(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except FarcastError:
        raise
    except FileNotFoundError:
        raise FarcastError(f"There is no model file {path}. Make one with `farcast fit`.") from None
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise FarcastError(
            f"{path} is not a farcast model file, or it is truncated or damaged. Copy it again, or fit again."
        ) from error
