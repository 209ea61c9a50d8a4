"""Stopping a run at a known point, with no timing: one of its inputs is a pipe that the test fills only in part."""

import contextlib
import os
import subprocess
import time

import numpy as np

from tests.command.running import TILETOOL, noise, save

# Results come while the input is still arriving, so the output is open and unfinished when the pipe runs dry.
STREAMING = ["--op", "sum", "--axis", "x", "--memory", "256K"]


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def unfinished_in(folder):
    return sorted(folder.rglob(".tiletool-*.part"))


class Stall:
    """An `.npy` at `path`, which is a pipe until it is released."""

    def __init__(self, path):
        self._pipe, self._whole = path.parent.with_name(f"{path.stem}.pipe"), path.parent.with_name(path.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        save(self._whole, noise(4000, 100, dtype=np.uint16))
        os.mkfifo(self._pipe)
        path.symlink_to(self._pipe)  # a search takes links, and passes over pipes

    @contextlib.contextmanager
    def reached(self, output_folder):
        """Inside, a reader has begun its output and waits for the rest."""
        before = set(unfinished_in(output_folder))
        with self._pipe.open("wb", buffering=0) as self._writer:
            self._writer.write(self._whole.read_bytes()[:-1000])
            wait_until(lambda: set(unfinished_in(output_folder)) - before)
            yield

    def finish(self):
        self._writer.write(self._whole.read_bytes()[-1000:])

    def has_reader(self):
        try:
            os.close(os.open(self._pipe, os.O_WRONLY | os.O_NONBLOCK))
        except OSError:
            return False
        return True

    def is_open_in(self, process):
        with os.scandir(f"/proc/{process.pid}/fd") as descriptors:
            return any(os.path.realpath(entry.path) == str(self._pipe) for entry in descriptors)

    def release(self):
        """From now on it is an ordinary file."""
        self._whole.replace(self._pipe)


@contextlib.contextmanager
def started(*arguments, **options):
    with subprocess.Popen([TILETOOL, *map(str, arguments)], stderr=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()
