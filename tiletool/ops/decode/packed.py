"""A quantized tensor in storage, and the pieces of it that are brought into memory, still packed."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tile_engine import Expr, Placeholder, Scheme
from tiletool.errors import InputError
from tiletool.ops.decode.kernels import decode_piece
from tiletool.ops.decode.packing import Packing, geometry_of
from tiletool.ops.decode.pieces import PackedPiece, View
from tiletool.ops.decode.position import GATHERED, GROUPS, SHARED, Pitch, kernel_type
from tiletool.runtime.execution import Execution
from tiletool.tensor.boxes import Box, Samples, box_within, first_index, halves, shape_of, whole_box
from tiletool.tensor.readers import Reader, read_box, read_flat
from tiletool.tensor.sample_types import FLOAT32, DType
from tiletool.tensor.selection import Pick, Selected

LARGEST_PIECE = 1 << 22  # In values. Larger ones leave the cache between being decoded and being written.


class Part(NamedTuple):
    label: str  # What the user knows it as.
    stored: Reader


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

    def gathered(self, groups: Part, axis: int) -> Self:
        """The same tensor, if `groups` names the block of each value along this axis."""
        packing = replace(self.packing, types=(*self.packing.types, (GROUPS, groups.stored.dtype)), gathered_axis=axis)
        return replace(self, packing=packing, parts={**self.parts, GROUPS: groups})

    def aligned(self, box: Box) -> Box:
        """The least box around this one at which the parts can be cut.

        It is a box of the grid. Or, if the tensor is flat, it may have one axis, and is then a run of the values.
        """
        sizes = self.grid if len(box) > 1 else [math.prod(self.grid)]
        return tuple(map(_aligned, box, self.granules[-len(box) :], sizes))

    def piece(self, box: Box, reads: bool = True) -> PackedPiece:
        """`box` is aligned. Unless it `reads`, the piece serves for a plan."""
        pitches = geometry_of(self.packing, len(self.grid)).pitches
        arrays = {}
        for name, (_, stored) in self.parts.items():
            flat = [math.prod(stored.shape)]
            if name in pitches:
                own = tuple(map(_words_under, box, pitches[name][-len(box) :], stored.shape if len(box) > 1 else flat))
            else:
                own = whole_box(flat)
            arrays[name] = _words(stored, own) if reads else Placeholder(shape_of(own), kernel_type(stored.dtype))
        return PackedPiece(self.packing, shape_of(box), arrays, self._phases(box))

    def _phases(self, box: Box) -> dict[str, int]:
        return {
            pitch.phase_name(axis): box[axis].start % pitch.values // pitch.granule
            for pitches in geometry_of(self.packing, len(self.grid)).pitches.values()
            for axis in range(-len(box), 0)
            if (pitch := pitches[axis]).is_long
        }

    def read_into(self, box: Box, out: Samples) -> None:
        """For a reader that cannot decode by itself. What lies around the box is decoded too, a piece at a time."""
        if out.size > 1 and values_around(self, box) > LARGEST_PIECE:
            for half in halves(box, next(axis for axis, size in enumerate(out.shape) if size > 1)):
                self.read_into(half, out[box_within(half, box)])
        elif out.size:
            view = view_of_box(self, box)
            decode_piece(view.piece, decoded := np.empty(math.prod(view.piece.shape), out.dtype), Execution())
            strides = [stride * out.itemsize for stride in view.strides]
            out[...] = np.lib.stride_tricks.as_strided(decoded[view.offset :], view.shape, strides)

    def selected(self, picks: Sequence[Pick]) -> Self | None:
        """A smaller quantized tensor, if the picks cut every part between its blocks."""
        pitches = geometry_of(self.packing, len(self.grid)).pitches
        rank = sum(not isinstance(pick, int) for pick in picks)
        # Only leading axes can go, and a format may count on two.
        can_drop = rank >= 2 or (rank == 1 and self.is_flat)
        if self.grid != self.shape or not can_drop or any(isinstance(pick, int) for pick in picks[-rank:]):
            return None
        parts = dict(self.parts)
        for name, own in pitches.items():
            label, stored = parts[name]
            words = [_words_picked(*each) for each in zip(picks, own, stored.shape, strict=True)]
            if None in words:
                return None
            parts[name] = Part(label, Selected(stored, [each for each in words if each is not None]))
        shape = tuple(len(pick) for pick in picks if not isinstance(pick, int))
        return replace(self, parts=parts, shape=shape, grid=shape)


def _words_picked(pick: Pick, pitch: Pitch, size: int) -> Pick | None:
    if pitch == Pitch(1):
        return pick
    if isinstance(pick, int):
        return 0 if pitch == SHARED else None
    if not pitch.values:
        return range(size)
    if not isinstance(pick, range) or pick.step != 1 or pick.start % pitch.period:
        return None
    return range(pitch.words(pick.start), pitch.words(pick.stop))


def values_around(packed: Packed, box: Box) -> int:
    """How many values the piece behind a view of this box has."""
    return math.prod(shape_of(_around(packed, box)))


def view_of_box(packed: Packed, box: Box) -> View:
    around = _around(packed, box)
    if packed.grid == packed.shape:
        offset, strides = first_index(box_within(box, around), shape_of(around)), strides_of(shape_of(around))
    else:
        offset, strides = first_index(box, packed.shape) - around[0].start, strides_of(packed.shape)
    return View(packed.piece(around).flattened(), offset, shape_of(box), strides)


def _around(packed: Packed, box: Box) -> Box:
    """The aligned box of the grid that holds this box of the tensor."""
    if packed.grid == packed.shape:
        return packed.aligned(box)
    last = tuple(slice(part.stop - 1, part.stop) for part in box)
    return packed.aligned((slice(first_index(box, packed.shape), first_index(last, packed.shape) + 1),))


def strides_of(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _needed_shape(pitches: Sequence[Pitch], grid: Sequence[int], found: Sequence[int]) -> tuple[int, ...]:
    def length(pitch: Pitch, size: int, has: int) -> int:
        return max(1, has) if pitch == GATHERED else 1 if pitch == SHARED else pitch.words(size)

    return tuple(map(length, pitches, grid, [*found, *[1] * len(grid)]))


def _aligned(part: slice, granule: int, size: int) -> slice:
    return slice(part.start // granule * granule, min(size, -(-part.stop // granule) * granule))


def _words_under(part: slice, pitch: Pitch, size: int) -> slice:
    if not pitch.values:
        return slice(0, size)
    return slice(pitch.words(part.start - part.start % pitch.values), pitch.words(part.stop))


def _words(stored: Reader, box: Box) -> Samples:
    """As kernels take them. A box of one axis is a run of flat indices."""
    words = read_box(stored, box) if len(box) > 1 else read_flat(stored, *box)
    return words.view(kernel_type(words.dtype))
