"""The commands and code in the README and the docs run as written, and the reference is whole."""

import inspect
import re

import pytest
import typer
from manual import ROOT, run_blocks

import farcast
from farcast.cli.main import app

PAGES = {page.name: page.read_text("utf-8") for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


@pytest.mark.parametrize(
    "name", ["usage.md", "models.md", "trust.md", "production.md", "reports.md", "totals.md", "score.md"]
)
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_blocks(PAGES[name], tmp_path)


@pytest.mark.parametrize("name", ["README.md", "tutorial.md"])
def test_the_output_that_is_shown_is_what_the_examples_give(name, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    run_blocks(PAGES[name], tmp_path)
    printed, shown = capfd.readouterr().out, re.findall(r"```text\n(.*?)```", PAGES[name], re.S)[-1]

    def numbers(text, start):
        return [float(cell) for cell in re.split(r"[\s,]+", text.partition(start)[2].partition("\n")[0].strip(", "))]

    start = re.search(r"^.*\d{4}-\d\d-\d\d( [\d:]+)?", shown, re.M)[0]
    found = numbers(printed, start if name == "README.md" else start.replace("  ", ","))
    assert numbers(shown, start) == pytest.approx(found, rel=0.02)


def test_the_reference_has_every_command_flag_and_public_name():
    commands = typer.main.get_command(app).commands
    flags = {option.opts[0] for command in commands.values() for option in command.params if option.opts[0][0] == "-"}
    names = {*farcast.__all__, *inspect.signature(farcast.Forecaster).parameters}
    text = PAGES["usage.md"] + PAGES["models.md"]
    assert not [word for word in (*commands, *flags, *names) if not re.search(rf"(?<![\w-]){word}(?![\w-])", text)]


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            path = (ROOT if name == "README.md" else ROOT / "docs") / (target or name)
            assert path.exists(), (name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
                anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
                assert anchor in anchors, (name, anchor)
