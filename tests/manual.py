"""Run the code blocks of the README and the docs, as written."""

import re
import shlex
import shutil
from pathlib import Path

from farcast.cli.main import app

ROOT = Path(__file__).parent.parent


def own_model():
    """The class in the manual's example of a user's own model."""
    text = (ROOT / "docs" / "models.md").read_text("utf-8")
    code = next(code for code in re.findall(r"```python\n(.*?)```", text, re.S) if "(farcast.Model)" in code)
    assert len(code.splitlines()) < 30
    exec(code.rpartition("farcast.Forecaster")[0], names := {})
    return names["SeasonalMean"]


def run_blocks(text, folder):
    """In order, in `folder`, which must be the working one. Gives the names that the Python blocks defined."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    names, ran = {}, 0
    for kind, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.S):
        commands = [line for line in code.splitlines() if line.startswith("farcast ")] if kind == "sh" else []
        for line in commands:
            status = re.search(r"# exit status (\d)", line)
            assert (app(shlex.split(line, comments=True)[1:], standalone_mode=False) or 0) == int(
                status[1] if status else 0
            )
        if kind == "python":
            exec(code, names)
        ran += len(commands) + (kind == "python")
    assert ran
    return names
