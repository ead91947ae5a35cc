"""The one seam to Dask: a dask.distributed cluster as `runtime.Workers`."""

import asyncio
import os
import pickle
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeVar

from farcast import runtime
from farcast.errors import ClusterError, FarcastError, require
from farcast.heap import heap_kept
from farcast.memory import memory_explained

T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 5
PATIENCE_SECONDS = 30  # how long to wait while the cluster has no worker


@contextmanager
def connected(scheduler: Any) -> Iterator[None]:
    """Within this, `runtime.parallel_map` uses the cluster of an address or a `Client`. `None` changes nothing."""
    if scheduler is None:
        yield
        return
    distributed = require("distributed", "dask", "--scheduler")
    with ExitStack() as stack:
        client = scheduler
        if isinstance(scheduler, str):
            try:
                with ThreadPoolExecutor(1) as thread:  # this one may have an event loop already, as in a notebook
                    thread.submit(asyncio.run, _check_scheduler(scheduler)).result()
                client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise ClusterError(
                    f"Cannot reach a Dask scheduler at {scheduler!r}. Start one with `dask scheduler`, and give the "
                    "address that it prints, such as tcp://127.0.0.1:8786."
                ) from error
            stack.callback(client.close)
        elif not isinstance(scheduler, distributed.Client):
            raise FarcastError(f"The scheduler is an address or a Dask Client, not a {type(scheduler).__name__}.")
        cluster, own = Cluster(client), version("farcast")
        for found in cluster.everywhere(version, "farcast"):
            if found != own and isinstance(found, str | ImportError):
                has = f"farcast {found}" if isinstance(found, str) else "no farcast"
                raise ClusterError(f"A worker has {has}. Install farcast {own} on the workers and the scheduler.")
        stack.callback(runtime.workers.reset, runtime.workers.set(cluster))
        yield


async def _check_scheduler(address: str) -> None:
    """A `Client` would wait for ever on a port that accepts and never answers, such as the dashboard's."""
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as remote:
        if (await asyncio.wait_for(remote.identity(), CONNECT_SECONDS))["type"] != "Scheduler":
            raise ValueError("not a scheduler")


def check_shared(path: str | os.PathLike[str], remedy: str) -> None:
    """Refuse a folder that the workers cannot see, before any long work."""
    cluster = runtime.workers.get()
    if isinstance(cluster, Cluster) and False in cluster.everywhere(os.access, path, os.R_OK):
        raise ClusterError(f"A worker cannot see {path}. {remedy}")


@dataclass(frozen=True)
class Cluster:
    client: Any

    def slots(self) -> int:
        """The threads of the workers that can work. Waits a while if there are none, as after a restart."""
        waited = time.monotonic()
        with _as_cluster_errors():
            while not (threads := sum(map(_threads, self.client.scheduler_info(n_workers=-1)["workers"].values()))):
                if time.monotonic() > waited + PATIENCE_SECONDS:
                    raise ClusterError(
                        f"The scheduler has had no worker for {PATIENCE_SECONDS} s, or only ones paused for lack of "
                        f"memory. Start some with `dask worker {self.client.scheduler.address} --memory-limit 2GB`."
                    )
                time.sleep(0.2)
        return int(threads)

    def everywhere(self, check: Callable[..., Any], *arguments: Any) -> list[Any]:
        """What a quick call gives, or raises, on each worker."""
        self.slots()
        with _as_cluster_errors():
            return list(self.client.run(check, *arguments, on_error="return").values())

    def map(self, work: Callable[[T], R], items: Iterable[T], total: int) -> Iterator[R]:
        import cloudpickle

        pending: deque[Any] = deque()
        slots = self.slots()
        try:
            for item in items:
                # As bytes, or Dask would search the arguments for tasks of its own.
                job = cloudpickle.dumps((work, item))
                with _as_cluster_errors(), warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    key = f"farcast-{uuid.uuid4().hex}"
                    pending.append(self.client.submit(_task, job, total < slots, key=key))
                if len(pending) > 2 * slots:
                    yield self._result(pending.popleft())
                    slots = self.slots()
            while pending:
                yield self._result(pending.popleft())
        finally:
            for future in pending:
                future.release()

    def _result(self, future: Any) -> Any:
        with _as_cluster_errors():
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(timeout=1)
                if not future.done():
                    self.slots()
            outcome = pickle.loads(future.result())
        if isinstance(outcome, FarcastError):
            raise outcome
        return outcome


def _threads(worker: dict[str, Any]) -> int:
    """A worker that is paused with nothing left to finish will not free its memory."""
    busy = worker["metrics"].get("task_counts", {}).get("executing")
    return int(worker["nthreads"]) if worker["status"] == "running" or busy else 0


class _NestedCluster:
    """From inside a task: the same cluster. The task gives up its own slot while it waits."""

    def slots(self) -> int:
        from distributed import get_client

        return Cluster(get_client()).slots()

    def map(self, work: Callable[[T], R], items: Iterable[T], total: int) -> Iterator[R]:
        from distributed import get_worker, worker_client

        worker = get_worker()
        if worker.state.tasks[worker.get_current_task()].state == "cancelled":
            raise ClusterError("The run was interrupted.")
        if total < 2:
            return map(work, items)
        with worker_client() as client:
            return iter(list(Cluster(client).map(work, items, total)))


def _task(job: bytes, idle_slots: bool) -> bytes:
    """Runs on a worker, on one thread. If slots would otherwise stay idle, it may submit tasks of its own."""
    import cloudpickle
    import pyarrow

    with ExitStack() as stack:
        stack.callback(pyarrow.default_memory_pool().release_unused)
        stack.enter_context(heap_kept())
        stack.enter_context(runtime.single_blas())
        stack.callback(runtime.confined.reset, runtime.confined.set(True))
        stack.callback(runtime.workers.reset, runtime.workers.set(_NestedCluster() if idle_slots else None))
        try:
            work, item = pickle.loads(job)
            with memory_explained():
                return bytes(cloudpickle.dumps(work(item)))
        except FarcastError as error:  # the user's mistake, which needs no traceback in the worker's log
            return pickle.dumps(error)


@contextmanager
def _as_cluster_errors() -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as error:
        raise ClusterError(
            "One task lost its worker several times, most likely for lack of memory. Give each thread 2 GB or more."
        ) from error
    except (CancelledError, OSError) as error:
        raise ClusterError(f"The Dask cluster failed or was lost during the run: {error}") from error
