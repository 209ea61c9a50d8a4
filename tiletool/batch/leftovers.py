"""Telling a live process's files from those that a killed one left. The kernel drops a lock when its owner dies."""

import contextlib
import fcntl
import itertools
import os
from collections.abc import Callable, Iterable, Iterator

from tiletool.batch.tables import Index

UNFINISHED_PREFIX, UNFINISHED_SUFFIX = ".tiletool-", ".part"
# A store is made in a folder beside its unfinished file, which holds the lock and the store's final name.
NEW_STORE, OLD_STORE = ".new", ".old"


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
        for path in files_named(folder, UNFINISHED_PREFIX) if seen.claim(folder) is None else ():
            if path.endswith(UNFINISHED_SUFFIX):
                remove_unless_held(path, clear_stores)
            elif path.endswith(UNFINISHED_SUFFIX + NEW_STORE) and not os.path.lexists(path.removesuffix(NEW_STORE)):
                clear_stores(path.removesuffix(NEW_STORE))  # A worker wrote on after its run had ended.


def clear_stores(unfinished: str) -> bool:
    """Remove the folders of this file. An older store that was moved aside, and never replaced, is put back."""
    old, new = unfinished + OLD_STORE, unfinished + NEW_STORE
    if not (os.path.isdir(old) or os.path.isdir(new)):
        return True
    import shutil

    if os.path.isdir(old) and os.path.isdir(new):
        with open(unfinished, "rb") as file:
            final = os.path.join(os.path.dirname(unfinished), os.path.basename(os.fsdecode(file.read())))
        if not os.path.lexists(final):
            os.rename(old, final)
    for folder in (new, old):
        shutil.rmtree(folder, ignore_errors=True)
    return not os.path.isdir(old)
