"""From the body of a forecast request to its response."""

import io
import json
from dataclasses import replace
from email.message import Message
from typing import Any
from urllib.parse import quote

import pandas as pd
from fastapi import Response
from starlette.datastructures import Headers, QueryParams

from farcast.data.history import continued, long_hole_notes
from farcast.data.limits import max_grid
from farcast.data.panel import Panel
from farcast.data.summary import repairs
from farcast.errors import FarcastError
from farcast.io.reading import build
from farcast.io.writing import iso_times, write_csv
from farcast.options import check_levels
from farcast.pipeline import Trained

# What one request may ask for. A few bytes can name many series, or two times that are years apart.
LEAST_GRID = 100_000  # steps that its rows may span, gaps included; and one more for each BYTES_A_STEP of its body
BYTES_A_STEP = 4
MAX_HISTORY = 10_000_000  # series x the steps of history that the model reads
MAX_NUMBERS = 2_000_000  # series x the model's horizon x the forecast and its interval ends
MAX_NOTES = 4000  # characters in the header

_TABLE = {"oneOf": [{"type": "array", "items": {"type": "object"}}, {"type": "string", "description": "CSV text"}]}
_FIELDS = {
    "history": _TABLE,
    "future": _TABLE,
    "level": {"type": "array", "items": {"type": "number"}},
    "horizon": {"oneOf": [{"type": "integer"}, {"type": "string"}]},
    "blank_end": {"enum": ["future", "gap"]},
}
_JSON = {"type": "object", "required": ["history"], "properties": _FIELDS}
_CSV = {"type": "string", "description": "History; trailing rows with an empty target are the future."}
REQUEST_BODY = {"required": True, "content": {"application/json": {"schema": _JSON}, "text/csv": {"schema": _CSV}}}


def answer(trained: Trained, body: bytes, headers: Headers, query: QueryParams) -> Response:
    request, encoding = _request(body, headers.get("content-type", ""), query)
    levels, steps = _levels(request.get("level", [80, 95])), trained.steps(request.get("horizon"))
    panel = _history(trained, request, encoding, len(body), 1 + 2 * len(levels))
    future = None if request.get("future") is None else _table(request["future"], "future")
    table, caveats = trained.table(panel, future, levels, panel.origins(trained.steps()), steps)
    notes = "; ".join([*repairs(panel, trained.steps()), *caveats])[:MAX_NOTES]
    said = {"Farcast-Notes": quote(notes, safe=" ,:;()'/", errors="replace")[:MAX_NOTES].strip()} if notes else None
    if "text/csv" in headers.get("accept", ""):
        write_csv(table, text := io.BytesIO())
        return Response(text.getvalue(), headers=said, media_type="text/csv")
    records = iso_times(table).to_json(orient="records", double_precision=15)
    return Response(records, headers=said, media_type="application/json")


def _request(body: bytes, content_type: str, query: QueryParams) -> tuple[dict[str, Any], str | None]:
    """The request's fields, and the encoding of the CSV text among them, if that is known."""
    (message := Message())["content-type"] = content_type
    charset = message.get_content_charset()
    is_json = "json" in content_type or body.lstrip()[:1] in (b"{", b"[")
    try:
        request = (
            json.loads(body.decode(charset).removeprefix("\ufeff") if charset else body)
            if is_json
            else {"history": io.BytesIO(body)}
        )
        in_query = dict(query) | ({"level": [float(one) for one in query.getlist("level")]} if "level" in query else {})
    except (ValueError, LookupError, RecursionError) as error:
        raise FarcastError(
            f"The request is not valid JSON in its charset, or a level is not a number: {error}"
        ) from None
    request = in_query | (request if isinstance(request, dict) else {"history": request})
    if unknown := (request.keys() - _FIELDS.keys()) | (in_query.keys() & {"history", "future"}):
        raise FarcastError(f"A request holds {', '.join(_FIELDS)}, the first two in its body; not {min(unknown)!r}.")
    return request, "utf-8" if is_json else charset


def _levels(given: Any) -> list[float]:
    if not isinstance(given, list) or len(given) > 20 or not all(isinstance(one, int | float) for one in given):
        raise FarcastError("level must be a list of at most 20 percentages.")
    return check_levels(given)


def _history(trained: Trained, request: dict[str, Any], encoding: str | None, size: int, columns: int) -> Panel:
    """The request's rows after the model's own, if the work that they ask for is within the limits."""
    stored = trained.recent
    spec = replace(stored.spec.updated(blank_end=request.get("blank_end")), encoding=encoding)
    token = max_grid.set(LEAST_GRID + size // BYTES_A_STEP)
    try:
        newer = build(_table(request.get("history"), "history"), spec, stored)
    finally:
        max_grid.reset(token)
    most = max(min(MAX_HISTORY // trained.context, MAX_NUMBERS // (trained.fitted.horizon * columns)), 1)
    if len(newer) > most:
        raise FarcastError(f"With this model and these levels, a request may hold {most:,} series, not {len(newer):,}.")
    if holes := long_hole_notes(stored, newer, trained.context):
        raise FarcastError(
            f"No forecast was made: {holes[0]}. Or send {trained.context:,} steps, which need no others."
        )
    return continued(stored, newer, trained.context)


def _table(given: Any, name: str) -> Any:
    """Text is the table itself, never the name of a file."""
    if isinstance(given, io.BytesIO):
        return given
    if isinstance(given, str):
        return io.BytesIO(given.encode(errors="replace"))
    if not isinstance(given, list) or not all(isinstance(record, dict) for record in given):
        raise FarcastError(f"{name} must be a list of records, or CSV text.")
    keys = set().union(*given)
    if len(keys) * len(given) > LEAST_GRID + 4 * sum(map(len, given)):
        raise FarcastError(f"The records of {name} must have the same fields.")
    columns = {key: [record.get(key) for record in given] for key in keys}
    if any({dict, list} & set(map(type, cells)) for cells in columns.values()):
        raise FarcastError(f"The records of {name} must hold plain values.")
    return pd.DataFrame({key: columns[key] for key in sorted(columns)})
