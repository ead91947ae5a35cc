"""The commands and code in the README and the docs run as written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from farcast.cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if "examples/" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capfd):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "docs").mkdir()
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.S)
    commands = [
        line for kind, code in blocks if kind == "sh" for line in code.splitlines() if line.startswith("farcast ")
    ]
    for command in commands:
        assert app(shlex.split(command, comments=True)[1:], standalone_mode=False) is None
    for code in (code for kind, code in blocks if kind == "python"):
        exec(code, {})
    assert any(capfd.readouterr())
