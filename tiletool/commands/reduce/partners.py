"""`--minus`: finding each tensor's partner, and their difference."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from tiletool.batch.discovery import Discovery, Sources, is_one_input
from tiletool.batch.jobs import Job
from tiletool.batch.outcomes import cause_of
from tiletool.commands.physical import as_numbers, in_physical_values, with_nan
from tiletool.commands.reduce.plan import ReduceOptions, with_members_converted, with_values_as_asked
from tiletool.commands.stacks import opened_input
from tiletool.errors import InputError, blaming
from tiletool.formats.opening import Opened
from tiletool.ops.convert import physical
from tiletool.ops.decode.subtraction import packed_difference
from tiletool.tensor import calibration
from tiletool.tensor.meaning import aspects_of
from tiletool.tensor.pointwise import converted
from tiletool.tensor.sample_types import FLOAT32, is_float
from tiletool.tensor.tensor import Tensor


def partner_of(job: Job, other: str) -> Job:
    """In a folder, it has the input's place."""
    if not _is_searched(other):
        return _input_at(other)
    if job.stacked:
        return Job(other, stacked=tuple(partner_of(member, other) for member in job.stacked))
    path = os.path.join(other, job.place)
    # A model's or a store's place has gained an extension.
    return _input_at(os.path.splitext(path)[0] if os.path.isdir(job.input) and not os.path.exists(path) else path)


@cache
def _is_searched(path: str) -> bool:
    return os.path.isdir(path) and not is_one_input(path)


def _input_at(path: str) -> Job:
    return (
        next(iter(Discovery(Sources((path,)), None).jobs)) if os.path.isfile(path) or is_one_input(path) else Job(path)
    )


@contextlib.contextmanager
def subtracted(file: Opened, partner: Job, options: ReduceOptions) -> Iterator[Opened]:
    """Each of the file's tensors less its partner, with NaN as the nodata if either has missing samples."""
    with contextlib.ExitStack() as held:
        with blaming(f"its partner {partner.input}"):
            try:
                others = held.enter_context(opened_input(partner, options.inputs._replace(tensors=()), 0))
            except OSError as error:
                raise InputError(cause_of(error)) from None

        (file, our_options), (others, their_options) = (
            with_members_converted(each, options) for each in (file, others)
        )

        def difference(name: str | None) -> Tensor:
            ours = with_values_as_asked(file.tensors[name](), file.format, our_options)
            with blaming(f"its partner {partner.input}"):
                if name is None or None in others.tensors:
                    theirs = others.sole_tensor("Give a file of one.")[1]
                elif name in others.tensors:
                    theirs = others.tensors[name]()
                else:
                    raise InputError("it has no tensor of this name.")
                return _difference(ours, with_values_as_asked(theirs, others.format, their_options))

        yield Opened(
            file.format,
            {name: partial(difference, name) for name in file.tensors},
            stacked=file.stacked,
            labels=file.labels,
        )


def _difference(*sides: tuple[Tensor, float | None]) -> Tensor:
    ours, theirs = (tensor.description for tensor, _ in sides)
    if ours.shape != theirs.shape:
        raise InputError(f"it has the shape {theirs.shape}, not {ours.shape}.")
    if calibration.value_terms(ours) != calibration.value_terms(theirs):
        raise InputError("it has another scale or offset. Give --unscale.")
    aspects = [aspects_of(each, each.axes) for each in (ours, theirs)]
    for subject, own in aspects[0].items() if ours.axes == theirs.axes else ():
        if subject != "alpha" and not own.matches(other := aspects[1].get(subject, own)):
            raise InputError(f"it differs in its {subject}: {other.shown}, not {own.shown}. {other.way_out}.")
    has_missing = any(tensor.mask or nodata is not None for tensor, nodata in sides)
    left, right = (_with_missing_as_nan(*each) if has_missing else each[0] for each in sides)
    dtype = physical.difference_type(left.description.dtype, right.description.dtype)
    result = as_numbers(ours._replace(metadata=calibration.with_new_values(ours.metadata)), dtype)
    if (
        dtype == FLOAT32
        and all(is_float(each.dtype) for each in (ours, theirs))
        and (left.scheme or right.scheme or not left.is_whole)
    ):
        return with_nan(replace(packed_difference(left, right), description=result), has_missing)
    right = right.redescribed(axes=ours.axes)
    return with_nan(converted(left, result, physical.difference, right), has_missing)


def _with_missing_as_nan(tensor: Tensor, nodata: float | None) -> Tensor:
    stored = tensor.description
    dtype = physical.difference_type(stored.dtype, FLOAT32)
    plain = replace(tensor, description=stored.with_metadata(gdal=(), imagej={}))
    return in_physical_values(plain, nodata, dtype)
