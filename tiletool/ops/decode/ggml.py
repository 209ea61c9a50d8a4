"""ggml's block formats. Each block has its scales and its codes side by side."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tile_engine import Expr, Field, Scheme, constant, where
from tiletool.ops.decode.position import Block, Position

_NON_LINEAR = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_DOUBLED_E2M1 = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)
_NIBBLES = (2, 4), (16, 8)  # The low nibbles of 16 bytes come first, and then the high ones.
_PAIRS = (2, 256), (4, 2), (32, 8)
_SHIFTS = (-1 / 8, 1 / 8)


@dataclass(frozen=True)
class BlockFormat:
    name: str
    values: int
    size: int  # In bytes.
    describe: "Callable[[Record], Scheme] | None" = None  # None for a format that is listed and not decoded.
    codebook: tuple[int, int] | None = None  # Its rows, each of which a code stands for, and their length.


@dataclass(frozen=True)
class Record:
    """The block in which a value lies."""

    at: Position
    format: BlockFormat

    def field(
        self,
        width: int,
        byte: int,
        *digits: tuple[int, int],
        bit: int = 0,
        high: Field | None = None,
        reading: str | Sequence[float] = "unsigned",
    ) -> Field:
        """`digits` split the value's place in the block, slowest first. Values that they do not tell apart share it."""
        sharing = self.format.values // math.prod(radix for radix, _ in digits)
        every = (None, 8 * self.format.size), *digits, (sharing, 0)
        return self.at.field("codes", width, *every, start=8 * byte + bit, high=high, reading=reading)

    def half(self, byte: int) -> Field:
        return self.field(16, byte, reading="float16")

    @property
    def place(self) -> Expr:
        """The value's, in the block."""
        return self.at.column % self.format.values

    def entry(self, code: Field) -> Expr:
        """The value's own, in the codebook's row."""
        assert self.format.codebook is not None
        rows, length = self.format.codebook
        return self.at.table("codebook", rows * length)[code.value.astype("int64") * length + self.place % length]


def blocks(at: Position, format: BlockFormat, scale_block: Block | None = None) -> Scheme:
    """With a `scale_block`, the part "scales" multiplies the result, as the sibling of an NVFP4 tensor does."""
    assert format.describe is not None
    scheme = format.describe(Record(at, format))
    if scale_block is None:
        return scheme
    return Scheme(scheme, scales=[at.entry("scales", scale_block or None)])


def _q4_0(block: Record) -> Scheme:
    return Scheme(block.field(4, 2, *_NIBBLES), zero_point=8, scales=[block.half(0)])


def _q4_1(block: Record) -> Scheme:
    return Scheme(block.field(4, 4, *_NIBBLES), scales=[block.half(0)], offset=block.half(2))


def _q5_0(block: Record) -> Scheme:
    code = block.field(4, 6, *_NIBBLES, high=block.field(1, 2, (32, 1)))
    return Scheme(code, zero_point=16, scales=[block.half(0)])


def _q5_1(block: Record) -> Scheme:
    code = block.field(4, 8, *_NIBBLES, high=block.field(1, 4, (32, 1)))
    return Scheme(code, scales=[block.half(0)], offset=block.half(2))


def _q8_0(block: Record) -> Scheme:
    return Scheme(block.field(8, 2, (32, 8), reading="signed"), scales=[block.half(0)])


def _q2_k(block: Record) -> Scheme:
    least = Scheme(block.field(4, 0, (16, 8), bit=4), scales=[block.half(82), -1])
    return Scheme(block.field(2, 16, *_PAIRS), scales=[block.half(80), block.field(4, 0, (16, 8))], offset=least)


def _q3_k(block: Record) -> Scheme:
    code = block.field(2, 32, *_PAIRS, high=block.field(1, 0, (8, 1), (32, 8)))
    scale = block.field(4, 96, (2, 4), (8, 8), high=block.field(2, 104, (4, 2), (4, 8)))
    return Scheme(code, zero_point=4, scales=[block.half(108), Scheme(scale, zero_point=32)])


def _with_six_bit_scales(block: Record, code: Field) -> Scheme:
    scale = block.field(4, 4, (2, 64), (4, 8), high=block.field(2, 4, (2, 2), (4, 8), bit=4))
    least = block.field(4, 8, (2, 36), (4, 8), high=block.field(2, 8, (2, 2), (4, 8), bit=4))
    return Scheme(code, scales=[block.half(0), scale], offset=Scheme(least, scales=[block.half(2), -1]))


