"""Starts the command by a fork, from a process that has done its imports. They take most of a small run's time.

The child runs the installed script, with pipes, signals and an exit status of its own. Only modules whose import
changes nothing for the others come beforehand.
"""

import importlib
import os
import pickle
import runpy
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

_IMPORTED = [
    *("PIL.Image", "concurrent.futures.thread", "imagecodecs", "platformdirs", "simplejpeg", "tifffile"),
    *(
        f"tile_engine.{name}"
        for name in ("cpu.compiler", "cpu.printer", "cpu.runner", "lowering.lower", "planning.plan")
    ),
    *(f"tiletool.cli.{name}" for name in ("app", "console", "decode", "reduce", "resample")),
    *(f"tiletool.commands.{name}.command" for name in ("decode", "reduce", "resample")),
    *(f"tiletool.formats.{name}" for name in ("arrays.npy", "gdal", "tiff.reader", "tiff.writer")),
    *("tiletool.batch.conducting", "tiletool.batch.processes", "tiletool.tuning.choice"),
]
_LONGEST_RUN = 300  # seconds


class Starter:
    def __init__(self):
        self._streams, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # as the command sets it before it imports NumPy
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )

    def run(self, command, cwd=os.curdir, input=b""):
        """As `subprocess.run` with `capture_output`."""
        (source, to_source), (from_output, output), (from_errors, errors) = os.pipe(), os.pipe(), os.pipe()
        socket.send_fds(self._streams, [b"."], [source, output, errors])
        for descriptor in (source, output, errors):
            os.close(descriptor)
        self._process.stdin.write(pickle.dumps((command, os.path.realpath(cwd), dict(os.environ))))
        self._process.stdin.flush()
        with ThreadPoolExecutor(2) as pool:
            pool.submit(_write, to_source, input)  # The command need not read it all.
            said, printed = pool.submit(_read, from_errors), _read(from_output)
        return subprocess.CompletedProcess(command, pickle.load(self._process.stdout), printed, said.result())

    def close(self):
        self._streams.close()
        self._process.communicate()


def _read(descriptor):
    with os.fdopen(descriptor, "rb") as pipe:
        return pipe.read()


def _write(descriptor, content):
    with os.fdopen(descriptor, "wb") as pipe:
        pipe.write(content)


def _wait_to_be_a_child(channel):
    requests, statuses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    with channel, requests, statuses:
        while streams := socket.recv_fds(channel, 1, 3)[1]:
            request = pickle.load(requests)
            if not (child := os.fork()):
                return streams, *request
            for descriptor in streams:
                os.close(descriptor)
            pickle.dump(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), statuses)
    raise SystemExit


if __name__ == "__main__":
    for name in _IMPORTED:
        importlib.import_module(name)
    streams, sys.argv, folder, environment = _wait_to_be_a_child(socket.socket(fileno=int(sys.argv[1])))
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    signal.alarm(_LONGEST_RUN)
    runpy.run_path(sys.argv[0], run_name="__main__")
