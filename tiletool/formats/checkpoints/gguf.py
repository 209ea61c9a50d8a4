"""GGUF, llama.cpp's format, in one file or split over several."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import BinaryIO

import numpy as np

from tiletool.errors import InputError, blaming
from tiletool.formats.checkpoints.files import File, FileReader
from tiletool.formats.checkpoints.gguf_header import PLAIN_TYPES, GgufEntry, read_header
from tiletool.formats.checkpoints.sets import files_of_split
from tiletool.formats.checkpoints.sources import Openers, refused, source_of
from tiletool.ops.decode import ggml
from tiletool.ops.decode.packed import Packed, Part
from tiletool.ops.decode.position import WHOLE
from tiletool.tensor.sample_types import is_float, named_type
from tiletool.tensor.tensor import Tensor

_NVFP4 = 40


def read_named(file: BinaryIO) -> Openers:
    return _readers_of(_files_of_set(File.behind(file)))


def _files_of_set(named: File) -> tuple[File, ...]:
    paths = files_of_split(named.path) if named.path else []
    if named.path not in paths:
        return (named,)
    files = []
    for path in paths:
        if (file := File.at(path)) is None:
            raise InputError(f"{path.name}, a part of this model, is missing. Put all the parts in one folder.")
        files.append(file)
    return tuple(files)


@lru_cache(maxsize=4)  # A file may be opened once for each of its tensors.
def _readers_of(files: tuple[File, ...]) -> Openers:
    tensors: dict[str, GgufEntry] = {}
    for number, file in enumerate(files):
        for name, entry in _tensors_of_part(file, number, len(files)).items():
            if name in tensors:
                raise InputError(f"tensor {name} is in both {tensors[name].file.name} and {file.name}.")
            tensors[name] = entry
    scales = {name: scale for name in tensors if (scale := _scale_of(name, tensors))}
    hidden = set(scales.values())
    return {name: partial(_source, tensors, name, scales.get(name)) for name in tensors if name not in hidden}


def _tensors_of_part(file: File, number: int, count: int) -> dict[str, GgufEntry]:
    if count == 1:
        header = read_header(file)
        if header.split_count > 1:
            raise InputError(
                f"this is one of {header.split_count:,} parts of a model, and the others are found by name. "
                f"Give it as a file named like model-00001-of-{header.split_count:05}.gguf, beside them."
            )
        return header.tensors
    with blaming(file.name):
        header = read_header(file)
        if header.split_number is not None and (header.split_number, header.split_count) != (number, count):
            raise InputError(f"its header says that it is part {header.split_number + 1} of {header.split_count}.")
    return header.tensors


def _scale_of(name: str, tensors: Mapping[str, GgufEntry]) -> str | None:
    """The name of the tensor that holds an NVFP4 weight's second level of scales."""
    if tensors[name].type_id != _NVFP4 or not name.endswith(".weight"):
        return None
    scale = name.removesuffix("weight") + "scale"
    return scale if scale in tensors else None


def _source(tensors: Mapping[str, GgufEntry], name: str, scale: str | None) -> Tensor:
    file, type_id, shape, start = entry = tensors[name]
    if type_id in PLAIN_TYPES:
        return source_of(_plain(entry))
    block = ggml.BY_TYPE_ID.get(type_id)
    if block is None or block.describe is None:
        return refused(shape, block.name if block else f"GGUF type {type_id}")
    stored_shape = (*shape[:-1], shape[-1] // block.values * block.size)
    parts = {"codes": Part(name, FileReader(file, start, stored_shape, np.dtype(np.uint8)))}
    if scale is None:
        return source_of(Packed.of(shape, parts, ggml.blocks, block), block.name)
    scales, scale_block = _second_scales(scale, tensors[scale], shape)
    parts["scales"] = Part(scale, scales)
    return source_of(Packed.of(shape, parts, ggml.blocks, block, scale_block), block.name)


def _plain(entry: GgufEntry) -> FileReader:
    return FileReader(entry.file, entry.start, entry.shape, named_type(PLAIN_TYPES[entry.type_id][0]))


def _second_scales(name: str, entry: GgufEntry, shape: tuple[int, ...]) -> tuple[FileReader, tuple[int, ...]]:
    """The scales, and the block that shares one."""
    if entry.type_id not in PLAIN_TYPES or not is_float((scales := _plain(entry)).dtype):
        raise InputError(f"{name} is its scale, and does not hold plain floats.")
    count, experts = math.prod(entry.shape), shape[:-2]
    if count == 1:
        return scales, ()
    if count != math.prod(experts):
        raise InputError(f"{name} has {count:,} entries, and must have one, or one for each expert of {shape}.")
    return replace(scales, shape=(*experts, 1, 1)), (WHOLE, WHOLE)
