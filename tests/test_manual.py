"""The manual leaves nothing out, and says each option once."""

import inspect
import re
from pathlib import Path

import pytest
import typer

import tiletool
from tiletool.cli.app import app_for
from tiletool.runtime.presets import DEFAULT, load_preset

ROOT = Path(__file__).resolve().parents[1]
PATHS = {path.name: path for path in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]}
PAGES = {name: path.read_text("utf-8") for name, path in PATHS.items()}
# These take an option that the manual gives once, under another command.
BORROWED = {"reduce": {"--tile", "--compress"}, "decode": {"--tile", "--compress"}}


def blocks(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL))


def option_rows():
    """Each table row that starts with an option: the command whose section it is in, or None, and its flags."""
    for section in re.split(
        "^## ", "".join(PAGES[page] for page in ("commands.md", "batches.md", "presets.md")), flags=re.M
    ):
        command = re.match(r"`tiletool (\w+)`", section)
        for heading, body in re.findall(r"^\| (.*?) \|.*\n\|---.*\n((?:\|.*\n)+)", section, re.MULTILINE):
            for cell in (
                re.findall(r"^\| (`-.*?) \|", body, re.MULTILINE) if heading.startswith(("Option", "With any")) else ()
            ):
                yield command and command[1], set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", cell))


def undocumented(rows, commands):
    def documented(name):
        return {flag for owner, flags in rows if owner in (None, name) for flag in flags} | BORROWED.get(name, set())

    return {flag for name, flags in commands for flag in flags - documented(name)}


@pytest.fixture(scope="module")
def commands():
    def under(group):
        yield group.name, {flag for option in group.params for flag in option.opts if flag.startswith("-")}
        for command in getattr(group, "commands", {}).values():
            yield from under(command)

    return list(under(typer.main.get_command(app_for(None))))


def test_every_option_has_a_row(commands):
    assert {"--size", "--scheme", "--save", "--version"} < {flag for _, flags in commands for flag in flags}
    assert undocumented(list(option_rows()), commands) == set()


def test_deleting_any_options_row_would_be_noticed(commands):
    rows = list(option_rows())
    assert len(rows) > 60
    assert [row for place, row in enumerate(rows) if not undocumented(rows[:place] + rows[place + 1 :], commands)] == []


def test_the_python_page_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(blocks("python.md", "python"), names := {})
    assert names["spread"].shape == (150,) and names["weight"].dtype == "float32"


@pytest.mark.parametrize("name", tiletool.__all__)
def test_every_argument_is_documented(name):
    documented = set(re.findall(r"\w+", " ".join(re.findall("`([^`\n]+)`", PAGES["python.md"]))))
    assert set(inspect.signature(getattr(tiletool, name)).parameters) - documented == set()


def test_every_table_is_documented():
    assert [layout for _, layout, _ in load_preset(DEFAULT).tables if f"`{layout}`" not in PAGES["presets.md"]] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = PATHS[page].parent / (target or page)
        assert path.exists(), target
        headings = re.findall("^#+ (.*)", PAGES[path.name], re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
