"""Whole processes on folders of JPEGs at quality 90, with start-up, a warm kernel cache and every core."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image

from benchmarks.timing import Row, best_times, require, versus
from tile_engine.cpu.workers import usable_cores

PHOTOS = Path(__file__).resolve().parents[2] / "shared/data/images/photos"
TILETOOL = Path(sys.executable).with_name("tiletool")
# An installed package has its bytecode, so a checkout may have too.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def run(*command):
    subprocess.run(list(map(str, command)), check=True, env=ENVIRONMENT)


def pixels(path):
    with Image.open(path) as picture:
        return np.asarray(picture, np.float32)


def decibels(first, second):
    """PSNR. Two programs may round a size differently, and then the pictures cannot be compared."""
    a, b = pixels(first), pixels(second)
    return 10 * np.log10(255**2 / max(np.mean((a - b) ** 2), 1e-9)) if a.shape == b.shape else None


def is_progressive(path):
    with Image.open(path) as picture:
        return "progressive" in picture.info


def folder_of(folder, files, copies):
    folder.mkdir()
    for copy in range(copies):
        for file in files:
            shutil.copyfile(file, folder / f"{copy}-{file.name}")
    return folder


def small_pictures(folder, photos, sizes):
    """Each photo in turn, brought to the next size."""
    folder.mkdir()
    previews = [Image.open(photo).resize((1000, 750), Image.Resampling.BOX) for photo in photos]
    for number, size in enumerate(sizes):
        previews[number % len(photos)].resize(size, Image.Resampling.BOX).save(folder / f"{number}.jpg", quality=90)
    return folder


def tiletool(source, size, *options, suffix="ours"):
    out = source.with_name(f"{source.stem}-{suffix}")
    run(TILETOOL, "resample", source, "-o", out, "--size", size, "-q", *options)
    return out


def against_vips(case, folder, size, target=None):
    out = folder.with_name(f"{folder.name}-vips")

    def theirs():
        run(sys.executable, Path(__file__).with_name("vips_folder.py"), folder, out, size, usable_cores())

    ours = tiletool(folder, size)
    theirs()
    names = sorted(path.name for path in folder.iterdir())
    agreement = [value for name in names[:12] if (value := decibels(ours / name, out / name))]
    require(agreement and min(agreement) > 30, case)
    times = best_times(lambda: tiletool(folder, size), theirs, seconds=0, rounds=4)
    return versus(f"{len(names):,} {case} to {size}, each", "pyvips", *(time / len(names) for time in times), target)


def against_the_codec(folder, size):
    """The least that any program must do: decode at the smallest size that serves, and encode."""

    def transcode(path):
        decoded = simplejpeg.decode_jpeg(path.read_bytes(), min_width=size)
        simplejpeg.encode_jpeg(np.ascontiguousarray(decoded[: size * 2 // 3, :size]), 90)

    def floor():
        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(transcode, folder.iterdir()))

    count = len(list(folder.iterdir()))
    times = best_times(lambda: tiletool(folder, size), floor, seconds=0, rounds=2)
    return versus(f"{count} progressive photos to {size}, each", "the codec alone", *(time / count for time in times))


def rows():
    if not PHOTOS.is_dir():
        print(f"skipped: the photographs are not in {PHOTOS}", file=sys.stderr)
        return
    photos = sorted(PHOTOS.glob("*.jpg"))
    progressive = list(filter(is_progressive, photos))
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        baseline = folder_of(root / "photos", [photo for photo in photos if photo not in progressive], 32)
        yield against_vips("photos", baseline, 1024, 1.25)

        once = folder_of(root / "once", photos, 1)
        quick, exact = (
            tiletool(once, 1024, "--format=png"),
            tiletool(once, 1024, "--format=png", "--exact", suffix="exact"),
        )
        worst = min(decibels(path, exact / path.name) for path in quick.iterdir())
        yield Row("The worst photo's PSNR in dB, in place of a ratio", "--exact", None, None, worst, 50)

        small = small_pictures(root / "small", photos, [(500, 375)] * 60)
        yield against_vips("pictures of 500x375", folder_of(root / "many", list(small.iterdir()), 25), 256, 2)
        sizes = np.random.default_rng(0).integers((400, 300), (600, 450), (1500, 2)).tolist()
        yield against_vips(
            "pictures of mixed sizes near 500x375", small_pictures(root / "mixed", photos, sizes), 256, 2
        )

        if progressive:
            yield against_vips("progressive photos", slow := folder_of(root / "progressive", progressive, 6), 1024)
            yield against_the_codec(slow, 1024)

        sides = lambda: tiletool(small / "0.jpg", 256), lambda: run(sys.executable, "-c", "import numpy, PIL.Image")
        yield versus("One small picture", "importing NumPy and Pillow", *best_times(*sides, seconds=5), 1 / 2.5)
