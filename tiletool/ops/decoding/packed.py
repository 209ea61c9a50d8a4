"""A quantized tensor in storage, and the pieces of it that are brought into memory, still packed."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from tile_engine import Expr, Placeholder, Scheme
from tiletool.errors import InputError
from tiletool.ops.decoding.packing import Packing, geometry_of
from tiletool.ops.decoding.position import GATHERED, SHARED, Pitch, kernel_type
from tiletool.ops.sample_types import DType
from tiletool.ops.stored import Box, Stored, read_box, read_flat, shape_of

FLOAT32: DType = np.dtype(np.float32)


class Part(NamedTuple):
    label: str  # What the user knows it as.
    stored: Stored


@dataclass(frozen=True)
class Piece:
    """A small quantized tensor of its own. Its arrays are in memory, or are placeholders."""

    packing: Packing
    shape: tuple[int, ...]
    arrays: Mapping[str, Any]
    phases: Mapping[str, int]

    def flattened(self) -> Self:
        """With one axis if it can be, so that a kernel has no row to work out and no row's end to meet."""
        if any(self.phases.values()) or not self.packing.is_flat(self.shape):
            return self
        arrays = {name: _raveled(array) for name, array in self.arrays.items()}
        return replace(self, shape=(math.prod(self.shape),), arrays=arrays)


@dataclass(frozen=True)
class Packed:
    """The parts follow the axes of `grid`. That is `shape`, or one axis if blocks run across the ends of rows."""

    packing: Packing
    parts: Mapping[str, Part]
    shape: tuple[int, ...]
    grid: tuple[int, ...]
    dtype: DType = FLOAT32

    @classmethod
    def of(
        cls,
        shape: Sequence[int],
        parts: Mapping[str, Part],
        describe: Callable[..., Scheme | Expr],
        *options: Hashable,
        is_flat: bool = False,
    ) -> Self:
        """Refuses parts of the wrong shape. The one that holds the values themselves is named "codes"."""
        packing = Packing(describe, options, tuple((name, part.stored.dtype) for name, part in parts.items()))
        packed = cls(packing, parts, tuple(shape), (math.prod(shape),) if is_flat else tuple(shape))
        pitches, sizes, _ = geometry_of(packing, len(packed.grid))
        for name, (label, stored) in parts.items():
            found = tuple(stored.shape)
            if name in sizes and math.prod(found) != sizes[name]:
                raise InputError(f"{label} has {math.prod(found):,} entries, and must have {sizes[name]:,}.")
            if name in pitches and found != (needed := _needed_shape(pitches[name], packed.grid, found)):
                raise InputError(f"{label} has the shape {found}, and a tensor of shape {packed.shape} needs {needed}.")
        return packed

    @property
    def granules(self) -> tuple[int, ...]:
        return geometry_of(self.packing, len(self.grid)).granules

    @property
    def is_flat(self) -> bool:
        return self.packing.is_flat(self.grid)

    def aligned(self, box: Box) -> Box:
        """The least box of the grid around this one at which the parts can be cut."""
        return tuple(map(_aligned, box, self.granules, self.grid))

    def piece(self, box: Box, reads: bool = True) -> Piece:
        """`box` is aligned. Unless it `reads`, the piece serves for a plan."""
        pitches = geometry_of(self.packing, len(self.grid)).pitches
        arrays = {}
        for name, (_, stored) in self.parts.items():
            if name in pitches:
                own = tuple(map(_words_under, box, pitches[name], stored.shape))
                arrays[name] = _for_kernels(read_box(stored, own)) if reads else _placeholder(stored, shape_of(own))
            else:
                arrays[name] = _whole(stored) if reads else _placeholder(stored, (math.prod(stored.shape),))
        return Piece(self.packing, shape_of(box), arrays, self._phases(box))

    def flat_piece(self, run: range) -> tuple[Piece, int]:
        """Of a tensor that is flat, the piece around a run of its values, and where in that piece the run starts."""
        around = _aligned(slice(run.start, run.stop), self.granules[-1], math.prod(self.grid))
        pitches, arrays = geometry_of(self.packing, len(self.grid)).pitches, {}
        for name, (_, stored) in self.parts.items():
            if name in pitches:
                words = _words_under(around, pitches[name][-1], math.prod(stored.shape))
                arrays[name] = _for_kernels(read_flat(stored, words))
            else:
                arrays[name] = _whole(stored)
        return Piece(
            self.packing, (around.stop - around.start,), arrays, self._phases((around,))
        ), run.start - around.start

    def _phases(self, box: Box) -> dict[str, int]:
        return {
            pitch.phase_name(axis): box[axis].start % pitch.values // pitch.granule
            for pitches in geometry_of(self.packing, len(self.grid)).pitches.values()
            for axis in range(-len(box), 0)
            if (pitch := pitches[axis]).is_long
        }

    def read_into(self, box: Box, out: np.ndarray[Any, Any]) -> None:
        """For a reader that cannot decode by itself."""
        from tiletool.ops.decode import decode_box
        from tiletool.ops.execution import Execution

        decode_box(self, box, out, Execution.choose("cpu", jobs=1))


def _needed_shape(pitches: Sequence[Pitch], grid: Sequence[int], found: Sequence[int]) -> tuple[int, ...]:
    def length(pitch: Pitch, size: int, has: int) -> int:
        return max(1, has) if pitch == GATHERED else 1 if pitch == SHARED else pitch.words(size)

    return tuple(map(length, pitches, grid, [*found, *[1] * len(grid)]))


def _aligned(part: slice, granule: int, size: int) -> slice:
    return slice(part.start // granule * granule, min(size, -(-part.stop // granule) * granule))


def _words_under(part: slice, pitch: Pitch, size: int) -> slice:
    return (
        slice(pitch.words(part.start - part.start % pitch.values), pitch.words(part.stop))
        if pitch.values
        else slice(0, size)
    )


def _whole(stored: Stored) -> Any:
    return _for_kernels(read_flat(stored, slice(0, math.prod(stored.shape))))


def _for_kernels(array: np.ndarray[Any, Any]) -> Any:
    return array.view(kernel_type(array.dtype))


def _placeholder(stored: Stored, shape: tuple[int, ...]) -> Placeholder:
    return Placeholder(shape, kernel_type(stored.dtype))


def _raveled(array: Any) -> Any:
    size = math.prod(array.shape)
    return replace(array, shape=(size,)) if isinstance(array, Placeholder) else array.reshape(size)