def _q4_k(block: Record) -> Scheme:
    return _with_six_bit_scales(block, block.field(4, 16, (4, 256), (2, 4), (32, 8)))


def _q5_k(block: Record) -> Scheme:
    fifth = block.field(1, 16, (8, 1), (32, 8))
    return _with_six_bit_scales(block, block.field(4, 48, (4, 256), (2, 4), (32, 8), high=fifth))


def _q6_k(block: Record) -> Scheme:
    code = block.field(4, 0, (2, 512), (2, 4), (64, 8), high=block.field(2, 128, *_PAIRS))
    return Scheme(code, zero_point=32, scales=[block.half(208), block.field(8, 192, (16, 8), reading="signed")])


def _iq4_nl(block: Record) -> Scheme:
    return Scheme(block.field(4, 2, *_NIBBLES, reading=_NON_LINEAR), scales=[block.half(0)])


def _iq4_xs(block: Record) -> Scheme:
    code = block.field(4, 8, (8, 128), *_NIBBLES, reading=_NON_LINEAR)
    scale = block.field(4, 4, (8, 4), high=block.field(2, 2, (8, 2)))
    return Scheme(code, scales=[block.half(0), Scheme(scale, zero_point=32)])


def _mxfp4(block: Record) -> Scheme:
    # To ggml the exponent 255 is 2^128 and not NaN. That is no float32, so the code is doubled and the scale halved.
    exponent = block.field(8, 0).value
    halved = where(exponent < 2, 0x0020_0000 << (exponent & 1), exponent - 1 << 23).view("float32")
    return Scheme(block.field(4, 1, *_NIBBLES, reading=_DOUBLED_E2M1), scales=[halved])


def _nvfp4(block: Record) -> Scheme:
    # ggml's E4M3 scale has no sign and no NaN: the top bit is ignored, and 0x7F is 0.
    bits = block.field(8, 0, (4, 8)).value
    scale = where(bits.eq(0x7F), 0, ((bits & 0x7F) << 7).astype("uint16").view("float16") * 2**8)
    return Scheme(block.field(4, 4, (4, 64), (2, 4), (8, 8), reading="e2m1"), scales=[scale])


def _tq2_0(block: Record) -> Scheme:
    return Scheme(block.field(2, 0, *_PAIRS), zero_point=1, scales=[block.half(64)])


def _q1_0(block: Record) -> Scheme:
    return Scheme(block.field(1, 2, (128, 1), reading=(-1, 1)), scales=[block.half(0)])


