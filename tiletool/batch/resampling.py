"""Resampling one file: whole if it fits in memory or is a picture, and otherwise in pieces."""

import contextlib
import math
import sys
from collections.abc import Iterator
from typing import Literal

import numpy as np

from tiletool.batch.inputs import for_each_tensor
from tiletool.batch.jobs import Job
from tiletool.batch.resample_plan import ResampleOptions, Resampling, plan_resampling
from tiletool.batch.running import Share
from tiletool.batch.writing import Result, Target, check_holds, write_results
from tiletool.errors import InputError
from tiletool.formats.description import Samples, Source, Stream, Warn
from tiletool.formats.opening import blaming_tensor, opened
from tiletool.formats.registry import BY_EXTENSION
from tiletool.ops.execution import Execution
from tiletool.ops.resample import emit_grid, explain_grid, resample_grid, resample_pieces

# What passes may hold of each sample between them: two arrays of float64, or of float32 with its weight.
_INTERMEDIATE_BYTES = 16


def resample_file(options: ResampleOptions, job: Job, share: Share, warn: Warn) -> None:
    with _planned(job, options, warn) as plans, share.budget.reserved(max(_memory_for(plan, share) for plan in plans)):
        results = (Result(plan.name, plan.result, _runs(plan, share, warn)) for plan in plans)
        write_results(results, Target(job.output, plans[0].target, plans[0].encoding), share, warn)


def describe_resampling(
    options: ResampleOptions, job: Job, execution: Execution, language: Literal["cuda", "llvm"] | None, warn: Warn
) -> Iterator[str]:
    """For each tensor, the plan, or the source in this language."""
    with _planned(job, options, warn) as plans:
        for plan in plans:
            geometry, stored, result = plan.geometry, plan.source.description, plan.result
            shape, grid = geometry.decoded_shape, geometry.grid
            if plan.stream:
                shape, grid = plan.stream.in_stored_order(shape), plan.stream.in_stored_order(grid)
            if language:
                yield emit_grid(shape, stored.dtype, grid, plan.method, execution, language)
                continue
            name = "" if plan.name is None else f"{plan.name}: "
            shrunk = f", decoded at 1/{geometry.shrink}" if geometry.shrink > 1 else ""
            sizes = f"{name}{result.axes} {stored.shape}{shrunk}, to {result.shape} as {plan.target.name}"
            yield f"{sizes}\n{explain_grid(shape, stored.dtype, grid, plan.method, execution)}"


@contextlib.contextmanager
def _planned(job: Job, options: ResampleOptions, warn: Warn) -> Iterator[list[Resampling]]:
    with opened(job.input, options.inputs.tensors, warn) as file:

        def plan(name: str | None, source: Source) -> Resampling:
            return plan_resampling(name, source, file.format, job.extension, options, warn)

        check_holds(BY_EXTENSION[job.extension] if job.extension else file.format, len(file.tensors))
        yield list(for_each_tensor(file, options.inputs, plan, warn))


def _whole_bytes(plan: Resampling) -> int:
    """An estimate of the peak: the decoded and the resampled samples, a codec's copy of each, and what lies between."""
    before, after = plan.geometry.decoded_shape, plan.result.shape
    size = 2 * (math.prod(before) * plan.source.description.dtype.itemsize + plan.result.nbytes)
    return size + _INTERMEDIATE_BYTES * math.prod(map(max, before, after)) if plan.stream else size


def _memory_for(plan: Resampling, share: Share) -> int:
    size = _whole_bytes(plan)
    if plan.stream is None or size <= share.memory:
        return size
    return share.memory + (3 * plan.result.nbytes if plan.target.picture_types else 0)


def _runs(plan: Resampling, share: Share, warn: Warn) -> Iterator[Samples]:
    if plan.result.nbytes > sys.maxsize:
        raise MemoryError
    with blaming_tensor(plan.name):
        if plan.stream is None or _whole_bytes(plan) <= share.memory:
            yield _whole(plan, share.execution, warn)
        else:
            yield from _in_pieces(plan, plan.stream, share, warn)


def _whole(plan: Resampling, execution: Execution, warn: Warn) -> Samples:
    geometry, grid = plan.geometry, plan.geometry.grid
    canvas = np.empty(plan.result.shape, plan.result.dtype)
    if plan.padding:
        canvas[...] = np.array(plan.padding, canvas.dtype)
    out = canvas[geometry.window or ...]
    if stream := plan.stream:  # in the order of storage, as pieces are, so that both round alike
        samples, grid = stream.whole(execution.jobs), stream.in_stored_order(grid)
        out = out.transpose(stream.in_stored_order(range(out.ndim)))
    else:
        samples = plan.orientation.upright(plan.source.decode(geometry.shrink), plan.source.description.axes)
        if samples.shape != geometry.decoded_shape:
            raise InputError(
                f"the file is damaged: its header gives {geometry.decoded_shape}, its data {samples.shape}."
            )
    resample_grid(samples, grid, plan.method, execution, out, warn)
    return canvas


def _in_pieces(plan: Resampling, stream: Stream, share: Share, warn: Warn) -> Iterator[Samples]:
    from tiletool.batch.ordering import Sorter

    stored, window = stream.open(share.reading(revisits=True)), plan.geometry.window
    pieces = resample_pieces(stored, stream.in_stored_order(plan.geometry.grid), plan.method, share.execution, warn)
    if pieces.in_order and not window and list(stream.order) == sorted(stream.order):
        yield from (samples for _, samples in pieces)
        return
    sorter = Sorter(plan.result.shape, plan.result.dtype, share.slab_size, plan.padding)
    origin = [part.start for part in window] if window else [0] * len(stream.order)
    for box, samples in pieces:
        moved = (
            slice(at + box[axis].start, at + box[axis].stop) for axis, at in zip(stream.order, origin, strict=True)
        )
        sorter.add(tuple(moved), samples.transpose(stream.order))
    yield from sorter.runs()
