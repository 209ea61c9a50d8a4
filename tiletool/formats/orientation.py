"""The eight EXIF orientations, as views that copy nothing."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tiletool.errors import InputError
from tiletool.formats.description import Samples, Source, Stream
from tiletool.ops.stored import Box, Stored

T = TypeVar("T")


@dataclass(frozen=True)
class Orientation:
    """How stored samples are made upright: swap `y` and `x` or not, then reverse some of the resulting axes."""

    is_transposed: bool = False
    reversed_axes: str = ""

    def ordered(self, values: tuple[T, ...], axes: str) -> tuple[T, ...]:
        """One value per stored axis, in the order of the upright axes."""
        if not self.is_transposed:
            return values
        swapped = list(values)
        y, x = axes.index("y"), axes.index("x")
        swapped[y], swapped[x] = values[x], values[y]
        return tuple(swapped)

    def upright(self, samples: Samples, axes: str) -> Samples:
        if self.is_transposed:
            samples = samples.swapaxes(axes.index("y"), axes.index("x"))
        if self.reversed_axes:
            samples = samples[tuple(slice(None, None, -1 if axis in self.reversed_axes else 1) for axis in axes)]
        return samples

    def decoded(self, source: Source, shrink: int, shape: tuple[int, ...]) -> Samples:
        """Every sample, upright. `shape` is what the header has promised."""
        samples = self.upright(source.decode(shrink), source.description.axes)
        if samples.shape != shape:
            raise InputError(f"the file is damaged: its header gives {shape}, its data {samples.shape}.")
        return samples

    def upright_stream(self, stream: Stream, axes: str) -> Stream:
        order = self.ordered(stream.order, axes)
        mirrored = tuple(stored for stored, name in zip(order, axes, strict=True) if name in self.reversed_axes)
        if not mirrored:
            return replace(stream, order=order)
        return replace(stream, order=order, open=lambda reading: _Mirrored(stream.open(reading), mirrored))


class _Mirrored(NamedTuple):
    stored: Stored
    axes: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored.dtype

    def read_into(self, box: Box, out: Samples) -> None:
        opposite = [slice(size - part.stop, size - part.start) for part, size in zip(box, self.shape, strict=True)]
        self.stored.read_into(tuple(opposite[i] if i in self.axes else box[i] for i in range(len(box))), out)
        out[...] = np.flip(out, self.axes)


ORIENTATIONS = {
    1: Orientation(),
    2: Orientation(reversed_axes="x"),
    3: Orientation(reversed_axes="yx"),
    4: Orientation(reversed_axes="y"),
    5: Orientation(is_transposed=True),
    6: Orientation(is_transposed=True, reversed_axes="x"),
    7: Orientation(is_transposed=True, reversed_axes="yx"),
    8: Orientation(is_transposed=True, reversed_axes="y"),
}
