"""float16 conversions for a processor that has no instruction for them.

LLVM would call a run-time library there, which the process may not have loaded.
"""

import numpy as np

from tile_engine.expr import FLOAT16, FLOAT32, Expr, where
from tile_engine.functions import minimum

_DROPPED = 13  # The bits of a float32's fraction that a float16 lacks.
_BIAS_GAP = 127 - 15
_HALF_INFINITY, _HALF_NAN, _INFINITY = 0x7C00, 0x7E00, 0x7F80_0000


def widened(half: Expr) -> Expr:
    bits = half.view(np.uint16).astype(np.uint32)
    moved = (bits & 0x7FFF) << _DROPPED
    finite = (moved.view(FLOAT32) * 2.0**_BIAS_GAP).view(np.uint32)  # A product, to normalise the subnormals too.
    size = where(moved < _HALF_INFINITY << _DROPPED, finite, moved | _INFINITY)
    return (size | (bits & 0x8000) << 16).view(FLOAT32)


def narrowed(single: Expr) -> Expr:
    bits = abs(single).view(np.uint32)
    to_even = (1 << _DROPPED - 1) - 1 + (bits >> _DROPPED & 1)
    normal = minimum((bits - (_BIAS_GAP << 23) + to_even) >> _DROPPED, _HALF_INFINITY)
    # Above 0.5 a float32 steps by 2^-24, as a subnormal float16 does, so the addition rounds it.
    subnormal = (abs(single) + 0.5).view(np.uint32) & 0x7FF
    size = where(bits > _INFINITY, _HALF_NAN, where(abs(single) < 2.0**-14, subnormal, normal))
    return (size | single.view(np.uint32) >> 16 & 0x8000).astype(np.uint16).view(FLOAT16)
