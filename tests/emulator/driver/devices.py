"""Two GPUs that differ, so that using the wrong one shows, and the context that each thread is bound to."""

import math
import threading
from dataclasses import dataclass

from .bindings import failure, replaces

INVALID_VALUE, OUT_OF_MEMORY, INVALID_DEVICE, INVALID_IMAGE = 1, 2, 101, 200
INVALID_HANDLE, NOT_FOUND, NOT_READY, LAUNCH_FAILURE = 400, 500, 600, 719

_MULTIPROCESSORS, _MAJOR, _MINOR = 16, 75, 76


@dataclass(eq=False)
class Device:
    index: int
    capability: int
    shared_limit: int
    multiprocessors: int
    is_open: bool = False  # Whether it has a context, which on a real GPU takes a second and 500 MB.
    spare_bytes: float = math.inf
    fault: str | None = None  # As on a GPU, every later call then fails.

    def require_health(self):
        if self.fault:
            raise failure(LAUNCH_FAILURE, self.fault)


DEVICES = (Device(0, 90, 232_448, 132), Device(1, 75, 65_536, 40))


class _Binding(threading.local):
    device = None


_thread = _Binding()


def current():
    """The thread's device, for a call that needs its context."""
    if _thread.device is None:
        set_device(0)
    return _thread.device


@replaces("_ensure_context")
def ensure_context():
    current()


@replaces("getDevice")
def get_device():
    return _thread.device.index if _thread.device else 0


@replaces("setDevice")
def set_device(index):
    if index not in range(len(DEVICES)):
        raise failure(INVALID_DEVICE, "cudaErrorInvalidDevice: invalid device ordinal")
    if not (DEVICES[index].is_open or DEVICES[index].spare_bytes):
        raise failure(OUT_OF_MEMORY, "cudaErrorMemoryAllocation: out of memory")
    _thread.device = DEVICES[index]
    _thread.device.is_open = True


@replaces("ctxGetCurrent")
def get_context():
    return _thread.device.index + 1 if _thread.device else 0


@replaces("ctxSetCurrent")
def set_context(context):
    _thread.device = DEVICES[context - 1] if context else None


@replaces("getDeviceCount")
def device_count():
    return len(DEVICES)


@replaces("driverGetVersion")
@replaces("runtimeGetVersion")
def version():
    return 13000


@replaces("getDeviceProperties")
def properties(index):
    device = DEVICES[index]
    return {
        "name": f"Emulated sm_{device.capability}".encode(),
        "major": device.capability // 10,
        "minor": device.capability % 10,
        "sharedMemPerBlockOptin": device.shared_limit,
        "multiProcessorCount": device.multiprocessors,
    }


@replaces("deviceGetAttribute")
def attribute(number, index):
    device = DEVICES[index]
    known = {_MULTIPROCESSORS: device.multiprocessors, _MAJOR: device.capability // 10, _MINOR: device.capability % 10}
    return known.get(number, 0)
