"""Streams that run as late as CUDA allows: only when something waits for them, and only as far as it waits.

A missing wait therefore gives a wrong result or a fault every time, where a GPU would give one now and then.
"""

import threading
from collections import defaultdict, deque

from .devices import PROPERTIES, current_device
from .errors import INVALID_HANDLE, CUDARuntimeError

_running = threading.RLock()
_busy_streams = set()


class _Entered(threading.local):
    def __init__(self):
        self.by_device = defaultdict(list)


_entered = _Entered()


class Stream:
    def __init__(self, *, non_blocking=False):
        self.device_id = current_device()
        self.is_non_blocking = non_blocking
        self._queue = deque()
        self._submitted = 0

    def __enter__(self):
        self._require_current_device()
        _entered.by_device[self.device_id].append(self)
        return self

    def __exit__(self, *exception):
        _entered.by_device[self.device_id].pop()

    @property
    def done(self):
        return not self._queue

    def synchronize(self):
        self._run_until(self._submitted)

    def record(self, event=None):
        event = event or Event()
        with _running:
            event.stream, event.position = self, self._submitted
        return event

    def submit(self, work):
        """Not in CuPy: queue a function."""
        self._require_current_device()
        with _running:
            for other in [other for other in _busy_streams if self._is_ordered_with(other)]:
                other.synchronize()
            self._queue.append(work)
            self._submitted += 1
            _busy_streams.add(self)

    def _is_ordered_with(self, other):
        """The default stream and the blocking streams of its device wait for each other."""
        pair = {self, other}
        is_one_blocking_pair = len(pair) == 2 and not (self.is_non_blocking or other.is_non_blocking)
        return is_one_blocking_pair and self.device_id == other.device_id and _DEFAULTS[self.device_id] in pair

    def _has_passed(self, position):
        with _running:
            return self._submitted - len(self._queue) >= position

    def _run_until(self, position):
        with _running:
            try:
                while not self._has_passed(position):
                    self._queue.popleft()()
            except BaseException:
                # A GPU would stay broken. Here only the work behind the fault is lost, so that later tests can run.
                self._queue.clear()
                raise
            finally:
                if self.done:
                    _busy_streams.discard(self)

    def _require_current_device(self):
        if self.device_id != current_device():
            message = f"the stream is on device {self.device_id}, and device {current_device()} is current"
            raise CUDARuntimeError(INVALID_HANDLE, message)


class Event:
    def __init__(self, block=False, disable_timing=False):
        self.stream, self.position = None, 0

    @property
    def done(self):
        return self.stream is None or self.stream._has_passed(self.position)

    def record(self):
        get_current_stream().record(self)

    def synchronize(self):
        if self.stream is not None:
            self.stream._run_until(self.position)


def _default_stream(device):
    stream = Stream()
    stream.device_id = device
    return stream


_DEFAULTS = [_default_stream(device) for device in range(len(PROPERTIES))]


def get_current_stream(device_id=-1):
    device = current_device() if device_id == -1 else device_id
    entered = _entered.by_device[device]
    return entered[-1] if entered else _DEFAULTS[device]


def finish_all_work():
    with _running:
        for stream in list(_busy_streams):
            stream.synchronize()
