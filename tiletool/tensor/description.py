"""What a file holds, in terms that are the same for every format."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tiletool.tensor.sampling import Alpha
from tiletool.tensor.units import Spacing

if TYPE_CHECKING:
    from tiletool.tensor.georeference import Georeference

Color = Literal["gray", "rgb", "cmyk", "lab", "palette"]

UNNAMED_AXIS = "?"
STATED_OFFSET = b"translation"  # the key of an `Extra` which says that `origin` is the file's own
_MOST_GUESSED_CHANNELS = 4
METRES_PER_INCH = 0.0254
COLOR_CHANNELS: dict[Color, int] = {"gray": 1, "rgb": 3, "cmyk": 4, "lab": 3, "palette": 1}


class Extra(NamedTuple):
    """Metadata that only its own format can store, such as a JPEG comment or a PNG gamma chunk."""

    format: str
    key: bytes
    content: bytes
    label: str | None  # what to call it when it is lost; None if it only states what readers assume anyway


class Timing(NamedTuple):
    durations: tuple[Fraction, ...]  # of each frame, in seconds
    plays: int  # how often the frames are shown in all; 0 is for ever


class Scanner(NamedTuple):
    """Where a NIfTI's grid lies."""

    header: bytes
    directions: Mapping[str, tuple[float, ...]]  # of each axis, as a unit vector
    starts: Mapping[str, float]  # how far along that its first sample lies


class Metadata(NamedTuple):
    """What travels beside the samples. Empty bytes mean that there is none."""

    icc: bytes = b""
    exif: bytes = b""  # a TIFF structure, without JPEG's "Exif" prefix
    xmp: bytes = b""
    iptc: bytes = b""
    dpi: tuple[float, float] | None = None  # x, y
    nodata: float | None = None
    spacing: Mapping[str, Spacing] = {}  # by the axis's name
    origin: Mapping[str, Fraction] = {}  # the first sample's centre, in the spacing's unit
    channels: tuple[Mapping[str, str], ...] = ()  # each one's attributes, under OME's names
    geo: "Georeference | None" = None
    gdal: tuple[str, ...] = ()  # GDAL's <Item> elements
    imagej: Mapping[str, Any] = {}  # settings, other than layout and calibration
    ome: Mapping[str, str] = {}  # the image's name, date and description
    extras: tuple[Extra, ...] = ()
    timing: Timing | None = None
    scanner: Scanner | None = None  # on whose grid `spacing` and `origin` are measured


class Storage(NamedTuple):
    """How the input was stored, which an output of the same format repeats."""

    flavor: Literal["plain", "imagej", "ome"] = "plain"
    compression: Literal["none", "lossless", "lossy"] = "none"
    bigtiff: bool = False
    bits: int = 8  # of an AVIF's samples
    has_binary_alpha: bool = False  # as a GIF's is
    clear_color: tuple[int, ...] = ()  # a PNG's transparent colour, from which its alpha is made, or its one such index
    is_mask: bool = False  # whether it is not a picture of its own, but says which samples of the one before are valid
    unnamed_axis: str = "Q"  # tifffile's name for it: "C" for channels that each have colour samples
    has_labels: bool = False  # whether the file says that its values name classes
    chunk: tuple[int, ...] = ()
    levels: tuple[tuple[int, ...], ...] = ()  # the shapes of the reduced ones


class Description(NamedTuple):
    """An array and its meaning. Channels come last: the colour's own, then further bands and alpha."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    axes: str  # one letter an axis
    color: Color = "gray"
    alpha: Alpha = "none"
    palette: NDArray[np.uint16] | None = None  # rows of RGB or RGBA
    metadata: Metadata = Metadata()
    storage: Storage = Storage()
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

    @property
    def holds_labels(self) -> bool:
        """Whether a mean of its samples would mean nothing."""
        return self.storage.has_labels or self.color == "palette" or self.dtype.kind == "b"

    @property
    def clear_index(self) -> int | None:
        """The palette's first entry that is wholly transparent."""
        opacities = [] if self.palette is None else self.palette[:, 3:].ravel().tolist()
        return opacities.index(0) if 0 in opacities else None

    def with_metadata(self, **changes: Any) -> Self:
        return self._replace(metadata=self.metadata._replace(**changes))

    def length(self, axis: str) -> int:
        """The size of a named axis, or 1 if there is no such axis."""
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1


def default_axes(shape: tuple[int, ...]) -> str:
    """Names for the axes of an array that has none."""
    names = "zyxc" if len(shape) >= 3 and shape[-1] <= _MOST_GUESSED_CHANNELS else "zyx"
    return names[-len(shape) :].rjust(len(shape), UNNAMED_AXIS) if shape else ""


def color_of(shape: tuple[int, ...], axes: str) -> Color:
    """What a bare array shows as a picture."""
    return "rgb" if axes.endswith("yxc") and 3 <= shape[-1] <= _MOST_GUESSED_CHANNELS else "gray"


def bare_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Description:
    axes = default_axes(shape)
    return Description(shape, dtype, axes, color_of(shape, axes))
