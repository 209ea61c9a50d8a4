"""How the arrays of a launch lie in memory, and how much of that a kernel is compiled to assume."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tile_engine.definition import Array
from tile_engine.expr import Parameter
from tile_engine.simplify import static


class Layout(NamedTuple):
    """What a kernel is compiled to assume of an array. Strides count elements, and None is given at launch."""

    strides: tuple[int | None, ...]
    alignment: int  # It divides the address and each stride given at launch.


def layout_finder(array: Array, widest_bytes: int) -> Callable[[Sequence[int], int], Layout]:
    """From strides in bytes and an address. It fixes the unit stride, and what constant extents make of that."""
    size, extents = array.dtype.itemsize, [static(extent) for extent in array.shape]
    longest = size * math.prod(filter(None, extents))

    @lru_cache
    def fixed(*strides: int) -> tuple[int | None, ...]:
        known: list[int | None] = [0 if extent == 1 else None for extent in extents]
        expected = 1
        while expected and (
            matches := [at for at, stride in enumerate(strides) if stride == expected * size and known[at] is None]
        ):
            known[matches[-1]] = expected
            expected *= extents[matches[-1]] or 0
        return tuple(known)

    def layout(strides: Sequence[int], address: int) -> Layout:
        known = fixed(*[stride if 0 < stride <= longest else 0 for stride in strides])
        if widest_bytes <= size:
            return Layout(known, 1)
        free = [stride // size for stride, own in zip(strides, known, strict=True) if own is None]
        return Layout(known, math.gcd(widest_bytes // size, address // size, *free))

    return layout


def common_layout(layouts: Collection[Layout]) -> Layout:
    """All that holds of each of them."""
    by_dimension = [set(strides) for strides in zip(*(layout.strides for layout in layouts), strict=True)]
    loosened = [stride for strides in by_dimension if len(strides) > 1 for stride in strides if stride]
    strides = tuple(strides.pop() if len(strides) == 1 else None for strides in by_dimension)
    return Layout(strides, math.gcd(*(layout.alignment for layout in layouts), *loosened))


def stride_parameter(array: Array, dimension: int) -> Parameter:
    """Counts multiples of the layout's alignment, which the simplifier can then see in every address."""
    return Parameter(f"{array.name}.stride{dimension}")


def byte_reach(array: Any) -> tuple[int, int]:
    """The bytes that an array spans, from the address of its first element."""
    if 0 in array.shape:
        return 0, 0
    reach = [0, np.dtype(array.dtype).itemsize]
    for extent, stride in zip(array.shape, array.strides, strict=True):
        reach[stride > 0] += (extent - 1) * stride
    return reach[0], reach[1]


def may_overlap(first: Any, second: Any) -> bool:
    """Of NumPy's or CuPy's arrays. CuPy's own test misses views of one block that were borrowed separately."""
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and np.may_share_memory(first, second)
    (start, stop), (other_start, other_stop), apart = (
        byte_reach(first),
        byte_reach(second),
        second.data.ptr - first.data.ptr,
    )
    return bool(start < other_stop + apart and other_start + apart < stop)
