"""Where work runs, on threads or on a cluster's workers, and how it reports its notes and progress."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

from farcast.errors import MachineError
from farcast.memory import memory_explained

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 1024


class Workers(Protocol):
    """Other processes that take tasks. `farcast.distributed.cluster` provides them."""

    def slots(self) -> int: ...

    def map(self, work: Callable[[T], R], items: Iterable[T], total: int) -> Iterator[R]: ...


log = logging.getLogger("farcast")
listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)
workers: ContextVar[Workers | None] = ContextVar("workers", default=None)
confined: ContextVar[bool] = ContextVar("confined", default=False)  # true in a pool's thread, which must not start more


def tell(notes: Iterable[str]) -> None:
    """Pass notes to the `farcast` logger, which is silent unless the calling program configures it."""
    for note in notes:
        log.info(note)


def track(items: Iterable[T], stage: str, total: int) -> Generator[T, None, None]:
    """Yield the items, telling the listener how many are done."""
    report = (listener.get() if stage else None) or (lambda stage, done, total: None)
    report(stage, 0, total)
    try:
        for done, item in enumerate(items, 1):
            yield item
            report(stage, done, total)
    finally:
        report(stage, total, total)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """As `track`, for work that has no steps to count. This also works as a decorator."""
    with closing(track([None], name, 1)) as steps:
        next(steps)
        yield


def cores() -> int:
    """The threads that farcast may use: FARCAST_THREADS, or the cores open to this process, eight at most."""
    if confined.get():
        return 1
    if asked := os.environ.get("FARCAST_THREADS", "").strip():
        if not asked.isdecimal() or not 1 <= int(asked) <= MAX_THREADS:
            raise MachineError(
                f"FARCAST_THREADS is {asked!r}. Set it to a whole number from 1 to {MAX_THREADS:,}, or unset it."
            )
        return int(asked)
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(available, 8)


def process_wide(setting: Callable[[], AbstractContextManager[None]]) -> Callable[[], Any]:
    """For a setting that all threads share: the first thread to enter applies it, and the last to leave undoes it."""
    lock, applied, inside = threading.Lock(), ExitStack(), 0

    @contextmanager
    def shared() -> Iterator[None]:
        nonlocal inside
        with lock:
            if not inside:
                applied.enter_context(setting())
            inside += 1
        try:
            yield
        finally:
            with lock:
                inside -= 1
                if not inside:
                    applied.close()

    return shared


@process_wide
@contextmanager
def single_blas() -> Iterator[None]:
    """NumPy's and SciPy's BLAS pools compete for the cores. One thread each is faster, and repeatable."""
    with threadpool_limits(1, user_api="blas"):
        yield


def _threaded(work: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    pool = ThreadPoolExecutor(cores(), initializer=confined.set, initargs=(True,))
    pending: deque[Future[R]] = deque()
    try:
        with single_blas():
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def thread_map(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Map small steps over the cores with threads. Inside a pool it runs in place, so threads never multiply."""
    if len(items) < 2:
        return list(map(work, items))
    if cores() > 1:
        return list(_threaded(work, items, len(items)))
    with single_blas():
        return list(map(work, items))


def parallel_map(
    work: Callable[[T], R], items: Iterable[T], total: int, stage: str = "", in_turn: bool = False
) -> Iterator[R]:
    """Map large steps over the workers, or without any over the cores. Results come in order, a few held at a time.

    `work` may be run again if a worker dies, and must change nothing that the caller holds.
    in_turn: the work fills the cores by itself, so on this machine do one item at a time.
    """
    if (cluster := workers.get()) is not None:
        results = cluster.map(work, items, total)
    else:
        results = map(work, items) if in_turn or confined.get() or total < 2 else _threaded(work, items, 2 * cores())
    return _with_memory_errors_explained(track(results, stage, total))


def _with_memory_errors_explained(results: Iterator[R]) -> Iterator[R]:
    with memory_explained():
        yield from results


def batches(total: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(total)`."""
    size = max(1, size)
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def timed(work: Callable[..., R], *arguments: Any) -> tuple[R, float]:
    """The result, and the seconds that it took."""
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started
