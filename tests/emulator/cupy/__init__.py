"""A stand-in for the part of CuPy that tiletool and its tests use. `install` makes it answer to `import cupy`."""

from . import cuda, memory
from .arrays import asarray, ascontiguousarray, asnumpy, broadcast_to, empty, may_share_memory, ndarray

__version__ = "14.0.0+emulated"


def get_default_memory_pool():
    return memory.pool


__all__ = [
    "asarray",
    "ascontiguousarray",
    "asnumpy",
    "broadcast_to",
    "cuda",
    "empty",
    "get_default_memory_pool",
    "may_share_memory",
    "ndarray",
]
