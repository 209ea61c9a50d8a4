"""`--across`: one reduction over every tensor of every file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tiletool.batch.jobs import Job
from tiletool.batch.outputs import Delivery, Item, Output, Sink, naming
from tiletool.batch.writing import FileSink
from tiletool.commands.reduce.plan import Statistics
from tiletool.commands.reduce.printing import PrintSink
from tiletool.errors import InputError
from tiletool.ops.reduce.operation import Reducing, without_flags
from tiletool.ops.reduce.partial import Partial
from tiletool.tensor.meaning import Aspect, Meaning, aspects_of
from tiletool.tensor.sample_types import is_float
from tiletool.tensor.tensor import Tensor


@dataclass(frozen=True)
class Subtotal:
    statistics: Statistics  # of its first tensor
    partial: Partial
    is_written: bool

    @property
    def nbytes(self) -> int:
        return sum(state.nbytes for state in self.partial.states)


class RunningTotal:
    """Tensors and files are added in their order, so rounding never differs."""

    def __init__(self) -> None:
        self.whole: Subtotal | None = None
        self._kept_names: str | None = None
        self._meaning = Meaning()

    def add(self, contribution: Subtotal) -> None:
        whole, own = self.whole, contribution.statistics
        self._meaning.agree(aspects_of(own.source, own.kept_names))
        self.whole = (
            contribution if whole is None else replace(whole, partial=whole.partial.merged(contribution.partial))
        )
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

    def output(self, job: Job) -> Output:
        """Its axes and their calibration are the first input's."""
        assert self.whole is not None
        own, total = self.whole.statistics, self.whole.partial
        finished = without_flags(total.finish())
        if total.masked_type:  # which may have come with a later input
            source, reduction = (
                replace(own.source, dtype=total.formulas.sample),
                replace(own.reduction, nodata=total.numbers["nodata"]),
            )
            own = replace(own, source=source, reduction=reduction, masked_type=total.masked_type)
        own = replace(own, types={key: samples.dtype for key, samples in finished.items()})
        target = job.target_for(own.origin) if job.output else None
        made = zip(finished, own.narrowed(target, list(finished.values())), own.descriptions(target), strict=True)
        results = {key: replace(Tensor.of(samples.reshape(own.shape)), description=each) for key, samples, each in made}
        item = Item(None, own.source.shape, results)
        return Output([item], FileSink(job, own.origin) if job.output else PrintSink(own))


@dataclass(frozen=True)
class TotalSink(Sink):
    """Leaves a file's subtotal in its outcome."""

    plans: Sequence[tuple[Reducing, Statistics]]
    job: Job

    def check(self, items: Sequence[Item]) -> None:
        if not self.job.output:
            PrintSink(self.plans[0][1]).check(items)

    def take(self, items: Sequence[Item], delivery: Delivery) -> None:
        total = RunningTotal()
        for item, (reducing, statistics) in zip(items, self.plans, strict=True):
            with naming(item):
                partial = replace(reducing.partial(delivery.executor(item)), masked_type=statistics.masked_type)
                total.add(Subtotal(statistics, partial, bool(self.job.output)))
            delivery.advance(item, 1)
        delivery.check_inputs()
        delivery.outcome.contribution = total.whole
