"""Reducing an array or a reader on this machine."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tiletool.ops.reduce.budget import plan_budget
from tiletool.ops.reduce.cascade import Cascade
from tiletool.ops.reduce.feeds import read_ahead, slices_of, storage_order
from tiletool.ops.reduce.plan import ReducePlan, plan_reduction
from tiletool.ops.reduce.reduction import Reduction, ResultKey
from tiletool.runtime.device import Device, device_named
from tiletool.runtime.execution import Execution
from tiletool.tensor.boxes import Samples
from tiletool.tensor.readers import ArrayReader


def reduce_array(array: Any, reduction: Reduction, execution: Execution) -> dict[ResultKey, Any]:
    """`array` is any view of a NumPy or a CuPy array. The results are of the same kind, without the reduced axes."""
    if (stored := storage_order(array)) != (order := tuple(range(array.ndim))):
        order = tuple(map(stored.index, order))
        array, reduction = array.transpose(stored), reduction.renumbered(order)
    is_resident = not isinstance(array, np.ndarray)
    device = execution.home_of(array) if is_resident else execution.one_pass_device
    plan = plan_reduction(array.shape, array.dtype, reduction, order, execution.preset, device)
    plan.formulas.check_count(plan.samples)
    is_moved = device != "cpu" and not is_resident and plan.results
    results = joined(runs_of(plan, array, execution, finishes=True)) if is_moved else _in_place(plan, array, execution)
    return {op: plan.logical(result) for op, result in plan.by_op(results).items()}


def _in_place(plan: ReducePlan, array: Any, execution: Execution) -> list[Any]:
    """Flat results, on the array's own device."""
    is_resident = not isinstance(array, np.ndarray)
    with (device := device_named(plan.device if is_resident else "cpu", is_resident)).active():
        if is_resident:
            array = sys.modules["cupy"].ascontiguousarray(array)
        results = [device.empty([plan.results], dtype) for dtype in plan.output_types(finishes=True)]
        for _ in _cascade(plan, array, execution, device, True, range(plan.results)).pieces(
            finishes=True, into=results
        ):
            pass
    return results


def joined(pieces: Iterable[Sequence[Samples]]) -> list[Samples]:
    return [np.concatenate(arrays) for arrays in zip(*pieces, strict=True)]


def runs_of(
    plan: ReducePlan, source: Any, execution: Execution, finishes: bool, outputs: range | None = None
) -> Iterator[list[Any]]:
    """Of some of the last stage's outputs, or by default all. They are on the host."""
    device = device_named(plan.device)
    with device.active():
        pieces = _cascade(plan, source, execution, device, finishes, outputs or range(plan.results)).pieces(finishes)
    while True:
        with device.active():  # Not across the yield, where the caller's own CuPy calls would land on our stream.
            arrays = list(map(device.download, next(pieces, [])))
        if not arrays:
            return
        yield arrays


def _cascade(
    plan: ReducePlan, source: Any, execution: Execution, device: Device, finishes: bool, outputs: range
) -> Cascade:
    is_array, is_resident = isinstance(source, np.ndarray), device.is_resident
    is_dense = is_resident or (
        is_array and source.flags.c_contiguous and source.flags.aligned and source.dtype.isnative
    )
    is_in_place = is_resident or (is_dense and plan.device == "cpu")
    budget = plan_budget(plan, device, execution.piece_memory, is_in_place, finishes)
    feed = partial(slices_of, source) if is_dense else partial(read_ahead, ArrayReader(source) if is_array else source)
    return Cascade(plan, outputs, budget, device, execution.jobs, feed)
