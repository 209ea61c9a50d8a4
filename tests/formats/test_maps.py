"""GeoTIFFs keep their ground, their coordinate system and their nodata. GDAL reads them back, through rasterio."""

import numpy as np
import pytest
import rasterio
import tifffile
from rasterio.control import GroundControlPoint
from rasterio.transform import Affine

from tests.command.running import files_in, messages, noise, reduce, resample

NORTH_UP = Affine(30, 0, 500_000, 0, -30, 4_000_000)


def save_map(path, bands, tags=None, **profile):
    path.parent.mkdir(exist_ok=True)
    count, height, width = bands.shape
    profile = {"crs": "EPSG:32633"} | profile
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile) as file:
        file.update_tags(**tags or {})
        file.write(bands)
    return path


@pytest.mark.parametrize(("kind", "tie_point"), [("Point", (500030, 3999970)), ("Area", (500000, 4000000))])
def test_the_tie_point_follows_the_kind_of_pixel(tmp_path, kind, tie_point):
    source = save_map(tmp_path / "in.tif", noise(1, 4, 4), {"AREA_OR_POINT": kind}, transform=NORTH_UP)
    resample(source, tmp_path / "out.tif", "--scale 0.5")
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert tiff.pages.first.tags["ModelPixelScaleTag"].value[:2] == (60, 60)
        assert tiff.pages.first.tags["ModelTiepointTag"].value == (0, 0, 0, *tie_point, 0)


@pytest.mark.parametrize(
    ("options", "to_input"),
    [
        ("--spacing y=90,x=40", Affine.scale(4 / 3, 3)),
        ("--size 6 --fit cover", Affine.translation(2, 0) @ Affine.scale(2)),
        ("--size 8 --fit pad", Affine.translation(0, -2) @ Affine.scale(2)),
        ("--bin 5", Affine.scale(5)),
        ("--shape y=2,x=4 --align-corners", Affine.translation(-2, -5) @ Affine.scale(5, 11)),
    ],
)
def test_each_pixel_stays_on_its_ground(tmp_path, options, to_input):
    transforms = {"upright": NORTH_UP, "rotated": NORTH_UP @ Affine.rotation(30)}
    for name, transform in transforms.items():
        for kind in ("Area", "Point"):
            save_map(tmp_path / f"in/{name}-{kind}.tif", noise(1, 12, 16), {"AREA_OR_POINT": kind}, transform=transform)
    resample(tmp_path / "in", tmp_path / "out", options)
    for name in files_in(tmp_path / "in"):
        with rasterio.open(tmp_path / "out" / name) as result:
            assert result.crs == "EPSG:32633"
            assert result.transform.almost_equals(transforms[name.split("-")[0]] @ to_input, 1e-6), name


def test_control_points_band_notes_and_overviews(tmp_path):
    points = [GroundControlPoint(row, column, column * 10, -row * 10) for row, column in ((0, 0), (64, 8), (10, 48))]
    source = save_map(tmp_path / "in.tif", noise(2, 64, 48, dtype=np.int16), gcps=points, tiled=True, interleave="band")
    with rasterio.open(source, "r+") as file:
        file.descriptions, file.scales = ("red", "near infrared"), (0.5, 2)
        file.update_tags(1, STATISTICS_MEAN="3")
        file.build_overviews([2, 4])
    assert not messages(resample(source, tmp_path / "out.tif", "--scale 0.5"), "warning")
    with rasterio.open(tmp_path / "out.tif") as result:
        assert (result.count, result.shape, result.tags(1)) == (2, (32, 24), {})
        assert (result.descriptions, result.scales) == (("red", "near infrared"), (0.5, 2))
        assert [(point.row, point.col, point.x) for point in result.gcps[0]] == [(0, 0, 0), (32, 4, 80), (5, 24, 480)]


