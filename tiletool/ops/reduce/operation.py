"""Reducing a tensor. The source is read once, front to back, if a row of states fits in memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from tiletool.errors import warn
from tiletool.ops.decode.packed import Packed
from tiletool.ops.reduce.arrays import joined, runs_of
from tiletool.ops.reduce.dividing import Arrays, Division
from tiletool.ops.reduce.launches import launches_of
from tiletool.ops.reduce.partial import Partial
from tiletool.ops.reduce.plan import ReducePlan, plan_reduction
from tiletool.ops.reduce.reduction import Overflow, Reduction, ResultKey
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Computation, Executor, Piece, memory_for, pieces_of
from tiletool.runtime.launch import Launch
from tiletool.tensor.boxes import Box, Samples
from tiletool.tensor.description import bare_array
from tiletool.tensor.readers import Reader, read_all
from tiletool.tensor.sample_types import BOOL, DType
from tiletool.tensor.tensor import Tensor


@dataclass
class AlongAxes:
    """Work on a tensor that has a result for each place along the axes that it keeps."""

    source: Tensor
    reduction: Reduction  # over the described axes
    execution: Execution
    keeps_axes: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        lengths = enumerate(self.source.description.shape)
        kept = ((1 if axis in self.reduction.axes else length, axis in self.reduction.axes) for axis, length in lengths)
        return tuple(length for length, is_reduced in kept if self.keeps_axes or not is_reduced)

    def placed(self, runs: Iterable[Sequence[Samples]], each: tuple[int, ...] = (), start: int = 0) -> Iterator[Piece]:
        """Results that come in the order of storage from `start` on, as pieces. `each` is the shape of one."""
        kept = [
            stored
            for axis, stored in enumerate(self.source.order)
            if self.keeps_axes or axis not in self.reduction.axes
        ]
        shape = [length for _, length in sorted(zip(kept, self.shape, strict=True))]
        order = [*map(sorted(kept).index, kept), *range(len(kept), len(kept) + len(each))]
        return (piece.transposed(order) for piece in pieces_of(runs, (*shape, *each), start))

    def _summary(self, ops: Iterable[str]) -> str:
        stored = self.source.description
        return f"{stored.axes} {stored.shape}, to {self.shape} by {', '.join(ops)}"


@dataclass
class Reducing(AlongAxes, Computation):
    """The ops that are folds. It has a result for each key of `types`."""

    @cached_property
    def plan(self) -> ReducePlan:
        source, stored = self.source, self.source.description
        shape = source.in_stored_order(stored.shape)
        return plan_reduction(
            shape,
            stored.dtype,
            self.reduction.renumbered(source.order),
            source.order,
            self.execution.preset,
            self.device,
        )

    @property
    def types(self) -> dict[ResultKey, DType]:
        return {key: dtype for key, dtype in self.plan.formulas.types if not _is_flag(key, dtype)}

    @property
    def summary(self) -> str:
        return self._summary(self.reduction.folds)

    @property
    def memory(self) -> int:
        states = 2 * self.plan.formulas.state_bytes * math.prod(self.shape)
        return memory_for(self.source, 2 * self.source.description.nbytes + states, self.execution)

    def tensors(self) -> dict[ResultKey, Tensor]:
        return dict(
            zip(self.types, self.results([bare_array(self.shape, each) for each in self.types.values()]), strict=True)
        )

    def launches(self) -> list[Launch]:
        self.plan.formulas.check_count(self.plan.samples)
        reader = self._open() if self.source.scheme else None
        return list(launches_of(self.plan, packed=reader if isinstance(reader, Packed) else None))

    def pieces(self, executor: Executor) -> Iterator[Piece]:
        self.plan.formulas.check_count(self.plan.samples)
        if executor.helpers is None:
            return self._finished(runs_of(self.plan, self._counted(executor), self.execution, finishes=True))
        division = Division.of(self.plan, executor.helpers.parts, self.execution.piece_memory, finishes=True)
        if not division.has_rest:
            return executor.map_pieces(self, partial(_finished_portion, division), division.starts, ahead=1)
        return self._finished(self._divided(division, executor))

    def partial(self, executor: Executor) -> Partial:
        """The unfinished states, which are held whole."""
        if executor.helpers is None:
            runs = runs_of(self.plan, self._counted(executor), self.execution, finishes=False)
        else:
            division = Division.of(self.plan, executor.helpers.parts, self.execution.piece_memory, finishes=False)
            runs = self._divided(division, executor)
        states = joined(runs) or [np.empty(0, dtype) for dtype in self.plan.formulas.state_types]
        return Partial.of(self.plan, states, "cpu" if executor.helpers else self.device, self.execution.jobs)

    def rehearsal(self, most: int) -> Callable[[Execution], Computation]:
        from tiletool.ops.rehearsal import corner_of, shortened

        corner = corner_of(self.source, reader := self._open(), shortened(reader.shape, most))
        return lambda execution: Reducing(corner, self.reduction.renumbered(self.source.order), execution)

    def _open(self) -> Reader:
        return self.source.open(self.execution.reading(revisits=False))

    def _counted(self, executor: Executor) -> Any:
        """A picture's array, a packed tensor, or a reader that tells how far it has got."""
        reader = self._open()
        return (
            read_all(reader) if self.source.is_whole else reader if self.source.scheme else _Counted(reader, executor)
        )

    def _finished(self, runs: Iterable[Arrays], start: int = 0) -> Iterator[Piece]:
        return self.placed((list(without_flags(self.plan.by_op(arrays)).values()) for arrays in runs), start=start)

    def _divided(self, division: Division, executor: Executor) -> Iterator[Arrays]:
        def portions() -> Iterator[Arrays]:
            made = executor.map(self, partial(_portion, division), division.starts, ahead=1)
            for number, arrays in enumerate(made):
                executor.tell(number / len(division.starts))
                yield arrays

        return (
            executor.map(self, partial(_rest, division), [joined(portions())], 1) if division.has_rest else portions()
        )


def _portion(division: Division, reducing: Reducing, start: int) -> Arrays:
    return division.portion(reducing.plan, start, reducing._open(), reducing.execution)


def _finished_portion(division: Division, reducing: Reducing, start: int) -> list[Piece]:
    return list(reducing._finished([_portion(division, reducing, start)], start))


def _rest(division: Division, reducing: Reducing, states: Arrays) -> Arrays:
    return division.rest(reducing.plan, states, reducing.execution)


def without_flags(results: dict[ResultKey, Samples]) -> dict[ResultKey, Samples]:
    """The flags of overflow become a warning."""
    for key, flags in results.items():
        if isinstance(key, Overflow) and _is_flag(key, flags.dtype) and flags.any():
            warn_of_overflow(key, results[key.op].dtype)
    return {key: samples for key, samples in results.items() if not _is_flag(key, samples.dtype)}


def warn_of_overflow(key: Overflow, dtype: object) -> None:
    warn(f"some values of the {key.op} are beyond what {dtype} holds, and are wrong. A wider --dtype may hold them.")


def _is_flag(key: ResultKey, dtype: DType) -> bool:
    return isinstance(key, Overflow) and dtype == BOOL


class _Counted:
    def __init__(self, reader: Reader, executor: Executor) -> None:
        self.shape, self.dtype = reader.shape, reader.dtype
        self._reader, self._executor, self._done = reader, executor, 0

    def read_into(self, box: Box, out: Samples) -> None:
        self._reader.read_into(box, out)
        self._done += out.size
        if self._done < (total := math.prod(self.shape)):
            self._executor.tell(self._done / total)
