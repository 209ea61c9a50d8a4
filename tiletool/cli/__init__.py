"""The `tiletool` command. Commands import the library when they run, so that `--help` stays quick."""

import gc
import os
import signal
import sys
from types import FrameType
from typing import NoReturn

from tiletool.cli.streams import say
from tiletool.errors import InputError, Stopped, UsageError

__all__ = ["main"]


def main() -> None:
    """Run the command line, and turn each way in which it can end into an exit status."""
    # Nothing here uses BLAS, whose threads would start with NumPy and spin on the workers' cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Start-up makes many objects and little garbage, so the default of 700 has the collector search for nothing.
    gc.set_threshold(200_000)
    if sys.stderr is None:  # it was closed, and `print` would put the messages among the data
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", errors="ignore")
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _stop)
        from tiletool.cli.app import app_for

        app_for(sys.argv[1] if sys.argv[1:] else None)(prog_name="tiletool")
    except SystemExit as ending:
        _leave(int(ending.code or 0))
    except (UsageError, InputError) as error:
        say(f"error: {error}")
        _leave(2 if isinstance(error, UsageError) else 1)
    except Stopped as stopped:
        if stopped.cause is not None:
            say(f"error: {stopped.cause}")
        _leave(stopped.status)


def _stop(number: int, _frame: FrameType | None) -> None:
    # A second signal must not cut the clean-up short.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Stopped(128 + number)


def _leave(status: int) -> NoReturn:
    # Everything is flushed as it is written. An orderly exit would only unload modules, which takes longer than a
    # small picture does, and would pull the code from under a worker that is still inside a codec or a kernel.
    os._exit(status)
