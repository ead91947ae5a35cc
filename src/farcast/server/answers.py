"""From the body of a forecast request to its response."""

import io
import json
from dataclasses import replace
from email.message import Message
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyarrow as pa
from fastapi import Response
from pydantic_core import from_json, to_json
from starlette.datastructures import Headers, QueryParams

from farcast.data.history import continued, long_hole_notes
from farcast.data.limits import max_grid
from farcast.data.panel import Panel
from farcast.data.summary import repairs
from farcast.distribution.columns import DEFAULT_LEVELS, GRIDS
from farcast.errors import FarcastError
from farcast.io.future import read_future
from farcast.io.reading import build
from farcast.io.writing import spelled_times, write_csv
from farcast.pipeline import Pipeline
from farcast.request import Wanted
from farcast.totals import whole_table

# What one request may ask for. A few bytes can name many series, or two times that are years apart.
LEAST_GRID = 100_000  # steps that its rows may span, gaps included; and one more for each BYTES_A_STEP of its body
BYTES_A_STEP = 4
MAX_HISTORY = 10_000_000  # series x the steps of history that the model reads
MAX_NUMBERS = 2_000_000  # series x the model's horizon x the forecast and its quantiles
SPAN_NUMBERS = 20  # what the paths behind a total or a peak count for in that
MAX_NOTES = 4000  # characters in the header

WHOLE_FIELDS = ("paths", "seed")
_TABLE = {"oneOf": [{"type": "array", "items": {"type": "object"}}, {"type": "string", "description": "CSV text"}]}
_FIELDS = {
    "history": _TABLE,
    "future": _TABLE,
    "level": {"type": "array", "items": {"type": "number"}},
    "quantiles": {"oneOf": [{"type": "array", "items": {"type": "number"}}, {"enum": list(GRIDS)}]},
    "point": {"enum": ["median", "mean"]},
    **{
        name: {"oneOf": [{"type": "integer"}, {"type": "string"}]}
        for name in ("horizon", "gap", "total_over", "peak_over")
    },
    **{name: {"type": "integer"} for name in WHOLE_FIELDS},
    "blank_end": {"enum": ["future", "gap"]},
}
_JSON = {"type": "object", "required": ["history"], "properties": _FIELDS}
_CSV = {"type": "string", "description": "History; trailing rows with an empty target are the future."}
REQUEST_BODY = {"required": True, "content": {"application/json": {"schema": _JSON}, "text/csv": {"schema": _CSV}}}


def answer(pipeline: Pipeline, body: bytes, headers: Headers, query: QueryParams) -> Response:
    request, encoding = _request(body, headers.get("content-type", ""), query)
    wanted = _wanted(request)
    steps = pipeline.steps(request.get("horizon"), wanted.gap_steps(pipeline.history))
    seed = replace(pipeline.options, seed=request.get("seed", pipeline.options.seed)).seed
    panel = _history(pipeline, request, encoding, len(body), _numbers(wanted, pipeline))
    future = None if request.get("future") is None else read_future(_table(request["future"], "future"), panel)
    asked = wanted.request(panel, steps, future=future, seed=seed)
    left_out = asked.check(panel, pipeline.model.horizon)
    table, caveats = whole_table(panel, pipeline, asked)
    notes = "; ".join([*repairs(panel, pipeline.steps()), *left_out, *caveats])[:MAX_NOTES]
    said = {"Farcast-Notes": quote(notes, safe=" ,:;()'/", errors="replace")[:MAX_NOTES].strip()} if notes else None
    if "text/csv" in headers.get("accept", ""):
        write_csv(table, text := io.BytesIO())
        return Response(text.getvalue(), headers=said, media_type="text/csv")
    columns = {name: spelled_times(column).tolist() for name, column in table.items()}
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Response(to_json(records, inf_nan_mode="null", fallback=str), headers=said, media_type="application/json")


