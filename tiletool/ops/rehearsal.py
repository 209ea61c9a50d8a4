"""A corner of a tensor in memory, on which `tune` can time kernels without files and codecs."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tiletool.ops.decode.packed import Packed, Part
from tiletool.ops.decode.position import LONGEST_TILE
from tiletool.tensor.boxes import whole_box
from tiletool.tensor.description import bare_array
from tiletool.tensor.readers import ArrayReader, Reader, read_box
from tiletool.tensor.tensor import Tensor


def shortened(shape: Sequence[int], most: int) -> tuple[int, ...]:
    """The outermost axes go first, since the innermost decide which kernels run. Packed tiles are left whole."""
    kept = list(shape)
    for axis in range(len(kept)):
        room = most // max(1, math.prod(kept[:axis] + kept[axis + 1 :]))
        if kept[axis] > max(16, room):
            kept[axis] = room // LONGEST_TILE * LONGEST_TILE or max(16, room)
    return tuple(kept)


def corner_of(source: Tensor, reader: Reader, shape: Sequence[int]) -> Tensor:
    """With the reader's axes, and still packed if that is."""
    corner = (
        packed_corner(reader, shape) if isinstance(reader, Packed) else ArrayReader(read_box(reader, whole_box(shape)))
    )
    is_packed = isinstance(reader, Packed)
    return Tensor(
        bare_array(corner.shape, corner.dtype), lambda _: corner, is_whole=not is_packed, scheme=source.scheme
    )


def packed_corner(packed: Packed, shape: Sequence[int]) -> Packed:
    if 0 in shape:
        return packed
    grid = tuple(shape) if packed.grid == packed.shape else (math.prod(shape),)
    arrays = packed.piece(packed.aligned(whole_box(grid))).arrays
    parts = {name: Part(name, ArrayReader(array)) for name, array in arrays.items()}
    return replace(packed, parts=parts, shape=tuple(shape), grid=grid)
