"""Worker processes: one that dies takes one file along, and none outlives the command."""

import os
import resource
import signal
from pathlib import Path

import pytest

from tests.command.running import noise, outputs_in, reduce, save
from tests.command.stalling import STREAMING, Stall, started, unfinished_in, wait_until


def workers_of(process):
    threads = Path(f"/proc/{process.pid}/task").iterdir()
    return [int(child) for thread in threads for child in (thread / "children").read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.fixture
def stall(tmp_path):
    for number in range(100):  # enough for handfuls of several
        save(tmp_path / f"in/{number:02}.npy", noise(3, 4))
    return Stall(tmp_path / "in/00a.npy")


@pytest.mark.parametrize(("number", "cause"), [(signal.SIGSEGV, "crashed"), (signal.SIGKILL, "was killed")])
def test_a_crash_fails_that_file_alone(tmp_path, stall, number, cause):
    with started("reduce", "in", "-o", "out", "-j", 1, *STREAMING, cwd=tmp_path) as process:
        with stall.reached(tmp_path / "out"):
            [worker] = workers_of(process)
            os.kill(worker, number)
            errors = process.communicate()[1].decode()
        assert process.returncode == 1
    assert f"error: in/00a.npy: its worker {cause}" in errors and "100 files written, 1 failed" in errors
    assert outputs_in(tmp_path / "out") == [f"{number:02}.npy" for number in range(100)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_command(tmp_path, stall, number):
    with started("reduce", "in", "-o", "out", "-j", 3, *STREAMING, cwd=tmp_path) as process:
        wait_until(lambda: (tmp_path / "out/99.npy").exists())
        with stall.reached(tmp_path / "out"):
            workers = workers_of(process)
            assert len(workers) == 3
            process.send_signal(number)
            process.wait()
            if number == signal.SIGKILL:  # which leaves the workers to notice
                wait_until(lambda: not any(map(is_running, workers)))
            assert not any(map(is_running, workers)) and not unfinished_in(tmp_path / "out")


def test_more_workers_than_the_limit_on_files_allows_are_refused(tmp_path, stall):
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))}
    assert "Lower --jobs" in reduce(tmp_path / "in", "--op max -j 20", status=2, **limit).stderr
