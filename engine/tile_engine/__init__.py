"""A kernel is described once, partitioned by data, and generated as CUDA or as SIMD code for the CPU.

docs/engine.md is the guide. Only the names in `__all__` are public.
"""

from tile_engine.definition import Array, Definition
from tile_engine.errors import CapacityError, DeviceError, EngineError
from tile_engine.expr import Axis, Expr, Parameter, where
from tile_engine.folds import MAX, MIN, PRODUCT, SUM, Monoid, fold
from tile_engine.functions import exp, floor, fma, log, maximum, minimum, rint, sqrt
from tile_engine.iteration import iterate
from tile_engine.kernel import Kernel
from tile_engine.partitioning import Partitioning
from tile_engine.quantized import Field, Scheme
from tile_engine.recipes import normalized, phase
from tile_engine.signature import Placeholder

__all__ = [
    "MAX",
    "MIN",
    "PRODUCT",
    "SUM",
    "Array",
    "Axis",
    "CapacityError",
    "Definition",
    "DeviceError",
    "EngineError",
    "Expr",
    "Field",
    "Kernel",
    "Monoid",
    "Parameter",
    "Partitioning",
    "Placeholder",
    "Scheme",
    "exp",
    "floor",
    "fma",
    "fold",
    "iterate",
    "log",
    "maximum",
    "minimum",
    "normalized",
    "phase",
    "rint",
    "sqrt",
    "where",
]
