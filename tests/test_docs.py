"""The documentation's examples run, its links resolve, and it covers every command."""

import re
import sys
from pathlib import Path

import pytest
import typer

from birchlog.cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if extract_code_blocks(p, "python")], ids=lambda p: p.name
)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    namespace = {"__name__": "example"}
    for block in extract_code_blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_source_files_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}
    for file in re.findall(r"`((?:engine|store|sources|simulator|tui|cli|tests)/\S+\.py)`", text):
        assert (ROOT / file).exists(), file


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_in_the_manual_exist_with_their_options(page):
    for name, arguments in re.findall(
        r"(?:^|`)birchlog ([a-z]+)([^`#|\n]*)", "\n".join(extract_code_blocks(page, "sh")), re.M
    ):
        known_flags = {
            flag for option in COMMANDS[name].params for flag in option.opts + option.secondary_opts
        }
        assert set(re.findall(r" (--?[a-z][\w-]*)", arguments)) <= known_flags | {"--help"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_is_in_the_reference_and_has_an_example(name):
    assert f"`{name}" in (ROOT / "docs" / "commands.md").read_text()
    assert f"birchlog {name}" in f"{COMMANDS[name].help} {COMMANDS[name].epilog}"
