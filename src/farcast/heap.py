"""glibc gives freed memory back to the system, and under Dask it does so at once. Each temporary array then costs page
faults, and NumPy runs at as little as a third of its speed."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from farcast.runtime import process_wide

# glibc's settings by name: mallopt's number for each, and the bytes that it has while the heap is kept.
MALLOC = {"trim_threshold": (-1, 256 << 20), "top_pad": (-2, 64 << 20), "mmap_threshold": (-3, 32 << 20)}
MALLOC_DEFAULT = 128 << 10
ARENA_MAX = -8  # mallopt's number


def _is_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def share_one_heap() -> None:
    """Otherwise each thread keeps freed memory of its own, which the others cannot use. This cannot be undone."""
    if _is_glibc():
        ctypes.CDLL(None).mallopt(ARENA_MAX, 1)


@contextmanager
def heap_kept() -> Iterator[None]:
    """Keep freed memory for as long as this lasts, and then give it back."""
    if not _is_glibc():
        yield
        return
    try:
        with _malloc_for_numpy():
            yield
    finally:
        ctypes.CDLL(None).malloc_trim(0)


@process_wide
@contextmanager
def _malloc_for_numpy() -> Iterator[None]:
    libc = ctypes.CDLL(None)
    for option, size in MALLOC.values():
        libc.mallopt(option, size)
    try:
        yield
    finally:
        for name, (option, _) in MALLOC.items():
            libc.mallopt(option, _malloc_at_start(name))


def _malloc_at_start(name: str) -> int:
    """glibc cannot be asked for a setting, so read it where glibc did: in the environment."""
    tunables = dict(item.partition("=")[::2] for item in os.environ.get("GLIBC_TUNABLES", "").split(":"))
    text = tunables.get(f"glibc.malloc.{name}") or os.environ.get(f"MALLOC_{name.upper()}_", "")
    try:
        return min(int(text, 0), 2**31 - 1)  # mallopt takes a C int
    except ValueError:
        return MALLOC_DEFAULT
