"""Quantized values in bare arrays, whose scheme the user states."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tile_engine import Scheme
from tiletool.errors import InputError
from tiletool.ops.decode.packed import Packed, Part
from tiletool.ops.decode.position import WHOLE, Position
from tiletool.ops.decode.schemes import RAW_SCHEMES, RawScheme
from tiletool.tensor.readers import ArrayReader, with_unit_axes

_Blocks = tuple[tuple[str, tuple[int, ...] | None], ...]  # For each term that is given; None for a single number.


def packed_array(
    codes: Part, scheme: RawScheme, terms: Mapping[str, Part | float], block: Sequence[int] | None, length: int | None
) -> Packed:
    """`terms` has any of "scales", "global_scale", "zero_point" and "table"."""
    shape = _shape_of(codes, scheme, length)
    if block is not None and len(block) > len(shape):
        raise InputError(f"--block has {len(block)} sizes, and the values have the shape {shape}.")
    lengths = None if block is None else (*[1] * (len(shape) - len(block)), *block)
    parts = {"codes": codes} | {name: _as_part(name, term) for name, term in terms.items()}
    blocks = {}
    for name in ("scales", "global_scale", "zero_point"):
        if name in parts:
            parts[name], blocks[name] = _fitted(parts[name], shape, lengths, needs_blocks=name == "scales")
    return Packed.of(shape, parts, _raw, scheme, tuple(blocks.items()), "table" in parts)


def _raw(at: Position, scheme: RawScheme, blocks: _Blocks, has_table: bool) -> Scheme:
    width, reading = RAW_SCHEMES[scheme]
    code = at.field("codes", width, reading=at.table("table", 1 << width) if has_table else reading)
    terms = {name: at.entry(name, block) for name, block in blocks}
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


def _as_part(name: str, value: Part | float) -> Part:
    if isinstance(value, Part):
        return value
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
