"""How CUDA C++ spells types, constants and operators."""

import math
import re
import struct
from typing import Any

from tile_engine.expr import BOOL, FLOAT16, FLOAT32, DType, Op

PRELUDE = """\
#ifndef TILE_EMULATOR
extern __shared__ __align__(16) unsigned char shared_arena[];
#define SHARED_ARRAY(type, offset, bytes) ((type*)(shared_arena + (offset)))
__device__ inline float half_to_float(unsigned short h) { float f; asm("cvt.f32.f16 %0, %1;" : "=f"(f) : "h"(h)); return f; }
__device__ inline unsigned short float_to_half(float f) { unsigned short h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(f)); return h; }
template <class T> __device__ inline T* in_global_memory(T* address) { __builtin_assume(__isGlobal(address)); return address; }
#endif
template <bool HIGH> __device__ inline int halves_times_bytes(int total, int halves, unsigned bytes) {
#if __CUDA_ARCH__ >= 610
  if (HIGH) asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(total) : "r"(halves), "r"(bytes));
  else asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(total) : "r"(halves), "r"(bytes));
  return total;
#else
  return total + (short)halves * (bytes >> 16 * HIGH & 255) + (halves >> 16) * (bytes >> (16 * HIGH + 8) & 255);
#endif
}
template <class T, int N> struct __align__(sizeof(T) * N) Pack { T lane[N]; };
"""  # noqa: E501

OPERATORS = {
    Op.ADD: "+",
    Op.SUBTRACT: "-",
    Op.MULTIPLY: "*",
    Op.DIVIDE: "/",
    Op.AND: "&",
    Op.OR: "|",
    Op.XOR: "^",
    Op.SHIFT_LEFT: "<<",
    Op.SHIFT_RIGHT: ">>",
    Op.LESS: "<",
    Op.LESS_EQUAL: "<=",
    Op.EQUAL: "==",
    Op.NOT_EQUAL: "!=",
}
# Signed overflow is undefined in C++, so these are computed without a sign.
WRAPPING = frozenset({Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.SHIFT_LEFT})
FUNCTIONS = {
    Op.ABSOLUTE: "fabs",
    Op.FMA: "fma",
    Op.SQRT: "sqrt",
    Op.FLOOR: "floor",
    Op.RINT: "rint",
    Op.EXP: "exp",
    Op.LOG: "log",
}
ATOMICS = {Op.ADD: "atomicAdd", Op.MINIMUM: "atomicMin", Op.MAXIMUM: "atomicMax"}
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}


def type_name(dtype: DType) -> str:
    """A float16 is held as its bits."""
    if dtype == BOOL:
        return "bool"
    if dtype.kind == "f" and dtype != FLOAT16:
        return "float" if dtype == FLOAT32 else "double"
    sign = "unsigned " if dtype.kind != "i" else "signed " if dtype.itemsize == 1 else ""
    return sign + _INTEGERS[dtype.itemsize]


def unsigned_name(dtype: DType) -> str:
    """Narrower types would be promoted to a signed int."""
    return "unsigned long long" if dtype.itemsize == 8 else "unsigned"


def literal(value: Any, dtype: DType) -> str:
    if dtype == BOOL:
        return "true" if value else "false"
    if dtype == FLOAT16:
        return str(int.from_bytes(struct.pack(">e", value)))
    if dtype.kind == "f" and math.isfinite(value):
        return f"({value!r}{'f' * (dtype == FLOAT32)})"
    if dtype.kind == "f":
        bits = struct.pack(">f" if dtype == FLOAT32 else ">d", value).hex()
        return f"__int_as_float(0x{bits})" if dtype == FLOAT32 else f"__longlong_as_double(0x{bits}LL)"
    if abs(value) < 1 << 31:
        return f"({value})" if value < 0 else str(value)
    return f"({type_name(dtype)}){value % (1 << 8 * dtype.itemsize):#x}ULL"


def converted(value: str, source: DType, target: DType) -> str:
    if FLOAT16 in (source, target):
        return f"half_to_float({value})" if source == FLOAT16 else f"float_to_half({value})"
    return f"({type_name(target)}){value}"


def reinterpreted(value: str, source: DType, target: DType) -> str:
    if source.itemsize > 2 and "f" in (source.kind, target.kind):
        real, whole = ("float", "int") if source.itemsize == 4 else ("double", "longlong")
        value = f"__{real}_as_{whole}({value})" if source.kind == "f" else f"__{whole}_as_{real}({value})"
    return f"({type_name(target)}){value}"


def identifier(name: str, serial: int) -> str:
    """Readable, and clear of keywords and of every other name."""
    return f"{'_'.join(re.findall('[A-Za-z][A-Za-z0-9]*', name))}_{serial}"
