"""The formats: how each is recognised, what it can hold, and which module codes it."""

import functools
import importlib
import re
import threading
from dataclasses import dataclass
from pathlib import PurePath
from types import ModuleType
from typing import TYPE_CHECKING, BinaryIO

from tiletool.errors import InputError

if TYPE_CHECKING:
    from tiletool.formats.description import Description, Encoding, Samples, Source, Warn

_EVERYWHERE = frozenset({"icc", "exif", "xmp"})
_IMPORTING = threading.Lock()


@dataclass(frozen=True, eq=False)
class Format:
    """A file format. Its codec is imported on first use, so a run pays only for the formats that it meets."""

    name: str
    extensions: tuple[str, ...]  # the usual one first
    signature: bytes  # a regular expression for the first bytes
    reader: str
    writer: str
    colors: frozenset[str]
    metadata: frozenset[str]
    has_alpha: bool = True
    picture_types: tuple[str, ...] = ()  # empty for a format that holds any array
    max_side: int = 2**31 - 1

    def read(self, file: BinaryIO, warn: "Warn") -> "Source":
        """Read the header. The file must stay open until the samples have been decoded."""
        source: Source = _codec(self.reader).read(file, warn)
        return source

    def write(
        self, file: BinaryIO, samples: "Samples", description: "Description", encoding: "Encoding", warn: "Warn"
    ) -> None:
        """Write C-contiguous samples, whose description has been through `conversion.storable`."""
        _codec(self.writer).write(file, samples, description, encoding, warn)


JPEG = Format(
    name="JPEG",
    extensions=("jpg", "jpeg", "jpe", "jfif", "mpo"),
    signature=rb"\xff\xd8\xff",
    reader="jpeg",
    writer="jpeg",
    colors=frozenset({"gray", "rgb", "cmyk"}),
    metadata=_EVERYWHERE | {"iptc"},
    has_alpha=False,
    picture_types=("uint8",),
    max_side=65_500,
)
PNG = Format(
    name="PNG",
    extensions=("png",),
    signature=rb"\x89PNG\r\n\x1a\n",
    reader="png",
    writer="png",
    colors=frozenset({"gray", "rgb", "palette"}),
    metadata=_EVERYWHERE,
    picture_types=("uint8", "uint16", "bool"),
    max_side=1_000_000,  # libpng's limit
)
WEBP = Format(
    name="WebP",
    extensions=("webp",),
    signature=rb"RIFF....WEBP",
    reader="webp",
    writer="webp",
    colors=frozenset({"gray", "rgb"}),
    metadata=_EVERYWHERE,
    picture_types=("uint8",),
    max_side=16_383,
)
TIFF = Format(
    name="TIFF",
    extensions=("tif", "tiff", "ome.tif", "ome.tiff"),
    signature=rb"II[*+]\0|MM\0[*+]",
    reader="tiff_reader",
    writer="tiff_writer",
    colors=frozenset({"gray", "rgb", "cmyk", "palette"}),
    metadata=_EVERYWHERE | {"iptc", "nodata"},
)
NPY = Format(
    name=".npy",
    extensions=("npy",),
    signature=rb"\x93NUMPY",
    reader="npy",
    writer="npy",
    colors=frozenset({"gray", "rgb", "cmyk", "palette"}),
    metadata=frozenset(),
)

FORMATS = (JPEG, PNG, WEBP, TIFF, NPY)
FORMAT_NAMES = "JPEG, PNG, WebP, TIFF or .npy"
BY_EXTENSION = {extension: entry for entry in FORMATS for extension in entry.extensions}
_SIGNATURES = re.compile(b"|".join(b"(%b)" % entry.signature for entry in FORMATS), re.DOTALL)


def extension_of(name: str) -> str:
    """A file name's extension in lower case, without the dot. `ome.tif` counts as one."""
    lowered = name.lower()
    if lowered.endswith((".ome.tif", ".ome.tiff")):
        return lowered[lowered.rindex(".ome.") + 1 :]
    return PurePath(lowered).suffix[1:]


def identify(file: BinaryIO) -> Format:
    """The format of an open file, by its content."""
    start = file.read(16)
    file.seek(0)
    if not start:
        raise InputError("the file is empty.")
    match = _SIGNATURES.match(start)
    if match is None or match.lastindex is None:
        raise InputError(f"the content is not {FORMAT_NAMES}.")
    return FORMATS[match.lastindex - 1]


@functools.cache
def _codec(name: str) -> ModuleType:
    # Two threads that import overlapping packages at once can each see the other's half-loaded module.
    with _IMPORTING:
        return importlib.import_module(f"tiletool.formats.{name}")
