"""`--pyramid`, `--tile` and `--compress` in a TIFF, as tifffile, libtiff, GDAL and rio-cogeo read it."""

import itertools

import numpy as np
import pytest
import rasterio
import tifffile
from affine import Affine
from PIL import Image
from rio_cogeo.cogeo import cog_validate

import tiletool
from tests import reference
from tests.command.other_readers import check_each_is_the_mean_of_the_one_before, mean_of_the_valid, tiff_levels
from tests.command.running import distance, files_in, lines, noise, pixels, reduce, resample, run, save, waves
from tests.test_manual import blocks

GROUND = Affine(30, 0, 500_000, 0, -30, 4_000_000)


def save_map(path, bands, mask=None, colors=None, **options):
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, "EPSG:32633", GROUND, bands.dtype, **options) as file:
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
        if colors is not None:
            file.write_colormap(1, colors)
    return path


def overviews(path, read=lambda file: file.read()):
    """By GDAL, of a file that passes the strict validation. All of them lie on the same ground."""
    assert cog_validate(path, strict=True, quiet=True) == (True, [], [])
    with rasterio.open(path) as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and file.crs == "EPSG:32633"
        levels, bounds, count = [read(file)], file.bounds, len(file.overviews(1))
    for level in range(count):
        with rasterio.open(path, overview_level=level) as file:
            assert file.bounds == pytest.approx(bounds, rel=1e-12)
            levels.append(read(file))
    return levels


@pytest.mark.parametrize(("dtype", "compress"), [("u1", "lzw"), ("u2", "deflate"), ("i2", "none"), ("f4", "zstd")])
def test_a_map_becomes_a_cloud_optimized_geotiff(tmp_path, dtype, compress):
    bands = noise(3, 701, 1030, dtype=np.uint16).astype(dtype)
    source, out = save_map(tmp_path / "a.tif", bands), tmp_path / "cog.tif"
    assert "warning" not in resample(source, out, f"--pyramid auto --tile 256 --compress {compress}").stderr
    levels = overviews(out)
    assert [level.shape[1:] for level in levels] == [(701, 1030), (351, 515), (176, 258), (88, 129)]
    np.testing.assert_array_equal(levels[0], bands)
    check_each_is_the_mean_of_the_one_before(levels)
    np.testing.assert_array_equal(tiletool.open(out), np.moveaxis(bands, 0, -1))
    [facts] = tiletool.info(out)
    assert (facts["chunks"], facts["levels"]) == ([256, 256], [[351, 515, 3], [176, 258, 3], [88, 129, 3]])
    assert (facts["crs"], facts["bounds"]) == ("EPSG:32633", [500_000, 4_000_000 - 701 * 30, 530_900, 4_000_000])


@pytest.mark.parametrize(("dtype", "nodata"), [("i2", -9999), ("f4", np.nan)])
def test_missing_samples_stay_out_of_every_level(tmp_path, dtype, nodata):
    bands = noise(1, 300, 401).astype(dtype)
    bands[0, 50:211, 33:150] = bands[0, ::7, ::3] = nodata
    resample(save_map(tmp_path / "a.tif", bands, nodata=nodata), out := tmp_path / "cog.tif", "--pyramid 3 --tile 64")
    check_each_is_the_mean_of_the_one_before(overviews(out), nodata=nodata)
    assert [mask.any() and not mask.all() for mask in overviews(out, lambda file: file.read_masks())] == [True] * 4


def test_every_level_has_its_mask(tmp_path):
    bands, valid = noise(3, 300, 401), np.ones((300, 401), bool)
    valid[50:211, 33:150] = valid[::7, ::3] = False
    resample(save_map(tmp_path / "a.tif", bands, valid), out := tmp_path / "cog.tif", "--pyramid 2 --tile 128")
    expected = np.where(valid, bands, np.nan)
    for level in overviews(out, lambda file: file.read(masked=True)):
        expected = mean_of_the_valid(expected, level.shape, np.nan)
        np.testing.assert_allclose(level.astype(float).filled(np.nan), expected, atol=0.501)
    np.testing.assert_array_equal(tiletool.open(out).mask, valid)


def test_a_maps_classes_are_counted_and_keep_their_colours(tmp_path):
    classes = noise(1, 131, 200) % 4 * 10
    source = save_map(tmp_path / "a.tif", classes, colors={10: (255, 0, 0, 255), 30: (0, 0, 255, 255)})
    resample(source, out := tmp_path / "cog.tif", "--pyramid 2 --tile 64")
    levels = overviews(out)
    for before, level in itertools.pairwise(levels):
        np.testing.assert_array_equal(level, reference.mode(before, level.shape))
    assert overviews(out, lambda file: file.colormap(1)[30]) == [(0, 0, 255, 255)] * 3
    assert "labels" in resample(source, out, "--compress jpeg", status=1).stderr


def test_a_hidden_colour_does_not_show_in_a_level(tmp_path):
    rgba = noise(90, 131, 4)
    rgba[..., 3] = np.where(rgba[..., 3] > 100, 255, 0)
    resample(save(tmp_path / "a.png", rgba), out := tmp_path / "a.tif", "--pyramid 1 --tile 32")
    np.testing.assert_array_equal((levels := tiff_levels(out))[0], rgba)
    check_each_is_the_mean_of_the_one_before(levels, alpha=True)


