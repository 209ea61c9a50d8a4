"""The formats: how each is recognised, what it can hold, and which module codes it."""

import functools
import importlib.util
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, BinaryIO

from tiletool.errors import InputError

if TYPE_CHECKING:
    from tiletool.formats.encoding import Coding, Encoding
    from tiletool.tensor.boxes import Runs
    from tiletool.tensor.description import Description
    from tiletool.tensor.tensor import Tensor

_EVERYWHERE = frozenset({"icc", "exif", "xmp"})
_IMPORTING = threading.Lock()


@dataclass(frozen=True, eq=False)
class Format:
    """A file format. Its codec is imported on first use, so a run pays only for the formats that it meets."""

    name: str
    extensions: tuple[str, ...]  # the usual one first
    signature: bytes  # a regular expression for the first bytes
    reader: str
    writer: str | None  # None for a format that is only read
    colors: frozenset[str]
    metadata: frozenset[str]
    has_alpha: bool = True
    picture_types: tuple[str, ...] = ()  # empty for a format that holds any array
    max_side: int = 2**31 - 1
    has_names: bool = False  # whether it holds several tensors, each under a name
    is_forward: bool = False  # whether it is read and written without seeking
    has_series: bool = False  # whether it holds several arrays, which have only numbers
    usual_quality: int = (
        0  # if it is lossy; each looks like JPEG's, to a point of SSIMULACRA 2 in benchmarks/quality.py
    )
    # What writing a picture takes for each of its bytes: usually, and with alpha or lossless coding.
    encoder_bytes: tuple[int, int] = (3, 3)
    options: tuple[str, ...] = ("lossless",)  # of `Coding`, which it takes
    has_nodata: bool = False  # whether it can say that any value marks missing samples
    compressions: tuple[str, ...] = ()  # for --compress; a format that has any has tiles and levels too
    is_store: bool = False  # whether it is a folder
    extra: tuple[str, str] | None = None  # of this package, which it needs, and the module which that installs

    def __reduce__(self) -> tuple[Callable[[str], "Format"], tuple[str]]:
        """Formats are compared by identity, in any process."""
        return _with_extension, (self.extensions[0],)

    @property
    def holds_bare_arrays(self) -> bool:
        """Whether its content is numbers alone, with nothing to say that they are a picture."""
        return not self.metadata and not self.picture_types

    @property
    def marks_only_nan(self) -> bool:
        return not self.picture_types and not self.has_nodata

    def check_is_installed(self) -> None:
        if self.extra and not _is_installed(self.extra[1]):
            raise InputError(f"{self.name} needs {self.extra[1]}. Install it: pip install 'tiletool[{self.extra[0]}]'")

    def read(self, file: BinaryIO) -> "dict[str | None, Callable[[], Tensor]]":
        """For each tensor, by its name if it has one, a reader of its header. The file must stay open for both."""
        self.check_is_installed()
        codec = _codec(self.reader)
        if self.has_series:
            return dict(codec.read_series(file))
        return dict(codec.read_named(file)) if self.has_names else {None: lambda: codec.read(file)}

    def write(self, file: BinaryIO, runs: "Runs", description: "Description", encoding: "Encoding") -> None:
        """Write one array, whose description has been through `conversion.storable`. A picture is a single run."""
        content = next(iter(runs)) if self.picture_types else runs
        self._writer.write(file, content, description, encoding)

    def write_named(self, file: BinaryIO, tensors: "Iterable[tuple[str, Description, Runs]]") -> None:
        """Taking a tensor from `tensors` must cost little, since a writer may list them all before it reads a run."""
        self._writer.write_named(file, tensors)

    def write_series(self, file: BinaryIO, series: "Sequence[tuple[Description, Runs]]", encoding: "Encoding") -> None:
        self._writer.write_series(file, series, encoding)

    @property
    def _writer(self) -> ModuleType:
        assert self.writer is not None
        return _codec(self.writer)


