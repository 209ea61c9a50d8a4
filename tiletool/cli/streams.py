"""Standard output, which carries data alone, and standard error, which carries everything else."""

import contextlib
import re
import sys

from tiletool.errors import CLOSED_PIPE_STATUS, Stopped

# Control characters, and the stand-ins for a name's bytes that are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\udc80-\udcff]")


def printable(text: str) -> str:
    """One line that a terminal shows and does not obey, whatever a file name holds."""
    return _UNPRINTABLE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", text)


def say(message: str) -> None:
    # With nobody left to read the messages, the files are still worth finishing.
    with contextlib.suppress(OSError):
        print(printable(message), file=sys.stderr, flush=True)


def print_data(text: str) -> None:
    try:
        print(text.rstrip("\n"), flush=True)
    except BrokenPipeError:
        raise Stopped(CLOSED_PIPE_STATUS) from None
    except OSError as error:
        raise Stopped(1, f"cannot write to standard output: {error.strerror}.") from None
