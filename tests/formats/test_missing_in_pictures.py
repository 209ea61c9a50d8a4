"""Missing samples stay missing in the formats that have no nodata tag, or their file fails."""

import ml_dtypes
import numpy as np
import pytest
import rasterio
from PIL import Image

from tests.command.running import lines, noise, opened, reduce, resample, save
from tests.formats.test_gdal_meanings import as_gdal_sees, save_with_gdal

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
ROW = np.uint8([[[7, 7, 7, 100, 100, 100, 100, 100]] * 2])
BINNED = [[None, 100, 100, 100]]


def save_classes(path, nodata):
    save_with_gdal(path, ROW, nodata=nodata)
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {7: (1, 2, 3, 255), 100: (200, 30, 30, 255)})
    return path


def save_indices(path, transparency):
    picture = Image.fromarray(ROW[0])
    picture.putpalette(noise(101 * 3).tobytes())
    return save(path, picture, transparency=transparency)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("bands", [1, 3])
def test_nodata_is_a_pngs_transparent_colour(tmp_path, bands, dtype):
    source = save_with_gdal(tmp_path / "in.tif", ROW.repeat(bands, 0).astype(dtype), nodata=7, photometric="minisblack")
    color = "--color rgb" if bands == 3 else ""
    assert "not kept in PNG: georeferencing.\n" in resample(source, tmp_path / "out.png", f"--bin 2 {color}").stderr
    with rasterio.open(tmp_path / "out.png") as result:
        assert result.nodata == 7 and result.read(masked=True).tolist() == [BINNED] * bands


@pytest.mark.parametrize("extension", ["png", "gif"])
def test_nodata_is_a_palettes_transparent_entry(tmp_path, extension):
    resample(save_classes(tmp_path / "in.tif", 7), tmp_path / f"out.{extension}", "--bin 2")
    assert as_gdal_sees(tmp_path / f"out.{extension}").tolist() == [BINNED]


@pytest.mark.parametrize("extension", ["webp", "avif", "gif", "bmp"])
@pytest.mark.parametrize("bands", [1, 3])
def test_nodata_is_alpha_in_other_pictures(tmp_path, bands, extension):
    source, output = save_with_gdal(tmp_path / "in.tif", ROW.repeat(bands, 0), nodata=7), tmp_path / f"out.{extension}"
    resample(source, output, "--bin 2")
    assert np.asarray(opened(output).convert("RGBA"))[..., 3].tolist() == [[0, 255, 255, 255]]


@pytest.mark.parametrize("extension", ["jpg", "pgm", "npy", "npz"])
def test_missing_samples_that_cannot_be_marked_fail(tmp_path, extension):
    source, output = save_with_gdal(tmp_path / "in.tif", ROW, nodata=7), tmp_path / f"out.{extension}"
    for process in (
        resample(source, output, "--bin 2", status=1),
        reduce(source, f"--op max --axis y --keepdims -o {output}", status=1),
    ):
        assert all(way_out in process.stderr for way_out in ("--format tif", "--nodata 7", "--nodata none"))
    assert not output.exists()
    for number, options in enumerate(["--bin 2 --nodata 7", "--bin 2 --nodata none", "--shape y=1,x=1"]):
        resample(source, tmp_path / f"{number}.{extension}", options)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_missing_floats_are_nan_in_an_array(tmp_path, dtype):
    source = save_with_gdal(tmp_path / "in.tif", ROW.astype(np.float32), nodata=7)
    resample(source, tmp_path / "out.npy", f"--bin 2 --dtype {dtype}")
    result = np.load(tmp_path / "out.npy").view(getattr(ml_dtypes, dtype, dtype))
    assert np.ma.masked_invalid(result.astype(float)).tolist() == BINNED


@pytest.mark.parametrize("bands", [1, 3])
def test_the_mask_at_the_end_of_a_jpeg_is_read(tmp_path, bands):
    is_valid = noise(35, 43) > 100
    source = save_with_gdal(tmp_path / "in.jpg", noise(bands, 35, 43), is_valid)
    assert not (tmp_path / "in.jpg.msk").exists()
    assert lines(reduce(source, "--op mean"))[0]["mean"] == pytest.approx(as_gdal_sees(source).mean(), abs=0.2)
    resample(source, tmp_path / "out.tif", "--scale 1")
    with rasterio.open(tmp_path / "out.tif") as result:
        assert np.array_equal(result.dataset_mask() > 0, is_valid)
    resample(source, tmp_path / "small.png", "--size 4")
    source.write_bytes(source.read_bytes()[:-9] + source.read_bytes()[-4:])
    assert "mask at the end of the JPEG is damaged" in reduce(source, "--op mean", status=1).stderr
    reduce(source, "--op mean --nodata none")


@pytest.mark.parametrize(("transparency", "least"), [(7, 100), (b"\0" * 8, 7)])
def test_a_georeferenced_palettes_one_transparent_entry_is_nodata(tmp_path, transparency, least):
    source = save_indices(tmp_path / "in.png", transparency)
    (tmp_path / "in.pgw").write_text("10\n0\n0\n-10\n500005\n3999995\n")
    assert lines(reduce(source, "--op min"))[0]["min"] == as_gdal_sees(source).min() == least


def test_a_palettes_transparency_is_kept_in_a_tiff(tmp_path):
    one, several = save_indices(tmp_path / "one.png", 7), save_indices(tmp_path / "several.png", b"\x80" * 8)
    for source in (one, several):
        assert "warning" not in resample(source, source.with_suffix(".tif"), "--scale 1 --filter nearest").stderr
    with rasterio.open(tmp_path / "one.tif") as result:
        assert (result.nodata, result.colormap(1)[7][3]) == (7, 0) and np.array_equal(result.read(), ROW)
    assert np.array_equal(opened(tmp_path / "several.tif"), opened(several).convert("RGBA"))
    assert (
        "--format png"
        in resample(one, tmp_path / "both.tif", "--scale 1 --filter nearest --nodata 100", status=1).stderr
    )
