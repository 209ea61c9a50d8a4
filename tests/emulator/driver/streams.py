"""Streams that run as late as CUDA allows: only when something waits for them, and only as far as it waits.

A missing wait therefore gives a wrong result or a fault every time, where a GPU would give one now and then.
"""

import itertools
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from ..execution import KernelFault
from . import devices
from .bindings import failure, replaces
from .devices import DEVICES, INVALID_HANDLE, LAUNCH_FAILURE, NOT_READY, Device

WAITS = ("streamSynchronize", "eventSynchronize", "deviceSynchronize")
"""The calls that block the host."""

_NON_BLOCKING = 1
_DEFAULT_HANDLES = (0, 1)

handles = itertools.count(1 << 10, 8)
_running = threading.RLock()
_busy = {}  # Used as a set that keeps its order.


@dataclass(eq=False)
class Stream:
    device: Device
    is_blocking: bool
    queue: deque = field(default_factory=deque)
    submitted: int = 0

    def submit(self, work):
        self.device.require_health()
        with _running:
            for other in [other for other in _busy if self._is_ordered_with(other)]:
                other.run_until(other.submitted)
            self.queue.append(work)
            self.submitted += 1
            _busy[self] = None

    def has_passed(self, position):
        with _running:
            return self.submitted - len(self.queue) >= position

    def run_until(self, position):
        with _running:
            try:
                while not self.has_passed(position) and not self.device.fault:
                    self.queue.popleft()()
            except KernelFault as fault:
                self.device.fault = str(fault)
            if self.device.fault:
                self.queue.clear()
            if not self.queue:
                _busy.pop(self, None)
        self.device.require_health()

    def status_at(self, position):
        return LAUNCH_FAILURE if self.device.fault else 0 if self.has_passed(position) else NOT_READY

    def _is_ordered_with(self, other):
        """The default stream and the blocking streams of its device wait for each other."""
        is_pair = self is not other and self.device is other.device and self.is_blocking and other.is_blocking
        return is_pair and _defaults[self.device.index] in (self, other)


@dataclass
class Event:
    stream: Stream
    position: int = 0
    time: float = 0


_defaults = [Stream(device, is_blocking=True) for device in DEVICES]
_streams, _events = {}, {}


def stream_at(handle):
    return _defaults[devices.current().index] if handle in _DEFAULT_HANDLES else _streams[handle]


def on_current_device(handle):
    if (stream := stream_at(handle)).device is not devices.current():
        message = f"the stream is on device {stream.device.index}, and device {devices.current().index} is current"
        raise failure(INVALID_HANDLE, message)
    return stream


def finish_all_work():
    with _running:
        for stream in list(_busy):
            stream.run_until(stream.submitted)


def recover():
    """Forget the faults and the work behind them. A GPU would need a new process."""
    with _running:
        for stream in [stream for stream in _busy if stream.device.fault]:
            stream.queue.clear()
        for device in DEVICES:
            device.fault = None


@replaces("deviceSynchronize")
def synchronize_device():
    finish_all_work()


@replaces("streamCreateWithPriority")
def create_stream(flags, priority):
    _streams[handle := next(handles)] = Stream(devices.current(), not flags & _NON_BLOCKING)
    return handle


@replaces("streamDestroy")
def destroy_stream(handle):
    del _streams[handle]


@replaces("streamIsCapturing")
def is_capturing(handle):
    return False


@replaces("streamSynchronize")
def synchronize_stream(handle):
    (stream := stream_at(handle)).run_until(stream.submitted)


@replaces("streamQuery")
def query_stream(handle):
    return (stream := stream_at(handle)).status_at(stream.submitted)


@replaces("streamWaitEvent")
def wait_for_event(handle, event_handle):
    event = _events[event_handle]
    stream_at(handle).submit(lambda: event.stream.run_until(event.position))


@replaces("eventCreateWithFlags")
def create_event(flags):
    _events[handle := next(handles)] = Event(stream_at(0))
    return handle


@replaces("eventDestroy")
def destroy_event(handle):
    del _events[handle]


@replaces("eventRecord")
def record_event(handle, stream_handle):
    event = _events[handle] = Event(on_current_device(stream_handle))
    with _running:
        event.stream.submit(lambda: setattr(event, "time", time.perf_counter()))
        event.position = event.stream.submitted


@replaces("eventQuery")
def query_event(handle):
    return _events[handle].stream.status_at(_events[handle].position)


@replaces("eventSynchronize")
def synchronize_event(handle):
    _events[handle].stream.run_until(_events[handle].position)


@replaces("eventElapsedTime")
def milliseconds_between(first, second):
    """What the emulation took."""
    if status := query_event(first) or query_event(second):
        raise failure(status, "an event has not been reached")
    return (_events[second].time - _events[first].time) * 1e3
