"""Stacking the results of an operation, each of which is computed from a file of its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tiletool.errors import about_member, made_within
from tiletool.ops.stack.view import Member, stack
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Computation, Executor, Piece, pieces_of, result_of
from tiletool.runtime.launch import Launch
from tiletool.tensor.tensor import Tensor


def stack_results(members: Sequence[Member], axis: str, execution: Execution) -> Tensor:
    costs = []
    description = stack(
        members, axis, lambda tensor: costs.append(result_of(tensor, execution).computation.memory)
    ).description
    size = description.nbytes // len(members)
    return Stacking(members, description.axes.index(axis), size, max(costs), execution).results([description])[0]


@dataclass
class Stacking(Computation):
    members: Sequence[Member]
    place: int  # of the new axis
    member_bytes: int  # of one result
    member_memory: int  # the most that computing one takes
    execution: Execution

    @property
    def summary(self) -> str:
        with self.members[0].opened() as tensor:
            return f"{len(self.members):,} inputs, the first {result_of(tensor, self.execution).computation.summary}"

    @property
    def memory(self) -> int:
        return self._at_once * (self.member_memory + self.member_bytes)

    def launches(self) -> list[Launch]:
        with self.members[0].opened() as tensor:
            return result_of(tensor, self.execution).computation.launches()

    def rehearsal(self, most: int) -> Callable[[Execution], Computation] | None:
        with self.members[0].opened() as tensor:
            return result_of(tensor, self.execution).computation.rehearsal(most)

    def pieces(self, executor: Executor) -> Iterator[Piece]:
        numbers = range(len(self.members))
        if self.member_bytes > self.execution.memory // 8:
            return (piece for number in numbers for piece in self._pieces_of(number))
        return executor.map_pieces(self, Stacking._all_of, numbers, self._at_once)

    @property
    def _at_once(self) -> int:
        room = self.execution.memory // max(1, self.member_memory + self.member_bytes)
        return max(1, min(self.execution.jobs, room))

    def _all_of(self, number: int) -> list[Piece]:
        return list(self._pieces_of(number))

    def _pieces_of(self, number: int) -> Iterator[Piece]:
        return made_within(partial(about_member, self.members[number].name), self._computed(number))

    def _computed(self, number: int) -> Iterator[Piece]:
        with self.members[number].opened() as tensor:
            runs = ([run] for run in Executor().runs(tensor, self.execution))
            for box, [samples] in pieces_of(runs, tensor.description.shape):
                whole = (*box[: self.place], slice(number, number + 1), *box[self.place :])
                yield Piece(whole, [np.expand_dims(samples, self.place)])
