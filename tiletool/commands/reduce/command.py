"""Reducing files: each to a file or to lines of JSON, or all of them to one result."""

import contextlib
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

from tiletool.batch.command import Command
from tiletool.batch.jobs import Job
from tiletool.batch.outputs import Item, Output
from tiletool.batch.writing import FileSink
from tiletool.commands.inputs import for_each_tensor
from tiletool.commands.reduce.plan import ReduceOptions, Statistics, plan_reducing, with_values_as_asked
from tiletool.commands.reduce.printing import PrintSink
from tiletool.commands.reduce.totals import RunningTotal, TotalSink
from tiletool.commands.stacks import Stack, opened_input
from tiletool.errors import InputError, MetadataLoss, ignoring
from tiletool.formats.opening import Opened, blaming_tensor
from tiletool.formats.registry import GGUF, SAFETENSORS
from tiletool.ops.reduce.operation import Reducing
from tiletool.ops.reduce.reduction import ResultKey
from tiletool.runtime.execution import Execution
from tiletool.tensor.sample_types import is_float
from tiletool.tensor.tensor import Tensor


@dataclass(frozen=True)
class Reduce(Command):
    options: ReduceOptions
    prints = True

    def total(self) -> RunningTotal | None:
        return RunningTotal() if self.options.is_across else None

    def opened(self, job: Job, execution: Execution) -> AbstractContextManager[Opened]:
        return opened_input(job, self.options.inputs, execution.memory)

    def output(self, file: Opened, job: Job, execution: Execution) -> Output:
        options, target = self.options, job.target_for(file.format) if job.output else None
        if isinstance(file, Stack) and options.color and (file.axis, options.color) != ("c", "rgb"):
            # Each member is converted on its own, so that they may differ in colour.
            file = file.converted(lambda member, origin: with_values_as_asked(member, origin, self.options)[0])
            options = replace(options, color=None)

        def planned(name: str | None, source: Tensor) -> tuple[str | None, Reducing, Statistics]:
            stored = source.description
            if target and name in file.labels and (others := [op for op in options.ops if op not in ("min", "max")]):
                raise InputError(f"it holds the image's labels, and their {others[0]} would be none. Use max.")
            is_narrow = is_float(stored.dtype) and stored.dtype.itemsize == 2 and bool(stored.shape)
            if options.is_across and is_narrow and file.format in (GGUF, SAFETENSORS):  # whose types are mixed
                from tiletool.ops.decode.operation import widen

                source = widen(source)
            return name, *plan_reducing(source, (file.format, target), options, execution)

        with contextlib.nullcontext() if target and not target.holds_bare_arrays else ignoring(MetadataLoss):
            plans, items = for_each_tensor(file, planned), []
        own = None if options.is_across else target
        for name, reducing, statistics in plans:
            keys = [self._key(name, key, len(plans)) if target else key for key in statistics.types]
            with blaming_tensor(name):
                results = reducing.results(statistics.descriptions(own), partial(statistics.narrowed, own))
            items.append(Item(name, statistics.source.shape, dict(zip(keys, results, strict=True))))
        if options.is_across:
            return Output(items, TotalSink([plan[1:] for plan in plans], job))
        return Output(items, FileSink(job, file.format) if target else PrintSink(statistics))

    def _key(self, name: str | None, op: ResultKey, tensors: int) -> str:
        """A result's name in an .npz."""
        if name is None or (tensors == 1 and len(self.options.ops) > 1):
            return str(op)
        return name if len(self.options.ops) == 1 else f"{name}/{op}"
