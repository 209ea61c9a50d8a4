"""Signals, volumes and labels, on one thread."""

import numpy as np
import skimage.transform
from rasterio.enums import Resampling
from rasterio.io import MemoryFile
from rasterio.transform import Affine

import tiletool
from benchmarks.timing import best_times, require, versus


def volume():
    # Smooth, since the peer antialiases with a Gaussian and then interpolates.
    z, y, x = np.ogrid[:256, :256, :256]
    source = (np.sin(z / 40) + np.cos(y / 30) * np.sin(x / 50)).astype(np.float32)
    out, case = np.empty((128,) * 3, np.float32), "float32 256^3 to 128^3, bilinear"

    def ours():
        return tiletool.resample(source, out.shape, "bilinear", out, jobs=1)

    def theirs():
        return skimage.transform.resize(source, out.shape, order=1, anti_aliasing=True)

    require(np.abs(ours() - theirs()).max() < 0.02, case)
    return versus(case, "scikit-image", *best_times(ours, theirs, rounds=3), 10)


def signal(rng):
    samples = rng.random(1 << 24, np.float32)
    picture = samples.reshape(4096, 4096)

    def ours():
        return tiletool.resample(samples, (1 << 22,), jobs=1)

    # Far from the ends, every output of a shrink by 4 has the same 24 weights.
    weights = np.sinc(distances := (np.arange(24) - 11.5) / 4) * np.sinc(distances / 3)
    case = "float32 Lanczos, 16.8 M samples in a row to a quarter"
    require(np.allclose(ours()[3:1000], np.correlate(samples[:4010], weights / weights.sum())[2::4], atol=1e-5), case)
    times = best_times(ours, lambda: tiletool.resample(picture, (2048, 2048), jobs=1), rounds=3)
    return versus(case, "the same as a square", *times, 0.2)


def labels(name, source, target):
    case = f"mode of {name}, uint8 4096x4096 to 224x224"
    profile = {"width": 4096, "height": 4096, "count": 1, "dtype": "uint8", "transform": Affine.scale(2, -2)}
    with MemoryFile() as file, file.open(driver="MEM", **profile) as dataset:
        dataset.write(source, 1)

        def ours():
            return tiletool.resample(source, (224, 224), "mode", jobs=1)

        def theirs():
            return dataset.read(1, out_shape=(224, 224), resampling=Resampling.mode)

        # GDAL counts the pixels that a cell's edge cuts as whole ones, which tips some close votes.
        require(np.mean(ours() == theirs()) > 0.8, case)
        return versus(case, "GDAL", *best_times(ours, theirs), target)


def regions(count, rng):
    """A segmentation: each pixel has the label of the nearest of `count` seeds."""
    from scipy.spatial import KDTree

    pixels = np.indices((2048, 2048)).reshape(2, -1).T
    nearest = KDTree(rng.random((count, 2)) * 2048).query(pixels)[1].reshape(2048, 2048)
    return rng.integers(0, 150, count, np.uint8)[nearest].repeat(2, 0).repeat(2, 1)


def rows():
    rng = np.random.default_rng(0)
    yield signal(np.random.default_rng(0))
    yield volume()
    yield labels("2,000 regions", segmented := regions(2000, rng), target=1)
    speckled = np.where(rng.random(segmented.shape) < 0.3, rng.integers(0, 16, segmented.shape, np.uint8), segmented)
    yield labels("the same with 30% speckle", speckled, target=1)
