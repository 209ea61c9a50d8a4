"""Measurements stay within their range, classes stay classes, and a spacing is the one that was asked for."""

import numpy as np
import pytest
import rasterio
import tifffile
from rasterio.transform import Affine

from tests import reference
from tests.command.running import distance, files_in, lines, noise, pixels, resample, run, save
from tests.formats.test_maps import NORTH_UP, save_map

STEP = np.float32([[0] * 9 + [50] * 7] * 8)


def test_a_file_that_holds_measurements_does_not_overshoot(tmp_path):
    save_map(tmp_path / "in/geo.tif", STEP[None], transform=NORTH_UP)
    tifffile.imwrite(tmp_path / "in/nodata.tif", STEP, extratags=[(42113, "s", 0, "-1")])
    tifffile.imwrite(tmp_path / "in/imagej.tif", STEP, imagej=True)
    tifffile.imwrite(tmp_path / "in/stack.ome.tif", STEP)
    tifffile.imwrite(tmp_path / "in/plain.tif", STEP, resolution=(300, 300), resolutionunit="inch")
    resample(tmp_path / "in", tmp_path / "out", "--scale 0.5")
    for name in files_in(tmp_path / "out"):
        result = tifffile.imread(tmp_path / "out" / name)
        expected = reference.resample(STEP, (4, 8), "lanczos" if name == "plain.tif" else "bilinear")
        assert distance(result, expected) < 1e-3
        assert (result.min() >= 0 and result.max() <= 50.00001) == (name != "plain.tif")


@pytest.mark.parametrize("options", ["--scale 0.5", "--bin 2", "--spacing 60", "--scale 0.5 --no-antialias"])
def test_a_map_of_classes_keeps_its_classes_and_colours(tmp_path, options):
    classes, colors = np.uint8([1, 5, 9])[noise(4, 4) % 3], {1: (0, 0, 200, 255), 5: (9, 99, 0, 255), 9: (7, 7, 7, 255)}
    source = save_map(
        tmp_path / "in.tif", classes.repeat(2, 0).repeat(2, 1)[None], transform=NORTH_UP, photometric="palette"
    )
    with rasterio.open(source, "r+") as file:
        file.write_colormap(1, colors)
    resample(source, tmp_path / "out.tif", options)
    with rasterio.open(tmp_path / "out.tif") as result:
        assert result.read().tolist() == [classes.tolist()] and colors.items() <= result.colormap(1).items()
    resample(source, tmp_path / "preview.jpg", options)
    assert pixels(tmp_path / "preview.jpg").shape == (4, 4, 3)


@pytest.mark.parametrize(
    ("pixel", "asked", "spacing", "size"),
    [
        (10, "30", 30, 33),
        (10, "0.04km", 40, 25),
        (10, "80m", 80, 13),
        (0.2985821417, "y=1,x=1", 1, 30),
        (10, "7", 7, 143),
    ],
)
def test_the_spacing_is_exact_and_the_first_edge_stays(tmp_path, pixel, asked, spacing, size):
    east = np.tile((np.arange(100) + 0.5) * pixel, (100, 1))
    source = save_map(tmp_path / "in.tif", east[None], transform=Affine(pixel, 0, 500, 0, -pixel, 900))
    resample(source, tmp_path / "out.tif", f"--spacing {asked}")
    with rasterio.open(tmp_path / "out.tif") as result:
        assert (result.shape, result.transform) == ((size, size), Affine(spacing, 0, 500, 0, -spacing, 900))
        centres = (np.arange(size) + 0.5) * spacing
        assert np.abs(result.read(1)[:, 1:-2] - centres[1:-2]).max() < 0.03 * pixel


@pytest.mark.parametrize("name", ["lanczos", "area", "nearest", "mode"])
def test_a_far_edge_that_moves_out_brings_in_no_other_value(tmp_path, name):
    sizes = {"PhysicalSizeZ": 0.7071067811865476, "PhysicalSizeY": 0.1234567890123, "PhysicalSizeX": 0.1234567890123}
    tifffile.imwrite(tmp_path / "in.ome.tif", np.full((5, 13, 21), 9, np.uint8), metadata={"axes": "ZYX"} | sizes)
    for memory in ("1G", "16K"):
        resample(
            tmp_path / "in.ome.tif", tmp_path / "out.npy", f"--spacing z=1,y=1,x=1 --filter {name} --memory {memory}"
        )
        assert pixels(tmp_path / "out.npy").tolist() == np.full((4, 2, 3), 9).tolist()


def test_units_and_axes_that_have_the_spacing_already(tmp_path):
    source, volume = tmp_path / "in.ome.tif", noise(4, 8, 8)
    sizes = {"PhysicalSizeZ": 1, "PhysicalSizeY": 500.0001, "PhysicalSizeX": 500.0001}
    units = {"PhysicalSizeYUnit": "nm", "PhysicalSizeXUnit": "nm"}
    tifffile.imwrite(source, volume, metadata={"axes": "ZYX"} | sizes | units)
    assert (
        "Give each --spacing a unit" in resample(source, tmp_path / "o.tif", "--spacing z=1,y=1,x=1", status=1).stderr
    )
    assert "file's unit" in resample(source, tmp_path / "o.tif", "--spacing z=1s", status=1).stderr
    resample(source, tmp_path / "o.tif", "--spacing z=1parsec", status=2)
    resample(source, tmp_path / "o.tif", "--spacing 1 --align-corners", status=2)
    resample(source, tmp_path / "o.tif", "--spacing z=1000nm,y=0.5um,x=0.5µm")
    assert np.array_equal(tifffile.imread(tmp_path / "o.tif"), volume)
    resample(source, tmp_path / "o.tif", "--spacing iso")
    [line] = lines(run("info", tmp_path / "o.tif", "--json"))
    assert (line["shape"], line["spacing"]["z"]) == ([8, 8, 8], 0.5000001)
    assert (
        "no spacing" in resample(save(tmp_path / "a.npy", volume), tmp_path / "o.tif", "--spacing 1um", status=1).stderr
    )
