"""The kernels of a reduction: one that folds a stage, in several forms, and one that turns states into results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from tile_engine import Array, Axis, Definition, Expr, Kernel, Monoid, Parameter, Partitioning, fold
from tile_engine.cpu.processor import host
from tile_engine.definition import reads_in
from tile_engine.folds import State
from tile_engine.signature import parameters_in
from tile_engine.target import CUDA
from tiletool.ops.presets import Preset, Table
from tiletool.ops.reducing.formulas import Formulas
from tiletool.ops.reducing.numbers import engine_type, widened
from tiletool.ops.reducing.stages import Layout, Stage

_MOST_LANES = 64


class Form(NamedTuple):
    """What a stage's kernel is compiled for. An extent of None is given at launch."""

    layout: Layout
    reduced: int | None = None
    inner: int | None = None
    merges: bool = False  # It reads states, not samples.
    resumes: bool = False
    finishes: bool = False

    @classmethod
    def of(cls, stage: Stage, merges: bool, resumes: bool, finishes: bool) -> "Form":
        reduced = stage.reduced if stage.layout == "short" else None
        inner = stage.inner if stage.layout in ("short", "inner") else None
        return cls(stage.layout, reduced, inner, merges, resumes, finishes)


@dataclass(frozen=True)
class Launcher:
    """A kernel whose arrays go by position: inputs are `[batch, kept, reduced, inner]`, and outputs lack `reduced`."""

    kernel: Kernel
    table: Table
    inputs: Sequence[str]
    outputs: Sequence[str]
    used: frozenset[str]

    def arguments(self, inputs: Sequence[Any], outputs: Sequence[Any], numbers: Mapping[str, Any]) -> dict[str, Any]:
        named = *zip(self.inputs, inputs, strict=True), *zip(self.outputs, outputs, strict=True), *numbers.items()
        return {name: value for name, value in named if name in self.used}


@lru_cache(maxsize=512)
def stage_kernel(formulas: Formulas, form: Form, preset: Preset, device: str) -> Launcher:
    batch, kept, reduced, inner = axes = _axes(form)
    accumulator, index = formulas.accumulator, (Parameter("first") + reduced) * Parameter("weight")
    outputs = _state_arrays("state", formulas, (batch, kept, inner))
    carried = [array[batch, kept, inner] for array in outputs] if form.resumes else None
    if form.merges:
        inputs = _state_arrays("source", formulas, axes)
        merging = _monoid(formulas, lambda state, *other: accumulator.merge(state, other))
        state = fold(merging, reduced, *accumulator.moved(tuple(part[axes] for part in inputs), index), resume=carried)
    else:
        inputs = [Array("source", engine_type(formulas.sample), axes)]
        sample = widened(inputs[0][axes], formulas.sample)
        stepping = _monoid(formulas, accumulator.step)
        state = fold(stepping, reduced, sample, index, where=formulas.is_present(sample), resume=carried)
    names = [array.name for array in outputs]
    values = _results(formulas, state) if form.finishes else dict(zip(names, state, strict=True))
    return _launcher(formulas, inputs, (batch, kept, inner), values, _table(preset, form.layout, device), device)


@lru_cache(maxsize=128)
def finishing_kernel(formulas: Formulas, preset: Preset, device: str) -> Launcher:
    """It takes arrays of one dimension."""
    kept = Axis("kept")
    inputs = _state_arrays("source", formulas, [kept])
    values = _results(formulas, tuple(part[kept] for part in inputs))
    return _launcher(formulas, inputs, [kept], values, _table(preset, "finish", device), device)


def _axes(form: Form) -> tuple[Axis, ...]:
    return Axis("batch"), Axis("kept"), Axis("reduced", form.reduced), Axis("inner", form.inner)


def _state_arrays(name: str, formulas: Formulas, axes: Sequence[Axis]) -> list[Array]:
    return [Array(f"{name}{place}", dtype, axes) for place, dtype in enumerate(formulas.state_types)]


def _monoid(formulas: Formulas, step: Any) -> Monoid[State]:
    return Monoid(lambda *dtypes: formulas.accumulator.start, step, formulas.accumulator.merge, lambda state: state)


def _results(formulas: Formulas, state: State) -> dict[str, Expr]:
    return {f"{op}_of": value for (op, _), value in zip(formulas.types, formulas.results(state), strict=True)}


def _table(preset: Preset, layout: str, device: str) -> Table:
    return preset.tables["reduce", layout, device.partition(":")[0]]


def _launcher(
    formulas: Formulas,
    inputs: Sequence[Array],
    axes: Sequence[Axis],
    values: Mapping[str, Expr],
    table: Table,
    device: str,
) -> Launcher:
    with table.blamed():
        definitions = [Definition(name, axes, value) for name, value in values.items()]
        kernel = Kernel(definitions, _fitted(table.partitioning, formulas, inputs, device), device)
    read = [read.data[0].name for read in reads_in(values.values())]
    numbers = [parameter.name for parameter in parameters_in(values.values())]
    return Launcher(
        kernel, table, [array.name for array in inputs], list(values), frozenset([*read, *numbers, *values])
    )


def _fitted(partitioning: Partitioning, formulas: Formulas, inputs: Sequence[Array], device: str) -> Partitioning:
    """A table serves every type and op. Without a `width`, lanes fill a vector with inputs, if their states fit."""
    target = host().target if device == "cpu" else CUDA
    width = min(_MOST_LANES, target.vector_bytes // max(array.dtype.itemsize for array in inputs))
    while width > 1 and width * formulas.state_bytes > target.registers * target.vector_bytes:
        width //= 2
    partitioning = replace(partitioning, tile=replace(partitioning.tile, width=partitioning.tile.width or width))
    if inputs[0].name == "source":
        return partitioning
    # States are few and in cache, so what a table says about fetching the samples is not for them.
    prefetched = tuple(entry for entry in partitioning.prefetched if entry[0] != "source")
    stages = tuple(stage for stage in partitioning.stages if stage.source != "source")
    return replace(partitioning, prefetched=prefetched, stages=stages)
