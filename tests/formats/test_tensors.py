"""TIFF stacks and `.npy` arrays."""

import numpy as np
import tifffile

from tests import reference
from tests.command.running import distance, messages, noise, pixels, resample, save


def test_npy_is_read_in_either_byte_order_and_storage_order(tmp_path):
    array = noise(12, 18).astype(np.float32)
    variants = {"plain": array, "swapped": array.astype(">f4"), "fortran": np.asfortranarray(array)}
    for name, variant in variants.items():
        save(tmp_path / f"in/{name}.npy", variant)
    resample(tmp_path / "in", tmp_path / "out", "--scale 0.5")
    for name in variants:
        assert distance(pixels(tmp_path / f"out/{name}.npy"), reference.resample(array, (6, 9))) < 255e-5


def test_three_slices_are_not_written_as_rgb(tmp_path):
    stack = noise(6, 10, 11, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "in.tif", stack, metadata=None)
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--scale z=0.5")
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert [page.photometric.name for page in tiff.pages] == ["MINISBLACK"] * 3
        assert distance(tiff.asarray(), reference.resample(stack, (3, 10, 11))) <= 0.6


def test_a_tiff_keeps_its_flavour_axes_type_and_compression(tmp_path):
    source = tmp_path / "in"
    source.mkdir()
    tifffile.imwrite(source / "imagej.tif", noise(10, 5, 1, 8, 8), imagej=True, metadata={"axes": "TZCYX"})
    tifffile.imwrite(source / "a.ome.tif", noise(2, 5, 8, 8), metadata={"axes": "CZYX", "PhysicalSizeX": 0.5})
    tifffile.imwrite(source / "signed.tif", np.full((8, 8), -100, np.int8), compression="lzw", bigtiff=True)
    tifffile.imwrite(source / "planar.tif", noise(5, 8, 8), photometric="minisblack", planarconfig="separate")
    process = resample(source, tmp_path / "out", "--scale 0.5")
    for name, kind, axes, shape in [
        ("imagej.tif", "imagej", "TZYX", (10, 5, 4, 4)),
        ("a.ome.tif", "ome", "CZYX", (2, 5, 4, 4)),
        ("planar.tif", "uniform", "YXS", (4, 4, 5)),
    ]:
        with tifffile.TiffFile(tmp_path / "out" / name) as tiff:
            assert [(series.kind, series.axes, series.shape) for series in tiff.series] == [(kind, axes, shape)]
    with tifffile.TiffFile(tmp_path / "out/signed.tif") as tiff:
        assert tiff.asarray().tolist() == [[-100] * 4] * 4
        assert tiff.is_bigtiff
        assert tiff.pages.first.compression.name == "ADOBE_DEFLATE"
    assert not messages(process, "warning")


def test_the_extension_forces_ome_and_each_run_gives_the_same_bytes(tmp_path):
    source = save(tmp_path / "in.npy", noise(5, 8, 8))
    for name in ("a.ome.tif", "b.ome.tif"):
        resample(source, tmp_path / name, "--scale 0.5")
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as tiff:
        assert (tiff.series[0].kind, tiff.series[0].axes) == ("ome", "ZYX")
    assert (tmp_path / "a.ome.tif").read_bytes() == (tmp_path / "b.ome.tif").read_bytes()
