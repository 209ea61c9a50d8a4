"""Decoding steps that change how colour is stored: palettes, single bits, and colour spaces other than RGB."""

import io
from dataclasses import replace

import numpy as np

from tiletool.errors import InputError
from tiletool.formats.description import Samples, Source, Warn


def with_palette_applied(source: Source) -> Source:
    stored = source.description
    assert stored.palette is not None
    colors = (stored.palette >> 8).astype(np.uint8)
    description = replace(
        stored,
        shape=(*stored.shape, colors.shape[1]),
        dtype=colors.dtype,
        axes=stored.axes + "c",
        color="rgb",
        alpha="straight" if colors.shape[1] == 4 else "none",
        palette=None,
    )
    # Viewers show an index past the end of the palette as opaque black.
    table = np.vstack([colors, np.array([0, 0, 0, 255], np.uint8)[: colors.shape[1]]])
    return Source(description, lambda shrink: table.take(source.decode(shrink), axis=0, mode="clip"))


def with_bits_as_bytes(source: Source) -> Source:
    description = replace(source.description, dtype=np.dtype(np.uint8))
    return Source(description, lambda shrink: np.where(source.decode(shrink), np.uint8(255), np.uint8(0)))


def in_srgb(source: Source, warn: Warn) -> Source:
    """A CMYK or Lab picture converted to sRGB, through its profile where it has one."""
    stored = source.description
    if stored.dtype != np.uint8 or stored.axes != "yxc" or stored.extra_bands or stored.alpha != "none":
        way_out = "--format tif" if stored.color == "cmyk" else "a colour-managed editor"
        raise InputError(
            f"{stored.color.upper()} is converted to RGB only from one 8-bit page without other bands. Use {way_out}."
        )
    if stored.color == "lab":
        warn("Lab colour is converted to sRGB.")
    metadata = replace(stored.metadata, icc=b"")
    description = replace(stored, shape=(*stored.shape[:2], 3), color="rgb", metadata=metadata)

    def decode(shrink: int) -> Samples:
        return _converted(source.decode(shrink), stored.color.upper(), stored.metadata.icc, warn)

    return Source(description, decode, source.max_shrink)


def _converted(samples: Samples, mode: str, icc: bytes, warn: Warn) -> Samples:
    from PIL import Image, ImageCms

    picture = Image.frombytes(mode, (samples.shape[1], samples.shape[0]), samples.tobytes())
    if mode == "LAB" or icc:
        try:
            profile = ImageCms.createProfile("LAB") if mode == "LAB" else ImageCms.getOpenProfile(io.BytesIO(icc))
            transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, "RGB")
            return np.asarray(transform.apply(picture))
        except ImageCms.PyCMSError:
            warn("the ICC profile is unusable, so colours are converted without it.")
    return np.asarray(picture.convert("RGB"))
