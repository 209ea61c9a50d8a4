"""Wrong calls, the options that write nothing, and the small commands."""

import os
import pty
import subprocess
import tomllib
from importlib.metadata import version

import pytest

from tests import reference
from tests.command.running import TILETOOL, distance, files_in, noise, outputs_in, pixels, resample, run, save


@pytest.fixture
def folder(tmp_path):
    for name in ("a.png", "b.png"):
        save(tmp_path / "in" / name, noise(24, 32, 3))
    (tmp_path / "empty").mkdir()
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in -o out --fit pad", "--fit says how to fill a --size"),
        ("in -o out --size 8 --scale 2", "at most one of --size, --scale"),
        ("in --size 8", "-o is missing"),
        ("in -o out --size 0x8", "is not a size"),
        ("in -o out --scale 0", "is not a scale"),
        ("in -o out --scale x=1,x=2", "twice"),
        ("in -o out --scale 2 --fit pad", "--fit"),
        ("in -o out --size 8 --filter sharp", "lanczos"),
        ("in -o out --size 8 --quality 0", "--quality"),
        ("in -o out --size 8 --format xyz", "cannot be written"),
        ("in -o out --size 8 --background nocolor", "neither a number nor a colour"),
        ("in -o out --size 8 --device abacus", "abacus"),
        ("in -o out --size 8 --preset missing", "missing"),
        ("in -o out.png --size 8", "takes one result"),
        ("in/a.png -o out.xyz --size 8", "cannot be written"),
        ("in -o out --shape 4,0", "is not a shape"),
        ("in -o out --spacing z=-1", "is not a spacing"),
        ("in -o out --bin 2 --filter lanczos", "whole blocks"),
        ("in -o out --scale 2 --filter area --no-antialias", "whole cells"),
        ("in -o out --scale 2 --filter mode --align-corners", "whole cells"),
        ("in -o out --scale 2 --axes yy", "different letter"),
        ("in -o out --scale 2 --nodata some", "nan or none"),
        ("in -o out --scale 2 --memory 256", "256M"),
        ("- -o out --scale 2", "standard input has no name"),
        ("empty -o out --size 8", "nothing to do"),
    ],
)
def test_a_wrong_call_exits_with_2_and_writes_nothing(folder, arguments, message):
    process = run("resample", *arguments.split(), status=2, cwd=folder)
    assert message in process.stderr
    assert process.stdout == b""
    assert sorted(path.name for path in folder.iterdir()) == ["empty", "in"]


def test_an_empty_name_does_not_stand_for_the_working_folder(folder):
    assert "name is empty" in run("info", "", status=2, cwd=folder).stderr


@pytest.mark.parametrize(
    ("option", "text"),
    [("--explain", b"(6, 8, 3)"), ("--emit llvm", b"define "), ("--emit cuda", b"__global__")],
)
def test_plans_and_sources_are_printed_without_writing(folder, option, text):
    assert text in resample(folder / "in", folder / "out", f"--size 8 {option}").stdout
    assert not (folder / "out").exists()


def test_a_folder_is_resampled_on_a_gpu(folder, cuda_environment):
    resample(folder / "in", folder / "out", "--size 8 --device cuda -j 2", env=cuda_environment)
    for name in ("a.png", "b.png"):
        assert distance(pixels(folder / "out" / name), reference.resample(noise(24, 32, 3), (6, 8, 3))) <= 0.51


def test_a_picture_over_the_pixel_limit_is_refused_from_its_header(folder):
    process = resample(folder / "in/a.png", folder / "out", "--size 8 --max-pixels 767", status=1)
    assert "768 pixels" in process.stderr
    assert "--max-pixels" in process.stderr


def test_a_terminal_gets_a_progress_bar_and_names_without_markup(folder):
    (folder / "in/[red]c.png").write_text("not a picture")
    screen, terminal = pty.openpty()
    command = [TILETOOL, "resample", "in", "-o", "out", "--size", "8"]
    status = subprocess.call(command, stderr=terminal, cwd=folder, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    while b"written" not in shown:
        shown += os.read(screen, 65536)
    os.close(screen)
    assert status == 1
    assert b"3/3" in shown
    assert b"error: in/[red]c.png" in shown
    assert outputs_in(folder / "out") == ["a.png", "b.png"]


@pytest.mark.parametrize("source", ["in", "in/a.png"])
def test_the_bar_says_when_it_is_compiling(folder, source):
    environment = os.environ | {"TERM": "xterm", "TILETOOL_CACHE_DIR": str(folder / "cache")}
    for is_cold in (True, False):
        screen, terminal = pty.openpty()
        command, shown = [TILETOOL, "resample", source, "-o", "out", "--size", "8"], b""
        with subprocess.Popen(command, stderr=terminal, cwd=folder, env=environment):
            os.close(terminal)
            while b"written" not in shown:
                shown += os.read(screen, 65536)
        os.close(screen)
        assert (b"compiling" in shown) == is_cold


@pytest.mark.parametrize("command", ["resample", "reduce", "decode", "info"])
def test_help_is_grouped_ends_with_examples_and_loads_no_compiler_or_array_library(command):
    process = run(command, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    sections = {part.partition(":")[0]: part for part in process.stdout.decode().split("\n\n")}
    assert "--tensor" in sections["Input"]
    assert list(sections)[-1] == "Examples"
    assert f"\n  tiletool {command} " in sections["Examples"]
    assert "typer" in imported
    assert not imported & {"llvmlite", "cupy", "numpy"}


def test_the_list_of_commands_cuts_no_summary_short():
    summaries = " ".join(run("--help").stdout.decode().partition("Commands:")[2].split())
    assert "from its headers alone." in summaries
    assert "..." not in summaries


def test_version():
    assert run("--version").stdout.decode() == f"tiletool {version('tiletool')}\n"


def test_a_listed_preset_prints_as_toml_that_the_command_accepts(folder):
    name = run("presets").stdout.decode().split()[0]
    text = run("presets", name).stdout.decode()
    assert tomllib.loads(text)["description"]
    (folder / "mine.toml").write_text(text)
    resample(folder / "in", folder / "out", "--size 8 --preset mine.toml", cwd=folder)
    assert files_in(folder / "out") == ["a.png", "b.png"]
    assert "missing" in run("presets", "missing", status=2).stderr


def test_doctor_finds_nothing_wrong():
    lines = run("doctor").stdout.decode().splitlines()
    assert lines
    assert all(line.startswith("ok") for line in lines)
