"""Resamples an array onto a grid: the one way in, for the command and for Python."""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from tile_engine import EngineError
from tiletool.errors import InputError, UsageError
from tiletool.ops.execution import Execution
from tiletool.ops.resampling.launches import Launch, plan_launches
from tiletool.ops.resampling.passes import Job
from tiletool.ops.resampling.running import run_launches, with_dense_rows
from tiletool.ops.resampling.storage import StorageOrder
from tiletool.ops.resampling.taps import Ruler
from tiletool.ops.sampling import Method, Sampling

# About a second of one core's work, which is what starting CUDA and moving the data are taken to cost.
_MULTIPLY_ADDS_FOR_A_GPU = 2e10


def resample_grid(source: Any, grid: Sequence[Sampling], method: Method, execution: Execution, out: Any = None) -> Any:
    """`source` is any view of a NumPy or a CuPy array, and the result is of the same kind."""
    library = np if isinstance(source, np.ndarray) else sys.modules["cupy"]
    dtype, shape = _checked(source.shape, source.dtype, grid, method)
    if out is None:
        out = np.empty(shape, dtype) if library is np else _empty_beside(source, shape)
    elif out.shape != shape or out.dtype.newbyteorder("=") != dtype:
        raise UsageError(f"out must be {dtype} {shape}, not {out.dtype} {out.shape}.")
    elif library.may_share_memory(source, out):
        source = source.copy()
    if not out.size:
        return out

    crop, rulers = _rulers(source.shape, grid)
    source, target = source[crop], out
    if not source.flags.c_contiguous:
        # Which of two samples is nearest, in a tie, depends on the direction.
        order = StorageOrder.of(source, keeps_last=method.alpha != "none", may_flip=method.filter != "nearest")
        source, target, rulers = order.view(source), order.view(out), order.rulers(rulers)
    job = Job(source.shape, dtype, rulers, method, execution.preset, "cpu")
    job = job._replace(device=_device(job, execution.device) if library is np else _home_of(source, execution.device))
    if not (launches := _planned(job)):
        target[...] = source
    elif job.device != "cpu":
        from tiletool.ops.resampling import on_gpu

        (on_gpu.resample_host_array if library is np else on_gpu.resample_device_array)(job, source, target)
    else:
        in_place = target.flags.c_contiguous and target.flags.aligned and target.dtype.isnative
        result = run_launches(
            launches, with_dense_rows(source, launches[0]), target if in_place else None, execution.jobs
        )
        if not in_place:
            target[...] = result.reshape(target.shape)
    return out


def explain_grid(
    shape: Sequence[int], dtype: DTypeLike, grid: Sequence[Sampling], method: Method, execution: Execution
) -> str:
    """The plan of every launch that `resample_grid` would make on a C-ordered array."""
    plans = [
        f"{launch.table.origin}\n{plan}"
        for launch in _every_launch(shape, dtype, grid, method, execution, execution.device)
        for plan in launch.kernel.plan(launch.placeholders)
    ]
    return "\n".join(plans) or "No kernel runs: the samples are copied as they are."


def emit_grid(
    shape: Sequence[int],
    dtype: DTypeLike,
    grid: Sequence[Sampling],
    method: Method,
    execution: Execution,
    language: Literal["cuda", "llvm"],
) -> str:
    """The generated source of those launches, each kernel once."""
    launches = _every_launch(shape, dtype, grid, method, execution, "cuda" if language == "cuda" else "cpu")
    return "\n".join(dict.fromkeys(text for launch in launches for text in launch.kernel.source(launch.placeholders)))


def _every_launch(
    shape: Sequence[int], dtype: DTypeLike, grid: Sequence[Sampling], method: Method, execution: Execution, device: str
) -> Iterator[Launch]:
    dtype, out_shape = _checked(shape, np.dtype(dtype), grid, method)
    _, rulers = _rulers(shape, grid)
    cropped = tuple(ruler.inputs if ruler else sampling.count for ruler, sampling in zip(rulers, grid, strict=True))
    job = Job(cropped, dtype, rulers, method, execution.preset, "cpu")
    for launch in _planned(job._replace(device=_device(job, device))) if math.prod(out_shape) else ():
        yield from launch.weights.values()
        yield launch


def _checked(
    shape: Sequence[int], dtype: np.dtype[Any], grid: Sequence[Sampling], method: Method
) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The result's type and shape."""
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise InputError(f"samples of type {dtype} cannot be resampled. Convert them to integers or floats.")
    if dtype.kind == "b" and (method.filter != "nearest" or method.background is not None):
        raise InputError("true and false cannot be averaged. Use the nearest filter, or convert them to numbers.")
    counts = [sampling.count for sampling in grid]
    if 0 in shape and 0 not in counts:
        raise InputError(f"an array of shape {tuple(shape)} has no samples to resample.")
    if method.alpha != "none" and (not shape or counts[-1] != shape[-1] or not grid[-1].is_slice):
        raise InputError("the last axis holds the alpha channel, so its size cannot change.")
    if method.background is not None:
        counts[-1] -= 1
    return dtype if dtype.isnative else dtype.newbyteorder("="), tuple(counts)


def _rulers(shape: Sequence[int], grid: Sequence[Sampling]) -> tuple[tuple[Any, ...], tuple[Ruler | None, ...]]:
    """An index that crops the axes which are left alone, and rulers for the others."""
    rulers = tuple(
        None if sampling.is_slice else Ruler.of(sampling, size) for sampling, size in zip(grid, shape, strict=True)
    )
    firsts = [sampling.start.numerator for sampling in grid]
    crop = [
        slice(None) if ruler else slice(first, first + sampling.count)
        for ruler, first, sampling in zip(rulers, firsts, grid, strict=True)
    ]
    return (*crop, ...), rulers


def _planned(job: Job) -> list[Launch]:
    try:
        return plan_launches(job)
    except EngineError as error:
        raise InputError(str(error)) from error


def _device(job: Job, asked: str) -> str:
    if asked != "auto":
        return asked
    # A pass takes about six multiply-adds for each sample on its larger side.
    samples = max(math.prod(job.shape), math.prod(job.shape_after(job.shape, range(len(job.shape)))))
    if job.method.filter == "nearest" or 6 * samples * sum(map(bool, job.rulers)) < _MULTIPLY_ADDS_FOR_A_GPU:
        return "cpu"
    from tiletool.ops.self_check import trusted_gpu

    return trusted_gpu() or "cpu"


def _home_of(source: Any, asked: str) -> str:
    home = f"cuda:{source.device.id}"
    if asked not in ("auto", "cuda", home):
        raise UsageError(f"the array is on {home}, and the device asked for is {asked}. Move it there first.")
    return home


def _empty_beside(source: Any, shape: tuple[int, ...]) -> Any:
    with source.device:
        return sys.modules["cupy"].empty(shape, source.dtype)
