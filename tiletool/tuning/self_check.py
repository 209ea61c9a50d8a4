"""Small jobs with known results, which show that a device computes what it should."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from tile_engine import DeviceError, cached, engine_version, open_gpu, why_no_gpu
from tiletool.ops.decode.operation import Decoding
from tiletool.ops.decode.packed import Part
from tiletool.ops.decode.raw import packed_array
from tiletool.ops.reduce.arrays import reduce_array
from tiletool.ops.reduce.reduction import Reduction
from tiletool.ops.resample.arrays import resample_grid
from tiletool.runtime.execution import Execution
from tiletool.tensor.readers import ArrayReader
from tiletool.tensor.sampling import Filter, Method, Sampling

_LEAST_ROOM = 128 << 20  # Bytes. In less, the pieces would be too small to gain by a GPU.

Comparison = tuple[Any, Any]  # What came out, and what should have.


def _resampling(counts: tuple[int, ...], factors: tuple[int, ...], filter: Filter, execution: Execution) -> Comparison:
    """Shrinks blocks of one value each, whose mean, mode and centre are all that value."""
    source = expected = _random_bytes(counts)
    for axis, factor in enumerate(factors):
        source = source.repeat(factor, axis)
    return resample_grid(
        source, list(map(Sampling.spanning, source.shape, counts)), Method(filter), execution
    ), expected


def _reduction(shape: tuple[int, int, int], execution: Execution) -> Comparison:
    source = _random_bytes(shape).astype(np.float32)  # Whole numbers sum exactly.
    results = reduce_array(source, Reduction(("sum", "argmax"), (1,)), execution)
    return np.stack([results["sum"], results["argmax"]]), np.stack([source.sum(1), source.argmax(1)])


def _decoding(is_transposed: bool, execution: Execution) -> Comparison:
    words, table = _random_bytes((37, 203)), np.arange(16, dtype=np.float32) ** 2
    expected = table[np.stack([words % 16, words // 16], axis=-1)].reshape(len(words), -1)
    terms = {"table": Part("table", ArrayReader(table))}
    packed = packed_array(Part("words", ArrayReader(words)), "u4", terms, None, None)
    expected, result = expected.T if is_transposed else expected, np.empty(expected.size, table.dtype)
    Decoding(packed, is_transposed, expected.shape, table.dtype, execution).fill(result)
    return result, expected.ravel()


def _random_bytes(shape: tuple[int, ...]) -> Any:
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


FAMILIES: dict[str, Callable[[Execution], Comparison]] = {
    "resample.plane": partial(_resampling, (37, 41, 3), (3, 5, 1), "area"),
    "resample.halves": partial(_resampling, (37, 41, 3), (2, 2, 1), "area"),
    "resample.outer": partial(_resampling, (37, 205), (3, 1), "area"),
    "resample.wide": partial(_resampling, (9, 41, 3), (1, 25, 1), "area"),
    "resample.inner": partial(_resampling, (25,), (41,), "area"),
    "resample.nearest": partial(_resampling, (37, 41, 3), (3, 5, 1), "nearest"),
    "resample.mode": partial(_resampling, (37, 41), (3, 5), "mode"),
    "reduce.short": partial(_reduction, (301, 3, 1)),
    "reduce.small": partial(_reduction, (37, 29, 1)),
    "reduce.inner": partial(_reduction, (5, 1004, 1)),
    "reduce.channels": partial(_reduction, (5, 1001, 3)),
    "reduce.narrow": partial(_reduction, (3, 41, 19)),
    "reduce.outer": partial(_reduction, (2, 13, 1061)),
    "decode.rows": partial(_decoding, False),
    "decode.transposed": partial(_decoding, True),
}


def fault_in(family: str, device: str) -> str | None:
    """What is wrong with this family's result on a device, if anything."""
    try:
        result, expected = FAMILIES[family](Execution(device))
    except (DeviceError, ValueError) as error:
        return str(error)
    wrong = np.count_nonzero(result != expected)
    return f"{wrong:,} of {expected.size:,} samples are wrong" if wrong else None


def usable_gpu() -> str | None:
    """The first GPU, if it is there, has room just now, and computes correctly."""
    if why_no_gpu():
        return None
    try:
        with (gpu := open_gpu(0)).active(gpu.own_stream()):  # whose pool then has the block for the work
            gpu.empty([_LEAST_ROOM], np.uint8)
    except MemoryError:
        return None
    except DeviceError:
        pass  # The check meets it again, and tells of it.
    return trusted_gpu()


@cache
def trusted_gpu() -> str | None:
    """A pass is remembered on disk, and a failure is warned of."""

    def check() -> bytes:
        for family in FAMILIES:
            if fault := fault_in(family, "cuda"):
                raise DeviceError(f"its {family} kernel failed a self-check: {fault.rstrip('.')}")
        return b"passed"

    try:
        cached(f"self-check {open_gpu(0).identity} {engine_version()}", check)
    except DeviceError as error:
        warnings.warn(f"using the CPU, not the GPU: {error}. Run `tiletool doctor`.", RuntimeWarning, stacklevel=2)
        return None
    return "cuda"
