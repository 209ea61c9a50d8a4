"""The files beside a raster that GDAL reads as part of it."""

import functools
import os
import time
from collections.abc import Iterator
from pathlib import Path

from tiletool.formats.registry import BY_EXTENSION

NOTES, MASK, OVERVIEWS = ".aux.xml", ".msk", ".ovr"
UNREAD = (".tab", ".rpb", ".rpc", "_rpc.txt")  # georeferencing that is only warned of
_LISTING_LIFE = 50  # times as long as it took to make
_RASTERS = [extension for extension, entry in BY_EXTENSION.items() if not entry.holds_bare_arrays]


def _world_endings(extension: str) -> tuple[str, ...]:
    """In the order in which GDAL tries them."""
    extension = extension.rpartition(".")[2]
    return f".{extension[0]}{extension[-1]}w", f".{extension}w", ".wld"


ENDINGS = (NOTES, MASK, OVERVIEWS, *UNREAD, *{ending for extension in _RASTERS for ending in _world_endings(extension)})


def sidecars_of(path: str) -> tuple[str, ...]:
    """Those that there are of its notes, its mask and its world files."""
    stem, extension = os.path.splitext(path)  # noqa: PTH122
    if (extension := extension[1:].lower()) not in _RASTERS or _has_none_beside(path):
        return ()
    notes = [name for name in _in_any_case(path, NOTES) if name == path + NOTES]
    return *notes, *_in_any_case(path, MASK), *_in_any_case(stem, *_world_endings(extension), *UNREAD)


def stale_sidecars(output: str) -> list[str]:
    """What GDAL would wrongly apply to a new file of this name, and no other file needs."""
    if _has_none_beside(output):
        return []
    found = [name for name in sidecars_of(output) if not name.lower().endswith(UNREAD)]
    return [
        name for name in (*found, *_in_any_case(output, OVERVIEWS, MASK + OVERVIEWS)) if not is_shared(name, output)
    ]


def is_shared(sidecar: str, output: str) -> bool:
    """Whether it may belong to another file than `output`. GDAL reads many formats, so any may be a raster."""
    ending = "." + sidecar.rpartition(".")[2].lower()
    if ending in (MASK, OVERVIEWS):  # which name their raster in full
        return not sidecar.startswith(output) and Path(sidecar.rpartition(".")[0]).exists()
    others = (path.lower() for path in _namesakes(sidecar) if path != output)
    return any(ending in _world_endings(path) for path in others if not path.endswith((*ENDINGS, ".prj", ".")))


def _has_none_beside(path: str) -> bool:
    """As in most folders, whose files then cost nothing more."""
    try:
        return not _listing_of(path[: path.rfind(os.sep) + 1]).current()
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _in_any_case(start: str, *endings: str) -> Iterator[str]:
    for wanted in (start + ending for ending in endings):
        found = [path for path in _namesakes(wanted) if path.lower() == wanted.lower()]
        yield from sorted(found, key=lambda path: (not path.startswith(start), path != wanted, path))


def _namesakes(path: str) -> list[str]:
    """The files that share a sidecar's stem, in any case, itself among them."""
    folder, slash, name = path.rpartition(os.sep)
    try:
        names = _listing_of(folder + slash).current().get(_stem(name), [])
    except OSError:  # A folder may allow its files to be opened, and not to be listed.
        names = [name]
    return list(filter(os.path.isfile, (folder + slash + each for each in names)))


def _stem(name: str) -> str:
    return name.rpartition(".")[0].lower()


class _Listing:
    """A folder's names by their stems, where a sidecar has that stem. Renewing it takes a fixed share of a run."""

    def __init__(self, folder: str) -> None:
        self._folder, self._expiry = Path(folder), 0.0
        self._names: dict[str, list[str]] = {}

    def current(self) -> dict[str, list[str]]:
        if (start := time.monotonic()) > self._expiry:
            with os.scandir(self._folder) as entries:
                names: dict[str, list[str]] = {_stem(e.name): [] for e in entries if e.name.lower().endswith(ENDINGS)}
            for name in os.listdir(self._folder) if names else ():  # noqa: PTH208
                names.get(_stem(name), []).append(name)
            self._names, self._expiry = names, start + _LISTING_LIFE * (time.monotonic() - start)
        return self._names


_listing_of = functools.lru_cache(maxsize=4096)(_Listing)
