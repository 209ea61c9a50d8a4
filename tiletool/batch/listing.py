"""The list that `--files-from` names, and where each of its paths goes in an output folder."""

import codecs
import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator

from tiletool.batch.tables import Spool
from tiletool.errors import UsageError
from tiletool.formats.registry import STANDARD_STREAM

_CHUNK = 1 << 16  # longer than any path, so the first chunk has a NUL if the list is separated by them
# UTF-16's NULs would make a path of each `/` and `.`. It shows by its mark, by a line end as a whole name, or by `/` or
# `.` as one beside another name of one byte.
_UTF_16 = re.compile(rb"^\xff\xfe|^\xfe\xff|\0[\r\n](\0|\Z)|(^|\0)([./]\0+[^\0]|[^\0]\0+[./])(\0|\Z)")


def listed_paths(name: str, output_folder: str | None, skipped: Counter[str]) -> Iterator[tuple[str, str]]:
    """Each path with its place in an output folder. Those inside that folder are left out, unless all of them are."""
    paths = Spool(os.fsdecode(line) for line in _read(name) if line.strip())
    is_output = _inside(output_folder)
    if output_folder is not None and 0 < (outputs := sum(map(is_output, paths))) < len(paths):
        skipped["in the output folder"] += outputs
        paths = Spool(itertools.filterfalse(is_output, paths))
    # A path that climbs out of the working folder would climb out of the output folder, so it counts as absolute.
    folders = (os.path.dirname(os.path.abspath(path)) for path in paths if _is_elsewhere(path))
    common = None
    for folder, _ in itertools.groupby(folders):
        common = os.path.commonpath([common or folder, folder])
    for path in paths:
        if common is not None and _is_elsewhere(path):
            yield path, os.path.abspath(path)[len(common) :].lstrip(os.sep)
        else:
            yield os.curdir + os.sep + path if path == STANDARD_STREAM else path, os.path.normpath(path)


def _read(name: str) -> Iterator[bytes]:
    """A file's name is bytes, which need not be text in any encoding."""
    try:
        with open(0 if name == STANDARD_STREAM else name, "rb", closefd=name != STANDARD_STREAM) as file:
            chunk, unfinished = file.read(_CHUNK).removeprefix(codecs.BOM_UTF8), b""
            if _UTF_16.search(chunk):
                raise UsageError(f"--files-from {name}: the list is UTF-16. Save it as UTF-8.")
            separator = re.compile(b"\0" if b"\0" in chunk else b"[\r\n\0]")
            while chunk:
                *paths, unfinished = separator.split(unfinished + chunk)
                yield from paths
                chunk = file.read(_CHUNK)
            yield unfinished
    except OSError as error:
        raise UsageError(f"--files-from {name}: cannot read the list: {error.strerror}.") from None


def _is_elsewhere(path: str) -> bool:
    return path.startswith(os.sep) or (os.pardir in path and os.path.normpath(path).split(os.sep)[0] == os.pardir)


def _inside(folder: str | None) -> Callable[[str], bool]:
    top = os.path.join(os.path.realpath(folder or os.curdir), "")

    @functools.lru_cache(maxsize=4096)
    def holds(parent: str) -> bool:
        return os.path.join(os.path.realpath(parent), "").startswith(top)

    return lambda path: holds(os.path.dirname(path))
