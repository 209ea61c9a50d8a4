"""GGUF, llama.cpp's format, in one file or split over several."""

import importlib
import math
from collections.abc import Mapping
from functools import cache, lru_cache, partial
from typing import Any, BinaryIO, NamedTuple

from tiletool.errors import InputError, blaming
from tiletool.formats.checkpoints.entry_types import FLOATS, TYPES
from tiletool.formats.checkpoints.extents import merged
from tiletool.formats.checkpoints.files import Entry, File
from tiletool.formats.checkpoints.gguf_header import read_header
from tiletool.formats.checkpoints.sets import files_of_split
from tiletool.formats.checkpoints.sources import Openers, refused, source_of
from tiletool.ops.decode import ggml
from tiletool.ops.decode.packed import Packed, Part
from tiletool.ops.decode.position import WHOLE
from tiletool.tensor.boxes import Box, Samples
from tiletool.tensor.sample_types import FLOAT32, DType
from tiletool.tensor.tensor import Tensor

_DECODED = {block.name: block for block in ggml.BY_TYPE_ID.values() if block.describe}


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
    tensors = merged(_tensors_of_part(file, number, len(files)) for number, file in enumerate(files))
    scales = {name: scale for name in tensors if (scale := _scale_of(name, tensors))}
    hidden = set(scales.values())
    return {name: partial(_source, tensors, name, scales.get(name)) for name in tensors if name not in hidden}


def _tensors_of_part(file: File, number: int, count: int) -> dict[str, Entry]:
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


def _scale_of(name: str, tensors: Mapping[str, Entry]) -> str | None:
    """The name of the tensor that holds an NVFP4 weight's second level of scales."""
    if tensors[name].type != "NVFP4" or not name.endswith(".weight"):
        return None
    scale = name.removesuffix("weight") + "scale"
    return scale if scale in tensors else None


def _source(tensors: Mapping[str, Entry], name: str, scale: str | None) -> Tensor:
    entry, shape = tensors[name], tensors[name].shape
    if entry.type in TYPES:
        return source_of(entry)
    if (block := _DECODED.get(entry.type)) is None:
        return refused(shape, entry.type)
    codes = Part(name, entry._replace(type="U8", shape=(*shape[:-1], shape[-1] // block.values * block.size)))
    if scale is None:
        parts = {"codes": codes} | ({"codebook": Part(block.name, _Codebook.of(block))} if block.codebook else {})
        return source_of(Packed.of(shape, parts, ggml.blocks, block), block.name)
    scales, scale_block = _second_scales(scale, tensors[scale], shape)
    parts = {"codes": codes, "scales": Part(scale, scales)}
    return source_of(Packed.of(shape, parts, ggml.blocks, block, scale_block), block.name)


class _Codebook(NamedTuple):
    """It comes from the formats' makers, whose package is slow to import, and so only once a value is read."""

    name: str
    shape: tuple[int, ...]
    dtype: DType = FLOAT32

    @classmethod
    def of(cls, block: ggml.BlockFormat) -> "_Codebook":
        return cls(block.name, (math.prod(block.codebook or ()),))

    def read_into(self, box: Box, out: Samples) -> None:
        out[...] = _entries_of(self.name)[box]


@cache
def _entries_of(name: str) -> Any:
    (maker := getattr(importlib.import_module("gguf.quants"), name)).init_grid()
    return maker.grid.reshape(-1)


def _second_scales(name: str, scales: Entry, shape: tuple[int, ...]) -> tuple[Entry, tuple[int, ...]]:
    """The scales, and the block that shares one."""
    if scales.type not in FLOATS:
        raise InputError(f"{name} is its scale, and does not hold plain floats.")
    count, experts = math.prod(scales.shape), shape[:-2]
    if count == 1:
        return scales, ()
    if count != math.prod(experts):
        raise InputError(f"{name} has {count:,} entries, and must have one, or one for each expert of {shape}.")
    return scales._replace(shape=(*experts, 1, 1)), (WHOLE, WHOLE)
