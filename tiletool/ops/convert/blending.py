"""Laying a picture over a colour, and one frame of an animation over another."""

import numpy as np

from tile_engine import Expr, Parameter, where
from tiletool.ops.convert.pixelwise import Pixel, map_pixels
from tiletool.tensor.boxes import Samples
from tiletool.tensor.sample_types import FLOAT64, full_scale, rounded


def blended(white: int | None, under: Samples, over: Samples) -> Samples:
    """The last channel of each is straight alpha. `white` is the full scale, if that is not the type's."""
    return map_pixels(_blend, [under, over], over.shape[-1], full=float(white or np.iinfo(over.dtype).max))


def _blend(channel: Expr, under: Pixel, over: Pixel) -> Expr:
    alpha = over.channels - 1
    upper, covering, lower, beneath = (
        each.astype(FLOAT64) for each in (over.own, over[alpha], under.own, under[alpha])
    )
    showing = beneath * (1 - covering / Parameter("full", FLOAT64))
    opacity = covering + showing
    color = where(covering > 0, (upper * covering + lower * showing) / opacity, lower)
    return rounded(where(channel.eq(alpha), opacity, color), over.dtype)


def flatten(samples: Samples, is_straight: bool, background: float) -> Samples:
    """Lay the colours over `background`. The last band is alpha, and goes."""
    return map_pixels(_flatten, [samples], samples.shape[-1] - 1, is_straight, under=background).view(samples.dtype)


def _flatten(channel: Expr, pixel: Pixel, is_straight: bool) -> Expr:
    work = np.float32 if pixel.dtype.itemsize < 4 else np.float64
    color, share = pixel[channel].astype(work), pixel[pixel.channels - 1].astype(work) / float(full_scale(pixel.dtype))
    return rounded((color * share if is_straight else color) + Parameter("under", work) * (1 - share), pixel.dtype)
