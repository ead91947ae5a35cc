"""Forecasts over HTTP."""

import asyncio
import io
import ipaddress
import json
import os
import secrets
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pandas as pd
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from farcast.data.summary import facts
from farcast.data.writing import iso_times, write_csv
from farcast.errors import FarcastError
from farcast.forecaster import Forecaster, load
from farcast.runtime import log, single_blas

MAX_BODY = 16_000_000
MAX_ROWS = 1_000_000  # in a response
_TABLE = {"oneOf": [{"type": "array", "items": {"type": "object"}}, {"type": "string", "description": "CSV text"}]}
_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": {"type": "object", "required": ["history"], "properties": {
            "history": _TABLE, "future": _TABLE, "level": {"type": "array", "items": {"type": "number"}},
        }}},
        "text/csv": {"schema": {"type": "string", "description": "History; trailing rows with an empty target are the future."}},
    },
}  # fmt: skip


class Watched:
    """The model in a file, reloaded when the file is replaced. A bad file leaves the old model serving."""

    def __init__(self, path: Path) -> None:
        self.path, self.stamp, self.model = path, self._stamp(path), load(path)
        self.problem: str | None = None
        self.loads, self._loading = 1, asyncio.Lock()

    @staticmethod
    def _stamp(path: Path) -> tuple[int, ...]:
        try:
            found = path.stat()
        except OSError:
            return ()
        return found.st_ino, found.st_mtime_ns, found.st_size

    async def current(self) -> Forecaster:
        if self._stamp(self.path) != self.stamp:
            async with self._loading:
                if (stamp := self._stamp(self.path)) != self.stamp:
                    try:
                        self.model, self.problem, self.loads = (
                            await run_in_threadpool(load, self.path),
                            None,
                            self.loads + 1,
                        )
                    except FarcastError as error:
                        self.problem = "the model file cannot be loaded, so the earlier model is still serving"
                        log.warning("%s: %s", self.problem, error)
                    self.stamp = stamp
        return self.model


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
    if unknown := request.keys() - {"history", "future", "level"}:
        raise FarcastError(f"A request holds history, future and level, not {min(unknown)!r}.")
    panel = model.read(_table(request.get("history"), "history") if is_json else io.BytesIO(body))
    levels = request.get("level", levels)
    if not isinstance(levels, list) or len(levels) > 20 or not all(isinstance(one, int | float) for one in levels):
        raise FarcastError("level must be a list of at most 20 percentages.")
    if len(panel) * model.trained.fitted.horizon > MAX_ROWS:
        raise FarcastError(f"The answer would pass {MAX_ROWS:,} rows. Send fewer series at a time.")
    future = None if request.get("future") is None else _table(request["future"], "future")
    table = model.forecast_table(panel, future, levels)[0]
    if as_csv:
        write_csv(table, text := io.BytesIO())
        return Response(text.getvalue(), media_type="text/csv")
    return Response(iso_times(table).to_json(orient="records", double_precision=15), media_type="application/json")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Gate:
    """With a token, everything but /health needs it. Without one, only requests addressed to loopback get in, so
    that a web page cannot reach the server by pointing its own name at it."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http":
            headers = dict(scope["headers"])
            if self.token is None and not self._local(headers.get(b"host", b"localhost").decode("latin-1")):
                app = JSONResponse({"detail": "Without a token, this server answers only to localhost."}, 403)
            elif (
                self.token
                and scope["path"] != "/health"
                and not secrets.compare_digest(headers.get(b"authorization", b""), f"Bearer {self.token}".encode())
            ):
                app = JSONResponse(
                    {"detail": "Send the header Authorization: Bearer TOKEN."}, 401, {"WWW-Authenticate": "Bearer"}
                )
        await app(scope, receive, send)

    @staticmethod
    def _local(host: str) -> bool:
        try:
            return is_loopback(urlsplit(f"//{host}").hostname)
        except ValueError:
            return False


def create_app(path: Path, token: str | None = None, max_body: int = MAX_BODY) -> FastAPI:
    watched, registry = Watched(path), CollectorRegistry()
    ProcessCollector(registry=registry)
    requests = Counter("farcast_requests", "Forecast requests, by status.", ["status"], registry=registry)
    seconds = Histogram("farcast_request_seconds", "Time to answer a forecast request.", registry=registry)
    app = FastAPI(title="farcast", redoc_url=None)
    app.add_middleware(Gate, token=token)
    turns = asyncio.Semaphore(2)  # more threads would only contend for the interpreter

    async def respond(request: Request) -> Response:
        too_large = JSONResponse(
            {"detail": f"The body is over {max_body:,} bytes. Send less history or fewer series."}, 413
        )
        if int(request.headers.get("content-length", 0)) > max_body:
            return too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_body:
                return too_large
        is_json = "json" in request.headers.get("content-type", "") or body.lstrip()[:1] in (b"{", b"[")
        given = (
            await watched.current(),
            bytes(body),
            is_json,
            request.query_params.getlist("level"),
            "text/csv" in request.headers.get("accept", ""),
        )
        try:
            if len(body) < 200_000 and given[0].options.model.name == "ridge":  # quicker than the hop to a thread
                return answer(*given)
            async with turns:
                return await run_in_threadpool(answer, *given)
        except (FarcastError, UnicodeError) as error:  # JSON can spell half a character
            return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, 422)

    @app.post("/forecast", openapi_extra={"requestBody": _BODY})
    async def forecast(request: Request) -> Response:
        """The forecast table from the end of the history, as JSON records, or as CSV with `Accept: text/csv`."""
        started, status = time.perf_counter(), 500
        try:
            response = await respond(request)
            status = response.status_code
            return response
        finally:
            requests.labels(status).inc()
            seconds.observe(time.perf_counter() - started)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        await watched.current()
        return {"status": "ok", "models_loaded": watched.loads, "problem": watched.problem}

    @app.get("/model")
    async def describe() -> dict[str, Any]:
        """What the model forecasts, and what a request must hold."""
        trained = (await watched.current()).trained
        found = facts(trained.recent)
        wanted = {
            name: found[name] for name in ("series", "time", "id", "target", "known", "past", "static", "frequency")
        }
        return {
            "model": trained.options.model.name,
            "horizon": trained.fitted.horizon,
            "history_used": trained.context,
            "trained_until": found["last"],
        } | wanted

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app


def serve(path: Path, host: str, port: int, max_body: int = MAX_BODY) -> None:
    token = os.environ.get("FARCAST_TOKEN") or None
    if token is None and not is_loopback(host):
        raise FarcastError(
            f"Serving on {host} opens the model to other machines. Set a bearer token in FARCAST_TOKEN first."
        )
    app = create_app(path, token, max_body)
    with single_blas():
        uvicorn.run(app, host=host, port=port, access_log=False, server_header=False)
