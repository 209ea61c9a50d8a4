"""The values that an expression can take in any launch."""

import itertools
import math
from collections.abc import Callable
from functools import cache

import numpy as np

from tile_engine.expr import BOOL, INDEX, DType, Expr, Op, walk

Range = tuple[int, int]


@cache
def type_range(dtype: DType) -> Range:
    return (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def value_range(node: Expr) -> Range:
    """The lowest and highest value, both included. Arithmetic in int64, the type of indices, is taken not to wrap."""
    if (found := node.known_range) is None:
        found, whole = _derived(node), type_range(node.dtype)
        may_wrap = node.dtype != INDEX or node.op is Op.CAST
        if found is None or (may_wrap and (found[0] < whole[0] or found[1] > whole[1])):
            found = whole
        node.known_range = found
    return found


def fits(node: Expr, dtype: DType) -> bool:
    (lowest, highest), (least, most) = value_range(node), type_range(dtype)
    return least <= lowest and highest <= most


def _corners(node: Expr, function: Callable[[int, int], int]) -> Range:
    values = [function(*corner) for corner in itertools.product(*map(value_range, node.args))]
    return min(values), max(values)


def _derived(node: Expr) -> Range | None:
    match node.op:
        case Op.CONSTANT:
            values = node.data if node.lanes > 1 else (node.data,)
            return int(min(values)), int(max(values))
        case Op.PARAMETER if node.data[1] is not None:
            return node.data[1], type_range(node.dtype)[1]
        case Op.AXIS | Op.VARIABLE if node.data[1] is not None:
            return 0, max(value_range(node.data[1])[1] - 1, 0)
        case Op.LINEAR:
            coefficients, offsets = node.data
            ends = [
                sorted(coefficient * end for end in value_range(term))
                for term, coefficient in zip(node.args, coefficients, strict=True)
            ]
            return min(offsets) + sum(low for low, _ in ends), max(offsets) + sum(high for _, high in ends)
        case Op.CAST if node.args[0].dtype.kind != "f":
            return value_range(node.args[0])
        case Op.WHERE:
            choices = [end for choice in node.args[1:] for end in value_range(choice)]
            return min(choices), max(choices)
        case Op.ADD:
            return _corners(node, int.__add__)
        case Op.SUBTRACT:
            return _corners(node, int.__sub__)
        case Op.MULTIPLY:
            return _corners(node, int.__mul__)
        case Op.MINIMUM:
            return _corners(node, min)
        case Op.MAXIMUM:
            return _corners(node, max)
        case Op.FLOOR_DIVIDE if value_range(node.args[1])[0] > 0:
            return _corners(node, int.__floordiv__)
        case Op.MODULO if value_range(node.args[1])[0] > 0:
            return 0, value_range(node.args[1])[1] - 1
        case Op.SHIFT_LEFT | Op.SHIFT_RIGHT if 0 <= value_range(node.args[1])[0] <= value_range(node.args[1])[1] < 64:
            return _corners(node, int.__lshift__ if node.op is Op.SHIFT_LEFT else int.__rshift__)
        case Op.AND if masks := [high for low, high in map(value_range, node.args) if low >= 0]:
            return 0, min(masks)
        case Op.OR | Op.XOR if all(value_range(arg)[0] >= 0 for arg in node.args):
            return 0, (1 << max(value_range(arg)[1] for arg in node.args).bit_length()) - 1
    return None


def largest_finite(value: Expr) -> float:
    """No finite value of the expression has a greater magnitude, but for rounding. It may say more than there is."""
    bounds: dict[Expr, float] = {}
    for node in walk([value], enter=lambda node: node.dtype.kind == "f"):
        args = [bounds.get(arg, math.inf) for arg in node.args]
        if node.dtype.kind != "f":
            bounds[node] = max(map(abs, value_range(node)))
            continue
        match node.op:
            case Op.CONSTANT:
                bound = abs(node.data) if math.isfinite(node.data) else 0
            case Op.CAST | Op.NEGATE | Op.ABSOLUTE:
                bound = args[0]
            case Op.ADD | Op.SUBTRACT:
                bound = sum(args)
            case Op.MULTIPLY | Op.FMA:
                bound = args[0] * args[1] + sum(args[2:])
            case Op.WHERE | Op.LOOKUP:
                bound = max(args[1:])
            case _:
                bound = math.inf
        bounds[node] = min(bound, float(np.finfo(node.dtype).max))
    return bounds[value]
