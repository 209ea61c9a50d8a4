"""Resampling a file, or a stack of them, to one size and format or to several."""

import itertools
import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

from tiletool.batch.command import Command
from tiletool.batch.jobs import Destination, Job, is_writable
from tiletool.batch.naming import Template
from tiletool.batch.outputs import Item, Output
from tiletool.batch.writing import FileSink, check_holds
from tiletool.commands.inputs import can_be_read_again, for_each_tensor
from tiletool.commands.resample.plan import ResampleOptions, ResamplePlan, plan_resampling
from tiletool.commands.resample.sizing import leaves_alone
from tiletool.commands.resample.transposing import check_order_is_kept, in_order, order_of, transposed
from tiletool.commands.stacks import Stack, opened_input
from tiletool.errors import InputError, MetadataLoss, UsageError, ignoring, warn
from tiletool.formats import conversion
from tiletool.formats.encoding import Encoding
from tiletool.formats.opening import Opened
from tiletool.formats.registry import BY_EXTENSION, Format, extension_of
from tiletool.ops.convert import masking
from tiletool.runtime.execution import Execution
from tiletool.tensor.description import Description, Storage
from tiletool.tensor.orientation import ORIENTATIONS, Orientation
from tiletool.tensor.sample_types import BOOL
from tiletool.tensor.tensor import Tensor


