"""How LLVM spells types, constants and operators."""

import struct
from functools import cache
from typing import Any

import numpy as np

from tile_engine.expr import BOOL, FLOAT16, FLOAT32, FLOAT64, DType, Op

# For signed integers, unsigned integers and floats.
INSTRUCTIONS = {
    Op.ADD: ("add", "add", "fadd"),
    Op.SUBTRACT: ("sub", "sub", "fsub"),
    Op.MULTIPLY: ("mul", "mul", "fmul"),
    Op.DIVIDE: ("", "", "fdiv"),
    Op.AND: ("and", "and", ""),
    Op.OR: ("or", "or", ""),
    Op.XOR: ("xor", "xor", ""),
    Op.SHIFT_LEFT: ("shl", "shl", ""),
    Op.SHIFT_RIGHT: ("ashr", "lshr", ""),
    Op.LESS: ("icmp slt", "icmp ult", "fcmp olt"),
    Op.LESS_EQUAL: ("icmp sle", "icmp ule", "fcmp ole"),
    Op.EQUAL: ("icmp eq", "icmp eq", "fcmp oeq"),
    Op.NOT_EQUAL: ("icmp ne", "icmp ne", "fcmp une"),
    Op.NEGATE: ("", "", "fneg"),
}
INTRINSICS = {
    Op.MINIMUM: ("smin", "umin", ""),
    Op.MAXIMUM: ("smax", "umax", ""),
    Op.ABSOLUTE: ("", "", "fabs"),
    Op.FMA: ("", "", "fma"),
    Op.SQRT: ("", "", "sqrt"),
    Op.FLOOR: ("", "", "floor"),
    Op.RINT: ("", "", "rint"),
    Op.EXP: ("", "", "exp"),
    Op.LOG: ("", "", "log"),
}
_FLOATS = {FLOAT32: "float", FLOAT64: "double"}


def variant(spellings: tuple[str, str, str], dtype: DType) -> str:
    return spellings[{"i": 0, "u": 1, "b": 1, "f": 2}[dtype.kind]]


@cache
def type_name(dtype: DType, lanes: int = 1) -> str:
    """A float16 is held as its bits."""
    scalar = _FLOATS.get(dtype, "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}")
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def suffix(dtype: DType, lanes: int) -> str:
    """The type as it appears in an intrinsic's name."""
    scalar = f"f{8 * dtype.itemsize}" if dtype in _FLOATS else type_name(dtype)
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


def stored_type(dtype: DType) -> DType:
    return np.dtype(np.uint8) if dtype == BOOL else dtype


def literal(value: Any, dtype: DType) -> str:
    if isinstance(value, tuple):
        kind = type_name(dtype)
        return "<" + ", ".join([f"{kind} {literal(item, dtype)}" for item in value]) + ">"
    if dtype == BOOL:
        return "true" if value else "false"
    if dtype == FLOAT16:
        return str(int.from_bytes(struct.pack(">e", value), signed=True))
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", value).hex().upper()
    half = 1 << (8 * dtype.itemsize - 1)
    return str((value + half) % (2 * half) - half)


def conversion(source: DType, target: DType) -> str:
    if source.kind == "f":
        if target.kind == "f":
            return "fpext" if target.itemsize > source.itemsize else "fptrunc"
        return "fptosi" if target.kind == "i" else "fptoui"
    if target.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    if source != BOOL and target.itemsize <= source.itemsize:
        return "trunc" if target.itemsize < source.itemsize else "bitcast"
    return "sext" if source.kind == "i" else "zext"
