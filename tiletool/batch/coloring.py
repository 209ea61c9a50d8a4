"""`--alpha` and `--color`: what an input's channels are taken to mean, and what they become before filtering."""

from dataclasses import replace
from typing import Literal

from tiletool.batch.background import WHITE, Background, color_values
from tiletool.errors import InputError
from tiletool.formats import calibration, color, levels
from tiletool.formats.description import Source, Warn
from tiletool.formats.pointwise import with_channels
from tiletool.formats.registry import Format


def with_alpha_as_asked(source: Source, asked: Literal["auto", "yes", "no"]) -> Source:
    """A picture whose channels are all colour has no alpha, whatever is asked."""
    stored = source.description
    if asked == "no" and stored.alpha != "none":
        return replace(source, description=replace(stored, alpha="none"))
    if asked == "yes" and stored.alpha == "none" and stored.extra_bands:
        return replace(source, description=replace(stored, alpha="straight", alpha_band=-1))
    return source


def with_colors_for(
    source: Source, target: Format, asked: Literal["rgb", "gray"] | None, background: Background | None, warn: Warn
) -> Source:
    """RGB keeps its alpha, which the filter's own kernel lays over the background."""
    stored = source.description
    if asked is None:
        needs_srgb = stored.color in ("cmyk", "lab") and stored.color not in target.colors
        return color.in_srgb(source, warn) if needs_srgb else source
    if "c" in stored.axes[:-1]:
        raise InputError(f"--color needs the channels last, and the axes are {stored.axes}. Leave it out.")
    if stored.dtype.kind == "b":
        source = levels.with_bits_as_bytes(source)
    source = color.in_srgb(color.without_extra_bands(source, warn), warn)
    if asked == "rgb":
        source = color.as_rgb(source)
    else:
        gray = with_channels(source.description, 1, color="gray", alpha="none")
        under = 0 if stored.alpha == "none" else color_values(WHITE if background is None else background, gray)[0]
        source = color.as_gray(source, under)
    colored = source.description
    if (colored.channels != stored.channels or stored.alpha != "none") and calibration.is_calibrated(colored.metadata):
        metadata = calibration.without_channels(colored.metadata, warn)
        return replace(source, description=replace(colored, metadata=metadata))
    return source
