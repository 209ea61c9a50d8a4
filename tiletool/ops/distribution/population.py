"""The samples whose distribution is sought, wherever they are."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from tile_engine import Axis, Expr
from tiletool.ops.distribution.columns import Columns, ColumnTypes, Sample, key_type
from tiletool.ops.distribution.questions import Counts, Gathering, Question
from tiletool.runtime.execution import Execution
from tiletool.tensor.boxes import Box, Samples, boxes_in_order
from tiletool.tensor.sample_types import BOOL, INDEX, DType

A = TypeVar("A")

_LARGEST_PIECE, _MOST_CELLS, _FEWEST_CELLS = 32 << 20, 1 << 22, 1 << 10


@dataclass(frozen=True)
class Population(ABC):
    """A column of samples for each result."""

    shape: tuple[int, ...]  # of the results
    length: int  # of each column, with its missing samples
    dtype: DType
    execution: Execution

    @abstractmethod
    def ask(self, question: Question[A]) -> A:
        """One pass over all the columns."""

    @abstractmethod
    def part(self, box: Box) -> "Population": ...

    def in_parts(self, work: Callable[["Population"], A], most: int) -> Iterator[A]:
        """The results for consecutive runs of up to `most` columns. `work` can be pickled."""
        return (work(self.part(box)) for box in boxes_in_order(self.shape, max(1, min(most, self.piece))))

    def columns(self) -> Columns:
        """All of them, in memory."""
        parts = self.ask(Gathering())
        samples, weights = (
            np.concatenate(each, 1) for each in zip(*((p.samples, p.weights) for p in parts), strict=True)
        )
        return replace(parts[0], samples=samples, weights=weights)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def piece(self) -> int:
        """The samples that are read at a time. They may be widened, and have weights."""
        return max(1, min(_LARGEST_PIECE, self.execution.piece_memory // 8) // self.dtype.itemsize)

    @property
    def cells(self) -> int:
        """The bins, or results, of all the columns that are worked on together."""
        return max(_FEWEST_CELLS, min(_MOST_CELLS, self.execution.piece_memory // 64))

    @property
    def allows_census(self) -> bool:
        return self.dtype.itemsize <= 2 and self.count * _values_in(self.dtype) <= self.cells // 2

    def census(self) -> Samples:
        """How often each value of the type occurs in each column. That one pass answers every other question."""
        return self.ask(census_of(self.dtype))


@dataclass(frozen=True)
class Held(Population):
    """In memory."""

    held: Columns

    @classmethod
    def of(cls, columns: Columns, execution: Execution) -> "Held":
        outer, length, inner = columns.samples.shape
        return cls((outer, inner), length, columns.types.dtype, execution, columns)

    @classmethod
    def from_census(cls, census: Samples, dtype: DType, execution: Execution) -> "Held":
        """Each value once, with its count as its weight."""
        weights = census[..., None]
        values = np.arange(_values_in(dtype), dtype=key_type(dtype)).view(dtype)
        samples = np.broadcast_to(values[:, None], weights.shape)
        return cls.of(
            Columns(ColumnTypes(dtype, dtype, weight=INDEX), samples, weights=weights), replace(execution, device="cpu")
        )

    def ask(self, question: Question[A]) -> A:
        return question.answer(self.held, self.execution)

    def part(self, box: Box) -> "Held":
        return Held.of(self.held.view(lambda array: array[box[0], :, box[1]]), self.execution)

    def columns(self) -> Columns:
        return self.held


def census_of(dtype: DType) -> Counts:
    return Counts(_by_bits, _values_in(dtype), is_census=True)


def _by_bits(sample: Sample, _column: Sequence[Axis]) -> Expr:
    return sample.bits


def _values_in(dtype: DType) -> int:
    return 2 if dtype == BOOL else 1 << 8 * dtype.itemsize
