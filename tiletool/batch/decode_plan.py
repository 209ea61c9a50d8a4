"""What a tensor becomes under `decode`, decided and checked from its header."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tiletool.errors import InputError
from tiletool.formats.description import Reading, Samples, Source, Warn
from tiletool.formats.opening import opened
from tiletool.ops.decode import decode_runs
from tiletool.ops.decoding.packed import Packed, Part
from tiletool.ops.decoding.plain import elements
from tiletool.ops.decoding.raw import RawTerms, Term, packed_array
from tiletool.ops.decoding.schemes import RawScheme
from tiletool.ops.execution import Execution
from tiletool.ops.sample_types import DType, is_float
from tiletool.ops.stored import Rearranged, Stored, read_flat, with_unit_axes

_COPIED_BYTES = 4 << 20


@dataclass(frozen=True)
class RawOptions:
    """The scheme of a bare array. Each term is a number, an open part, or the path of an `.npy`."""

    scheme: RawScheme
    scales: Term | str = None
    global_scale: Term | str = None
    zero_point: Term | str = None
    table: Part | str | None = None
    block: tuple[int, ...] | None = None
    length: int | None = None

    @property
    def files(self) -> dict[str, str]:
        return {name: term for name in RawTerms._fields if isinstance(term := getattr(self, name), str)}


class Decoding(NamedTuple):
    """A tensor to decode, or one that is carried along as it is."""

    stored: Stored
    is_transposed: bool
    shape: tuple[int, ...]
    dtype: DType

    def runs(self, execution: Execution, warn: Warn | None, into: Any = None) -> Iterator[Samples]:
        if isinstance(self.stored, Packed):
            yield from decode_runs(self.stored, self.is_transposed, self.dtype, execution, warn, into)
            return
        total, step = math.prod(self.shape), _COPIED_BYTES // self.dtype.itemsize
        for start in range(0, total, step):
            run = read_flat(self.stored, slice(start, min(total, start + step)))
            if into is not None:
                into[start : start + step] = run
            yield run


def with_terms_open(raw: RawOptions, stack: contextlib.ExitStack) -> RawOptions:
    def opened_part(path: str) -> Part:
        try:
            tensors = stack.enter_context(opened(path, (), lambda _: None)).tensors
            if len(tensors) != 1:
                raise InputError(f"it holds {len(tensors):,} arrays. Give an .npy of one.")
            return Part(path, in_logical_order(next(iter(tensors.values()))(), revisits=True))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}.") from None

    parts: dict[str, Any] = {name: opened_part(path) for name, path in raw.files.items()}
    return replace(raw, **parts)


def plan_decoding(name: str | None, source: Source, dtype: DType, raw: RawOptions | None) -> Decoding:
    """`raw` has its terms open."""
    shape = source.description.shape
    if source.scheme and raw:
        raise InputError(f"the file says that it is {source.scheme}. Leave --scheme out.")
    if source.scheme and source.stream:
        return Decoding(source.stream.open(Reading()), source.stream.order == (1, 0), shape, dtype)
    stored = in_logical_order(source)
    if raw:
        return raw_decoding(Part("the array", stored), dtype, raw)
    if not is_float(stored.dtype) and name is None:
        raise InputError(f"nothing in the file says how its {stored.dtype} values are quantized. Give --scheme.")
    if not is_float(stored.dtype) or stored.dtype == dtype:
        return Decoding(stored, False, shape, stored.dtype)
    codes = Part("the array", stored if shape else with_unit_axes(stored, (1,)))
    return Decoding(
        replace(Packed.of(shape or (1,), {"codes": codes}, elements), dtype=stored.dtype), False, shape, dtype
    )


def raw_decoding(codes: Part, dtype: DType, raw: RawOptions) -> Decoding:
    terms: Any = raw.scales, raw.global_scale, raw.zero_point, raw.table
    packed = packed_array(codes, raw.scheme, RawTerms(*terms), raw.block, raw.length)
    return Decoding(packed, False, packed.shape, np.dtype(dtype))


def in_logical_order(source: Source, revisits: bool = False) -> Stored:
    if source.stream is None:
        raise InputError("a picture is not quantized. Give a checkpoint or an array.")
    stored = source.stream.open(Reading(revisits=revisits))
    return stored if source.stream.is_in_stored_order else Rearranged(stored, source.stream.order)
