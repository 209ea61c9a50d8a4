"""Quantized values in bare arrays, whose scheme the user states."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tile_engine import Scheme
from tiletool.errors import InputError
from tiletool.ops.decode.packed import Packed, Part
from tiletool.ops.decode.position import WHOLE, Position
from tiletool.ops.decode.schemes import RAW_SCHEMES, RawScheme
from tiletool.tensor.readers import ArrayReader, with_unit_axes

Term = Part | float | None
_Blocks = tuple[tuple[str, tuple[int, ...] | None], ...]  # For each term that is given; None for a single number.


class RawTerms(NamedTuple):
    scales: Term = None
    global_scale: Term = None
    zero_point: Term = None
    table: Part | None = None


def packed_array(
    codes: Part, scheme: RawScheme, terms: RawTerms, block: Sequence[int] | None, length: int | None
) -> Packed:
    shape = _shape_of(codes, scheme, length)
    if block is not None and len(block) > len(shape):
        raise InputError(f"--block has {len(block)} sizes, and the values have the shape {shape}.")
    lengths = None if block is None else (*[1] * (len(shape) - len(block)), *block)
    parts, blocks = {"codes": codes}, []
    for name, term in zip(("scales", "global_scale", "zero_point"), terms, strict=False):
        if term is not None:
            part = term if isinstance(term, Part) else _number(name, term)
            parts[name], own = _fitted(part, shape, lengths, needs_blocks=name == "scales")
            blocks.append((name, own))
    if terms.table:
        parts["table"] = terms.table
    return Packed.of(shape, parts, _raw, scheme, tuple(blocks), terms.table is not None)


def _raw(at: Position, scheme: RawScheme, blocks: _Blocks, has_table: bool) -> Scheme:
    width, reading = RAW_SCHEMES[scheme]
    code = at.field("codes", width, reading=at.table("table", 1 << width) if has_table else reading)
    terms = {name: at.constant(name) if block is None else at.entry(name, block) for name, block in blocks}
    return Scheme(code, zero_point=terms.pop("zero_point", None), scales=list(terms.values()))


def _shape_of(codes: Part, scheme: RawScheme, length: int | None) -> tuple[int, ...]:
    shape, dtype = codes.stored.shape, codes.stored.dtype
    if dtype.kind not in "iu" or not shape:
        raise InputError(f"--scheme reads fields packed in an array of integers, and this is {dtype} {shape}.")
    in_a_word = 8 * dtype.itemsize // RAW_SCHEMES[scheme][0]
    most = shape[-1] * in_a_word
    if length is not None and not max(0, most - in_a_word + 1) <= length <= most:
        raise InputError(
            f"--length is {length:,}, and a row of {shape[-1]:,} {dtype} words holds from "
            f"{max(0, most - in_a_word + 1):,} to {most:,} {scheme} values."
        )
    return *shape[:-1], most if length is None else length


def _number(name: str, value: float) -> Part:
    with np.errstate(over="ignore"):
        stored = np.array([value], np.float32)
    if not np.isfinite(stored[0]):
        raise InputError(f"--{name.replace('_', '-')} {value} is no finite float32.")
    return Part(name, ArrayReader(stored))


def _fitted(
    part: Part, shape: tuple[int, ...], block: tuple[int, ...] | None, needs_blocks: bool
) -> tuple[Part, tuple[int, ...] | None]:
    """The part with an axis for each of the tensor's, and the block that each of its entries serves."""
    found = tuple(part.stored.shape)
    if math.prod(found) == 1:
        return part, None
    if block is not None:
        grid = tuple(-(-size // length) for size, length in zip(shape, block, strict=True))
        if [size for size in found if size != 1] == [size for size in grid if size != 1]:
            lengths = (WHOLE if count == 1 else length for count, length in zip(grid, block, strict=True))
            return Part(part.label, with_unit_axes(part.stored, grid)), tuple(lengths)
    padded = (*[1] * (len(shape) - len(found)), *found)
    broadcasts = len(found) <= len(shape) and all(own in (1, size) for own, size in zip(padded, shape, strict=True))
    if broadcasts and not (needs_blocks and block is not None):
        return Part(part.label, with_unit_axes(part.stored, padded)), tuple(WHOLE if own == 1 else 1 for own in padded)
    if block is None:
        raise InputError(
            f"{part.label} has the shape {found}, which does not broadcast to the values' {shape}. "
            "Give --block, the values that share each entry."
        )
    sizes = "x".join(map(str, block))
    raise InputError(f"{part.label} has the shape {found}, and {shape} values in blocks of {sizes} need {grid}.")
