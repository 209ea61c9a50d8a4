"""What a file holds, in terms that are the same for every format."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from tiletool.errors import InputError
from tiletool.ops.sampling import Alpha
from tiletool.ops.stored import Stored, whole_box

if TYPE_CHECKING:
    from tiletool.formats.geotiff import Georeference

T = TypeVar("T")
Samples = NDArray[Any]
Runs = Iterable[Samples]  # C-contiguous arrays of any shape that, laid end to end, are a C-ordered array
Warn = Callable[[str], None]
Color = Literal["gray", "rgb", "cmyk", "lab", "palette"]

UNNAMED_AXIS = "?"
METRES_PER_INCH = 0.0254
COLOR_CHANNELS: dict[Color, int] = {"gray": 1, "rgb": 3, "cmyk": 4, "lab": 3, "palette": 1}


class Extra(NamedTuple):
    """Metadata that only its own format can store, such as a JPEG comment or a PNG gamma chunk."""

    format: str
    key: bytes
    content: bytes
    label: str | None  # what to call it when it is lost; None if it only states what readers assume anyway


class Spacing(NamedTuple):
    """The distance from one sample to the next."""

    size: Fraction
    unit: str  # as the file spells it; empty if it gives none


class Timing(NamedTuple):
    durations: tuple[Fraction, ...]  # of each frame, in seconds
    plays: int  # how often the frames are shown in all; 0 is for ever


@dataclass(frozen=True)
class Metadata:
    """What travels beside the samples. Empty bytes mean that there is none."""

    icc: bytes = b""
    exif: bytes = b""  # a TIFF structure, without JPEG's "Exif" prefix
    xmp: bytes = b""
    iptc: bytes = b""
    dpi: tuple[float, float] | None = None  # x, y
    nodata: float | None = None
    spacing: Mapping[str, Spacing] = field(default_factory=dict)  # by the axis's name
    channels: tuple[Mapping[str, str], ...] = ()  # each one's attributes, under OME's names
    geo: "Georeference | None" = None
    gdal: tuple[str, ...] = ()  # GDAL's <Item> elements
    imagej: Mapping[str, Any] = field(default_factory=dict)  # settings, other than layout and calibration
    ome: Mapping[str, str] = field(default_factory=dict)  # the image's name, date and description
    extras: tuple[Extra, ...] = ()
    timing: Timing | None = None


class Storage(NamedTuple):
    """How the input was stored, which an output of the same format repeats."""

    flavor: Literal["plain", "imagej", "ome"] = "plain"
    compression: Literal["none", "lossless", "lossy"] = "none"
    bigtiff: bool = False
    bits: int = 8  # of an AVIF's samples
    has_binary_alpha: bool = False  # as a GIF's is
    clear_color: tuple[int, ...] = ()  # a PNG's transparent colour, from which its alpha is made
    is_mask: bool = False  # whether it is not a picture of its own, but says which samples of the one before are valid
    unnamed_axis: str = "Q"  # tifffile's name for it: "C" for channels that each have colour samples


@dataclass(frozen=True)
class Description:
    """An array and its meaning. Channels come last: the colour's own, then further bands and alpha."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    axes: str  # one letter an axis
    color: Color = "gray"
    alpha: Alpha = "none"
    palette: NDArray[np.uint16] | None = None  # rows of RGB or RGBA
    metadata: Metadata = field(default_factory=Metadata)
    storage: Storage = field(default_factory=Storage)
    alpha_band: int = -1  # counted from the end
    white: int | None = None  # the sample at full scale, where that is less than the type's largest value
    is_inverted: bool = False  # whether grey counts down from white

    @classmethod
    def of_picture(
        cls,
        size: tuple[int, int],
        dtype: type,
        color: Color,
        has_alpha: bool,
        metadata: Metadata,
        storage: Storage,
        palette: NDArray[np.uint16] | None = None,
    ) -> Self:
        """A still picture of this (height, width). With one channel it has no `c` axis."""
        channels = COLOR_CHANNELS[color] + has_alpha
        shape, axes = (size, "yx") if channels == 1 else ((*size, channels), "yxc")
        return cls(shape, np.dtype(dtype), axes, color, "straight" if has_alpha else "none", palette, metadata, storage)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def channels(self) -> int:
        return self.shape[-1] if self.axes.endswith("c") else 1

    @property
    def extra_bands(self) -> int:
        """How many channels are neither colour nor alpha."""
        return self.channels - COLOR_CHANNELS[self.color] - (self.alpha != "none")

    @property
    def holds_measurements(self) -> bool:
        """Whether the file says that the values themselves matter, and not only how they look."""
        metadata = self.metadata
        return bool(metadata.spacing or metadata.geo) or metadata.nodata is not None or self.storage.flavor != "plain"

    def length(self, axis: str) -> int:
        """The size of a named axis, or 1 if there is no such axis."""
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1


class Reading(NamedTuple):
    """What a reader may use, and what it must expect."""

    memory: int = 0  # bytes, for decoded segments that the next box may need too
    jobs: int = 1
    revisits: bool = False  # whether boxes may overlap


@dataclass(frozen=True)
class Stream:
    """A way to read samples a box at a time."""

    open: Callable[[Reading], Stored]
    order: tuple[int, ...]  # the stored axis behind each described one
    segment: tuple[int, int] = (0, 0)  # the height and width of what has to be decoded whole

    @property
    def is_in_stored_order(self) -> bool:
        return list(self.order) == sorted(self.order)

    def in_stored_order(self, values: Iterable[T]) -> tuple[T, ...]:
        """One value for each described axis, rearranged."""
        by_axis = dict(zip(self.order, values, strict=True))
        return tuple(by_axis[axis] for axis in range(len(by_axis)))

    def whole(self, jobs: int = 1) -> Samples:
        """Every sample, in the order of storage."""
        stored = self.open(Reading(jobs=jobs))
        samples = np.empty(stored.shape, stored.dtype)
        stored.read_into(whole_box(stored.shape), samples)
        return samples


@dataclass(frozen=True)
class Source:
    """An open input whose header has been read, and whose samples have not.

    `decode(shrink)` gives the samples, with `y` and `x` divided by `shrink` and rounded up. `shrink` is a power of
    two, at most `max_shrink`.
    """

    description: Description
    decode: Callable[[int], Samples]
    max_shrink: int = 1
    stream: Stream | None = None  # None for a picture that can only be decoded whole
    scheme: str | None = None  # how a quantized tensor is stored
    # Opens an array that is 0 where samples are missing. It has the same axes, or no `c` if all the bands share it.
    mask: "Callable[[], Source] | None" = None

    @classmethod
    def streamed(cls, description: Description, stream: Stream) -> Self:
        return cls(description, lambda _shrink: stream.whole().transpose(stream.order), stream=stream)


def is_about_metadata(warning: str) -> bool:
    """Whether it says only that an output would lack some metadata, which matters only where there is an output."""
    return warning.startswith("not kept")


def truncated(size: int, place: str = "the picture") -> InputError:
    return InputError(f"the file ends after {size:,} bytes, in the middle of {place}.")
