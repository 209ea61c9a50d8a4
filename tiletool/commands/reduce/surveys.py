"""Distributions that the usual sinks cannot pull: `unique`, whose length is not known, and those of `--across`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tiletool.batch.outputs import Delivery, Item, Sink, naming
from tiletool.commands.reduce.plan import Reductions
from tiletool.commands.reduce.statistics import Statistics
from tiletool.ops.distribution.findings import Findings, groups_of
from tiletool.ops.distribution.operation import Surveying
from tiletool.ops.distribution.population import Held, Population
from tiletool.ops.distribution.questions import Question
from tiletool.ops.reduce.reduction import COUNTS, VALUES, ResultKey
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import result_of
from tiletool.runtime.raw import RawReader, bytes_of
from tiletool.runtime.temporary import blaming_temporary_folder, temporary_file
from tiletool.tensor.boxes import Box, Samples, part_of, shape_of, whole_box
from tiletool.tensor.description import bare_array
from tiletool.tensor.sample_types import INDEX, named_type
from tiletool.tensor.tensor import Tensor

A = TypeVar("A")


@dataclass(frozen=True)
class UniqueSink(Sink):
    """Finds the distinct values, and then hands every result to another sink."""

    sink: Sink

    def check(self, items: Sequence[Item]) -> None:
        self.sink.check(items)

    def memory(self, items: Sequence[Item], execution: Execution) -> int:
        return self.sink.memory(items, execution)

    def take(self, items: Sequence[Item], delivery: Delivery) -> None:
        self.sink.take([_with_unique_found(item, delivery) for item in items], delivery)


def _with_unique_found(item: Item, delivery: Delivery) -> Item:
    execution = delivery.share.execution
    own = next(each for each in item.computations(execution) if isinstance(each, Surveying) and VALUES in each.group)
    with naming(item):
        [piece] = own.pieces(delivery.executor(item))
    keys = [key for key, tensor in item.results.items() if result_of(tensor, execution).computation is own]
    return item._replace(results={**item.results, **dict(zip(keys, map(Tensor.of, piece.arrays), strict=True))})


class Inquiry(NamedTuple):
    """A question about some columns of every input."""

    question: Question[Any]
    box: Box

    def sink(self, plans: Sequence[Reductions]) -> Sink:
        return _AnswerSink(self, plans)


@dataclass
class _Answer:
    """Of the tensors so far."""

    question: Question[Any] | None
    value: Any = None
    nbytes: int = 0

    def add(self, contribution: "_Answer") -> None:
        assert self.question is not None
        self.value = contribution.value if self.value is None else self.question.merged(self.value, contribution.value)
        self.nbytes += contribution.nbytes


@dataclass(frozen=True)
class _AnswerSink(Sink):
    inquiry: Inquiry
    plans: Sequence[Reductions]

    def take(self, items: Sequence[Item], delivery: Delivery) -> None:
        question, total = self.inquiry.question, _Answer(self.inquiry.question)
        for item, plan in zip(items, self.plans, strict=True):
            with naming(item):
                value = plan.surveyings[0].population(delivery.executor(item)).part(self.inquiry.box).ask(question)
            total.add(_Answer(None, value, getattr(value, "nbytes", 0)))
        delivery.check_inputs()
        delivery.outcome.contribution = replace(total, question=None)


@dataclass(frozen=True)
class _AllInputs(Population):
    asked: Callable[[Inquiry, _Answer], None]
    box: Box

    def ask(self, question: Question[A]) -> A:
        self.asked(Inquiry(question, self.box), answer := _Answer(question))
        value: A = answer.value
        return value

    def in_parts(self, work: Callable[[Population], A], most: int) -> Iterator[A]:
        """Each pass reads every input, so short columns are gathered, as many as fit, and then worked on here."""
        if not most < min(self.count, fitting := self.piece // max(1, self.length)):
            return super().in_parts(work, most)
        gathered = super().in_parts(lambda part: Held.of(part.columns(), self.execution), fitting)
        return (result for held in gathered for result in held.in_parts(work, most))

    def part(self, box: Box) -> "_AllInputs":
        return replace(self, shape=shape_of(box), box=part_of(self.box, box))


def found_across(
    statistics: Statistics,
    length: int,
    census: Samples | None,
    asked: Callable[[Inquiry, Any], None],
    execution: Execution,
) -> dict[ResultKey, Tensor]:
    """`length` counts the samples of each result. What little is computed here is left to the CPU."""
    reduction, dtype, execution = (
        statistics.reduction,
        named_type(statistics.sample_type),
        replace(execution, device="cpu"),
    )
    kept = statistics.kept_shape
    population: Population = _AllInputs(kept, length, dtype, execution, asked, whole_box(kept))
    findings = Findings(
        population if census is None else Held.from_census(census, dtype, execution), reduction, census is not None
    )
    results: dict[ResultKey, Tensor] = {}
    for group in groups_of(reduction, dtype, len(statistics.source.shape)):
        if COUNTS in group:
            results[COUNTS] = _spooled(findings.runs(group), statistics.shape_of(COUNTS))
            continue
        runs = [[np.empty(0, each) for each in group.values()], *findings.runs(group)]
        for key, parts in zip(group, zip(*runs, strict=True), strict=True):
            flat = np.concatenate(parts, axis=None)
            results[key] = Tensor.of(flat if VALUES in group else flat.reshape(statistics.shape_of(key)))
    return results


def _spooled(runs: Iterator[list[Samples]], shape: tuple[int, ...]) -> Tensor:
    """A histogram for each place may be far larger than the inputs."""
    tensor = Tensor(bare_array(shape, INDEX), lambda _: RawReader(file.fileno(), 0, shape, INDEX))
    file = temporary_file(tensor.open)
    with blaming_temporary_folder():
        file.writelines(bytes_of(counts) for [counts] in runs)
        file.flush()
    return tensor
