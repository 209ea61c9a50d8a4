"""`reduce` counts a file once, takes together only what means the same, and lets nothing overflow unseen."""

import io
import math
import os
import re

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio.transform import Affine
from safetensors.numpy import save_file

from tests.command.running import lines, noise, pixels, reduce, run, save
from tests.formats.test_maps import NORTH_UP, save_map


def indexed(indices, palette):
    picture = Image.fromarray(np.uint8(indices))
    picture.putpalette(palette)
    return picture


def test_a_file_counts_once_however_it_is_reached(tmp_path):
    save(tmp_path / "d/a.npy", np.int64([1]))
    inner = save(tmp_path / "d/sub/b.npy", np.int64([100]))
    (tmp_path / "d/link.npy").symlink_to(inner)
    os.link(inner, tmp_path / "d/hard.npy")
    process = run("reduce", "d", "d/sub", "./d/a.npy", "--op", "sum", "--across", cwd=tmp_path)
    assert lines(process)[0]["sum"] == 101 and "repeated: 4" in process.stderr


def test_a_shard_counts_once_beside_its_model(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text("{}")
    for name, value in (("a", 1), ("b", 100)):
        save_file({name: np.float32([value])}, tmp_path / f"model/{name}.safetensors")
    assert (
        lines(run("reduce", "model/b.safetensors", "model", "--op", "sum", "--across", cwd=tmp_path))[0]["sum"] == 101
    )


def test_indices_are_not_added_unless_that_is_asked_for(tmp_path):
    save(tmp_path / "in/palette.png", indexed(np.ones((4, 4)), [255, 0, 0, 255, 255, 255]))
    save(tmp_path / "in/rgb.png", np.full((4, 4, 3), 255, np.uint8))
    save(tmp_path / "in/gray.png", np.full((4, 4), 255, np.uint8))
    process = reduce(tmp_path / "in", "--op mean --across", status=1)
    assert re.search("palette.png: .*--color index", process.stderr) and not process.stdout
    assert "indices into a palette" in reduce(tmp_path / "in", "--op max --across", status=1).stderr
    assert lines(reduce(tmp_path / "in", "--op mean --across --axis y,x --color rgb"))[0]["mean"] == [255] * 3
    assert lines(reduce(tmp_path / "in", "--op mean --across --color gray"))[0]["mean"] == 255
    assert lines(reduce(tmp_path / "in/palette.png", "--op mean --color index"))[0]["mean"] == 1
    assert lines(reduce(tmp_path / "in/palette.png", "--op max"))[0]["max"] == 1
    ramp = save(tmp_path / "ramp.png", indexed([[10, 20]], np.arange(256).repeat(3).tolist()))
    assert lines(reduce(ramp, "--op mean"))[0]["mean"] == 15


def map_with(path, transform=NORTH_UP, crs="EPSG:32633", **settings):
    with rasterio.open(save_map(path, noise(1, 4, 4), transform=transform, crs=crs), "r+") as file:
        for name, value in settings.items():
            setattr(file, name, value)


def stack_with(path, **metadata):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(
        path,
        noise(2, 4, 4),
        ome=True,
        photometric="minisblack",
        metadata={"axes": "CYX", "PhysicalSizeX": 1} | metadata,
    )


def picture_with(path, mode="RGBA", palette=None):
    save(path, indexed(noise(4, 4) % 2, palette) if palette else Image.new(mode, (4, 4)))


@pytest.mark.parametrize(
    ("make", "first", "second", "subject", "is_only_along_kept_axes"),
    [
        (picture_with, {}, {"mode": "CMYK"}, "CMYK", False),
        (picture_with, {"palette": [9, 0, 0, 0, 9, 0]}, {"palette": [0, 9, 0, 9, 0, 0]}, "palette", False),
        (map_with, {"units": ["K"]}, {"units": ["degC"]}, "unit: degC", False),
        (map_with, {}, {"scales": [0.5]}, "scale 0.5", False),
        (map_with, {"offsets": [1]}, {"offsets": [2]}, "offset 2", False),
        (map_with, {}, {"transform": NORTH_UP @ Affine.translation(0.5, 0)}, "bounds on x", True),
        (map_with, {}, {"crs": "EPSG:32634"}, "EPSG:32634", True),
        (stack_with, {}, {"PhysicalSizeX": 1.01}, "spacing on x", True),
        (stack_with, {"Channel": {"Name": ["A", "B"]}}, {"Channel": {"Name": ["B", "A"]}}, "order of A, B", True),
    ],
)
def test_samples_that_mean_different_things_are_not_taken_together(
    tmp_path, make, first, second, subject, is_only_along_kept_axes
):
    make(tmp_path / "in/a.tif", **first)
    make(tmp_path / "in/b.tif", **second)
    process = reduce(tmp_path / "in", "--op max --axis y --across", status=1)
    assert re.search(f"b.tif: .*{subject}", process.stderr) and not process.stdout
    reduce(tmp_path / "in", "--op max --across", status=0 if is_only_along_kept_axes else 1)


def test_one_grid_in_other_words_is_the_same_grid(tmp_path):
    stack_with(tmp_path / "in/a.tif")
    stack_with(tmp_path / "in/b.tif", PhysicalSizeX=1000, PhysicalSizeXUnit="nm")
    assert (
        lines(reduce(tmp_path / "in", "--op sum --axis y --across"))[0]["sum"] == (2 * noise(2, 4, 4).sum(1)).tolist()
    )


CASES = [
    (np.ones(100_000, np.float16), "sum", 100_000),
    (np.float16([60_000, -60_000]), "var", 3.6e9),
    (np.float16([300, 300]), "prod", 90_000),
    (np.float32([3e38, 3e38]), "sum", 6e38),
    (np.float32([3e38, -3e38]), "norm", math.sqrt(2) * 3e38),
    (np.full(20, 200, np.uint8), "prod", 200.0**20),
    (np.int64([2**62] * 3), "sum", 3 * 2.0**62),
    (np.uint64([2**63] * 2), "sum", 2.0**64),
]


@pytest.mark.parametrize(("samples", "op", "expected"), CASES)
def test_a_printed_statistic_does_not_overflow_and_a_written_one_is_warned_of(tmp_path, samples, op, expected):
    source = save(tmp_path / "in.npy", samples)
    for options in ("", "--across"):
        process = reduce(source, f"--op {op} {options}")
        assert lines(process)[0][op] == pytest.approx(expected, rel=1e-6) and "warning" not in process.stderr
        assert f"values of the {op} are beyond" in reduce(source, f"--op {op} -o - {options}").stderr


def test_only_what_overflows_is_warned_of(tmp_path, device, request):
    keywords = {"env": request.getfixturevalue("cuda_environment")} if device != "cpu" else {}
    for samples, options, is_lost in [
        (np.int64([2**62, 2**62 - 1]), "sum", False),
        (np.int64([2**62, 1, -(2**62)]), "sum", False),
        (np.float32([np.inf, np.nan, 1]), "sum,max", False),
        (np.float64([np.inf, 1]), "sum", False),
        (np.float64([1e308, 1e308]), "sum", True),
        (np.float32([255.5]), "max --dtype uint8", False),
        (np.int16([-1, 300]), "min --dtype uint8", True),
        (np.uint8([200, 100]), "sum --dtype uint8", True),
    ]:
        process = reduce(save(tmp_path / "in.npy", samples), f"--op {options} -o - --device {device}", **keywords)
        assert ("are beyond" in process.stderr) == is_lost, (samples, options)
    assert np.load(io.BytesIO(process.stdout)) == 44


def test_a_stored_member_with_a_changed_byte_fails_its_checksum(tmp_path):
    np.savez(source := tmp_path / "in.npz", a=np.zeros(100_000, np.uint8))
    data = bytearray(source.read_bytes())
    data[50_000] = 9
    source.write_bytes(data)
    process = reduce(source, "--op max", status=1)
    assert "checksum" in process.stderr and not process.stdout
    run("resample", source, "-o", tmp_path / "out.npy", "--scale", "0.5", status=1)
    assert not (tmp_path / "out.npy").exists()


def test_color_rgb_lays_alpha_over_white(tmp_path):
    picture = Image.fromarray(noise(8, 8, 4))
    pictures = {"rgba": picture, "la": picture.convert("LA"), "rgb": picture.convert("RGB")}
    means = []
    for name, each in pictures.items():
        flat = Image.alpha_composite(Image.new("RGBA", each.size, "white"), each.convert("RGBA"))
        means.append(np.mean(flat, (0, 1))[:3])
        process = reduce(save(tmp_path / f"in/{name}.png", each), "--op mean --axis y,x --color rgb")
        assert lines(process)[0]["mean"] == pytest.approx(means[-1], abs=0.1)
    process = reduce(tmp_path / "in", "--op mean --axis y,x --color rgb --across")
    assert lines(process)[0]["mean"] == pytest.approx(np.mean(means, 0), abs=0.1)


def test_a_maps_alpha_is_its_mask_under_any_color(tmp_path):
    bands = np.uint8([[[0, 100, 100]]] * 3 + [[[0, 255, 128]]])
    source = save_map(tmp_path / "in.tif", bands, transform=NORTH_UP, photometric="rgb", alpha="yes")
    with rasterio.open(source) as file:
        means = file.read(masked=True).mean((1, 2)).tolist()
    for color, expected in (("rgb", means[:3]), ("gray", means[0]), ("index", means)):
        assert lines(reduce(source, f"--op mean --axis y,x --color {color}"))[0]["mean"] == pytest.approx(expected)


def masked_map(path, bands, is_valid):
    with rasterio.open(save_map(path, bands, transform=NORTH_UP), "r+") as file:
        file.write_mask(is_valid)
    return path


def bands_of(path):
    with rasterio.open(path) as file:
        return file.read(masked=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_masked_integers_join_others_of_their_own_type(tmp_path, dtype):
    bands = noise(2, 4, 8).astype(dtype) // 2 + 1
    masked = masked_map(tmp_path / "masked.tif", bands[:1], noise(4, 8) > 128)
    plain = save_map(tmp_path / "plain.tif", bands[1:], transform=NORTH_UP)
    tagged = save_map(tmp_path / "tagged.tif", bands[1:] // 64, transform=NORTH_UP, nodata=0)
    ops = ("mean", "sum", "min", "max", "std", "argmax")
    for paths in ((masked, plain), (plain, tagged, masked)):
        expected = np.ma.concatenate([bands_of(path)[0] for path in paths])
        (line,) = lines(run("reduce", *paths, "--op", ",".join(ops), "--axis", "y", "--across"))
        for op in ops:
            assert line[op] == pytest.approx(getattr(expected, op)(0).tolist()), op
    run("reduce", plain, masked, "-o", tmp_path / "o.tif", *["--op", "max", "--axis", "y", "--keepdims", "--across"])
    assert (
        bands_of(tmp_path / "o.tif").ravel().tolist()
        == np.ma.vstack([bands_of(masked), bands[1:]]).max((0, 1)).tolist()
    )
    wide = save_map(tmp_path / "wide.tif", bands[1:].astype("u2" if dtype is np.uint8 else "i4"), transform=NORTH_UP)
    assert f"before it {bands.dtype}" in run("reduce", masked, wide, "--op", "mean", "--across", status=1).stderr


@pytest.mark.parametrize("across", ["", "--across"])
def test_the_mark_of_masked_integers_is_never_an_ordinary_value(tmp_path, across):
    row = np.uint8([[[0, 100, 90]] * 2])
    source, output = masked_map(tmp_path / "in.tif", row, row[0] > 0), tmp_path / "out.npy"
    assert lines(reduce(source, f"--op max --axis y {across}"))[0]["max"] == ["nan", 100, 90]
    for path in (output, tmp_path / "out.png"):
        assert "--dtype float32" in reduce(source, f"--op max --axis y --keepdims -o {path} {across}", status=1).stderr
        reduce(source, f"--op min --axis x --keepdims -o {path} {across}")
        assert pixels(path).dtype == np.uint8 and pixels(path).ravel().tolist() == bands_of(source).min(2)[0].tolist()
    reduce(source, f"--op max --axis y --dtype float32 -o {output} {across}")
    assert np.array_equal(pixels(output), [np.nan, 100, 90], equal_nan=True)


def test_bands_nodata_and_alpha_must_agree(tmp_path):
    for name, order in (("a", ["red", "nir"]), ("b", ["nir", "red"])):
        with rasterio.open(save_map(tmp_path / f"bands/{name}.tif", noise(2, 4, 4), transform=NORTH_UP), "r+") as file:
            file.descriptions = order
    assert "order of nir, red" in reduce(tmp_path / "bands", "--op mean --axis y,x --across", status=1).stderr
    for mode in ("RGB", "RGBA"):
        picture_with(tmp_path / f"alpha/{mode}.png", mode)
    assert "its alpha" in reduce(tmp_path / "alpha", "--op mean --across", status=1).stderr
    for name, nodata in (("a", 255), ("b", None)):
        save_map(tmp_path / f"nodata/{name}.tif", np.full((1, 4, 4), 255, np.uint8), transform=NORTH_UP, nodata=nodata)
    options = f"--op max --axis y --keepdims --across -o {tmp_path}/out.tif"
    assert "nodata value: none, not 255" in reduce(tmp_path / "nodata", options, status=1).stderr
    reduce(tmp_path / "nodata", f"{options} --nodata none")
    assert bands_of(tmp_path / "out.tif").tolist() == [[[255] * 4]]


def test_a_file_counts_under_the_name_that_has_its_sidecars(tmp_path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        real = masked_map(tmp_path / "real.tif", np.uint8([[[0, 100]]]), np.array([[False, True]]))
    (tmp_path / "link.tif").symlink_to(real)
    os.link(real, tmp_path / "hard.tif")
    assert lines(reduce(tmp_path, "--op mean --across"))[0]["mean"] == bands_of(real).mean() == 100
