"""From the body of a forecast request to its response."""

import io
import json
from typing import Any

import pandas as pd
from fastapi import Response

from farcast.data.writing import iso_times, write_csv
from farcast.errors import FarcastError
from farcast.forecaster import Forecaster
from farcast.options import check_levels

MAX_ROWS = 1_000_000  # in a response
_TABLE = {"oneOf": [{"type": "array", "items": {"type": "object"}}, {"type": "string", "description": "CSV text"}]}
_FIELDS = {"history": _TABLE, "future": _TABLE, "level": {"type": "array", "items": {"type": "number"}}}
_JSON = {"type": "object", "required": ["history"], "properties": _FIELDS}
_CSV = {"type": "string", "description": "History; trailing rows with an empty target are the future."}
REQUEST_BODY = {"required": True, "content": {"application/json": {"schema": _JSON}, "text/csv": {"schema": _CSV}}}


def _table(given: Any, name: str) -> Any:
    """Text is the table itself, never the name of a file."""
    if isinstance(given, str):
        return io.BytesIO(given.encode(errors="replace"))
    if not isinstance(given, list) or not all(isinstance(record, dict) for record in given):
        raise FarcastError(f"{name} must be a list of records, or CSV text.")
    columns = {key: [record.get(key) for record in given] for key in set().union(*given)}
    if any({dict, list} & set(map(type, cells)) for cells in columns.values()):
        raise FarcastError(f"The records of {name} must hold plain values.")
    return pd.DataFrame({key: columns[key] for key in sorted(columns)})


def answer(model: Forecaster, body: bytes, is_json: bool, level: list[str], as_csv: bool) -> Response:
    try:
        request = json.loads(body) if is_json else {}
        levels = [float(one) for one in level] or [80, 95]
    except (ValueError, RecursionError) as error:
        raise FarcastError(f"The request is not valid JSON, or its level is not a number: {error}") from None
    request = request if isinstance(request, dict) else {"history": request}
    if unknown := request.keys() - _FIELDS.keys():
        raise FarcastError(f"A request holds history, future and level, not {min(unknown)!r}.")
    panel = model.read(_table(request.get("history"), "history") if is_json else io.BytesIO(body))
    levels = request.get("level", levels)
    if not isinstance(levels, list) or len(levels) > 20 or not all(isinstance(one, int | float) for one in levels):
        raise FarcastError("level must be a list of at most 20 percentages.")
    if len(panel) * model.trained.fitted.horizon > MAX_ROWS:
        raise FarcastError(f"The answer would pass {MAX_ROWS:,} rows. Send fewer series at a time.")
    future = None if request.get("future") is None else _table(request["future"], "future")
    table = model.trained.table(panel, future, check_levels(levels))[0]
    if as_csv:
        write_csv(table, text := io.BytesIO())
        return Response(text.getvalue(), media_type="text/csv")
    return Response(iso_times(table).to_json(orient="records", double_precision=15), media_type="application/json")
