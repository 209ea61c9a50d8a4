"""Moves values between lanes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

from tile_engine.expr import Expr, Op
from tile_engine.linear import Linear, lane_constant
from tile_engine.simplify import INTEGER_FUNCTIONS, rebuild, total

Lane: TypeAlias = tuple[Expr, int]

_LONGEST_CHAIN = 4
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


@lru_cache(maxsize=4096)
def in_one_lane(node: Expr, place: int) -> Expr:
    """An integer vector's value there, worked out from scalars, so that lanes which are equal are one expression."""
    if node.lanes == 1:
        return node
    match node.op:
        case Op.CONSTANT:
            return lane_constant([node.data[place]], node.dtype)
        case Op.SHUFFLE:
            source, first = node.data[place], node.args[0]
            return (
                in_one_lane(first, source) if source < first.lanes else in_one_lane(node.args[1], source - first.lanes)
            )
        case Op.LINEAR:
            terms, offsets = Linear.of(node)
            return total(
                [*(in_one_lane(term, place) * count for term, count in terms.items()), offsets[place % len(offsets)]]
            )
        case Op.LOAD if node.args[0].lanes == node.args[1].lanes == 1:
            return Expr(Op.LOAD, node.dtype, [total([node.args[0], place]), node.args[1]], (node.data[0], 1))
        case op if op in INTEGER_FUNCTIONS and op is not Op.BITCAST:
            return rebuild(node, [in_one_lane(arg, place) for arg in node.args])
    return shuffle([node], [place])


def assemble(lanes: Sequence[Lane]) -> Expr:
    """A vector of these lanes."""
    sources = tuple(dict.fromkeys(source for source, _ in lanes))
    if len(sources) <= 2:
        return shuffle(sources, [place + (source is not sources[0]) * sources[0].lanes for source, place in lanes])
    width = len(lanes)
    is_column = len({place for _, place in lanes}) == 1 and all(source.lanes == width for source in sources)
    if is_column and len(sources) == width and width.bit_count() == 1:
        return _transposed(sources)[lanes[0][1]]
    if len(sources) <= _LONGEST_CHAIN:
        # The first two go straight to their places, and the others' lanes are filled with anything until their turn.
        joined = assemble([own if own[0] in sources[:2] else lane(sources[0], 0) for own in lanes])
        return assemble([lane(joined, place) if own[0] in sources[:2] else own for place, own in enumerate(lanes)])
    halves = [(assemble(part), len(part)) for part in (lanes[: width // 2], lanes[width // 2 :])]
    return assemble([lane(half, place) for half, size in halves for place in range(size)])


@lru_cache(maxsize=16)
def _transposed(rows: tuple[Expr, ...]) -> list[Expr]:
    """A square transpose in `log2(width)` rounds, each of shuffles that processors have one instruction for."""
    width, vectors = len(rows), list(rows)
    segment = min(width, _SEGMENT_BYTES // rows[0].dtype.itemsize)
    # A perfect shuffle of n rows, done log2(n) times, transposes them: first the lanes within each segment ...
    halves = [
        [
            side * width + start + half + lane
            for start in range(0, width, segment)
            for lane in range(segment // 2)
            for side in (0, 1)
        ]
        for half in (0, segment // 2)
    ]
    for _ in range(segment.bit_length() - 1):
        pairs = [
            (row, row + segment // 2)
            for first in range(0, width, segment)
            for row in range(first, first + segment // 2)
        ]
        vectors = [shuffle([vectors[upper], vectors[lower]], places) for upper, lower in pairs for places in halves]
    # ... and so does its inverse, on whole segments.
    alternate = [[lane for lane in range(2 * width) if lane // segment % 2 == parity] for parity in (0, 1)]
    for _ in range((width // segment).bit_length() - 1):
        pairs = [(row, row + segment) for row in range(width) if row // segment % 2 == 0]
        vectors = [shuffle([vectors[upper], vectors[lower]], places) for places in alternate for upper, lower in pairs]
    return vectors
