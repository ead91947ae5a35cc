"""How long work runs: on which threads, and who hears of its progress."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger("farcast")
listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)
_worker = threading.local()


def tell(notes: Iterable[str]) -> None:
    """Pass notes to the `farcast` logger, which is silent unless the program asks to hear it."""
    for note in notes:
        log.info(note)


def track(items: Iterable[T], stage: str, total: int) -> Iterator[T]:
    """Yield the items, telling the listener how many are done."""
    report = listener.get() or (lambda stage, done, total: None)
    report(stage, 0, total)
    try:
        for done, item in enumerate(items, 1):
            yield item
            report(stage, done, total)
    finally:
        report(stage, total, total)


def cores() -> int:
    """The threads that farcast may use: FARCAST_THREADS, or the cores open to this process, eight at most."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(os.environ.get("FARCAST_THREADS") or min(available, 8))


@contextmanager
def single_blas() -> Iterator[None]:
    """NumPy and SciPy each bring a BLAS pool, and the two fight. One thread each is faster, and repeatable."""
    if getattr(_worker, "busy", False):
        yield
    else:
        with threadpool_limits(1, user_api="blas"):
            yield


def parallel(work: Callable[[T], R], items: Sequence[T], stage: str = "") -> list[R]:
    """Map over the cores with threads. A call from inside a worker runs in place, so threads never multiply."""
    if getattr(_worker, "busy", False) or len(items) < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(cores(), initializer=setattr, initargs=(_worker, "busy", True))
    try:
        with single_blas():
            results = pool.map(work, items)
            return list(track(results, stage, len(items)) if stage else results)
    finally:
        pool.shutdown(cancel_futures=True)


def batches(total: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
