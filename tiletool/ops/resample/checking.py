"""Checks what a resampling is asked to do, and puts it in the form that the planner takes."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from tile_engine import EngineError
from tiletool.errors import InputError
from tiletool.ops.resample.grouping import Resize
from tiletool.ops.resample.passes import Pass
from tiletool.ops.resample.planning import plan_passes
from tiletool.ops.resample.taps import Ruler
from tiletool.runtime.execution import Execution
from tiletool.runtime.presets import Preset
from tiletool.tensor.boxes import Box, shape_of
from tiletool.tensor.sample_types import DType, can_hold, is_float, is_supported, named_type
from tiletool.tensor.sampling import Method, Sampling

# About a second of one core's work, which is what starting CUDA and moving the data are taken to cost.
_MULTIPLY_ADDS_FOR_A_GPU = 2e10
_FINEST_RULER = 1 << 58  # Positions a few lengths beyond an axis must still fit in 64 bits.


class CheckedResize(NamedTuple):
    crop: Box  # Of the source: it cuts the axes that are not resampled.
    job: Resize
    shape: tuple[int, ...]  # Of the result, as is `dtype`.
    dtype: DType


@lru_cache(maxsize=256)
def request_of(
    shape: tuple[int, ...], dtype: DType, grid: tuple[Sampling, ...], method: Method, preset: Preset
) -> CheckedResize:
    dtype = named_type(dtype)
    out = dtype if method.dtype is None else named_type(method.dtype)
    _check_types(dtype, out, method, is_filtered=not all(sampling.is_slice for sampling in grid))
    counts = [sampling.count for sampling in grid]
    if 0 in shape and 0 not in counts:
        raise InputError(f"an array of shape {tuple(shape)} has no samples to resample.")
    if method.alpha != "none" and (not shape or counts[-1] != shape[-1] or not grid[-1].is_slice):
        raise InputError("the last axis holds the alpha channel, so its size cannot change.")
    if method.background is not None:
        counts[-1] -= 1
    if method.dtype is not None or method.nodata is not None:
        nodata = _checked_nodata(method.nodata, dtype, out)
        method = method._replace(
            dtype=None if out == dtype else out,
            nodata=nodata,
            scales_range=method.scales_range and out != dtype,
        )

    crop, rulers = [], []
    # The areas that `mode` compares are products of one length for each axis.
    bits = 58 // max(1, sum(not sampling.is_slice for sampling in grid)) - 1 if method.filter == "mode" else 40
    for exact, size in zip(grid, shape, strict=True):
        sampling = _with_whole_numbers_under(1 << bits, exact, size)
        first = sampling.start.numerator
        rulers.append(None if sampling.is_slice else Ruler.of(sampling, size, method.antialias))
        if rulers[-1] and rulers[-1].unit * size >= _FINEST_RULER:
            raise InputError(f"{size:,} samples to {sampling.count:,} is too fine a ratio: their product passes 2^58.")
        crop.append(slice(0, size) if rulers[-1] else slice(first, first + sampling.count))
    job = Resize(shape_of(tuple(crop)), dtype, tuple(rulers), method, preset, "cpu")
    return CheckedResize(tuple(crop), job, tuple(counts), out)


def _with_whole_numbers_under(limit: int, sampling: Sampling, size: int) -> Sampling:
    """A step from one calibration to another can have any number of digits. The nearest with few enough stands in."""
    if sampling.step.denominator <= 8 * max(sampling.count, size):
        return sampling
    most = max(sampling.count, min(limit // math.ceil(sampling.step), _FINEST_RULER // (2 * size or 1)))
    return replace(sampling, step=sampling.step.limit_denominator(most))


def passes_of(job: Resize) -> list[Pass]:
    try:
        return plan_passes(job) if all(job.out_shape) else []
    except EngineError as error:
        raise InputError(str(error)) from error


def on_chosen_device(job: Resize, execution: Execution) -> Resize:
    """For data on the host."""
    device = execution.device
    if device == "auto":
        # A pass takes about six multiply-adds for each sample on its larger side.
        work = 6 * max(math.prod(job.shape), math.prod(job.out_shape)) * len(job.changed)
        repays_a_gpu = not job.method.keeps_labels and work >= _MULTIPLY_ADDS_FOR_A_GPU
        device = (repays_a_gpu and execution.find_gpu and execution.find_gpu()) or "cpu"
    return job if device == job.device else job._replace(device=device)


def _check_types(source: DType, out: DType, method: Method, is_filtered: bool) -> None:
    for dtype in (source, out):
        if not is_supported(dtype):
            raise InputError(f"samples of type {dtype} cannot be resampled. Only integers and floats can.")
    if method.is_linear and not may_be_srgb(source):
        raise InputError(f"linear light is for sRGB in uint8, uint16 or floats from 0 to 1, and not for {source}.")
    if out.kind == "b" and source.kind != "b":
        raise InputError(f"{source} samples cannot be kept as true and false. Choose a type of numbers.")
    if out.kind == "b" and ((is_filtered and not method.keeps_labels) or method.background is not None):
        raise InputError("true and false cannot be averaged. Use the nearest or the mode filter, or another type.")


def may_be_srgb(dtype: DType) -> bool:
    return is_float(dtype) or (dtype.kind == "u" and dtype.itemsize <= 2)


def _checked_nodata(nodata: Any, source: DType, out: DType) -> Any:
    """None if no sample of the source's type can have this value."""
    if nodata is None or not can_hold(source, nodata):
        return None
    if not can_hold(out, nodata):
        raise InputError(f"{out} cannot hold {nodata}, which marks missing samples. Choose a wider type.")
    return math.nan if math.isnan(nodata) else nodata  # One NaN, which the cache of plans can recognise.
