"""Quantized values, declared as bit fields and a chain of scales. What comes out is an ordinary expression."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import reduce
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from tile_engine.definition import Source
from tile_engine.errors import EngineError, unknown_name
from tile_engine.expr import Expr, Value, as_expr, as_index, constant, where
from tile_engine.lookups import LONGEST_LOOKUP, lookup


def _half(bits: Expr) -> Expr:
    return bits.astype(np.uint16).view(np.float16).astype(np.float32)


# For each kind of float, its width and its value. The small ones are float16s with a shorter exponent.
_FLOATS: dict[str, tuple[int, Callable[[Expr], Expr]]] = {
    "float32": (32, lambda bits: bits.view(np.float32)),
    "float16": (16, _half),
    "bfloat16": (16, lambda bits: (bits << 16).view(np.float32)),
    "e5m2": (8, lambda bits: _half(bits << 8)),
    "e4m3": (
        8,
        lambda bits: where((bits & 127).eq(127), math.nan, _half((bits & 128) << 8 | (bits & 127) << 7) * 2**8),
    ),
    "e2m1": (4, lambda bits: _half((bits & 8) << 12 | (bits & 7) << 9) * 2**14),
    "e8m0": (8, lambda bits: where(bits.eq(255), math.nan, where(bits.eq(0), 1 << 22, bits << 23).view(np.float32))),
}


@dataclass(frozen=True)
class Field:
    """`width` bits of a stream that runs, low bits first, along the dimension of `words` that `at` marks with `...`.

    Element `index` starts at bit `start + index * width`. With `digits`, pairs of a radix and a stride in bits,
    slowest first, it starts at `start + sum(digit * stride)`; the first radix may be None, for no limit.
    `high` supplies further bits above these. `reading` is "unsigned", "signed", the name of a float ("float32",
    "float16", "bfloat16", "e5m2", "e4m3", "e2m1", "e8m0"), an array to look up, or up to 16 constants.
    """

    words: Source
    at: Sequence[Value | EllipsisType]
    width: int
    index: Value = 0
    _: KW_ONLY
    start: int = 0
    digits: Sequence[tuple[int | None, int]] = ()
    high: "Field | None" = None
    reading: str | Source | Sequence[float] = "unsigned"

    def __post_init__(self) -> None:
        if self.words.dtype.kind not in "iu" or sum(place is ... for place in self.at) != 1:
            raise EngineError(f"a field lies in integers, along the one dimension of {self.words.name} marked `...`.")
        if self.width < 1 or self._total_width > 32:
            raise EngineError(f"a field has from 1 to 32 bits, not {self._total_width}.")
        if any((radix or 0) < 1 for radix, _ in self.digits[1:]):
            raise EngineError("every radix of a field but the first is a number of at least 1.")

    @property
    def value(self) -> Expr:
        """An integer or a float32, or of the type of the array that is looked up."""
        bits, width = self._bits(), self._total_width
        if isinstance(self.reading, Source):
            table = self.reading
            is_small = table.shape == (constant(1 << width),) and 1 << width <= LONGEST_LOOKUP
            if is_small and table.dtype == np.float32:
                return lookup(bits, [table[entry] for entry in range(1 << width)])
            return table[bits]
        if not isinstance(self.reading, str):
            if len(self.reading) != 1 << width or len(self.reading) > LONGEST_LOOKUP:
                raise EngineError(f"{width} bits choose among {1 << width} values. Past 16, give them as an array.")
            return lookup(bits, [constant(entry, np.float32) for entry in self.reading])
        if self.reading == "unsigned":
            return bits.astype(np.int32 if width < 32 else np.int64)
        if self.reading == "signed":
            return (bits << (32 - width)).view(np.int32) >> (32 - width)
        if self.reading not in _FLOATS:
            raise EngineError(unknown_name("reading", self.reading, ["unsigned", "signed", *_FLOATS]))
        float_width, value = _FLOATS[self.reading]
        if width != float_width:
            raise EngineError(f"{self.reading} has {float_width} bits, and the field has {width}.")
        return value(bits)

    @property
    def _total_width(self) -> int:
        return self.width + (self.high._total_width if self.high else 0)

    def _bits(self) -> Expr:
        digits = self.digits or [(None, self.width)]
        address, rest = constant(self.start), as_index(self.index)
        for radix, stride in reversed(digits):
            address += (rest if radix is None else rest % radix) * stride
            rest //= radix or 1
        word_bits = 8 * self.words.dtype.itemsize
        # The strides tell how late in a word the field can start, and so how many words it can touch.
        granule = math.gcd(word_bits, *(stride for _, stride in digits))
        earliest = self.start % granule
        surely, possibly = (
            -(-(shift + self.width) // word_bits) for shift in (earliest, word_bits - granule + earliest)
        )
        wide = np.uint32 if possibly * word_bits <= 32 else np.uint64
        joined = constant(0, wide)
        for number in range(possibly):
            indices = [address // word_bits + number if place is ... else place for place in self.at]
            word = self.words.read(*indices, boundary=None if number < surely else "zero")
            unsigned = word.view(f"u{word.dtype.itemsize}").astype(wide)
            shift = (address % word_bits).astype(wide)
            # In two steps, since a count that may reach the whole width would need a test.
            joined |= unsigned >> shift if number == 0 else unsigned << 1 << (number * word_bits - 1 - shift)
        bits = joined.astype(np.uint32) & (1 << self.width) - 1
        return bits | self.high._bits() << self.width if self.high else bits


Term: TypeAlias = "Field | Scheme | Value"


@dataclass(frozen=True)
class Scheme:
    """`(code - zero_point) * (product of scales / each divisor) + offset`, in float32 and in that order.

    Each term is a field, a number, an expression or another scheme. Scales are shared through their index: a block's
    is read at `i // block`, and a gathered group's at `groups[i]`.
    """

    code: Term
    _: KW_ONLY
    zero_point: "Term | None" = None
    scales: Sequence[Term] = ()
    divisors: Sequence[Term] = ()
    offset: "Term | None" = None

    @property
    def value(self) -> Expr:
        code = _value_of(self.code)
        if self.zero_point is not None:
            zero = _value_of(self.zero_point)
            is_exact = code.dtype.kind != "f" and zero.dtype.kind != "f"
            fits = all(part.dtype == np.int32 or part.dtype.itemsize < 4 for part in (code, zero))
            common = np.float32 if not is_exact else np.int32 if fits else np.int64
            code = code.astype(common) - zero.astype(common)
        value = code.astype(np.float32)
        if self.scales or self.divisors:
            scale = reduce(Expr.__mul__, map(_as_float, self.scales or [1]))
            value *= reduce(Expr.__truediv__, map(_as_float, self.divisors), scale)
        return value if self.offset is None else value + _as_float(self.offset)


def _value_of(term: Term) -> Expr:
    if type(term) is int and abs(term) < 1 << 31:
        return constant(term, np.int32)
    return term.value if isinstance(term, Field | Scheme) else as_expr(term)


def _as_float(term: Term) -> Expr:
    return _value_of(term).astype(np.float32)
