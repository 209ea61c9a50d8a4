"""What `tiletool doctor` reports."""

import platform
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from typing import NamedTuple

from tile_engine import cache_folder, gpu_count, host, usable_cores, why_no_gpu
from tiletool.errors import InputError, UsageError
from tiletool.runtime.device import opened_gpu
from tiletool.tuning.self_check import FAMILIES, fault_in

_LIBRARIES = ("numpy", "llvmlite", "pillow", "simplejpeg", "tifffile", "imagecodecs")
_NOTABLE_FEATURES = ("avx2", "fma", "f16c", "avx512f", "avx512bw", "neon", "sve")


class Finding(NamedTuple):
    subject: str
    detail: str
    ok: bool = True


def diagnose() -> Iterator[Finding]:
    yield Finding("tiletool", f"{version('tiletool')} on Python {platform.python_version()}")
    yield Finding("libraries", ", ".join(f"{name} {version(name)}" for name in _LIBRARIES))
    yield _cache()
    processor = host()
    features = [f"{8 * processor.target.vector_bytes}-bit vectors", *filter(processor.has, _NOTABLE_FEATURES)]
    yield Finding("cpu", f"{processor.name} ({', '.join(features)}), {usable_cores()} usable cores")
    yield from _kernels("cpu")
    if all(map(why_no_gpu, range(gpu_count()))) and (reason := why_no_gpu()):
        yield Finding("cuda", f"not available: {reason}")
        return
    for index in range(gpu_count()):
        try:
            gpu = opened_gpu(f"cuda:{index}")
        except (InputError, UsageError) as error:
            yield Finding(f"cuda:{index}", str(error), ok=False)
        else:
            yield Finding(f"cuda:{index}", f"{gpu.identity}, {gpu.architecture}")
            yield from _kernels(f"cuda:{index}")


def _cache() -> Finding:
    try:
        folder = cache_folder()
    except RuntimeError:
        return Finding("cache", "there is no home folder, so every run compiles anew. Set TILETOOL_CACHE_DIR.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        sizes = [entry.stat().st_size for entry in folder.iterdir()]
    except OSError as error:
        return Finding("cache", f"{folder}: {error.strerror}, so every run compiles anew. Set TILETOOL_CACHE_DIR.")
    return Finding("cache", f"{folder}, {len(sizes):,} entries, {sum(sizes):,} bytes")


def _kernels(device: str) -> Iterator[Finding]:
    for family in FAMILIES:
        fault = fault_in(family, device)
        yield Finding(f"{device} {family}", fault or "correct", ok=fault is None)
