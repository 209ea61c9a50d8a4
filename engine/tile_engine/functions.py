"""Elementary functions of expressions, with NumPy's names and meanings."""

from tile_engine.expr import BOOL, Expr, Op, Value, float_function, promoted, where


def minimum(left: Value, right: Value) -> Expr:
    """The smaller value, or NaN if either is."""
    a, b = promoted(left, right)
    if a.dtype.kind == "f":
        return where(a.ne(a), a, where(a < b, a, b))
    return a & b if a.dtype == BOOL else Expr(Op.MINIMUM, a.dtype, [a, b])


def maximum(left: Value, right: Value) -> Expr:
    """The larger value, or NaN if either is."""
    a, b = promoted(left, right)
    if a.dtype.kind == "f":
        return where(a.ne(a), a, where(a > b, a, b))
    return a | b if a.dtype == BOOL else Expr(Op.MAXIMUM, a.dtype, [a, b])


def clip(value: Value, lowest: Value, highest: Value) -> Expr:
    return maximum(minimum(value, highest), lowest)


def fma(left: Value, right: Value, addend: Value) -> Expr:
    """`left * right + addend`, rounded once. The compilers fuse nothing by themselves, so every path rounds alike."""
    return float_function(Op.FMA, left, right, addend)


def sqrt(value: Value) -> Expr:
    return float_function(Op.SQRT, value)


def floor(value: Value) -> Expr:
    return float_function(Op.FLOOR, value)


def rint(value: Value) -> Expr:
    """The nearest whole number, as a float; ties go to the even one."""
    return float_function(Op.RINT, value)


def exp(value: Value) -> Expr:
    return float_function(Op.EXP, value)


def log(value: Value) -> Expr:
    return float_function(Op.LOG, value)
