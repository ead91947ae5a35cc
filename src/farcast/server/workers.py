"""Where requests are answered: in the server's own threads and, once requests have to wait, in further processes too.

A small forecast is mostly the interpreter's work, so threads cannot share it between cores.
"""

import asyncio
import multiprocessing
import os
import signal
import threading
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from typing import Any

from fastapi import Response
from starlette.concurrency import run_in_threadpool
from threadpoolctl import threadpool_limits

from farcast.pipeline import Pipeline
from farcast.runtime import confined, log
from farcast.server.answers import answer

AT_ONCE = 2  # requests in each process, so that a slow one does not hold up all others
_model: list[Pipeline] = []  # in a worker


class Workers:
    """For one model. Each further process holds a copy of it."""

    def __init__(self, pipeline: Pipeline, processes: int) -> None:
        self.pipeline = pipeline
        self._further = 0 if pipeline.options.model.costly else processes - 1  # a costly model fills the cores itself
        self._pool: ProcessPoolExecutor | None = None
        self._starting: list[asyncio.Task[None]] = []
        self._free: asyncio.Queue[bool] = asyncio.Queue()  # a turn for each request: true in the pool
        for _ in range(AT_ONCE):
            self._free.put_nowait(False)

    async def answer(self, *request: Any) -> Response:
        """The arguments are those of `answer`, after the pipeline."""
        if self._free.empty() and self._further and not self._starting:
            self._starting.append(asyncio.create_task(self._start()))
        in_pool = await self._free.get()
        try:
            if in_pool and self._pool:
                try:
                    return await asyncio.wrap_future(self._pool.submit(_answer, *request))
                except BrokenExecutor:
                    log.warning("a worker process died, so the server goes on without its workers")
                    self.close()
            return await run_in_threadpool(answer, self.pipeline, *request)
        finally:
            if self._pool or not in_pool:
                self._free.put_nowait(in_pool)

    async def _start(self) -> None:
        """No request waits for this: the pool gets its turns once its processes have started."""
        context = multiprocessing.get_context("spawn")
        self._pool = pool = ProcessPoolExecutor(self._further, context, _hold, (self.pipeline,))
        with suppress(RuntimeError):  # it broke, or was closed
            started = await run_in_threadpool(lambda: [pool.submit(os.getpid) for _ in range(self._further)])
            await asyncio.gather(*map(asyncio.wrap_future, started))
            for _ in range(2 * AT_ONCE * self._further):  # some wait in the pool, as this process is slow to feed it
                self._free.put_nowait(True)

    def close(self, wait: bool = False) -> None:
        """Requests that are under way are still answered."""
        pool, self._pool, self._further = self._pool, None, 0
        if pool:
            pool.shutdown(wait)


def _hold(pipeline: Pipeline) -> None:
    """Set up a worker. The server ends it, and it ends itself if the server is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_server, daemon=True).start()
    threadpool_limits(1)
    confined.set(True)
    _model.append(pipeline)


def _end_with_server() -> None:
    server = multiprocessing.parent_process()
    assert server
    server.join()
    os._exit(0)


def _answer(*request: Any) -> Response:
    return answer(_model[0], *request)
