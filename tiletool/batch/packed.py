"""Looking at how a quantized tensor is stored, without reading any of it."""

from dataclasses import replace
from typing import TYPE_CHECKING

from tiletool.formats.description import Reading, Source
from tiletool.ops.sample_types import is_float

if TYPE_CHECKING:
    from tiletool.ops.decoding.packed import Packed


def packed_of(source: Source) -> "Packed | None":
    """None for a tensor that is not quantized. One whose scheme is not supported is refused."""
    if source.scheme is None or source.stream is None:
        return None
    from tiletool.ops.decoding.packed import Packed

    stored = source.stream.open(Reading())
    return stored if isinstance(stored, Packed) else None


def widened(source: Source) -> Source:
    """A tensor of 16-bit floats as one that is decoded to float32. Any other stays as it is."""
    dtype, stream = source.description.dtype, source.stream
    if stream is None or not is_float(dtype) or dtype.itemsize != 2 or not source.description.shape:
        return source
    from tiletool.ops.decoding.packed import Packed, Part
    from tiletool.ops.decoding.plain import elements

    codes = stream.open(Reading())
    packed = Packed.of(codes.shape, {"codes": Part("the tensor", codes)}, elements)
    described = replace(source.description, dtype=packed.dtype)
    return replace(source, description=described, stream=replace(stream, open=lambda _: packed), scheme=dtype.name)
