"""An operation's arithmetic on a sample of its inputs, held in memory so that files and codecs are not timed."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tiletool.batch import decoding, reducing, resampling
from tiletool.batch.decode_plan import Decoding
from tiletool.batch.jobs import Job
from tiletool.batch.operation import Operation
from tiletool.batch.reduce_plan import Reducing
from tiletool.batch.resample_plan import Resampling
from tiletool.formats.description import Reading, Samples
from tiletool.formats.opening import blaming_tensor
from tiletool.ops.decode import decode_runs, explain_decoding
from tiletool.ops.decoding.packed import Packed, Part
from tiletool.ops.decoding.position import LONGEST_TILE
from tiletool.ops.execution import Execution
from tiletool.ops.reduce import explain_reduction, reduce_array, reduce_pieces
from tiletool.ops.resample import explain_grid, resample_grid, resample_pieces
from tiletool.ops.sampling import Sampling
from tiletool.ops.stored import StoredView, read_box, whole_box

MOST_WORKLOADS = 4
_BYTES_PER_SAMPLE = 16  # Of the memory budget: the sample itself, and results to compare.


class Workload(NamedTuple):
    run: Callable[[Execution], list[Samples]]  # The arrays may be used again by the next run.
    plan: Callable[[Execution], str]


def workloads_of(operation: Operation, job: Job, memory: int, stack: contextlib.ExitStack) -> Iterator[Workload]:
    """For the job's largest tensors, each cut short if it is larger than its share of `memory`."""
    job, most = job._replace(output=""), max(1, memory // MOST_WORKLOADS // _BYTES_PER_SAMPLE)

    def ignore(_warning: str) -> None: ...

    if isinstance(operation, resampling.Resample):
        resamplings = [plan for plan, _ in stack.enter_context(resampling.planned(job, operation.options, ignore))]
        for plan in sorted(resamplings, key=lambda plan: -plan.source.description.nbytes):
            with blaming_tensor(plan.name):
                workload = _resampling(plan, most)
            yield workload
    elif isinstance(operation, reducing.Reduce):
        reductions, _ = stack.enter_context(reducing.planned(job, operation.options, ignore))
        for reduction in sorted(reductions, key=lambda plan: -plan.upright.nbytes):
            with blaming_tensor(reduction.name):
                workload = _reducing(reduction, most)
            yield workload
    elif isinstance(operation, decoding.Decode):
        tensors, _ = stack.enter_context(operation.planned(job._replace(extension="safetensors"), ignore))
        for tensor in sorted(tensors, key=lambda tensor: -tensor.result.nbytes):
            if isinstance(packed := tensor.plan.stored, Packed):
                yield _decoding(_corner(packed, _shortened(packed.shape, most)), tensor.plan)


def _resampling(plan: Resampling, most: int) -> Workload:
    grid, method, stream = plan.geometry.grid, plan.method, plan.stream
    if stream is None:
        samples = plan.orientation.upright(plan.source.decode(plan.geometry.shrink), plan.source.description.axes)
    else:
        stored = stream.open(Reading(revisits=True))
        shape, grid = _shortened_grid(stored.shape, stream.in_stored_order(grid), most)
        if isinstance(stored, Packed):
            packed = _corner(stored, shape)
            return Workload(
                lambda execution: [piece for _, piece in resample_pieces(packed, grid, method, execution)],
                lambda execution: explain_grid(packed.shape, packed.dtype, grid, method, execution, packed),
            )
        samples = read_box(stored, whole_box(shape))
    out = resample_grid(samples, grid, method, Execution.choose("cpu"))
    return Workload(
        lambda execution: [resample_grid(samples, grid, method, execution, out)],
        lambda execution: explain_grid(samples.shape, samples.dtype, grid, method, execution),
    )


def _reducing(plan: Reducing, most: int) -> Workload:
    reduction, stream = plan.in_stored_order, plan.stream
    if stream is None:
        samples = plan.orientation.upright(plan.source.decode(1), plan.upright.axes)
    elif isinstance(stored := stream.open(Reading()), Packed):
        packed = _corner(stored, _shortened(stored.shape, most))
        return Workload(
            lambda execution: [run for piece in reduce_pieces(packed, reduction, execution) for run in piece.values()],
            lambda execution: explain_reduction(packed.shape, packed.dtype, reduction, execution, packed),
        )
    else:
        samples = read_box(stored, whole_box(_shortened(stored.shape, most)))
    return Workload(
        lambda execution: list(reduce_array(samples, reduction, execution).values()),
        lambda execution: explain_reduction(samples.shape, samples.dtype, reduction, execution),
    )


def _decoding(packed: Packed, plan: Decoding) -> Workload:
    out = np.empty(math.prod(packed.shape), plan.dtype)
    return Workload(
        lambda execution: list(decode_runs(packed, plan.is_transposed, plan.dtype, execution, into=out)),
        lambda execution: explain_decoding(packed, plan.is_transposed, plan.dtype, execution),
    )


def _corner(packed: Packed, shape: tuple[int, ...]) -> Packed:
    """A tensor of this shape, from the first of the values, in memory and still packed."""
    if 0 in shape:
        return packed
    grid = shape if packed.grid == packed.shape else (math.prod(shape),)
    arrays = packed.piece(packed.aligned(whole_box(grid))).arrays
    parts = {name: Part(name, StoredView(array)) for name, array in arrays.items()}
    return replace(packed, parts=parts, shape=shape, grid=grid)


def _shortened(shape: Sequence[int], most: int) -> tuple[int, ...]:
    """The outermost axes go first, since the innermost decide which kernels run. Packed tiles are left whole."""
    kept = list(shape)
    for axis in range(len(kept)):
        room = most // max(1, math.prod(kept[:axis] + kept[axis + 1 :]))
        if kept[axis] > max(16, room):
            kept[axis] = room // LONGEST_TILE * LONGEST_TILE or max(16, room)
    return tuple(kept)


def _shortened_grid(
    shape: Sequence[int], grid: Sequence[Sampling], most: int
) -> tuple[tuple[int, ...], tuple[Sampling, ...]]:
    larger = [max(size, sampling.count) for size, sampling in zip(shape, grid, strict=True)]
    sizes, samplings = [], []
    for size, sampling, before, after in zip(shape, grid, larger, _shortened(larger, most), strict=True):
        count = max(1, sampling.count * after // before)
        samplings.append(replace(sampling, count=count))
        sizes.append(size if after == before else min(size, math.ceil(sampling.start + count * sampling.step)))
    return tuple(sizes), tuple(samplings)
