"""What an input's channels are taken to mean, and what they become before filtering."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from tiletool.commands import background
from tiletool.errors import InputError
from tiletool.formats import conversion
from tiletool.formats.registry import Format
from tiletool.ops.convert import blending, color, levels
from tiletool.tensor import calibration
from tiletool.tensor.description import Description
from tiletool.tensor.pointwise import converted, with_channels
from tiletool.tensor.tensor import Tensor

UnderAlpha = Callable[[Description], tuple[float, ...]]

_STEEPEST_LOOK_UP = 0xFFFF // 16  # from one entry to the next; tables for labels jump much further


def expanded(source: Tensor, origin: Format, target: Format, keeps_samples: bool, nodata: float | None) -> Tensor:
    way_out = "Use --filter mode or nearest, no --color, and a format that keeps the samples"
    return _unless_hiding(nodata, source, conversion.expanded_for(source, origin, target, keeps_samples), way_out)


def shows_intensities(stored: Description) -> bool:
    """Whether its palette is an ImageJ look-up table that changes gradually, so that samples may be mixed."""
    if stored.palette is None or stored.storage.flavor != "imagej":
        return False
    # Some tables mark the two ends of the range in colours of their own.
    return bool(np.abs(np.diff(stored.palette[1:-1].astype(int), axis=0)).max(initial=0) <= _STEEPEST_LOOK_UP)


def with_alpha_as_asked(source: Tensor, asked: Literal["auto", "yes", "no"]) -> Tensor:
    """A picture whose channels are all colour has no alpha, whatever is asked."""
    stored = source.description
    if asked == "no" and stored.alpha != "none":
        return replace(source, description=stored._replace(alpha="none"))
    if asked == "yes" and stored.alpha == "none" and stored.extra_bands:
        return replace(source, description=stored._replace(alpha="straight", alpha_band=-1))
    return source


def with_colors_for(source: Tensor, target: Format, nodata: float | None, keeps_labels: bool) -> Tensor:
    """In sRGB, if `target` cannot state its colours as they are. Labels and measurements keep their values."""
    stored = source.description
    if stored.color not in ("cmyk", "lab") or stored.color in target.colors:
        is_data = keeps_labels or nodata is not None or stored.holds_measurements or stored.dtype.kind != "u"
        if is_data or target.marks_only_nan or target.is_store or conversion.holds_color_space(target, stored):
            return source
        color.check_has_profile(stored, f"stored in {target.name}", "Use --format png")
        return color.in_srgb_keeping_gray(source)
    way_out = "Use --format tif" if stored.color == "cmyk" else "Convert it to RGB first"
    return _unless_hiding(nodata, source, color.in_srgb(source), way_out)


def with_room_for_alpha(source: Tensor, target: Format) -> Tensor:
    """An opaque picture gains alpha, if `target` is a picture format that has it."""
    stored = source.description
    is_plain = stored.color in ("gray", "rgb") and stored.alpha == "none" and not (stored.extra_bands or stored.white)
    is_held = target.has_alpha and stored.dtype.kind == "u" and stored.dtype in target.picture_types
    return color.with_opaque_alpha(source) if is_plain and is_held else source


def with_color_as_asked(
    source: Tensor, asked: Literal["rgb", "rgba", "gray"], under_alpha: UnderAlpha, nodata: float | None
) -> Tensor:
    """RGB keeps its alpha, which the filter's own kernel lays over the background."""
    stored, way_out = source.description, "Leave --color out"
    if "c" in stored.axes[:-1]:
        raise InputError(f"--color needs the channels last, and the axes are {stored.axes}. Leave it out.")
    if stored.is_inverted:  # a measurement, whose look is now asked for
        source = _unless_hiding(nodata, source, levels.from_black(source), way_out)
    if stored.dtype.kind == "b":
        source = levels.with_bits_as_bytes(source)
    bands = color.without_extra_bands(source)
    source = _unless_hiding(nodata, bands, color.in_srgb(bands), way_out)
    if asked != "gray":
        source = color.as_rgb(source)
        if asked == "rgba" and source.description.alpha == "none":
            source = color.with_opaque_alpha(source)
    else:
        one_channel = with_channels(source.description, 1, color="gray", alpha="none")
        gray = color.as_gray(source, 0 if stored.alpha == "none" else under_alpha(one_channel)[0])
        source = gray if source.description.channels == 1 else _unless_hiding(nodata, source, gray, way_out)
    colored = source.description
    if (colored.channels != stored.channels or stored.alpha != "none") and calibration.is_calibrated(colored.metadata):
        metadata = calibration.without_channels(colored.metadata)
        return replace(source, description=colored._replace(metadata=metadata))
    return source


def flattened(source: Tensor, nodata: float | None) -> Tensor:
    """Lay any alpha over white."""
    if (stored := source.description).alpha == "none":
        return source
    opaque = with_channels(stored, stored.channels - 1, alpha="none")
    white = background.under_alpha(None, opaque, None)[0]
    flatten = partial(blending.flatten, is_straight=stored.alpha == "straight", background=white)
    return _unless_hiding(nodata, source, converted(source, opaque, flatten), "Leave --color out")


def _unless_hiding(nodata: float | None, before: Tensor, after: Tensor, way_out: str) -> Tensor:
    if nodata is not None and after.open is not before.open:
        raise InputError(
            f"the value {nodata:g} marks missing samples, and converting them to colours would hide which they are. "
            f"{way_out}, or give --nodata none."
        )
    return after
