"""What a file holds, in terms that are the same for every format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from tiletool.errors import InputError
from tiletool.ops.sampling import Alpha

Samples = NDArray[Any]
Warn = Callable[[str], None]
Color = Literal["gray", "rgb", "cmyk", "lab", "palette"]

UNNAMED_AXIS = "?"
COLOR_CHANNELS: dict[Color, int] = {"gray": 1, "rgb": 3, "cmyk": 4, "lab": 3, "palette": 1}


@dataclass(frozen=True)
class Extra:
    """Metadata that only its own format can store, such as a JPEG comment or a PNG gamma chunk."""

    format: str
    key: bytes
    content: bytes
    label: str | None  # what to call it when it is lost; None if it only states what readers assume anyway


@dataclass(frozen=True)
class Metadata:
    """What travels beside the samples. Empty bytes mean that there is none."""

    icc: bytes = b""
    exif: bytes = b""  # a TIFF structure, without JPEG's "Exif" prefix
    xmp: bytes = b""
    iptc: bytes = b""
    dpi: tuple[float, float] | None = None  # x, y
    nodata: float | None = None
    extras: tuple[Extra, ...] = ()


@dataclass(frozen=True)
class Storage:
    """How the input was stored, which an output of the same format repeats."""

    flavor: Literal["plain", "imagej", "ome"] = "plain"
    compression: Literal["none", "lossless", "lossy"] = "none"
    bigtiff: bool = False


@dataclass(frozen=True)
class Description:
    """An array and its meaning. Channels come last: the colour's own, then further bands, then alpha."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    axes: str  # one letter an axis
    color: Color = "gray"
    alpha: Alpha = "none"
    palette: NDArray[np.uint16] | None = None  # rows of RGB or RGBA
    metadata: Metadata = field(default_factory=Metadata)
    storage: Storage = field(default_factory=Storage)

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
    def channels(self) -> int:
        return self.shape[-1] if self.axes.endswith("c") else 1

    @property
    def extra_bands(self) -> int:
        """How many channels are neither colour nor alpha."""
        return self.channels - COLOR_CHANNELS[self.color] - (self.alpha != "none")

    def length(self, axis: str) -> int:
        """The size of a named axis, or 1 if there is no such axis."""
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1


@dataclass(frozen=True)
class Source:
    """An open input whose header has been read, and whose samples have not.

    `decode(shrink)` gives the samples, with `y` and `x` divided by `shrink` and rounded up. `shrink` is a power of
    two, at most `max_shrink`.
    """

    description: Description
    decode: Callable[[int], Samples]
    max_shrink: int = 1
    is_mapped: bool = False  # the samples stay in the file, so decoding takes no memory


@dataclass(frozen=True)
class Encoding:
    """Choices that are left to a writer."""

    quality: int
    lossless: bool  # for a format that has both kinds of coding
    forces_ome: bool


def truncated(size: int, place: str = "the picture") -> InputError:
    return InputError(f"the file ends after {size:,} bytes, in the middle of {place}.")
