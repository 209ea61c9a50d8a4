"""`--background` as sample values: under alpha, and around a padded picture."""

from typing import NamedTuple

import numpy as np

from tiletool.errors import InputError
from tiletool.formats.description import COLOR_CHANNELS, Description
from tiletool.ops.sample_types import is_float


class Paint(NamedTuple):
    """A colour, each part from 0 to 255."""

    red: int
    green: int
    blue: int
    alpha: int = 255


Background = Paint | float
WHITE = Paint(255, 255, 255)


def padding_pixel(background: Background | None, result: Description) -> tuple[float, ...]:
    """The value of each channel outside the picture."""
    if background is None:
        nodata = result.metadata.nodata
        return (0.0 if nodata is None else _checked(nodata, result),) * result.channels
    if result.alpha == "none":
        return color_values(background, result)
    opacity = background.alpha / 255 if isinstance(background, Paint) else 1.0
    pixel = list(color_values(background, result))
    pixel.insert(result.channels + result.alpha_band, _at_range(opacity, result))
    return tuple(pixel)


def color_values(background: Background, description: Description) -> tuple[float, ...]:
    """The value of each channel but alpha, in the samples' own range."""
    if not isinstance(background, Paint):
        return (_checked(background, description),) * (COLOR_CHANNELS[description.color] + description.extra_bands)
    if description.extra_bands:
        raise InputError(
            f"a colour does not say what these {description.channels} bands hold. Give --background a number."
        )
    if description.palette is not None:
        return (_palette_index(background, description),)
    red, green, blue = background.red / 255, background.green / 255, background.blue / 255
    if description.color == "gray":
        gray = 0.299 * red + 0.587 * green + 0.114 * blue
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
    wanted = [paint.red, paint.green, paint.blue, paint.alpha][: description.palette.shape[1]]
    entries: list[list[int]] = (description.palette >> 8).tolist()
    if wanted not in entries:
        raise InputError("the --background colour is not in the palette. Give it an index, or use another filter.")
    return entries.index(wanted)
