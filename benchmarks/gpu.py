"""On a GPU. Kernels are timed by device events with a full queue; whole jobs by the clock, from host to host."""

import math
import sys
from dataclasses import replace
from functools import partial

import gguf
import numpy as np

import tiletool
from benchmarks.decoding import random_words
from benchmarks.launching import host_rows
from benchmarks.timing import best_times, require, versus
from tile_engine import why_no_gpu
from tiletool.ops.decode import ggml
from tiletool.ops.decode.operation import Decoding
from tiletool.ops.decode.packed import Packed, Part
from tiletool.tensor.readers import ArrayReader
from tiletool.tuning.choice import choose_execution

_ROUNDS = 5
_CALLS = 5  # Between two events.
_BALLAST_BYTES, _MOST_BALLAST = 1 << 30, 512  # The driver's queue holds about a thousand entries.


def rows():
    if reason := why_no_gpu():
        raise SystemExit(f"there is no GPU to time: {reason}")
    import cupy

    yield from Contest(cupy, Peers(cupy)).rows()
    yield from host_rows(cupy)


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


class Contest:
    def __init__(self, cupy, peers, shrink=1):
        """Every length is divided by `shrink`, so that the emulator can run this."""
        self._cupy, self._peers, self._shrink = cupy, peers, shrink
        self._random = np.random.default_rng(0)
        self._ballast = [cupy.empty(_BALLAST_BYTES // shrink**3, np.uint8) for _ in range(2)]

    def rows(self):
        """Targets are for arrays far larger than the L2 cache."""
        for shape, target in [((256, 1024, 1024), 0.85), ((1, 4096, 4096), None), ((1, 256, 256), None)]:
            volume = self._random.random(self._scaled(*shape), np.float32)
            for op, axis in [("sum", 0), ("sum", 2), ("max", 0), ("std", 0)] if target else [("sum", 1)]:
                yield from self._reduction(volume, op, axis, target)
        for before, after, is_large in [
            ((8192, 8192), (2730, 2730), True),
            ((8192, 8192), (512, 512), True),
            ((1080, 1920), (224, 224), False),
            ((375, 500), (192, 256), False),
        ]:
            for dtype, target in [("float32", 0.5), ("uint8", 0.25)]:
                picture = self._picture(*before).astype(dtype)
                yield from self._resampling(picture, (*self._scaled(*after), 3), target if is_large else None)
        yield from self._batch()
        for name in ("Q4_K", "Q8_0"):
            yield from self._decoding(name)

    def _reduction(self, volume, op, axis, target):
        resident, case = self._cupy.asarray(volume), f"float32 {volume.shape} {op}, axis {axis}"
        ours = partial(tiletool.reduce, resident, op, axis)
        require(np.allclose(result := ours().get(), getattr(volume, op)(axis), rtol=1e-4), case)
        yield self._beside_a_copy(case, ours, volume.nbytes + result.nbytes, target)
        for peer, theirs in self._peers.reductions(resident, op, axis):
            require(np.allclose(result, _on_host(theirs()), rtol=1e-4), case)
            yield versus(f"{case}, kernels", peer, *self._on_device(ours, theirs))
        yield _whole_job(case, partial(tiletool.reduce, volume, op, axis))

    def _resampling(self, picture, shape, target):
        resident, out = self._cupy.asarray(picture), self._cupy.empty(shape, picture.dtype)
        case = f"{picture.dtype} {picture.shape} to {shape}"
        ours, theirs = (
            partial(tiletool.resample, resident, shape, "bicubic", out),
            self._peers.resampling(resident, shape),
        )
        require(_within_a_level(ours(), theirs()), case)
        yield self._beside_a_copy(case, ours, picture.nbytes + out.nbytes, target)
        yield versus(f"{case}, kernels", "PyTorch", *self._on_device(ours, theirs), 2)
        yield _whole_job(case, partial(tiletool.resample, picture, shape, "bicubic"))

    def _batch(self):
        sizes = self._random.integers(300, 1400, (max(2, 90 // self._shrink), 2))
        pictures, (side,) = [self._picture(*size) for size in sizes.tolist()], self._scaled(224)
        resident, case = list(map(self._cupy.asarray, pictures)), f"{len(sizes)} RGB8 pictures of mixed sizes to {side}"
        batch = partial(tiletool.resample_batch, size=side, fit="stretch", filter="bicubic")
        each = [self._peers.resampling(picture, (side, side, 3)) for picture in resident]
        require(all(map(_within_a_level, batch(resident), (theirs() for theirs in each))), case)
        times = self._on_device(partial(batch, resident), lambda: [theirs() for theirs in each], calls=1)
        yield versus(f"{case}, kernels", "PyTorch", *times, 2)
        yield _whole_job(case, partial(batch, pictures))

    def _decoding(self, name):
        shape = tuple(max(256, size) for size in self._scaled(16384, 16384))
        words = random_words(kind := gguf.GGMLQuantizationType[name], shape)
        packed, resident = (_packed(name, shape, each) for each in (words, self._cupy.asarray(words)))
        out = self._cupy.empty(math.prod(shape), "f4")
        (ours := partial(_decode, resident, out, "cuda"))()
        expected = gguf.dequantize(words[-8:], kind).ravel()
        require(np.array_equal(out[-len(expected) :].get(), expected), case := f"{name} {shape}")
        yield self._beside_a_copy(case, ours, words.nbytes + out.nbytes, 0.85)
        yield _whole_job(case, partial(_decode, packed, np.empty(out.shape, out.dtype)))

    def _scaled(self, *lengths):
        return tuple(max(min(length, 4), length // self._shrink) for length in lengths)

    def _picture(self, height, width):
        return self._random.integers(0, 256, (*self._scaled(height, width), 3), np.uint8)

    def _beside_a_copy(self, case, ours, moved, target):
        """The ceiling is a copy that reads and writes as many bytes, together, as the kernel must."""
        source, copy = self._cupy.asarray(np.ones(moved // 2, np.uint8)), self._cupy.empty(moved // 2, np.uint8)
        own, ceiling = self._on_device(ours, partial(_copy, source, copy))
        return versus(f"{case}, kernels", f"a device copy, at {moved / ceiling / 1e9:,.0f} GB/s", own, ceiling, target)

    def _on_device(self, *sides, calls=None):
        """Each side's best time. They take turns, on the default stream, which both peers use too."""
        return np.min([[self._seconds(run, calls or _CALLS) for run in sides] for _ in range(_ROUNDS)], 0).tolist()

    def _seconds(self, run, calls):
        """Copies keep the GPU busy until the host has queued every call, so that none of its time is counted."""
        cuda, copies = self._cupy.cuda, 2
        while (copies := 2 * copies) <= _MOST_BALLAST:
            for _ in range(copies):
                _copy(*self._ballast)
            (start := cuda.Event()).record()
            for _ in range(calls):
                run()
            (stop := cuda.Event()).record()
            was_ahead = not start.done
            stop.synchronize()
            if was_ahead:
                return cuda.get_elapsed_time(start, stop) / 1e3 / calls
        raise SystemExit("the host cannot get ahead of the GPU, so a call must be waiting for it")


def _whole_job(case, job):
    times = best_times(partial(job, device="cuda"), partial(job, device="cpu"), rounds=2, seconds=0)
    return versus(f"{case}, whole job", "tiletool on every core", *times)


def _copy(source, target):
    target.data.copy_from_device_async(source.data, source.nbytes)


def _within_a_level(ours, theirs):
    return np.abs(ours.get() - _on_host(theirs).astype(np.float32)).max() <= 1


def _packed(name, shape, words):
    format = next(each for each in ggml.BY_TYPE_ID.values() if each.name == name)
    return Packed.of(shape, {"codes": Part(name, ArrayReader(words))}, ggml.blocks, format)


def _decode(packed, out, device):
    execution = replace(choose_execution(device), memory=sys.maxsize)
    Decoding(packed, False, packed.shape, out.dtype, execution).fill(out)


def _on_host(array):
    return array.cpu().numpy() if hasattr(array, "cpu") else array.get()
