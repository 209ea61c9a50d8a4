"""From one colour model to another. Profiles are applied by Little CMS."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from tile_engine import Expr, Parameter
from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.ops.convert.pixelwise import Pixel, map_pixels
from tiletool.runtime.execution import Execution
from tiletool.tensor.boxes import Samples
from tiletool.tensor.color_spaces import codes_in
from tiletool.tensor.description import COLOR_CHANNELS, Color, Description, Metadata
from tiletool.tensor.pointwise import Convert, converted, with_channels
from tiletool.tensor.sample_types import LUMA, full_scale, rounded
from tiletool.tensor.sampling import Alpha, Method, Sampling
from tiletool.tensor.tensor import Tensor

_PROFILED_TYPES = ("uint8", "uint16", "float32", "float64")
_COLOR_EXTRAS = frozenset({b"gAMA", b"cHRM", b"cICP", b"sRGB"})


def without_extra_bands(source: Tensor) -> Tensor:
    """Only the colour's own channels, and then alpha."""
    stored = source.description
    if not stored.extra_bands:
        return source
    color = stored.color
    if color == "gray" and stored.extra_bands >= 2:
        color = "rgb"
        if stored.extra_bands > 2:
            warn(f"the file does not say which of its {stored.channels} bands are colours, so the first three are RGB.")
    alpha = [] if stored.alpha == "none" else [stored.channels + stored.alpha_band]
    kept = [band for band in range(stored.channels) if band not in alpha][: COLOR_CHANNELS[color]] + alpha
    description = with_channels(stored, len(kept), color=color, alpha_band=-1)
    return converted(source, description, lambda samples: samples.take(kept, axis=-1))


def in_srgb(source: Tensor) -> Tensor:
    """The same look without a profile. Grey stays grey unless it has one; alpha and further bands come along."""
    stored, icc = source.description, source.description.metadata.icc
    check_has_profile(stored, "converted to sRGB", "Leave --color out, with --format png for a picture")
    convert = _conversion(stored)
    extras = tuple(extra for extra in stored.metadata.extras if not icc or extra.key not in _COLOR_EXTRAS)
    untagged = stored._replace(metadata=stored.metadata._replace(icc=b"", extras=extras)) if icc else stored
    if convert is None:
        return replace(source, description=untagged) if icc else source
    count, is_premultiplied = COLOR_CHANNELS[stored.color], stored.alpha == "premultiplied"

    def with_others(samples: Samples) -> Samples:
        samples = _straightened(samples, stored.alpha_band) if is_premultiplied else samples
        colors = np.ascontiguousarray(samples[..., :count]).reshape(-1, samples.shape[-2], count)
        rgb = convert(colors).reshape(*samples.shape[:-1], 3)
        return rgb if stored.channels == count else np.concatenate([rgb, samples[..., count:]], axis=-1)

    alpha = "straight" if is_premultiplied else stored.alpha
    return converted(
        source, with_channels(untagged, stored.channels - count + 3, color="rgb", alpha=alpha), with_others
    )


def in_srgb_keeping_gray(source: Tensor) -> Tensor:
    stored, rgb = source.description, in_srgb(source)
    if stored.color == rgb.description.color or stored.color != "gray":
        return rgb
    description = with_channels(rgb.description, stored.channels, color="gray")
    return converted(rgb, description, lambda samples: np.delete(samples, [0, 2], axis=-1))


def check_has_profile(stored: Description, action: str, way_out: str) -> None:
    """Refuse a colour space that no ICC profile can describe, such as HDR."""
    if (codes := codes_in(stored.metadata)) and codes.label:
        raise InputError(f"colours with {codes.label} cannot be {action}. {way_out}, or convert it to sRGB first.")


def _conversion(stored: Description) -> Convert | None:
    """For rows of colours alone. None if they are sRGB already."""
    color, icc, dtype = stored.color, stored.metadata.icc, stored.dtype
    if icc and color != "lab":
        # Little CMS counts floats of ink in per cent, and files do not.
        is_known_type = dtype.name in _PROFILED_TYPES and (color != "cmyk" or dtype.kind == "u")
        changes = _changes_colors(icc, color) if is_known_type else None
        if changes is not None:
            return partial(_through_profile, icc, color) if changes else None
        warn("the ICC profile is unusable, so colours are converted without it.")
    if color in ("gray", "rgb"):
        return None
    if dtype != np.uint8:
        needs = "8 bits, or 16 and an ICC profile. Use --format tif" if color == "cmyk" else "8 bits. Convert it first"
        raise InputError(f"{color.upper()} in {dtype} cannot be converted to RGB, which takes {needs}.")
    if color == "lab":
        warn("Lab colour is converted to sRGB.")
    return partial(_by_definition, color.upper())


