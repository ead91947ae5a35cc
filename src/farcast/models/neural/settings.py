"""How torch runs for farcast, whatever the calling program has set: the device, precision, gradients and threads."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from farcast.errors import MachineError
from farcast.runtime import process_wide

# On a CPU and on MPS, torch has no class of error for this.
OUT_OF_MEMORY = re.compile("out of memory|DefaultCPUAllocator|bad_alloc")


def device() -> torch.device:
    """FARCAST_DEVICE, or the best that is present."""
    present = []
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        present += ["mps"]
    present += ["cpu"]
    asked = os.environ.get("FARCAST_DEVICE") or present[0]
    if asked not in present:
        raise MachineError(
            f"FARCAST_DEVICE is {asked!r}, and torch finds no such device here. "
            f"Set it to {' or '.join(present)}, or unset it."
        )
    return torch.device(asked)


def has_bfloat16(where: torch.device) -> bool:
    """Whether it is a card that computes in bfloat16. Older ones only emulate it, more slowly than float32."""
    if where.type != "cuda":
        return False
    with torch.cuda.device(where):
        return torch.cuda.is_bf16_supported(including_emulation=False)


@process_wide
@contextmanager
def _float32() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Torch as it starts: float32 on the CPU, with gradients. The caller's settings come back afterwards.

    Running out of memory raises MemoryError, as it does in NumPy.
    """
    with _float32(), torch.inference_mode(False), torch.enable_grad(), ExitStack() as stack:
        for kind in {"cpu", device().type}:
            stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.empty(0).device.type != "cpu":  # only then, since it slows every operation
            stack.enter_context(torch.device("cpu"))
        try:
            yield
        except RuntimeError as error:
            if OUT_OF_MEMORY.search(str(error)):
                raise MemoryError from error
            raise


@process_wide
@contextmanager
def exact() -> Iterator[None]:
    """cuDNN would otherwise round convolutions to 10 bits, and choose its method by the batch's size."""
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False):
        yield


@contextmanager
def threads_at_most(number: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, number))
    try:
        yield
    finally:
        torch.set_num_threads(before)
