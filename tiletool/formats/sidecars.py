"""The files beside a raster that GDAL reads as part of it."""

import os
from collections.abc import Iterator

from tiletool.formats.registry import BY_EXTENSION

NOTES, MASK, OVERVIEWS = ".aux.xml", ".msk", ".ovr"
_RASTERS = [extension for extension, entry in BY_EXTENSION.items() if not entry.holds_bare_arrays]


def _world_endings(extension: str) -> tuple[str, ...]:
    """In the order in which GDAL tries them."""
    extension = extension.rpartition(".")[2]
    return f".{extension[0]}{extension[-1]}w", f".{extension}w", ".wld"


ENDINGS = (NOTES, MASK, *{ending for extension in _RASTERS for ending in _world_endings(extension)})


def sidecars_of(path: str) -> tuple[str, ...]:
    """Those that there are of its notes, its mask and its world files."""
    stem, extension = os.path.splitext(path)  # noqa: PTH122
    if (extension := extension[1:].lower()) not in _RASTERS:
        return ()
    names = [path + NOTES, *_cases(path, MASK), *_cases(stem, *_world_endings(extension))]
    return tuple(filter(os.path.isfile, names))


def stale_sidecars(output: str) -> list[str]:
    """What GDAL would wrongly apply to a new file of this name. A world file may also serve another file, and stays."""
    stem, extension = os.path.splitext(output)  # noqa: PTH122
    found = [*sidecars_of(output), *filter(os.path.isfile, [output + OVERVIEWS, output + MASK + OVERVIEWS])]
    others = _cases(stem, *(f".{other}" for other in _RASTERS if "." not in other)) if found else ()
    used = {
        name for other in filter(os.path.isfile, others) if other != stem + extension for name in sidecars_of(other)
    }
    return [name for name in found if name not in used]


def _cases(start: str, *endings: str) -> Iterator[str]:
    return (start + each for ending in endings for each in (ending, ending.upper()))


def is_tiff(path: str) -> bool:
    return path.lower().endswith((".tif", ".tiff"))
