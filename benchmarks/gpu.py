"""On a GPU. Kernels are timed by device events on data that is there; whole jobs by the clock, from host to host."""

import math
import sys
from dataclasses import replace
from functools import partial

import gguf
import numpy as np

import tiletool
from benchmarks.decoding import random_words
from benchmarks.timing import best_times, require, versus
from tile_engine.cuda.driver import why_no_gpu
from tiletool.ops.decode import ggml
from tiletool.ops.decode.operation import Decoding
from tiletool.ops.decode.packed import Packed, Part
from tiletool.tensor.readers import ArrayReader
from tiletool.tuning.choice import choose_execution

SIDE = 8192  # Arrays are far larger than the L2 cache, and a kernel takes longer than its launch.
_ROUNDS = 5
_CALLS = 10  # Between two events, so that the host stays ahead of the GPU.


def rows():
    if reason := why_no_gpu():
        print(f"skipped, so there is no GPU time: {reason}", file=sys.stderr)
        return
    import cupy

    yield from measured(cupy, SIDE, Peers(cupy))


class Peers:
    """What CuPy and PyTorch offer for the same work. Each gives a function that returns its result."""

    def __init__(self, cupy):
        import torch

        self._cupy, self._torch = cupy, torch
        if not torch.cuda.is_available():
            raise SystemExit("this PyTorch has no CUDA. Install one that does.")

    def tensor(self, array):
        return self._torch.from_dlpack(array)

    def reductions(self, array, op, axis):
        function, options = {"sum": ("sum", {}), "max": ("amax", {}), "std": ("std", {"correction": 0})}[op]
        yield "CuPy", partial(getattr(self._cupy, op), array, axis)
        yield "PyTorch", partial(getattr(self._torch, function), self.tensor(array), axis, **options)

    def resampling(self, array, shape):
        planes = self.tensor(array).permute(2, 0, 1)[None]

        def interpolate():
            # On a GPU it filters floats only, so bytes go there and back.
            result = self._torch.nn.functional.interpolate(planes.float(), shape[:2], mode="bicubic", antialias=True)
            result = result if planes.is_floating_point() else result.round().clamp(0, 255).to(planes.dtype)
            return result[0].permute(1, 2, 0)

        return interpolate


def measured(cupy, side, peers):
    def on_device(*sides):
        """Each side's best time. They take turns, on the default stream, which both peers use too."""
        best = [math.inf] * len(sides)
        for _ in range(_ROUNDS):
            for place, run in enumerate(sides):
                (start := cupy.cuda.Event()).record()
                for _ in range(_CALLS):
                    run()
                (stop := cupy.cuda.Event()).record()
                stop.synchronize()
                best[place] = min(best[place], cupy.cuda.get_elapsed_time(start, stop) / 1e3 / _CALLS)
        return best

    def beside_a_copy(case, ours, moved, target):
        """The ceiling is a copy that reads and writes as many bytes, together, as the kernel must."""
        source, copy = cupy.asarray(np.ones(moved // 2, np.uint8)), cupy.empty(moved // 2, np.uint8)
        own, ceiling = on_device(ours, partial(copy.__setitem__, ..., source))
        return versus(f"{case}, kernels", f"a device copy, at {moved / ceiling / 1e9:,.0f} GB/s", own, ceiling, target)

    def whole_job(case, job):
        times = best_times(partial(job, device="cuda"), partial(job, device="cpu"), rounds=2, seconds=0)
        return versus(f"{case}, whole job", "tiletool on every core", *times)

    rng = np.random.default_rng(0)
    volume = rng.random((side // 32, side // 8, side // 8), np.float32)
    resident = cupy.asarray(volume)
    for op, axis in [("sum", 0), ("sum", 2), ("max", 0), ("std", 0)]:
        case, ours = f"float32 {volume.shape} {op}, axis {axis}", partial(tiletool.reduce, resident, op, axis)
        require(np.allclose(result := ours().get(), getattr(volume, op)(axis), rtol=1e-4), case)
        yield beside_a_copy(case, ours, volume.nbytes + result.nbytes, 0.85)
        for peer, theirs in peers.reductions(resident, op, axis):
            require(np.allclose(result, _on_host(theirs()), rtol=1e-4), case)
            yield versus(f"{case}, kernels", peer, *on_device(ours, theirs))
        yield whole_job(case, partial(tiletool.reduce, volume, op, axis))

    for dtype, target in [("float32", 0.5), ("uint8", 0.25)]:
        picture, shape = rng.integers(0, 256, (side, side, 3), np.uint8).astype(dtype), (side // 3, side // 3, 3)
        resident, out = cupy.asarray(picture), cupy.empty(shape, dtype)
        case, ours = f"{dtype} {picture.shape} to {shape}", partial(tiletool.resample, resident, shape, "bicubic", out)
        theirs = peers.resampling(resident, shape)
        require(np.abs(ours().get() - _on_host(theirs()).astype(np.float32)).max() <= 1, case)
        yield beside_a_copy(case, ours, picture.nbytes + out.nbytes, target)
        yield versus(f"{case}, kernels", "PyTorch", *on_device(ours, theirs), 2)
        yield whole_job(case, partial(tiletool.resample, picture, shape, "bicubic"))

    for name in ("Q4_K", "Q8_0"):
        words = random_words(gguf.GGMLQuantizationType[name], shape := (2 * side, 2 * side))
        packed, resident = (_packed(name, shape, each) for each in (words, cupy.asarray(words)))
        out = cupy.empty(4 * side * side, "f4")
        (ours := partial(_decode, resident, out, "cuda"))()
        expected = gguf.dequantize(words[-8:], gguf.GGMLQuantizationType[name]).ravel()
        require(np.array_equal(out[-len(expected) :].get(), expected), case := f"{name} {packed.shape}")
        yield beside_a_copy(case, ours, words.nbytes + out.nbytes, 0.85)
        yield whole_job(case, partial(_decode, packed, np.empty(out.shape, out.dtype)))


def _packed(name, shape, words):
    format = next(each for each in ggml.BY_TYPE_ID.values() if each.name == name)
    return Packed.of(shape, {"codes": Part(name, ArrayReader(words))}, ggml.blocks, format)


def _decode(packed, out, device):
    execution = replace(choose_execution(device), memory=sys.maxsize)
    Decoding(packed, False, packed.shape, out.dtype, execution).fill(out)


def _on_host(array):
    return array.cpu().numpy() if hasattr(array, "cpu") else array.get()
