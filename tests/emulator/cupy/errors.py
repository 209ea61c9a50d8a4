"""CuPy's exceptions, with its base classes and CUDA's status numbers."""

INVALID_VALUE = 1
MEMORY_ALLOCATION = 2
INVALID_DEVICE = 101
INVALID_IMAGE = 200
INVALID_HANDLE = 400
NOT_FOUND = 500
LAUNCH_FAILURE = 719


class _StatusError(RuntimeError):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class CUDARuntimeError(_StatusError):
    pass


class CUDADriverError(_StatusError):
    pass


class CompileException(Exception):
    pass


class OutOfMemoryError(MemoryError):
    pass
