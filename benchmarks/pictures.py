"""Folders of pictures for the benchmarks, all cut from the public photographs."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image

PHOTOS = Path(__file__).resolve().parents[2] / "shared/data/images/photos"
SAVING = {"jpg": {"quality": 90}, "webp": {"quality": 90}, "png": {}, "tif": {"compression": "tiff_lzw"}}


def is_progressive(path):
    with Image.open(path) as picture:
        return "progressive" in picture.info


def copies(folder, files, count):
    folder.mkdir()
    for copy in range(count):
        for file in files:
            shutil.copyfile(file, folder / f"{copy}-{file.name}")
    return folder


def crops(folder, sizes, suffix="jpg"):
    """A picture of each (width, height), from each photograph in turn, at a seeded place."""
    folder.mkdir()
    rng, photos = np.random.default_rng(0), [np.asarray(Image.open(path)) for path in sorted(PHOTOS.glob("*.jpg"))]
    for number, (width, height) in enumerate(sizes):
        photo = photos[number % len(photos)]
        top, left = (
            rng.integers(length - part + 1) for length, part in zip(photo.shape, (height, width), strict=False)
        )
        crop = Image.fromarray(photo[top : top + height, left : left + width])
        crop.save(folder / f"{number}.{suffix}", **SAVING[suffix])
    return folder


def decibels(first, second):
    """PSNR. Two programs may round a size differently, and then the pictures cannot be compared."""
    a, b = (np.asarray(Image.open(path), np.float32) for path in (first, second))
    return 10 * np.log10(255**2 / max(np.mean((a - b) ** 2), 1e-9)) if a.shape == b.shape else None
