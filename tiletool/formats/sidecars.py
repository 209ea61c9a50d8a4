"""The files beside a raster that GDAL reads as part of it."""

import contextlib
import functools
import itertools
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from tiletool.formats.registry import BY_EXTENSION, JPEG, TIFF

NOTES, MASK, OVERVIEWS, MAPINFO = ".aux.xml", ".msk", ".ovr", ".tab"
CAMERAS = (".rpb", "_rpc.txt", ".rpc")  # RPCs, in the order in which GDAL tries them
_MAPINFO_HEADER = 1 << 16  # bytes
_LISTING_LIFE = 50  # times as long as it took to make
_RASTERS = [extension for extension, entry in BY_EXTENSION.items() if entry.picture_types or entry is TIFF]


def _world_endings(extension: str) -> tuple[str, ...]:
    """In the order in which GDAL tries them."""
    extension = extension.rpartition(".")[2]
    return f".{extension[0]}{extension[-1]}w", f".{extension}w", ".wld"


ENDINGS = (NOTES, MASK, OVERVIEWS, MAPINFO, *CAMERAS, *{end for each in _RASTERS for end in _world_endings(each)})


def sidecars_of(path: str) -> tuple[str, ...]:
    """Those that there are of its notes, its mask and its georeferencing. Of each kind, GDAL takes the first."""
    stem, extension = os.path.splitext(path)  # noqa: PTH122
    if (extension := extension[1:].lower()) not in _RASTERS or _has_none_beside(path):
        return ()
    notes = [name for name in _in_any_case(path, NOTES) if name == path + NOTES]
    worlds = _world_endings(extension)
    endings = {TIFF: (*CAMERAS, MAPINFO, *worlds), JPEG: (*worlds, MAPINFO)}.get(BY_EXTENSION[extension], worlds)
    return *notes, *_in_any_case(path, MASK), *itertools.filterfalse(_is_plain_table, _in_any_case(stem, *endings))


def _is_plain_table(path: str) -> bool:
    """Tab-separated text and MapInfo's vector layers have the same ending as its georeferencing of a raster."""
    if not path.lower().endswith(MAPINFO):
        return False
    with contextlib.suppress(OSError), Path(path).open("rb") as file:
        return not re.search(rb'(?im)^\s*Type\s+"?RASTER\b', file.read(_MAPINFO_HEADER))
    return False


def stale_sidecars(output: str) -> list[str]:
    """What GDAL would wrongly apply to a new file of this name, and no other file needs."""
    if _has_none_beside(output):
        return []
    found = (*sidecars_of(output), *_in_any_case(output, OVERVIEWS, MASK + OVERVIEWS))
    return [name for name in found if not is_shared(name, output)]


def is_shared(sidecar: str, output: str) -> bool:
    """Whether it may belong to another file than `output`. GDAL reads many formats, so any may be a raster."""
    if sidecar.lower().endswith((MAPINFO, *CAMERAS)):  # which come with a scene, and may be all that places it
        return True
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
