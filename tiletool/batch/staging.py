"""Outputs that appear under their final names only when complete."""

import contextlib
import errno
import itertools
import os
import stat
import sys
import threading
from collections.abc import Iterator
from typing import BinaryIO

from tiletool.batch.leftovers import UNFINISHED_PREFIX, UNFINISHED_SUFFIX, create_held
from tiletool.errors import CLOSED_PIPE_STATUS, InputError, Stopped, UsageError
from tiletool.formats.registry import STANDARD_STREAM
from tiletool.formats.sidecars import stale_sidecars
from tiletool.runtime.raw import widen_pipe
from tiletool.runtime.temporary import CHUNK, blaming_temporary_folder, temporary_file


class Staging:
    """The unfinished outputs of one run. Each is a hidden file beside its final name, so renaming it is atomic."""

    def __init__(self) -> None:
        # Random, since machines that share a folder can have the same process number.
        self._prefix = f"{UNFINISHED_PREFIX}{os.urandom(6).hex()}-"
        self._numbers = itertools.count()
        self._unfinished: dict[str, threading.Lock] = {}
        self.is_abandoned = False

    @contextlib.contextmanager
    def output(self, name: str, is_forward: bool, may_replace: bool = True) -> Iterator[BinaryIO]:
        """A file that becomes the output `name` if the block ends without an error. Unless `is_forward`, it seeks."""
        try:
            with _standard_output(is_forward) if name == STANDARD_STREAM else self._staged(name, may_replace) as file:
                yield file
        except BrokenPipeError:
            raise Stopped(CLOSED_PIPE_STATUS) from None
        except OSError as error:
            raise InputError(f"cannot write {name}: {error.strerror or error}.") from None

    def abandon(self) -> None:
        """Remove what is unfinished and allow nothing new, without waiting for workers that are still writing."""
        self.is_abandoned = True
        for path, creating in self._unfinished.copy().items():
            with creating, contextlib.suppress(OSError):
                os.unlink(path)

    @contextlib.contextmanager
    def _staged(self, name: str, may_replace: bool) -> Iterator[BinaryIO]:
        final, mode = _replaced(name, may_replace)
        temporary = os.path.join(os.path.dirname(final), f"{self._prefix}{next(self._numbers)}{UNFINISHED_SUFFIX}")
        held = None
        try:
            held = self._created(temporary)
            # Closing may be what reports a full disk, so a copy is closed first, and the lock lasts past the rename.
            with open(temporary, "r+b", opener=lambda *_: os.dup(held)) as file:
                yield file
            if not may_replace and _is_there_already(temporary, final, name):
                os.unlink(temporary)
                return
            stale = {sidecar for path in {name, final} for sidecar in stale_sidecars(path)}
            if stale and not may_replace:
                raise UsageError(
                    f"{min(stale)} is there already, and would give {name} another meaning. "
                    "Give --overwrite to remove it, or choose another folder."
                )
            if mode is not None:
                os.fchmod(held, mode)
            os.replace(temporary, final)
            for sidecar in stale:
                os.unlink(sidecar)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
            raise
        finally:
            self._unfinished.pop(temporary, None)
            if held is not None:
                os.close(held)

    def _created(self, temporary: str) -> int:
        # Listed before the flag is read, so either `abandon` waits for this file or this file is never made.
        with self._unfinished.setdefault(temporary, threading.Lock()):
            if self.is_abandoned:
                raise InterruptedError(errno.EINTR, "the run was stopped")
            return create_held(temporary)


def _is_there_already(temporary: str, final: str, name: str) -> bool:
    """Whether the output's name holds the new bytes. Any other file there stops the run."""
    if not os.path.lexists(final):
        return False
    with open(temporary, "rb") as new, open(final, "rb") as old:
        while (chunk := new.read(CHUNK)) == old.read(CHUNK):
            if not chunk:
                return True
    raise UsageError(
        f"{name} is there already, and differs from the result. Give --overwrite to replace such files, "
        "or choose another folder."
    )


def _replaced(final: str, may_replace: bool) -> tuple[str, int | None]:
    """The file to replace and its permissions, if any. As with `cp`, a link is written through and a mode is kept."""
    try:
        mode = os.lstat(final).st_mode
    except FileNotFoundError:
        return final, None
    if stat.S_ISLNK(mode):
        final = os.path.realpath(final, strict=True)
        mode = os.stat(final).st_mode
    if not stat.S_ISREG(mode):
        raise FileExistsError(errno.EEXIST, "something other than a file has that name")
    if may_replace and not os.access(final, os.W_OK):
        raise PermissionError(errno.EACCES, "the older file is read-only")
    return final, stat.S_IMODE(mode)


@contextlib.contextmanager
def _standard_output(is_forward: bool) -> Iterator[BinaryIO]:
    # Not `sys.stdout.buffer`: under PYTHONUNBUFFERED, that may write only part of what it is given.
    with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
        widen_pipe(stream.fileno())
        if is_forward:
            yield stream
            return
        with temporary_file() as whole:
            with blaming_temporary_folder():
                yield whole
                whole.seek(0)
            while chunk := whole.read(CHUNK):
                stream.write(chunk)
