"""Readers give a tensor's samples a box at a time, with the axes in the order of storage."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tiletool.tensor.boxes import Box, Samples, boxes_of, shape_of, whole_box
from tiletool.tensor.sample_types import DType, named_type


class Reader(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> DType:
        """In the machine's byte order."""

    def read_into(self, box: Box, out: Samples) -> None:
        """Fill `out`, which is C-ordered and has the box's shape. Several threads may read at once."""


class ArrayReader(NamedTuple):
    """Any view of a NumPy array. Reading it absorbs its strides and its byte order.

    `read_box` and `read_flat` also take a C-ordered CuPy array in one.
    """

    array: Samples

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def dtype(self) -> DType:
        return named_type(self.array.dtype)

    def read_into(self, box: Box, out: Samples) -> None:
        np.copyto(out, self.array[box])


class Rearranged(NamedTuple):
    """A stored tensor with its axes in another order, or with other axes of length 1."""

    source: Reader
    axes: tuple[int | None, ...]  # The source's axis behind each of these; None for a new one.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(1 if axis is None else self.source.shape[axis] for axis in self.axes)

    @property
    def dtype(self) -> DType:
        return self.source.dtype

    def read_into(self, box: Box, out: Samples) -> None:
        wanted = dict(zip(self.axes, box, strict=True))
        own = tuple(wanted.get(axis, slice(0, 1)) for axis in range(len(self.source.shape)))
        order = [axis for axis in self.axes if axis is not None]
        if order == sorted(order):
            self.source.read_into(own, out.reshape(shape_of(own)))
        else:
            others = [axis for axis in range(len(own)) if axis not in order]
            out[...] = read_box(self.source, own).transpose(*order, *others).reshape(out.shape)


def with_unit_axes(source: Reader, shape: Sequence[int]) -> Reader:
    """`shape` differs from the source's only by axes of length 1."""
    if isinstance(source, ArrayReader):
        return ArrayReader(source.array.reshape(shape))
    long = (axis for axis, size in enumerate(source.shape) if size != 1)
    return Rearranged(source, tuple(None if size == 1 else next(long) for size in shape))


def _is_dense(array: Samples) -> bool:
    return array.dtype.isnative and array.flags.c_contiguous


def read_box(source: Reader, box: Box) -> Samples:
    """The caller must not change the result, which may be a view of the source."""
    if isinstance(source, ArrayReader) and _is_dense(source.array):
        return source.array[box]
    source.read_into(box, samples := np.empty(shape_of(box), source.dtype))
    return samples


def read_all(source: Reader) -> Samples:
    """The same for every sample. An array's strides stay as they are."""
    return source.array if isinstance(source, ArrayReader) else read_box(source, whole_box(source.shape))


def read_flat(source: Reader, run: slice) -> Samples:
    """The same for a run of flat indices."""
    if isinstance(source, ArrayReader) and _is_dense(source.array):
        return source.array.reshape(-1)[run]
    return read_run(source, run.start, np.empty(run.stop - run.start, source.dtype))


def read_run(source: Reader, start: int, out: Samples) -> Samples:
    """Fill `out`, which has one axis, with the samples from this flat index on."""
    filled = 0
    for box in boxes_of(source.shape, start, start + len(out)):
        size = math.prod(shape := shape_of(box))
        source.read_into(box, out[filled : filled + size].reshape(shape))
        filled += size
    return out