def test_nodata_carries_no_weight_and_keeps_its_tag(tmp_path):
    source = save_map(tmp_path / "in.tif", np.int16([[[10, 20], [30, -9999]]]), transform=NORTH_UP, nodata=-9999)
    for options, samples, nodata in [
        ("--size 1", [[20]], -9999),
        ("--size 1x2 --fit pad", [[20], [-9999]], -9999),
        ("--size 1 --nodata none", [[-2485]], None),
        ("--size 1 --nodata 10", [[-3316]], 10),
    ]:
        resample(source, tmp_path / "out.tif", f"{options} --filter area")
        with rasterio.open(tmp_path / "out.tif") as result:
            assert (result.read(1).tolist(), result.nodata) == (samples, nodata)
    assert "nodata value -9999" in resample(source, tmp_path / "out.tif", "--size 1 --dtype uint8", status=1).stderr


def test_a_mean_of_bands_is_a_map_whose_holes_are_marked(tmp_path):
    source = save_map(tmp_path / "in.tif", np.int16([[[10, -1, -1]], [[20, 7, -1]]]), transform=NORTH_UP, nodata=-1)
    reduce(source, f"--op mean --axis c -o {tmp_path}/out.tif")
    with rasterio.open(tmp_path / "out.tif") as result:
        assert (result.transform, result.dtypes) == (NORTH_UP, ("float32",))
        assert result.read(1, masked=True).tolist() == [[15, 7, None]]


def test_public_maps_keep_their_bounds_and_get_no_new_holes(shared, tmp_path):
    folder = shared / "data/images/tiff-geo"
    resample(folder, tmp_path, "--scale 0.5")
    for name in files_in(folder):
        with rasterio.open(folder / name) as source, rasterio.open(tmp_path / name) as result:
            assert result.bounds == pytest.approx(source.bounds, rel=1e-12), name
            assert (result.crs, result.count, str(result.nodata)) == (source.crs, source.count, str(source.nodata))
            assert bool(result.compression) == bool(source.compression)
    with rasterio.open(folder / "RGB.byte.tif") as source, rasterio.open(tmp_path / "RGB.byte.tif") as result:
        holes = source.read() == 0
        # 718 by 791 becomes 359 by 396, so an output's cell lies within these rows and columns.
        near = np.lib.stride_tricks.sliding_window_view(np.pad(holes, ((0, 0), (1, 1), (2, 2))), (4, 5), (1, 2))
        is_inside_valid_ground = ~near[:, ::2, ::2].any((3, 4))
        assert is_inside_valid_ground.mean() > 0.6
        assert result.read()[is_inside_valid_ground].all()


def test_holes_survive_lerc_and_sparse_storage(tmp_path):
    bands, lowest = noise(3, 20, 32).astype(np.float32), np.finfo(np.float32).min
    bands[:, 7] = bands[0, :4, :5] = np.nan
    sparse = np.where(np.arange(32) < 16, lowest, bands[:1, 8:])
    tiles = {"transform": NORTH_UP, "tiled": True, "blockxsize": 16, "blockysize": 16}
    save_map(tmp_path / "in/bands.tif", bands, compress="lerc_zstd", **tiles)
    save_map(tmp_path / "in/alike.tif", bands[1:], compress="lerc", transform=NORTH_UP)
    save_map(tmp_path / "in/sparse.tif", sparse, nodata=lowest, sparse_ok=True, **tiles)
    assert "warning" not in resample(tmp_path / "in", tmp_path / "out", "--scale 1").stderr
    for name, expected in (("bands", bands), ("alike", bands[1:]), ("sparse", sparse)):
        with rasterio.open(tmp_path / f"out/{name}.tif") as result:
            assert np.array_equal(result.read(), expected, equal_nan=True), name


def test_a_palette_that_was_set_after_the_samples_is_kept(tmp_path):
    source = save_map(tmp_path / "in.tif", noise(1, 8, 8) % 2, transform=NORTH_UP)
    with rasterio.open(source, "r+") as file:
        file.write_colormap(1, {0: (0, 0, 200), 1: (9, 99, 0)})
    resample(source, tmp_path / "out.tif", "--scale 2 --filter nearest")
    with rasterio.open(tmp_path / "out.tif") as result:
        assert result.colormap(1)[1] == (9, 99, 0, 255)
    resample(source, tmp_path / "out.tif", "--scale 1 --filter bilinear")
    with rasterio.open(tmp_path / "out.tif") as result:
        assert [band.name for band in result.colorinterp] == ["red", "green", "blue"]
