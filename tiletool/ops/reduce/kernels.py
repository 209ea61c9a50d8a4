"""The kernels of a reduction: one that folds a stage, in several forms, and one that turns states into results."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from tile_engine import Array, Axis, Definition, Expr, Kernel, Monoid, Parameter, State, fold, parameters_in, reads_in
from tiletool.ops.reduce.forms import Form, fitted
from tiletool.ops.reduce.formulas import Formulas
from tiletool.ops.reduce.numbers import widened
from tiletool.runtime.presets import Preset, Table
from tiletool.tensor.sample_types import stored_as


@dataclass(frozen=True)
class Launcher:
    """A kernel whose arrays go by position."""

    kernel: Kernel
    table: Table
    inputs: Sequence[Array]
    outputs: Sequence[str]
    used: frozenset[str]

    def input_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        """From `[batch, kept, reduced, inner]`."""
        last = len(self.inputs[0].shape) - 1
        return *shape[:last], math.prod(shape[last:])

    def arguments(self, inputs: Sequence[Any], outputs: Sequence[Any], numbers: Mapping[str, Any]) -> dict[str, Any]:
        names = [*(array.name for array in self.inputs), *self.outputs]
        named = *zip(names, [*inputs, *outputs], strict=True), *numbers.items()
        return {name: value for name, value in named if name in self.used}


@lru_cache(maxsize=512)
def stage_kernel(formulas: Formulas, form: Form, preset: Preset, device: str) -> Launcher:
    batch, kept, reduced, inner = Axis("batch"), Axis("kept"), Axis("reduced", form.reduced), Axis("inner", form.inner)
    shape, position = _run_together([batch, kept, reduced, inner], form)
    accumulator, index = formulas.accumulator, (Parameter("first") + reduced) * Parameter("weight")
    outputs = _state_arrays("state", formulas, (batch, kept, inner))
    carried = [array[batch, kept, inner] for array in outputs] if form.resumes else None
    if form.merges:
        inputs = _state_arrays("source", formulas, shape)
        incoming = accumulator.moved(tuple(array[position] for array in inputs), index)
        merging = _monoid(formulas, lambda state, *other: accumulator.merge(state, other))
        state = fold(merging, reduced, *incoming, resume=carried)
    else:
        inputs = [Array("source", stored_as(formulas.sample), shape)]
        sample = widened(inputs[0][position], formulas.sample)
        stepping = _monoid(formulas, accumulator.step)
        state = fold(stepping, reduced, sample, index, where=formulas.is_present(sample), resume=carried)
    names = [array.name for array in outputs]
    values = _results(formulas, state) if form.finishes else dict(zip(names, state, strict=True))
    return _launcher(formulas, form, inputs, (batch, kept, inner), values, preset, device)


@lru_cache(maxsize=128)
def finishing_kernel(formulas: Formulas, preset: Preset, device: str) -> Launcher:
    """It takes arrays of one dimension."""
    kept = Axis("kept")
    inputs = _state_arrays("source", formulas, [kept])
    values = _results(formulas, tuple(array[kept] for array in inputs))
    return _launcher(formulas, Form("finish", merges=True), inputs, [kept], values, preset, device)


def _run_together(axes: Sequence[Axis], form: Form) -> tuple[list[Expr], tuple[Expr, ...]]:
    """An input's shape and index. An axis of fixed size is part of the one before, so that loads can cross pixels."""
    shape: list[Expr] = [axis.extent for axis in axes]
    position: list[Expr] = list(axes)
    for size in (form.inner, form.reduced):
        if size is not None:
            shape[-2:], position[-2:] = [shape[-2] * shape[-1]], [position[-2] * shape[-1] + position[-1]]
    return shape, tuple(position)


def _state_arrays(name: str, formulas: Formulas, shape: Sequence[Expr]) -> list[Array]:
    return [Array(f"{name}{place}", dtype, shape) for place, dtype in enumerate(formulas.state_types)]


def _monoid(formulas: Formulas, step: Callable[..., Sequence[Expr]]) -> Monoid[State]:
    return Monoid(lambda *dtypes: formulas.accumulator.start, step, formulas.accumulator.merge, lambda state: state)


def _results(formulas: Formulas, state: State) -> dict[str, Expr]:
    return {f"{op}_of": value for (op, _), value in zip(formulas.types, formulas.results(state), strict=True)}


def _launcher(
    formulas: Formulas,
    form: Form,
    inputs: Sequence[Array],
    axes: Sequence[Axis],
    values: Mapping[str, Expr],
    preset: Preset,
    device: str,
) -> Launcher:
    table = preset.tables["reduce", form.layout, device.partition(":")[0]]
    arrays = [read.data[0].name for read in reads_in(values.values())]
    with table.blamed():
        definitions, partitioning = (
            [Definition(name, axes, value) for name, value in values.items()],
            fitted(table.partitioning, form, formulas, device),
        )
        # What a table says about fetching is meant for samples, which neither a merge nor a plain count reads.
        kernel = Kernel(
            definitions, partitioning if "source" in arrays else replace(partitioning, stages=(), prefetched=()), device
        )
    numbers = [parameter.name for parameter in parameters_in(values.values())]
    return Launcher(kernel, table, inputs, list(values), frozenset([*arrays, *numbers, *values]))
