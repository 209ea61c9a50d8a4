"""Resume records: which outputs were made from what. docs/batches.md describes the format, which is kept for ever.

A record vouches for an output only while that is the very file it describes, so records never contradict each other,
and processes that share a folder need no order and no common lock.
"""

import contextlib
import functools
import itertools
import json
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tiletool.batch.leftovers import create_held, files_named, remove_unless_held
from tiletool.batch.outcomes import Stamp
from tiletool.batch.tables import Index
from tiletool.formats.registry import STANDARD_STREAM, is_store

VERSION = 1
_PREFIX = ".tiletool-resume"
_working_folder = functools.cache(os.getcwd)


def stamp_of(path: str | int, name: str) -> Stamp | None:
    """None for what is missing, or is a pipe, whose size and time say nothing of its content.

    A store has the total size of its files, and the latest time of them and of its folders.
    """
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode) and is_store(str(path)):
            size, latest = 0, 0
            for folder, _, names in os.walk(str(path)):
                files = [os.lstat(os.path.join(folder, each)) for each in names]
                size += sum(each.st_size for each in files)
                latest = max(latest, *(each.st_mtime_ns for each in (os.stat(folder), *files)))
            return name, size, latest
    except OSError:
        return None
    return (name, status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def input_stamps(paths: Sequence[str]) -> list[Stamp | None]:
    return [stamp_of(0 if path == STANDARD_STREAM else path, _absolute(path)) for path in paths]


@functools.lru_cache(maxsize=64)  # Each is stamped before and after its work.
def _absolute(path: str) -> str:
    return os.path.normpath(os.path.join(_working_folder(), path))


def write_line(descriptor: int, line: str) -> None:
    """Not buffered, so that a kill loses as little as it can."""
    data = f"{line}\n".encode()
    while data:
        data = data[os.write(descriptor, data) :]


class Records:
    """Those of one output folder, under one command and its result-changing options."""

    def __init__(self, folder: str, command: str, options: Mapping[str, Any]) -> None:
        self._folder = folder
        self._heading = json.dumps({"version": VERSION, "command": command, "options": options}, sort_keys=True)
        self._path = os.path.join(folder, f"{_PREFIX}-{os.urandom(8).hex()}.jsonl")
        self._descriptor: int | None = None

    def vouch_for(self, output: str, name: str, inputs: Sequence[str]) -> bool:
        """Whether `output`, which is `name` within the folder, was made from these inputs as they are now."""
        if not self._lines or (made := stamp_of(output, name)) is None:
            return False
        return self._lines.get(_line(made, input_stamps(inputs))) is not None

    def show_made(self, output: str, name: str) -> bool:
        """Whether it is as some run left it, from whatever inputs and options."""
        return bool(self._outputs) and self._outputs.get(json.dumps(stamp_of(output, name))) is not None

    def add(self, output: Stamp, inputs: list[Stamp]) -> None:
        line = _line(output, inputs)
        if self._descriptor is None:
            self._descriptor = create_held(self._path)
            line = f"{self._heading}\n{line}"
        write_line(self._descriptor, line)

    def close(self, keeps: bool) -> None:
        """Also removes earlier runs' files in which every output has since been replaced or deleted."""
        if self._descriptor is not None and not keeps:
            with contextlib.suppress(OSError):
                os.unlink(self._path)
        for path in files_named(self._folder, _PREFIX):
            if path != self._path:
                remove_unless_held(path, self._is_outdated)

    @functools.cached_property
    def _lines(self) -> Index:
        files = map(_whole_lines, files_named(self._folder, _PREFIX))
        ours = (lines for lines in files if _parsed(next(lines, "")) == json.loads(self._heading))
        return Index(itertools.chain.from_iterable(ours))

    @functools.cached_property
    def _outputs(self) -> Index:
        return Index(json.dumps(stamp) for path in files_named(self._folder, _PREFIX) for stamp in _outputs_in(path))

    def _is_outdated(self, path: str) -> bool:
        if _parsed(next(_whole_lines(path), "")).get("version", VERSION) != VERSION:
            return False  # a later release's
        return all(stamp_of(os.path.join(self._folder, stamp[0]), stamp[0]) != stamp for stamp in _outputs_in(path))


def _outputs_in(path: str) -> Iterator[Stamp]:
    lines = _whole_lines(path)
    for line in lines if _parsed(next(lines, "")).get("version") == VERSION else ():
        match _parsed(line).get("output"):
            case [str(name), int(size), int(time)]:
                yield name, size, time


def _line(output: Stamp, inputs: Sequence[Stamp | None]) -> str:
    return json.dumps({"output": output, "inputs": inputs})


def _whole_lines(path: str) -> Iterator[str]:
    with contextlib.suppress(OSError), open(path, encoding="ascii", errors="replace") as file:
        yield from (line[:-1] for line in file if line.endswith("\n"))


def _parsed(line: str) -> dict[str, Any]:
    try:
        value = json.loads(line)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
