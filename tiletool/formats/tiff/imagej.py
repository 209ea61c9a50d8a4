"""ImageJ's description of a stack: calibration, channel names and settings."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from tifffile import DATATYPE, PHOTOMETRIC, RESUNIT, TiffFile, TiffPage, imagej_metadata_tag

from tiletool.errors import MetadataLoss, warn
from tiletool.formats.tiff.geotiff import DECIMAL
from tiletool.tensor.description import Description, Metadata
from tiletool.tensor.units import Spacing

_TYPES = ("uint8", "uint16", "int16", "float32")
_LAYOUT_KEYS = frozenset({"ImageJ", "images", "channels", "slices", "frames", "hyperstack", "order", "SCIFIO"})
_CALIBRATION_KEYS = frozenset({"unit", "yunit", "zunit", "tunit", "spacing", "finterval"})
_DEFAULTS = (("mode", "grayscale"), ("loop", "false"))
_BINARY_KEYS = frozenset({"Info", "Labels", "Ranges", "LUTs", "Properties"})  # these have a tag of their own
_DRAWINGS = frozenset({"ROI", "Overlays", "Plot"})
_RESOLUTION_TAGS = {"x": 282, "y": 283}
_COLORMAP_TAG = 320
_INVERTED_TABLE = tuple(range(255, -1, -1)) * 3
_MICROMETRES_PER_CENTIMETRE = 10_000


def described(metadata: Metadata, tiff: TiffFile, page: TiffPage, axes: str) -> Metadata:
    """`metadata` with what ImageJ has stored."""
    binary = {key: value for key, value in (tiff.imagej_metadata or {}).items() if key in _BINARY_KEYS | _DRAWINGS}
    stored = _properties(tiff.pages.first.imagej_description or "") | binary
    if drawings := _DRAWINGS & stored.keys():
        warn(f"not kept: ImageJ's {', '.join(sorted(drawings))}.", MetadataLoss)
    omitted = _LAYOUT_KEYS | _CALIBRATION_KEYS | _DRAWINGS
    settings = {key: value for key, value in stored.items() if key not in omitted}
    if "LUTs" in settings:
        settings.setdefault("mode", "color")
    for key, default in _DEFAULTS:
        if settings.get(key) == default:
            del settings[key]
    if table := _look_up_table(page):
        settings["Colormap"] = table
    names = _channel_names(settings.get("Labels", ()), stored.get("channels", 1) if "c" in axes else 1)
    if names:
        del settings["Labels"]
    spacing = _spacing(stored, page, axes)
    return metadata._replace(
        dpi=None if "x" in spacing else metadata.dpi,  # the same tags hold either
        spacing=spacing,
        channels=tuple({"Name": name} for name in names),
        imagej=settings,
    )


def _properties(text: str) -> dict[str, Any]:
    """The description is a file of Java properties."""
    return {
        key: _parsed(value) for key, value in re.findall(r"^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)\s*?$", text, re.MULTILINE)
    }


def _parsed(value: str) -> int | float | str:
    if re.fullmatch(r"[-+]?[0-9]+", value):
        return int(value)
    if re.fullmatch(DECIMAL, value):
        return float(value)

    def unescaped(match: re.Match[str]) -> str:
        return chr(int(match[1], 16)) if match[1] else {"t": "\t", "n": "\n", "r": "\r"}.get(match[2], match[2])

    halves = re.sub(r"\\(?:u([0-9A-Fa-f]{4})|(.))", unescaped, value)  # Java escapes each half of a surrogate pair
    return halves.encode("utf-16-be", "surrogatepass").decode("utf-16-be", "replace")


def _escaped(value: Any) -> str:
    def escape(match: re.Match[str]) -> str:
        return "\\u" + match[0].encode("utf-16-be").hex(" ", 2).upper().replace(" ", "\\u")

    return re.sub(r"[^ -~]|\\", escape, str(value))


def _look_up_table(page: TiffPage) -> tuple[int, ...]:
    """The 256 reds, greens and blues that show grey samples. Empty if a palette or `is_inverted` says it all."""
    if page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
        return ()
    is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE
    table = _INVERTED_TABLE if is_inverted else ()
    if page.colormap is not None and page.colormap.size == len(_INVERTED_TABLE):
        table = tuple((page.colormap >> 8).ravel().tolist())
    return () if is_inverted and table == _INVERTED_TABLE and np.dtype(page.dtype).kind in "bu" else table


def _channel_names(labels: str | list[str], channels: int) -> list[str]:
    """ImageJ labels each plane. Labels that tell only the channels apart, and hold no notes, are their names."""
    labels = [labels] if isinstance(labels, str) else list(labels)
    names = labels[:channels]
    are_names = len(set(names)) > 1 and not re.search("[\n=]", "".join(names))
    return names if are_names and len(names) == channels and labels == names * (len(labels) // channels) else []


def _spacing(stored: Mapping[str, Any], page: TiffPage, axes: str) -> dict[str, Spacing]:
    unit = str(stored.get("unit", ""))
    has_unit = unit not in ("", "pixel", "pixels")
    sizes = {}
    if has_unit or (page.resolutionunit == RESUNIT.NONE and page.resolution != (1, 1)):
        # ImageJ takes the resolution to be in the description's unit, but for this one pair.
        factor = _MICROMETRES_PER_CENTIMETRE if (unit, page.resolutionunit) == ("um", RESUNIT.CENTIMETER) else 1
        for axis, code in _RESOLUTION_TAGS.items():
            pixels, units = page.tags.valueof(code, (1, 1))[:2]
            sizes[axis] = factor * Fraction(units, pixels) if pixels else Fraction(0)
    # ImageJ leaves out a spacing of 1, and ignores its sign.
    sizes["z"] = abs(_decimal(stored.get("spacing", int(has_unit and "z" in axes))))
    sizes["t"] = _decimal(stored.get("finterval", 0))
    units = {axis: str(stored.get(f"{axis}unit", "sec" if axis == "t" else unit)) for axis in sizes} | {"x": unit}
    return {axis: Spacing(size, units[axis]) for axis, size in sizes.items() if size > 0}


def _decimal(number: Any) -> Fraction:
    return Fraction(repr(number)) if type(number) in (int, float) and math.isfinite(number) else Fraction(0)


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
    tags: list[Any] = list(imagej_metadata_tag(binary, byte_order))
    if (table := settings.pop("Colormap", ())) and result.color == "gray":
        tags.append((_COLORMAP_TAG, DATATYPE.SHORT, len(table), [level << 8 for level in table], True))
    properties = _layout(result, axes) | settings | _calibration(spacing)
    options: dict[str, Any] = {
        "description": "".join(f"{key}={_escaped(value)}\n" for key, value in properties.items()),
        "extratags": tags,
    }
    if spacing.keys() & {"x", "y"}:
        resolution = [float(1 / spacing[axis].size) if axis in spacing else 1 for axis in "xy"]
        options |= {"resolution": resolution, "resolutionunit": RESUNIT.NONE}
    return options


def _layout(result: Description, axes: str) -> dict[str, Any]:
    lengths = dict(zip(axes, result.shape, strict=True))
    counts = {key: lengths.get(axis, 1) for axis, key in (("C", "channels"), ("Z", "slices"), ("T", "frames"))}
    layout = {"ImageJ": "1.11a", "images": math.prod(counts.values())}
    layout |= {key: count for key, count in counts.items() if count > 1} | {"hyperstack": "true"}
    return layout | ({"mode": "grayscale"} if result.color == "gray" else {}) | {"loop": "false"}


def _calibration(spacing: Mapping[str, Spacing]) -> dict[str, Any]:
    unit = next((spacing[axis].unit for axis in "xyz" if axis in spacing), "")
    properties: dict[str, Any] = {"unit": unit} if unit else {}
    for axis, key in (("z", "spacing"), ("t", "finterval")):
        if axis in spacing:
            properties[key] = float(spacing[axis].size)
    for axis in sorted(spacing.keys() & set("yzt")):
        if spacing[axis].unit != ("sec" if axis == "t" else unit):
            properties[f"{axis}unit"] = spacing[axis].unit
    return properties
