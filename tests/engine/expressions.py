"""Random expressions, each built twice: for the engine, and in NumPy."""

import operator

import numpy as np

import tile_engine
from tests.engine.running import check
from tile_engine import Array, Axis, Definition, Parameter, Partitioning

DTYPES = [np.dtype(code) for code in ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]]
COUNT = 67
i = Axis("i")


def _floor_divide(left, right):
    """The one departure from NumPy: a divisor of 0 counts as 1."""
    if isinstance(left, tile_engine.Expr) or isinstance(right, tile_engine.Expr):
        return left // right
    return left // (right + (right == 0))


ARITHMETIC = [operator.add, operator.sub, operator.mul]
BITS = [operator.and_, operator.or_, operator.xor]
DIVISIONS = [_floor_divide, operator.mod]
SHIFTS = [operator.lshift, operator.rshift]
ORDERINGS = [operator.lt, operator.le, operator.gt, operator.ge]


def awkward(dtype, generator, count=COUNT):
    """The ends of the type, the values near 0, and for a float those near the ends of every integer type."""
    if dtype.kind == "b":
        return generator.random(count) < 0.5
    if dtype.kind == "f":
        ends = [
            sign * 2.0**bits + gap for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1) for gap in (-1, 0)
        ]
        small = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -1.0, 1e-40, 6e-8, np.inf, -np.inf, np.nan, np.nan]
        values = [*ends, *small, 1 + 2**-11 + 2**-40, *generator.normal(0, 50, 20)]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        anywhere = generator.integers(low, high, 12, dtype, endpoint=True).tolist()
        values = [low, low, low + 1, high - 1, high, high, 0, 0, *range(max(low, -9), 10), 31, 32, 63, 64, *anywhere]
    with np.errstate(over="ignore"):
        return generator.choice(np.array(values, dtype), count)


def converted(values, dtype):
    """NumPy's `astype`, but saturating from a float to an integer, where NumPy's result is undefined."""
    if values.dtype.kind != "f" or dtype.kind not in "iu":
        return values.astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([0 if value != value else int(min(max(value, low), high)) for value in values.tolist()], dtype)


