"""Expressions: the one node type that definitions and loop programs are made of.

Nodes are immutable and interned, so equal expressions are the same object and are computed once.
"""

from __future__ import annotations

import enum
import hashlib
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tile_engine.errors import EngineError
from tile_engine.locks import fork_safe_lock

DType: TypeAlias = np.dtype[Any]
BOOL: DType = np.dtype(np.bool_)
INDEX: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


class Op(enum.StrEnum):
    CONSTANT = enum.auto()  # data: a number, or one for each lane
    PARAMETER = enum.auto()
    AXIS = enum.auto()
    VARIABLE = enum.auto()
    READ = enum.auto()  # args: one index for each dimension; data: (array or definition, boundary)
    FOLD = enum.auto()  # see folds.Fold
    ITEM = enum.auto()  # args: a FOLD or a LOOP; data: the position in its state
    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    DIVIDE = enum.auto()
    FLOOR_DIVIDE = enum.auto()
    MODULO = enum.auto()
    MINIMUM = enum.auto()  # integers only, as is MAXIMUM
    MAXIMUM = enum.auto()
    AND = enum.auto()
    OR = enum.auto()
    XOR = enum.auto()
    SHIFT_LEFT = enum.auto()
    SHIFT_RIGHT = enum.auto()
    LESS = enum.auto()
    LESS_EQUAL = enum.auto()
    EQUAL = enum.auto()
    NOT_EQUAL = enum.auto()
    WHERE = enum.auto()
    LOOKUP = enum.auto()  # args: an int32 in range, and a power of two of float32 entries, at most 16
    CAST = enum.auto()  # a float must be in range of the integer type it is cast to
    BITCAST = enum.auto()  # data: the lanes, if they are not the argument's
    NEGATE = enum.auto()  # floats only, from here to LOG
    ABSOLUTE = enum.auto()
    FMA = enum.auto()
    SQRT = enum.auto()
    FLOOR = enum.auto()
    RINT = enum.auto()
    EXP = enum.auto()
    LOG = enum.auto()
    # The rest are made by the engine, never by a definition.
    LINEAR = enum.auto()  # see linear.Linear
    LOOP = enum.auto()  # see folds.Recurrence
    LOAD = enum.auto()  # args: (offset, mask); data: (buffer, lanes). A vector of offsets gathers
    SHUFFLE = enum.auto()  # args: one or two vectors; data: for each lane, its place among theirs
    ANY_LANE = enum.auto()
    PAIRED_PRODUCTS = enum.auto()  # see products.py
    NEIGHBOUR = enum.auto()  # A later unit's LOAD. args: offset; data: (private buffer, distance, units, lanes)


_ON_DEVICE = frozenset({Op.READ, Op.ITEM})
_NAMES, _BINDERS, _NOTHING = frozenset({Op.AXIS, Op.VARIABLE}), frozenset({Op.FOLD, Op.LOOP}), frozenset[Any]()
_WITH_OWN_LANES = {Op.CONSTANT, Op.LINEAR, Op.SHUFFLE, Op.BITCAST, Op.ANY_LANE, Op.LOAD, Op.VARIABLE, Op.NEIGHBOUR}
_interned: weakref.WeakValueDictionary[tuple[Any, ...], Expr] = weakref.WeakValueDictionary()
_interning = fork_safe_lock()


def _operator(op: Op, reflected: bool = False) -> Callable[[Expr, Value], Expr]:
    return lambda self, other: binary(op, other, self) if reflected else binary(op, self, other)