def _request(body: bytes, content_type: str, query: QueryParams) -> tuple[dict[str, Any], str | None]:
    """The request's fields, and the encoding of the CSV text among them, if that is known."""
    (message := Message())["content-type"] = content_type
    charset = message.get_content_charset()
    is_json = "json" in content_type or body.lstrip()[:1] in (b"{", b"[")
    try:
        request = (
            from_json(body.decode(charset or json.detect_encoding(body)).removeprefix("\ufeff"))
            if is_json
            else {"history": io.BytesIO(body)}
        )
        in_query: dict[str, Any] = dict(query) | (
            {"level": [float(one) for one in query.getlist("level")]} if "level" in query else {}
        )
        in_query |= {name: int(query[name]) for name in WHOLE_FIELDS if name in query}
    except (ValueError, LookupError, RecursionError) as error:
        raise FarcastError(
            f"The request is not valid JSON in its charset, or a level, paths or the seed is not a number: {error}"
        ) from None
    if quantiles := query.getlist("quantile") + query.getlist("quantiles"):  # named as on the command line, or in JSON
        in_query = {name: value for name, value in in_query.items() if name != "quantile"} | {"quantiles": quantiles}
    request = in_query | (request if isinstance(request, dict) else {"history": request})
    if unknown := (request.keys() - _FIELDS.keys()) | (in_query.keys() & {"history", "future"}):
        raise FarcastError(f"A request holds {', '.join(_FIELDS)}, the first two in its body; not {min(unknown)!r}.")
    return request, "utf-8" if is_json else charset


def _wanted(request: dict[str, Any]) -> Wanted:
    levels = request.get("level", list(DEFAULT_LEVELS))
    if not isinstance(levels, list) or len(levels) > 20 or not all(isinstance(one, int | float) for one in levels):
        raise FarcastError("level must be a list of at most 20 percentages.")
    names = ("quantiles", "point", "gap", "total_over", "peak_over", "paths")
    return Wanted.of(levels, **{name: request.get(name) for name in names})


def _numbers(wanted: Wanted, pipeline: Pipeline) -> int:
    """What the work for each series and step counts for."""
    spans = 0 if wanted.total_over is None and wanted.peak_over is None else SPAN_NUMBERS
    by = pipeline.history.spec.by
    return (max(len(wanted.columns), wanted.paths or 0) + spans) * (1 if by is None else 2 + len(by))


def _history(pipeline: Pipeline, request: dict[str, Any], encoding: str | None, size: int, columns: int) -> Panel:
    """The request's rows after the model's own, if the work that they ask for is within the limits."""
    stored = pipeline.history
    spec = replace(stored.spec.updated(blank_end=request.get("blank_end")), encoding=encoding)
    token = max_grid.set(LEAST_GRID + size // BYTES_A_STEP)
    try:
        newer = build(_table(request.get("history"), "history"), spec, stored)
    finally:
        max_grid.reset(token)
    span = max(newer.last, stored.last) + 1 - min(newer.starts.min(), stored.starts.min())
    steps = pipeline.steps_read(span)
    most = max(min(MAX_HISTORY // steps, MAX_NUMBERS // (pipeline.model.horizon * columns)), 1)
    if (request.get("paths") or 0) * pipeline.model.horizon > MAX_NUMBERS:
        raise FarcastError(f"With this model, a request may ask for {MAX_NUMBERS // pipeline.model.horizon:,} paths.")
    if len(newer) > most:
        raise FarcastError(
            f"With this model and these columns, a request may hold {most:,} series, not {len(newer):,}."
        )
    if holes := long_hole_notes(stored, newer, pipeline.context):
        raise FarcastError(
            f"No forecast was made: {holes[0]}. Or send {pipeline.context:,} steps, which need no others."
        )
    return continued(stored, newer, pipeline.context)


def _table(given: Any, name: str) -> Any:
    """Text is the table itself, never the name of a file."""
    if isinstance(given, io.BytesIO):
        return given
    if isinstance(given, str):
        return io.BytesIO(given.encode(errors="replace"))
    if not isinstance(given, list) or set(map(type, given)) - {dict}:
        raise FarcastError(f"{name} must be a list of records, or CSV text.")
    keys = set().union(*given)
    if len(keys) * len(given) > LEAST_GRID + 4 * sum(map(len, given)):
        raise FarcastError(f"The records of {name} must have the same fields.")
    return pd.DataFrame({key: _column([record.get(key) for record in given], name) for key in sorted(keys)}, copy=False)


def _column(cells: list[Any], name: str) -> Any:
    kinds = set(map(type, cells))
    if kinds & {dict, list}:
        raise FarcastError(f"The records of {name} must hold plain values.")
    if kinds == {str}:  # pandas would take much longer to find the two usual types
        return pd.arrays.ArrowExtensionArray(pa.array(cells, pa.string()))
    return np.array(cells) if kinds == {float} else cells
