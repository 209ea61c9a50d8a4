"""Collections with an entry for each file. They move to the disk as they grow, since a batch can have any length."""

import functools
import itertools
import os
import pickle
import weakref
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, BinaryIO, Generic, TypeVar

from tiletool.errors import InputError, UsageError
from tiletool.runtime.temporary import temporary_file

if TYPE_CHECKING:
    import sqlite3

T = TypeVar("T")

_ENTRIES_IN_MEMORY = 20_000
_SETUP = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -8000;
CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID;
BEGIN;
"""


class Spool(Generic[T]):
    """A list that is appended to, and then read front to back any number of times."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._latest: list[T] = []
        self._ends = [0]  # of the blocks in the file
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return (len(self._ends) - 1) * _ENTRIES_IN_MEMORY + len(self._latest)

    def __iter__(self) -> Iterator[T]:
        for start, end in itertools.pairwise(self._ends):
            yield from pickle.loads(os.pread(self._file.fileno(), end - start, start))
        yield from self._latest

    def append(self, item: T) -> None:
        self._latest.append(item)
        if len(self._latest) < _ENTRIES_IN_MEMORY:
            return
        try:
            self._ends.append(self._ends[-1] + self._file.write(pickle.dumps(self._latest)))
            self._file.flush()
        except (OSError, InputError) as error:
            raise _no_room(error) from None
        self._latest = []

    @functools.cached_property
    def _file(self) -> BinaryIO:
        return temporary_file(self)


class Index:
    """Text by text, for one thread at a time. An entry is never replaced."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self._entries: dict[str, str] = {}
        self._database: sqlite3.Connection | None = None
        for key in keys:
            self.claim(key)

    def __bool__(self) -> bool:
        return bool(self._entries or self._database)

    def get(self, key: str) -> str | None:
        if self._database is None:
            return self._entries.get(key)
        row = self._executed("SELECT value FROM entries WHERE key = ?", _stored(key)).fetchone()
        return None if row is None else _text(row[0])

    def claim(self, key: str, value: str = "") -> str | None:
        """Add an entry and return None, or return the value that the key has already."""
        if self._database is not None:
            is_new = self._executed(
                "INSERT OR IGNORE INTO entries VALUES (?, ?)", _stored(key), _stored(value)
            ).rowcount
            return None if is_new else self.get(key)
        if (earlier := self._entries.get(key)) is not None:
            return earlier
        self._entries[key] = value
        if len(self._entries) >= _ENTRIES_IN_MEMORY:
            import sqlite3

            # A nameless file, which vanishes when it is closed.
            self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            weakref.finalize(self, self._database.close)
            self._database.executescript(_SETUP)
            entries, self._entries = self._entries, {}
            for entry in entries.items():
                self.claim(*entry)
        return None

    def in_order(self) -> Iterator[tuple[str, str]]:
        if self._database is None:
            yield from sorted(self._entries.items())
            return
        rows = self._executed("SELECT key, value FROM entries ORDER BY key")
        try:
            yield from ((_text(key), _text(value)) for key, value in rows)
        except self._database.DatabaseError as error:
            raise _no_room(error) from None

    def _executed(self, statement: str, *values: bytes) -> "sqlite3.Cursor":
        assert self._database is not None
        try:
            return self._database.execute(statement, values)
        except self._database.DatabaseError as error:
            raise _no_room(error) from None


def _stored(text: str) -> bytes:
    """These bytes sort as the text does, even where it stands in for bytes that are not UTF-8."""
    return text.encode(errors="surrogatepass")


def _text(stored: bytes) -> str:
    return stored.decode(errors="surrogatepass")


def _no_room(error: Exception) -> UsageError:
    return UsageError(f"cannot keep so long a list of files ({error}). Set TMPDIR to a folder with more room.")
