"""Runs that end early: a failed write, a signal, a closed or full stream."""

import os
import resource
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from tests.command.running import (
    TILETOOL,
    files_in,
    lines,
    messages,
    noise,
    opened,
    outputs_in,
    reduce,
    resample,
    run,
    save,
)
from tiletool.batch.workers import MemoryBudget, run_each


@pytest.mark.parametrize("extension", ["npy", "tif"])
def test_a_failed_write_leaves_the_older_output(tmp_path, extension):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    source = save(tmp_path / "in.npy", noise(700, 700, 3))
    older = tmp_path / f"out/older.{extension}"
    older.parent.mkdir()
    older.write_text("older")
    process = resample(source, older, "--scale 1", status=1, preexec_fn=limit_file_size)
    assert messages(process, "error")["in.npy"].startswith(f"cannot write {older}")
    assert files_in(older.parent) == [older.name]
    assert older.read_text() == "older"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_only_complete_outputs(tmp_path, number):
    first = save(tmp_path / "in/0.npy", noise(700, 700, 3))
    for index in range(1, 200):
        os.link(first, first.with_stem(str(index)))
    out = tmp_path / "out"
    command = [TILETOOL, "resample", first.parent, "-o", out, "--scale", "1", "--format", "png"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not (any(out.glob("*.png")) and any(out.glob(".*.part"))):
            time.sleep(0.002)
        process.send_signal(number)
        assert process.stderr.read() == b""

    finished = [name for name in files_in(out) if not name.startswith(".")]
    assert 0 < len(finished) < 200
    assert {opened(out / name).size for name in finished} == {(700, 700)}
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert outputs_in(out) == finished


def test_a_closed_pipe_ends_the_run_quietly(tmp_path):
    source = save(tmp_path / "in.npy", np.zeros((700, 700, 3), np.uint8))
    command = [TILETOOL, "resample", source, "-o", "-", "--scale", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(6) == b"\x93NUMPY"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.parametrize("arguments", ["info in", "reduce in --op max -j 2"])
def test_a_full_standard_output_is_one_error_that_blames_no_input(tmp_path, arguments):
    for name in ("a.npy", "b.npy"):
        save(tmp_path / "in" / name, noise(4, 4))
    with Path("/dev/full").open("wb") as full:
        process = subprocess.run([TILETOOL, *arguments.split()], stdout=full, stderr=subprocess.PIPE, cwd=tmp_path)
    assert process.returncode == 1
    assert process.stderr == b"error: cannot write to standard output: No space left on device.\n"


def test_without_standard_error_the_data_is_still_alone(tmp_path):
    save(tmp_path / "in.npy", np.uint8([1, 7]))
    process = reduce("in.npy", "gone.npy --op max", status=1, cwd=tmp_path, preexec_fn=lambda: os.close(2))
    assert lines(process) == [{"input": "in.npy", "max": 7}]


def test_a_signal_while_libraries_load_is_as_quiet(tmp_path):
    (tmp_path / "typer.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    assert run("--version", status=130, env=os.environ | {"PYTHONPATH": str(tmp_path)}).stderr == ""


def test_workers_stay_within_the_memory_budget_and_an_oversized_file_runs_alone():
    budget, lock, held, seen = MemoryBudget(100), threading.Lock(), [], []

    def work(size):
        with budget.reserved(size):
            with lock:
                held.append(size)
                seen.append(list(held))
            time.sleep(0.001)
            with lock:
                held.remove(size)

    run_each([30, 60, 500, 10, 45] * 10, work, workers=6)
    assert len(seen) == 50
    assert all(sum(sizes) <= 100 or sizes == [500] for sizes in seen)
