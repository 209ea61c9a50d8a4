"""A format with its parts' types: all that a kernel is compiled for."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tile_engine import Axis, Expr, Scheme
from tiletool.ops.decode.position import Pitch, Position
from tiletool.tensor.sample_types import DType


class PartShapes(NamedTuple):
    pitches: dict[str, tuple[Pitch, ...]]
    sizes: dict[str, int]
    granules: tuple[int, ...]  # For each axis, the multiples at which every part can be cut.


@dataclass(frozen=True)
class Packing:
    """`describe(position, *options)` gives one value."""

    describe: Callable[..., Scheme | Expr]
    options: tuple[Hashable, ...]
    types: tuple[tuple[str, DType], ...]
    gathered_axis: int | None = None  # Along it, the part `GROUPS` names each value's block.

    def value(self, indices: Sequence[Expr]) -> Expr:
        return self.value_at(Position(indices, dict(self.types), self.gathered_axis))

    def value_at(self, position: Position) -> Expr:
        described = self.describe(position, *self.options)
        return described.value if isinstance(described, Scheme) else described

    def is_flat(self, shape: Sequence[int]) -> bool:
        """Whether every part's rows follow each other as the tensor's do, so that they are as good as one long row."""
        return len(shape) == 1 or all(
            set(outer) == {Pitch(1)} and last.values and shape[-1] % last.period == 0
            for *outer, last in geometry_of(self, len(shape)).pitches.values()
        )


@cache
def geometry_of(packing: Packing, rank: int) -> PartShapes:
    position = Position([Axis(str(axis)) for axis in range(rank)], dict(packing.types), packing.gathered_axis)
    packing.describe(position, *packing.options)
    by_axis = zip(*position.pitches.values(), strict=True)
    granules = tuple(math.lcm(*(pitch.granule for pitch in pitches)) for pitches in by_axis)
    return PartShapes(position.pitches, position.sizes, granules)
