"""Nameless temporary files, for what has to be read or written out of turn. They vanish with the process."""

import contextlib
import io
import weakref
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from tiletool.errors import InputError

CHUNK = 1 << 20  # bytes copied at a time: enough to hide a system call, and few enough to stay in the cache


@contextlib.contextmanager
def blaming_temporary_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write a temporary file: {error.strerror or error}. Set TMPDIR to a folder with more room."
        ) from None


def temporary_file(owner: object = None) -> BinaryIO:
    """If it has an `owner`, it is closed when that is freed."""
    import tempfile  # slow to import, and most runs need none

    with blaming_temporary_folder():
        file = tempfile.TemporaryFile(prefix="tiletool-")  # noqa: SIM115
    named(file.raw)
    if owner is not None:
        weakref.finalize(owner, discard, file)
    return file


def named(file: Any) -> io.FileIO:
    """A file opened by its descriptor has that number for a name, and tifffile needs text."""
    file.name = str(file.name)
    return cast(io.FileIO, file)


def discard(file: BinaryIO) -> None:
    """Close it. After a failed write, closing would try the write again."""
    with contextlib.suppress(OSError):
        file.close()
