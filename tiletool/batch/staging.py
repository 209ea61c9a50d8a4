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

from tiletool.batch.leftovers import (
    NEW_STORE,
    OLD_STORE,
    UNFINISHED_PREFIX,
    UNFINISHED_SUFFIX,
    clear_stores,
    create_held,
)
from tiletool.errors import CLOSED_PIPE_STATUS, InputError, Stopped, UsageError
from tiletool.formats.registry import STANDARD_STREAM, is_store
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
        opened = _standard_output(is_forward) if name == STANDARD_STREAM else self._staged(name, may_replace)
        with _writing(name), opened as file:
            yield file

    @contextlib.contextmanager
    def store(self, name: str, may_replace: bool) -> Iterator[str]:
        """The same for a folder, whose path is absolute."""
        final = os.path.realpath(name)
        with _writing(name):
            _check_is_replaceable_store(final)
            with self._unfinished_beside(final) as (temporary, held):
                os.write(held, os.fsencode(final))
                os.mkdir(new := temporary + NEW_STORE)
                yield new
                # Not while the run is being abandoned, which removes chunks.
                with self._unfinished[temporary]:
                    self._check_is_wanted()
                    if _check_is_replaceable_store(final):
                        if not may_replace:
                            return _check_is_same(new, final, name)
                        os.chmod(new, stat.S_IMODE(os.stat(final).st_mode))
                        os.rename(final, temporary + OLD_STORE)
                    os.rename(new, final)
        return None

    def abandon(self) -> None:
        """Remove what is unfinished and allow nothing new, without waiting for workers that are still writing."""
        self.is_abandoned = True
        for path, creating in self._unfinished.copy().items():
            with creating:
                _remove(path)

    @contextlib.contextmanager
    def _staged(self, name: str, may_replace: bool) -> Iterator[BinaryIO]:
        final, mode = _replaced(name, may_replace)
        with self._unfinished_beside(final) as (temporary, held):
            # Closing may be what reports a full disk, so a copy is closed first, and the lock lasts past the rename.
            with open(temporary, "r+b", opener=lambda *_: os.dup(held)) as file:
                yield file
            if not may_replace and os.path.lexists(final):
                return _check_is_same(temporary, final, name)
            stale = {sidecar for path in {name, final} for sidecar in stale_sidecars(path)}
            if stale and not may_replace:
                raise UsageError(
                    f"{min(stale)} is there already, and would give {name} another meaning. "
                    "Give --overwrite to remove it, or choose another folder."
                )
            if mode is not None:
                os.fchmod(held, mode)
            os.replace(temporary, final)
            del self._unfinished[temporary]
            for sidecar in stale:
                os.unlink(sidecar)
        return None

    @contextlib.contextmanager
    def _unfinished_beside(self, final: str) -> Iterator[tuple[str, int]]:
        """A new file's path and its descriptor. It is removed at the end, unless it has been struck from the list."""
        temporary = os.path.join(os.path.dirname(final), f"{self._prefix}{next(self._numbers)}{UNFINISHED_SUFFIX}")
        held = None
        try:
            # Listed before the flag is read, so either `abandon` waits for this file or this file is never made.
            with self._unfinished.setdefault(temporary, threading.Lock()):
                self._check_is_wanted()
                held = create_held(temporary)
            yield temporary, held
        finally:
            if temporary in self._unfinished:
                _remove(temporary)
                del self._unfinished[temporary]
            if held is not None:
                os.close(held)

    def _check_is_wanted(self) -> None:
        if self.is_abandoned:
            raise InterruptedError(errno.EINTR, "the run was stopped")


@contextlib.contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise Stopped(CLOSED_PIPE_STATUS) from None
    except OSError as error:
        raise InputError(f"cannot write {name}: {error.strerror or error}.") from None


def _remove(unfinished: str) -> None:
    with contextlib.suppress(OSError):
        if clear_stores(unfinished):
            os.unlink(unfinished)


def _check_is_same(new: str, old: str, name: str) -> None:
    """An output's name may hold the new bytes already. Anything else there stops the run."""
    if not _is_same(new, old):
        raise UsageError(
            f"{name} is there already, and differs from the result. Give --overwrite to replace such files, "
            "or choose another folder."
        )


def _is_same(new: str, old: str) -> bool:
    if os.path.isdir(new) or os.path.isdir(old):
        names = [sorted(os.listdir(path)) if os.path.isdir(path) else None for path in (new, old)]
        return names[0] == names[1] and all(_is_same(f"{new}/{each}", f"{old}/{each}") for each in names[0] or ())
    with open(new, "rb") as first, open(old, "rb") as second:
        while (chunk := first.read(CHUNK)) == second.read(CHUNK):
            if not chunk:
                return True
    return False


def _check_is_replaceable_store(final: str) -> bool:
    """Whether there is one."""
    if not os.path.lexists(final):
        return False
    if not is_store(final):
        raise FileExistsError(errno.EEXIST, "something other than a store has that name")
    if not os.access(final, os.W_OK):
        raise PermissionError(errno.EACCES, "the older store is read-only")
    return True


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
