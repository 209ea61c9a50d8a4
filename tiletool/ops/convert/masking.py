"""From masks to a value that marks missing samples, and back. The last axis of every array is its channels."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tile_engine import Array, Expr, Parameter, where
from tiletool.errors import warn
from tiletool.ops.convert.pixelwise import Pixel, map_pixels
from tiletool.tensor.sample_types import DType, is_saturated, rounded

_GDALS_TOLERANCE = 2 * float(np.finfo(np.float32).eps)  # as a share of the sum of the two values, in any float type


def fill(samples: NDArray[Any], mask: NDArray[Any], marker: float, dtype: DType) -> NDArray[Any]:
    """The samples in `dtype`, which must hold them all, with `marker` wherever the mask is 0."""
    return map_pixels(_fill, [samples, mask], samples.shape[-1], dtype, marker=marker)


def _fill(_channel: Expr, pixel: Pixel, mask: Pixel, dtype: DType) -> Expr:
    return where(mask.own.astype(np.bool_), pixel.own.astype(dtype), Parameter("marker", dtype))


def is_unmasked(mask: NDArray[Any], channels: int) -> NDArray[Any]:
    """A mask of any type as booleans, for so many channels. It has as many, or one that they share."""
    return map_pixels(_is_unmasked, [mask], channels)


def _is_unmasked(_channel: Expr, mask: Pixel) -> Expr:
    return mask.own.astype(np.bool_)


def snap(samples: NDArray[Any], nodata: float) -> NDArray[Any]:
    """Floats, with `nodata` in place of those that GDAL takes for it."""
    return map_pixels(_snap, [samples], samples.shape[-1], nodata=nodata)


def _snap(_channel: Expr, pixel: Pixel) -> Expr:
    nodata = Parameter("nodata", pixel.dtype)
    return where(_equals(pixel.own, nodata), nodata, pixel.own)


def _equals(sample: Expr, nodata: Expr) -> Expr:
    """Near the end of the range the sum overflows, which is what lets a tag of -3.40282e+38 match the lowest float."""
    if sample.dtype.kind != "f":
        return sample.eq(nodata)
    is_close = abs(sample - nodata) < abs(sample + nodata) * _GDALS_TOLERANCE
    return sample.eq(nodata) | is_close | (sample.ne(sample) & nodata.ne(nodata))


def mask_by_band(samples: NDArray[Any], values: Sequence[float | None]) -> NDArray[Any]:
    """For a nodata value in each band, or none."""
    nodata = np.array([value or 0 for value in values], samples.dtype)
    is_given = np.array([value is not None for value in values])
    return map_pixels(_mask_by_band, [samples], len(values), nodata=nodata, is_given=is_given)


def _mask_by_band(channel: Expr, pixel: Pixel) -> Expr:
    nodata, is_given = Array("nodata", pixel.dtype, (pixel.channels,)), Array("is_given", np.bool_, (pixel.channels,))
    return ~(is_given[channel] & _equals(pixel.own, nodata[channel]))


def mask_by_color(samples: NDArray[Any], color: Sequence[float]) -> NDArray[Any]:
    """For pixels that are missing only if every band has its value."""
    return map_pixels(_mask_by_color, [samples], 1, color=np.array(color, samples.dtype))


def _mask_by_color(_channel: Expr, pixel: Pixel) -> Expr:
    color = Array("color", pixel.dtype, (pixel.channels,))
    return functools.reduce(
        lambda left, right: left | right, (pixel[band].ne(color[band]) for band in range(pixel.channels))
    )


def mask_by_alpha(samples: NDArray[Any]) -> NDArray[Any]:
    """The last band is alpha, which is itself always valid."""
    return map_pixels(_mask_by_alpha, [samples], samples.shape[-1])


def _mask_by_alpha(channel: Expr, pixel: Pixel) -> Expr:
    return channel.eq(pixel.channels - 1) | pixel[pixel.channels - 1].ne(0)


def split(arrays: Sequence[NDArray[Any]], stored: DType, dtype: DType) -> tuple[NDArray[Any], NDArray[Any]]:
    """Floats that were `stored` and in which NaN is missing, as integers in which it is 0, and their mask."""
    flat, shape = arrays[0].reshape(-1, 1), arrays[0].shape
    if dtype != stored and map_pixels(_saturates, [flat], 1, dtype).any():
        warn(f"some values are beyond what {dtype} holds, and were saturated.")
    return map_pixels(_unmark, [flat], 1, dtype).reshape(shape), map_pixels(_is_number, [flat], 1).reshape(shape)


def _unmark(_channel: Expr, pixel: Pixel, dtype: DType) -> Expr:
    return rounded(pixel.own, dtype)


def _is_number(_channel: Expr, pixel: Pixel) -> Expr:
    return pixel.own.eq(pixel.own)


def _saturates(_channel: Expr, pixel: Pixel, dtype: DType) -> Expr:
    return pixel.own.eq(pixel.own) & is_saturated(pixel.own, dtype)