def test_a_stack_has_its_levels_under_each_plane(tmp_path):
    stack, options = noise(3, 2, 99, 140, dtype=np.uint16), {"axes": "ZCYX", "spacing": 2.0, "unit": "um"}
    tifffile.imwrite(source := tmp_path / "a.tif", stack, imagej=True, resolution=(4, 4), metadata=options)
    resample(source, out := tmp_path / "b.tif", "--pyramid auto --tile y=32,x=48")
    levels = tiff_levels(out)
    assert [level.shape for level in levels] == [(3, 2, 99, 140), (3, 2, 50, 70), (3, 2, 25, 35)]
    np.testing.assert_array_equal(levels[0], stack)
    check_each_is_the_mean_of_the_one_before(levels)
    with tifffile.TiffFile(out) as file:
        assert file.is_ome and 'PhysicalSizeX="0.25"' in file.ome_metadata and len(file.pages) == 6
        assert file.series[0].levels[2].keyframe.resolution == pytest.approx((40_000 / 4, 40_000 * 25 / 99))
    assert tiletool.info(out)[0]["levels"] == [[3, 2, 50, 70], [3, 2, 25, 35]]


def test_each_series_of_a_big_tiff_has_levels(tmp_path):
    with tifffile.TiffWriter(source := tmp_path / "a.ome.tif", bigtiff=True) as file:
        for samples in (arrays := [noise(70, 50), noise(2, 40, 65, dtype=np.uint16)]):
            file.write(samples, photometric="minisblack")
    resample(source, out := tmp_path / "b.ome.tif", "--pyramid 40 --filter nearest --tile 16")
    for number, samples in enumerate(arrays):
        np.testing.assert_array_equal((levels := tiff_levels(out, number))[0], samples)
        np.testing.assert_array_equal(levels[1], reference.resample(samples, levels[1].shape, "nearest"))
        assert levels[-1].size == samples.size // np.prod(samples.shape[-2:]) < levels[-2].size


@pytest.mark.parametrize(("quality", "most"), [("", 8), ("--quality 70", 14)])
def test_jpeg_tiles_show_the_picture_and_keep_its_tags(tmp_path, quality, most):
    (tags := Image.Exif())[271], tags.get_ifd(34665)[36867] = "Maker", "2020:01:02 03:04:05"
    source = save(tmp_path / "a.png", picture := waves(150, 201), exif=tags)
    resample(source, out := tmp_path / "a.tif", f"--pyramid 1 --compress jpeg --tile 64 {quality}")
    assert 0 < distance(pixels(out), picture) <= most and distance(tiff_levels(out)[0], picture) <= most
    with tifffile.TiffFile(out) as file:
        tags = file.pages.first.tags
        assert (tags.valueof(271), tags.valueof(34665)["DateTimeOriginal"]) == ("Maker", "2020:01:02 03:04:05")


