"""`tiletool.resample_batch` as a data loader uses it, on every core."""

import io
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import tiletool
from benchmarks.pictures import crops
from benchmarks.timing import best_times, require, versus
from tile_engine import usable_cores

MEAN, DEVIATION = (np.float32(each)[:, None, None] for each in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
RECIPE = {"fit": "outside", "crop": 224, "filter": "bilinear", "color": "rgb", "normalize": "imagenet"}


def by_pillow(content):
    picture = Image.open(io.BytesIO(content)).convert("RGB")
    width, height = (int(side * 256 / min(picture.size) + 0.5) for side in picture.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    cropped = picture.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + 224, top + 224))
    return (np.asarray(cropped).transpose(2, 0, 1).astype(np.float32) / 255 - MEAN) / DEVIATION


def compared(case, batches):
    """Each round takes the next batch."""
    ours_left, theirs_left = iter(batches), iter(batches)

    def ours():
        return tiletool.resample_batch(next(ours_left), 256, **RECIPE, transpose="ncyx")

    def theirs():
        return np.stack(list(pool.map(by_pillow, next(theirs_left))))

    with ThreadPoolExecutor(usable_cores()) as pool:
        require((np.abs(ours() - theirs()) * DEVIATION).max() <= 1.01 / 255, case)
        times = best_times(ours, theirs, seconds=0, rounds=len(batches) - 1)
    return versus(f"256 JPEGs {case} to normalised `ncyx`", "Pillow and NumPy", *times, 2)


def rows():
    random = np.random.default_rng(0)
    usual = random.choice([(500, 375), (375, 500), (500, 333), (333, 500), (500, 400)], 5 * 256)
    with tempfile.TemporaryDirectory() as name:
        for case, sizes in (
            ("of five sizes near 500x400", usual),
            ("each of its own size", random.integers(350, 550, usual.shape)),
        ):
            contents = [path.read_bytes() for path in crops(Path(name, case), sizes.tolist()).iterdir()]
            yield compared(case, [contents[start : start + 256] for start in range(0, len(contents), 256)])