class Expr:
    """A value in a kernel. Python's operators build larger ones, with NumPy's rules for types.

    `==` compares the expressions themselves; `eq` and `ne` compare their values.
    """

    op: Op
    dtype: DType
    args: tuple[Expr, ...]
    data: Any
    lanes: int  # 1 for a scalar, which is broadcast where it meets a vector
    free: frozenset[Expr]  # the axes and variables that its value depends on
    # Worked out once, by `simplify` and `value_range`.
    simplest: Expr | None = None
    known_range: tuple[int, int] | None = None

    __array_ufunc__ = None  # Makes `np.float32(2) * expr` call our operator.

    def __new__(cls, op: Op, dtype: DType, args: Iterable[Expr] = (), data: Any = None) -> Self:
        args = tuple(args)
        # By repr, since 0.0 == -0.0 and NaN != NaN.
        key = (op, dtype, args, repr(data) if op is Op.CONSTANT and dtype.kind == "f" else data)
        node: Any = _interned.get(key)
        if node is None:
            node = object.__new__(cls)
            node.op, node.dtype, node.args, node.data = op, dtype, args, data
            node.lanes, node.free = _lanes_of(node), _free_in(node)
            with _interning:  # Two threads must not each keep a node of their own.
                node = _interned.setdefault(key, node)
        return node  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (type(self), self.op, self.dtype.str, self.args, self.data)

    @cached_property
    def digest(self) -> str:
        """A name for this expression that is the same in every process."""
        text = f"{self.op}{self.dtype.str}{self.args}{self.data}"
        return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()

    def __repr__(self) -> str:
        return f"<{self.op} {self.digest}>"

    def __bool__(self) -> bool:
        raise EngineError("an expression has no truth value until its kernel runs. Use where(), & and |.")

    __add__, __radd__ = _operator(Op.ADD), _operator(Op.ADD, True)
    __sub__, __rsub__ = _operator(Op.SUBTRACT), _operator(Op.SUBTRACT, True)
    __mul__, __rmul__ = _operator(Op.MULTIPLY), _operator(Op.MULTIPLY, True)
    __truediv__, __rtruediv__ = _operator(Op.DIVIDE), _operator(Op.DIVIDE, True)
    __floordiv__, __rfloordiv__ = _operator(Op.FLOOR_DIVIDE), _operator(Op.FLOOR_DIVIDE, True)
    __mod__, __rmod__ = _operator(Op.MODULO), _operator(Op.MODULO, True)
    __and__, __rand__ = _operator(Op.AND), _operator(Op.AND, True)
    __or__, __ror__ = _operator(Op.OR), _operator(Op.OR, True)
    __xor__, __rxor__ = _operator(Op.XOR), _operator(Op.XOR, True)
    __lshift__, __rlshift__ = _operator(Op.SHIFT_LEFT), _operator(Op.SHIFT_LEFT, True)
    __rshift__, __rrshift__ = _operator(Op.SHIFT_RIGHT), _operator(Op.SHIFT_RIGHT, True)
    __lt__, __gt__ = _operator(Op.LESS), _operator(Op.LESS, True)
    __le__, __ge__ = _operator(Op.LESS_EQUAL), _operator(Op.LESS_EQUAL, True)
    eq, ne = _operator(Op.EQUAL), _operator(Op.NOT_EQUAL)

    def __neg__(self) -> Expr:
        return float_function(Op.NEGATE, self) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Expr:
        return self ^ constant(np.invert(self.dtype.type(0)))

    def __abs__(self) -> Expr:
        if self.dtype.kind == "f":
            return float_function(Op.ABSOLUTE, self)
        return where(self < 0, -self, self) if self.dtype.kind == "i" else self

    def astype(self, dtype: DTypeLike) -> Expr:
        """Convert. From a float to an integer the value is truncated and saturated, and NaN gives 0."""
        target = element_type(dtype)
        if target == self.dtype:
            return self
        if (self.dtype, target) == (FLOAT64, FLOAT16):
            return _rounded_to_odd(self).astype(target)
        if FLOAT16 in (target, self.dtype) and FLOAT32 not in (target, self.dtype):
            return self.astype(FLOAT32).astype(target)
        if target == BOOL:
            return self.ne(0)
        if self.dtype.kind == "f" and target.kind != "f":
            return _saturated(self, target)
        return Expr(Op.CAST, target, [self])

    def view(self, dtype: DTypeLike) -> Expr:
        """The same bits as another type of the same size."""
        target = element_type(dtype)
        if target.itemsize != self.dtype.itemsize or BOOL in (target, self.dtype):
            raise EngineError(f"the bits of a {self.dtype} cannot be viewed as a {target}.")
        return self if target == self.dtype else Expr(Op.BITCAST, target, [self])


Value: TypeAlias = Expr | int | float | np.generic


class Parameter(Expr):
    """A number given at launch. An integer's `minimum` is checked then, and lets the planner follow it in an index."""

    def __new__(cls, name: str, dtype: DTypeLike = INDEX, *, minimum: int | None = None) -> Self:
        return super().__new__(cls, Op.PARAMETER, element_type(dtype), (), (name, minimum))

    @property
    def name(self) -> str:
        return str(self.data[0])


