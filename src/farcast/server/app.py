"""Forecasts over HTTP."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import numpy as np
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

from farcast.data.summary import facts
from farcast.distribution.forecast import BAND
from farcast.errors import FarcastError
from farcast.forecaster import load
from farcast.pipeline import Pipeline
from farcast.runtime import cores, log, single_blas
from farcast.server.access import Gate, is_loopback
from farcast.server.answers import REQUEST_BODY
from farcast.server.workers import Workers

MAX_BODY = 16_000_000


def _ready(path: Path) -> Pipeline:
    """The model, once it has made a forecast: some faults, such as weights that cannot be had, show only then."""
    pipeline = load(path).pipeline
    panel = pipeline.history.select(np.zeros(1, np.int64))
    pipeline.replay(panel, panel.latest, slice(None), BAND)
    return pipeline


class Watched:
    """The model in a file, reloaded when the file is replaced. A bad file leaves the old model serving."""

    def __init__(self, path: Path, processes: int) -> None:
        self.path, self.processes, self.stamp = path, processes, self._stamp(path)
        self.workers = Workers(_ready(path), processes)
        self.problem: str | None = None
        self.loads, self._loading = 1, asyncio.Lock()

    @staticmethod
    def _stamp(path: Path) -> tuple[int, ...]:
        try:
            found = path.stat()
        except OSError:
            return ()
        return found.st_ino, found.st_mtime_ns, found.st_size

    async def current(self) -> Workers:
        if self._stamp(self.path) != self.stamp:
            async with self._loading:
                if (stamp := self._stamp(self.path)) != self.stamp:
                    try:
                        pipeline = await run_in_threadpool(_ready, self.path)
                        self.workers.close()
                        self.workers = Workers(pipeline, self.processes)
                        self.problem, self.loads = None, self.loads + 1
                    except Exception as error:
                        self.problem = "the model file cannot be loaded, so the earlier model is still serving"
                        log.warning("%s: %s", self.problem, error)
                    self.stamp = stamp
        return self.workers


async def _body(request: Request, limit: int) -> bytes | None:
    """None if it is over the limit."""
    if int(request.headers.get("content-length", 0)) > limit:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)


async def _respond(request: Request, watched: Watched, max_body: int) -> Response:
    if (body := await _body(request, max_body)) is None:
        return JSONResponse({"detail": f"The body is over {max_body:,} bytes. Send less history or fewer series."}, 413)
    workers = await watched.current()
    try:
        return await workers.answer(body, request.headers, request.query_params)
    except (FarcastError, UnicodeError) as error:  # JSON can spell half a character
        return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, 422)


def create_app(path: Path, token: str | None = None, max_body: int = MAX_BODY, processes: int = 1) -> FastAPI:
    watched, registry = Watched(path, processes), CollectorRegistry()
    ProcessCollector(registry=registry)
    requests = Counter("farcast_requests", "Forecast requests, by status.", ["status"], registry=registry)
    seconds = Histogram("farcast_request_seconds", "Time to answer a forecast request.", registry=registry)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        watched.workers.close(wait=True)

    app = FastAPI(title="farcast", redoc_url=None, lifespan=lifespan)
    app.add_middleware(Gate, token=token)

    @app.post("/forecast", openapi_extra={"requestBody": REQUEST_BODY})
    async def forecast(request: Request) -> Response:
        """The forecast table from the end of the history, as JSON records, or as CSV with `Accept: text/csv`."""
        started, status = time.perf_counter(), 500
        try:
            response = await _respond(request, watched, max_body)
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
        pipeline = (await watched.current()).pipeline
        found = await run_in_threadpool(facts, pipeline.history, pipeline.steps())
        wanted = ("series", "time", "id", "by", "target", "known", "past", "static", "frequency")
        return {
            "model": pipeline.options.model.name,
            "horizon": pipeline.steps(),
            "history_used": pipeline.context,
            "trained_until": pipeline.history.axis.label(pipeline.end),
            "history_until": found["last"],
            **{name: found[name] for name in wanted},
        }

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
    app = create_app(path, token, max_body, cores())
    try:
        with single_blas():
            uvicorn.run(app, host=host, port=port, access_log=False, server_header=False)
    except SystemExit as error:  # uvicorn's own status for a failed start is 3, which here means drift
        if error.code:
            raise FarcastError(f"Cannot listen on {host}:{port}. If it is in use, give another --port.") from error
