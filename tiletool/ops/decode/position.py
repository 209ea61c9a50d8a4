"""The place of one value in a quantized tensor, from which a format's description picks its terms."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from tile_engine import Array, Axis, Definition, Expr, Field, Parameter, Source, maximum, minimum
from tiletool.tensor.sample_types import DType

WHOLE = 0  # As a block's length: all of the axis, however long.
LONGEST_TILE = 256  # No format repeats over more values than these.
GROUPS = "groups"  # The part that names each value's block along one axis, where blocks are not in order.
Block: TypeAlias = Sequence[int]  # How many values share an entry, along the trailing axes.

_SMALL_FLOATS = {"bfloat16": "bfloat16", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2", "float8_e8m0fnu": "e8m0"}


class Pitch(NamedTuple):
    """Along one axis, so many values take so many bits of a part's words."""

    values: int
    bits: int = 1
    word_bits: int = 1

    @property
    def period(self) -> int:
        """The fewest values that fill whole words."""
        return self.values * (self.word_bits // math.gcd(self.word_bits, self.bits))

    @property
    def is_long(self) -> bool:
        """A piece may start inside such a block, or one block could outgrow memory."""
        return self.values > LONGEST_TILE and self.word_bits == 1

    @property
    def granule(self) -> int:
        """A piece starts at a multiple of this."""
        return math.gcd(self.values, LONGEST_TILE) if self.is_long else self.period or 1

    def words(self, values: int) -> int:
        groups = -(-values // self.values)
        return -(-groups * self.bits // self.word_bits)

    def phase_name(self, axis: int) -> str:
        """Of the parameter that says how many granules into a long block a piece starts. `axis` is negative."""
        return f"phase.{-axis}.{self.values}"


SHARED = Pitch(WHOLE)  # One entry serves the whole axis.
GATHERED = Pitch(WHOLE, 0)  # Any entry may serve any value.


@cache
def kernel_type(dtype: DType) -> DType:
    """A float that the engine lacks goes by its bits."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.name in _SMALL_FLOATS else dtype


class Position:
    """A tensor is stored in named parts. Each term notes how its part follows the axes, and that tells the part's
    shape, and which of it a piece of the tensor needs.
    """

    def __init__(self, indices: Sequence[Expr], types: Mapping[str, DType], gathered_axis: int | None) -> None:
        self.pitches: dict[str, tuple[Pitch, ...]] = {}
        self.sizes: dict[str, int] = {}  # Of the parts that follow no axis.
        self._indices, self._types, self._gathered_axis, self._prefix = indices, types, gathered_axis, ""

    def beside(self, prefix: str, gathered_axis: int | None) -> "Position":
        """The same place in another tensor, whose parts' names have this prefix."""
        other = copy.copy(self)
        other._prefix, other._gathered_axis = prefix, gathered_axis
        return other

    @property
    def column(self) -> Expr:
        """The index along the last axis."""
        return self._indices[-1]

    def entry(self, part: str, block: Block | None = ()) -> Expr:
        """An element of a part, of whatever type. A block of None is all of the tensor, and the part has one."""
        if block is None:
            self.sizes[self._prefix + part] = 1
            return self._read(self._array(part, 1), [0])
        indices = self._indices_of(pitches := self._pitches_of(block))
        self._note(part, indices, pitches, block)
        return self._read(self._array(part, len(indices)), indices)

    def field(
        self,
        part: str,
        width: int,
        *digits: tuple[int | None, int],
        block: Block = (),
        axis: int = -1,
        start: int = 0,
        high: Field | None = None,
        reading: str | Source | Sequence[float] = "unsigned",
        word_bias: int = 0,
    ) -> Field:
        """A `Field` of integers that are packed along `axis`. `word_bias` is added to each word first, and wraps."""
        pitches, ((_, stride), *inner) = self._pitches_of(block), digits or [(None, width)]
        indices = self._indices_of(pitches, packed_axis=axis)
        period = pitches[axis].values * math.prod(radix or 1 for radix, _ in inner)
        pitches[axis] = Pitch(period, stride, 8 * self._types[self._prefix + part].itemsize)
        self._note(part, indices, pitches, block)
        words: Source = self._array(part, len(indices))
        if word_bias:
            axes = [Axis(f"word{number}", extent) for number, extent in enumerate(words.shape)]
            words = Definition(f"biased {words.name}", axes, words.read(*axes) + word_bias)
        at = [... if number == axis % len(indices) else index for number, index in enumerate(indices)]
        return Field(words, at, width, indices[axis], start=start, digits=digits, high=high, reading=reading)

    def constant(self, part: str) -> Expr:
        """The only element of a part."""
        return self.entry(part, None)

    def table(self, part: str, size: int) -> Source:
        """A part to look values up in, as a field's `reading`."""
        self.sizes[self._prefix + part] = size
        entry, array = Axis("entry", size), Array(name := self._prefix + part, kernel_type(self._types[name]), [size])
        return Definition(f"{name} as floats", [entry], self._read(array, [entry]).astype(np.float32))

    def _pitches_of(self, block: Block) -> list[Pitch]:
        return [Pitch(length) for length in [*[1] * len(self._indices), *block][len(block) :]]

    def _indices_of(self, pitches: Sequence[Pitch], packed_axis: int | None = None) -> list[Expr]:
        rank, indices = len(pitches), []
        for axis, (index, pitch) in enumerate(zip(self._indices, pitches, strict=True)):
            if pitch.is_long and packed_axis not in (axis, axis - rank):
                index += Parameter(pitch.phase_name(axis - rank), minimum=0) * pitch.granule
            indices.append(index // pitch.values if pitch.values else index * 0)
        return indices

    def _note(self, part: str, indices: list[Expr], pitches: list[Pitch], block: Block) -> None:
        if block and part != GROUPS and (axis := self._gathered_axis) is not None:
            rank = len(indices)
            group = self.entry(GROUPS, [1 if other == axis % rank else WHOLE for other in range(rank)]).astype(np.int64)
            indices[axis] = maximum(minimum(group, self._array(part, rank).shape[axis] - 1), 0)
            pitches[axis] = GATHERED
        self.pitches[self._prefix + part] = tuple(pitches)

    def _array(self, part: str, rank: int) -> Array:
        name = self._prefix + part
        return Array(
            name, kernel_type(self._types[name]), [Parameter(f"{name}.{axis}", minimum=1) for axis in range(rank)]
        )

    def _read(self, array: Array, indices: Sequence[Expr | int]) -> Expr:
        dtype = self._types[array.name]
        if dtype.name not in _SMALL_FLOATS:
            return array.read(*indices)
        return Field(
            array, [*indices[:-1], ...], 8 * dtype.itemsize, indices[-1], reading=_SMALL_FLOATS[dtype.name]
        ).value
