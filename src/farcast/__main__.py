"""The `farcast` program: settings that suit a process of its own, and then the command."""

import gc
import os

YOUNG_OBJECTS = 50_000  # between two collections. At Python's 700, collecting takes a fifth of the time to import.


def run() -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # so that NumPy can use what Arrow has freed
    from farcast.cli.main import main
    from farcast.heap import heap_kept, share_one_heap

    share_one_heap()
    try:
        with heap_kept():
            main()
    finally:
        gc.freeze()  # Python would otherwise search every object once more as it exits


if __name__ == "__main__":
    run()
