"""Small jobs with known results, which show that a device computes what it should."""

import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tile_engine import DeviceError
from tile_engine.cache import cached
from tile_engine.cuda.driver import why_no_gpu
from tile_engine.cuda.gpu import open_gpu
from tile_engine.step import engine_version
from tiletool.ops.execution import Execution, gpu_index
from tiletool.ops.reducing import self_check as reductions
from tiletool.ops.resample import resample_grid
from tiletool.ops.sampling import Filter, Method, Sampling


class Family(NamedTuple):
    """A job that runs one family of kernels. It shrinks by whole factors."""

    shape: tuple[int, ...]
    factors: tuple[int, ...]
    filter: Filter


FAMILIES = {
    "plane": Family((111, 205, 3), (3, 5, 1), "area"),
    "outer": Family((111, 205), (3, 1), "area"),
    "inner": Family((1025,), (41,), "area"),
    "nearest": Family((111, 205, 3), (3, 5, 1), "nearest"),
    "mode": Family((111, 205), (3, 5), "mode"),
}


def fault_in(family: Family, device: str) -> str | None:
    """What is wrong with this family's result on a device, if anything."""
    counts = [size // factor for size, factor in zip(family.shape, family.factors, strict=True)]
    grid = [Sampling.spanning(size, count) for size, count in zip(family.shape, counts, strict=True)]
    source, expected = _with_known_result(counts, family.factors)
    try:
        result = resample_grid(source, grid, Method(family.filter), Execution.choose(device, jobs=1))
    except (DeviceError, ValueError) as error:
        return str(error)
    wrong = np.count_nonzero(result != expected)
    return f"{wrong:,} of {expected.size:,} samples are wrong" if wrong else None


def _with_known_result(counts: list[int], factors: tuple[int, ...]) -> tuple[Any, Any]:
    """Blocks of one value each, so that a block's mean, mode and centre are all that value."""
    source = expected = np.random.default_rng(0).integers(0, 256, counts, np.uint8)
    for axis, factor in enumerate(factors):
        source = source.repeat(factor, axis)
    return source, expected


@cache
def trusted_gpu(device: str = "cuda") -> str | None:
    """The device, if it is there and computes correctly. A pass is remembered on disk; a failure is warned of."""
    if why_no_gpu():
        return None

    def check() -> bytes:
        for name, family in FAMILIES.items():
            if fault := fault_in(family, device):
                raise DeviceError(f"its {name} kernel failed a self-check: {fault}")
        for name, shape in reductions.FAMILIES.items():
            if fault := reductions.fault_in(shape, device):
                raise DeviceError(f"its {name} reduction failed a self-check: {fault}")
        return b"passed"

    try:
        cached(f"self-check {open_gpu(gpu_index(device)).identity} {engine_version()}", check)
    except DeviceError as error:
        warnings.warn(f"using the CPU, not the GPU: {error}. Run `tiletool doctor`.", RuntimeWarning, stacklevel=2)
        return None
    return device
