"""Device arrays: views and copies, and no arithmetic."""

import math

import numpy as np

from .devices import Device
from .memory import Memory, MemoryPointer, submit
from .streams import get_current_stream


class ndarray:
    def __init__(self, memory, elements, base=None):
        self.memory = memory
        self.elements = elements
        self.base = base

    shape = property(lambda self: self.elements.shape)
    strides = property(lambda self: self.elements.strides)
    dtype = property(lambda self: self.elements.dtype)
    ndim = property(lambda self: self.elements.ndim)
    size = property(lambda self: self.elements.size)
    itemsize = property(lambda self: self.elements.itemsize)
    nbytes = property(lambda self: self.elements.nbytes)
    flags = property(lambda self: self.elements.flags)
    device = property(lambda self: Device(self.memory.device_id))
    data = property(lambda self: MemoryPointer(self.memory, self.elements.ctypes.data - self.memory.ptr))
    T = property(lambda self: self.transpose())

    def __len__(self):
        return len(self.elements)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __getitem__(self, index):
        parts = index if isinstance(index, tuple) else (index,)
        if not all(part is None or part is ... or isinstance(part, int | np.integer | slice) for part in parts):
            raise NotImplementedError("the stand-in for CuPy has only basic indexing")
        # With an ellipsis, a single element is still a view.
        return self._viewing(self.elements[parts if ... in parts else (*parts, ...)])

    def transpose(self, *axes):
        return self._viewing(self.elements.transpose(*axes))

    def view(self, dtype=None):
        return self._viewing(self.elements.view(self.dtype if dtype is None else dtype))

    def reshape(self, *shape):
        reshaped = self.elements.reshape(*shape)
        if self.size and not np.may_share_memory(reshaped, self.elements):
            return self.copy().reshape(*shape)
        return self._viewing(reshaped)

    def __setitem__(self, index, source):
        target = self[index]
        # Queued work must not keep the arrays alive, or freeing one too early would go unseen.
        source_storage, source_view = source.memory.storage, source.elements
        target_storage, target_view = target.memory.storage, target.elements

        def copy_bytes_and_their_state():
            np.copyto(target_view, source_view)
            written = source_storage.select(source_storage.written, source_view)
            np.copyto(target_storage.select(target_storage.written, target_view), written)

        with self.device:
            submit(get_current_stream(), [source.memory, target.memory], copy_bytes_and_their_state)

    def copy(self):
        with self.device:
            result = empty(self.shape, self.dtype)
        result[...] = self
        return result

    def get(self):
        result = np.empty(self.shape, self.dtype)
        storage, elements = self.memory.storage, self.elements
        with self.device:
            submit(get_current_stream(), [self.memory], lambda: np.copyto(result, storage.read(elements)))
            get_current_stream().synchronize()
        return result

    def _viewing(self, elements):
        return ndarray(self.memory, elements, self if self.base is None else self.base)


def empty(shape, dtype=float):
    shape = tuple(shape) if np.iterable(shape) else (shape,)
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise ValueError(f"Unsupported dtype {dtype}")
    memory = Memory(math.prod(shape) * dtype.itemsize)
    return ndarray(memory, memory.storage.bytes.view(dtype).reshape(shape))


def asarray(source, dtype=None):
    """Like CuPy's, it reads `source` at once and does not wait for the copy."""
    if isinstance(source, ndarray):
        if dtype is not None and source.dtype != dtype:
            raise NotImplementedError("the stand-in for CuPy converts no types on the device")
        return source
    values = np.array(source, dtype)
    result = empty(values.shape, values.dtype.newbyteorder("="))
    storage, elements = result.memory.storage, result.elements
    submit(get_current_stream(), [result.memory], lambda: storage.write(elements, values))
    return result


def asnumpy(array):
    return array.get() if isinstance(array, ndarray) else np.asarray(array)


def ascontiguousarray(array):
    return array if array.flags.c_contiguous else array.copy()


def broadcast_to(array, shape):
    return array._viewing(np.broadcast_to(array.elements, shape))


def may_share_memory(first, second):
    return np.may_share_memory(first.elements, second.elements)
