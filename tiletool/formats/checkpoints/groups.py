"""`g_idx`, which says for each input of a layer whose scale it takes."""

import numpy as np

from tiletool.errors import InputError
from tiletool.ops.decode.packed import Packed, Part
from tiletool.runtime.temporary import CHUNK
from tiletool.tensor.readers import read_flat

_UNSET = -1  # What compressed-tensors fills it with when inputs are not reordered.


def with_groups(packed: Packed, groups: Part, axis: int, length: int, may_be_unset: bool) -> Packed:
    """`packed`, whose groups have this length, with a gather only if `groups` departs from their order."""
    inputs = packed.shape[axis]
    length = length or max(1, inputs)
    count, is_in_order, extremes = -(-inputs // length), True, set[int]()
    for start in range(0, inputs, CHUNK):
        indices = read_flat(groups.stored, slice(start, min(inputs, start + CHUNK)))
        is_in_order &= np.array_equal(indices, np.arange(start, start + len(indices)) // length)
        extremes |= {int(indices.min()), int(indices.max())}
    if may_be_unset and extremes == {_UNSET}:
        return packed
    if outside := sorted(index for index in extremes if not 0 <= index < count):
        raise InputError(f"{groups.label} names group {outside[0]:,}, and the groups are 0 to {count - 1:,}.")
    return packed if is_in_order else packed.gathered(groups, axis)
