"""Decoding a file, one of its tensors, or a stack."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tiletool.batch.command import Command
from tiletool.batch.jobs import Destination, Job
from tiletool.batch.outputs import Item, Output
from tiletool.batch.writing import FileSink
from tiletool.commands.decode.plan import RawOptions, decoding_of, quantized, with_terms_open
from tiletool.commands.inputs import InputOptions, for_each_tensor
from tiletool.commands.stacks import Stack, opened_input
from tiletool.errors import MetadataLoss, ignoring, warn
from tiletool.formats import conversion
from tiletool.formats.metadata import descriptive
from tiletool.formats.opening import Opened, opened
from tiletool.formats.registry import BY_EXTENSION, GGUF, NPY, SAFETENSORS, Format
from tiletool.ops.decode.schemes import FloatName
from tiletool.runtime.execution import Execution
from tiletool.tensor.description import Description, Metadata, default_axes
from tiletool.tensor.sample_types import named_type
from tiletool.tensor.tensor import Tensor

# A tensor's name is the file's own text, and must not lead out of the output folder or hide in it.
_ESCAPES = str.maketrans({character: f"%{ord(character):02X}" for character in "%/\\\0"})
# In a folder each tensor fails alone, which is the short way to all of a model's others.
_IN_A_FOLDER = " `-o FOLDER/ --format npy` writes all that can be decoded."


@dataclass(frozen=True)
class Decode(Command):
    inputs: InputOptions
    dtype: FloatName
    raw: RawOptions | None

    def jobs_of(self, job: Job, destination: Destination, is_alone: bool) -> Iterable[Job]:
        """In a folder each named tensor gets a file. Those of one of several inputs go in a folder of its name."""
        extension = destination.extension or NPY.extensions[0]
        if destination.kind != "folder" or BY_EXTENSION[extension].has_names:
            return [job]
        with ignoring(), opened(job.input, self.inputs.tensors) as file:
            if not (file.format.has_names and file.tensors) or None in file.tensors:
                return [job]
        folder = destination.prefix if is_alone else os.path.splitext(job.output)[0] + os.sep
        return [
            job._replace(output=f"{folder}{_file_name(name)}.{extension}", extension=extension, tensor=name)
            for name in file.tensors
        ]

    def inputs_of(self, job: Job) -> Sequence[str]:
        return (*job.files, *(self.raw.files.values() if self.raw else ()))

    @contextlib.contextmanager
    def opened(self, job: Job, execution: Execution) -> Iterator[Opened]:
        with contextlib.ExitStack() as held:
            interpret = partial(quantized, raw=self.raw and with_terms_open(self.raw, held))
            yield held.enter_context(opened_input(job, self.inputs._replace(interpret=interpret), execution.memory))

    def output(self, file: Opened, job: Job, execution: Execution) -> Output:
        target = job.target_for(file.format) if job.output else SAFETENSORS

        def decoded(source: Tensor, origin: Format) -> Tensor:
            stored = source.description
            decoding = decoding_of(
                source, origin.has_names and None not in file.tensors, named_type(self.dtype), execution
            )
            result = Description(
                stored.shape, (decoding or stored).dtype, stored.axes if job.stacked else default_axes(stored.shape)
            )
            if self.raw and stored.metadata != Metadata():
                warn("not kept: the metadata of the packed values.", MetadataLoss)
            elif stored.metadata != Metadata():
                result = stored._replace(dtype=result.dtype, metadata=descriptive.stripped(stored.metadata))
            result = conversion.storable(result, target)
            return decoding.results([result])[0] if decoding else replace(source, description=result)

        def item(name: str | None, source: Tensor) -> Item:
            return Item(name, source.description.shape, {name: decoded(source, file.format)})

        if isinstance(file, Stack):
            from tiletool.ops.stack.operation import stack_results

            result = stack_results(file.members(decoded), file.axis, execution)
            return Output([Item(None, result.description.shape, {None: result})], FileSink(job, file.format))
        if file.format is GGUF and target is SAFETENSORS and len(file.tensors) > 1 and job.output:
            warn("the tensors keep GGUF's names and order of rows, so transformers cannot load the result.")
        way_out = _IN_A_FOLDER if file.format.has_names and not self.raw else ""
        return Output(for_each_tensor(file, item, way_out), FileSink(job, file.format))


def _file_name(tensor: str | None) -> str:
    name = (tensor or "").translate(_ESCAPES)
    return f"%2E{name[1:]}" if name.startswith(".") else name or "%"
