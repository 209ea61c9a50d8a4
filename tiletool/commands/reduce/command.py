"""Reducing files: each to a file or to lines of JSON, or all of them to one result."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tiletool.batch.command import Command
from tiletool.batch.jobs import Job
from tiletool.batch.outputs import Item, Output, Sink
from tiletool.batch.writing import FileSink
from tiletool.commands.inputs import for_each_tensor
from tiletool.commands.reduce.plan import ReduceOptions, Reductions, plan_reducing, with_members_converted
from tiletool.commands.reduce.printing import PrintSink
from tiletool.commands.reduce.totals import RunningTotal, TotalSink
from tiletool.commands.stacks import opened_input
from tiletool.errors import InputError, MetadataLoss, ignoring
from tiletool.formats.opening import Opened, blaming_tensor
from tiletool.formats.registry import GGUF, SAFETENSORS, TIFF, Format
from tiletool.ops.reduce.reduction import HISTOGRAM, UNIQUE, ResultKey, keys_of
from tiletool.runtime.execution import Execution
from tiletool.tensor.sample_types import is_float
from tiletool.tensor.tensor import Tensor

if TYPE_CHECKING:
    from tiletool.commands.reduce.surveys import Inquiry

_WHOLE_NUMBERS = ("count", "count_nonzero", "argmin", "argmax", "any", "all")
_FOR_LABELS = ("min", "max", "count", HISTOGRAM, UNIQUE)


@dataclass(frozen=True)
class Reduce(Command):
    options: ReduceOptions
    inquiry: "Inquiry | None" = None  # all that a later pass of --across asks
    prints = True

    def total(self) -> RunningTotal | None:
        return (
            RunningTotal(self.options, lambda inquiry: replace(self, inquiry=inquiry))
            if self.options.is_across
            else None
        )

    def inputs_of(self, job: Job) -> Sequence[str]:
        if self.options.minus is None:
            return job.files
        from tiletool.commands.reduce.partners import partner_of

        return *job.files, *partner_of(job, self.options.minus).files

    @contextlib.contextmanager
    def opened(self, job: Job, execution: Execution) -> Iterator[Opened]:
        options = self.options
        with opened_input(job, options.inputs, execution.memory) as file:
            if options.minus is None:
                yield file
                return
            from tiletool.commands.reduce.partners import partner_of, subtracted

            with subtracted(file, partner_of(job, options.minus), options) as differences:
                yield differences

    def output(self, file: Opened, job: Job, execution: Execution) -> Output:
        options, target = self.options, job.target_for(file.format) if job.output else None
        if options.unscales and target is TIFF and options.ops[0] not in _WHOLE_NUMBERS:  # ImageJ opens no float64
            options = replace(options, dtype=options.dtype or "float32")
        file, options = (file, options.once_converted()) if options.minus else with_members_converted(file, options)

        def planned(name: str | None, source: Tensor) -> tuple[str | None, Reductions]:
            stored = source.description
            if target and name in file.labels and (others := [op for op in options.ops if op not in _FOR_LABELS]):
                raise InputError(f"it holds the image's labels, and their {others[0]} would be none. Use max.")
            is_narrow = is_float(stored.dtype) and stored.dtype.itemsize == 2 and bool(stored.shape)
            if options.is_across and is_narrow and file.format in (GGUF, SAFETENSORS):  # whose types are mixed
                from tiletool.ops.decode.operation import widen

                source = widen(source)
            return name, plan_reducing(source, (file.format, target), options, execution, len(file.tensors) == 1)

        with contextlib.nullcontext() if target and not target.holds_bare_arrays else ignoring(MetadataLoss):
            plans, items = dict(for_each_tensor(file, planned)), []
        for name, plan in plans.items():
            with blaming_tensor(name):
                results = plan.results(None if options.is_across else target)
            named = {self._key(name, key, len(plans)) if target else key: each for key, each in results.items()}
            items.append(Item(name, plan.statistics.source.shape, named))
        if target and file.labels:
            from tiletool.commands.labels import check_labels_follow

            check_labels_follow(
                file, {item.name: (plans[item.name].statistics.source, item.description) for item in items}
            )
        return Output(items, self._sink(list(plans.values()), job, file.format))

    def _sink(self, plans: list[Reductions], job: Job, origin: Format) -> Sink:
        if self.inquiry is not None:
            return self.inquiry.sink(plans)
        if self.options.is_across:
            return TotalSink(plans, job)
        sink = FileSink(job, origin) if job.output else PrintSink(plans[0].statistics)
        if UNIQUE not in self.options.ops:
            return sink
        from tiletool.commands.reduce.surveys import UniqueSink

        return UniqueSink(sink)

    def _key(self, name: str | None, op: ResultKey, tensors: int) -> str:
        """A result's name in an .npz."""
        has_several = len(keys_of(self.options.ops)) > 1
        if name is None or (tensors == 1 and has_several):
            return str(op)
        return f"{name}/{op}" if has_several else name
