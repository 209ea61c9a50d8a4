"""A source whose every pixel is converted as it is read. One that can be streamed still can."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tiletool.formats.description import Description, Reading, Samples, Source, Stream
from tiletool.ops.stored import Box, Stored, shape_of

Convert = Callable[..., Samples]  # from and to arrays whose last axis is the channels, even if there is one


def converted(source: Source, description: Description, convert: Convert, *others: Source) -> Source:
    """`convert` is also given the same pixels of the `others`."""
    sources = (source, *others)
    before = [each.description for each in sources]

    def decode(shrink: int) -> Samples:
        return _applied(convert, [each.decode(shrink) for each in sources], before, description)

    max_shrink = min(each.max_shrink for each in sources)
    result = replace(source, description=description, decode=decode, max_shrink=max_shrink, stream=None, scheme=None)
    streams = [each.stream for each in sources if each.stream is not None and each.stream.is_in_stored_order]
    if len(streams) < len(sources):
        return result

    def opened(reading: Reading) -> Stored:
        shared = reading._replace(memory=reading.memory // len(streams))
        return _Converted([stream.open(shared) for stream in streams], before, description, convert)

    segment = max((stream.segment for stream in streams), key=lambda size: size[0] * size[1])
    return replace(result, stream=Stream(opened, tuple(range(len(description.shape))), segment))


def with_channels(description: Description, count: int, **changes: Any) -> Description:
    """One channel has no axis."""
    shape, axes = description.shape, description.axes
    if axes.endswith("c"):
        shape, axes = shape[:-1], axes[:-1]
    if count > 1:
        shape, axes = (*shape, count), axes + "c"
    return replace(description, shape=shape, axes=axes, **changes)


def _applied(convert: Convert, arrays: Sequence[Samples], before: Sequence[Description], after: Description) -> Samples:
    pairs = zip(arrays, before, strict=True)
    result = convert(*(samples if each.axes.endswith("c") else samples[..., None] for samples, each in pairs))
    return result if after.axes.endswith("c") else result[..., 0]


class _Converted:
    def __init__(
        self, stored: Sequence[Stored], before: Sequence[Description], after: Description, convert: Convert
    ) -> None:
        self.shape, self.dtype = after.shape, after.dtype
        self.stored, self.before, self.after, self.convert = stored, before, after, convert

    def read_into(self, box: Box, out: Samples) -> None:
        rank, arrays = len(box) - self.after.axes.endswith("c"), []
        for stored in self.stored:
            whole_pixels = (*box[:rank], *(slice(0, channels) for channels in stored.shape[rank:]))
            arrays.append(np.empty(shape_of(whole_pixels), stored.dtype))
            stored.read_into(whole_pixels, arrays[-1])
        out[...] = _applied(self.convert, arrays, self.before, self.after)[(slice(None),) * rank + box[rank:]]
