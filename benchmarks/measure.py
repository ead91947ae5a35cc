"""Wall time and peak memory of a fresh process."""

import os
import subprocess
import sys
import time


def process(*arguments, python=sys.executable):
    """Run Python with these arguments. Gives seconds, peak megabytes and standard output."""
    started = time.perf_counter()
    child = subprocess.Popen([python, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output


def timed(work, repeats=1):
    """The least seconds that a call took, and its result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result
