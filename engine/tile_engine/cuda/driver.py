"""Whether this machine can run CUDA. Asks the driver itself: importing CuPy to find out takes 0.2 s."""

import ctypes
import importlib.util
import sys
from dataclasses import dataclass

from tile_engine.cuda.nvrtc import nvrtc_version
from tile_engine.errors import DeviceError

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_OLDEST_CUDA, _NEWEST_EXTRA = 12, 13
_NO_DEVICE = 100


@dataclass(frozen=True)
class Driver:
    version: tuple[int, int]
    """The newest CUDA release that the driver runs."""
    gpu_count: int


def query_driver() -> Driver:
    """Start the driver, or raise DeviceError. A child forked after this cannot use CUDA."""
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError as error:
        raise DeviceError(f"there is no NVIDIA driver ({_LIBRARY} cannot be loaded)") from error
    version, count = ctypes.c_int(), ctypes.c_int()
    status = (
        library.cuDriverGetVersion(ctypes.byref(version))
        or library.cuInit(0)
        or library.cuDeviceGetCount(ctypes.byref(count))
    )
    if status not in (0, _NO_DEVICE):
        raise DeviceError(f"the NVIDIA driver does not start (CUDA error {status})")
    return Driver((version.value // 1000, version.value % 1000 // 10), count.value)


def gpu_count() -> int:
    """How many GPUs the driver sees. `why_no_gpu` says whether they can be used."""
    try:
        return query_driver().gpu_count
    except DeviceError:
        return 0


def why_no_gpu() -> str | None:
    """The first thing that CUDA needs and this machine lacks, or None."""
    try:
        driver = query_driver()
    except DeviceError as error:
        return str(error)
    if driver.gpu_count == 0:
        return "the NVIDIA driver sees no GPU (CUDA_VISIBLE_DEVICES may hide it)"
    cuda = driver.version[0]
    if cuda < _OLDEST_CUDA:
        return f"the NVIDIA driver runs CUDA {cuda}, and CUDA {_OLDEST_CUDA} or later is needed"
    remedy = f"run `pip install '.[cuda{min(cuda, _NEWEST_EXTRA)}]'` in tiletool's source folder"
    if importlib.util.find_spec("cupy") is None:
        return f"CuPy is not installed: {remedy}"
    try:
        compiler, _ = nvrtc_version()
    except DeviceError as error:
        return f"{error}: {remedy}"
    if compiler > cuda:
        return f"NVRTC {compiler} is too new for a driver that runs CUDA {cuda}: uninstall it, then {remedy}"
    return None
