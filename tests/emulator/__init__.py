"""Two emulated GPUs under the real CuPy, which run the real CUDA text with every access checked. See docs/cuda.md."""

import contextlib
import ctypes
import gc
import importlib.util
import math
import os
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tile_engine import cached
from tile_engine.cuda import driver as finding
from tile_engine.cuda import gpu, nvrtc
from tile_engine.errors import DeviceError

from .build import build_driver, build_kernels

_FOLDER = Path(__file__).resolve().parent
_real_cached_cubin = nvrtc.cached_cubin
_real_driver = finding._LIBRARY
_hidden_gpus = {}


def missing():
    """What keeps the emulator from running on this machine, or None."""
    if sys.platform != "linux":
        return "the CUDA emulator needs Linux"
    if shutil.which("g++") is None:
        return "the CUDA emulator needs g++"
    if importlib.util.find_spec("cupy") is None:
        return "the CUDA emulator needs CuPy"
    return missing_nvrtc()


def missing_nvrtc():
    try:
        nvrtc.nvrtc_version()
    except DeviceError as error:
        return str(error)
    return None


def skip_or_fail(reason):
    """Given a reason, skip the running test; in CI, where nothing may be missing, fail it."""
    import pytest

    if reason:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def install():
    """Make this process see the emulated GPUs in place of any real ones."""
    importlib.import_module(f"{__name__}.driver")
    finding._LIBRARY, nvrtc.cached_cubin = str(build_driver()), _cubin_with_emulation
    gpu._opened.update(_hidden_gpus)


def uninstall():
    """Hide them again. Queued work is run, so a fault that nobody waited for is raised here."""
    from .driver import allocator, streams

    finding._LIBRARY, nvrtc.cached_cubin = _real_driver, _real_cached_cubin
    _hidden_gpus.update(gpu._opened)
    gpu._opened.clear()
    streams.recover()
    try:
        streams.finish_all_work()
    finally:
        streams.recover()
    allocator.pool.free_all_blocks()


def environment():
    """This process's environment variables, changed so that a child Python starts with `install()`."""
    paths = [_FOLDER / "site", _FOLDER.parents[1], *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}


@contextlib.contextmanager
def recording():
    """Yields a list that, on exit, holds a LaunchRecord for every launch made inside."""
    from .driver import modules, streams

    modules.recordings.append(records := [])
    try:
        yield records
    finally:
        modules.recordings.pop()
    streams.finish_all_work()


@contextlib.contextmanager
def counting():
    """Yields a Counter that, on exit, has the calls made to CUDA inside, by CuPy's names for them.

    "waits" are those that block the host, and "queries" those that the engine makes to find a GPU.
    """
    from .driver import bindings, streams

    counts, before, queries = Counter(), bindings.calls.copy(), driver_variable("queries")
    queries.value = 0
    yield counts
    counts.update(bindings.calls - before)
    counts += Counter(waits=sum(counts[name] for name in streams.WAITS), queries=queries.value)


@contextlib.contextmanager
def dropping_launches():
    """Inside, this thread's launches end at the driver, so that only the host's part of them takes time."""
    from .driver import modules

    modules.call.is_dropped = True
    try:
        yield
    finally:
        modules.call.is_dropped = False


@contextlib.contextmanager
def memory_limit(spare_bytes):
    """Inside, the current device has room for only this much more, and CuPy's pool starts empty."""
    import cupy

    from .driver import allocator, devices

    gc.collect()
    device, usual_pool = devices.current(), allocator.pool
    device.spare_bytes, allocator.pool = spare_bytes, cupy.cuda.MemoryPool()
    try:
        yield
    finally:
        device.spare_bytes, allocator.pool = math.inf, usual_pool


def driver_variable(name):
    """One of the `emulated_` variables in native/driver.cpp. Set its `value`."""
    return ctypes.c_int.in_dll(ctypes.CDLL(build_driver()), f"emulated_{name}")


def _checked_cubin(source, architecture):
    """The emulator runs no machine code, so outside CI it is enough that NVRTC accepts the text."""
    if os.environ.get("CI") == "true":
        return _real_cached_cubin(source, architecture)
    return cached(
        f"checked {architecture} {source}",
        lambda: nvrtc.compile_cubin(source, architecture, "--fdevice-syntax-only").image,
    )


def _cubin_with_emulation(source, architecture):
    from .driver import modules

    # NVRTC still compiles every kernel, since g++ accepts text that it refuses.
    with ThreadPoolExecutor(1) as compiler:
        library = compiler.submit(build_kernels, source)
        # Two sources may give one image, and yet differ in the accesses that the emulator checks.
        image = _checked_cubin(source, architecture) + source.encode()
        modules.images[image] = architecture, library.result()
    return image
