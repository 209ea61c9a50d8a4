"""Expanding what stands for a colour into the colour itself: palettes, single bits, few bits and min-is-white."""

from dataclasses import replace

import numpy as np

from tiletool.formats.description import Description, Samples, Source
from tiletool.formats.pointwise import converted, with_channels


def with_palette_applied(source: Source) -> Source:
    stored = source.description
    assert stored.palette is not None
    colors = (stored.palette >> 8).astype(np.uint8)
    alpha = "straight" if colors.shape[1] == 4 else "none"
    description = with_channels(stored, colors.shape[1], dtype=colors.dtype, color="rgb", alpha=alpha, palette=None)
    # Viewers show an index past the end of the palette as opaque black.
    table = np.vstack([colors, np.array([0, 0, 0, 255], np.uint8)[: colors.shape[1]]])
    return converted(source, description, lambda indices: table.take(indices[..., 0], axis=0, mode="clip"))


def with_bits_as_bytes(source: Source) -> Source:
    description = replace(source.description, dtype=np.dtype(np.uint8))
    return converted(source, description, lambda bits: np.where(bits, np.uint8(255), np.uint8(0)))


def from_black(source: Source) -> Source:
    """A min-is-white picture, inverted. Further bands are not."""
    stored = source.description
    white = stored.white or (True if stored.dtype.kind == "b" else np.iinfo(stored.dtype).max)
    flipped = np.array([white] + [0] * (stored.channels - 1), stored.dtype)
    return converted(source, replace(stored, is_inverted=False), lambda samples: samples ^ flipped)


def at_full_range(source: Source) -> Source:
    """Stretched so that white is the largest value of the type."""
    stored = source.description
    assert stored.white is not None
    levels: Samples = np.linspace(0, np.iinfo(stored.dtype).max, stored.white + 1).round().astype(stored.dtype)
    return converted(source, replace(stored, white=None), lambda samples: levels.take(samples, mode="clip"))


def at_depth(samples: Samples, description: Description, bits: int) -> Samples:
    """The inverse of `at_full_range`, for a writer that stores fewer bits than the type has."""
    white = description.white or np.iinfo(samples.dtype).max
    levels: Samples = np.linspace(0, 2**bits - 1, white + 1).round().astype(samples.dtype)
    return levels.take(samples, mode="clip")