class Counter(Expr):
    """An integer that runs from 0 up to `extent`."""

    @property
    def name(self) -> str:
        return str(self.data[0])

    @property
    def extent(self) -> Expr:
        extent: Expr = self.data[1]
        return extent


class Axis(Counter):
    """A coordinate. Its extent is a number, an expression in parameters, or by default a parameter of the same name."""

    def __new__(cls, name: str, extent: Value | None = None) -> Self:
        size = Parameter(name, minimum=0) if extent is None else as_extent(extent)
        return super().__new__(cls, Op.AXIS, INDEX, (), (name, size))


def counter(name: str, extent: Value) -> Counter:
    """A loop's variable."""
    return Counter(Op.VARIABLE, INDEX, (), (name, as_index(extent), 1))


def variable(name: str, dtype: DType, lanes: int = 1) -> Expr:
    """A value that a loop carries."""
    return Expr(Op.VARIABLE, dtype, (), (name, None, lanes))


def _unpickled(kind: type[Expr], op: Op, dtype: str, args: tuple[Expr, ...], data: Any) -> Expr:
    return Expr.__new__(kind, op, np.dtype(dtype), args, data)


def _lanes_of(node: Expr) -> int:
    widest = 1
    for arg in node.args:
        if arg.lanes > widest:
            widest = arg.lanes
    if node.op not in _WITH_OWN_LANES:
        return widest
    match node.op:
        case Op.CONSTANT:
            return len(node.data) if isinstance(node.data, tuple) else 1
        case Op.LINEAR:
            return max(widest, len(node.data[1]))
        case Op.SHUFFLE:
            return len(node.data)
        case Op.BITCAST:
            return int(node.data or widest)
        case Op.ANY_LANE:
            return 1
    return max(widest, int(node.data[-1]))


def _free_in(node: Expr) -> frozenset[Expr]:
    used: frozenset[Expr] = frozenset([node]) if node.op in _NAMES else _NOTHING
    for arg in node.args:
        if not arg.free <= used:  # Most nodes can share the set of an argument.
            used = arg.free if used <= arg.free else used | arg.free
    return used.difference(*node.data) if node.op in _BINDERS else used


def walk(roots: Iterable[Expr], enter: Callable[[Expr], bool] = lambda node: True) -> Iterator[Expr]:
    """Each node under `roots` once, arguments first. Nodes that `enter` refuses are given without their arguments."""
    seen: set[Expr] = set()
    path: list[tuple[Expr | None, Iterator[Expr]]] = [(None, iter(roots))]
    while path:
        parent, remaining = path[-1]
        for node in remaining:
            if node not in seen:
                seen.add(node)
                path.append((node, iter(node.args if enter(node) else ())))
                break
        else:
            path.pop()
            if parent is not None:
                yield parent


def element_type(dtype: DTypeLike) -> DType:
    checked = np.dtype(dtype)
    if checked.kind not in "biuf" or checked.itemsize > 8 or not checked.isnative:
        raise EngineError(f"kernels take bool, integers and floats in the machine's byte order, not {checked}.")
    return _canonical(checked)


@cache
def _canonical(dtype: DType) -> DType:
    return np.dtype(dtype.str)  # `long` and `long long` are two NumPy types of one size.


def constant(value: Any, dtype: DTypeLike | None = None) -> Expr:
    try:
        array = np.asarray(value, dtype)
    except OverflowError:
        raise EngineError(f"{value:,} does not fit {np.dtype(dtype)}. Widen the other operand with astype().") from None
    if array.ndim:
        raise EngineError("an expression takes single numbers. Declare an Array, and give its values at launch.")
    return Expr(Op.CONSTANT, element_type(array.dtype), (), array.item())


def as_expr(value: Value) -> Expr:
    if type(value) is int and abs(value) < 1 << 63:
        return Expr(Op.CONSTANT, INDEX, (), value)
    return value if isinstance(value, Expr) else constant(value)


def as_index(value: Value) -> Expr:
    node = as_expr(value)
    if node.dtype.kind not in "iu":
        raise EngineError(f"an index or an extent is an integer, not a {node.dtype}.")
    return node.astype(INDEX) if isinstance(value, Expr) else constant(value, INDEX)


