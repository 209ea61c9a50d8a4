"""How each lossy format's `--quality` looks beside JPEG's default. The defaults in `registry.py` come from this.

    python -m benchmarks.quality ../shared/data/images/photos

It needs `pip install ssimulacra2`. Each photograph is resized to two sizes, and the middle of each is coded by
tiletool's own writers.
"""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from ssimulacra2 import compute_ssimulacra2

from tiletool.formats.encoding import Encoding
from tiletool.formats.registry import AVIF, JPEG, WEBP
from tiletool.tensor.description import Description, Metadata, Storage

SHORT_SIDES, CROP = (400, 1200), 400
SETTINGS = [
    (JPEG, 90, "444"),
    *((WEBP, quality, "420") for quality in (85, 90, 92, 94, 95, 96, 98, 100)),
    *((AVIF, quality, "444") for quality in (70, 75, 78, 80, 82, 85, 90)),
    *((AVIF, quality, "420") for quality in (80, 85, 89)),
]


def crops(folder):
    for path in sorted(folder.glob("*.jpg")):
        with Image.open(path) as photograph:
            for side in SHORT_SIDES:
                resized = np.asarray(ImageOps.cover(photograph.convert("RGB"), (side, side), Image.Resampling.LANCZOS))
                top, left = ((length - CROP) // 2 for length in resized.shape[:2])
                yield resized[top : top + CROP, left : left + CROP].copy()


def measure(crop, target, encoding, scratch):
    """SSIMULACRA 2, PSNR in dB, and bits a pixel."""
    description = Description.of_picture((CROP, CROP), np.uint8, "rgb", False, Metadata(), Storage())
    target.write(coded := io.BytesIO(), [crop], description, encoding)
    decoded, paths = np.asarray(Image.open(coded)), [scratch / "before.ppm", scratch / "after.ppm"]
    for samples, path in zip((crop, decoded), paths, strict=True):
        Image.fromarray(samples).save(path)
    score = compute_ssimulacra2(*paths)
    psnr = 10 * np.log10(255**2 / np.mean((decoded - crop.astype(float)) ** 2))
    return score, psnr, 8 * len(coded.getvalue()) / CROP**2


def main(folder):
    pictures = list(crops(folder))
    print(
        "| Format | Quality | Chroma | SSIMULACRA 2 | Lowest | PSNR, dB | Bits a pixel |\n|---|--:|---|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for target, quality, chroma in SETTINGS:
            encoding = Encoding(quality, subsamples_chroma=chroma == "420")
            figures = np.array([measure(crop, target, encoding, Path(scratch)) for crop in pictures])
            (score, psnr, bits), lowest = figures.mean(axis=0), figures[:, 0].min()
            print(f"| {target.name} | {quality} | {chroma} | {score:.1f} | {lowest:.1f} | {psnr:.1f} | {bits:.2f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
