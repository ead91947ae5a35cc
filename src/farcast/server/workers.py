"""Where requests are answered: in the server's own threads or, once requests have had to wait, in a process for each core.

A small forecast is mostly the interpreter's work, so threads cannot share it between cores.
"""

import asyncio
import os
import signal
import threading
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, wait
from contextlib import suppress
from multiprocessing import get_context, parent_process
from multiprocessing.synchronize import Semaphore
from typing import Any

from fastapi import Response
from starlette.concurrency import run_in_threadpool
from threadpoolctl import threadpool_limits

from farcast.pipeline import Pipeline
from farcast.runtime import confined, log
from farcast.server.answers import answer

THREADS = 2  # so that a slow request does not hold up all others. More would only contend for the interpreter.
_model: list[Pipeline] = []  # in a worker


class Workers:
    """For one model. Each process holds a copy of it."""

    def __init__(self, pipeline: Pipeline, processes: int) -> None:
        self.pipeline, self._threads = pipeline, asyncio.Semaphore(THREADS)
        self._processes = 1 if pipeline.options.model.costly else processes  # a costly model fills the cores itself
        self._pool: ProcessPoolExecutor | None = None
        self._starting: asyncio.Task[None] | None = None

    async def answer(self, *request: Any) -> Response:
        """The arguments are those of `answer`, after the pipeline."""
        if self._pool and self._starting and self._starting.done():
            try:
                return await asyncio.wrap_future(self._pool.submit(_answer, *request))
            except BrokenExecutor:
                if self._pool:  # every request that was under way comes here
                    log.warning("a worker process died, so the server goes on without its workers")
                self.close()
        if self._threads.locked() and self._processes > 1 and not self._pool:
            spawn = get_context("spawn")
            go = spawn.Semaphore(0)
            self._pool = ProcessPoolExecutor(self._processes, spawn, _hold, (self.pipeline, go))
            self._starting = asyncio.create_task(run_in_threadpool(_start, self._pool, self._processes, go))
        async with self._threads:
            return await run_in_threadpool(answer, self.pipeline, *request)

    def close(self, wait: bool = False) -> None:
        """Requests that are under way are still answered."""
        pool, self._pool, self._processes = self._pool, None, 1
        if pool:
            pool.shutdown(wait)


def _start(pool: ProcessPoolExecutor, processes: int, go: Semaphore) -> None:
    """Start every worker, so that no request waits for one. A pool starts one only if none is idle: hence `go`."""
    tasks = []
    with suppress(RuntimeError):  # the pool broke, or was closed
        tasks = [pool.submit(os.getpid) for _ in range(processes)]
    for _ in range(processes):
        go.release()
    wait(tasks)


def _hold(pipeline: Pipeline, go: Semaphore) -> None:
    """Set up a worker. The server ends it, and it ends itself if the server is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_server, daemon=True).start()
    threadpool_limits(1)
    confined.set(True)
    _model.append(pipeline)
    go.acquire()


def _end_with_server() -> None:
    server = parent_process()
    assert server
    server.join()
    os._exit(0)


def _answer(*request: Any) -> Response:
    return answer(_model[0], *request)
