"""A reduction of one shape on one device: its stages and their launches. Nothing here needs data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tiletool.errors import InputError
from tiletool.ops.reduce.forms import Form
from tiletool.ops.reduce.formulas import Formulas
from tiletool.ops.reduce.kernels import Launcher, stage_kernel
from tiletool.ops.reduce.reduction import Reduction, ResultKey
from tiletool.ops.reduce.stages import Cut, Stage, plan_stages
from tiletool.runtime.presets import Preset
from tiletool.tensor.sample_types import DType, stored_as


@dataclass(frozen=True)
class ReducePlan:
    formulas: Formulas
    numbers: Mapping[str, float]
    stages: tuple[Stage, ...]
    samples: int  # For each result.
    stored_shape: tuple[int, ...]  # Of the result.
    to_logical: tuple[int, ...]  # Transposes the result to the order in which the user sees it.
    preset: Preset
    device: str

    @property
    def results(self) -> int:
        return math.prod(self.stored_shape)

    def output_types(self, finishes: bool) -> Sequence[DType]:
        """Those of the results as kernels write them, or of the unfinished states."""
        return [stored_as(dtype) for _, dtype in self.formulas.types] if finishes else self.formulas.state_types

    def launcher(self, level: int, resumes: bool, finishes: bool, is_packed: bool = False) -> Launcher:
        form = Form.of(self.stages[level], self.device, level > 0, resumes, finishes)
        if is_packed and self.device == "cpu" and form.layout in ("inner", "outer"):
            form = form._replace(layout=f"packed_{form.layout}")
        return stage_kernel(self.formulas, form, self.preset, self.device)

    def numbers_for(self, level: int, cut: Cut, rows: int) -> dict[str, float]:
        return {**self.numbers, "reduced": rows, "first": cut.first, "weight": self.stages[level].weight}

    def by_op(self, results: Sequence[Any]) -> dict[ResultKey, Any]:
        return {op: result.view(dtype) for (op, dtype), result in zip(self.formulas.types, results, strict=True)}

    def logical(self, flat: Any) -> Any:
        return flat.reshape(self.stored_shape).transpose(self.to_logical)


@lru_cache(maxsize=256)
def plan_reduction(
    shape: tuple[int, ...],
    dtype: DType,
    reduction: Reduction,
    logical_order: tuple[int, ...],
    preset: Preset,
    device: str,
) -> ReducePlan:
    """`shape` and `reduction.axes` are in the order of storage."""
    formulas, numbers = Formulas.of(reduction, dtype)
    if missing := [axis for axis in reduction.axes if not 0 <= axis < len(shape)]:
        raise InputError(f"there is no axis {missing[0]} in an array of shape {shape}.")
    # Without an argmin or argmax the order of indices is free, and that of storage lets neighbouring axes merge.
    weights, samples = {}, 1
    for axis in reversed(logical_order if formulas.has_positions else range(len(shape))):
        if axis in reduction.axes:
            weights[axis], samples = samples, samples * shape[axis]
    kept = [axis for axis in range(len(shape)) if axis not in weights]
    return ReducePlan(
        formulas,
        numbers | {"samples": samples},
        plan_stages(shape, weights, device.partition(":")[0]),
        samples,
        tuple(shape[axis] for axis in kept),
        tuple(kept.index(axis) for axis in logical_order if axis in kept),
        preset,
        device,
    )


def launch_shapes(stage: Stage, cut: Cut) -> Iterator[tuple[slice, slice, tuple[int, int, int, int]]]:
    """For each launch of a cut: its rows, its chunks, and its `[batch, kept, reduced, inner]`."""
    if cut.rows <= stage.chunk:
        yield slice(None), slice(None), (1, cut.batch, cut.rows, cut.width)
        return
    chunks, tail = divmod(cut.rows, stage.chunk)
    yield slice(cut.rows - tail), slice(chunks), (cut.batch, chunks, stage.chunk, cut.width)
    if tail:
        yield slice(-tail, None), slice(chunks, None), (cut.batch, 1, tail, cut.width)


def without_reduced(shape: Sequence[int]) -> tuple[int, ...]:
    return *shape[:2], shape[3]
