"""Moves values between lanes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

from tile_engine.expr import Expr, Op

Lane: TypeAlias = tuple[Expr, int]

_SEGMENT_BYTES = 16  # Processors shuffle fastest within, or by whole, 128-bit segments.


def lane(vector: Expr, place: int) -> Lane:
    return vector, place if vector.lanes > 1 else 0


def shuffle(sources: Sequence[Expr], places: Sequence[int]) -> Expr:
    """The lanes at `places` among those of one or two vectors. One place throughout gives a scalar."""
    if len(set(places)) == 1:
        places = places[:1]
    if list(places) == list(range(sources[0].lanes)):
        return sources[0]
    return Expr(Op.SHUFFLE, sources[0].dtype, sources, tuple(places))


def assemble(lanes: Sequence[Lane]) -> Expr:
    """A vector of these lanes."""
    sources = tuple(dict.fromkeys(source for source, _ in lanes))
    if len(sources) <= 2:
        return shuffle(sources, [place + (source is not sources[0]) * sources[0].lanes for source, place in lanes])
    width = len(lanes)
    is_column = len({place for _, place in lanes}) == 1 and all(source.lanes == width for source in sources)
    if is_column and len(sources) == width and width.bit_count() == 1:
        return _transposed(sources)[lanes[0][1]]
    halves = [(assemble(part), len(part)) for part in (lanes[: width // 2], lanes[width // 2 :])]
    return assemble([lane(half, place) for half, size in halves for place in range(size)])


@lru_cache(maxsize=16)
def _transposed(rows: tuple[Expr, ...]) -> list[Expr]:
    """A square transpose in `log2(width)` rounds of interleaving, first of elements, then of segments."""
    width = len(rows)
    segment = min(width, _SEGMENT_BYTES // rows[0].dtype.itemsize)
    vectors = list(rows)
    for unit, span, spacing in ((1, segment, 1), (segment, width, segment)):
        # A perfect shuffle of n rows, done log2(n) times, transposes them.
        size = span // unit
        groups = [
            range(first, first + size * spacing, spacing) for first in range(width) if first // spacing % size == 0
        ]
        for _ in range(size.bit_length() - 1):
            before = list(vectors)
            for group in groups:
                for position, number in enumerate(group):
                    pair = before[group[position // 2]], before[group[position // 2 + size // 2]]
                    vectors[number] = shuffle(pair, _interleaving(width, unit, span, upper=position % 2))
    return vectors


def _interleaving(width: int, unit: int, span: int, upper: int) -> list[int]:
    """Takes turns between two vectors, `unit` lanes at a time, from the lower or upper half of each `span`."""
    return [
        side * width + start + upper * span // 2 + taken + within
        for start in range(0, width, span)
        for taken in range(0, span // 2, unit)
        for side in (0, 1)
        for within in range(unit)
    ]
