"""A folder of Parquet files, in any row order, becomes shards of whole series in a scratch folder.

A probe of its rows settles the roles. Then come three passes, each a set of tasks that hold one piece or shard at a
time: survey the times and ids, partition the rows by range of id, and assemble each range.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from farcast.data.ids import distinct, id_order, left_out
from farcast.data.index import SeriesIndex
from farcast.data.spec import Spec
from farcast.distributed.probe import Roles, find_roles
from farcast.distributed.shards import VALUES, Shards, shard_size
from farcast.io import cells
from farcast.io.assembly import assemble
from farcast.io.audit import Audit
from farcast.io.destinations import replacing
from farcast.io.parquet import Piece
from farcast.io.parsing import Parsed, lookalikes
from farcast.io.timeline import Timeline, Times
from farcast.notes import merged
from farcast.runtime import parallel_map

SAMPLED_IDS = 200  # for each shard, to place the boundaries between shards


def shuffled(folder: Piece, spec: Spec, earlier: SeriesIndex | None, scratch: Path) -> Shards | None:
    """None if no column tells series apart, which leaves nothing to shard by."""
    roles = find_roles(folder, spec, earlier)
    if not roles.ids:
        return None
    rows = max(shard_size(folder.rows * len(roles.values)) // len(roles.values), 1)
    pieces = folder.split(rows)

    times, sampled_ids, levels = None, [], {name: set(found) for name, found in roles.spec.levels.items()}
    survey = partial(_survey, roles, SAMPLED_IDS / rows)
    for found, drawn, texts in parallel_map(survey, pieces, len(pieces), "surveying"):
        times = Times.join([times, found]) if times else found
        sampled_ids.append(drawn)
        levels = {name: known | texts.get(name, set()) for name, known in levels.items()}
    assert times is not None
    if earlier is None:
        roles = replace(roles, spec=replace(roles.spec, levels={name: tuple(sorted(levels[name])) for name in levels}))
    timeline = Timeline.of(times, roles.spec, roles.years, earlier.axis if earlier else None)
    bounds = _bounds(pd.concat(sampled_ids), -(-folder.rows // rows))

    by_range: dict[int, list[tuple[Path, int]]] = defaultdict(list)
    for path, shards in parallel_map(partial(_split, roles, bounds, scratch), pieces, len(pieces), "sorting by series"):
        for batch, shard in enumerate(shards):
            by_range[shard].append((path, batch))
    jobs = sorted(by_range.items())
    built = list(parallel_map(partial(_assemble, roles, timeline, scratch), jobs, len(jobs), "reading"))
    for path in scratch.glob("rows-*"):
        path.unlink()
    sum((audit for _, _, audit in built), Audit()).check(roles.spec, timeline.axis)
    whole = Shards.join(part for parts, _, _ in built for part in parts)
    notes = [*roles.notes, *lookalikes(whole.ids), *timeline.notes, *(note for _, own, _ in built for note in own)]
    return replace(whole, notes=tuple(merged(notes))).with_seasons(earlier.seasons if earlier else None)


def _survey(roles: Roles, share: float, piece: Piece) -> tuple[Times, pd.DataFrame, dict[str, set[str]]]:
    """A piece's times, the ids of a share of its rows, and its text covariates' categories."""
    table = roles.table(piece)
    times = roles.parse(table).times
    if roles.spec.resamples and times.valued.any():
        axis = Timeline.of(times, roles.spec, roles.years, roles.earlier.axis if roles.earlier else None).axis
        times = times.outermost(axis)
    drawn = np.random.default_rng(piece.first).integers(len(table), size=int(np.ceil(min(share, 1) * len(table))))
    texts = {name: set(distinct(table[name])[1]) - {""} for name in roles.spec.levels if not roles.earlier}
    return times, table[roles.ids].iloc[drawn], texts


def _bounds(ids: pd.DataFrame, ranges: int) -> pd.DataFrame:
    """The ids at which to begin each range but the first, so that they hold equal shares of these."""
    return ids.iloc[id_order(ids)[np.arange(1, ranges) * len(ids) // ranges]]


def _range_of(ids: pd.DataFrame, bounds: pd.DataFrame) -> np.ndarray:
    """For each row, how many bounds come at or before its id."""
    codes = ids.groupby(list(ids), sort=False).ngroup().to_numpy()
    order = id_order(pd.concat([bounds, ids.iloc[cells.examples(codes)]]))
    passed = np.empty(len(order), np.min_scalar_type(len(bounds)))  # a small type sorts much faster
    passed[order] = np.cumsum(order < len(bounds))
    return np.asarray(passed[len(bounds) :][codes])


def _split(roles: Roles, bounds: pd.DataFrame, scratch: Path, piece: Piece) -> tuple[Path, list[int]]:
    """Write a piece's rows with one batch for each range that it touches. Gives the file, and those ranges."""
    table = roles.table(piece)
    label = _range_of(table[roles.ids], bounds)
    arrow = pa.Table.from_pandas(table, preserve_index=True, nthreads=1).take(np.argsort(label, kind="stable"))
    sizes, path = np.bincount(label), scratch / f"rows-{piece.first}.arrow"
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with replacing(path, durable=False) as file, pa.ipc.new_file(file, arrow.schema, options=options) as writer:
        for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
            if size:
                writer.write_table(arrow.slice(stop - size, size).combine_chunks())
    return path, np.flatnonzero(sizes).tolist()


def _parsed_in_ranges(roles: Roles, timeline: Timeline, table: pd.DataFrame) -> Iterable[Parsed]:
    """The rows parsed: at once, or in ranges of ids if absent rows may make their grid much larger than a shard."""
    parsed = roles.parse(table)
    most = len(parsed.ids) * len(roles.values) * (timeline.last - timeline.first + 1)
    if (ranges := min(most, 20 * parsed.rows.values.size) // (2 * VALUES) + 1) == 1:
        return [parsed]
    label = _range_of(table[roles.ids], _bounds(parsed.ids, ranges))
    return (roles.parse(part) for _, part in table.groupby(label))


def _assemble(
    roles: Roles, timeline: Timeline, scratch: Path, job: tuple[int, list[tuple[Path, int]]]
) -> tuple[list[Shards], list[str], Audit]:
    """One range of ids as shards in the scratch folder, with their notes and their audit."""
    number, batches = job
    tables = []
    for path, batch in batches:
        with pa.OSFile(str(path)) as file:
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
            tables.append(pa.Table.from_batches([reader.get_batch(batch)]))
    table = pa.concat_tables(tables, promote_options="permissive").to_pandas(use_threads=False)
    del tables
    shards, notes, audits = list[Shards](), list[str](), list[Audit]()
    for place, part in enumerate(_parsed_in_ranges(roles, timeline, table)):
        kept = timeline.ticks(part.rows, Audit(), [])[0] if timeline.resampled else part.rows
        if not kept.valued.any() and roles.earlier is None:
            notes.append(left_out(part.ids))
            continue
        panel = replace(assemble(part, timeline, notes, audits), notes=())
        shards.append(Shards.written(panel, scratch / f"shard-{number}-{place}.pickle"))
    return shards, notes, sum(audits, Audit())
