"""A tensor that is read a box at a time, because it may be larger than memory."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from tiletool.ops.sample_types import named_type

Box: TypeAlias = tuple[slice, ...]  # A slice for each axis, with a start and a stop, and no step.


class Stored(Protocol):
    """Its axes are in the order of storage, the slowest first."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]:
        """In the machine's byte order."""

    def read_into(self, box: Box, out: np.ndarray[Any, Any]) -> None:
        """Fill `out`, which is C-ordered and has the box's shape. Several threads may read at once."""


class StoredView(NamedTuple):
    """Any view of a NumPy array. Reading it absorbs its strides and its byte order.

    `read_box` and `read_flat` also take a C-ordered CuPy array in one.
    """

    array: np.ndarray[Any, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return named_type(self.array.dtype)

    def read_into(self, box: Box, out: np.ndarray[Any, Any]) -> None:
        np.copyto(out, self.array[box])


class Rearranged(NamedTuple):
    """A stored tensor with its axes in another order, or with other axes of length 1."""

    source: Stored
    axes: tuple[int | None, ...]  # The source's axis behind each of these; None for a new one.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(1 if axis is None else self.source.shape[axis] for axis in self.axes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    def read_into(self, box: Box, out: np.ndarray[Any, Any]) -> None:
        wanted = dict(zip(self.axes, box, strict=True))
        own = tuple(wanted.get(axis, slice(0, 1)) for axis in range(len(self.source.shape)))
        order = [axis for axis in self.axes if axis is not None]
        if order == sorted(order):
            self.source.read_into(own, out.reshape(shape_of(own)))
        else:
            others = [axis for axis in range(len(own)) if axis not in order]
            out[...] = read_box(self.source, own).transpose(*order, *others).reshape(out.shape)


def with_unit_axes(source: Stored, shape: Sequence[int]) -> Stored:
    """`shape` differs from the source's only by axes of length 1."""
    if isinstance(source, StoredView):
        return StoredView(source.array.reshape(shape))
    long = (axis for axis, size in enumerate(source.shape) if size != 1)
    return Rearranged(source, tuple(None if size == 1 else next(long) for size in shape))


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def boxes_of(shape: Sequence[int], start: int, stop: int) -> Iterator[Box]:
    """The fewest boxes that cover a run of flat indices, in order."""
    if not shape:
        yield ()
        return
    row = math.prod(shape[1:])
    while start < stop:
        index, offset = divmod(start, row)
        if not offset and (rows := (stop - start) // row):
            yield slice(index, index + rows), *(slice(0, size) for size in shape[1:])
            start += rows * row
        else:
            end = min(row, offset + stop - start)
            yield from ((slice(index, index + 1), *box) for box in boxes_of(shape[1:], offset, end))
            start += end - offset


def whole_box(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


def box_within(inner: Box, outer: Box) -> Box:
    """Where `inner` lies in an array that holds just `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))


def _is_dense(array: np.ndarray[Any, Any]) -> bool:
    return array.dtype.isnative and array.flags.c_contiguous


def read_box(source: Stored, box: Box) -> np.ndarray[Any, Any]:
    """The caller must not change the result, which may be a view of the source."""
    if isinstance(source, StoredView) and _is_dense(source.array):
        return source.array[box]
    source.read_into(box, samples := np.empty(shape_of(box), source.dtype))
    return samples


def read_flat(source: Stored, run: slice) -> np.ndarray[Any, Any]:
    """The same for a run of flat indices."""
    if isinstance(source, StoredView) and _is_dense(source.array):
        return source.array.reshape(-1)[run]
    return read_run(source, run.start, np.empty(run.stop - run.start, source.dtype))


def read_run(source: Stored, start: int, out: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Fill `out`, which has one axis, with the samples from this flat index on."""
    filled = 0
    for box in boxes_of(source.shape, start, start + len(out)):
        size = math.prod(shape := shape_of(box))
        source.read_into(box, out[filled : filled + size].reshape(shape))
        filled += size
    return out
