"""Two emulated GPUs, on which the real runner runs the real CUDA text, with every access checked. See docs/cuda.md."""

import contextlib
import ctypes
import gc
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tile_engine.cuda import driver, nvrtc
from tile_engine.errors import DeviceError

from . import cupy
from .build import build_driver, build_kernels
from .cupy.modules import EmulatedCubin, recordings
from .cupy.streams import finish_all_work

_FOLDER = Path(__file__).resolve().parent
_real_cached_cubin = nvrtc.cached_cubin
_real_driver = driver._LIBRARY


def missing():
    """What keeps the emulator from running on this machine, or None."""
    if sys.platform != "linux":
        return "the CUDA emulator needs Linux"
    if shutil.which("g++") is None:
        return "the CUDA emulator needs g++"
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
    driver._LIBRARY = str(build_driver())
    sys.modules["cupy"] = cupy
    nvrtc.cached_cubin = _cubin_with_emulation


def uninstall():
    """Undo `install`. Queued work is run, so a fault that nobody waited for is raised here."""
    driver._LIBRARY = _real_driver
    sys.modules.pop("cupy", None)
    nvrtc.cached_cubin = _real_cached_cubin
    finish_all_work()


def environment():
    """This process's environment variables, changed so that a child Python starts with `install()`."""
    paths = [_FOLDER / "site", _FOLDER.parents[1], *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}


@contextlib.contextmanager
def recording():
    """Yields a list that, on exit, holds a LaunchRecord for every launch made inside."""
    records = []
    recordings.append(records)
    try:
        yield records
    finally:
        recordings.pop()
    finish_all_work()


@contextlib.contextmanager
def memory_limit(spare_bytes):
    """Inside, the current device has room for only this much more."""
    pool = cupy.get_default_memory_pool()
    gc.collect()
    previous = pool.get_limit()
    pool.set_limit(pool.used_bytes() + spare_bytes)
    try:
        yield
    finally:
        pool.set_limit(previous)


def driver_variable(name):
    """`gpu_count`, `cuda_version` or `start_status` of the stand-in driver. Set its `value`."""
    return ctypes.c_int.in_dll(ctypes.CDLL(build_driver()), f"emulated_{name}")


def _cubin_with_emulation(source, architecture):
    # NVRTC still compiles every kernel, since g++ accepts text that it refuses.
    with ThreadPoolExecutor(1) as compiler:
        library = compiler.submit(build_kernels, source)
        return EmulatedCubin(_real_cached_cubin(source, architecture), architecture, library.result())
