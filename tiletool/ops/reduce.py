"""Reduces arrays and stored tensors: the one way in, for the command and for Python."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from tile_engine.expr import DType
from tiletool.ops.decoding.packed import Packed
from tiletool.ops.decoding.views import view_of_run
from tiletool.ops.execution import Execution
from tiletool.ops.reducing.budget import plan_budget
from tiletool.ops.reducing.cascade import Cascade
from tiletool.ops.reducing.describing import sketches
from tiletool.ops.reducing.feeds import read_ahead, read_in_turns, slices_of, storage_order
from tiletool.ops.reducing.formulas import Formulas
from tiletool.ops.reducing.job import Job, plan_job
from tiletool.ops.reducing.partial import Partial
from tiletool.ops.reducing.places import Host, OnGpu, Place, place_on
from tiletool.ops.reduction import Reduction, ResultKey
from tiletool.ops.sample_types import named_type
from tiletool.ops.stored import Stored, StoredView

__all__ = [
    "Partial",
    "emit_reduction",
    "explain_reduction",
    "partial_of",
    "reduce_array",
    "reduce_pieces",
    "result_types",
]


def result_types(reduction: Reduction, dtype: DTypeLike) -> dict[ResultKey, DType]:
    return dict(Formulas.of(reduction, named_type(dtype))[0].types)


def reduce_array(array: Any, reduction: Reduction, execution: Execution) -> dict[ResultKey, Any]:
    """`array` is any view of a NumPy or a CuPy array. The results are of the same kind, without the reduced axes."""
    array, reduction, logical_order = _as_stored(array, reduction, range(array.ndim))
    is_resident = not isinstance(array, np.ndarray)
    device = execution.home_of(array) if is_resident else execution.one_pass_device
    job = plan_job(array.shape, array.dtype, reduction, logical_order, execution.preset, device)
    job.formulas.check_count(job.samples)
    results = _whole(job, array, execution, finishes=True, is_resident=is_resident)
    return {op: job.logical(result) for op, result in job.by_op(results).items()}


def reduce_pieces(
    source: Stored, reduction: Reduction, execution: Execution, logical_order: Sequence[int] | None = None
) -> Iterator[dict[ResultKey, np.ndarray[Any, Any]]]:
    """Consecutive runs of the C-ordered results over the kept stored axes, within `execution.memory`.

    `reduction.axes` count the stored axes. `logical_order` lists those as the user sees them, which decides the
    indices and ties of argmin and argmax. The source is read once, front to back, if a row of states fits in memory.
    """
    order = tuple(range(len(source.shape)) if logical_order is None else logical_order)
    job = plan_job(tuple(source.shape), source.dtype, reduction, order, execution.preset, execution.one_pass_device)
    job.formulas.check_count(job.samples)
    return (job.by_op(results) for results in _on_host(job, source, execution, finishes=True))


def partial_of(
    source: Stored | np.ndarray[Any, Any],
    reduction: Reduction,
    execution: Execution,
    logical_order: Sequence[int] | None = None,
) -> Partial:
    """The unfinished states of a reduction. They are held whole."""
    order = tuple(range(len(source.shape)) if logical_order is None else logical_order)
    if isinstance(source, np.ndarray):
        source, reduction, order = _as_stored(source, reduction, order)
    job = plan_job(tuple(source.shape), source.dtype, reduction, order, execution.preset, execution.one_pass_device)
    return Partial.of(job, _whole(job, source, execution, finishes=False), job.device, execution.jobs)


def explain_reduction(
    shape: Sequence[int], dtype: DTypeLike, reduction: Reduction, execution: Execution, packed: Packed | None = None
) -> str:
    """The plan of every launch on a C-ordered array that is taken whole. Pieces repeat them on smaller sizes."""
    job = _job_for(shape, dtype, reduction, execution, execution.one_pass_device)
    launches = sketches(job, packed=packed)
    return "\n".join(f"{table.origin}\n{plan}" for kernel, table, given in launches for plan in kernel.plan(given))


def emit_reduction(
    shape: Sequence[int],
    dtype: DTypeLike,
    reduction: Reduction,
    execution: Execution,
    language: Literal["cuda", "llvm"],
    packed: Packed | None = None,
) -> str:
    """The generated source of those launches, each kernel once."""
    job = _job_for(shape, dtype, reduction, execution, "cuda" if language == "cuda" else "cpu")
    texts = (text for kernel, _, arguments in sketches(job, packed=packed) for text in kernel.source(arguments))
    return "\n".join(dict.fromkeys(texts))


def _job_for(shape: Sequence[int], dtype: DTypeLike, reduction: Reduction, execution: Execution, device: str) -> Job:
    job = plan_job(tuple(shape), named_type(dtype), reduction, tuple(range(len(shape))), execution.preset, device)
    job.formulas.check_count(job.samples)
    return job


def _as_stored(
    array: Any, reduction: Reduction, logical_order: Sequence[int]
) -> tuple[Any, Reduction, tuple[int, ...]]:
    """The same job, with the axes renumbered in the order of storage."""
    order = storage_order(array)
    if order == tuple(range(array.ndim)):
        return array, reduction, tuple(logical_order)
    axes = tuple(sorted(order.index(axis) if axis in order else axis for axis in reduction.axes))
    return array.transpose(order), replace(reduction, axes=axes), tuple(map(order.index, logical_order))


def _whole(job: Job, source: Any, execution: Execution, finishes: bool, is_resident: bool = False) -> list[Any]:
    """Flat arrays of all the results, or all the states."""
    types = job.output_types(finishes)
    if job.device != "cpu" and not is_resident:
        arrays, done = [np.empty(job.results, dtype) for dtype in types], 0
        for pieces in _on_host(job, source, execution, finishes):
            for array, piece in zip(arrays, pieces, strict=True):
                array[done : done + len(piece)] = piece
            done += len(pieces[0])
        return arrays
    place: Place = OnGpu(job.device, resident=True) if is_resident else Host()
    with place.active():
        if is_resident:
            with source.device:
                source = sys.modules["cupy"].ascontiguousarray(source)
        arrays = [place.empty(job.results, dtype) for dtype in types]
        for _ in _cascade(job, source, execution, place, finishes, is_resident).pieces(finishes, into=arrays):
            pass
    return arrays


def _on_host(job: Job, source: Any, execution: Execution, finishes: bool) -> Iterator[list[Any]]:
    place = place_on(job.device)
    with place.active():
        pieces = _cascade(job, source, execution, place, finishes).pieces(finishes)
    while True:
        with place.active():  # Not across the yield, where the caller's own CuPy calls would land on our stream.
            arrays = list(map(place.handed_out, next(pieces, [])))
        if not arrays:
            return
        yield arrays


def _cascade(
    job: Job, source: Any, execution: Execution, place: Place, finishes: bool, is_resident: bool = False
) -> Cascade:
    is_array = isinstance(source, np.ndarray)
    is_dense = is_resident or (
        is_array and source.flags.c_contiguous and source.flags.aligned and source.dtype.isnative
    )
    is_in_place = is_resident or (is_dense and job.device == "cpu")
    budget = plan_budget(job, place, execution.memory, is_in_place, finishes)
    if is_dense:
        feed = partial(slices_of, source)
    elif isinstance(source, Packed) and 0 not in source.shape:
        feed = partial(read_in_turns, [partial(view_of_run, source)])
    else:
        feed = partial(read_ahead, StoredView(source) if is_array else source)
    return Cascade(job, range(job.results), budget, place, execution.jobs, feed)
