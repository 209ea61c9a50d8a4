"""Pulling a tensor's samples through: in pieces, ahead of their use, into order, and here or on other machines."""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeVar

import numpy as np

from tiletool.runtime.execution import Execution
from tiletool.runtime.launch import Launch
from tiletool.runtime.ordering import Sorter
from tiletool.runtime.parking import Parked, park
from tiletool.runtime.raw import RawReader, bytes_of
from tiletool.runtime.temporary import blaming_temporary_folder, temporary_file
from tiletool.runtime.threads import in_turns
from tiletool.tensor.boxes import Box, Samples, boxes_in_order, boxes_of, rearranged, shape_of
from tiletool.tensor.description import Description
from tiletool.tensor.readers import Reader, read_box
from tiletool.tensor.tensor import Reading, Tensor

T = TypeVar("T")
R = TypeVar("R")
C = TypeVar("C", bound="Computation")
Finish = Callable[[Sequence[Samples]], Sequence[Samples]]  # makes the results of a piece's arrays, sample by sample

_LARGEST_SLAB, _LARGEST_COPY = 64 << 20, 4 << 20


class Piece(NamedTuple):
    box: Box
    arrays: Sequence[Samples]  # that box of each result

    def transposed(self, order: Sequence[int | None]) -> "Piece":
        box = tuple(slice(0, 1) if axis is None else self.box[axis] for axis in order)
        return Piece(box, [rearranged(array, order) for array in self.arrays])


class Computation(ABC):
    """An operation on one tensor, which has its own rule for cutting the work, since that fixes its rounding.

    It has one result, or several of one shape. Making it reads nothing.
    """

    execution: Execution
    padding: Samples | None = None  # the pixel that fills what no piece covers

    @abstractmethod
    def pieces(self, executor: "Executor") -> Iterator[Piece]:
        """The work that `executor.map` is given may be done by other threads or machines."""

    @property
    @abstractmethod
    def memory(self) -> int:
        """The most bytes that it holds at once."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """For `--explain`."""

    @property
    def device(self) -> str:
        return self.execution.one_pass_device

    @property
    def copied(self) -> Tensor | None:
        """Its source, if it changes no sample. A sink may read that in the order that suits it."""
        return None

    def launches(self) -> list[Launch]:
        """Those on a tensor that is taken whole. Pieces repeat them on smaller sizes."""
        return []

    def rehearsal(self, most: int) -> "Callable[[Execution], Computation] | None":
        """The same work on up to so many samples of the input, which are read now. None if no kernel runs."""
        return None

    def results(self, descriptions: Sequence[Description], finish: Finish = list) -> list[Tensor]:
        waiting = dict[int, Sorter]()
        return [Tensor(each, Result(self, descriptions, finish, at, waiting)) for at, each in enumerate(descriptions)]


@dataclass(eq=False)
class Result:
    """Opens one result of a computation. The first to be pulled does the work, and the others wait in `waiting`."""

    computation: Computation
    siblings: Sequence[Description]
    finish: Finish = list
    number: int = 0
    waiting: dict[int, Sorter] = field(default_factory=dict)
    order: tuple[int | None, ...] | None = None  # of the computation's axes, if the result has another

    def __call__(self, _reading: Reading) -> Reader:
        """For another operation, which may want any box. The samples go through a temporary file."""
        return self._reader

    @functools.cached_property
    def _reader(self) -> Reader:
        description, file = self.siblings[self.number], temporary_file(self)
        return copied_to(file, Tensor(description, self), self.computation.execution)


def copied_to(file: BinaryIO, tensor: Tensor, execution: Execution) -> Reader:
    """Append its samples to a temporary file, from which any box can be read."""
    start = file.tell()
    with blaming_temporary_folder():
        file.writelines(map(bytes_of, Executor().runs(tensor, execution)))
        file.flush()
    return RawReader(file.fileno(), start, tensor.description.shape, tensor.description.dtype)


def result_of(tensor: Tensor, execution: Execution) -> Result:
    """A tensor that is not computed is copied."""
    if isinstance(tensor.open, Result):
        return tensor.open
    return Result(_Copying(tensor, execution), [tensor.description])


class Helpers(Protocol):
    """Other machines, which can make the same computation from the same files."""

    @property
    def parts(self) -> int:
        """How many keep them all busy."""

    def map(self, kind: type, function: Callable[[Any, T], R], items: Iterable[T]) -> Iterator[R]:
        """The results in order. Each call is given that machine's computation of this kind."""


