"""The model file: a zip of JSON and NumPy arrays. `encoding.py` says what the JSON holds."""

import errno
import hashlib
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

from farcast.errors import FarcastError, MachineError, OutOfMemoryError
from farcast.io.destinations import replacing
from farcast.memory import memory_explained
from farcast.persistence.checks import check_shapes, try_forecast
from farcast.persistence.components import BY_CLASS
from farcast.persistence.encoding import decode, encode
from farcast.pipeline import Pipeline

FORMAT = 3
# A file may unpack to GROWTH times its size, and DEFLATED bytes more. The writer compresses no more than DEFLATED
# bytes and stores the rest as it is, so its own files always pass.
GROWTH = 10
DEFLATED = 64 << 20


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
            text = json.dumps(document, ensure_ascii=False).encode()
            text_bytes += len(text)
            method = zipfile.ZIP_DEFLATED if text_bytes <= DEFLATED else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(name), text, method)
            return name

        states = (encode(part, store) for part in parts)
        first = next(states)
        more = [put(f"part-{number}.json", state) for number, state in enumerate(states, 1)]
        put("model.json", {"kind": "farcast model", "format": FORMAT, "state": first, "more": more})


def save(state: Any, path: str | os.PathLike[str]) -> None:
    """`state` is one object, or a sequence of a model's parts."""
    with replacing(path) as file:
        _write(state if isinstance(state, Sequence) else [state], file)


def can_save(state: Any) -> bool:
    """A user's own model may have no way to give its state."""
    try:
        encode(state, lambda array: "")
    except FarcastError:
        return False
    return True


def stash(parts: Iterable[Any], folder: Any) -> "Archive":
    """The parts in a temporary file with no name, which lasts as long as the result."""
    return _in_scratch_file(partial(_write, parts), folder, "the model's scratch file")


def load(path: str | os.PathLike[str]) -> Sequence[Any]:
    """The parts. Several are read when they are asked for, from a temporary copy, so that the file can be replaced."""
    with _opening(path), open(os.path.expanduser(path), "rb") as file:
        archive = Archive(file, path)
        if isinstance(first := archive[0], Pipeline):
            try_forecast(first)
        elif BY_CLASS[type(first)].tag != "triage":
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
            state = decode(self._json(member) if member else self._first, cache(self._array))
            if isinstance(state, Pipeline):
                check_shapes(state)
            elif len(self) > 1:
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
