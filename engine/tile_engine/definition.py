"""What a kernel computes: arrays, and definitions over them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from numpy.typing import DTypeLike

from tile_engine.errors import EngineError
from tile_engine.expr import Axis, DType, Expr, Op, Value, as_expr, as_extent, as_index, constant, element_type, walk

Boundary = Literal["zero", "clamp"]


class Source:
    """Something that can be read by index."""

    name: str
    dtype: DType
    shape: tuple[Expr, ...]

    def __getitem__(self, indices: Value | tuple[Value, ...]) -> Expr:
        """The value at these indices. A launch in which they might be out of bounds is refused."""
        return self.read(*indices) if isinstance(indices, tuple) else self.read(indices)

    def read(self, *indices: Value, boundary: Boundary | None = None) -> Expr:
        """The value at these indices. Outside, a "zero" boundary gives 0 and a "clamp" the nearest element."""
        if len(indices) != len(self.shape):
            raise EngineError(f"{self.name} has {len(self.shape)} dimensions, and is read with {len(indices)} indices.")
        if boundary not in (None, *get_args(Boundary)):
            raise EngineError(f'a boundary is "zero" or "clamp", not {boundary!r}.')
        return Expr(Op.READ, self.dtype, map(as_index, indices), (self, boundary))

    def contains(self, *indices: Value) -> Expr:
        """Whether these indices are in bounds."""
        inside = constant(True)
        for index, extent in zip(map(as_index, indices), self.shape, strict=True):
            inside &= (index >= 0) & (index < extent)
        return inside


@dataclass(frozen=True, init=False)
class Array(Source):
    """An array given at launch under this name. An axis in `shape` stands for its extent."""

    name: str
    dtype: DType
    shape: tuple[Expr, ...]

    def __init__(self, name: str, dtype: DTypeLike, shape: Sequence[Value]) -> None:
        vars(self).update(name=name, dtype=element_type(dtype), shape=tuple(map(as_extent, shape)))


@dataclass(frozen=True, init=False)
class Definition(Source):
    """`name[axes] = value`. It is a kernel's output, or is read by another definition, inline or through a stage."""

    name: str
    axes: tuple[Axis, ...]
    value: Expr

    def __init__(self, name: str, axes: Sequence[Axis], value: Value) -> None:
        axes, value = tuple(axes), as_expr(value)
        if not all(isinstance(axis, Axis) for axis in axes) or len({axis.name for axis in axes}) < len(axes):
            raise EngineError(f"{name} must be defined over axes with different names.")
        if loose := sorted(axis.data[0] for axis in value.free.difference(axes)):
            raise EngineError(f"{name} uses {', '.join(loose)}, which must be among its axes or be folded.")
        shape = tuple(axis.extent for axis in axes)
        vars(self).update(name=name, axes=axes, value=value, dtype=value.dtype, shape=shape)


def reads_in(values: Iterable[Expr]) -> list[Expr]:
    return [node for node in walk(values) if node.op is Op.READ]


def sources_of(definitions: Iterable[Definition]) -> set[Source]:
    """All that they read, directly or through other definitions."""
    found: set[Source] = set()
    values = [definition.value for definition in definitions]
    while new := {read.data[0] for read in reads_in(values)} - found:
        found |= new
        values = [source.value for source in new if isinstance(source, Definition)]
    return found
