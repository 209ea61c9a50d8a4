"""The README's commands run, and the manual leaves nothing out."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import tiletool
from tests.command.running import files_in, run
from tiletool.cli.app import app_for
from tiletool.runtime.presets import DEFAULT, load_preset

ROOT = Path(__file__).resolve().parents[1]
PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}


def blocks(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL))


def commands_under(group):
    for command in group.commands.values():
        yield from commands_under(command) if hasattr(command, "commands") else [command]


def test_the_readmes_commands_run(tmp_path):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    commands = [shlex.split(line)[1:] for line in blocks("README.md", "sh").splitlines() if line.startswith("tiletool")]
    assert {"resample", "reduce", "decode", "info"} == {command[0] for command in commands}
    for command in commands:
        process = run(*command, cwd=tmp_path)
        assert (tmp_path / command[command.index("-o") + 1]).exists() if "-o" in command else process.stdout
    assert set(files_in(tmp_path / "samples/pictures")) < set(files_in(tmp_path / "out"))


def test_the_python_page_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(blocks("python.md", "python"), names := {})
    assert names["spread"].shape == (150,) and names["weight"].dtype == "float32"


def test_every_option_is_documented():
    root = typer.main.get_command(app_for(None))
    flags = {flag for command in (root, *commands_under(root)) for option in command.params for flag in option.opts}
    assert {"--size", "--scheme", "--save", "--version"} < flags
    manual = "".join(PAGES[page] for page in ("commands.md", "batches.md", "presets.md"))
    documented = {flag for code in re.findall("`([^`\n]+)`", manual) for flag in re.findall(r"(?<![\w-])-[\w-]+", code)}
    assert {flag for flag in flags if flag.startswith("-")} - documented == set()


@pytest.mark.parametrize("name", tiletool.__all__)
def test_every_argument_is_documented(name):
    documented = set(re.findall(r"\w+", " ".join(re.findall("`([^`\n]+)`", PAGES["python.md"]))))
    assert set(inspect.signature(getattr(tiletool, name)).parameters) - documented == set()


def test_every_table_is_documented():
    assert [layout for _, layout, _ in load_preset(DEFAULT).tables if f"`{layout}`" not in PAGES["presets.md"]] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT if page == "README.md" else ROOT / "docs") / (target or page)
        assert path.exists(), target
        headings = re.findall("^#+ (.*)", PAGES[path.name], re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
