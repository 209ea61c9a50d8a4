"""One tensor as a population, which is read a piece at a time, as often as its questions need."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from tiletool.ops.distribution.columns import Columns, ColumnTypes, as_columns, split_shape
from tiletool.ops.distribution.population import Held, Population
from tiletool.ops.distribution.questions import Question
from tiletool.ops.reduce.formulas import Formulas
from tiletool.ops.reduce.reduction import Reduction
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Executor, copied_to
from tiletool.runtime.temporary import temporary_file
from tiletool.runtime.threads import in_turns
from tiletool.tensor.boxes import Box, boxes_in_order, part_of, shape_of, whole_box
from tiletool.tensor.readers import ArrayReader, Reader, read_all, read_box
from tiletool.tensor.sample_types import DType
from tiletool.tensor.tensor import Tensor

A = TypeVar("A")

_WIDE_ENOUGH = 256  # Columns. Fewer side by side would spend their time in system calls.


class Survey:
    """`reduction` has the stored axes. `dtype` is that of the valid samples."""

    def __init__(self, source: Tensor, reduction: Reduction, execution: Execution, dtype: DType) -> None:
        self.source, self.axes, self.execution = source, reduction.axes, execution
        self.shape, stored = source.in_stored_order(source.description.shape), source.description.dtype
        formulas, numbers = Formulas.of(reduction._replace(ops=("count",), dtype=None), stored)
        self.types = ColumnTypes(formulas.sample, dtype, formulas.skips_nan, formulas.skips_nodata)
        self.nodata = numbers.get("nodata")

    def population(self, executor: Executor, owner: Any, revisits: bool) -> "Streamed":
        """`owner` is the computation that has this survey, on any machine."""
        kept = tuple(length for axis, length in enumerate(self.shape) if axis not in self.axes)
        length, passes = split_shape(self.shape, self.axes)[1], itertools.count()
        opening = functools.cache(functools.partial(self._opened, revisits))
        own = _Visits(self, executor, owner, opening, passes)
        return Streamed(kept, length, self.types.dtype, self.execution, own, whole_box(kept))

    def columns_in(self, reader: Reader, box: Box) -> Columns:
        return Columns(self.types, as_columns(read_box(reader, box), self.axes), self.nodata)

    def _opened(self, revisits: bool, piece: int) -> Reader:
        source, storage = self.source, self.source.description.storage
        if math.prod(self.shape) <= piece:
            return ArrayReader(read_all(source.open(self.execution.reading(revisits=False))))
        # A box of columns cuts through many chunks, and each pass would decode them all again.
        is_coded = not source.is_whole and (storage.compression != "none" or storage.chunk)
        if is_coded and (revisits or split_shape(self.shape, self.axes)[2] > _WIDE_ENOUGH):
            stored = replace(source.redescribed(shape=self.shape), order=())
            return copied_to(temporary_file(self), stored, self.execution)
        return source.open(self.execution.reading(revisits))


@dataclass(frozen=True)
class _Visits:
    survey: Survey
    executor: Executor
    owner: Any
    opened: Callable[[int], Reader]
    passes: Iterator[int]


@dataclass(frozen=True)
class Streamed(Population):
    visits: _Visits
    box: Box  # of the kept axes

    def ask(self, question: Question[A]) -> A:
        survey, executor = self.visits.survey, self.visits.executor
        reduced = [survey.shape[axis] for axis in survey.axes]
        most = (
            self.piece
            if executor.helpers is None
            else min(self.piece, -(-self.length * self.count // executor.helpers.parts))
        )
        cuts = list(boxes_in_order(reduced, max(1, most // max(1, self.count)))) or [whole_box(reduced)]
        answers = self._each(functools.partial(_answer, question), (self._joined(self.box, cut) for cut in cuts))
        if self.count == math.prod(survey.shape) // max(1, self.length):
            answers = _told(answers, len(cuts), next(self.visits.passes), executor)
        return functools.reduce(question.merged, answers)

    def part(self, box: Box) -> "Streamed":
        return replace(self, shape=shape_of(box), box=part_of(self.box, box))

    def in_parts(self, work: Callable[[Population], A], most: int) -> Iterator[A]:
        """Columns that fit in memory are read once, whatever `work` asks."""
        survey, helpers, fitting = self.visits.survey, self.visits.executor.helpers, self.piece // max(1, self.length)
        inner = split_shape(survey.shape, survey.axes)[2]
        if fitting < min(most, inner, _WIDE_ENOUGH):
            return super().in_parts(work, min(most, inner))
        most = min(most, fitting, self.count if helpers is None else -(-self.count // helpers.parts))
        reduced = whole_box([survey.shape[axis] for axis in survey.axes])
        boxes = (self._joined(part_of(self.box, box), reduced) for box in boxes_in_order(self.shape, max(1, most)))
        return self._each(work, boxes)

    def _joined(self, kept: Box, reduced: Box) -> Box:
        survey, parts = self.visits.survey, (iter(kept), iter(reduced))
        return tuple(next(parts[axis in survey.axes]) for axis in range(len(survey.shape)))

    def _each(self, work: Callable[[Population], A], boxes: Iterable[Box]) -> Iterator[A]:
        visits = self.visits
        if visits.executor.helpers is not None:
            return visits.executor.map(visits.owner, functools.partial(_on_a_helper, work), boxes, ahead=1)
        reader = visits.opened(self.piece)
        read = functools.partial(visits.survey.columns_in, reader)
        # A GPU's array must be sliced on the thread whose stream it is.
        pieces = map(read, boxes) if isinstance(reader, ArrayReader) else in_turns(read, boxes, ahead=1)
        return (work(Held.of(columns, self.execution)) for columns in pieces)


def _answer(question: Question[A], part: Population) -> A:
    return part.ask(question)


def _on_a_helper(work: Callable[[Population], A], owner: Any, box: Box) -> A:
    survey: Survey = owner.survey
    reader = survey.source.open(survey.execution.reading(revisits=False))
    return work(Held.of(survey.columns_in(reader, box), survey.execution))


def _told(answers: Iterator[A], count: int, earlier_passes: int, executor: Executor) -> Iterator[A]:
    """How many passes there will be is not known, so each takes half of the way that is left."""
    for number, answer in enumerate(answers):
        executor.tell(1 - (1 - number / count / 2) / 2**earlier_passes)
        yield answer
