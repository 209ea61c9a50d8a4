"""`--across`: one reduction over every tensor of every file."""

from dataclasses import dataclass, replace
from typing import Self

from tiletool.batch.folding import without_overflow
from tiletool.batch.jobs import Job
from tiletool.batch.meaning import Aspect, Meaning, aspects_of
from tiletool.batch.operation import Notes
from tiletool.batch.printing import printed_values
from tiletool.batch.reduce_plan import Reducing
from tiletool.batch.running import Share
from tiletool.batch.writing import Result, target_of, write_results
from tiletool.errors import InputError
from tiletool.formats.description import Samples, Source
from tiletool.formats.registry import BY_EXTENSION, Format
from tiletool.ops.reduce import Partial
from tiletool.ops.sample_types import is_float


@dataclass(frozen=True)
class Part:
    """What one file adds. It has let go of the file, so it can wait for its turn or travel between machines."""

    plan: Reducing  # of its first tensor
    extension: str | None  # of the format in which it would have the result written
    partial: Partial

    @classmethod
    def of(cls, plan: Reducing, target: Format | None, partial: Partial) -> Self:
        closed = replace(plan, source=Source(plan.source.description, _closed), stream=None)
        return cls(closed, None if target is None else target.extensions[0], partial)

    @property
    def nbytes(self) -> int:
        return sum(state.nbytes for state in self.partial.states)


class RunningTotal:
    """Files are added in their order, so rounding never differs."""

    def __init__(self) -> None:
        self._whole: Part | None = None
        self._kept_names: str | None = None
        self._meaning = Meaning()

    def add(self, contribution: Part) -> None:
        whole, plan = self._whole, contribution.plan
        self._meaning.agree(aspects_of(plan.upright, plan.kept_names))
        self._whole = (
            contribution if whole is None else replace(whole, partial=whole.partial.merged(contribution.partial))
        )
        self._check_names(plan)
        has_extremes = contribution.extension and {"min", "max"} & set(plan.reduction.ops)
        if has_extremes and not (plan.masked_type or is_float(plan.upright.dtype)):
            # The result has one nodata value, which must be no input's valid sample.
            nodata = "none" if plan.reduction.nodata is None else str(int(plan.reduction.nodata))
            self._meaning.agree({"nodata value": Aspect(nodata, "Give all of them one with --nodata")})

    def _check_names(self, plan: Reducing) -> None:
        """Axes of one length may still mean different things, such as one file's times and another's channels."""
        if plan.guesses_axes:
            return
        self._kept_names = self._kept_names or plan.kept_names
        if plan.kept_names != self._kept_names:
            raise InputError(
                f"its kept axes are {plan.kept_names}, and those of the inputs before it {self._kept_names}. "
                "Reduce the axes that differ too, or give all the inputs the same names with --axes."
            )

    def finish(self, job: Job, share: Share, notes: Notes) -> None:
        """Write or print the result. Its axes and their calibration are the first input's."""
        assert self._whole is not None
        plan, total = self._whole.plan, self._whole.partial
        if total.masked_type:  # which may have come with a later input
            upright = replace(plan.upright, dtype=total.formulas.sample)
            reduction = replace(plan.reduction, nodata=total.numbers["nodata"])
            plan = replace(plan, upright=upright, reduction=reduction, masked_type=total.masked_type)
        finished = total.finish()
        if self._whole.extension is None:
            notes.print_values(printed_values({op: [samples] for op, samples in finished.items()}, plan, notes.warn))
            return
        target = BY_EXTENSION[self._whole.extension]
        finished = {op: plan.unmarked(op, each, target) for op, each in without_overflow(finished, notes.warn).items()}
        results = [Result(op, plan.result(op, target, notes.warn), [finished[op]]) for op in plan.reduction.ops]
        write_results(results, target_of(job, target), share, notes)


def _closed(_shrink: int) -> Samples:
    raise ValueError("the file is closed")
