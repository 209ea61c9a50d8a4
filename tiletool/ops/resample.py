"""Resamples an array or a stored tensor onto a grid: the one way in, for the command and for Python."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tiletool.errors import InputError, UsageError
from tiletool.ops.execution import Execution
from tiletool.ops.resampling.grouping import Job
from tiletool.ops.resampling.jobs import on_chosen_device, passes_of, request_of
from tiletool.ops.resampling.launches import Launch
from tiletool.ops.resampling.running import Counter, run_on_cpu
from tiletool.ops.resampling.storage import StorageOrder
from tiletool.ops.sample_types import DType, is_bfloat16, stored_as
from tiletool.ops.sampling import Method, Sampling
from tiletool.ops.stored import Box, Stored, shape_of

if TYPE_CHECKING:
    from tiletool.ops.decoding.packed import Packed
    from tiletool.ops.resampling.streaming import Stream

Warn: TypeAlias = Callable[[str], None] | None

_LEAST_GPU_MEMORY = 1 << 14


def resample_grid(
    source: Any, grid: Sequence[Sampling], method: Method, execution: Execution, out: Any = None, warn: Warn = None
) -> Any:
    """`source` is any view of a NumPy or a CuPy array, and the result is of the same kind."""
    library = np if isinstance(source, np.ndarray) else sys.modules["cupy"]
    crop, job, shape, dtype = request_of(source.shape, source.dtype, grid, method, execution.preset)
    if out is None:
        out = np.empty(shape, dtype) if library is np else _empty_beside(source, shape, dtype)
    elif out.shape != shape or (out.dtype != dtype and out.dtype.newbyteorder("=") != dtype):
        raise UsageError(f"out must be {dtype} {shape}, not {out.dtype} {out.shape}.")
    elif library.may_share_memory(source, out):
        source = source.copy()

    source, target = _as_stored(source[(*crop, ...)]), _as_stored(out)
    if not source.flags.c_contiguous:
        # Which of two samples is nearest, in a tie, depends on the direction.
        order = StorageOrder.of(source, keeps_last=method.alpha != "none", may_flip=not method.keeps_labels)
        source, target = order.view(source), order.view(target)
        job = job._replace(shape=source.shape, rulers=order.rulers(job.rulers))
    job = on_chosen_device(job, execution.device) if library is np else job._replace(device=execution.home_of(source))
    launches, count = [each.launch for each in passes_of(job)], _warning_once(warn, dtype)
    if not launches:
        target[...] = source if target.size else 0
    elif job.device == "cpu":
        run_on_cpu(launches, source, target, execution.jobs, count)
    elif library is np:
        _through_the_gpu(job, launches, source, target, count)
    else:
        from tiletool.ops.resampling.on_gpu import run_on_device_arrays

        run_on_device_arrays(launches, source, target, job.device, count)
    return out


def resample_pieces(
    source: Stored, grid: Sequence[Sampling], method: Method, execution: Execution, warn: Warn = None
) -> "Stream":
    """The same bytes as `resample_grid` gives, in boxes, within `execution.memory`."""
    from tiletool.ops.decoding.packed import Packed
    from tiletool.ops.resampling.packed import PackedBox
    from tiletool.ops.resampling.streaming import Stream

    crop, job, shape, dtype = request_of(source.shape, source.dtype, grid, method, execution.preset)
    job, count = on_chosen_device(job, execution.device), _warning_once(warn, dtype)
    passes = passes_of(job)

    def read(box: Box) -> Any:
        moved = tuple(slice(cut.start + own.start, cut.start + own.stop) for cut, own in zip(crop, box, strict=True))
        if isinstance(source, Packed) and passes:
            return PackedBox(source, moved)
        source.read_into(moved, samples := np.empty(shape_of(box), source.dtype))
        return _as_stored(samples)

    def run(launch: Launch, piece: Any, out: Any) -> None:
        if isinstance(piece, PackedBox):
            launch, piece = piece.read_by(launch)
        if job.device == "cpu":
            run_on_cpu([launch], piece, out, execution.jobs, count)
        else:
            from tiletool.ops.resampling.on_gpu import run_on_host_arrays

            run_on_host_arrays([launch], piece, out, job.device, count)

    return Stream(job, passes, (shape, dtype), read, run, execution.memory)


def explain_grid(
    shape: Sequence[int],
    dtype: DTypeLike,
    grid: Sequence[Sampling],
    method: Method,
    execution: Execution,
    packed: "Packed | None" = None,
) -> str:
    """The plan of every launch that `resample_grid` would make on a C-ordered array."""
    job = on_chosen_device(request_of(shape, np.dtype(dtype), grid, method, execution.preset).job, execution.device)
    plans = [
        f"{launch.table.origin}\n{plan}"
        for launch in _every_launch(job, packed)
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
    packed: "Packed | None" = None,
) -> str:
    """The generated source of those launches, each kernel once."""
    job = request_of(shape, np.dtype(dtype), grid, method, execution.preset).job
    launches = _every_launch(job._replace(device="cuda" if language == "cuda" else "cpu"), packed)
    return "\n".join(dict.fromkeys(text for launch in launches for text in launch.kernel.source(launch.placeholders)))


def _every_launch(job: Job, packed: "Packed | None") -> Iterator[Launch]:
    launches = [each.launch for each in passes_of(job)]
    if packed and launches:
        from tiletool.ops.resampling.packed import sketched_on

        launches[0] = sketched_on(packed, launches[0])
    for launch in launches:
        yield from filter(None, [*launch.weights.values(), launch, launch.saturation])


def _through_the_gpu(job: Job, launches: Sequence[Launch], source: Any, out: Any, count: Counter) -> None:
    """Whole if it fits, and otherwise in ever smaller pieces."""
    from tiletool.ops.resampling.on_gpu import run_on_host_arrays
    from tiletool.ops.resampling.streaming import Stream

    def run(launch: Launch, piece: Any, made: Any) -> None:
        run_on_host_arrays([launch], piece, made, job.device, count)

    with contextlib.suppress(MemoryError):
        return run_on_host_arrays(launches, source, out, job.device, count)
    memory, result = 2 * (source.nbytes + out.nbytes), (out.shape, out.dtype.newbyteorder("="))
    while memory >= _LEAST_GPU_MEMORY:
        with contextlib.suppress(MemoryError):
            for box, samples in Stream(job, passes_of(job), result, source.__getitem__, run, memory):
                out[box] = samples
            return None
        memory //= 4
    raise InputError(f"{job.device} has too little free memory for even a small piece. Free some, or use the CPU.")


def _warning_once(warn: Warn, dtype: DType) -> Counter:
    if warn is None:
        return None
    first = threading.Lock()

    def count(saturated: int) -> None:
        if saturated and first.acquire(blocking=False):
            warn(f"some values are beyond what {dtype} holds, and were saturated.")

    return count


def _as_stored(array: Any) -> Any:
    return array.view(stored_as(array.dtype)) if is_bfloat16(array.dtype) else array


def _empty_beside(source: Any, shape: tuple[int, ...], dtype: DType) -> Any:
    with source.device:
        return sys.modules["cupy"].empty(shape, dtype)
