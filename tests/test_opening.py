"""`tiletool.open` and `tiletool.info`."""

import gc
import os

import numpy as np
import pytest
import rasterio
import tifffile

import tiletool
from tests.command.running import lines, noise, run, save

VOLUME = noise(5, 6, 40, 50, dtype=np.uint16)


@pytest.fixture(params=["npy", "tif"])
def path(request, tmp_path):
    if request.param == "npy":
        return save(tmp_path / "a.npy", np.asfortranarray(VOLUME))
    tifffile.imwrite(tmp_path / "a.tif", VOLUME, tile=(16, 16), compression="zlib", metadata={"axes": "TZYX"})
    return tmp_path / "a.tif"


@pytest.mark.parametrize(
    "key", [(), np.s_[2], np.s_[-1, :, 10:99], np.s_[..., ::3], np.s_[1:1], np.s_[1, 2, 3, 4]], ids=str
)
def test_slices_are_numpys(path, key):
    part = tiletool.open(path)[key]
    gc.collect()
    assert (part.shape, part.dtype, len(part.axes)) == (VOLUME[key].shape, VOLUME.dtype, VOLUME[key].ndim)
    np.testing.assert_array_equal(np.asarray(part), VOLUME[key], strict=True)


def test_operations_give_what_they_give_for_the_array(path):
    lazy, array = tiletool.open(path)[1][:, 3:], VOLUME[1][:, 3:]
    np.testing.assert_array_equal(tiletool.reduce(lazy, "sum", (0, 2), True), array.sum((0, 2), keepdims=True))
    assert tiletool.reduce(lazy, ["max", "argmin"]) == {"max": array.max(), "argmin": array.argmin()}
    halved = tiletool.resample(lazy, (3, 37, 25), "area", dtype="float64")
    np.testing.assert_allclose(halved, array.reshape(3, 2, 37, 25, 2).mean((1, 4)), strict=True)


def test_the_file_is_closed_with_its_last_slice(path):
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    part = tiletool.open(path)[0]
    assert len(os.listdir("/dev/fd")) == before + 1  # noqa: PTH208
    del part
    gc.collect()
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


@pytest.mark.parametrize("key", [5, np.s_[::-1], np.s_[0, 0, 0, 0, 0], True], ids=str)
def test_other_indices_are_refused(path, key):
    with pytest.raises(IndexError):
        tiletool.open(path)[key]


def test_info_is_what_the_command_prints(path):
    assert tiletool.info(path.parent) == lines(run("info", path, "--json"))
    path.write_bytes(b"something else")
    for function in (tiletool.info, tiletool.open):
        with pytest.raises(ValueError, match=f"{path.name}: the content is not"):
            function(path)


def test_a_file_that_has_changed_is_not_read(path):
    lazy = tiletool.open(path)
    with path.open("ab") as file:
        file.write(b"more")
    with pytest.raises(ValueError, match="has changed since it was opened"):
        tiletool.reduce(lazy, "max")


def test_a_mask_follows_its_slice(tmp_path):
    layout = {"width": 9, "height": 8, "count": 1, "dtype": "uint8", "transform": rasterio.Affine(10, 0, 0, 0, -10, 0)}
    with rasterio.open(tmp_path / "a.tif", "w", **layout) as file:
        file.write_mask(valid := noise(8, 9) > 99)
    np.testing.assert_array_equal(np.asarray(tiletool.open(tmp_path / "a.tif")[2:, 1].mask) != 0, valid[2:, 1])


@pytest.mark.parametrize("function", [tiletool.open, tiletool.decode])
def test_a_wrong_tensor_is_refused_without_naming_an_option(tmp_path, function):
    np.save(tmp_path / "a.npy", VOLUME)
    with pytest.raises(ValueError, match=r"a\.npy: tensors are chosen by their names, and this .* has none"):
        function(tmp_path / "a.npy", "first")
    with pytest.raises(ValueError, match="tensor must be one name"):
        function(tmp_path / "a.npy", ["first"])


def test_one_of_several_tensors_is_named(tmp_path):
    np.savez(tmp_path / "a.npz", first=VOLUME, second=VOLUME[0])
    np.testing.assert_array_equal(tiletool.open(tmp_path / "a.npz", "second"), VOLUME[0])
    with pytest.raises(ValueError, match="2 tensors to choose among"):
        tiletool.open(tmp_path / "a.npz")
