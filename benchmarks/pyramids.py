"""Whole processes that build pyramids. The samples are slow waves under a camera's noise."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import zarr
from affine import Affine

from benchmarks.programs import TILETOOL, run, script, times_into
from benchmarks.streaming import SHAPE, measured, memory_row, terms, write_tensor
from benchmarks.timing import Bounded, require, versus


def plane(side, seed):
    waves = np.sin(np.arange(side, dtype=np.float32) / 97 + seed / 31)
    noise = np.random.default_rng(seed).standard_normal((side, side), np.float32)
    return (2000 + 800 * np.outer(waves, waves[::-1]) + 15 * noise).astype(np.uint16)


def volume(folder):
    np.save(source := folder / "volume.npy", np.stack([plane(1024, z) for z in range(256)]))
    out, case = folder / "out/a.ome.zarr", "Four-level OME-Zarr of 256x1024x1024 uint16"
    ours = partial(run, TILETOOL, "resample", source, "-o", out, "--pyramid", 3, "--tile", "z=64,y=128,x=128")
    peers = {"tensorstore script": ("tensorstore_pyramid.py", 1, 5), "ngff-zarr": ("ngff_pyramid.py", 5, 1)}
    for peer, (name, target, rounds) in peers.items():
        theirs, smallest = partial(script, name, source, out), []
        for side in (ours, theirs):
            times_into(out.parent, side, rounds=1)
            smallest.append(zarr.open_array(out / "3" if (out / "3").exists() else out / "scale3/image")[...])
        require(np.abs(np.subtract(*smallest, dtype=float)).max() <= 3, case)
        yield versus(case, peer, *times_into(out.parent, ours, theirs, rounds=rounds), target)
    source.unlink()


def scene(folder):
    source, out, case = folder / "scene.tif", folder / "out/a.tif", "COG of 8192x8192 uint16"
    with rasterio.open(source, "w", "GTiff", 8192, 8192, 1, "EPSG:32633", Affine.scale(30, -30), "uint16") as file:
        file.write(plane(8192, 0), 1)
    ours = partial(run, TILETOOL, "resample", source, "-o", out, "--pyramid", "auto")
    sides = [ours, *(partial(script, "gdal_cog.py", source, out, predictor) for predictor in ("no", "yes"))]
    sizes, levels = [], []
    for side in sides:
        times_into(out.parent, side, rounds=1)
        sizes.append(out.stat().st_size)
        with rasterio.open(out, overview_level=3) as file:
            levels.append(file.read().astype(float))
    require(np.ptp(levels, axis=0).max() <= 3, case)
    seconds, *theirs = times_into(out.parent, *sides)
    for peer, own, size in zip(("GDAL", "GDAL with a predictor"), theirs, sizes[1:], strict=True):
        yield versus(case, peer, seconds, own, 2)
        yield Bounded(f"{case}: size, beside that of {peer}", 100 * sizes[0] / size, "%", 105)


def larger_than_memory(folder):
    source, out = write_tensor(folder / "large.npy", SHAPE, np.float32), folder / "large.ome.zarr"
    _, peak, _ = measured(f"resample --pyramid auto -o {out}", source)
    z, y, x = (term.reshape(-1, 4).mean(1) for term in terms(SHAPE))
    require(
        np.abs(zarr.open_array(out / "2")[...] - z[:, None, None] - y[:, None] - x).max() < 1e-4, "a pyramid of 4 GB"
    )
    yield memory_row("4 GB of float32, as an OME-Zarr pyramid", False, peak)


def rows():
    with tempfile.TemporaryDirectory() as name:
        for part in (volume, scene, larger_than_memory):
            yield from part(Path(name))
