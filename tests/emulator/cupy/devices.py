"""Two GPUs that differ, so that using the wrong one shows."""

import threading

from .errors import INVALID_DEVICE, CUDARuntimeError

PROPERTIES = (
    {"name": b"Emulated sm_90", "major": 9, "minor": 0, "sharedMemPerBlockOptin": 232_448},
    {"name": b"Emulated sm_75", "major": 7, "minor": 5, "sharedMemPerBlockOptin": 65_536},
)


class _Current(threading.local):
    device = 0


_current = _Current()


def current_device():
    return _current.device


class Device:
    def __init__(self, device=None):
        self.id = current_device() if device is None else int(device)
        self._earlier = []

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __enter__(self):
        if self.id not in range(len(PROPERTIES)):
            raise CUDARuntimeError(INVALID_DEVICE, "cudaErrorInvalidDevice: invalid device ordinal")
        self._earlier.append(_current.device)
        _current.device = self.id
        return self

    def __exit__(self, *exception):
        _current.device = self._earlier.pop()
