"""The model file: a zip of one JSON document and NumPy arrays. Loading builds only the listed classes, and runs nothing."""

import dataclasses
import importlib
import json
import os
import zipfile
import zlib
from typing import Any

import numpy as np
import pandas as pd

from farcast.data.writing import replacing
from farcast.errors import FarcastError

FORMAT = 1
# A class is saved under its name and its fields' names. Moving one only changes this table; renaming one or
# changing its fields needs a new FORMAT and a migration.
HOMES = {
    "data.panel": "Panel Style",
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


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": f"{len(arrays) - 1}.npy"}
    if isinstance(value, pd.DataFrame):
        columns = {name: [str(value[name].dtype), value[name].tolist()] for name in value}
        return {"frame": columns, "rows": len(value)}
    if dataclasses.is_dataclass(value):
        if _HOME_OF.get(type(value).__name__) != type(value).__module__:
            raise FarcastError(f"{type(value).__name__} is not one of farcast's own classes, so it cannot be saved.")
        fields = {field.name: _encode(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
        return {"class": type(value).__name__, "fields": fields}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return {"number": str(value)}  # JSON has no infinity
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, archive) for item in value)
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
        return {key: _decode(item, archive) for key, item in value["dict"].items()}
    kind = getattr(importlib.import_module(_HOME_OF[value["class"]]), value["class"])
    return kind(**{name: _decode(item, archive) for name, item in value["fields"].items()})


def save(state: Any, path: str | os.PathLike[str]) -> None:
    arrays: list[np.ndarray] = []
    document = {"kind": "farcast model", "format": FORMAT, "state": _encode(state, arrays)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        text = json.dumps(document, ensure_ascii=False, default=str)
        archive.writestr(zipfile.ZipInfo("model.json"), text, zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    try:
        with zipfile.ZipFile(os.path.expanduser(path)) as archive:
            document = json.loads(archive.read("model.json"))
            if document["kind"] != "farcast model":
                raise KeyError("kind")
            if document["format"] > FORMAT:
                raise FarcastError(
                    f"{path} has format {document['format']}, and this farcast reads up to {FORMAT}: "
                    "it was saved by a newer version. Upgrade farcast."
                )
            return _decode(document["state"], archive)
    except FarcastError:
        raise
    except FileNotFoundError:
        raise FarcastError(f"There is no model file {path}. Make one with `farcast fit`.") from None
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise FarcastError(
            f"{path} is not a farcast model file, or it is truncated or damaged. Copy it again, or fit again."
        ) from error
