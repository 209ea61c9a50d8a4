"""The CPU's threads."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tile_engine import SUM, Array, Axis, Definition, Kernel, Partitioning, fold
from tile_engine.cpu import workers

m, k = Axis("m"), Axis("k")
SUMS = Definition("out", (m,), fold(SUM, k, Array("x", np.float32, (m, k))[m, k]))
TILES = Partitioning().leaf(k=64).vector("k").walk_every("k").stage("x", vector=["1"]).cubes("m", across={"k": 7})
DATA = np.random.default_rng(0).normal(size=(50, 30_001)).astype(np.float32)


def sums_are_right(jobs=3, kernel=None):
    result = (kernel or Kernel(SUMS, TILES)).run({"x": DATA}, jobs=jobs)
    return np.allclose(result, DATA.sum(1, np.float64), atol=1e-2)


def in_a_new_process(script):
    prelude = "import os, signal, threading\nfrom tests.engine.test_workers import *\n"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run([sys.executable, "-c", prelude + script], env=environment, capture_output=True, text=True)


def test_any_number_of_jobs_gives_the_same_bytes(monkeypatch):
    counts, run_together = [], workers.run_together
    monkeypatch.setattr(workers, "run_together", lambda work, count: counts.append(count) or run_together(work, count))
    kernel = Kernel(SUMS, TILES)
    assert len({kernel.run({"x": DATA}, jobs=jobs).tobytes() for jobs in (1, 2, 3, 8)}) == 1
    assert counts == [2, 3, 8] and sums_are_right(1, kernel)


def test_threads_may_share_a_kernel():
    kernel = Kernel(SUMS, TILES)
    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(lambda jobs: sums_are_right(jobs, kernel), [1, 2, 3] * 4))


def meets_its_helpers():
    barrier = threading.Barrier(3, timeout=60)
    workers.run_together(barrier.wait, 3)
    return not barrier.broken


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_compile_has_its_own_workers_and_can_compile():
    finished = in_a_new_process("""
from tile_engine.cpu import loading
assert meets_its_helpers()
compiling, forking, cached = threading.Event(), threading.Event(), loading.cached
loading.cached = lambda *arguments: (compiling.set(), forking.wait(), cached(*arguments))[-1]
os.register_at_fork(before=forking.set)
threading.Thread(target=sums_are_right).start()
compiling.wait()
if not os.fork():
    signal.alarm(60)  # Ends a child that is stuck.
    os._exit(0 if sums_are_right() and meets_its_helpers() else 1)
print(os.wait()[1])
""")
    assert finished.stdout == "0\n", finished.stderr


def test_a_kernel_runs_while_python_exits():
    finished = in_a_new_process("import atexit; sums_are_right(); atexit.register(lambda: print(sums_are_right()))")
    assert finished.stdout == "True\n", finished.stderr


@pytest.mark.parametrize(
    ("slurm", "files", "expected"),
    [
        ("", {}, 8),
        ("3", {}, 3),
        ("64", {}, 8),
        ("0", {}, 8),
        ("4(x2)", {}, 8),
        ("", {"cpu.max": "max 100000"}, 8),
        ("", {"cpu.max": "250000 100000"}, 3),
        ("2", {"cpu.max": "5000 100000"}, 1),
        ("", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ("", {"own": "0::/jobs/7", "jobs/7/cpu.max": "500000 100000", "jobs/cpu.max": "200000 100000"}, 2),
        ("", {"own": "0::/jobs/7", "jobs/8/cpu.max": "100000 100000"}, 8),
        ("", {"own": "3:cpu,cpuacct:/a", "cpu/a/cpu.cfs_quota_us": "3", "cpu/a/cpu.cfs_period_us": "1"}, 3),
    ],
)
def test_usable_cores_is_the_tightest_limit(monkeypatch, tmp_path, slurm, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(workers, "_CGROUPS", tmp_path)
    monkeypatch.setattr(workers, "_MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8)), raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    assert workers.usable_cores.__wrapped__() == expected
