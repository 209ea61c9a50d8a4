"""Decoding one file, or one of its tensors, a piece at a time."""

import contextlib
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tiletool.batch.decode_plan import Decoding, RawOptions, plan_decoding, with_terms_open
from tiletool.batch.inputs import check_has_tensors
from tiletool.batch.jobs import Destination, Job
from tiletool.batch.operation import Facts, Language, Notes, Operation
from tiletool.batch.progress import Progress
from tiletool.batch.running import Share
from tiletool.batch.writing import Result, check_holds, target_of, write_results
from tiletool.errors import InputError
from tiletool.formats import conversion
from tiletool.formats.description import Description, Metadata, Samples, Warn
from tiletool.formats.npy import default_axes
from tiletool.formats.opening import blaming_tensor, opened
from tiletool.formats.registry import BY_EXTENSION, GGUF, NPY, SAFETENSORS, Format
from tiletool.ops.decode import emit_decoding, explain_decoding
from tiletool.ops.decoding.packed import Packed
from tiletool.ops.decoding.schemes import FloatName
from tiletool.ops.execution import Execution
from tiletool.ops.sample_types import named_type

# A tensor's name is the file's own text, and must not lead out of the output folder or hide in it.
_ESCAPES = str.maketrans({character: f"%{ord(character):02X}" for character in "%/\\\0"})


class _Tensor(NamedTuple):
    name: str | None
    plan: Decoding
    stored: Description
    result: Description


@dataclass(frozen=True)
class Decode(Operation):
    tensors: tuple[str, ...]  # patterns of names
    dtype: FloatName
    raw: RawOptions | None

    def jobs_of(self, job: Job, destination: Destination, is_alone: bool) -> Iterable[Job]:
        """In a folder each named tensor gets a file. Those of one of several inputs go in a folder of its name."""
        extension = destination.extension or NPY.extensions[0]
        if destination.kind != "folder" or BY_EXTENSION[extension].has_names:
            return [job]
        with opened(job.input, self.tensors, lambda _: None) as file:
            if not file.format.has_names:
                return [job]
            check_has_tensors(file)
        folder = destination.prefix if is_alone else os.path.splitext(job.output)[0] + os.sep
        return [
            job._replace(output=f"{folder}{_file_name(name)}.{extension}", extension=extension, tensor=name)
            for name in file.tensors
        ]

    def extra_inputs(self, job: Job) -> Sequence[str]:
        return list(self.raw.files.values()) if self.raw else []

    def work(self, job: Job, share: Share, notes: Notes) -> None:
        with self.planned(job, notes.warn) as (tensors, target):
            self._describe(tensors, share.execution, notes)
            total = sum(tensor.result.nbytes for tensor in tensors)
            progress = Progress(total, notes.advance)
            results = (Result(each.name, each.result, _runs(each, share, progress, notes.warn)) for each in tensors)
            with share.budget.reserved(min(share.memory, 4 * total)):
                write_results(results, target_of(job, target), share, notes)

    def preview(self, job: Job, execution: Execution, notes: Notes) -> None:
        with self.planned(job, notes.warn) as (tensors, _):
            self._describe(tensors, execution, notes)

    def plans(self, job: Job, execution: Execution, language: Language | None, warn: Warn) -> Iterator[str]:
        with self.planned(job._replace(extension="safetensors"), warn) as (tensors, _):
            for name, (packed, is_transposed, shape, dtype), _, _ in tensors:
                heading = f"{'' if name is None else f'{name}: '}{shape} to {dtype}"
                if not isinstance(packed, Packed) or not math.prod(shape):
                    yield "" if language else f"{heading}\nNo kernel runs: the values are copied as they are."
                elif language:
                    yield emit_decoding(packed, is_transposed, dtype, execution, language)
                else:
                    yield f"{heading}\n{explain_decoding(packed, is_transposed, dtype, execution)}"

    @contextlib.contextmanager
    def planned(self, job: Job, warn: Warn) -> Iterator[tuple[list[_Tensor], Format]]:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(opened(job.input, self.tensors if job.tensor is None else [job.tensor], warn))
            check_has_tensors(file)
            names = list(file.tensors) if job.tensor is None else [job.tensor]
            check_holds(file.format, target := job.target_for(file.format), len(names))
            if file.format is GGUF and target is SAFETENSORS and len(names) > 1:
                warn("the tensors keep GGUF's names and order of rows, so transformers cannot load the result.")
            raw, tensors = self.raw and with_terms_open(self.raw, stack), []
            for name in names:
                with _offering_a_folder(len(names) > 1 and file.format.has_names and not raw), blaming_tensor(name):
                    source = file.tensors[name]()
                    plan = plan_decoding(name, source, named_type(self.dtype), raw)
                    if source.description.metadata != Metadata():
                        warn("not kept: the metadata of the packed values.")
                    result = conversion.storable(
                        Description(plan.shape, plan.dtype, default_axes(plan.shape)), target, warn
                    )
                tensors.append(_Tensor(name, plan, source.description, result))
            yield tensors, target

    @staticmethod
    def _describe(tensors: Sequence[_Tensor], execution: Execution, notes: Notes) -> None:
        for tensor in tensors if notes.wants_facts else ():
            notes.describe(Facts(tensor.name, tensor.stored.shape, tensor.result.shape), execution.one_pass_device)


@contextlib.contextmanager
def _offering_a_folder(has_others: bool) -> Iterator[None]:
    """In a folder each tensor fails alone, which is the short way to all of a model's others."""
    try:
        yield
    except InputError as error:
        if has_others:
            raise InputError(f"{error} `-o FOLDER/ --format npy` writes all that can be decoded.") from None
        raise


def _file_name(tensor: str | None) -> str:
    name = (tensor or "").translate(_ESCAPES)
    return f"%2E{name[1:]}" if name.startswith(".") else name or "%"


def _runs(tensor: _Tensor, share: Share, progress: Progress, warn: Warn) -> Iterator[Samples]:
    def warn_by_name(message: str) -> None:
        warn(message if tensor.name is None else f"tensor {tensor.name}: {message}")

    with blaming_tensor(tensor.name):
        for run in tensor.plan.runs(share.execution, warn_by_name):
            progress.add(run.nbytes)
            yield run
