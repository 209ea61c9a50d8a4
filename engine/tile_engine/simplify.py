"""Integer algebra, and substitution. Float arithmetic is left exactly as it was written."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from tile_engine.expr import BOOL, COMPARISONS, INDEX, DType, Expr, Op, Value, as_expr, binary, constant, where
from tile_engine.functions import maximum
from tile_engine.linear import Linear, lane_constant, lane_values, lanewise
from tile_engine.ranges import type_range, value_range

TRUE, FALSE = constant(True), constant(False)

INTEGER_FUNCTIONS: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.FLOOR_DIVIDE: operator.floordiv,
    Op.MODULO: operator.mod,
    Op.MINIMUM: min,
    Op.MAXIMUM: max,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHIFT_LEFT: operator.lshift,
    Op.SHIFT_RIGHT: operator.rshift,
    Op.LESS: operator.lt,
    Op.LESS_EQUAL: operator.le,
    Op.EQUAL: operator.eq,
    Op.NOT_EQUAL: operator.ne,
    Op.WHERE: lambda condition, if_true, if_false: if_true if condition else if_false,
    Op.CAST: int,
    Op.BITCAST: int,
}


def simplify(value: Value) -> Expr:
    node = as_expr(value)
    if node.simplest is None:
        node.simplest = rebuild(node, [simplify(arg) for arg in node.args])
    return node.simplest


def substitute(node: Expr, replacements: Mapping[Any, Expr]) -> Expr:
    return Substitution(replacements)(node)


class Substitution:
    """Replaces nodes and simplifies what is above them. `rewrite` may take over a node, given its new arguments."""

    def __init__(
        self, replacements: Mapping[Any, Expr], rewrite: Callable[[Expr, list[Expr]], Expr | None] | None = None
    ) -> None:
        self._done: dict[Expr, Expr] = dict(replacements)
        self._rewrite = rewrite
        self._variables = frozenset(replacements)
        self._only_variables = rewrite is None and all(node.op in (Op.AXIS, Op.VARIABLE) for node in replacements)

    def __call__(self, node: Expr) -> Expr:
        if (result := self._done.get(node)) is not None:
            return result
        if self._only_variables and self._variables.isdisjoint(node.free):
            return simplify(node)  # Not only a short cut: a fold in here may bind one of the names for itself.
        args = [self(arg) for arg in node.args]
        if self._rewrite is None or (result := self._rewrite(node, args)) is None:
            result = rebuild(node, args)
        self._done[node] = result
        return result


def rebuild(node: Expr, args: Sequence[Expr]) -> Expr:
    """`node` over other arguments, which are in their simplest form."""
    result = _build(node.op, node.dtype, tuple(args), node.data) if args else node
    result.simplest = result
    return result


def static(node: Expr) -> int | None:
    """The value of an integer that is known before launch."""
    return int(node.data) if node.op is Op.CONSTANT and node.lanes == 1 else None


def ceil_divide(numerator: Value, divisor: Value) -> Expr:
    return simplify((as_expr(numerator) + divisor - 1) // divisor)


def total(values: Iterable[Value]) -> Expr:
    return simplify(sum(map(as_expr, values), constant(0)))


def product(values: Iterable[Value]) -> Expr:
    result = constant(1)
    for value in values:
        result *= value
    return simplify(result)


def all_of(conditions: Iterable[Expr]) -> Expr:
    result = TRUE
    for condition in dict.fromkeys(conditions):
        result &= condition
    return simplify(result)


@lru_cache(maxsize=4096)  # A block's vectors have most of their indices in common.
def _build(op: Op, dtype: DType, args: Sequence[Expr], data: Any = None) -> Expr:
    if op is Op.LINEAR:
        result = Linear({}, data[1])
        for term, coefficient in zip(args, data[0], strict=True):
            result = result.plus(Linear.of(term), coefficient)
        return result.node()
    if op is Op.WHERE and (args[0] is TRUE or args[0] is FALSE or args[1] is args[2]):
        return args[2] if args[0] is FALSE else args[1]
    if op not in INTEGER_FUNCTIONS or dtype.kind == "f" or any(arg.dtype.kind == "f" for arg in args):
        return Expr(op, dtype, args, data)
    if (defined := _made_defined(op, args)) is not None:
        return simplify(defined)
    if all(arg.op is Op.CONSTANT for arg in args):
        values = lanewise(INTEGER_FUNCTIONS[op], *map(lane_values, args))
        return lane_constant([_wrapped(value, dtype) for value in values], dtype)
    if op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT) and static(args[1]) == 0:
        return args[0]
    simpler = _compared(op, *args) if op in COMPARISONS else _logic(op, args) if dtype == BOOL else None
    if dtype == INDEX and len(args) == 2:
        simpler = _index_arithmetic(op, *args)
    return Expr(op, dtype, args) if simpler is None else simpler


def _wrapped(value: int, dtype: DType) -> int:
    lowest, highest = type_range(dtype)
    return bool(value) if dtype == BOOL else (value - lowest) % (highest - lowest + 1) + lowest


def _made_defined(op: Op, args: Sequence[Expr]) -> Expr | None:
    """A form that cannot fault, of a division or a shift that might. The targets then see positive divisors alone."""
    if op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT):
        return _defined_shift(op, *args)
    return _defined_division(op, *args) if op in (Op.FLOOR_DIVIDE, Op.MODULO) else None


def _defined_shift(op: Op, value: Expr, count: Expr) -> Expr | None:
    (lowest, highest), last = value_range(count), 8 * value.dtype.itemsize - 1
    if lowest >= 0 and highest <= last:
        return None
    emptied = value >> last if op is Op.SHIFT_RIGHT and value.dtype.kind == "i" else 0
    return where((count >= 0) & (count <= last), binary(op, value, count & last), emptied)


def _defined_division(op: Op, numerator: Expr, divisor: Expr) -> Expr | None:
    if (lowest := value_range(divisor)[0]) >= 0:
        return None if lowest else binary(op, numerator, maximum(divisor, 1))
    # In int64, since the lowest value of a narrower type has no negative in that type.
    wide, size = numerator.astype(INDEX), maximum(abs(divisor.astype(INDEX)), 1)
    result = binary(op, where(divisor < 0, -wide, wide), size)
    return (where(divisor < 0, -result, result) if op is Op.MODULO else result).astype(numerator.dtype)


def _difference_range(left: Expr, right: Expr) -> tuple[int, int]:
    if left.dtype == INDEX:
        return value_range(Linear.of(left).plus(Linear.of(right), -1).node())
    (left_low, left_high), (right_low, right_high) = value_range(left), value_range(right)
    return left_low - right_high, left_high - right_low


def _compared(op: Op, left: Expr, right: Expr) -> Expr | None:
    lowest, highest = _difference_range(left, right)
    differences = [lowest, highest, min(max(0, lowest), highest)]
    outcomes = {INTEGER_FUNCTIONS[op](difference, 0) for difference in differences}
    return constant(outcomes.pop()) if len(outcomes) == 1 else None


def _logic(op: Op, args: Sequence[Expr]) -> Expr | None:
    if op not in (Op.AND, Op.OR):
        return None
    neutral, decisive = (TRUE, FALSE) if op is Op.AND else (FALSE, TRUE)
    left, right = args
    if decisive in args:
        return decisive
    return left if right is neutral or right is left else right if left is neutral else None


def _index_arithmetic(op: Op, left: Expr, right: Expr) -> Expr | None:
    number = static(right)
    match op:
        case Op.ADD | Op.SUBTRACT:
            return Linear.of(left).plus(Linear.of(right), 1 if op is Op.ADD else -1).node()
        case Op.MULTIPLY:
            return _multiplied(Linear.of(left), Linear.of(right))
        case Op.FLOOR_DIVIDE | Op.MODULO if number is not None:
            quotient, remainder = _divided(Linear.of(left), number)
            return quotient if op is Op.FLOOR_DIVIDE else remainder
        case Op.SHIFT_RIGHT if number is not None and number < 63:
            return _divided(Linear.of(left), 1 << number)[0]
        case Op.AND if number is not None and 0 <= number < 1 << 62 and number & (number + 1) == 0:
            return _divided(Linear.of(left), number + 1)[1]
        case Op.MINIMUM | Op.MAXIMUM:
            lowest, highest = _difference_range(left, right)
            if highest <= 0 or lowest >= 0:
                return left if (highest <= 0) == (op is Op.MINIMUM) else right
    return None


def _multiplied(left: Linear, right: Linear) -> Expr:
    for factor, other in ((left, right), (right, left)):
        if not factor.terms and len(factor.offsets) == 1:
            return other.times(factor.offsets[0]).node()
    # Constant factors stay outside, where a division or an alignment can use them.
    factors = [side.divided(side.common_factor).node() for side in (left, right)]
    term = Expr(Op.MULTIPLY, INDEX, sorted(factors, key=lambda factor: factor.digest))
    return Linear({term: left.common_factor * right.common_factor}, (0,)).node()


def _divided(numerator: Linear, divisor: int) -> tuple[Expr, Expr]:
    """Quotient and remainder, with as little as possible left under the division.

    This is what splits an axis into digits: `(32 * tile + lane) // 32` is `tile` for every lane.
    """
    whole = Linear({term: count for term, count in numerator.terms.items() if count % divisor == 0}, (0,))
    rest = Linear({term: count for term, count in numerator.terms.items() if count % divisor}, numerator.offsets)
    # Nothing below a common factor of the coefficients and the divisor can reach the quotient.
    factor = math.gcd(divisor, *rest.terms.values())
    below = Linear({}, lanewise(operator.mod, rest.offsets, [factor]))
    rest, divisor = rest.divided(factor), divisor // factor
    carried = Linear({}, lanewise(operator.floordiv, rest.offsets, [divisor]))
    inner = rest.plus(carried, -divisor).node()
    lowest, highest = (end // divisor for end in value_range(inner))
    if lowest == highest:
        quotient = Linear({}, (lowest,))
        remainder = Linear.of(inner).plus(quotient, -divisor)
    else:
        quotient, remainder = (
            Linear.of(Expr(op, INDEX, [inner, constant(divisor)])) for op in (Op.FLOOR_DIVIDE, Op.MODULO)
        )
    return whole.divided(divisor * factor).plus(carried).plus(quotient).node(), below.plus(remainder, factor).node()