@pytest.mark.parametrize("tile", ["", "--tile 16"])
@pytest.mark.parametrize("compress", ["none", "deflate", "zstd", "lzw"])
def test_a_reduction_is_compressed_in_strips_or_tiles(tmp_path, compress, tile):
    source = save(tmp_path / "a.npy", samples := noise(5, 40, 50) // 64)
    for op, expected in (("max", samples.max(0)), ("all", samples.all(0))):
        reduce(source, f"--op {op} --axis z -o {tmp_path}/b.tif --compress {compress} {tile}")
        np.testing.assert_array_equal(pixels(tmp_path / "b.tif"), expected)
        with tifffile.TiffFile(tmp_path / "b.tif") as file:
            page = file.pages.first
            assert (page.is_tiled, page.compression.name.lower().removeprefix("adobe_")) == (bool(tile), compress)


@pytest.mark.parametrize("is_map", [False, True])
def test_the_bytes_depend_on_neither_jobs_nor_memory(tmp_path, is_map):
    samples = np.random.default_rng(0).normal(size=(1, 1201, 3001)).astype(np.float32)
    samples[0, 511::256, ::50] = np.nan
    source = save_map(tmp_path / "a.tif", samples) if is_map else save(tmp_path / "a.npy", samples[0])
    outputs = [resample(source, "-", f"--format tif --pyramid 3 {way}").stdout for way in ("-j 1 --memory 2M", "-j 3")]
    assert outputs[0] == outputs[1]
    (out := tmp_path / "b.tif").write_bytes(outputs[0])
    levels = tiff_levels(out)
    for before, level in itertools.pairwise(levels):
        np.testing.assert_array_equal(level, tiletool.resample(before, level.shape, "area"))


@pytest.mark.parametrize(
    ("output", "options", "status", "cause"),
    [
        ("b.png", "--pyramid 2", 2, "--pyramid is for TIFF and Zarr"),
        ("out/", "--tile 64", 1, "--tile is for TIFF and Zarr"),
        ("b.zarr", "--compress lzw", 2, "Zarr has no --compress lzw"),
        ("b.tif", "--pyramid some", 2, "not a number of levels"),
        ("b.tif", "--tile 0", 2, "not a size"),
        ("b.tif", "--tile 100", 1, "multiples of 16"),
        ("b.tif", "--tile 65536", 1, "the limit is 1 GiB"),
        ("b.tif", "--compress jpeg --nodata 0", 1, "missing samples"),
        ("b.tif", "--compress jpeg --filter mode", 1, "labels"),
        ("b.tif", "--compress jpeg --dtype uint16", 1, "uint8"),
        ("b.tif", "--pyramid 1 --axes xy", 1, "last axes"),
        ("b.zarr", "--tile q=4", 1, "names the axis q"),
        ("b.ome.zarr", "--select y=0", 1, "OME-Zarr holds two or three"),
        ("-", "--format zarr", 2, "standard output cannot take"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, output, options, status, cause):
    save(tmp_path / "a.npy", noise(40, 50))
    assert cause in resample("a.npy", output, options, status=status, cwd=tmp_path).stderr
    assert files_in(tmp_path) == ["a.npy"]


def test_a_slides_thumbnail_comes_from_a_level_at_least_twice_its_size(tmp_path):
    """Its levels differ in brightness, which tells them apart."""
    y, x = np.mgrid[:1603, :2050]
    picture = (120 + 100 * np.sin(np.dstack([x / 70, y / 60, (x - y) / 90]))).astype(np.uint8)
    text = "Aperio Image Library v12\r\n2050x1603 (256x256)|MPP = 0.5"
    with tifffile.TiffWriter(source := tmp_path / "a.svs") as file:
        file.write(picture, tile=(256, 256), description=text, metadata=None)
        file.write(picture[::20, ::20], description=text, metadata=None)
        for shrink in (4, 16):
            whole = picture[: 1603 // shrink * shrink, : 2050 // shrink * shrink]
            level = reference.resample(whole, (1603 // shrink, 2050 // shrink, 3), "area") + shrink
            file.write(level.round().astype(np.uint8), tile=(256, 256), description=text, metadata=None)
    assert lines(run("info", source, "--json"))[0]["levels"] == [[400, 512, 3], [100, 128, 3]]
    for options, brighter in (
        ("64", 16),
        ("65", 4),
        ("256", 4),
        ("257", 0),
        ("64 --exact", 0),
        ("64 --filter area", 0),
    ):
        resample(source, out := tmp_path / "b.tif", f"--size {options}")
        result = tifffile.imread(out)
        error = result - reference.resample(picture, result.shape, "area" if "area" in options else "bilinear")
        assert error.mean() == pytest.approx(brighter, abs=0.2) and np.abs(error - brighter).mean() < 1.2
        assert tiletool.info(out)[0]["spacing"]["x"] == pytest.approx(0.5 * 2050 / result.shape[1])


def test_a_jpeg_map_that_is_decoded_smaller_stays_on_its_ground(tmp_path):
    source = save(tmp_path / "a.jpg", waves(803, 1205))
    (tmp_path / "a.jgw").write_text("2\n0\n0\n-2\n1001\n4999\n")
    resample(source, out := tmp_path / "b.tif", "--size 60")
    with rasterio.open(out) as file:
        assert file.bounds == pytest.approx((1000, 5000 - 1606, 1000 + 2410, 5000))


def test_a_real_slide_becomes_a_pyramid(shared, tmp_path):
    resample(source := shared / "data/more/CMU-1-Small-Region.svs", out := tmp_path / "a.ome.tif", "--pyramid auto")
    np.testing.assert_array_equal((levels := tiff_levels(out))[0], tifffile.imread(source))
    check_each_is_the_mean_of_the_one_before(levels[1:])


def test_the_manuals_recipes_run_on_real_files(shared, tmp_path):
    for z in range(3):
        save(tmp_path / f"slices/{z}.png", noise(300, 301) + z)
    save_map(tmp_path / "scene.tif", noise(4, 40, 600))
    for name, source in (
        ("scan.nii.gz", "example4d.nii.gz"),
        ("labels.nii.gz", "anatomical.nii"),
        ("slide.svs", "CMU-1-Small-Region.svs"),
    ):
        (tmp_path / name).symlink_to(shared / "data/more" / source)
    recipes = (blocks("microscopy.md", "sh") + "\n" + blocks("maps.md", "sh")).splitlines()
    outputs = "volume.ome.zarr", "cog.tif", "scan-1mm.nii.gz", "labels-1mm.nii.gz", "slide.ome.tif", "slide.jpg"
    commands = [next(line.split()[1:] for line in recipes if f"-o {output} " in line) for output in outputs]
    for command in commands:
        run(*command, cwd=tmp_path)
    volume, scene, scan, _, slide, thumbnail = (tiletool.info(tmp_path / command[3])[0] for command in commands)
    assert (volume["levels"], scene["levels"], len(slide["levels"])) == ([[2, 150, 151]], [[20, 300, 3]], 3)
    assert [scan["spacing"][axis] for axis in "zyx"] == pytest.approx([1] * 3) and thumbnail["shape"][0] == 512