@dataclass
class Executor:
    tell: Callable[[float], None] = lambda _: None  # how far the tensor that is being pulled has got, from 0 to 1
    helpers: Helpers | None = None
    parking: Path | None = None  # a folder for `parked`

    def map(self, computation: C, function: Callable[[C, T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
        """The results in order. Here, so many are made at once."""
        if self.helpers is not None:
            return self.helpers.map(type(computation), function, items)
        return in_turns(functools.partial(function, computation), items, ahead)

    def map_pieces(
        self, computation: C, function: Callable[[C, T], Sequence[Piece]], items: Iterable[T], ahead: int
    ) -> Iterator[Piece]:
        """For work that gives finished pieces, which the computation hands on untouched."""
        if self.parking is not None:
            function = functools.partial(_parking, self.parking, function)
        return itertools.chain.from_iterable(self.map(computation, function, items, ahead))

    def parked(self, computation: Computation) -> list[Parked]:
        """The pieces of its one result, each left in `parking` by the machine that has made it."""
        assert self.parking is not None
        self.parking.mkdir()
        pieces = computation.pieces(self)
        return [each if isinstance(each, Parked) else park(self.parking, each.box, each.arrays[0]) for each in pieces]

    def runs(self, tensor: Tensor, execution: Execution) -> Iterator[Samples]:
        """Its samples in C order."""
        result = result_of(tensor, execution)
        computation, own, shape = result.computation, result.number, tensor.description.shape
        if own in result.waiting:
            yield from result.waiting.pop(own).runs()
            return
        slab = min(computation.execution.memory // 8, _LARGEST_SLAB) // len(result.siblings)
        padding: Sequence[Samples | None] = (
            [None] * len(result.siblings) if computation.padding is None else result.finish([computation.padding])
        )
        pieces = computation.pieces(self)
        if (order := result.order) is not None:
            rank = len(order) - order.count(None)
            padding = [each if each is None else rearranged(each[(None,) * (rank - 1)], order) for each in padding]
            pieces = (piece.transposed(order) for piece in pieces)
        sorters = [Sorter(shape, each.dtype, slab, pixel) for each, pixel in zip(result.siblings, padding, strict=True)]
        result.waiting.update((number, each) for number, each in enumerate(sorters) if number != own)
        done, total = 0, math.prod(shape)
        for box, arrays in pieces:
            if (done := done + arrays[0].size) < total:
                self.tell(done / total)
            arrays, goes_straight = result.finish(arrays), sorters[own].passes(box)
            for number in (each for each in range(len(arrays)) if each != own or not goes_straight):
                sorters[number].add(box, arrays[number])
            if goes_straight:
                yield np.asarray(arrays[own], order="C")
            del arrays  # or two pieces would be alive at once
        yield from sorters[own].runs()

    def array(self, tensor: Tensor, execution: Execution, out: Samples | None = None) -> Samples:
        """All its samples, in `out` if that is given."""
        description = tensor.description
        runs = ([run] for run in self.runs(tensor, execution))
        for box, [samples] in pieces_of(runs, description.shape):
            if out is None and samples.shape == description.shape and samples.flags.writeable:
                out = samples
            else:
                out = np.empty(description.shape, description.dtype) if out is None else out
                out[box] = samples
        return np.empty(description.shape, description.dtype) if out is None else out


def _parking(folder: Path, function: Callable[[C, T], Sequence[Piece]], computation: C, item: T) -> Any:
    return [park(folder, box, samples) for box, [samples] in function(computation, item)]


def pieces_of(runs: Iterable[Sequence[Samples]], shape: Sequence[int], done: int = 0) -> Iterator[Piece]:
    """Consecutive runs of C-ordered results, as boxes. They start at the flat index `done`."""
    for arrays in runs:
        start = 0
        for box in boxes_of(shape, done, done + arrays[0].size):
            stop = start + math.prod(shape_of(box))
            yield Piece(box, [array.reshape(-1)[start:stop].reshape(shape_of(box)) for array in arrays])
            start = stop
        done += start
        del arrays


class _Copying(Computation):
    def __init__(self, source: Tensor, execution: Execution) -> None:
        self.execution, self._source = execution, source

    @property
    def summary(self) -> str:
        return f"{self._source.description.shape} to {self._source.description.dtype}"

    @property
    def memory(self) -> int:
        return memory_for(self._source, 2 * self._source.description.nbytes, self.execution)

    def pieces(self, executor: Executor) -> Iterator[Piece]:
        reader = self._source.open(self.execution.reading(revisits=False))
        boxes = boxes_in_order(
            reader.shape, max(1, min(self.execution.memory // 8, _LARGEST_COPY) // reader.dtype.itemsize)
        )
        pieces = in_turns(lambda box: Piece(box, [np.asarray(read_box(reader, box))]), boxes, ahead=1)
        return (piece.transposed(self._source.order) for piece in pieces)


def memory_for(source: Tensor, whole: int, execution: Execution) -> int:
    """For work that takes `whole` bytes if it is done at once. Only what must be decoded whole may pass the budget."""
    return whole + source.codec_bytes if source.is_whole else min(whole, execution.memory) + source.codec_bytes
