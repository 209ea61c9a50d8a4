"""Telling a live process's files from those that a killed one left. The kernel drops a lock when its owner dies."""

import contextlib
import fcntl
import itertools
import os
from collections.abc import Callable, Iterable, Iterator

from tiletool.batch.tables import Index

UNFINISHED_PREFIX, UNFINISHED_SUFFIX = ".tiletool-", ".part"


def create_held(path: str) -> int:
    """The descriptor of a new file, which counts as live until that is closed. Its folder is created as needed."""
    flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
    while True:
        try:
            descriptor = os.open(path, flags, 0o666)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
            descriptor = os.open(path, flags, 0o666)
        with contextlib.suppress(OSError):  # a file system without locks, on which nothing is cleared either
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)  # another process cleared it in the moment before it was locked


def files_named(folder: str, prefix: str, suffix: str = "") -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder or os.curdir) as listing:
        yield from (entry.path for entry in listing if entry.name.startswith(prefix) and entry.name.endswith(suffix))


def remove_unless_held(path: str, is_useless: Callable[[str], bool] = lambda _: True) -> None:
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if is_useless(path):
                os.unlink(path)
        finally:
            os.close(descriptor)


def clear_unfinished(outputs: Iterable[str]) -> None:
    """From each of their folders, once."""
    seen = Index()
    for folder, _ in itertools.groupby(output.rpartition(os.sep)[0] or os.sep for output in outputs):
        for path in files_named(folder, UNFINISHED_PREFIX, UNFINISHED_SUFFIX) if seen.claim(folder) is None else ():
            remove_unless_held(path)
