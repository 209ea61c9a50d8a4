"""CUDA C++ to machine code, through NVRTC. Needs neither a driver nor a GPU."""

import ctypes
import functools
from dataclasses import dataclass

from tile_engine.cache import cached
from tile_engine.errors import DeviceError

_OPTIONS = (
    "--std=c++17",
    # Only an explicit fma fuses, so interior, edge and tail round alike.
    "--fmad=false",
    # NumPy keeps subnormals. CuPy's own compile step would force flush-to-zero, so it is never used.
    "--ftz=false",
    "--ptxas-options=-v",
)


@dataclass(frozen=True)
class Cubin:
    image: bytes
    log: str
    """The assembler's account of registers, stack and spills, after any warnings."""


def compile_cubin(source: str, architecture: str, *more_options: str) -> Cubin:
    """Compile `source` for one architecture, such as "sm_90"."""
    library = _library()
    options = [option.encode() for option in (f"--gpu-architecture={architecture}", *_OPTIONS, *more_options)]
    program = ctypes.c_void_p()
    _check(library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None))
    try:
        failed = library.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
        log = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace").strip()
        if failed:
            major, minor = nvrtc_version()
            raise DeviceError(f"NVRTC {major}.{minor} cannot compile a kernel for {architecture}: {log}")
        return Cubin(_output(program, "CUBIN"), log)
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))


def cached_cubin(source: str, architecture: str) -> bytes:
    """The image of `compile_cubin`, from the kernel cache when it is there."""
    key = f"cubin {nvrtc_version()} {architecture} {_OPTIONS}\n{source}"
    return cached(key, lambda: compile_cubin(source, architecture).image)


def nvrtc_version() -> tuple[int, int]:
    """Major and minor version. Raises DeviceError if NVRTC is not installed."""
    major, minor = ctypes.c_int(), ctypes.c_int()
    _check(_library().nvrtcVersion(ctypes.byref(major), ctypes.byref(minor)))
    return major.value, minor.value


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        library = ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError("NVRTC, the CUDA compiler library, is not installed") from error
    library.nvrtcGetErrorString.restype = ctypes.c_char_p
    return library


def _output(program: ctypes.c_void_p, name: str) -> bytes:
    size = ctypes.c_size_t()
    _check(getattr(_library(), f"nvrtcGet{name}Size")(program, ctypes.byref(size)))
    content = ctypes.create_string_buffer(size.value)
    _check(getattr(_library(), f"nvrtcGet{name}")(program, content))
    return content.raw


def _check(status: int) -> None:
    if status:
        raise DeviceError(f"NVRTC failed: {_library().nvrtcGetErrorString(status).decode()}")
