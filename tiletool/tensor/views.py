"""Views that turn a tensor or move its axes, and that let several results share one reading of it."""

import functools
from dataclasses import replace

import numpy as np

from tiletool.tensor import calibration
from tiletool.tensor.boxes import Box, Samples
from tiletool.tensor.orientation import Orientation
from tiletool.tensor.readers import ArrayReader, Reader, read_all
from tiletool.tensor.tensor import Reading, Tensor


def orient(tensor: Tensor, orientation: Orientation) -> Tensor:
    if orientation == Orientation():
        return replace(tensor, orientation=orientation)
    stored, mask = tensor.description, tensor.mask
    order = orientation.ordered(tensor.order, stored.axes)
    mirrored = tuple(axis for axis, name in zip(order, stored.axes, strict=True) if name in orientation.reversed_axes)

    def open(reading: Reading) -> Reader:
        reader = tensor.open(reading)
        if tensor.is_whole:
            return ArrayReader(np.flip(read_all(reader), mirrored))
        return _Mirrored(reader, mirrored) if mirrored else reader

    shape, metadata = orientation.ordered(stored.shape, stored.axes), calibration.turned(stored.metadata, orientation)
    upright = replace(tensor, open=open, order=order, orientation=orientation)
    return replace(
        upright.redescribed(shape=shape, metadata=metadata), mask=mask and (lambda: orient(mask(), orientation))
    )


def with_axis_moved(tensor: Tensor, source: int, destination: int) -> Tensor:
    """As `np.moveaxis`, to a place that counts from the front."""
    stored, mask = tensor.description, tensor.mask
    order = list(range(len(stored.shape)))
    order.insert(destination, order.pop(source))
    shape, axes = tuple(stored.shape[axis] for axis in order), "".join(stored.axes[axis] for axis in order)
    return replace(
        tensor.redescribed(shape=shape, axes=axes),
        order=tuple(tensor.order[axis] for axis in order),
        mask=mask and (lambda: with_axis_moved(mask(), source, destination)),
    )


class _Mirrored:
    def __init__(self, reader: Reader, axes: tuple[int, ...]) -> None:
        self.shape, self.dtype, self._reader, self._axes = reader.shape, reader.dtype, reader, axes

    def read_into(self, box: Box, out: Samples) -> None:
        opposite = [slice(size - part.stop, size - part.start) for part, size in zip(box, self.shape, strict=True)]
        self._reader.read_into(tuple(opposite[i] if i in self._axes else box[i] for i in range(len(box))), out)
        out[...] = np.flip(out, self._axes)


def read_once(tensor: Tensor, memory: int, jobs: int = 1) -> Tensor:
    """It keeps its samples if they fit in `memory`, and otherwise its reader, so that a pipe serves more than once."""
    is_held = tensor.is_whole or (tensor.scheme is None and tensor.description.nbytes <= memory)

    @functools.cache
    def open(shrink: int) -> Reader:
        reader = tensor.open(Reading(memory, jobs, not is_held, shrink))
        return ArrayReader(read_all(reader)) if is_held else reader

    return replace(tensor, open=lambda reading: open(reading.shrink))
