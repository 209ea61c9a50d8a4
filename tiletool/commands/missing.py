"""Missing samples as the kernels want them, under one value, however the file marks them."""

import math
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from tiletool.errors import InputError
from tiletool.ops.convert import masking
from tiletool.tensor.pointwise import converted, with_channels
from tiletool.tensor.sample_types import DType, can_hold, is_float
from tiletool.tensor.tensor import Tensor

Asked = float | Literal["tag"] | None
WAY_OUT = "Mark them with --nodata VALUE, or count them as valid with --nodata none."


def with_nodata(source: Tensor, asked: Asked) -> tuple[Tensor, float | None]:
    """The source, and the value of its missing samples if there is one. It keeps its mask only if there is none."""
    if asked is None:
        return replace(source, mask=None), None
    dtype = source.description.dtype
    nodata = source.description.metadata.nodata if isinstance(asked, str) else asked
    if nodata is None or not can_hold(dtype, nodata):
        nodata = math.nan if source.mask and is_float(dtype) else None
    elif asked == "tag" and dtype.kind == "f" and dtype.itemsize > 2 and 0 < abs(nodata) < math.inf:
        source = converted(source, source.description, partial(masking.snap, nodata=nodata))
    return (filled(source, nodata, dtype) if source.mask and nodata is not None else source), nodata


def filled(source: Tensor, marker: float, dtype: DType) -> Tensor:
    """Its samples in `dtype`, with `marker` in place of those that its mask hides."""
    assert source.mask is not None
    stored, mask = source.description, source.mask()
    if mask.description.shape not in (stored.shape, with_channels(stored, 1).shape):
        raise InputError(f"its bands each have a mask, and are to be mixed. {WAY_OUT}")
    fill = partial(masking.fill, marker=marker, dtype=dtype)
    return replace(converted(source, stored._replace(dtype=dtype), fill, mask), mask=None)


def with_alpha_as_mask(source: Tensor, keeps_alpha: bool) -> Tensor:
    """In a map, GDAL takes the last of two or four bands of 8 or 16 bits for the others' mask, if it is alpha."""
    stored = source.description
    has_alpha = stored.alpha != "none" and stored.alpha_band == -1 and stored.channels in (2, 4)
    is_unmarked = source.mask is None and stored.metadata.nodata is None
    if not (stored.metadata.geo and has_alpha and is_unmarked and stored.dtype in ("uint8", "uint16")):
        return source
    from tiletool.formats.gdal import with_computed_mask, without_alpha

    if keeps_alpha:
        return with_computed_mask(source, stored.channels, masking.mask_by_alpha)
    return without_alpha(with_computed_mask(source, 1, lambda samples: masking.mask_by_color(samples[..., -1:], [0])))


def with_blank_mask(source: Tensor) -> Tensor:
    """One that hides nothing, so that a result has a place to say what it lacks."""
    return replace(source, mask=lambda: Tensor.of(np.broadcast_to(True, with_channels(source.description, 1).shape)))


def in_wider_integers(source: Tensor) -> tuple[Tensor, int]:
    """Masked integers in a type that has a value to spare for the missing ones, and that value."""
    dtype = source.description.dtype
    _check_room(dtype)
    wider = np.dtype(np.uint8 if dtype.kind == "b" else f"{dtype.kind}{2 * dtype.itemsize}")
    marker = int(np.iinfo(wider).min or np.iinfo(wider).max)
    return filled(source, marker, wider), marker


def in_floats(source: Tensor, result: DType) -> Tensor:
    """Masked integers in a type that holds them and the result's values exactly, with NaN for the missing ones."""
    dtype = source.description.dtype
    _check_room(dtype)
    is_narrow = dtype.itemsize <= 2 and (result.itemsize <= 2 or result == np.float32)
    return filled(source, math.nan, np.dtype(np.float32 if is_narrow else np.float64))


def _check_room(dtype: DType) -> None:
    if dtype.itemsize == 8:
        raise InputError(f"a mask hides some samples, and {dtype} has no value to spare for them. {WAY_OUT}")
