"""A source whose every pixel is converted as it is read. One that can be streamed still can."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tiletool.formats.description import Description, Reading, Samples, Source, Stream
from tiletool.ops.stored import Box, Stored, shape_of

Convert = Callable[[Samples], Samples]  # from and to arrays whose last axis is the channels, even if there is one


def converted(source: Source, description: Description, convert: Convert) -> Source:
    before, stream = source.description, source.stream

    def decode(shrink: int) -> Samples:
        return _applied(convert, source.decode(shrink), before, description)

    if stream is None or not stream.is_in_stored_order:
        return replace(source, description=description, decode=decode, stream=None, scheme=None)

    def opened(reading: Reading) -> Stored:
        return _Converted(stream.open(reading), before, description, convert)

    converting = Stream(opened, tuple(range(len(description.shape))), stream.segment)
    return replace(source, description=description, decode=decode, stream=converting, scheme=None)


def with_channels(description: Description, count: int, **changes: Any) -> Description:
    """One channel has no axis."""
    shape, axes = description.shape, description.axes
    if axes.endswith("c"):
        shape, axes = shape[:-1], axes[:-1]
    if count > 1:
        shape, axes = (*shape, count), axes + "c"
    return replace(description, shape=shape, axes=axes, **changes)


def _applied(convert: Convert, samples: Samples, before: Description, after: Description) -> Samples:
    result = convert(samples if before.axes.endswith("c") else samples[..., None])
    return result if after.axes.endswith("c") else result[..., 0]


class _Converted:
    def __init__(self, stored: Stored, before: Description, after: Description, convert: Convert) -> None:
        self.shape, self.dtype = after.shape, after.dtype
        self.stored, self.before, self.after, self.convert = stored, before, after, convert

    def read_into(self, box: Box, out: Samples) -> None:
        rank = len(box) - self.after.axes.endswith("c")
        whole_pixels = (*box[:rank], *(slice(0, channels) for channels in self.before.shape[rank:]))
        samples = np.empty(shape_of(whole_pixels), self.before.dtype)
        self.stored.read_into(whole_pixels, samples)
        out[...] = _applied(self.convert, samples, self.before, self.after)[(slice(None),) * rank + box[rank:]]