def _tq1_0(block: Record) -> Scheme:
    # A byte is a fraction in base 3. Runs of 32, 16 and 4 bytes give their first digits, then their second, and so on.
    place, byte, digit = block.place, constant(0, "int32"), constant(0)
    for first, start, length in ((0, 0, 32), (160, 32, 16), (240, 48, 4)):
        byte = where(place >= first, block.field(8, start, (256 // length, 0), (length, 8)).value, byte)
        digit = where(place >= first, (place - first) // length, digit)
    power = sum(
        (where(digit.eq(each), constant(3**each, "int32"), 0) for each in range(1, 5)), digit.eq(0).astype("int32")
    )
    return Scheme((byte * power & 255) * 3 >> 8, zero_point=1, scales=[block.half(52)])


def _signed(block: Record, code: Field, signs: Expr) -> Expr:
    """A bit of `signs` negates each of eight values."""
    entry = block.entry(code)
    return where((signs & 1 << (block.place % 8).astype("int32")).eq(0), entry, -entry)


def _with_parity(seven: Expr) -> Expr:
    """The eighth sign makes the number of negative values even."""
    return seven | (0x6996 << 7) >> ((seven ^ seven >> 4) & 15) & 128


def _packed_signs(block: Record, byte: int, stride: int) -> Expr:
    """From a word for each 32 values."""
    return _with_parity(block.field(28, byte, (8, stride)).value >> (block.place // 8 % 4 * 7).astype("int32") & 127)


def _odd(scale: Field) -> Expr:
    return 2 * scale.value + 1


def _iq2_xxs(block: Record) -> Scheme:
    code = _signed(block, block.field(8, 2, (8, 64), (4, 8)), _packed_signs(block, 6, 64))
    return Scheme(code, scales=[block.half(0), _odd(block.field(4, 9, (8, 64), bit=4)), 1 / 8])


def _iq2_xs(block: Record) -> Scheme:
    code = _signed(block, block.field(9, 2, (32, 16)), _with_parity(block.field(7, 3, (32, 16), bit=1).value))
    return Scheme(code, scales=[block.half(0), _odd(block.field(4, 66, (16, 4))), 1 / 8])


def _iq2_s(block: Record) -> Scheme:
    row = block.field(8, 2, (32, 8), high=block.field(2, 66, (32, 2)))
    code = _signed(block, row, block.field(8, 34, (32, 8)).value)
    return Scheme(code, scales=[block.half(0), _odd(block.field(4, 74, (16, 4))), 1 / 8])


def _iq3_xxs(block: Record) -> Scheme:
    code = _signed(block, block.field(8, 2, (64, 8)), _packed_signs(block, 66, 32))
    return Scheme(code, scales=[block.half(0), _odd(block.field(4, 69, (8, 32), bit=4)), 1 / 4])


def _iq3_s(block: Record) -> Scheme:
    row = block.field(8, 2, (64, 8), high=block.field(1, 66, (64, 1)))
    code = _signed(block, row, block.field(8, 74, (32, 8)).value)
    return Scheme(code, scales=[block.half(0), _odd(block.field(4, 106, (8, 4)))])


def _iq1_s(block: Record) -> Scheme:
    row = block.field(8, 2, (32, 8), high=block.field(3, 34, (8, 16), (4, 3)))
    shift = block.field(1, 35, (8, 16), bit=7, reading=_SHIFTS)
    return Scheme(block.entry(row), zero_point=shift, scales=[block.half(0), _odd(block.field(3, 35, (8, 16), bit=4))])


def _iq1_m(block: Record) -> Scheme:
    row, overall = block.field(8, 0, (32, 8), high=block.field(3, 32, (32, 4))), None
    for byte in (55, 53, 51, 49):  # The float16 has a nibble at the top of each word of scales.
        overall = block.field(4, byte, bit=4, high=overall, reading="float16" if byte == 49 else "unsigned")
    assert overall is not None
    shift = block.field(1, 32, (32, 4), bit=3, reading=_SHIFTS)
    return Scheme(block.entry(row), zero_point=shift, scales=[overall, _odd(block.field(3, 48, (4, 16), (4, 3)))])


BY_TYPE_ID = {
    2: BlockFormat("Q4_0", 32, 18, _q4_0),
    3: BlockFormat("Q4_1", 32, 20, _q4_1),
    6: BlockFormat("Q5_0", 32, 22, _q5_0),
    7: BlockFormat("Q5_1", 32, 24, _q5_1),
    8: BlockFormat("Q8_0", 32, 34, _q8_0),
    9: BlockFormat("Q8_1", 32, 36),
    10: BlockFormat("Q2_K", 256, 84, _q2_k),
    11: BlockFormat("Q3_K", 256, 110, _q3_k),
    12: BlockFormat("Q4_K", 256, 144, _q4_k),
    13: BlockFormat("Q5_K", 256, 176, _q5_k),
    14: BlockFormat("Q6_K", 256, 210, _q6_k),
    15: BlockFormat("Q8_K", 256, 292),
    16: BlockFormat("IQ2_XXS", 256, 66, _iq2_xxs, (256, 8)),
    17: BlockFormat("IQ2_XS", 256, 74, _iq2_xs, (512, 8)),
    18: BlockFormat("IQ3_XXS", 256, 98, _iq3_xxs, (256, 4)),
    19: BlockFormat("IQ1_S", 256, 50, _iq1_s, (2048, 8)),
    20: BlockFormat("IQ4_NL", 32, 18, _iq4_nl),
    21: BlockFormat("IQ3_S", 256, 110, _iq3_s, (512, 4)),
    22: BlockFormat("IQ2_S", 256, 82, _iq2_s, (1024, 8)),
    23: BlockFormat("IQ4_XS", 256, 136, _iq4_xs),
    29: BlockFormat("IQ1_M", 256, 56, _iq1_m, (2048, 8)),
    34: BlockFormat("TQ1_0", 256, 54, _tq1_0),
    35: BlockFormat("TQ2_0", 256, 66, _tq2_0),
    39: BlockFormat("MXFP4", 32, 17, _mxfp4),
    40: BlockFormat("NVFP4", 64, 36, _nvfp4),
    41: BlockFormat("Q1_0", 128, 18, _q1_0),
    42: BlockFormat("Q2_0", 64, 18),
}
