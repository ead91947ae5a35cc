"""Work that does not fit in memory: refused beforehand where its need is known, and explained where it is not."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from farcast.errors import OutOfMemoryError

REMEDY = "Ask for a shorter horizon or fewer series at a time, or use a machine with more memory."
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int:
    """The bytes that this process may use: the machine's, or fewer in a container or under `ulimit -v`."""
    limits = [psutil.virtual_memory().total]
    if psutil.LINUX:
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        for path in CONTAINER_LIMITS:
            with suppress(OSError, ValueError):  # absent, or "max"
                limits.append(int(Path(path).read_text()))
    return int(min(limit for limit in limits if limit > 0))


def check_memory(needed: float, work: str) -> None:
    """Refuse work that needs more bytes than there are. The system might otherwise end the process without a word."""
    if needed > (limit := memory_limit()):
        raise OutOfMemoryError(
            f"{work} needs about {needed / 1e9:,.1f} GB of memory, and there is {limit / 1e9:,.1f} GB. {REMEDY}"
        )


@contextmanager
def memory_explained() -> Iterator[None]:
    """Turn a MemoryError into a message. This also works as a decorator."""
    try:
        yield
    except MemoryError as error:
        raise OutOfMemoryError(f"There is not enough memory for this. {REMEDY}") from error
