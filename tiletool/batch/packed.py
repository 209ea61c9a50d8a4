"""Looking at how a quantized tensor is stored, without reading any of it."""

from typing import TYPE_CHECKING

from tiletool.formats.description import Reading, Source

if TYPE_CHECKING:
    from tiletool.ops.decoding.packed import Packed


def packed_of(source: Source) -> "Packed | None":
    """None for a tensor that is not quantized. One whose scheme is not supported is refused."""
    if source.scheme is None or source.stream is None:
        return None
    from tiletool.ops.decoding.packed import Packed

    stored = source.stream.open(Reading())
    return stored if isinstance(stored, Packed) else None