@dataclass(frozen=True)
class Resample(Command):
    options: ResampleOptions
    extensions: Sequence[str | None] = (None,)
    template: Template | None = None

    def jobs_of(self, job: Job, destination: Destination, is_alone: bool) -> Iterable[Job]:
        if self.template is None:
            return [job]
        variants = list(itertools.product(self.options.sizes, self.extensions))
        family = destination.key_of(job) if len(variants) > 1 else ""
        jobs = [job._replace(family=family, variant=size, extension=ext or job.extension) for size, ext in variants]
        # Sizes that a small picture caps alike give one file twice.
        named = (self._named(each, self.template, destination.extension is None) for each in jobs)
        return {(each.output, each.extension, size): each for each, size in named}.values()

    def opened(self, job: Job, execution: Execution) -> AbstractContextManager[Opened]:
        return opened_input(job, self.options.inputs, execution.memory // 4)

    def output(self, file: Opened, job: Job, execution: Execution) -> Output:
        options = self.options._replace(sizing=self.options.sizes[job.variant]) if job.variant else self.options
        if job.stacked and not (job.output or job.extension):  # a plan alone, which its members' format must not refuse
            job = job._replace(extension="tif")
        extension = job.extension_for(file.format)
        if (
            isinstance(file, Stack)
            and leaves_alone(options.sizing, file.axis)
            and not (file.axis == "c" and (options.color in ("rgb", "rgba") or options.normalization))
        ):
            return _stacked(file, job, options, execution)

        def planned(name: str | None, source: Tensor) -> tuple[Item, ResamplePlan]:
            own = options.for_labels() if name in file.labels else options
            plan = plan_resampling(source, file.format, extension, own, execution)
            if plan.order is not None:
                check_order_is_kept(plan.result.axes, job)
            stored, orientation = source.description, source.orientation or Orientation()

            def mapping() -> tuple[object, ...]:
                number = next(number for number, each in ORIENTATIONS.items() if each == orientation)
                return *plan.geometry.mapping(stored.shape, stored.axes, orientation.reversed_axes), number

            return Item(name, stored.shape, _results(name, source, plan), mapping), plan

        if job.output:  # before any tensor is found not to fit, since choosing one may be all that is needed
            check_holds(file.format, job.target_for(file.format), len(file.tensors))
        items, plans = zip(*for_each_tensor(file, planned), strict=True)
        if file.labels:
            from tiletool.commands.labels import check_labels_follow

            pairs = ((plan.resampling.source.description, plan.result) for plan in plans)
            cropped = "".join(axis for axis, side in zip("xy", options.framing.crop, strict=True) if side)
            check_labels_follow(file, dict(zip(file.tensors, pairs, strict=True)), cropped)
        if len(plans) > 1 and any(plan.has_mask for plan in plans):
            raise InputError("a mask is kept only with a file's one picture. Choose that with --tensor.")
        return Output(items, FileSink(job, file.format, plans[0].encoding), any(plan.loses_location for plan in plans))

    def _named(self, job: Job, template: Template, may_choose_format: bool) -> tuple[Job, object]:
        """With its size: the true one, if the name needs that."""
        folder, name = os.path.split(job.output)
        old = extension_of(name)
        stem, ext = (name[: -len(old) - 1], name[-len(old) :]) if old else (name, "")
        values: dict[str, object] = {"stem": stem, "ext": job.extension or ext, "size": job.variant}
        size: object = job.variant
        if template.fields & {"width", "height"}:
            if os.path.exists(job.input) and not can_be_read_again(job.input):
                raise InputError("--name needs its size first, and a pipe is read only once. Use {size}.")
            with ignoring(), self.opened(job, execution := Execution()) as file:
                result = self.output(file, job, execution).items[0].description
            values |= {"width": result.length("x"), "height": result.length("y")}
            size = result.shape
        name = template.filled(**values)
        if (new := extension_of(name)) not in ("", own := job.extension or old):
            if not is_writable(new) or not (may_choose_format or BY_EXTENSION[new] is BY_EXTENSION[own]):
                raise UsageError(f"--name gives {name}, which would not hold .{new}. End it with .{{ext}}.")
            job = job._replace(extension=new)
        return job._replace(output=os.path.join(folder, name)), size


def _results(name: str | None, source: Tensor, plan: ResamplePlan) -> dict[str | None, Tensor]:
    if not plan.has_mask:
        result = in_order(plan.resampling.results([plan.result])[0], plan.order, plan.result)
        return {name: result} if plan.gain_map is None else {name: result, "gain map": plan.gain_map}
    if plan.order is not None:
        raise InputError("a mask of missing samples cannot be transposed. Use --dtype float32, in which they are NaN.")
    from tiletool.tensor.selection import select

    whole, split = plan.result, partial(masking.split, stored=source.description.dtype, dtype=plan.result.dtype)
    samples, valid = plan.resampling.results([whole, Description(whole.shape, BOOL, whole.axes)], split)
    shared = Description(whole.shape[:2], BOOL, "yx", storage=Storage(compression="lossless", is_mask=True))
    return {name: samples, "mask": replace(select(valid, {2: 0}), description=shared)}


def _stacked(stack: Stack, job: Job, options: ResampleOptions, execution: Execution) -> Output:
    """Each member is resampled on its own, so only the results need agree."""
    from tiletool.commands.resample.ranges import aspects_of_range
    from tiletool.ops.stack.operation import stack_results
    from tiletool.tensor.meaning import Meaning

    meaning = Meaning()

    def resampled(source: Tensor, origin: Format) -> Tensor:
        if (plan := plan_resampling(source, origin, extension, options._replace(order=None), own)).has_mask:
            raise InputError(
                "a stack has no place for the mask of missing samples. Use --dtype float32, in which they are NaN."
            )
        if not origin.holds_bare_arrays:
            meaning.agree(aspects_of_range(plan, options))
        if plan.gain_map is not None:
            warn("not kept: the HDR gain map.", MetadataLoss)
        if not first:
            first.append((source.description.shape, plan.encoding))
        return plan.resampling.results([plan.result])[0]

    target, first = job.target_for(stack.format), list[tuple[tuple[int, ...], Encoding]]()
    extension, members = job.extension_for(stack.format) or target.extensions[0], stack.members(resampled)
    own = replace(execution, jobs=max(1, execution.jobs // len(members)))
    result = stack_results(members, stack.axis, execution)
    [(shape, encoding)], description = first, result.description
    if (order := order_of(options.order, description.axes)) is not None:
        description = transposed(description, order, target)
        check_order_is_kept(description.axes, job)
    result = in_order(result, order, conversion.storable(description, target))
    shape = (*shape, len(members)) if stack.axis == "c" else (len(members), *shape)
    return Output([Item(None, shape, {None: result})], FileSink(job, stack.format, encoding))
