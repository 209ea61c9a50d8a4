"""What happens to a file's content on its way into another format: kept, converted, warned of or refused."""

from dataclasses import replace
from typing import Any

from tiletool.errors import InputError
from tiletool.formats import color
from tiletool.formats.description import Description, Metadata, Source, Warn
from tiletool.formats.registry import PNG, Format

_METADATA_NAMES = {
    "icc": "the ICC profile",
    "exif": "EXIF",
    "xmp": "XMP",
    "iptc": "IPTC",
    "nodata": "the nodata tag",
    "spacing": "calibration",
    "channels": "channel names",
    "geo": "georeferencing",
    "gdal": "GDAL's metadata",
    "imagej": "ImageJ's settings",
    "ome": "the OME image's name and date",
}
_NO_METADATA = Metadata()


def decodable_for(source: Source, origin: Format, target: Format, keeps_labels: bool, warn: Warn) -> Source:
    """The source, decoded into a colour model that can be filtered and that `target` can store.

    With `keeps_labels`, samples are picked and not mixed, so indices and bits stay as they are if `target` allows.
    """
    stored = source.description
    if stored.color not in target.colors and stored.color != "palette":
        return color.in_srgb(source, warn)
    may_stay = keeps_labels and stored.color in target.colors and _holds_type(target, stored)
    if stored.color == "palette" and not may_stay:
        return color.with_palette_applied(source)
    # An array of booleans is data and not a picture, until it is asked to become one.
    is_bilevel_picture = stored.dtype.kind == "b" and (not origin.holds_bare_arrays or target.picture_types)
    if is_bilevel_picture and not (may_stay and stored.channels == 1):
        return color.with_bits_as_bytes(source)
    return source


def _holds_type(target: Format, description: Description) -> bool:
    if description.color == "palette" and target is PNG:
        return description.dtype.itemsize == 1
    return not target.picture_types or description.dtype in target.picture_types


def storable(result: Description, target: Format, warn: Warn) -> Description:
    """The result as `target` will store it. Losing samples is an error, and losing metadata a warning."""
    if target.picture_types:
        _check_is_picture(result, target, warn)
    if target.holds_bare_arrays and result.palette is not None:
        warn(f"not kept in {target.name}: the palette.")
    if result.metadata == _NO_METADATA:
        return result
    return replace(result, metadata=_storable_metadata(result.metadata, target, warn))


def _check_is_picture(result: Description, target: Format, warn: Warn) -> None:
    if 0 in result.shape:
        raise InputError(f"{target.name} cannot hold an empty result, of shape {result.shape}. Use --format npy.")
    for position, (axis, length) in enumerate(zip(result.axes, result.shape, strict=True)):
        if length > 1 and axis not in "yx" and (axis != "c" or position != len(result.axes) - 1):
            raise InputError(
                f"{target.name} holds one picture, and the result is {result.axes} {result.shape}. "
                "Use --format tif or npy."
            )
    if not _holds_type(target, result):
        formats = "png, tif or npy" if _holds_type(PNG, result) else "tif or npy"
        raise InputError(f"{target.name} cannot hold {result.dtype} samples. Use --format {formats}.")
    if result.extra_bands == 1 and result.alpha == "none" and target is PNG:
        warn("the last band is not marked as alpha, and PNG stores it as alpha.")
    elif result.extra_bands:
        raise InputError(f"{target.name} cannot hold these {result.channels} bands. Use --format tif or npy.")
    if "y" in result.axes and "x" in result.axes[: result.axes.index("y")]:
        raise InputError(f"{target.name} needs y before x, and the axes are {result.axes}. Use --format tif or npy.")
    width, height = result.length("x"), result.length("y")
    if max(width, height) > target.max_side:
        raise InputError(
            f"{target.name} holds at most {target.max_side:,} pixels a side, and the result is {width}x{height}. "
            "Use --format tif or a smaller size."
        )


def _storable_metadata(metadata: Metadata, target: Format, warn: Warn) -> Metadata:
    cleared: dict[str, Any] = {
        kind: getattr(_NO_METADATA, kind)
        for kind in _METADATA_NAMES
        if kind not in target.metadata and getattr(metadata, kind) != getattr(_NO_METADATA, kind)
    }
    foreign = [extra for extra in metadata.extras if extra.format != target.name]
    if not cleared and not foreign:
        return metadata
    lost = [_METADATA_NAMES[kind] for kind in cleared] + [extra.label for extra in foreign if extra.label]
    if lost:
        warn(f"not kept in {target.name}: {', '.join(dict.fromkeys(lost))}.")
    return replace(metadata, **cleared, extras=tuple(extra for extra in metadata.extras if extra not in foreign))
