"""Outputs that appear under their final names only when complete."""

import contextlib
import errno
import itertools
import os
import stat
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tiletool.errors import InputError
from tiletool.formats.raw import widen_pipe
from tiletool.formats.registry import STANDARD_STREAM
from tiletool.formats.temporary import CHUNK, blaming_temporary_folder, temporary_file


class Staging:
    """The unfinished outputs of one run. Each is a hidden file beside its final name, so renaming it is atomic."""

    def __init__(self) -> None:
        # Random, since machines that share a folder can have the same process number.
        self._prefix = f".tiletool-{os.urandom(6).hex()}-"
        self._numbers = itertools.count()
        self._unfinished: dict[Path, threading.Lock] = {}
        self._is_abandoned = False

    @contextlib.contextmanager
    def output(self, name: str, is_forward: bool) -> Iterator[BinaryIO]:
        """A file that becomes the output `name` if the block ends without an error. Unless `is_forward`, it seeks."""
        try:
            with _standard_output(is_forward) if name == STANDARD_STREAM else self._staged(Path(name)) as file:
                yield file
        except BrokenPipeError:
            raise
        except OSError as error:
            raise InputError(f"cannot write {name}: {error.strerror or error}.") from None

    def abandon(self) -> None:
        """Remove what is unfinished and allow nothing new, without waiting for workers that are still writing."""
        self._is_abandoned = True
        for path, creating in self._unfinished.copy().items():
            with creating, contextlib.suppress(OSError):
                path.unlink()

    @contextlib.contextmanager
    def _staged(self, final: Path) -> Iterator[BinaryIO]:
        final, mode = _replaced(final)
        temporary = final.with_name(f"{self._prefix}{next(self._numbers)}.part")
        try:
            with self._created(temporary) as file:
                yield file
            if mode is not None:
                temporary.chmod(mode)
            temporary.replace(final)
        except BaseException:
            with contextlib.suppress(OSError):
                temporary.unlink()
            raise
        finally:
            del self._unfinished[temporary]

    def _created(self, temporary: Path) -> BinaryIO:
        # Listed before the flag is read, so either `abandon` waits for this file or this file is never made.
        with self._unfinished.setdefault(temporary, threading.Lock()):
            if self._is_abandoned:
                raise InterruptedError(errno.EINTR, "the run was stopped")
            try:
                return temporary.open("x+b")
            except FileNotFoundError:
                temporary.parent.mkdir(parents=True, exist_ok=True)
                return temporary.open("x+b")


def _replaced(final: Path) -> tuple[Path, int | None]:
    """The file to replace and its permissions, if any. As with `cp`, a link is written through and a mode is kept."""
    try:
        mode = final.lstat().st_mode
    except FileNotFoundError:
        return final, None
    if stat.S_ISLNK(mode):
        final = Path(os.path.realpath(final, strict=True))
        mode = final.stat().st_mode
    if not stat.S_ISREG(mode):
        raise FileExistsError(errno.EEXIST, "something other than a file has that name")
    if not os.access(final, os.W_OK):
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
