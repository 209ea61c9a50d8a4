"""Whether this machine can run CUDA. Asks the driver itself: importing CuPy to find out takes 0.2 s."""

import ctypes
import importlib.util
import sys
from dataclasses import dataclass

from tile_engine.cuda.nvrtc import nvrtc_version
from tile_engine.errors import DeviceError

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_OLDEST_CUDA, _NEWEST_EXTRA = 12, 13
_OLDEST_FOR_CUDA_13 = (7, 5)  # A compute capability.
_NO_DEVICE = 100
_CAPABILITY_ATTRIBUTES = (75, 76)


@dataclass(frozen=True)
class Driver:
    version: tuple[int, int]
    """The newest CUDA release that the driver runs."""
    capabilities: list[tuple[int, ...]]
    """Of each GPU."""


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
    capabilities = [_capability(library, index) for index in range(count.value)]
    return Driver((version.value // 1000, version.value % 1000 // 10), capabilities)


def _capability(library: ctypes.CDLL, index: int) -> tuple[int, ...]:
    device, digits = ctypes.c_int(), [ctypes.c_int(), ctypes.c_int()]
    status = library.cuDeviceGet(ctypes.byref(device), index)
    for digit, attribute in zip(digits, _CAPABILITY_ATTRIBUTES, strict=True):
        status = status or library.cuDeviceGetAttribute(ctypes.byref(digit), attribute, device)
    if status:
        raise DeviceError(f"the NVIDIA driver cannot describe cuda:{index} (CUDA error {status})")
    return tuple(digit.value for digit in digits)


def gpu_count() -> int:
    """How many GPUs the driver sees. `why_no_gpu` says whether they can be used."""
    try:
        return len(query_driver().capabilities)
    except DeviceError:
        return 0


def why_no_gpu(index: int = 0) -> str | None:
    """The first thing that CUDA needs for this GPU and this machine lacks, or None."""
    try:
        driver = query_driver()
    except DeviceError as error:
        return str(error)
    if not driver.capabilities:
        return "the NVIDIA driver sees no GPU (CUDA_VISIBLE_DEVICES may hide it)"
    if index not in (indices := range(len(driver.capabilities))):
        return f"this machine has only {', '.join(f'cuda:{each}' for each in indices)}"
    cuda, is_old = driver.version[0], driver.capabilities[index] < _OLDEST_FOR_CUDA_13
    if cuda < _OLDEST_CUDA:
        return f"the NVIDIA driver runs CUDA {cuda}, and CUDA {_OLDEST_CUDA} or later is needed"
    extra = _OLDEST_CUDA if is_old else min(cuda, _NEWEST_EXTRA)
    remedy = f"run `pip install '.[cuda{extra}]'` in tiletool's source folder"
    if importlib.util.find_spec("cupy") is None:
        return f"CuPy is not installed: {remedy}"
    try:
        compiler, _ = nvrtc_version()
    except DeviceError as error:
        return f"{error}: {remedy}"
    if compiler > (_OLDEST_CUDA if is_old else cuda):
        limit = "a GPU of sm_{}{}".format(*driver.capabilities[index]) if is_old else f"a driver that runs CUDA {cuda}"
        return f"NVRTC {compiler} is too new for {limit}: uninstall it and CuPy, then {remedy}"
    return None
