"""What a person at a terminal sees: help, and progress."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest
import typer
from samples import hourly

from farcast.cli.main import app

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example_that_it_accepts(name):
    example = shlex.split(COMMANDS[name].epilog)
    assert example[:3] == ["Example:", "farcast", name]
    COMMANDS[name].make_context(name, example[3:])


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_slow_work_shows_progress_on_a_terminal_and_leaves_the_table_clean(tmp_path):
    hourly(1, 100).to_csv(tmp_path / "data.csv", index=False)
    slow = (
        "import time, farcast.io.reading as r; from farcast.cli.main import main; load = r.load; "
        "r.load = lambda *given: time.sleep(1) or load(*given); main()"
    )
    command = [sys.executable, "-c", slow, "forecast", tmp_path / "data.csv", "-H", "2", "-m", "naive"]
    (screen, terminal), shown = os.openpty(), b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(terminal)
        with suppress(OSError):  # how Linux tells the end
            while chunk := os.read(screen, 4096):
                shown += chunk
        table = run.stdout.read().decode()
    os.close(screen)
    assert b"farcast forecast" in shown and b"reading the table" in shown
    assert table.startswith("unique_id,ds,forecast") and len(table.splitlines()) == 3
