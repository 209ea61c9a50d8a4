"""A kernel is described once, partitioned by data, and generated as CUDA or as SIMD code for the CPU.

docs/engine.md is the guide. Only the names in `__all__` are public.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tile_engine.cache import cache_folder, cached, engine_version, while_building
from tile_engine.definition import Array, Definition, Source, reads_in, sources_of
from tile_engine.errors import CapacityError, DeviceError, EngineError, unknown_name
from tile_engine.expr import Axis, Expr, Parameter, as_expr, constant, where
from tile_engine.folds import MAX, MIN, PRODUCT, SUM, Monoid, State, fold
from tile_engine.functions import exp, floor, fma, log, maximum, minimum, rint, sqrt
from tile_engine.iteration import iterate
from tile_engine.kernel import Kernel
from tile_engine.layout import may_overlap
from tile_engine.partitioning import Level, Partitioning, Stage, Tile, vectors_in
from tile_engine.ranges import largest_finite
from tile_engine.signature import Placeholder, parameters_in
from tile_engine.target import CUDA

if TYPE_CHECKING:
    from tile_engine.cpu.processor import host
    from tile_engine.cpu.workers import usable_cores
    from tile_engine.cuda.driver import gpu_count, why_no_gpu
    from tile_engine.cuda.gpu import is_device_array, open_gpu
    from tile_engine.fusing import fused
    from tile_engine.quantized import Field, Scheme
    from tile_engine.recipes import normalized, phase
    from tile_engine.tables import check_keys, partitioning_from, typed
    from tile_engine.tallies import Tally

# Imported on first use, since most programs need only some of them.
_LATE = {
    "cpu.processor": ("host",),
    "cpu.workers": ("usable_cores",),
    "cuda.driver": ("gpu_count", "why_no_gpu"),
    "cuda.gpu": ("is_device_array", "open_gpu"),
    "fusing": ("fused",),
    "quantized": ("Field", "Scheme"),
    "recipes": ("normalized", "phase"),
    "tables": ("check_keys", "partitioning_from", "typed"),
    "tallies": ("Tally",),
}

__all__ = [
    "CUDA",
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
    "Level",
    "Monoid",
    "Parameter",
    "Partitioning",
    "Placeholder",
    "Scheme",
    "Source",
    "Stage",
    "State",
    "Tally",
    "Tile",
    "as_expr",
    "cache_folder",
    "cached",
    "check_keys",
    "constant",
    "engine_version",
    "exp",
    "floor",
    "fma",
    "fold",
    "fused",
    "gpu_count",
    "host",
    "is_device_array",
    "iterate",
    "largest_finite",
    "log",
    "maximum",
    "may_overlap",
    "minimum",
    "normalized",
    "open_gpu",
    "parameters_in",
    "partitioning_from",
    "phase",
    "reads_in",
    "rint",
    "sources_of",
    "sqrt",
    "typed",
    "unknown_name",
    "usable_cores",
    "vectors_in",
    "where",
    "while_building",
    "why_no_gpu",
]


def __getattr__(name: str) -> Any:
    for module, names in _LATE.items():
        if name in names:
            return globals().setdefault(name, getattr(importlib.import_module(f"tile_engine.{module}"), name))
    raise AttributeError(f"module 'tile_engine' has no attribute {name!r}")
