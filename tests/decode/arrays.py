"""Random raw quantized arrays, and their values by NumPy."""

import gguf
import ml_dtypes
import numpy as np

from tiletool.ops.decode import ggml
from tiletool.ops.decode.packed import Packed, Part
from tiletool.ops.decode.raw import packed_array
from tiletool.tensor.readers import ArrayReader

WIDTHS = {"q8": 8, "q4": 4, "q2": 2, "u8": 8, "u4": 4, "u2": 2, "e4m3": 8, "e5m2": 8, "e2m1": 4}
FLOATS = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e2m1": ml_dtypes.float4_e2m1fn}


def random_words(rng, shape, scheme, dtype=np.uint8):
    """Words for values of this shape."""
    count = -(-shape[-1] * WIDTHS[scheme] // (8 * np.dtype(dtype).itemsize))
    return rng.integers(0, 256, (*shape[:-1], count * np.dtype(dtype).itemsize), np.uint8).view(dtype)


def fields_of(words, scheme, length=None, table=None):
    width = WIDTHS[scheme]
    little = np.ascontiguousarray(words.astype(words.dtype.newbyteorder("<"))).view(np.uint8)
    bits = np.unpackbits(little, axis=-1, bitorder="little").reshape(*words.shape[:-1], -1, width)
    fields = (bits.astype(np.int32) << np.arange(width)).sum(-1)[..., :length]
    if table is not None:
        return np.asarray(table, np.float32)[fields]
    if scheme in FLOATS:
        return fields.astype(np.uint8).view(FLOATS[scheme]).astype(np.float32)
    return (np.where(fields >> width - 1, fields - (1 << width), fields) if scheme[0] == "q" else fields).astype("f4")


def spread(entries, block, shape):
    """One entry for each value."""
    for axis, length in enumerate(block, -len(block)):
        entries = entries.repeat(length, axis)
    return entries[tuple(map(slice, shape))].astype(np.float32)


def grid_of(shape, block):
    lengths = (*[1] * (len(shape) - len(block)), *block)
    return tuple(-(-size // length) for size, length in zip(shape, lengths, strict=True))


def random_packed(shape, block, scheme="q4", seed=0):
    """A tensor with a scale and a zero point for each block, and its values."""
    rng = np.random.default_rng(seed)
    words, grid = random_words(rng, shape, scheme), grid_of(shape, block)
    scales, zeros = rng.normal(size=grid).astype(np.float16), rng.integers(-3, 4, grid, np.int8)
    codes, *parts = (Part("part", ArrayReader(array)) for array in (words, scales, zeros))
    terms = {"scales": parts[0], "global_scale": 0.3, "zero_point": parts[1]}
    packed = packed_array(codes, scheme, terms, block, shape[-1])
    fields = fields_of(words, scheme, shape[-1])
    return packed, (fields - spread(zeros, block, shape)) * (spread(scales, block, shape) * np.float32(0.3))


def random_blocks(name, shape):
    """A tensor in one of ggml's formats, and its values by the gguf package."""
    format = next(each for each in ggml.BY_TYPE_ID.values() if each.name == name)
    words = np.random.default_rng(0).integers(0, 256, (*shape[:-1], shape[-1] // format.values * format.size), np.uint8)
    words &= 0xBF  # Every float16 scale stays finite.
    packed = Packed.of(shape, {"codes": Part("codes", ArrayReader(words))}, ggml.blocks, format)
    return packed, gguf.dequantize(words, gguf.GGMLQuantizationType[name])
