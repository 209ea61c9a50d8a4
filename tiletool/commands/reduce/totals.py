"""`--across`: one reduction over every tensor of every file."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tiletool.batch.command import Command, Revisit
from tiletool.batch.jobs import Job
from tiletool.batch.outputs import Delivery, Item, Output, Sink, naming
from tiletool.batch.writing import FileSink
from tiletool.commands.reduce.plan import ReduceOptions, Reductions
from tiletool.commands.reduce.printing import PrintSink
from tiletool.commands.reduce.statistics import Statistics
from tiletool.errors import InputError
from tiletool.ops.reduce.operation import without_flags
from tiletool.ops.reduce.partial import Partial, check_alike
from tiletool.ops.reduce.reduction import Reduction, ResultKey, keys_of
from tiletool.runtime.execution import Execution
from tiletool.tensor.boxes import Samples
from tiletool.tensor.meaning import Aspect, Meaning, aspects_of
from tiletool.tensor.sample_types import is_float
from tiletool.tensor.tensor import Tensor

if TYPE_CHECKING:
    from tiletool.commands.reduce.surveys import Inquiry


@dataclass(frozen=True)
class Subtotal:
    statistics: Statistics  # of its first tensor
    length: int  # the samples of each result, with the missing ones
    partial: Partial | None  # of the folds
    census: Samples | None
    is_written: bool

    @property
    def nbytes(self) -> int:
        return sum(
            each.nbytes for each in (*(self.partial.states if self.partial else ()), self.census) if each is not None
        )

    def merged(self, other: "Subtotal") -> "Subtotal":
        check_alike(*((each.statistics.kept_shape, each.statistics.sample_type) for each in (self, other)))
        partial, census = self.partial and other.partial and self.partial.merged(other.partial), None
        if self.census is not None and other.census is not None:
            from tiletool.ops.distribution.questions import added

            census = added(self.census, other.census)
        return replace(self, length=self.length + other.length, partial=partial, census=census)


class Subtotals:
    """Tensors and files are added in their order, so rounding never differs."""

    def __init__(self) -> None:
        self.whole: Subtotal | None = None
        self._kept_names: str | None = None
        self._meaning = Meaning()

    def add(self, contribution: Subtotal) -> None:
        own = contribution.statistics
        self._meaning.agree(aspects_of(own.source, own.kept_names))
        self.whole = contribution if self.whole is None else self.whole.merged(contribution)
        has_extremes = contribution.is_written and {"min", "max"} & set(own.reduction.ops)
        if has_extremes and not (own.masked_type or is_float(own.source.dtype)):
            # The result has one nodata value, which must be no input's valid sample.
            nodata = "none" if own.reduction.nodata is None else str(int(own.reduction.nodata))
            self._meaning.agree({"nodata value": Aspect(nodata, "Give all of them one with --nodata")})
        if own.origin.holds_bare_arrays:  # whose axes' names are guesses
            return
        # Axes of one length may still mean different things, such as one file's times and another's channels.
        self._kept_names = self._kept_names or own.kept_names
        if own.kept_names != self._kept_names:
            raise InputError(
                f"its kept axes are {own.kept_names}, and those of the inputs before it {self._kept_names}. "
                "Reduce the axes that differ too, or give all the inputs the same names with --axes."
            )


class RunningTotal(Subtotals):
    def __init__(self, options: ReduceOptions, asking: Callable[["Inquiry"], Command]) -> None:
        super().__init__()
        self.may_revisit = Reduction(options.ops, ()).folds != options.ops
        self._asking, self._distributions = asking, dict[ResultKey, Tensor]()

    def settle(self, revisit: Revisit, execution: Execution) -> None:
        from tiletool.commands.reduce.surveys import found_across

        whole = self.whole
        assert whole is not None
        self._distributions = found_across(
            whole.statistics,
            whole.length,
            whole.census,
            lambda inquiry, answer: revisit(self._asking(inquiry), answer),
            execution,
        )

    def output(self, job: Job) -> Output:
        """Its axes and their calibration are the first input's."""
        assert self.whole is not None
        own, total = self.whole.statistics, self.whole.partial
        folded = {key: each.reshape(own.shape) for key, each in without_flags(total.finish() if total else {}).items()}
        if total and total.masked_type:  # which may have come with a later input
            source, reduction = (
                own.source._replace(dtype=total.formulas.sample),
                own.reduction._replace(nodata=total.numbers["nodata"]),
            )
            own = replace(own, source=source, reduction=reduction, masked_type=total.masked_type)
        own, target = (
            replace(own, types={key: each.dtype for key, each in folded.items()}),
            job.target_for(own.origin) if job.output else None,
        )
        found = (
            dict(zip(folded, map(Tensor.of, own.narrowed(target, list(folded.values()))), strict=True))
            | self._distributions
        )
        own = replace(own, types=own.types | {key: each.description.dtype for key, each in self._distributions.items()})
        described = zip(own.types, own.descriptions(target), strict=True)
        found |= {key: replace(found[key], description=each) for key, each in described if key in own.reduction.ops}
        results = {key: found[key] for key in (*keys_of(own.reduction.ops), *found)}
        item = Item(None, own.source.shape, results)
        return Output([item], FileSink(job, own.origin) if job.output else PrintSink(own))


@dataclass(frozen=True)
class TotalSink(Sink):
    """Leaves a file's subtotal in its outcome."""

    plans: Sequence[Reductions]
    job: Job

    def check(self, items: Sequence[Item]) -> None:
        if not self.job.output:
            PrintSink(self.plans[0].statistics).check(items)

    def take(self, items: Sequence[Item], delivery: Delivery) -> None:
        total = Subtotals()
        for item, (own, folding, surveyings) in zip(items, self.plans, strict=True):
            with naming(item):
                executor, length = (
                    delivery.executor(item),
                    math.prod(own.source.shape[axis] for axis in own.reduction.axes),
                )
                partial = replace(folding.partial(executor), masked_type=own.masked_type) if folding else None
                # If every input has a census, no further pass is needed.
                population = surveyings[0].population(executor) if surveyings else None
                census = population.census() if population and population.allows_census else None
                total.add(Subtotal(own, length, partial, census, bool(self.job.output)))
            delivery.advance(item, 1)
        delivery.check_inputs()
        delivery.outcome.contribution = total.whole
