"""A view in which every pixel is converted as it is read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tiletool.tensor.boxes import Box, Samples, boxes_in_order, part_of, whole_box
from tiletool.tensor.description import Description
from tiletool.tensor.readers import ArrayReader, Reader, read_all, read_box
from tiletool.tensor.tensor import Reading, Tensor

Convert = Callable[..., Samples]  # from and to arrays whose last axis is the channels, even if there is one

_MOST_SURPLUS = 4 << 20  # bytes by which the sources' pixels, such as those of many bands, may outweigh a box


def converted(source: Tensor, description: Description, convert: Convert, *others: Tensor) -> Tensor:
    """`convert` is also given the same pixels of the `others`."""
    sources, has_channels = (source, *others), description.axes.endswith("c")
    rank = len(description.shape) - has_channels
    # Pixels are taken in the order of storage, if all the sources have the same and store their channels last.
    order = source.order[:rank]
    is_stored_alike = max(order, default=0) < rank and all(each.order[:rank] == order for each in others)

    def apply(arrays: Sequence[Samples]) -> Samples:
        result = convert(*(samples if samples.ndim > rank else samples[..., None] for samples in arrays))
        return result if has_channels else result[..., 0]

    def open(reading: Reading) -> Reader:
        reading = reading._replace(memory=reading.memory // len(sources))
        readers = [(each.open if is_stored_alike else each.open_as_described)(reading) for each in sources]
        if not source.is_whole:
            return _Converted(readers, rank, description, apply)
        # A mirrored picture is converted as it lies in memory, and stays a mirrored view.
        arrays = list(map(read_all, readers))
        mirrored = tuple(axis for axis in range(rank) if arrays[0].strides[axis] < 0)
        return ArrayReader(np.flip(apply([np.flip(samples, mirrored) for samples in arrays]), mirrored))

    return replace(
        source,
        description=description,
        open=open,
        order=(*order, *[rank] * has_channels) if is_stored_alike else (),
        shrinks=tuple(shrink for shrink in source.shrinks if all(shrink in each.shrinks for each in others)),
        codec_bytes=sum(each.codec_bytes for each in sources) + source.description.nbytes * source.is_whole,
        scheme=None,
        is_raw=all(each.is_raw for each in sources),
    )


def with_channels(description: Description, count: int, **changes: Any) -> Description:
    """One channel has no axis."""
    shape, axes = description.shape, description.axes
    if axes.endswith("c"):
        shape, axes = shape[:-1], axes[:-1]
    if count > 1:
        shape, axes = (*shape, count), axes + "c"
    return description._replace(shape=shape, axes=axes, **changes)


class _Converted:
    def __init__(
        self, readers: Sequence[Reader], rank: int, after: Description, apply: Callable[[Sequence[Samples]], Samples]
    ) -> None:
        self.shape, self.dtype = (*readers[0].shape[:rank], *after.shape[rank:]), after.dtype
        self._readers, self._rank, self._apply = readers, rank, apply
        self._pixel_bytes = sum(math.prod(each.shape[rank:]) * each.dtype.itemsize for each in readers)

    def read_into(self, box: Box, out: Samples) -> None:
        pixels, channels = box[: self._rank], box[self._rank :]
        most = max(1, (out.nbytes + _MOST_SURPLUS) // max(1, self._pixel_bytes))
        for part in boxes_in_order(out.shape[: self._rank], most):
            own = part_of(pixels, part)
            arrays = [read_box(reader, (*own, *whole_box(reader.shape[self._rank :]))) for reader in self._readers]
            out[part] = self._apply(arrays)[(slice(None),) * self._rank + channels]