class Builder:
    """Each method gives an expression along `i` and its values. The arrays that they read are in `arguments`."""

    def __init__(self, random):
        self.random, self.arguments = random, {}
        self._generator = np.random.default_rng(random.getrandbits(32))

    def value(self, dtype, depth):
        if depth == 0:
            return self._leaf(dtype)
        ways = [self._cast, self._chosen, self._combined, self._combined, self._unary]
        with np.errstate(all="ignore"):
            expr, values = self.random.choice(ways + [self._compared] * 3 * (dtype.kind == "b"))(dtype, depth - 1)
            # float16 is computed in float32, which rounds back to the same value after one operation.
            assert expr.dtype == dtype or (dtype, expr.dtype) == (np.float16, np.float32)
            return expr.astype(dtype), values

    def _leaf(self, dtype):
        name, values = f"x{len(self.arguments)}", awkward(dtype, self._generator)
        if self.random.random() < 0.15:
            self.arguments[name] = values[0]
            return Parameter(name, dtype), np.full(COUNT, values[0])
        self.arguments[name] = values
        return Array(name, dtype, (i,))[i], values

    def _operands(self, dtype, depth):
        left = self.value(dtype, depth)
        if self.random.random() < 0.4:
            number = awkward(dtype, self._generator)[0]
            return self.random.sample([left, (number, np.full(COUNT, number))], 2)
        return left, self.value(dtype, self.random.randint(0, depth))

    def _cast(self, dtype, depth):
        expr, values = self.value(source := self.random.choice(DTYPES), depth)
        # Which NaN an operation gives is the processor's choice, so no float's bits are looked at.
        if source.itemsize == dtype.itemsize and source.kind in "iu" and dtype.kind != "b":
            return expr.view(dtype), values.view(dtype)
        return expr.astype(dtype), converted(values, dtype)

    def _chosen(self, dtype, depth):
        parts = self.value(np.dtype(bool), depth), *self._operands(dtype, depth)
        exprs, values = zip(*parts, strict=True)
        return tile_engine.where(*exprs), np.where(*values)

    def _compared(self, dtype, depth):
        exprs, values = zip(*self._operands(self.random.choice(DTYPES), depth), strict=True)
        if isinstance(exprs[0], tile_engine.Expr) and self.random.random() < 0.4:
            name = self.random.choice(["eq", "ne"])
            return getattr(exprs[0], name)(exprs[1]), getattr(operator, name)(*values)
        function = self.random.choice(ORDERINGS)
        return function(*exprs), function(*values)

    def _combined(self, dtype, depth):
        exprs, values = zip(*self._operands(dtype, depth), strict=True)
        integer = [*ARITHMETIC, *BITS, *DIVISIONS, *DIVISIONS, *SHIFTS]
        functions = {"b": BITS, "f": [*ARITHMETIC, operator.truediv]}.get(dtype.kind, integer)
        if dtype == np.int64:  # The type of indices, whose arithmetic must not overflow. `index` covers that.
            functions = [*BITS, operator.rshift]
        function = self.random.choice([*functions, "minimum", "maximum"])
        if not isinstance(function, str):
            return function(*exprs), function(*values)
        result, expected = getattr(tile_engine, function)(*exprs), getattr(np, function)(*values)
        # NumPy may give either of 0 and -0.
        return (result + 0.0, expected + 0.0) if dtype.kind == "f" else (result, expected)

    def _unary(self, dtype, depth):
        expr, values = self.value(dtype, depth)
        if dtype.kind == "f" and self.random.random() < 0.6:
            name = self.random.choice(["sqrt", "floor", "rint"])
            return getattr(tile_engine, name)(expr), getattr(np, name)(values)
        functions = {"b": [operator.invert], "f": [operator.neg, abs]}.get(
            dtype.kind, [operator.neg, operator.invert, abs]
        )
        function = operator.invert if dtype == np.int64 else self.random.choice(functions)
        return function(expr), function(values)


def check_values(random, device):
    builder = Builder(random)
    exprs, expected = zip(*(builder.value(dtype, random.randint(1, 3)) for dtype in DTYPES), strict=True)
    definitions = [Definition(f"out{place}", (i,), expr) for place, expr in enumerate(exprs)]
    lanes = random.choice([1, 2, 4])
    partitioning = Partitioning().leaf(i=lanes).vector("i").cubes("i")
    check(definitions, partitioning, device, builder.arguments, expected)


def index(random, leaves, depth):
    """Index arithmetic on `leaves`, which are pairs of an expression and its values. Nothing overflows."""
    if depth == 0:
        return random.choice(leaves)
    left = index(random, leaves, depth - 1)
    number = random.choice([1, 2, 2, 3, 4, 4, 6, 7, 8, 12, 15, 32, -1, -2, -3, -8, 0])
    right = (number, number) if random.random() < 0.6 else index(random, leaves, random.randint(0, depth - 1))
    kind = random.choice(["arithmetic"] * 5 + ["division"] * 4 + ["bits", "shift", "extreme", "where", "abs"])
    if kind == "where":
        compare = random.choice(ORDERINGS)
        other = index(random, leaves, random.randint(0, depth - 1))
        sides = zip((tile_engine.where, np.where), left, right, other, strict=True)
        return tuple(choose(compare(a, b), a, c) for choose, a, b, c in sides)
    if kind == "extreme":
        name = random.choice(["minimum", "maximum"])
        return getattr(tile_engine, name)(left[0], right[0]), getattr(np, name)(left[1], right[1])
    if kind == "abs":
        return abs(left[0]), abs(left[1])
    function = random.choice({"arithmetic": ARITHMETIC, "division": DIVISIONS, "bits": BITS, "shift": SHIFTS}[kind])
    right = [random.randint(0, 5)] * 2 if kind == "shift" else right
    with np.errstate(divide="ignore"):
        expr, values = function(left[0], right[0]), function(left[1], right[1])
    return (expr, values) if np.abs(values).max() < 1 << 24 else left
