"""Tables to files. A file or folder appears whole or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from farcast.errors import FarcastError

FORMATS = (".csv", ".tsv", ".parquet", ".json", ".xlsx")
TABLES = (*FORMATS, "")  # or a folder of Parquet parts
STREAMED = (".csv", ".tsv", ".parquet")
EXCEL_ROWS = 1_048_575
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


def check_outputs(inputs: list[Any], *outputs: tuple[Any, tuple[str, ...]]) -> None:
    """Refuse, before any work, an output that cannot be written or would touch an input or another output.

    Each comes with the suffixes that it may have.
    """
    taken = [Path(path).expanduser().resolve() for path in inputs if isinstance(path, str | os.PathLike)]
    for path, suffixes in outputs:
        if path is not None:
            real = (check_output(path) if suffixes == TABLES else check_destination(path, suffixes)).resolve()
            if any(real == other or real in other.parents for other in taken):
                raise FarcastError(f"{path} is also an input or another output of this command. Write elsewhere.")
            if inside := [other for other in taken if other in real.parents]:
                raise FarcastError(f"{path} is inside {inside[0]}, and would be taken for part of it. Write elsewhere.")
            taken.append(real)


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
            shutil.copymode(path, draft)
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


def write_part(table: pd.DataFrame, folder: Path, number: int) -> None:
    write_table(table, folder / f"part-{number:06}.parquet")


@contextmanager
def replacing(path: str | os.PathLike[str], durable: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete, and if `durable`, on the disk."""
    path = check_destination(path).resolve()
    draft = _draft_of(path)
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise FarcastError(f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)


def iso_times(table: pd.DataFrame, zoned_only: bool = False, dates: bool = True) -> pd.DataFrame:
    """With times as ISO text: dates alone if every time is midnight, unless more rows may follow that are not."""
    spelled = {}
    for name, dtype in table.dtypes.items():
        if dtype.kind == "M" and (table[name].dt.tz is not None or not zoned_only):
            codes, stamps = pd.factorize(table[name])
            if stamps.tz is None:
                plain = stamps.to_numpy()
                unit = next(
                    (u for u in ("D", "s", "ms")[not dates :] if (plain.astype(f"M8[{u}]") == plain).all()), "us"
                )
                texts = np.datetime_as_string(plain, unit).tolist()  # type: ignore[call-overload]
            else:
                texts = [stamp.isoformat() for stamp in stamps]
            spelled[name] = np.array([*texts, None], object)[codes]
        elif isinstance(dtype, pd.PeriodDtype):
            spelled[name] = table[name].astype(str)
    return table.assign(**spelled)


def _inert(text: object) -> object:
    """A spreadsheet that opens a CSV runs text that starts like a formula, unless an apostrophe leads it."""
    risky = isinstance(text, str) and text[:1] in ("=", "+", "-", "@", "\t", "\r") and len(text) > 1
    return f"'{text}" if risky and not str(text)[1:].replace(".", "", 1).isdigit() else text


def write_csv(
    table: pd.DataFrame, file: IO[bytes], separator: str = ",", header: bool = True, dates: bool = True
) -> None:
    labels = {
        name: table[name].astype("category").map(_inert, na_action="ignore")
        for name in table
        if table[name].dtype.kind not in "iufbM"
    }
    text = iso_times(table.assign(**labels), dates=dates).rename(columns=_inert)
    text.to_csv(file, sep=separator, index=False, header=header, encoding="utf-8", lineterminator="\n")


def write_parts(parts: Iterable[pd.DataFrame], path: str | os.PathLike[str], dates: bool = False) -> int:
    """Write tables one after another, holding one at a time. Gives the number of rows."""
    suffix, rows = check_destination(path, STREAMED).suffix.lower(), 0
    with replacing(path) as file, ExitStack() as stack:
        for number, part in enumerate(part for part in parts if part.shape[1]):
            if suffix != ".parquet":
                write_csv(part, file, "\t" if suffix == ".tsv" else ",", header=not number, dates=dates)
            else:
                arrow = pyarrow.Table.from_pandas(part, preserve_index=False)
                if not number:
                    writer = stack.enter_context(pyarrow.parquet.ParquetWriter(file, arrow.schema))
                writer.write_table(arrow)
            rows += len(part)
    return rows


def write_table(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    if is_folder(path):
        with replacing_folder(path) as folder:
            write_part(table, folder, 0)
        return
    suffix = check_destination(path, FORMATS).suffix.lower()
    if suffix == ".xlsx" and len(table) > EXCEL_ROWS:
        raise FarcastError(f"A worksheet cannot hold {len(table):,} rows. Write .csv or .parquet.")
    with replacing(path) as file:
        if suffix == ".parquet":
            table.to_parquet(file, index=False)
        elif suffix == ".json":
            iso_times(table).to_json(file, orient="records", force_ascii=False, double_precision=15)
        elif suffix == ".xlsx":
            options = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
            with pd.ExcelWriter(file, engine="xlsxwriter", engine_kwargs=options) as book:
                iso_times(table, zoned_only=True).to_excel(book, index=False)
        else:
            write_csv(table, file, "\t" if suffix == ".tsv" else ",")