@lru_cache(maxsize=16)
def _changes_colors(icc: bytes, color: Color) -> bool | None:
    """None for a profile that cannot be applied. Most are a copy of sRGB, whose pictures then need no work."""
    from imagecodecs import CmsError

    count = COLOR_CHANNELS[color]
    steps = np.arange(0, 256, 15 if color == "rgb" else 1 if color == "gray" else 255, dtype=np.uint8)
    lattice = np.stack(np.meshgrid(*[steps] * count), axis=-1).reshape(2, -1, count)
    try:
        rgb = _through_profile(icc, color, lattice)
    except (CmsError, ValueError):
        return None
    return color == "cmyk" or bool(np.abs(rgb.astype(int) - lattice).max() > 1)


def _through_profile(icc: bytes, color: Color, rows: Samples) -> Samples:
    from imagecodecs import CMS, cms_profile, cms_transform

    rows = rows[..., 0] if color == "gray" else rows
    flags = None if rows.itemsize == 1 else CMS.FLAGS.NOOPTIMIZE  # Its quick tables are good for 8 bits only.
    return cms_transform(
        rows, icc, cms_profile("srgb"), colorspace=color, planar=False, outcolorspace="rgb", flags=flags
    )


def _by_definition(mode: str, rows: Samples) -> Samples:
    from PIL import Image

    return np.asarray(Image.frombytes(mode, (rows.shape[1], rows.shape[0]), rows.tobytes()).convert("RGB"))


def _straightened(samples: Samples, alpha_band: int) -> Samples:
    from tiletool.ops.resample.arrays import resample_grid

    unchanged = [Sampling.spanning(length, length) for length in samples.shape]
    method = Method(alpha="premultiplied", alpha_band=alpha_band)
    straight: Samples = resample_grid(samples, unchanged, method, Execution())
    return straight


def as_rgb(source: Tensor) -> Tensor:
    """Grey in three channels. Alpha stays."""
    stored = source.description
    if stored.color == "rgb":
        return source
    description = with_channels(stored, stored.channels + 2, color="rgb")
    return converted(source, description, _with_gray_tripled)


def with_opaque_alpha(source: Tensor) -> Tensor:
    stored = source.description
    opaque = stored.white or full_scale(stored.dtype)
    description = with_channels(stored, stored.channels + 1, alpha="straight", alpha_band=-1)
    return converted(source, description, lambda samples: np.insert(samples, stored.channels, opaque, axis=-1))


def as_gray(source: Tensor, background: float) -> Tensor:
    """Grey or RGB as one channel, with alpha laid over `background`."""
    stored = source.description
    description = with_channels(stored, 1, color="gray", alpha="none")
    if stored.channels == 1:
        return source if description.axes == stored.axes else converted(source, description, lambda samples: samples)
    under = {} if stored.alpha == "none" else {"background": background}
    return converted(
        source, description, lambda samples: map_pixels(_gray, [samples], 1, stored.alpha, **under).view(stored.dtype)
    )


def _gray(_channel: Expr, pixel: Pixel, alpha: Alpha) -> Expr:
    work = np.float32 if pixel.dtype.itemsize < 4 else np.float64
    parts = [pixel[channel].astype(work) for channel in range(pixel.channels)]
    gray = parts[0] if pixel.channels < 3 else parts[0] * LUMA[0] + parts[1] * LUMA[1] + parts[2] * LUMA[2]
    if alpha != "none":
        share = parts[-1] / float(full_scale(pixel.dtype))
        gray = (gray * share if alpha == "straight" else gray) + Parameter("background", work) * (1 - share)
    return rounded(gray, pixel.dtype)


def spread_to_rgb(samples: Samples, description: Description, name: str) -> tuple[Samples, Metadata]:
    """For the writer of a format that has no grey. The last axis of `samples` is the channels."""
    if description.color != "gray":
        return samples, description.metadata
    if description.metadata.icc:
        warn(f"not kept in {name}, which is always RGB: the grey ICC profile.", MetadataLoss)
    return _with_gray_tripled(samples), description.metadata._replace(icc=b"")


def _with_gray_tripled(samples: Samples) -> Samples:
    return samples.take([0, 0, *range(samples.shape[-1])], axis=-1)
