"""Floats that are stored one by one, and only change type."""

from tile_engine import Expr
from tiletool.ops.decode.packed import Packed, Part
from tiletool.ops.decode.packing import Packing
from tiletool.ops.decode.position import Position
from tiletool.tensor.readers import Reader
from tiletool.tensor.sample_types import FLOAT32, DType


def as_packed(reader: Reader, dtype: DType = FLOAT32) -> Packed:
    """Plain floats as a tensor that is decoded to `dtype`."""
    packing = Packing(_element, (), (("codes", reader.dtype),))
    return Packed(packing, {"codes": Part("the array", reader)}, reader.shape, reader.shape or (1,), dtype)


def _element(at: Position) -> Expr:
    return at.entry("codes")
