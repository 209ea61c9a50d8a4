"""Expanding what stands for a colour into the colour itself: palettes, single bits, few bits and min-is-white."""

from functools import partial

import numpy as np

from tile_engine import Array, Expr, Parameter, where
from tiletool.ops.convert.pixelwise import Pixel, map_pixels
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description
from tiletool.tensor.pointwise import converted, with_channels
from tiletool.tensor.sample_types import FLOAT64, INDEX, DType, rounded
from tiletool.tensor.tensor import Tensor


def with_palette_applied(source: Tensor) -> Tensor:
    stored = source.description
    assert stored.palette is not None
    colors = (stored.palette >> 8).astype(np.uint8)
    alpha = "straight" if colors.shape[1] == 4 else "none"
    description = with_channels(stored, colors.shape[1], dtype=colors.dtype, color="rgb", alpha=alpha, palette=None)
    # Viewers show an index past the end of the palette as opaque black.
    table = np.vstack([colors, np.array([0, 0, 0, 255], np.uint8)[: colors.shape[1]]])
    return converted(source, description, partial(_look_up, table))


def with_bits_as_bytes(source: Tensor) -> Tensor:
    description = source.description._replace(dtype=np.dtype(np.uint8))
    return converted(source, description, partial(_look_up, np.array([0, 255], np.uint8)))


def from_black(source: Tensor) -> Tensor:
    """A min-is-white picture, inverted. Further bands are not."""
    stored = source.description
    white = stored.white or (True if stored.dtype.kind == "b" else np.iinfo(stored.dtype).max)
    return converted(source, stored._replace(is_inverted=False), partial(flip_bits, bits=white))


def at_full_range(source: Tensor) -> Tensor:
    """Stretched so that white is the largest value of the type."""
    stored = source.description
    assert stored.white is not None
    levels: Samples = np.linspace(0, np.iinfo(stored.dtype).max, stored.white + 1).round().astype(stored.dtype)
    return converted(source, stored._replace(white=None), partial(_look_up, levels))


def at_depth(samples: Samples, description: Description, bits: int) -> Samples:
    """The inverse of `at_full_range`, for a writer that stores fewer bits than the type has."""
    white = description.white or np.iinfo(samples.dtype).max
    levels: Samples = np.linspace(0, 2**bits - 1, white + 1).round().astype(samples.dtype)
    return _look_up(levels, samples)


def flip_bits(samples: Samples, bits: int) -> Samples:
    """In the first channel."""
    return map_pixels(_flip_bits, [samples], samples.shape[-1], bits=int(bits))


def _flip_bits(channel: Expr, pixel: Pixel) -> Expr:
    bits = Parameter("bits", f"u{pixel.dtype.itemsize}")
    return where(channel.eq(0), pixel.own.astype(bits.dtype) ^ bits, pixel.own.astype(bits.dtype)).astype(pixel.dtype)


def on_line(samples: Samples, intercept: float, slope: float) -> Samples:
    return map_pixels(_on_line, [samples.reshape(-1, 1)], 1, intercept=intercept, slope=slope)


def _on_line(_channel: Expr, pixel: Pixel) -> Expr:
    return rounded(Parameter("intercept", FLOAT64) + Parameter("slope", FLOAT64) * pixel.own, pixel.dtype)


def _look_up(table: Samples, indices: Samples) -> Samples:
    """A row of the table for each pixel, or an entry for each sample. An index past the end takes the last."""
    rows = table.reshape(len(table), -1)
    pixels = indices if table.ndim == 2 else indices.reshape(-1, 1)
    result = map_pixels(_entry, [pixels], rows.shape[1], rows.dtype, rows.shape[1], table=np.ascontiguousarray(rows))
    return result if table.ndim == 2 else result.reshape(indices.shape)


def _entry(channel: Expr, index: Pixel, dtype: DType, channels: int) -> Expr:
    table = Array("table", dtype, (Parameter("entries", minimum=1), channels))
    return table.read(index.own.astype(INDEX), channel, boundary="clamp")
