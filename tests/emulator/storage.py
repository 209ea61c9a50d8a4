"""The bytes behind a device allocation, and which of them have been written."""

import numpy as np

_ALIGNMENT = 256
# Keeps an overrun from landing in a neighbouring allocation.
_MARGIN = 4096
_POISON = 0xFF


class Storage:
    def __init__(self, size):
        padded = np.zeros(size + 2 * _MARGIN + _ALIGNMENT, np.uint8)
        start = _MARGIN + -padded.ctypes.data % _ALIGNMENT
        self.address = padded.ctypes.data + start
        self.bytes = padded[start : start + size]
        self.written = np.zeros(size, bool)

    def select(self, per_byte, view):
        """The entries of a per-byte array that lie under `view`, with a last axis for each element's bytes."""
        shape = (*view.shape, view.itemsize)
        if view.size == 0:
            return np.empty(shape, per_byte.dtype)
        strides = [stride * per_byte.itemsize for stride in (*view.strides, 1)]
        offset = (view.ctypes.data - self.address) * per_byte.itemsize
        return np.ndarray(shape, per_byte.dtype, per_byte, offset, strides)

    def read(self, view):
        """A C-ordered copy of `view`, with poison for what nothing has written."""
        content = np.where(self.select(self.written, view), self.select(self.bytes, view), np.uint8(_POISON))
        return np.ascontiguousarray(content).view(view.dtype).reshape(view.shape)

    def write(self, view, values):
        view[...] = values
        self.select(self.written, view)[...] = True

    def copy(self, view, source_storage, source):
        """What was never written there is not here either."""
        written = source_storage.select(source_storage.written, source).all(-1, keepdims=True)
        view[...] = source
        self.select(self.written, view)[...] = written
