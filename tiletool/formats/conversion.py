"""What happens to a file's content on its way into another format: kept, converted, warned of or refused."""

from typing import Any

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats.encoding import Coding, Encoding
from tiletool.formats.registry import AVIF, BMP, GIF, JPEG, PGM, PNG, TIFF, WEBP, Format, check_coding
from tiletool.ops.convert import levels
from tiletool.tensor.color_spaces import CODES, codes_in
from tiletool.tensor.description import STATED_OFFSET, Description, Extra, Metadata
from tiletool.tensor.sampling import Method
from tiletool.tensor.tensor import Tensor

_METADATA_NAMES = {
    "icc": "the ICC profile",
    "exif": "EXIF",
    "xmp": "XMP",
    "iptc": "IPTC",
    "spacing": "calibration",
    "channels": "channel names",
    "geo": "georeferencing",
    "gdal": "GDAL's metadata",
    "imagej": "ImageJ's settings",
    "ome": "the OME image's name and date",
    "scanner": "the place in the scanner",
    "timing": "the frames' durations and loops",
}
_NO_METADATA = Metadata()


def expanded_for(source: Tensor, origin: Format, target: Format, keeps_labels: bool) -> Tensor:
    """The source with samples that can be filtered, and that look the same in `target`.

    With `keeps_labels`, samples are picked and not mixed, so they stay as they are stored if `target` allows.
    """
    stored = source.description
    may_stay = keeps_labels and stored.color in target.colors and holds_type(target, stored)
    if stored.color == "palette":
        return source if may_stay and _holds_palette(target, stored) else levels.with_palette_applied(source)
    may_stay &= stored.channels == 1
    if stored.is_inverted and not stored.holds_measurements and not (may_stay and target is TIFF):
        source = levels.from_black(source)
    if stored.white and not (may_stay and (target in (PNG, PGM) or not target.picture_types)):
        source = levels.at_full_range(source)
    # An array of booleans is data and not a picture, until it is asked to become one.
    if stored.dtype.kind == "b" and (not origin.holds_bare_arrays or target.picture_types) and not may_stay:
        source = levels.with_bits_as_bytes(source)
    return source


def holds_type(target: Format, description: Description) -> bool:
    if description.color == "palette" and target.picture_types:
        return description.dtype.itemsize == 1
    storage = description.storage
    if target is AVIF and description.dtype == "uint16":  # as deep as the picture that it came from
        return storage.bits in (10, 12)
    if target is JPEG and description.dtype == "uint16":
        return storage.bits > 8 and storage.compression == "lossless"
    return not target.picture_types or description.dtype in target.picture_types


def _holds_palette(target: Format, description: Description) -> bool:
    assert description.palette is not None
    see_through = [opacity for opacity in description.palette[:, 3:].ravel().tolist() if opacity < 0xFFFF]
    if target is BMP:
        return not description.palette[:, 3:].size
    return target not in (GIF, TIFF) or see_through in ([], [0])


def holds_color_space(target: Format, description: Description) -> bool:
    """Whether `target` can say what the samples' colours are, so that they need no conversion."""
    codes = codes_in(description.metadata)
    if codes and _holds_codes(target, codes):
        return True
    if codes and codes.label:
        return False
    is_always_rgb = target in (WEBP, GIF) or (target is AVIF and description.alpha != "none")
    holds_profile = "icc" in target.metadata and not (description.color == "gray" and is_always_rgb)
    return holds_profile or not description.metadata.icc


def _holds_codes(target: Format, codes: Extra) -> bool:
    is_full_range = bool(codes.content[3])
    return target is PNG or (target is AVIF and is_full_range)


def storable(result: Description, target: Format) -> Description:
    """The result as `target` will store it. Losing samples is an error, and losing metadata a warning."""
    if target.picture_types:
        _check_is_picture(result, target)
    if not target.picture_types and target is not TIFF and result.palette is not None:
        warn(f"not kept in {target.name}: the palette.", MetadataLoss)
    if result.storage.has_labels and target is TIFF:
        warn("not kept in TIFF: that its samples are labels. Resample it with --filter mode.", MetadataLoss)
    if result.white or result.is_inverted:
        result = _with_storable_levels(result, target)
    if result.metadata == _NO_METADATA:
        return result
    return result._replace(metadata=_storable_metadata(result.metadata, target))


def _with_storable_levels(result: Description, target: Format) -> Description:
    """For samples that have not been expanded. Their values come first, and then their look."""
    is_packed_png = target is PNG and result.white in (3, 15) and result.channels == 1
    is_deep_avif = target is AVIF and result.dtype == "uint16"
    if result.white and not (is_packed_png or is_deep_avif or target.reader == PGM.reader):
        if not target.holds_bare_arrays:
            warn(
                f"not kept in {target.name}: that {result.white} is white. The values are, so it looks darker.",
                MetadataLoss,
            )
        result = result._replace(white=None)
    if result.is_inverted and target is not TIFF:
        if not target.holds_bare_arrays:
            warn(f"not kept in {target.name}: that 0 is white. The values are, so it looks inverted.", MetadataLoss)
        result = result._replace(is_inverted=False)
    return result


