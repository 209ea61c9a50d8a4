"""How far an index moves while some counters run: the source of windows, interiors and bounds checks."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from tile_engine.expr import Counter, Expr, Op, constant, is_launch_value, walk
from tile_engine.functions import maximum, minimum
from tile_engine.linear import Linear
from tile_engine.ranges import value_range
from tile_engine.simplify import ceil_divide, rebuild, simplify, static, total

_LARGEST_STATIC_BOUND = 1 << 40  # Beyond it a range says nothing, and sums of its ends could overflow.


class Interval(NamedTuple):
    """Both ends are included. `span` is a launch value that `highest - lowest` never exceeds."""

    lowest: Expr
    highest: Expr
    span: Expr


def interval(index: Expr, fixed: Container[Expr] = ()) -> Interval | None:
    """The values of `index` as every counter but the `fixed` ones runs; None if they cannot be told."""
    if all(free in fixed for free in index.free) and not any(node.op in (Op.READ, Op.ITEM) for node in walk([index])):
        return Interval(index, index, constant(0)) if index.lanes == 1 else _static_interval(index)
    if (followed := _follow(index, fixed)) is None:
        return _static_interval(index)
    lowest, highest, span = map(simplify, followed)
    exact = simplify(highest - lowest)
    return Interval(lowest, highest, exact if is_launch_value(exact) else span)


def union(intervals: Iterable[Interval | None]) -> Interval | None:
    """One interval around them all, if they keep their distance from each other."""
    result, *others = intervals
    for other in others:
        if result is None or other is None or not is_launch_value(gap := simplify(other.lowest - result.lowest)):
            return None
        span = maximum(result.span, gap + other.span) - minimum(gap, 0)
        ends = result.lowest + minimum(gap, 0), maximum(result.highest, other.highest)
        result = Interval(*map(simplify, (*ends, span)))
    return result


def _static_interval(index: Expr) -> Interval | None:
    lowest, highest = value_range(index)
    if max(-lowest, highest) > _LARGEST_STATIC_BOUND:
        return None
    return Interval(constant(lowest), constant(highest), constant(highest - lowest))


def _follow(index: Expr, fixed: Container[Expr]) -> Interval | None:
    if isinstance(index, Counter):
        return Interval(constant(0), index.extent - 1, maximum(index.extent - 1, 0))
    if index.op not in (Op.LINEAR, Op.MULTIPLY, Op.FLOOR_DIVIDE, Op.MODULO, Op.MINIMUM, Op.MAXIMUM):
        return None
    if index.op is Op.MODULO:
        divisor = index.args[1]
        return Interval(constant(0), divisor - 1, divisor - 1) if is_launch_value(divisor) else None
    parts = [part for arg in index.args if (part := interval(arg, fixed)) is not None]
    if len(parts) < len(index.args):
        return _clipped(index)
    match index.op:
        case Op.LINEAR:
            return _sum(Linear.of(index), parts)
        case Op.MULTIPLY:
            return _product(index, parts)
        case Op.FLOOR_DIVIDE if is_launch_value(divisor := index.args[1]):
            lowest, highest, span = parts[0]
            return Interval(lowest // divisor, highest // divisor, ceil_divide(span, divisor))
        case Op.MINIMUM | Op.MAXIMUM:
            lows, highs, spans = zip(*parts, strict=True)
            return Interval(rebuild(index, lows), rebuild(index, highs), maximum(*spans))
    return None


def _clipped(index: Expr) -> Interval | None:
    """`clip(anything, low, high)`, which is bounded though `anything` is not."""
    if index.op is Op.MAXIMUM and index.args[0].op is Op.MINIMUM:
        ends = index.args[1], index.args[0].args[1]
        if all(map(is_launch_value, ends)):
            return Interval(ends[0], maximum(*ends), maximum(*ends) - ends[0])
    return None


def _sum(linear: Linear, parts: list[Interval]) -> Interval:
    scaled = [_scaled(part, constant(count)) for part, count in zip(parts, linear.terms.values(), strict=True)]
    first, last = min(linear.offsets), max(linear.offsets)
    lowest, highest, span = map(total, zip(*scaled, strict=True))
    return Interval(lowest + first, highest + last, span + (last - first))


def _scaled(part: Interval, factor: Expr) -> Interval:
    ends = part.lowest * factor, part.highest * factor
    if value_range(factor)[0] >= 0:
        return Interval(*ends, part.span * factor)
    if static(factor) is not None:
        return Interval(ends[1], ends[0], part.span * -factor)
    return Interval(minimum(*ends), maximum(*ends), part.span * abs(factor))


def _product(index: Expr, parts: list[Interval]) -> Interval | None:
    for factor, other in zip(index.args, reversed(parts), strict=True):
        if is_launch_value(factor):
            return _scaled(other, factor)
    return None
