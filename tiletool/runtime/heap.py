"""What glibc does with freed memory. Getting pages back from the system can take as long as a codec does."""

import ctypes

_C = ctypes.CDLL(None)
_TOP_PAD, _MMAP_THRESHOLD = -2, -3
_LARGEST_REUSED = 32 << 20


def reuse_freed_memory() -> None:
    """A heap may keep as much as glibc would let it keep after freeing one block of the largest size."""
    if hasattr(_C, "malloc_trim"):
        _C.mallopt(_MMAP_THRESHOLD, _LARGEST_REUSED)
        _C.mallopt(_TOP_PAD, 2 * _LARGEST_REUSED)


def return_freed_memory() -> None:
    if hasattr(_C, "malloc_trim"):
        _C.malloc_trim(0)
