"""`tiletool.resample` with Lanczos 3, on one thread, beside fast_image_resize and Pillow-SIMD."""

import os
import subprocess
import tempfile
from pathlib import Path

import cykooz_resizer as fir
import numpy as np

import tiletool
from benchmarks.timing import best_times, mean_of, require, versus
from tile_engine.cpu.processor import host

# Each has a label, the type, the channels, fast_image_resize's name for those, and two sizes as (width, height).
CASES = [
    ("RGB8", np.uint8, 3, "U8x3", (4032, 3024), (801, 601)),
    ("RGB8", np.uint8, 3, "U8x3", (1920, 1080), (224, 224)),
    ("RGB8", np.uint8, 3, "U8x3", (1920, 1080), (1280, 720)),
    ("RGB8", np.uint8, 3, "U8x3", (500, 375), (224, 224)),
    ("RGB8", np.uint8, 3, "U8x3", (1920, 1080), (3840, 2160)),
    ("uint16", np.uint16, 1, "U16", (4096, 4096), (1024, 1024)),
    ("float32", np.float32, 1, "F32", (4096, 4096), (1024, 1024)),
]
WITH_ALPHA = ("RGBA8", np.uint8, 4, "U8x4", (1920, 1080), (1280, 720))
PEER = "fast_image_resize"


class Case:
    def __init__(self, label, dtype, channels, pixel, size, target):
        self.name = f"{label} {size[0]}x{size[1]} to {target[0]}x{target[1]}"
        # Away from the ends of the range, since the peer clips between its passes.
        self.source = np.random.default_rng(0).integers(80, 176, (*size[::-1], channels), np.uint8).astype(dtype)
        self.pixel, self.target = getattr(fir.PixelType, pixel), target
        self.image = fir.ImageData(*size, self.pixel, self.source.tobytes())
        self.resizer = fir.Resizer()
        self.options = fir.ResizeOptions(fir.ResizeAlg.convolution(fir.FilterType.lanczos3))

    def sides(self, target, jobs=1):
        out = np.empty((*target[::-1], self.source.shape[2]), self.source.dtype)
        image, alpha = fir.ImageData(*target, self.pixel), out.shape[2] == 4

        def ours():
            return tiletool.resample(self.source, out.shape, out=out, alpha=alpha, jobs=jobs, device="cpu")

        def theirs():
            self.resizer.resize(self.image, image, self.options)
            return image

        return ours, theirs

    def compared(self, target_ratio):
        ours, theirs = self.sides(self.target)
        self.check(ours(), np.frombuffer(theirs().get_buffer(), self.source.dtype))
        return versus(self.name, PEER, *best_times(ours, theirs), target_ratio)

    def beside_pillow_simd(self, python):
        """It replaces Pillow, so it runs in another process, which keeps its own clock."""
        ours, their_times = self.sides(self.target)[0], []
        command = [python, Path(__file__).with_name("peers") / "pillow_simd.py"]
        with (
            tempfile.TemporaryDirectory() as folder,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer,
        ):
            np.save(source := Path(folder, "source.npy"), self.source)

            def theirs(keep_as=""):
                print(source, *self.target, keep_as, sep="\t", file=peer.stdin, flush=True)
                their_times.append(float(peer.stdout.readline()))

            theirs(result := Path(folder, "result.npy"))
            self.check(ours(), np.load(result))
            return versus(self.name, "Pillow-SIMD", best_times(ours, theirs)[0], min(their_times), 1)

    def check(self, ours, theirs):
        # The peers round after each pass, and with alpha twice more.
        error = np.abs(ours - theirs.reshape(ours.shape).astype(np.float32)).max()
        require(error <= (6 if ours.shape[2] == 4 else 2), self.name)


def rows():
    cases = [Case(*case) for case in CASES]
    # The peer uses AVX2 at most, so wider vectors must show.
    for_bytes = 1.5 if host().target.vector_bytes == 64 else 1.2
    compared = [case.compared(for_bytes if case.source.itemsize == 1 else 2.5) for case in cases]
    yield from compared
    yield mean_of(compared, 2)
    yield (with_alpha := Case(*WITH_ALPHA)).compared(1)
    if python := os.environ.get("PILLOW_SIMD_PYTHON"):
        yield from (case.beside_pillow_simd(python) for case in (*cases, with_alpha))
    yield every_size_new(cases[3])
    for case in (cases[0], cases[4], cases[6]):
        times = best_times(*(case.sides(case.target, jobs)[0] for jobs in (2, 1)))
        yield versus(f"{case.name}, two threads", "one thread", *times, 1.7)


def every_size_new(case):
    """No plan and no table of weights can be used again."""
    pairs = [case.sides((size, size - 1)) for size in range(74, 374)]
    ours, theirs = (lambda side=side: [pair[side]() for pair in pairs] for side in (0, 1))
    times = best_times(ours, theirs, seconds=0, rounds=1)
    return versus("RGB8 500x375 to 300 new sizes, each", PEER, *(time / 300 for time in times), 1)
