"""Reducing files: each to a file or to lines of JSON, or all of them to one result."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from tiletool.batch.folding import memory_for, partial_for, runs_for
from tiletool.batch.inputs import check_has_tensors, for_each_tensor, told_to
from tiletool.batch.jobs import Job
from tiletool.batch.meaning import Meaning, aspects_of
from tiletool.batch.operation import Facts, Language, Notes, Operation
from tiletool.batch.packed import packed_of, widened
from tiletool.batch.printing import check_printable, printed_values
from tiletool.batch.progress import Progress
from tiletool.batch.reduce_plan import ReduceOptions, Reducing, plan_reducing
from tiletool.batch.running import Share
from tiletool.batch.totals import Part, RunningTotal
from tiletool.batch.writing import Result, check_holds, target_of, write_results
from tiletool.formats.description import Description, Runs, Source, Warn, is_about_metadata
from tiletool.formats.opening import blaming_tensor, opened
from tiletool.formats.registry import GGUF, SAFETENSORS, Format
from tiletool.ops.execution import Execution
from tiletool.ops.reduce import emit_reduction, explain_reduction
from tiletool.ops.reduction import Op, ResultKey


@dataclass(frozen=True)
class Reduce(Operation):
    options: ReduceOptions

    @property
    def prints(self) -> bool:
        return True

    @property
    def divides(self) -> bool:
        return True

    def total(self) -> RunningTotal | None:
        return RunningTotal() if self.options.is_across else None

    def work(self, job: Job, share: Share, notes: Notes) -> Part | None:
        with (
            self._planned(job, share.execution, notes) as (plans, target),
            share.budget.reserved(memory_for(plans, share)),
        ):
            progress = Progress(sum(plan.upright.nbytes for plan in plans), notes.advance)
            if self.options.is_across:
                return _part(plans, target, share, progress)
            if target is None:
                _print(plans, share, notes, progress)
            else:
                results = self._results(plans, target, share, notes.warn, progress)
                write_results(results, target_of(job, target), share, notes)
        return None

    def preview(self, job: Job, execution: Execution, notes: Notes) -> None:
        with self._planned(job, execution, notes) as (plans, target):
            if target is not None:
                for plan in plans:
                    self._described(plan, target, notes.warn)

    def plans(self, job: Job, execution: Execution, language: Language | None, warn: Warn) -> Iterator[str]:
        with planned(job, self.options, warn) as (plans, _):
            for plan in plans:
                stored, reduction = plan.upright, plan.in_stored_order
                shape = plan.stream.in_stored_order(stored.shape) if plan.stream else stored.shape
                packed = packed_of(plan.source)
                if language:
                    yield emit_reduction(shape, stored.dtype, reduction, execution, language, packed)
                    continue
                name = "" if plan.name is None else f"{plan.name}: "
                sizes = f"{name}{stored.axes} {stored.shape}, to {plan.shape} by {', '.join(self.options.ops)}"
                yield f"{sizes}\n{explain_reduction(shape, stored.dtype, reduction, execution, packed)}"

    @contextlib.contextmanager
    def _planned(self, job: Job, execution: Execution, notes: Notes) -> Iterator[tuple[list[Reducing], Format | None]]:
        """A tensor that has a line of its own also fails on its own."""
        fail = None if job.output or self.options.is_across else notes.fail
        with planned(job, self.options, notes.warn, fail, not job.output) as (plans, target):
            if target is not None and not self.options.is_across:
                check_holds(plans[0].origin, target, len(plans))
            for plan in plans if notes.wants_facts else ():
                notes.describe(Facts(plan.name, plan.upright.shape, plan.shape), execution.one_pass_device)
            yield plans, target

    def _results(
        self, plans: list[Reducing], target: Format, share: Share, warn: Warn, progress: Progress
    ) -> list[Result]:
        """Nothing is read until a result's runs are. Then one pass serves all of its tensor's ops."""
        results = []
        for plan in plans:
            computed = functools.cache(functools.partial(runs_for, plan, share, progress, warn))
            for op, description in self._described(plan, target, warn).items():
                runs = map(functools.partial(plan.unmarked, op, target=target), _taken(computed, op))
                results.append(Result(_key(plan.name, op, len(plans), self.options), description, runs))
        return results

    def _described(self, plan: Reducing, target: Format, warn: Warn) -> dict[Op, Description]:
        with blaming_tensor(plan.name):
            return {op: plan.result(op, target, warn) for op in self.options.ops}


@contextlib.contextmanager
def planned(
    job: Job,
    options: ReduceOptions,
    warn: Warn,
    fail: Warn | None = None,
    is_printed: bool = False,
) -> Iterator[tuple[list[Reducing], Format | None]]:
    """Each tensor's plan, and the format to write, if any. With `fail`, a bad tensor is told to it and left out."""
    notes: list[str] = []
    with opened(job.input, options.inputs.tensors, notes.append, job.sidecars) as file:
        target = job.target_for(file.format) if job.output else None

        def plan(name: str | None, source: Source) -> Reducing:
            packed_of(source)  # refuses an unsupported scheme before any work
            if options.is_across and file.format in (GGUF, SAFETENSORS):  # whose tensors are of mixed types
                source = widened(source)
            reducing = plan_reducing(name, source, (file.format, target), options, warn)
            if is_printed:
                check_printable(reducing.shape)
            return reducing

        check_has_tensors(file)
        yield list(for_each_tensor(file, options.inputs, plan, notes.append, fail)), target
    for note in notes:
        if not is_about_metadata(note) or (target and not target.holds_bare_arrays):
            warn(note)


def _print(plans: list[Reducing], share: Share, notes: Notes, progress: Progress) -> None:
    for plan in plans:
        with told_to(notes.fail):
            values = printed_values(runs_for(plan, share, progress, None), plan, notes.warn)
            notes.print_values(values if plan.name is None else {"tensor": plan.name} | values)


def _part(plans: list[Reducing], target: Format | None, share: Share, progress: Progress) -> Part:
    total, meaning = None, Meaning()
    for plan in plans:
        with blaming_tensor(plan.name):
            meaning.agree(aspects_of(plan.upright, plan.kept_names))
            partial = replace(partial_for(plan, share, progress), masked_type=plan.masked_type)
            total = partial if total is None else total.merged(partial)
    assert total is not None
    return Part.of(plans[0], target, total)


def _taken(computed: Callable[[], dict[ResultKey, Runs]], op: Op) -> Runs:
    yield from computed().pop(op)  # popped, to be freed once it is written


def _key(name: str | None, op: Op, tensors: int, options: ReduceOptions) -> str:
    """A result's name in an .npz."""
    if name is None or (tensors == 1 and len(options.ops) > 1):
        return op
    return name if len(options.ops) == 1 else f"{name}/{op}"