def _check_is_picture(result: Description, target: Format) -> None:
    if 0 in result.shape:
        raise InputError(f"{target.name} cannot hold an empty result, of shape {result.shape}. Use --format npy.")
    if result.axes not in ("yx", "yxc"):
        _check_axes(result, target)
    if not holds_type(target, result):
        formats = "png, tif or npy" if holds_type(PNG, result) else "tif or npy"
        narrower = ", or --dtype uint8" if result.dtype == "uint16" else ""
        raise InputError(f"{target.name} cannot hold {result.dtype} samples. Use --format {formats}{narrower}.")
    if result.extra_bands == 1 and result.alpha == "none" and target is PNG:
        warn("the last band is not marked as alpha, and PNG stores it as alpha.")
    elif result.extra_bands:
        raise InputError(
            f"{target.name} cannot hold these {result.channels} bands. "
            "Use --format tif or npy, or resample with --color rgb."
        )
    if result.color not in target.colors:
        raise InputError(f"{target.name} holds only grey. Use --color gray, or --format ppm.")
    width, height = result.length("x"), result.length("y")
    if max(width, height) > target.max_side:
        raise InputError(
            f"{target.name} holds at most {target.max_side:,} pixels a side, and the result is {width}x{height}. "
            "Use --format tif or a smaller size."
        )


def _check_axes(result: Description, target: Format) -> None:
    axes, shape = result.axes, result.shape
    if "y" in axes and "x" in axes[: axes.index("y")]:
        raise InputError(f"{target.name} needs y before x, and the axes are {axes}. Use --format tif or npy.")
    rank = len(axes) - axes.endswith("c")
    filled = "".join(axis for axis, length in zip(axes[:rank], shape, strict=False) if length > 1)
    stacked, animates = filled.replace("y", "").replace("x", ""), "timing" in target.metadata
    is_animation = stacked == "t" and filled.startswith("t")
    if is_animation and not animates:
        raise InputError(
            f"{target.name} holds one picture, and there are {result.length('t'):,} frames. "
            "Use --format gif, webp, png, avif or tif."
        )
    if stacked and not is_animation:
        holds = "one picture, or frames along t" if animates else "one picture"
        raise InputError(f"{target.name} holds {holds}, and the result is {axes} {shape}. Use --format tif or npy.")


def _storable_metadata(metadata: Metadata, target: Format) -> Metadata:
    cleared: dict[str, Any] = {
        kind: getattr(_NO_METADATA, kind)
        for kind in _METADATA_NAMES
        if kind not in target.metadata and getattr(metadata, kind) != getattr(_NO_METADATA, kind)
    }
    if (codes := codes_in(metadata)) and _holds_codes(target, codes):
        extras = (extra._replace(format=target.name) if extra.key == CODES else extra for extra in metadata.extras)
        metadata = metadata._replace(extras=tuple(extras))
    foreign = [extra for extra in metadata.extras if extra.format != target.name]
    if not cleared and not foreign:
        return metadata
    is_scaling = all('role="scale"' in item or 'role="offset"' in item for item in metadata.gdal)
    names = _METADATA_NAMES | ({"gdal": "the scale and offset"} if is_scaling else {})
    labelled = [extra for extra in foreign if extra.key != STATED_OFFSET or "scanner" not in target.metadata]
    lost = [names[kind] for kind in cleared] + [extra.label for extra in labelled if extra.label]
    if lost:
        warn(f"not kept in {target.name}: {', '.join(dict.fromkeys(lost))}.", MetadataLoss)
    return metadata._replace(**cleared, extras=tuple(extra for extra in metadata.extras if extra not in foreign))


def encoding_for(decoded: Description, origin: Format, target: Format, coding: Coding, method: Method) -> Encoding:
    check_coding(target, coding, InputError)
    quality, was_lossless = (
        coding.quality,
        origin is target and bool(target.usual_quality) and decoded.storage.compression == "lossless",
    )
    stays_lossless = coding.lossless or (quality is None and was_lossless)
    if stays_lossless and coding.progressive and target is JPEG:
        raise InputError("a lossless JPEG cannot be progressive. Give a --quality.")
    lossless = stays_lossless or (quality is None and method.keeps_labels)
    if method.filter == "mode" and target.usual_quality and not (lossless if target is WEBP else stays_lossless):
        raise InputError(f"{target.name}'s lossy coding would change the labels. Use --format png or tif.")
    return Encoding(
        quality=quality,
        # Colour keeps its full resolution from the default up, so that a higher quality never looks worse.
        subsamples_chroma=quality is not None and quality < target.usual_quality,
        lossless=lossless,
        stays_lossless=stays_lossless,
        has_labels=method.filter == "mode",
        is_progressive=coding.progressive,
        effort=coding.effort,
    )
