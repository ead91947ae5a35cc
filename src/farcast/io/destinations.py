"""Where output may go. A file or folder appears whole or not at all."""

import hashlib
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from farcast.data.index import SeriesIndex
from farcast.errors import FarcastError

Output = str | os.PathLike[str] | None

FORMATS = (".csv", ".tsv", ".parquet", ".json", ".xlsx")
TABLES = (*FORMATS, "")  # or a folder of Parquet parts
NOT_TABLES = ()  # any suffix but a table's, as for a model
TABLE_SUFFIXES = (*FORMATS, ".txt", ".gz", ".pq", ".xls", ".xlsm", ".xlsb", ".ods")
STREAMED = (".csv", ".tsv", ".parquet")
PART = re.compile(r"part-\d{6}\.parquet")
MARKER = "_farcast"  # in a complete output folder; Parquet readers skip it


def check_destination(path: str | os.PathLike[str], suffixes: tuple[str, ...] = ()) -> Path:
    """Refuse a path that cannot be written, before any long work."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise FarcastError(f"{path} is a folder. Give a file name.")
    _check_parent(path)
    if suffixes and path.suffix.lower() not in suffixes:
        raise FarcastError(f"Cannot tell the format of {path}. End its name with one of {', '.join(suffixes)}.")
    return path


def check_not_table(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        raise FarcastError(
            f"{path} is the name of a table, and this is not one. Give another suffix, such as .farcast for a model."
        )
    return check_destination(path)


def _check_parent(path: Path) -> None:
    if not path.parent.is_dir():
        raise FarcastError(f"The folder {path.parent} does not exist. Create it, or write elsewhere.")
    if not os.access(path.parent, os.W_OK):
        raise FarcastError(f"The folder {path.parent} cannot be written to. Write elsewhere.")


def is_folder(path: str | os.PathLike[str]) -> bool:
    """Whether an output's name asks for a folder of Parquet parts."""
    return not Path(path).suffix or Path(path).expanduser().is_dir()


def check_output(path: str | os.PathLike[str]) -> Path:
    """As `check_destination`, for a table's file or folder. A folder may replace only an earlier output."""
    if not is_folder(path):
        return check_destination(path, FORMATS)
    path = Path(path).expanduser().resolve()
    _check_parent(path)
    names = set(os.listdir(path)) if path.is_dir() else set()
    ours = MARKER in names and all(PART.fullmatch(name) for name in names - {MARKER})
    if (path.exists() and not path.is_dir()) or (names and not ours):
        raise FarcastError(f"{path} exists, and is not a folder that farcast wrote. Give a new name for the output.")
    return path


def fingerprint(path: str | os.PathLike[str]) -> str:
    """A hash of a path. A model file holds it to recognise its input files without revealing where they are."""
    return hashlib.sha256(os.fsencode(os.path.normcase(Path(path).expanduser().resolve()))).hexdigest()[:16]


def check_outputs(inputs: list[Any], *outputs: tuple[Any, tuple[str, ...]]) -> None:
    """Refuse, before any work, an output that cannot be written or would touch an input or another output.

    An input is a path, "-", or data that has been read and remembers its files. Each output comes with the suffixes
    that it may have.
    """
    paths = [Path(path).expanduser().resolve() for path in inputs if isinstance(path, str | os.PathLike)]
    remembered = {mark for data in inputs if isinstance(data, SeriesIndex) for mark in data.spec.sources}
    piped = any(isinstance(path, str) and path == "-" for path in inputs)
    for path, suffixes in outputs:
        if path is None:
            continue
        check = {TABLES: check_output, NOT_TABLES: check_not_table}.get(suffixes)
        real = (check(path) if check else check_destination(path, suffixes)).resolve()
        if any(_same(real, other) or real in other.parents for other in paths) or (piped and _is_stdin(real)):
            raise FarcastError(f"{path} is also an input or another output of this command. Write elsewhere.")
        if real.exists() and fingerprint(real) in remembered:
            raise FarcastError(f"{path} is an input: the data that was read from it would be lost. Write elsewhere.")
        if inside := [folder for folder in real.parents if folder in paths or fingerprint(folder) in remembered]:
            raise FarcastError(f"{path} is inside {inside[0]}, and would be taken for part of it. Write elsewhere.")
        paths.append(real)


def _same(one: Path, other: Path) -> bool:
    return one == other or (one.exists() and other.exists() and one.samefile(other))


def _is_stdin(path: Path) -> bool:
    with suppress(OSError, ValueError):  # there is no such file yet, or standard input is not a file
        return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
    return False


def copy_access(source: Path, copy: Path) -> None:
    """The group, the owner and the mode. Only a privileged user may give a file to another owner."""
    found = source.stat()
    for owner, group in ((-1, found.st_gid), (found.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(copy, owner, group)
    shutil.copymode(source, copy)


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")


@contextmanager
def replacing_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A hidden folder for `write_part`, which takes the place of `path` only once it is complete."""
    path = check_output(path)
    draft, old = _draft_of(path), _draft_of(path)
    try:
        draft.mkdir()
        if path.exists():
            copy_access(path, draft)
        yield draft
        for unfinished in draft.glob(".*.part"):  # of a worker that died
            unfinished.unlink(missing_ok=True)
        (draft / MARKER).touch()
        if check_output(path).exists():
            path.rename(old)
        draft.rename(path)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise FarcastError(f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def replacing(path: str | os.PathLike[str], durable: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete, and if `durable`, on the disk."""
    path = check_destination(path).resolve()
    draft = _draft_of(path)
    try:
        with draft.open("xb") as file:
            if path.exists():
                copy_access(path, draft)
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise FarcastError(f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)
