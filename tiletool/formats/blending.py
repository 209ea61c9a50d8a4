"""Laying one frame of an animation over another. Pillow does that only in 8 bits."""

from functools import cache

import numpy as np

from tile_engine import Array, Axis, Definition, Expr, Kernel, Parameter, Partitioning, where
from tiletool.formats.description import Samples
from tiletool.ops.sample_types import DType, rounded

_PARTITIONING = Partitioning().leaf(sample="1 vector").vector("sample").walk(sample=4096).cubes("sample")


def blended(white: int | None, under: Samples, over: Samples) -> Samples:
    """The last channel of each is straight alpha. `white` is the full scale, if that is not the type's."""
    arguments = {"under": under.ravel(), "over": over.ravel(), "full": float(white or np.iinfo(over.dtype).max)}
    result: Samples = _kernel(over.dtype, over.shape[-1]).run(arguments, jobs=1)
    return result.reshape(over.shape)


@cache
def _kernel(dtype: DType, channels: int) -> Kernel:
    sample = Axis("sample")
    alpha = sample // channels * channels + (channels - 1)

    def layer(name: str) -> tuple[Expr, Expr]:
        array = Array(name, dtype, (sample,))
        return array[sample].astype(np.float64), array.read(alpha, boundary="clamp").astype(np.float64)

    (upper, covering), (lower, beneath) = layer("over"), layer("under")
    showing = beneath * (1 - covering / Parameter("full", np.float64))
    opacity = covering + showing
    color = where(covering > 0, (upper * covering + lower * showing) / opacity, lower)
    return Kernel(
        Definition("blended", (sample,), rounded(where(sample.eq(alpha), opacity, color), dtype)), _PARTITIONING
    )
