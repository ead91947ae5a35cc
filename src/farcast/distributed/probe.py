"""The roles of a large folder's columns, from a probe of its rows."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from farcast.data.index import SeriesIndex
from farcast.data.spec import Spec
from farcast.distributed.shards import VALUES
from farcast.errors import FarcastError
from farcast.io.parquet import Piece
from farcast.io.parsing import Parsed
from farcast.io.sources import Raw
from farcast.runtime import parallel_map

ROWS = 1_000_000
PIECES = 64
UNSHARDED_ROWS = 40_000_000  # a larger folder with no id column is refused, unless --no-id is given


@dataclass(frozen=True)
class Roles:
    """Which columns are the time, the ids, the targets and the covariates, as found in the probe."""

    spec: Spec
    earlier: SeriesIndex | None
    found: Spec  # under this folder's own column names
    values: list[str]
    years: bool
    notes: list[str]

    @staticmethod
    def of(table: pd.DataFrame, spec: Spec, earlier: SeriesIndex | None) -> "Roles":
        parsed = Parsed.of(Raw(table), spec, earlier, settled=earlier is not None)
        records = parsed.records
        return Roles(parsed.spec, earlier, records.spec, records.columns, records.years, parsed.notes)

    @property
    def ids(self) -> list[str]:
        return list(self.found.id or ())

    @property
    def used(self) -> set[str]:
        return {*self.ids, *(self.found.time or ()), *self.values, *self.found.covariates}

    def table(self, piece: Piece) -> pd.DataFrame:
        """The columns that have a role."""
        table, used = piece.frame(), self.used
        return table[[name for name in table if name in used]]

    def parse(self, table: pd.DataFrame) -> Parsed:
        return Parsed.of(Raw(table), self.spec, self.earlier, settled=True)


def find_roles(folder: Piece, spec: Spec, earlier: SeriesIndex | None) -> Roles:
    """Infer the roles from the first rows of each piece of the folder.

    Those rows may all be of one store, which hides that the store is part of the id. So if a column is left without a
    role, all the rows of a few ids are read, and the roles are inferred again.
    """
    roles, followed = next(parallel_map(partial(_from_heads, spec, earlier), [folder], 1))
    if spec.id is None and not roles.ids and folder.rows > UNSHARDED_ROWS:
        raise FarcastError(
            f"No id column was found in {folder.path}. Name it with --id, or give --no-id to read it whole."
        )
    if followed is None:
        return roles
    pieces = folder.split(VALUES)
    table = pd.concat(parallel_map(partial(_rows_of, followed), pieces, len(pieces), "looking for ids"))
    again = Roles.of(table, spec, earlier)
    return again if set(again.ids) > set(roles.ids) else roles


def _from_heads(spec: Spec, earlier: SeriesIndex | None, folder: Piece) -> tuple[Roles, pd.DataFrame | None]:
    """The roles, and the ids to follow if they are in doubt."""
    pieces = folder.split(-(-folder.rows // PIECES))
    table = pd.concat(piece.frame(None if folder.rows <= ROWS else ROWS // len(pieces)) for piece in pieces)
    roles = Roles.of(table, spec, earlier)
    if spec.id is not None or not roles.ids or len(table) == folder.rows or set(table) <= roles.used:
        return roles, None
    ids = table[roles.ids].drop_duplicates()
    return roles, ids.sample(min(max(len(ids) * ROWS // folder.rows, 2), len(ids)), random_state=0)


def _rows_of(ids: pd.DataFrame, piece: Piece) -> pd.DataFrame:
    table = piece.frame()
    return table[pd.MultiIndex.from_frame(table[list(ids)]).isin(pd.MultiIndex.from_frame(ids))]