def as_extent(value: Value) -> Expr:
    """A size: a number, an axis (which stands for its extent), or an expression in parameters."""
    extent = value.extent if isinstance(value, Axis) else as_index(value)
    if not is_launch_value(extent) or (extent.op is Op.CONSTANT and extent.data < 0):
        raise EngineError("an extent is at least 0, and depends on integer parameters alone.")
    return extent


def is_launch_value(node: Expr) -> bool:
    """Whether the host can work it out before the kernel runs."""
    return not node.free and all(
        part.dtype.kind != "f" if part.op is Op.PARAMETER else part.dtype in (INDEX, BOOL) and part.op not in _ON_DEVICE
        for part in walk([node])
    )


def _is_index(value: Value) -> bool:
    return value.dtype is INDEX if isinstance(value, Expr) else type(value) is int and abs(value) < 1 << 63


def promoted(*values: Value, at_least_float: bool = False) -> list[Expr]:
    """The values in their common type. Python's numbers adapt, as in NumPy, and float16 is computed as float32."""
    common = np.result_type(*(value.dtype if isinstance(value, Expr) else value for value in values))
    if common == FLOAT16:
        common = FLOAT32
    elif at_least_float and common.kind != "f":
        common = FLOAT64
    return [value.astype(common) if isinstance(value, Expr) else constant(value, common) for value in values]


COMPARISONS = frozenset({Op.LESS, Op.LESS_EQUAL, Op.EQUAL, Op.NOT_EQUAL})
_LOGIC = frozenset({Op.AND, Op.OR, Op.XOR})
_INTEGER_ONLY = _LOGIC | {Op.FLOOR_DIVIDE, Op.MODULO, Op.SHIFT_LEFT, Op.SHIFT_RIGHT}


def binary(op: Op, left: Value, right: Value) -> Expr:
    if op is not Op.DIVIDE and _is_index(left) and _is_index(right):  # The usual case, by far.
        return Expr(op, BOOL if op in COMPARISONS else INDEX, (as_expr(left), as_expr(right)))
    left, right = promoted(left, right, at_least_float=op is Op.DIVIDE)
    if left.dtype.kind == "f" and op in _INTEGER_ONLY:
        raise EngineError(f"{op.replace('_', ' ')} takes integers, not {left.dtype}.")
    if left.dtype == BOOL and op not in _LOGIC:
        left, right = left.astype(INDEX), right.astype(INDEX)
    return Expr(op, BOOL if op in COMPARISONS else left.dtype, [left, right])


def float_function(op: Op, *values: Value) -> Expr:
    args = promoted(*values, at_least_float=True)
    return Expr(op, args[0].dtype, args)


def where(condition: Expr, if_true: Value, if_false: Value) -> Expr:
    """Choose between two values. Both are computed, so a read in either must be in bounds or have a boundary."""
    if not isinstance(condition, Expr) or condition.dtype != BOOL:
        raise EngineError("where() takes a comparison, such as `a < b` or `a.eq(b)`. (`==` compares expressions.)")
    is_alike = isinstance(if_true, Expr) and isinstance(if_false, Expr) and if_true.dtype == if_false.dtype
    chosen = [as_expr(if_true), as_expr(if_false)] if is_alike else promoted(if_true, if_false)  # float16 stays.
    return Expr(Op.WHERE, chosen[0].dtype, [condition, *chosen])


def _rounded_to_odd(value: Expr) -> Expr:
    """A float64 as a float32 whose last bit says that it is inexact, so that rounding it again cannot meet a tie."""
    nearest = value.astype(FLOAT32)
    bits, size = nearest.view(np.uint32), abs(nearest).astype(FLOAT64)
    return where(size > abs(value), (bits - 1) | 1, where(size < abs(value), bits | 1, bits)).view(FLOAT32)


def _saturated(value: Expr, target: DType) -> Expr:
    limits = np.iinfo(target)
    # The largest integer of a wide type is no float; the float beneath it is the last that converts.
    top = value.dtype.type(limits.max)
    exact = int(top) == limits.max
    top = top if exact else np.nextafter(top, 0)
    number = value if limits.min == 0 else where(value.eq(value), value, 0)
    raised = where(number > limits.min, number, limits.min)
    clipped = where(raised < top, raised, top)
    if target.itemsize < 4:  # Processors convert to int32 and narrow from there.
        clipped = Expr(Op.CAST, np.dtype(np.int32), [clipped])
    result = Expr(Op.CAST, target, [clipped])
    return result if exact else where(value > top, constant(limits.max, target), result)
