"""Fields and schemes, against decodes made bit by bit in NumPy."""

import numpy as np
import pytest

from tests.engine.decoding import arrays_like, check_decode
from tests.engine.running import check
from tile_engine import Array, Axis, Definition, Field, Partitioning, Scheme

BYTES = np.random.default_rng(0).integers(0, 256, 192, np.uint8)
BY_FOURS = Partitioning().leaf(i=4).vector("i").cubes("i")


def bits_at(starts, width):
    stream = np.unpackbits(BYTES, bitorder="little").astype(np.int64)
    return stream[np.add.outer(starts, np.arange(width))] @ (1 << np.arange(width))


@pytest.mark.parametrize("word", ["uint8", "int16", "int32", "uint64"])
@pytest.mark.parametrize("reading", ["unsigned", "signed"])
def test_a_stream_of_any_width_crosses_words_up_to_its_last_bit(device, word, reading):
    i, data = Axis("i", 41), BYTES.view(word)
    words, definitions, expected = Array("words", word, data.shape), [], []
    for width in (1, 3, 4, 7, 12, 27, 32):
        start = 8 * BYTES.size - 41 * width
        field = Field(words, [...], width, i, start=start, reading=reading)
        definitions.append(Definition(f"width{width}", (i,), field.value))
        codes = bits_at(start + width * np.arange(41), width)
        expected.append(codes - (reading == "signed") * (codes >> width - 1 << width))
    check(definitions, BY_FOURS, device, {"words": data}, expected)


def test_digits_may_have_zero_and_negative_strides_and_a_field_two_pieces(device):
    i, words = Axis("i", 48), Array("words", np.uint8, (192,))
    high = Field(words, [...], 2, i, start=701, digits=[(None, 3), (16, 0)])
    field = Field(words, [...], 4, i, start=4, digits=[(3, 200), (8, 8), (2, -4)], high=high)
    a, b, c = np.indices((3, 8, 2)).reshape(3, -1)
    expected = bits_at(4 + 200 * a + 8 * b - 4 * c, 4) + 16 * bits_at(701 + 3 * a, 2)
    check_decode(field.value, (i,), device, {"words": BYTES}, expected)


def small_floats(exponent_bits, fraction_bits):
    """The value of every code, were all of them finite."""
    sign, exponent, fraction = np.indices((2, 1 << exponent_bits, 1 << fraction_bits)).reshape(3, -1)
    scale = 2.0 ** (np.maximum(exponent, 1) - (1 << exponent_bits - 1) + 1)
    return (-1) ** sign * ((exponent > 0) + fraction / (1 << fraction_bits)) * scale


def with_infinities(exponent_bits, fraction_bits):
    values = small_floats(exponent_bits, fraction_bits).reshape(2, 1 << exponent_bits, -1)
    values[:, -1] = np.nan
    values[:, -1, 0] = np.inf, -np.inf
    return values.ravel()


@pytest.mark.parametrize(
    ("reading", "values"),
    [
        ("e2m1", [0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6]),
        ("e4m3", np.where(np.arange(256) % 128 == 127, np.nan, small_floats(4, 3))),
        ("e5m2", with_infinities(5, 2)),
        ("e8m0", [*2.0 ** np.arange(-127, 128), np.nan]),
        ("float16", with_infinities(5, 10)),
        ("bfloat16", with_infinities(8, 7)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_code_of_a_small_float(device, reading, values):
    i, width = Axis("i"), len(values).bit_length() - 1
    field = Field(Array("codes", np.uint16, (i, 1)), (i, ...), width, reading=reading)
    codes = np.arange(len(values), dtype=np.uint16)[:, None]
    check(Definition("out", (i,), field.value), BY_FOURS, device, {"codes": codes}, values)


def test_a_float32_may_start_at_any_byte(device):
    i, values = Axis("i", 9), np.float32([0.1, -2.5, 1e-42, 3e38, np.inf, 7, -0.3, 1, 65504])
    data = np.concatenate([BYTES[:3], values.view(np.uint8)])
    field = Field(Array("words", np.uint8, data.shape), [...], 32, i, start=24, reading="float32")
    check(Definition("out", (i,), field.value), BY_FOURS, device, {"words": data}, values)


@pytest.mark.parametrize("is_constant", [True, False])
def test_a_code_chooses_from_a_table(device, is_constant):
    i, table = Axis("i", 99), np.float32([3, -1, 4, 1.5, -9, 2.6, 5, 0.35])
    tensors = {"words": BYTES} | ({} if is_constant else {"table": table})
    arrays = arrays_like(tensors)
    field = Field(arrays["words"], [...], 3, i, reading=arrays.get("table", table.tolist()))
    check_decode(field.value, (i,), device, tensors, table[bits_at(3 * np.arange(99), 3)])


def test_a_scheme_combines_its_scales_before_it_applies_them(device):
    i, generator = Axis("i", 100), np.random.default_rng(1)
    first, second, divisor, offset = generator.uniform(0.1, 3, (4, 13)).astype(np.float32)
    tensors = {"words": BYTES, "first": first, "second": second, "divisor": divisor, "offset": offset}
    words, *terms = arrays_like(tensors).values()
    at_first, at_second, at_divisor, at_offset = (term[i // 8] for term in terms)
    scheme = Scheme(
        Field(words, [...], 5, i),
        zero_point=Field(words, [...], 4, i // 8, start=600),
        scales=[at_first, Scheme(at_second, offset=0.25)],
        divisors=[at_divisor],
        offset=Scheme(at_offset, scales=[-3]),
    )
    group = np.arange(100) // 8
    codes = (bits_at(5 * np.arange(100), 5) - bits_at(600 + 4 * group, 4)).astype(np.float32)
    expected = codes * (first * (second + 0.25) / divisor)[group] + (offset * -3)[group]
    assert (codes * first[group] * (second + 0.25)[group] / divisor[group] + (offset * -3)[group] != expected).any()
    check_decode(scheme.value, (i,), device, tensors, expected)
