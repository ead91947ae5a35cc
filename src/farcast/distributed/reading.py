"""Read data of any size: small data stays one `Panel`, and the rest becomes `Shards`."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from farcast.data.history import continued, joined_to
from farcast.data.panel import Panel
from farcast.data.spec import Spec, no_values
from farcast.distributed.cluster import check_shared, connected
from farcast.distributed.shards import Shard, Shards, is_large
from farcast.distributed.shuffle import shuffled
from farcast.errors import FarcastError, MachineError
from farcast.io import parquet
from farcast.io.destinations import Output
from farcast.io.events import with_options
from farcast.io.reading import noting_source, read, read_like, refuse_options
from farcast.notes import merged
from farcast.runtime import parallel_map, workers


@contextmanager
def opened(
    source: Any, earlier: Panel | Shards | None, scheduler: Any, scratch: Output, options: Mapping[str, Any]
) -> Iterator[Panel | Shards]:
    """`read`, or with `earlier` `read_like`, with the scheduler's cluster connected for as long as this context lasts.

    A folder of Parquet files is never held whole if it is large or there are workers to read it. Its shards stay in a
    new folder inside `scratch`, by default the system's temporary folder.
    """
    with connected(scheduler):
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        remote = workers.get() is not None
        if path and (path.is_dir() or (remote and path.suffix.lower() in parquet.SUFFIXES)):
            folder = parquet.Piece.of(path)
            spec = noting_source(path, with_options(earlier.spec if earlier else Spec(), options, earlier is not None))
            if folder.rows and ((remote and path.is_dir()) or is_large(folder.rows)):
                check_shared(folder.path, "Put the data on storage that every machine mounts at the same path.")
                with scratch_folder(scratch) as room:
                    # Tasks need only how the earlier data was read: no values, and few of its ids.
                    like = replace(as_shards(earlier).select(np.arange(1000)), shards=()) if earlier else None
                    if shards := shuffled(folder, spec, like, room):
                        yield shards
                        return
        if isinstance(source, Shards):
            refuse_options(options, "The data has been read already")
            yield source.divided()
            return
        panel = read_like(source, earlier, **options) if earlier else read(source, **options)
        yield Shards.of(panel).divided() if remote or is_large(len(panel.values)) else panel


def as_shards(data: Panel | Shards) -> Shards:
    return data if isinstance(data, Shards) else Shards.of(data)


def as_panel(data: Panel | Shards) -> Panel:
    return data if isinstance(data, Panel) else data.whole()


@contextmanager
def scratch_folder(inside: str | os.PathLike[str] | None) -> Iterator[Path]:
    if inside is not None and not os.access(inside := Path(inside).expanduser(), os.W_OK):
        raise FarcastError(f"The scratch folder {inside} does not exist or cannot be written to. Give another.")
    try:
        folder = tempfile.TemporaryDirectory(prefix="farcast-", dir=inside, ignore_cleanup_errors=True)
    except OSError as error:
        raise MachineError(
            f"Cannot make a scratch folder: {error.strerror or error}. Give another --scratch."
        ) from error
    with folder as name:
        room = Path(name).resolve()
        check_shared(room, "Give --scratch a folder that every machine mounts, and run the workers as the same user.")
        yield room


def continued_shards(stored: Shards, newer: Shards, context: int) -> Shards:
    """`continued`, a shard at a time. A shard in a scratch file gets another beside it."""
    place = stored.find(newer.keys)
    affected = ((place >= 0) & (newer.starts > stored.starts[place])) | (newer.counts < newer.ends)
    if not affected.any():
        return newer

    def needed(own: slice) -> Shards:
        return stored.select(np.union1d(place[own].clip(0), np.argmax(stored.starts + stored.ends)))

    if newer.in_memory:
        return Shards.of(continued(needed(slice(None)).whole(), newer.whole(), context)).divided()
    jobs = ((needed(own), shard, context) for own, shard in newer.with_slices())
    parts = list(parallel_map(_continued_shard, jobs, len(newer.shards), "joining the model's history"))
    if not any(len(part) for part in parts):
        raise no_values(newer.spec)
    notes = merged([*newer.notes, *(note for part in parts for note in part.notes)])
    return replace(Shards.join(part for part in parts if len(part)), notes=tuple(notes))


def _continued_shard(job: tuple[Shards, Shard, int]) -> Shards:
    stored, shard, context = job
    assert isinstance(shard.source, Path)
    panel = joined_to(Panel.join([one.open() for one in stored.shards]), shard.open(), context, bridge=False)
    return Shards.written(panel, shard.source.with_suffix(".joined"))
