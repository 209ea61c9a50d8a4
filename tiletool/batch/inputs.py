"""What every operation does with an input before it reads a sample."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple, TypeVar

from tiletool.errors import InputError
from tiletool.formats import calibration, exif
from tiletool.formats.description import Description, Source, Warn
from tiletool.formats.opening import Opened, blaming_tensor
from tiletool.formats.orientation import ORIENTATIONS, Orientation
from tiletool.formats.registry import Format

T = TypeVar("T")


class InputOptions(NamedTuple):
    """How to see an input."""

    tensors: tuple[str, ...] = ()  # patterns of names
    axes: str | None = None
    nodata: float | Literal["tag"] | None = "tag"
    orients: bool = True
    max_pixels: int = 1_000_000_000

    def orientation_of(self, description: Description) -> Orientation:
        return ORIENTATIONS[exif.orientation_of(description.metadata.exif) if self.turns(description) else 1]

    def turns(self, description: Description) -> bool:
        """Whether its orientation is applied. A map's is not, since its georeferencing counts the stored rows."""
        return self.orients and "y" in description.axes and "x" in description.axes and not description.metadata.geo

    def check_pixels(self, source: Source) -> None:
        """Refuse what would have to be decoded whole, and is too large for that."""
        description = source.description
        height, width = source.stream.segment if source.stream else map(description.length, "yx")
        if not source.stream and not height * width:
            raise InputError(f"the header gives a size of {width}x{height}.")
        frames = 1 if source.stream else math.prod(description.shape) // (description.channels * height * width)
        if (pixels := frames * width * height) > self.max_pixels:
            what = f"{'a strip or tile of ' if source.stream else ''}{width}x{height}"
            raise InputError(
                f"{what}{f' in {frames:,} frames' if frames > 1 else ''} is {pixels:,} pixels, "
                f"over the limit of {self.max_pixels:,}. Raise --max-pixels."
            )


def check_has_tensors(file: Opened) -> None:
    if not file.tensors:
        raise InputError("the file holds no tensors.")


def for_each_tensor(
    file: Opened, options: InputOptions, plan: Callable[[str | None, Source], T], warn: Warn, fail: Warn | None = None
) -> Iterator[T]:
    """With `fail`, a bad tensor is told to it and left out."""
    for name, read in file.tensors.items():
        with told_to(fail), blaming_tensor(name):
            yield plan(name, read() if options.axes is None else _renamed(read(), options.axes, file.format, warn))


@contextlib.contextmanager
def told_to(fail: Warn | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if fail is None:
            raise
        fail(str(error))


def _renamed(source: Source, axes: str, origin: Format, warn: Warn) -> Source:
    stored = source.description
    if len(axes) != len(stored.shape):
        raise InputError(f"--axes {axes} names {len(axes)} axes, and the shape is {stored.shape}. Name each one.")
    color = stored.color
    if origin.holds_bare_arrays:
        from tiletool.formats.npy import color_of

        color = color_of(stored.shape, axes)
    elif source.stream is None and axes != stored.axes:
        raise InputError(f"a picture's axes are {stored.axes}, and cannot be renamed. Leave --axes out.")
    elif stored.axes.endswith("c") != axes.endswith("c"):
        if stored.alpha != "none" or color not in ("gray", "rgb"):
            raise InputError(f"the axes are {stored.axes}, and this file's colour needs c as it is. Keep that name.")
        color = "gray"
    metadata = calibration.renamed(stored.metadata, dict(zip(stored.axes, axes, strict=True)), warn)
    return replace(source, description=replace(stored, axes=axes, color=color, metadata=metadata))
