"""The host's time for a repeated call on device arrays: real CuPy, over an emulated driver that drops each launch."""

from functools import partial

import numpy as np

import tiletool
from benchmarks.timing import best_times, versus

_CALLS = 20


def rows():
    from tests import emulator

    if reason := emulator.missing():
        raise SystemExit(reason)
    emulator.install()
    import cupy

    with emulator.dropping_launches():
        yield from host_rows(cupy)


def host_rows(cupy):
    picture = np.random.default_rng(0).integers(0, 256, (375, 500, 3), np.uint8)
    calls = {
        "RGB8 500x375 to 256": (lambda source, out: tiletool.resample(source, out.shape, out=out, jobs=1), 4),
        "RGB8 500x375, sum of each channel": (lambda source, _: tiletool.reduce(source, "sum", (0, 1), jobs=1), None),
    }
    for case, (call, target) in calls.items():
        sides = [partial(_repeated, call, own.asarray(picture), own.empty((192, 256, 3), "u1")) for own in (cupy, np)]
        times = best_times(*sides, seconds=3, reset=cupy.cuda.get_current_stream().synchronize)
        yield versus(f"{case}, host time", "the whole call on one core", *(each / _CALLS for each in times), target)


def _repeated(call, *arrays):
    for _ in range(_CALLS):
        call(*arrays)
