"""Runs in Pillow-SIMD's own environment. Each line names a source and a size, and is answered with the seconds."""

import functools
import sys
import time

import numpy as np
from PIL import Image


@functools.lru_cache(maxsize=1)
def picture(path):
    samples = np.load(path)
    return Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)


for line in sys.stdin:
    source, width, height, keep_as = line.rstrip("\n").split("\t")
    image = picture(source)
    start = time.perf_counter()
    result = image.resize((int(width), int(height)), Image.Resampling.LANCZOS)
    seconds = time.perf_counter() - start
    if keep_as:
        np.save(keep_as, np.asarray(result))
    print(seconds, flush=True)
