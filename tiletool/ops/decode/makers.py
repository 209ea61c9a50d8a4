"""The conventions of safetensors checkpoints, which keep codes, scales and zero points in tensors of their own."""

from typing import Literal

from tile_engine import Expr, Scheme
from tiletool.ops.decode.position import Block, Position

_AWQ_ORDER = (None, 32), (4, 4), (2, 16)  # A word's nibbles hold columns 0, 2, 4, 6, 1, 3, 5, 7.
_HIGH_NIBBLE_FIRST = (None, 8), (2, -4)


def scaled(at: Position, block: Block | None, has_zeros: bool = False) -> Scheme:
    """FP8 or int8, a value to a byte."""
    zero = at.entry("zeros", block) if has_zeros else None
    return Scheme(at.entry("codes"), zero_point=zero, scales=[at.entry("scales", block)])


def fp4(at: Position, group: int, overall: Literal["multiplies", "divides"] | None = None) -> Scheme:
    """MXFP4 and NVFP4, which differ in the type of their scales."""
    code, scale = at.field("codes", 4, reading="e2m1"), at.entry("scales", (group,))
    if overall == "divides":
        return Scheme(code, scales=[scale], divisors=[at.constant("overall")])
    return Scheme(code, scales=[scale, at.constant("overall")] if overall else [scale])


def compressed_integers(
    at: Position, bits: int, is_padded: bool, block: Block | None, zeros: Literal["packed", "signed"] | None
) -> Scheme:
    """Codes are stored raised by half their range. If `is_padded`, none runs over the end of a word."""
    digits = [(None, 32), (32 // bits, bits)] if is_padded else []
    zero: Expr | int = 1 << bits - 1
    if zeros == "signed":
        zero += at.entry("zeros", block).astype("int32")
    elif zeros == "packed":
        zero = at.field("zeros", bits, *digits, block=block or (), axis=-2).value
    return Scheme(at.field("codes", bits, *digits), zero_point=zero, scales=[at.entry("scales", block)])


def gptq(at: Position, bits: int, group: int, is_v1: bool) -> Scheme:
    """Over [in, out]. Version 1 took 1 from all of a word's zero points at once, so a 0 borrowed from the next."""
    ones = 0xFFFF_FFFF // ((1 << bits) - 1) if is_v1 and bits != 3 else 0
    zero = at.field("zeros", bits, block=(group, 1), word_bias=ones).value
    if is_v1 and bits == 3:  # These straddle words, and were lowered one by one.
        zero = (zero + 1) & 7
    return Scheme(at.field("codes", bits, axis=0), zero_point=zero, scales=[at.entry("scales", (group, 1))])


def awq(at: Position, group: int) -> Scheme:
    """Over [in, out]."""
    zero = at.field("zeros", 4, *_AWQ_ORDER, block=(group, 1))
    return Scheme(at.field("codes", 4, *_AWQ_ORDER), zero_point=zero, scales=[at.entry("scales", (group, 1))])


def bitsandbytes(at: Position, block: int, nested_block: int | None) -> Scheme:
    """Over the flat index. With a `nested_block` the scales are quantized too, that many to a scale."""
    code = at.field("codes", 4, *_HIGH_NIBBLE_FIRST, start=4, reading=at.table("table", 16))
    if nested_block is None:
        return Scheme(code, scales=[at.entry("scales", (block,))])
    scale = Scheme(
        at.field("scales", 8, block=(block,), reading=at.table("nested_table", 256)),
        scales=[at.entry("nested_scales", (block * nested_block,))],
        offset=at.constant("nested_offset"),
    )
    return Scheme(code, scales=[scale])


def mlx_affine(at: Position, bits: int, group: int) -> Scheme:
    return Scheme(at.field("codes", bits), scales=[at.entry("scales", (group,))], offset=at.entry("biases", (group,)))
