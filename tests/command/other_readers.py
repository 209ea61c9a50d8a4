"""Other programs' readers of what tiletool writes."""

import importlib
import itertools
import sys

import numpy as np
import tifffile

from tests import reference


def imported(name):
    """These libraries import CuPy if they can, and the emulator has to come before that."""
    if "cupy" in sys.modules:
        return importlib.import_module(name)
    sys.modules["cupy"] = None
    try:
        return importlib.import_module(name)
    finally:
        del sys.modules["cupy"]


zarr = imported("zarr")


def ome_levels(path):
    """Once ome-zarr-models has validated the image: the levels' samples by zarr-python, and its model."""
    group = zarr.open_group(path, mode="r")
    image = imported("ome_zarr_models.v05").Image.from_zarr(group)
    return [group[each.path][...] for each in image.ome_attributes.multiscales[0].datasets], image.ome_attributes


def tiff_levels(path, series=0):
    with tifffile.TiffFile(path) as file:
        return [level.asarray() for level in file.series[series].levels]


def mean_of_the_valid(samples, shape, nodata):
    means, valid = reference.with_nodata(samples, shape, nodata, "area")
    return np.where(valid > 0.5 - 1e-9, means, nodata)


def check_each_is_the_mean_of_the_one_before(levels, **options):
    assert len(levels) > 1
    for before, level in itertools.pairwise(levels):
        if "nodata" in options:
            expected = mean_of_the_valid(before, level.shape, options["nodata"])
        else:
            expected = reference.resample(before, level.shape, "area", **options)
        np.testing.assert_allclose(level, expected, rtol=2e-6, atol=0.51 if level.dtype.kind in "iu" else 1e-6)
