"""`resample` on tensors: `--shape`, `--bin`, `--axes`, `--dtype`, labels and the options of other libraries."""

import ml_dtypes
import numpy as np
import pytest
import tifffile

from tests import reference
from tests.command.running import distance, files_in, messages, noise, pixels, resample, save


def resampled(folder, samples, options, extension="npy"):
    resample(save(folder / f"in.{extension}", samples), folder / f"out.{extension}", options)
    return pixels(folder / f"out.{extension}")


@pytest.mark.parametrize(
    ("before", "options", "after"),
    [
        ((6, 10, 13), "--shape 4,15,7", (4, 15, 7)),
        ((6, 10, 13), "--shape z=3,-1=20 --no-enlarge", (3, 10, 13)),
        ((6, 10, 3), "--axes zyx --scale 2", (6, 20, 6)),
        ((13,), "--scale 50%", (7,)),
    ],
)
def test_sizes_apply_to_the_axes_they_name(tmp_path, before, options, after):
    volume = noise(*before).astype(np.float32)
    assert distance(resampled(tmp_path, volume, options), reference.resample(volume, after)) < 255e-5


@pytest.mark.parametrize("name", [*reference.ALL_FILTERS, "mode"])
def test_ones_stay_ones_to_the_last_row(tmp_path, name):
    result = resampled(tmp_path, np.ones((110, 72), np.float32), f"--shape 51,40 --filter {name}")
    assert distance(result, np.ones((51, 40))) <= 1e-5


def test_bins_are_means_of_whole_blocks_and_a_remainder_is_warned_of(tmp_path):
    volume = noise(3, 9, 14).astype(np.float32)
    source = save(tmp_path / "in.npy", volume)
    process = resample(source, tmp_path / "out.npy", "--bin z=1,y=2,x=4")
    assert distance(pixels(tmp_path / "out.npy"), volume[:, :8, :12].reshape(3, 4, 2, 3, 4).mean((2, 4))) < 255e-5
    assert "on y, x fill no whole bin and are dropped" in messages(process, "warning")["in.npy"]
    assert np.array_equal(resampled(tmp_path, volume, "--bin 3 --filter nearest"), volume[:, 1::3, 1:12:3])
    assert "less than one bin" in resample(source, tmp_path / "out.npy", "--bin z=4", status=1).stderr


@pytest.mark.parametrize(
    ("option", "positions"),
    [("--no-antialias", np.arange(4) * 11 / 4 + 7 / 8), ("--align-corners", np.linspace(0, 10, 4))],
)
def test_without_antialiasing_bilinear_is_plain_interpolation(tmp_path, option, positions):
    row = noise(11).astype(np.float64)
    result = resampled(tmp_path, row, f"--shape 4 --filter bilinear {option}")
    assert distance(result, np.interp(positions, np.arange(11), row)) < 1e-9


def test_mode_keeps_labels_and_refuses_lossy_coding(tmp_path):
    assert resampled(tmp_path, np.array([[5, 5], [5, 9]]) + 2**60, "--shape 1,1 --filter mode").item() == 5 + 2**60
    source = save(tmp_path / "labels.png", noise(8, 8))
    assert "lossy" in resample(source, tmp_path / "out.jpg", "--size 4 --filter mode", status=1).stderr


def test_a_real_mask_keeps_its_labels_and_its_foreground(shared, tmp_path):
    source = shared / "data/images/tiff-microscopy/stardist-mask2d.tif"
    resample(source, tmp_path / "out.tif", "--scale 0.5 --filter mode --dtype uint8")
    before, after = tifffile.imread(source), tifffile.imread(tmp_path / "out.tif")
    assert after.dtype == np.uint8
    assert np.array_equal(after, reference.mode(before, after.shape))
    assert np.mean(after > 0) == pytest.approx(np.mean(before > 0), rel=0.03)


def test_the_range_is_scaled_only_between_pictures(tmp_path):
    row = np.array([[0, 257, 32896, 65535]], np.uint16)
    for name in ("picture.png", "tensor.npy", "gray.tif"):
        save(tmp_path / "in" / name, row)
    process = resample(tmp_path / "in", tmp_path / "out", "--scale 1 --dtype uint8")
    results = [pixels(tmp_path / "out" / name).tolist() for name in files_in(tmp_path / "out")]
    assert results == [[[0, 255, 255, 255]], [[0, 1, 128, 255]], [[0, 255, 255, 255]]]
    assert messages(process, "warning").keys() == {"tensor.npy", "gray.tif"}
    assert "saturated" in process.stderr
    assert resampled(tmp_path, row % 256, "--scale 1 --dtype uint8 --filter mode", "png").tolist() == [[0, 1, 128, 255]]


def test_bfloat16_is_read_and_written(tmp_path):
    result = resampled(tmp_path, np.array([1, 2, 3, 5], ml_dtypes.bfloat16), "--bin 2")
    assert result.view(ml_dtypes.bfloat16).tolist() == [1.5, 4]
    resample(tmp_path / "out.npy", tmp_path / "again.npy", "--scale 1 --dtype float32")
    assert pixels(tmp_path / "again.npy").tolist() == [1.5, 4]
