"""Kernels in which each pixel of the result depends on the same pixel of the inputs alone."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tile_engine import Array, Axis, Definition, Expr, Kernel, Partitioning
from tiletool.tensor.sample_types import DType, loaded, stored_as

_PARTITIONING = Partitioning().leaf(sample="1 vector").vector("sample").walk(sample=4096).cubes("sample")


class Pixel:
    """One pixel of an input, as a formula sees it."""

    def __init__(self, name: str, dtype: DType, channels: int, sample: Axis, out_channels: int) -> None:
        self.dtype, self.channels, self._sample, self._out_channels = dtype, channels, sample, out_channels
        pixels = sample.extent if out_channels == 1 else sample.extent // out_channels
        self._array = Array(name, stored_as(dtype), (sample.extent if channels == out_channels else pixels * channels,))

    def __getitem__(self, channel: int | Expr) -> Expr:
        if self._out_channels == 1 and isinstance(channel, int):
            return loaded(self._array[self._sample * self.channels + channel], self.dtype)
        index = self._sample // self._out_channels * self.channels + channel
        return loaded(self._array.read(index, boundary="clamp"), self.dtype)

    @property
    def own(self) -> Expr:
        """The channel that has the place of the result's, or the only one."""
        if self.channels != self._out_channels:
            return self[0]
        return loaded(self._array[self._sample], self.dtype)


# It takes the number of the result's channel, each input's pixel and its settings, and gives the sample to store.
Formula: TypeAlias = Callable[..., Expr]


def map_pixels(
    formula: Formula, inputs: Sequence[NDArray[Any]], channels: int, *settings: Hashable, **arguments: Any
) -> NDArray[Any]:
    """The inputs' last axes are their channels. `settings` are compiled in, and `arguments` given at launch."""
    kinds = tuple((each.dtype, each.shape[-1]) for each in inputs)
    for number, each in enumerate(inputs):
        arguments[f"input{number}"] = np.ascontiguousarray(each).view(stored_as(each.dtype)).reshape(-1)
    arguments["sample"] = inputs[0].size // inputs[0].shape[-1] * channels
    result: NDArray[Any] = _kernel(formula, kinds, channels, settings).run(arguments, jobs=1)
    return result.reshape(*inputs[0].shape[:-1], channels)


@cache
def _kernel(formula: Formula, kinds: Sequence[tuple[DType, int]], channels: int, settings: Sequence[Any]) -> Kernel:
    sample = Axis("sample")
    pixels = [Pixel(f"input{number}", *kind, sample, channels) for number, kind in enumerate(kinds)]
    value = formula(sample % channels, *pixels, *settings)
    return Kernel(Definition(formula.__name__.strip("_"), (sample,), value), _PARTITIONING)
