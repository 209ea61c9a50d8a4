"""`--background` as sample values: under alpha, and around a padded picture."""

import contextlib
from typing import NamedTuple

import numpy as np

from tiletool.errors import InputError, UsageError
from tiletool.tensor.description import COLOR_CHANNELS, Description
from tiletool.tensor.sample_types import LUMA, DType, can_hold, full_scale, is_float


class Paint(NamedTuple):
    """A colour, each part from 0 to 255."""

    red: int
    green: int
    blue: int
    alpha: int = 255


Background = Paint | float
WHITE = Paint(255, 255, 255)


def parse_background(text: str | None) -> Background | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        return float(text)
    from PIL import ImageColor

    try:
        return Paint(*ImageColor.getrgb("#0000" if text.lower() == "transparent" else text))
    except ValueError:
        raise UsageError(f"--background {text} is neither a number nor a colour such as white or '#336699'.") from None


def padding_pixel(background: Background | None, result: Description, scale: Description) -> tuple[float, ...]:
    """The value of each channel outside the picture. `scale` has the type on whose range the result's values lie."""
    if background is None:
        nodata = result.metadata.nodata
        return ((result.clear_index or 0) if nodata is None else _checked(nodata, result),) * result.channels
    painted = result
    if not is_float(scale.dtype) and can_hold(result.dtype, full_scale(scale.dtype)):
        painted = result._replace(dtype=scale.dtype, white=scale.white)
    if isinstance(background, Paint):
        pixel, opacity = list(_paint_values(background, painted)), background.alpha / 255
    else:
        pixel, opacity = list(_number_values(_checked(background, result), result)), 1.0
    if result.alpha != "none":
        pixel.insert(result.channels + result.alpha_band, _at_range(opacity, painted))
    return tuple(pixel)


def under_alpha(background: Background | None, decoded: Description, scaled_to: DType | None) -> tuple[float, ...]:
    """The value of each channel but alpha, on the input's range. A number is on the output's, if that is scaled."""
    if background is None or isinstance(background, Paint):
        return _paint_values(background or WHITE, decoded)
    if scaled_to is None:
        return _number_values(_checked(background, decoded), decoded)
    share = _checked(background, decoded._replace(dtype=scaled_to)) / full_scale(scaled_to)
    return _number_values(share * full_scale(decoded.dtype), decoded)


def _number_values(number: float, description: Description) -> tuple[float, ...]:
    return (number,) * (COLOR_CHANNELS[description.color] + description.extra_bands)


def _paint_values(paint: Paint, description: Description) -> tuple[float, ...]:
    if description.extra_bands:
        raise InputError(
            f"a colour does not say what these {description.channels} bands hold. Give --background a number."
        )
    if description.palette is not None:
        return (_palette_index(paint, description),)
    red, green, blue = paint.red / 255, paint.green / 255, paint.blue / 255
    if description.color == "gray":
        gray = LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
        parts = [1 - gray if description.is_inverted else gray]
    elif description.color == "cmyk":
        lightest = max(red, green, blue)
        parts = [*(1 - part / lightest if lightest else 0 for part in (red, green, blue)), 1 - lightest]
    else:
        parts = [red, green, blue]
    return tuple(_at_range(part, description) for part in parts)


def _at_range(fraction: float, description: Description) -> float:
    if is_float(description.dtype):
        return fraction
    full = 1 if description.dtype.kind == "b" else description.white or np.iinfo(description.dtype).max
    return min(round(fraction * full), full)


def _checked(number: float, description: Description) -> float:
    if is_float(description.dtype):
        return number
    if description.palette is not None:
        lowest, highest = 0, len(description.palette) - 1
    elif description.dtype.kind == "b":
        lowest, highest = 0, 1
    elif description.white:
        lowest, highest = 0, description.white
    else:
        lowest, highest = np.iinfo(description.dtype).min, np.iinfo(description.dtype).max
    if not (lowest <= number <= highest and number == int(number)):
        raise InputError(
            f"{number:g} is not a value here. Give --background a whole number from {lowest} to {highest}."
        )
    return int(number)


def _palette_index(paint: Paint, description: Description) -> int:
    assert description.palette is not None
    if not paint.alpha and (clear := description.clear_index) is not None:
        return clear
    wanted = [paint.red, paint.green, paint.blue, paint.alpha][: description.palette.shape[1]]
    entries: list[list[int]] = (description.palette >> 8).tolist()
    if wanted not in entries:
        raise InputError("the --background colour is not in the palette. Give it an index, or use --color rgb.")
    return entries.index(wanted)
