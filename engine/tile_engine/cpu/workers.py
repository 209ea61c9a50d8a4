"""The threads that run a kernel's blocks, and the scratch memory of each."""

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tile_engine.target import STAGE_ALIGNMENT

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIPS = Path("/proc/self/cgroup")
_local = threading.local()


@cache
def usable_cores() -> int:
    """The cores that this process may use: the least of its affinity, its cgroup's quota and its Slurm allocation."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if (allocated := os.environ.get("SLURM_CPUS_PER_TASK", "")).isdecimal():
        limits.append(int(allocated))
    for files in _quota_files():
        try:
            quota, period = (int(word) for file in files for word in file.read_text().split())
        except (OSError, ValueError):  # No such cgroup, or a quota of "max".
            continue
        limits.append(-(-quota // period))
    return min(limit for limit in limits if limit > 0)


def _quota_files() -> Iterator[list[Path]]:
    """Those of this process's cgroup and of each one above it, since any of them may set the limit."""
    groups = {Path()}
    with contextlib.suppress(OSError, ValueError):
        for _, controllers, name in (line.split(":", 2) for line in _MEMBERSHIPS.read_text().splitlines()):
            if not controllers or "cpu" in controllers.split(","):
                own = Path(name.lstrip("/"))
                groups |= {own, *own.parents}
    for group in groups:
        yield [_CGROUPS / group / "cpu.max"]  # version 2
        yield [_CGROUPS / "cpu" / group / name for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")]  # version 1


def scratch(size: int) -> int:
    """The address of this thread's scratch memory, of at least `size` bytes."""
    if getattr(_local, "size", -1) < size:
        _local.memory, _local.size = ctypes.create_string_buffer(size + STAGE_ALIGNMENT), size
        _local.address = -(-ctypes.addressof(_local.memory) // STAGE_ALIGNMENT) * STAGE_ALIGNMENT
    return int(_local.address)


def run_together(work: Callable[[], None], workers: int) -> None:
    """Runs `work` here and on other threads. Whichever of them runs leaves nothing undone."""
    helpers = []
    try:
        with contextlib.suppress(RuntimeError):  # Python is exiting, or the system has no thread to spare.
            for _ in range(workers - 1):
                helpers.append(_pool(os.getpid()).submit(work))
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


@cache
def _pool(process: int) -> "ThreadPoolExecutor":
    """One for each process, since a forked child has none of its parent's threads. They start as they are needed."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="tile_engine")
