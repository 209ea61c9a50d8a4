"""Runs tiletool and its peers as whole processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.timing import best_times

TILETOOL = Path(sys.executable).with_name("tiletool")
# An installed package has its bytecode, so a checkout may have too.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
# A child's peak starts at its parent's size, so a small parent stands between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


def run(*command, **variables):
    process = subprocess.run(list(map(str, command)), env=ENVIRONMENT | variables, capture_output=True)
    if process.returncode:
        raise SystemExit(f"{command[0]} failed: {process.stderr.decode(errors='replace')}")


def printed_by(*command):
    return subprocess.run(list(map(str, command)), env=ENVIRONMENT, capture_output=True, check=True).stdout


def script(name, *arguments):
    run(sys.executable, Path(__file__).with_name("peers") / name, *arguments)


def times_into(folder, *sides, seconds=0.0, rounds=4):
    """Each side's best time, where each starts with `folder` empty and nothing waiting to reach the disk."""

    def empty():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.sync()

    return best_times(*sides, seconds=seconds, rounds=rounds, reset=empty)


def llama_cpp(pattern):
    """A file of the llama.cpp that is installed under `LLAMA_CPP_PREFIX`, or None without one."""
    prefix = os.environ.get("LLAMA_CPP_PREFIX")
    return min(Path(prefix).glob(pattern)) if prefix else None
