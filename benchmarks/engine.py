"""The probes and a matrix product, on one thread."""

import ctypes

import gguf
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks import probes
from benchmarks.programs import llama_cpp
from benchmarks.timing import best_times, require, versus


def rows():
    rng = np.random.default_rng(0)
    volume = rng.random((256, 512, 512), np.float32)
    for op in ("var", "argmax"):
        for axis in range(3):
            sides = (
                lambda op=op, axis=axis: probes.along_axis(op, volume, axis, jobs=1),
                lambda op=op, axis=axis: getattr(volume, op)(axis),
            )
            yield compared(f"float32 256x512x512 {op}, axis {axis}", "NumPy", *sides, target=0.9)
    picture = rng.integers(0, 256, (4096, 4096, 3), np.uint8)
    sides = lambda: probes.rgb_mean("cpu").run({"picture": picture}, jobs=1), lambda: picture.mean((0, 1))
    yield compared("RGB8 4096x4096 mean over y,x", "NumPy", *sides, target=0.9)
    yield from decoding(rng)
    yield matrix_product(rng)


def compared(case, peer, ours, theirs, target=None):
    require(np.allclose(ours(), theirs(), rtol=1e-4, atol=0), case)
    return versus(case, peer, *best_times(ours, theirs, rounds=3), target)


def decoding(rng):
    blocks = rng.integers(0, 256, (16384, 144), np.uint8)
    blocks[:, [1, 3]] &= 63  # The two float16 scales stay finite.
    out, other = np.empty((2, len(blocks), 256), np.float32)
    case = "Q4_K decode, 4.2 M values"

    def ours():
        return probes.q4_k("cpu").run({"blocks": blocks, "weights": out}, jobs=1)

    yield compared(case, "gguf.dequantize", ours, lambda: gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q4_K))
    yield versus(case, "filling the buffer", *best_times(ours, lambda: other.fill(1)), target=0.85)
    if library := llama_cpp("lib*/libggml-base.*"):
        decode = ctypes.CDLL(library).dequantize_row_q4_K
        decode.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64

        def theirs():
            decode(blocks.ctypes.data, other.ctypes.data, other.size)
            return other

        yield compared(case, "ggml", ours, theirs, target=1)


def matrix_product(rng):
    a, b = rng.random((2, 512, 512), np.float32)
    out, other = np.empty_like(a), np.empty_like(a)
    blas = ", ".join(library.get("architecture", library["internal_api"]) for library in threadpool_info()[:1])
    with threadpool_limits(1):
        return compared(
            "float32 512x512x512 matrix product",
            f"NumPy ({blas})",
            lambda: probes.matrix_product("cpu").run({"a": a, "b": b, "product": out}, jobs=1),
            lambda: np.matmul(a, b, out=other),
            target=0.5,
        )
