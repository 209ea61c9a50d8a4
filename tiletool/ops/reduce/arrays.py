"""Reducing an array or a reader on this machine."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tiletool.ops.reduce.budget import plan_budget
from tiletool.ops.reduce.cascade import Cascade
from tiletool.ops.reduce.feeds import read_ahead, slices_of, storage_order
from tiletool.ops.reduce.partial import Partial
from tiletool.ops.reduce.plan import ReducePlan, plan_reduction
from tiletool.ops.reduce.reduction import Reduction, ResultKey
from tiletool.runtime.device import Device, device_named
from tiletool.runtime.execution import Execution
from tiletool.tensor.readers import ArrayReader, Reader


def reduce_array(array: Any, reduction: Reduction, execution: Execution) -> dict[ResultKey, Any]:
    """`array` is any view of a NumPy or a CuPy array. The results are of the same kind, without the reduced axes."""
    array, reduction, logical_order = _as_stored(array, reduction, range(array.ndim))
    is_resident = not isinstance(array, np.ndarray)
    device = execution.home_of(array) if is_resident else execution.one_pass_device
    plan = plan_reduction(array.shape, array.dtype, reduction, logical_order, execution.preset, device)
    plan.formulas.check_count(plan.samples)
    results = _whole(plan, array, execution, finishes=True, is_resident=is_resident)
    return {op: plan.logical(result) for op, result in plan.by_op(results).items()}


def partial_of(
    source: Reader | np.ndarray[Any, Any],
    reduction: Reduction,
    execution: Execution,
    logical_order: Sequence[int] | None = None,
) -> Partial:
    """The unfinished states of a reduction. They are held whole."""
    order = tuple(range(len(source.shape)) if logical_order is None else logical_order)
    if isinstance(source, np.ndarray):
        source, reduction, order = _as_stored(source, reduction, order)
    plan = plan_reduction(
        tuple(source.shape), source.dtype, reduction, order, execution.preset, execution.one_pass_device
    )
    return Partial.of(plan, _whole(plan, source, execution, finishes=False), plan.device, execution.jobs)


def _as_stored(
    array: Any, reduction: Reduction, logical_order: Sequence[int]
) -> tuple[Any, Reduction, tuple[int, ...]]:
    """The same plan, with the axes renumbered in the order of storage."""
    order = storage_order(array)
    if order == tuple(range(array.ndim)):
        return array, reduction, tuple(logical_order)
    axes = tuple(sorted(order.index(axis) if axis in order else axis for axis in reduction.axes))
    return array.transpose(order), replace(reduction, axes=axes), tuple(map(order.index, logical_order))


def _whole(plan: ReducePlan, source: Any, execution: Execution, finishes: bool, is_resident: bool = False) -> list[Any]:
    """Flat arrays of all the results, or all the states."""
    types = plan.output_types(finishes)
    if plan.device != "cpu" and not is_resident:
        arrays, done = [np.empty(plan.results, dtype) for dtype in types], 0
        for pieces in runs_of(plan, source, execution, finishes):
            for array, piece in zip(arrays, pieces, strict=True):
                array[done : done + len(piece)] = piece
            done += len(pieces[0])
        return arrays
    device = device_named(plan.device, is_resident)
    with device.active():
        if is_resident:
            with source.device:
                source = sys.modules["cupy"].ascontiguousarray(source)
        arrays = [device.empty([plan.results], dtype) for dtype in types]
        for _ in _cascade(plan, source, execution, device, finishes, is_resident).pieces(finishes, into=arrays):
            pass
    return arrays


def runs_of(plan: ReducePlan, source: Any, execution: Execution, finishes: bool) -> Iterator[list[Any]]:
    device = device_named(plan.device)
    with device.active():
        pieces = _cascade(plan, source, execution, device, finishes).pieces(finishes)
    while True:
        with device.active():  # Not across the yield, where the caller's own CuPy calls would land on our stream.
            arrays = list(map(device.download, next(pieces, [])))
        if not arrays:
            return
        yield arrays


def _cascade(
    plan: ReducePlan, source: Any, execution: Execution, device: Device, finishes: bool, is_resident: bool = False
) -> Cascade:
    is_array = isinstance(source, np.ndarray)
    is_dense = is_resident or (
        is_array and source.flags.c_contiguous and source.flags.aligned and source.dtype.isnative
    )
    is_in_place = is_resident or (is_dense and plan.device == "cpu")
    budget = plan_budget(plan, device, execution.piece_memory, is_in_place, finishes)
    feed = partial(slices_of, source) if is_dense else partial(read_ahead, ArrayReader(source) if is_array else source)
    return Cascade(plan, range(plan.results), budget, device, execution.jobs, feed)
