"""The difference of two tensors as one quantized tensor, so that a kernel decodes both sides as it reads."""

import math
from dataclasses import replace

import numpy as np

from tile_engine import Expr
from tiletool.ops.decode.packed import Packed
from tiletool.ops.decode.packing import Packing
from tiletool.ops.decode.plain import as_packed
from tiletool.ops.decode.position import Position
from tiletool.tensor.readers import Reader, Rearranged
from tiletool.tensor.sample_types import FLOAT32
from tiletool.tensor.tensor import Reading, Tensor

_OTHER = "other."  # before the names of the parts of what is subtracted


def packed_difference(left: Tensor, right: Tensor) -> Tensor:
    """Both have floats of up to 32 bits. It is stored in the order of the first side that is quantized."""
    order = (right if right.scheme and not left.scheme else left).order

    def open(reading: Reading) -> Packed:
        reading = reading._replace(memory=reading.memory // 2)
        sides = [_packed(_in_order(each, order, reading)) for each in (left, right)]
        if sides[0].grid != sides[1].grid:  # The blocks of one run across the ends of rows.
            sides = [
                replace(each if each.is_flat else as_packed(each), grid=(math.prod(each.shape),)) for each in sides
            ]
        ours, theirs = sides
        parts = {**ours.parts, **{_OTHER + name: part for name, part in theirs.parts.items()}}
        types = tuple((name, part.stored.dtype) for name, part in parts.items())
        return Packed(Packing(_difference, (ours.packing, theirs.packing), types), parts, ours.shape, ours.grid)

    description, codec_bytes = left.description._replace(dtype=FLOAT32), left.codec_bytes + right.codec_bytes
    return Tensor(description, open, order, codec_bytes=codec_bytes, scheme="a difference")


def _in_order(tensor: Tensor, order: tuple[int, ...], reading: Reading) -> Reader:
    axes = tuple(tensor.order[order.index(axis)] for axis in range(len(order)))
    return (
        tensor.open(reading)
        if tensor.order == order
        else Rearranged(tensor.open(reading._replace(revisits=True)), axes)
    )


def _packed(reader: Reader) -> Packed:
    return reader if isinstance(reader, Packed) else as_packed(reader)


def _difference(at: Position, left: Packing, right: Packing) -> Expr:
    values = (each.value_at(at.beside(prefix, each.gathered_axis)) for each, prefix in ((left, ""), (right, _OTHER)))
    return next(values).astype(np.float32) - next(values).astype(np.float32)
