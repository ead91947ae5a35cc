"""Wall time and peak memory of a fresh process."""

import os
import subprocess
import sys
import time

# A child inherits its parent's peak memory, so a small process in between starts it and measures it.
LAUNCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(f"\\n{time.perf_counter() - started} {usage.ru_maxrss} {os.waitstatus_to_exitcode(status)}", end="")
"""


def process(*arguments, python=sys.executable, cores=None, folder=None, statuses=(0,)):
    """Run Python with these arguments. Gives seconds, peak megabytes and standard output. `cores` needs Linux."""
    command = [sys.executable, "-c", LAUNCHER, python, *map(str, arguments)]
    confine = cores and (lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores]))
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=folder, preexec_fn=confine)
    output, _, usage = done.stdout.rpartition("\n")
    seconds, peak, status = map(float, usage.split())
    if status not in statuses:
        raise RuntimeError(f"{command[3:]} failed:\n{done.stderr}")
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3), output


def timed(work, repeats=1):
    """The least seconds that a call took, and its result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def markdown(table, corner=""):
    """A pandas frame of figures, as the docs show it."""
    lines = [[corner, *map(str, table)], ["---"] * (1 + table.shape[1])]
    lines += [[str(name), *(f"{cell:.3f}" if cell == cell else "" for cell in row)] for name, row in table.iterrows()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
