"""Colour as grey without alpha."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tile_engine import Array, Axis, Definition, Kernel, Parameter, Partitioning
from tiletool.ops.resampling.pixels import LUMA, full_scale
from tiletool.ops.sample_types import DType, loaded, rounded, stored_as
from tiletool.ops.sampling import Alpha

_PARTITIONING = Partitioning().leaf(pixel="1 vector").vector("pixel").walk(pixel=4096).cubes("pixel")


def as_gray(samples: NDArray[Any], alpha: Alpha, background: float) -> NDArray[Any]:
    """The last axis holds grey or RGB, and then alpha, which is laid over `background`. That axis goes."""
    dtype, channels = samples.dtype, samples.shape[-1]
    arguments: dict[str, Any] = {"source": np.ascontiguousarray(samples).view(stored_as(dtype)).reshape(-1)}
    arguments["pixel"] = samples.size // channels
    if alpha != "none":
        arguments["background"] = background
    gray: NDArray[Any] = _kernel(dtype, channels, alpha).run(arguments, jobs=1)
    return gray.view(dtype).reshape(samples.shape[:-1])


@cache
def _kernel(dtype: DType, channels: int, alpha: Alpha) -> Kernel:
    pixel, work = Axis("pixel"), np.float32 if dtype.itemsize < 4 else np.float64
    source = Array("source", stored_as(dtype), (pixel.extent * channels,))
    parts = [loaded(source[pixel * channels + channel], dtype).astype(work) for channel in range(channels)]
    gray = parts[0] if channels < 3 else parts[0] * LUMA[0] + parts[1] * LUMA[1] + parts[2] * LUMA[2]
    if alpha != "none":
        share = parts[-1] / float(full_scale(dtype))
        gray = (gray * share if alpha == "straight" else gray) + Parameter("background", work) * (1 - share)
    return Kernel(Definition("gray", (pixel,), rounded(gray, dtype)), _PARTITIONING)
