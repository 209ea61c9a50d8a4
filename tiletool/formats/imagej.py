"""ImageJ's description of a stack: calibration, channel names and settings."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from tifffile import RESUNIT, TiffPage, imagej_description, imagej_metadata_tag

from tiletool.formats.description import Description, Metadata, Spacing, Warn

_TYPES = ("uint8", "uint16", "int16", "float32")
_LAYOUT_KEYS = frozenset({"ImageJ", "images", "channels", "slices", "frames", "hyperstack", "order", "SCIFIO"})
_CALIBRATION_KEYS = frozenset({"unit", "yunit", "zunit", "tunit", "spacing", "finterval"})
_DEFAULTS = (("mode", "grayscale"), ("loop", False))
_BINARY_KEYS = frozenset({"Info", "Labels", "Ranges", "LUTs", "Properties"})  # these have a tag of their own
_DRAWINGS = frozenset({"ROI", "Overlays", "Plot"})
_RESOLUTION_TAGS = {"x": 282, "y": 283}


def described(metadata: Metadata, stored: Mapping[str, Any], page: TiffPage, axes: str, warn: Warn) -> Metadata:
    """`metadata` with what ImageJ has stored."""
    if drawings := _DRAWINGS & stored.keys():
        warn(f"not kept: ImageJ's {', '.join(sorted(drawings))}.")
    omitted = _LAYOUT_KEYS | _CALIBRATION_KEYS | _DRAWINGS
    settings = {key: value for key, value in stored.items() if key not in omitted}
    for key, default in _DEFAULTS:
        if settings.get(key) == default:
            del settings[key]
    names = _channel_names(settings.get("Labels", ()), stored.get("channels", 1))
    if names:
        del settings["Labels"]
    spacing = _spacing(stored, page, axes)
    return replace(
        metadata,
        dpi=None if "x" in spacing else metadata.dpi,  # the same tags hold either
        spacing=spacing,
        channels=tuple({"Name": name} for name in names),
        imagej=settings,
    )


def _channel_names(labels: str | list[str], channels: int) -> list[str]:
    """ImageJ labels each plane. Labels that depend on the channel alone are the channels' names."""
    labels = [labels] if isinstance(labels, str) else list(labels)
    names = labels[:channels]
    return names if len(names) == channels and labels == names * (len(labels) // channels) else []


def _spacing(stored: Mapping[str, Any], page: TiffPage, axes: str) -> dict[str, Spacing]:
    unit = _unescaped(stored.get("unit", ""))
    has_unit = unit not in ("", "pixel", "pixels")
    sizes = {}
    if has_unit or (page.resolutionunit == RESUNIT.NONE and page.resolution != (1, 1)):
        for axis, code in _RESOLUTION_TAGS.items():
            pixels, units = page.tags.valueof(code, (1, 1))[:2]
            sizes[axis] = Fraction(units, pixels) if pixels else Fraction(0)
    # ImageJ leaves out a spacing of 1.
    sizes["z"] = _decimal(stored.get("spacing", int(has_unit and "z" in axes)))
    sizes["t"] = _decimal(stored.get("finterval", 0))
    units = {axis: _unescaped(stored.get(f"{axis}unit", "sec" if axis == "t" else unit)) for axis in sizes}
    return {axis: Spacing(size, units[axis]) for axis, size in sizes.items() if size}


def _decimal(number: Any) -> Fraction:
    return Fraction(repr(number)) if type(number) in (int, float) and math.isfinite(number) else Fraction(0)


def _unescaped(text: Any) -> str:
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), str(text))


def obstacle(result: Description) -> str | None:
    """What ImageJ cannot hold of this array, if anything."""
    if result.dtype.name not in _TYPES:
        return f"{result.dtype} samples"
    is_rgb = result.color == "rgb" and result.dtype == "uint8" and result.channels <= 4
    if not re.fullmatch("t?z?c?yxc?" if is_rgb or result.channels == 1 else "t?z?c?yx", result.axes):
        return f"the axes {result.axes or 'of a single value'} in {result.dtype}"
    return None


def writer_options(result: Description, axes: str, byte_order: Any) -> dict[str, Any]:
    """The description, the tags and the resolution, given tifffile's names for the axes."""
    metadata, spacing = result.metadata, result.metadata.spacing
    settings = {key: value for key, value in metadata.imagej.items() if key not in _BINARY_KEYS}
    binary = {key: value for key, value in metadata.imagej.items() if key in _BINARY_KEYS}
    if metadata.channels:
        binary["Labels"] = [channel["Name"] for channel in metadata.channels] * result.length("t") * result.length("z")
    unit = next((spacing[axis].unit for axis in "xyz" if axis in spacing), "")
    if unit:
        settings["unit"] = unit
    for axis, key in (("z", "spacing"), ("t", "finterval")):
        if axis in spacing:
            settings[key] = float(spacing[axis].size)
    for axis in sorted(spacing.keys() & set("yzt")):
        if spacing[axis].unit != ("sec" if axis == "t" else unit):
            settings[f"{axis}unit"] = spacing[axis].unit
    is_rgb, is_indexed = result.channels > 1, result.palette is not None
    text = imagej_description(result.shape, axes, rgb=is_rgb, colormapped=is_indexed, **settings)
    options: dict[str, Any] = {
        "description": re.sub(r"[^\0-\x7f]", lambda match: f"\\u{ord(match[0]):04X}", text),
        "extratags": list(imagej_metadata_tag(binary, byte_order)),
    }
    if spacing.keys() & {"x", "y"}:
        resolution = [float(1 / spacing[axis].size) if axis in spacing else 1 for axis in "xy"]
        options |= {"resolution": resolution, "resolutionunit": RESUNIT.NONE}
    return options