JPEG = Format(
    name="JPEG",
    extensions=("jpg", "jpeg", "jpe", "jfif", "mpo"),
    signature=rb"\xff\xd8\xff",
    reader="pictures.jpeg",
    writer="pictures.jpeg",
    colors=frozenset({"gray", "rgb", "cmyk"}),
    metadata=_EVERYWHERE | {"iptc"},
    has_alpha=False,
    picture_types=("uint8",),
    max_side=65_500,
    usual_quality=90,
    options=("progressive",),
)
PNG = Format(
    name="PNG",
    extensions=("png",),
    signature=rb"\x89PNG\r\n\x1a\n",
    reader="pictures.png",
    writer="pictures.png",
    colors=frozenset({"gray", "rgb", "palette"}),
    metadata=_EVERYWHERE | {"timing"},
    picture_types=("uint8", "uint16", "bool"),
    max_side=1_000_000,  # libpng's limit
    options=("lossless", "progressive", "effort"),
)
WEBP = Format(
    name="WebP",
    extensions=("webp",),
    signature=rb"RIFF....WEBP",
    reader="pictures.webp",
    writer="pictures.webp",
    colors=frozenset({"gray", "rgb"}),
    metadata=_EVERYWHERE | {"timing"},
    picture_types=("uint8",),
    max_side=16_383,
    usual_quality=95,
    encoder_bytes=(3, 13),
    options=("lossless", "effort"),
)
AVIF = Format(
    name="AVIF",
    extensions=("avif",),
    signature=rb"\0\0..ftyp(?:avif|avis|mif1|msf1)",
    reader="pictures.avif",
    writer="pictures.avif",
    colors=WEBP.colors,
    metadata=WEBP.metadata,
    picture_types=("uint8",),
    max_side=16_384,  # libavif reads no more pixels than this square has
    usual_quality=85,
    encoder_bytes=(16, 16),
    options=WEBP.options,
)
HEIC = Format(
    name="HEIC",
    extensions=("heic", "heif", "hif"),
    signature=rb"\0\0..ftyp(?:hei[cxms]|hev[cxms]|mif1.{4}(?:.{4})*hei[cx])",
    reader="pictures.heic",
    writer=None,
    colors=WEBP.colors,
    metadata=_EVERYWHERE,
    picture_types=("uint8", "uint16"),
    extra=("heic", "pi_heif"),
)
GIF = Format(
    name="GIF",
    extensions=("gif",),
    signature=rb"GIF8[79]a",
    reader="pictures.gif",
    writer="pictures.gif_writer",
    colors=PNG.colors,
    metadata=frozenset({"icc", "xmp", "timing"}),
    picture_types=("uint8",),
    max_side=65_535,
    encoder_bytes=(12, 12),
    options=("progressive",),
)
BMP = Format(
    name="BMP",
    extensions=("bmp",),
    signature=rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0",  # ends with the size of a known header
    reader="pictures.bmp",
    writer="pictures.bmp",
    colors=PNG.colors,
    metadata=frozenset(),
    picture_types=("uint8", "bool"),
    max_side=32_767,  # so that its size in bytes fits the header's 32 bits
)
PPM = Format(
    name="PPM",
    extensions=("ppm",),
    signature=rb"P[36]\s+[#0-9]",
    reader="pictures.netpbm",
    writer="pictures.ppm",
    colors=WEBP.colors,
    metadata=frozenset(),
    has_alpha=False,
    picture_types=("uint8", "uint16"),
)
PGM = Format(
    name="PGM",
    extensions=("pgm",),
    signature=rb"P[25]\s+[#0-9]",
    reader="pictures.netpbm",
    writer="pictures.netpbm",
    colors=frozenset({"gray"}),
    metadata=frozenset(),
    has_alpha=False,
    picture_types=PPM.picture_types,
)
TIFF = Format(
    name="TIFF",
    extensions=("tif", "tiff", "ome.tif", "ome.tiff", "svs"),
    signature=rb"II[*+]\0|MM\0[*+]",
    reader="tiff.reader",
    writer="tiff.writer",
    colors=frozenset({"gray", "rgb", "cmyk", "palette"}),
    metadata=_EVERYWHERE | {"iptc", "spacing", "channels", "geo", "gdal", "imagej", "ome"},
    has_series=True,
    has_nodata=True,
    compressions=("none", "deflate", "zstd", "lzw", "jpeg"),
)
NPY = Format(
    name=".npy",
    extensions=("npy",),
    signature=rb"\x93NUMPY",
    reader="arrays.npy",
    writer="arrays.npy",
    colors=frozenset({"gray", "rgb", "cmyk", "palette"}),
    metadata=frozenset(),
    is_forward=True,
)
NPZ = Format(
    name=".npz",
    extensions=("npz",),
    signature=rb"PK\x03\x04|PK\x05\x06",
    reader="arrays.npz",
    writer="arrays.npz",
    colors=NPY.colors,
    metadata=frozenset(),
    has_names=True,
)
SAFETENSORS = Format(
    name=".safetensors",
    extensions=("safetensors",),
    signature=rb".{4}\0{4}\s*\{",
    reader="checkpoints.safetensors",
    writer="checkpoints.safetensors_writer",
    colors=NPY.colors,
    metadata=frozenset(),
    has_names=True,
)
GGUF = Format(
    name="GGUF",
    extensions=("gguf",),
    signature=rb"GGUF",
    reader="checkpoints.gguf",
    writer=None,
    colors=NPY.colors,
    metadata=frozenset(),
    has_names=True,
)

