"""What a person at a terminal meets."""

import json
import os
import pty
import subprocess

import pytest

from tests.command.running import TILETOOL, noise, resample, run, save, waves


@pytest.mark.parametrize("name", ["resize", "resampel"])
def test_another_name_for_a_command_suggests_it(name):
    assert "Did you mean 'resample'?" in run(name, "a.jpg", status=2).stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("tiletool res", ["resample"]),
        ("tiletool resample a --gra", ["--gravity"]),
        ("tiletool resample --fit co", ["cover"]),
        ("tiletool resample --normalize i", ["imagenet"]),
    ],
)
def test_a_shell_completes_commands_options_and_choices(typed, offered):
    words = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" ")), "_TILETOOL_COMPLETE": "complete_bash"}
    assert run(env=os.environ | words).stdout.decode().split() == offered


def test_the_shells_script_is_printed():
    process = subprocess.run(
        ["bash", "-c", f"{TILETOOL} --show-completion; true"], capture_output=True, text=True, check=True
    )
    assert "complete -o default -F _tiletool_completion tiletool" in process.stdout


def test_binary_output_is_not_poured_onto_a_terminal(tmp_path):
    screen, terminal = pty.openpty()
    command = [TILETOOL, "resample", save(tmp_path / "a.png", waves(8, 8)), "-o", "-"]
    process = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, text=True, check=False)
    os.write(terminal, b"end")
    assert process.returncode == 2 and "onto the terminal" in process.stderr
    assert os.read(screen, 100) == b"end"
    os.close(screen), os.close(terminal)


def test_a_warning_that_many_files_share_is_said_once(tmp_path):
    for number in range(5):
        save(tmp_path / "in" / f"{number}.jpg", waves(8, 8), comment=b"hello")
    process = resample("in", "out", "--format png --size 2,4 --report report -j 1", cwd=tmp_path)
    assert process.stderr.splitlines()[:-1] == ["warning: in/0.jpg and 4 other files: not kept in PNG: the comment."]
    entries = map(json.loads, (tmp_path / "report").read_text().splitlines())
    assert [entry["warnings"] for entry in entries] == [["not kept in PNG: the comment."]] * 10


def test_files_of_many_sizes_share_the_warning_of_a_partial_bin(tmp_path):
    for number in range(1, 6):
        save(tmp_path / f"in/{number}.png", noise(8 + number, 8))
    assert run("resample", "in", "-o", "out", "--bin=8", "--jobs=1", cwd=tmp_path).stderr.splitlines()[:-1] == [
        "warning: in/1.png and 4 other files: the last samples on y fill no whole bin and are dropped."
    ]