NIFTI = Format(
    name="NIfTI",
    extensions=("nii", "nii.gz"),
    # Gzip, or the size of the header.
    signature=rb"\x1f\x8b\x08|\x5c\x01\0\0|\0\0\x01\x5c|(?:\x1c\x02\0\0|\0\0\x02\x1c)n[+i]2",
    reader="nifti.reader",
    writer="nifti.writer",
    colors=NPY.colors,
    metadata=frozenset({"spacing", "gdal", "scanner"}),
    is_forward=True,
    extra=("nifti", "nibabel"),
)
HDF5 = Format(
    name="HDF5",
    extensions=("h5", "hdf5"),
    signature=rb"\x89HDF\r\n\x1a\n",
    reader="arrays.hdf5",
    writer=None,
    colors=NPY.colors,
    metadata=frozenset(),
    has_names=True,
    extra=("hdf5", "h5py"),
)
ZARR = Format(
    name="Zarr",
    extensions=("zarr", "ome.zarr"),
    signature=rb"(?!)",
    reader="zarr.reader",
    writer="zarr.writer",
    colors=NPY.colors,
    metadata=frozenset({"spacing", "channels", "gdal", "ome"}),
    has_names=True,
    has_nodata=True,
    compressions=TIFF.compressions[:3],
    is_store=True,
    extra=("zarr", "tensorstore"),
)
# A HEIC may start as an AVIF does, and the length that starts a .safetensors may look like the start of a NIfTI.
FORMATS = (JPEG, PNG, WEBP, HEIC, AVIF, GIF, BMP, PPM, PGM, TIFF, NPY, NPZ, GGUF, SAFETENSORS, NIFTI, HDF5, ZARR)
FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, GIF, BMP, PPM, PGM, TIFF, Zarr, NIfTI, HDF5, NumPy, .safetensors or GGUF"
STORE_MARKS = ("zarr.json", ".zarray", ".zgroup")
SIGNATURE_SIZE = 32
GAIN_MAP = "Ultra HDR"  # as the format of the `Extra` that holds a coded one, so that no writer takes it as it is
STANDARD_STREAM = "-"  # as a path, standard input or output
BY_EXTENSION = {extension: entry for entry in FORMATS for extension in entry.extensions}
# For the extensions that are only read.
WRITTEN_AS = {"gguf": "safetensors", "svs": "tif", "h5": "npz", "hdf5": "npz", **dict.fromkeys(HEIC.extensions, "jpg")}
_SIGNATURES = re.compile(b"|".join(b"(%b)" % entry.signature for entry in FORMATS), re.DOTALL)


def _with_extension(extension: str) -> Format:
    return BY_EXTENSION[extension]


def extension_of(name: str) -> str:
    """A file name's extension in lower case, without the dot. `ome.tif` and the like count as one."""
    lowered = name.lower()
    if lowered.endswith((".ome.tif", ".ome.tiff", ".ome.zarr", ".nii.gz")):
        return ".".join(lowered.split(".")[-2:])
    last = lowered.rstrip("/").rpartition("/")[2]  # A `Path` would take ten times as long, for each of a batch's files.
    stem, _, extension = last.rpartition(".")
    return extension if stem else ""


def check_coding(target: Format, coding: "Coding", error: type[ValueError]) -> None:
    asked = {"lossless": coding.lossless, "progressive": coding.progressive, "effort": coding.effort is not None}
    for option in (option for option, is_asked in asked.items() if is_asked and option not in target.options):
        others = [each.extensions[0] for each in (JPEG, PNG, WEBP, AVIF, GIF) if option in each.options]
        raise error(f"{target.name} has no --{option}. Leave it out, or use --format {', '.join(others)}.")


def is_store(folder: str) -> bool:
    return any(Path(folder, mark).is_file() for mark in STORE_MARKS)


def identify(start: bytes) -> Format:
    """The format of a file that starts with these bytes."""
    if not start:
        raise InputError("the file is empty.")
    match = _SIGNATURES.match(start)
    if match is None or match.lastindex is None:
        raise InputError(f"the content is not {FORMAT_NAMES}.")
    return FORMATS[match.lastindex - 1]


@functools.cache
def _is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


@functools.cache
def _codec(name: str) -> ModuleType:
    # Two threads that import overlapping packages at once can each see the other's half-loaded module.
    with _IMPORTING:
        return importlib.import_module(f"tiletool.formats.{name}")
