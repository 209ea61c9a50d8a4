"""`--minus`, `--unscale`, and the physical values that `decode` writes."""

import json

import gguf
import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from safetensors.numpy import save_file

from tests.command.running import lines, messages, noise, reduce, run, save
from tests.command.test_distributions import floats, write_map


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (np.uint8([0, 255]), np.uint8([255, 0])),
        (np.int16([-32768, 5]), np.uint16([65535, 5])),
        (np.uint32([0, 2**32 - 1]), np.int8([1, -128])),
        (np.uint64([2**64 - 1, 0]), np.uint64([2**64 - 4, 2**63])),
        (np.int64([-(2**63), 2**62 + 1]), np.int64([2**62, 2**62])),
        (np.float16([65504, 1]), np.float16([-65504, 0.25])),
        (np.float32([1.5, 2]), np.float64([1e-12, 2])),
        (np.array([True, False]), np.array([False, True])),
    ],
    ids=lambda array: array.dtype.name,
)
def test_a_difference_never_wraps(tmp_path, ours, theirs):
    [line] = lines(reduce(save(tmp_path / "a.npy", ours), f"--minus {save(tmp_path / 'b.npy', theirs)} --op min,max"))
    expected = [left - right for left, right in zip(ours.tolist(), theirs.tolist(), strict=True)]
    assert [line["min"], line["max"]] == sorted(expected)


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_the_sides_may_be_stored_in_different_orders_or_piped(tmp_path, dtype):
    ours, theirs = (floats(2, 30, 40, 50) * 99).astype(dtype)
    first, second = save(tmp_path / "a.npy", ours), save(tmp_path / "b.npy", np.asfortranarray(theirs))
    options = f"--minus {second} --op median,absmax --axis 1 --memory 64K -o {tmp_path / 'out.npz'}"
    reduce("-", options, input=first.read_bytes())
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["median"], np.median(ours - theirs, 1))
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["absmax"], abs(ours - theirs).max(1))


def test_folders_pair_by_path_and_a_file_without_a_partner_fails_alone(tmp_path):
    pictures = noise(2, 8, 9, 3)
    for name in ("deep/a.png", "lone.png", "wide.png"):
        save(tmp_path / "new" / name, pictures[0])
    save(tmp_path / "old" / "deep" / "a.png", pictures[1])
    save(tmp_path / "old" / "wide.png", noise(8, 10, 3))
    process = reduce("new", "--minus old --op rms", status=1, cwd=tmp_path)
    [line] = lines(process)
    assert line["rms"] == pytest.approx(np.sqrt(np.mean((pictures[0] - pictures[1].astype(float)) ** 2)), rel=1e-14)
    errors = messages(process, "error")
    assert "old/lone.png: cannot read it" in errors["lone.png"]
    assert "has the shape (8, 10, 3), not (8, 9, 3)" in errors["wide.png"]


def test_a_stack_less_another_and_every_file_less_one(tmp_path):
    ours, theirs = noise(2, 3, 8, 9)
    for number in range(3):
        save(tmp_path / "new" / f"{number}.png", ours[number])
        save(tmp_path / "old" / f"{number}.png", theirs[number])
    [line] = lines(reduce("new", "--minus old --stack t --op sum --axis y,x", cwd=tmp_path))
    assert line["sum"] == (ours - theirs.astype(int)).sum((1, 2)).tolist()
    [line] = lines(reduce("new", "--minus old/1.png --across --op median", cwd=tmp_path))
    assert line["median"] == np.median(ours - theirs[1].astype(int))


def test_the_partner_is_an_input_like_any_other(tmp_path):
    first, second = save(tmp_path / "a.npy", noise(4, 5)), save(tmp_path / "b.npy", noise(4, 5) // 2)
    assert "input" in reduce(first, f"--minus {second} --op max --axis 0 -o {second}", status=2).stderr
    assert "no such file" in reduce(first, "--minus nowhere --op max", status=2).stderr
    options = f"--minus {second} --op max -o {tmp_path / 'out'} --resume"
    reduce(first, options)
    save(second, noise(4, 5))
    reduce(first, options)
    assert np.load(tmp_path / "out" / "a.npy") == 0


def test_a_sample_that_either_side_lacks_is_left_out(tmp_path):
    (ours, theirs), mask = noise(2, 1, 20, 30), noise(20, 30) > 99
    first, second = write_map(tmp_path / "a.tif", ours, nodata=7), write_map(tmp_path / "b.tif", theirs, mask)
    valid = (ours - theirs.astype(int))[(ours != 7) & mask]
    [line] = lines(reduce(first, f"--minus {second} --op count,sum,median"))
    assert [line["count"], line["sum"], line["median"]] == [valid.size, valid.sum(), np.median(valid)]


def test_models_pair_by_name_and_both_are_decoded_in_the_kernel(tmp_path):
    weights, kinds, decoded = floats(3, 8, 256), gguf.GGMLQuantizationType, []
    for path, kind, names in (("a.gguf", kinds.Q4_0, "abc"), ("b.gguf", kinds.Q8_0, "ca")):
        writer = gguf.GGUFWriter(tmp_path / path, "llama")
        for name in names:
            writer.add_tensor(name, gguf.quantize(weights["abc".index(name)], kind), raw_dtype=kind)
        writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
        decoded.append(gguf.dequantize(gguf.quantize(weights, kind), kind))
    process = reduce("a.gguf", "--minus b.gguf --op rms,absmax", status=1, cwd=tmp_path)
    assert "tensor b: its partner" in process.stderr
    for line, error in zip(lines(process), (decoded[0] - decoded[1])[::2], strict=True):
        assert (line["rms"], line["absmax"]) == (pytest.approx(np.sqrt(np.mean(error**2)), rel=1e-6), abs(error).max())
    source = reduce("a.gguf", "--tensor a --minus b.gguf --op rms --emit llvm", cwd=tmp_path).stdout
    assert b"other.codes" in source or b"other_codes" in source


@pytest.mark.parametrize("case", ["gguf_iq3_s", "gptq_v1_int4_actorder_ragged", "bnb_nf4_double", "fp8_block_ragged"])
def test_any_scheme_less_its_makers_values(shared, tmp_path, case):
    folder = shared / "data" / "quantized" / case
    (path,), name = folder.glob("model.*"), json.loads((folder / "case.json").read_text())["tensor"]
    expected = np.load(folder / "expected.npy")
    save_file({name: (other := floats(*expected.shape))}, plain := tmp_path / "plain.safetensors")
    for first, second, difference in (
        (path, plain, expected - other),
        (plain, path, other - expected),
        (path, path, 0 * other),
    ):
        [line] = lines(reduce(first, f"--tensor {name} --minus {second} --op max --axis 0"))
        assert line["max"] == difference.max(0).tolist()


@pytest.fixture
def scaled_map(tmp_path):
    bands = noise(2, 12, 14, dtype=np.int16)
    bands[0, 2:5] = -9
    with rasterio.open(write_map(tmp_path / "map.tif", bands, nodata=-9), "r+") as file:
        file.scales, file.offsets = (0.0001, -2.5), (-0.2, 273.15)
    return tmp_path / "map.tif", np.where(bands == -9, np.nan, bands * [[[0.0001]], [[-2.5]]] + [[[-0.2]], [[273.15]]])


def test_a_maps_bands_each_have_a_scale(scaled_map):
    path, expected = scaled_map
    [line] = lines(reduce(path, "--unscale --op max,median --axis y,x"))
    assert (line["max"], line["median"]) == (
        np.nanmax(expected, (1, 2)).tolist(),
        np.nanmedian(expected, (1, 2)).tolist(),
    )


def test_decode_writes_a_maps_physical_values_in_their_place(scaled_map, tmp_path):
    path, expected = scaled_map
    assert "warning" not in run("decode", path, "-o", tmp_path / "out.tif").stderr
    with rasterio.open(tmp_path / "out.tif") as file, rasterio.open(path) as original:
        np.testing.assert_array_equal(file.read(), np.float32(expected), strict=True)
        assert (file.transform, file.scales, file.offsets) == (original.transform, (1, 1), (0, 0))
        assert np.isnan(file.nodata)


def test_scenes_with_different_scales_go_together_once_unscaled(tmp_path):
    bands = noise(2, 1, 6, 7)
    for number, scale in enumerate((2, 0.5)):
        with rasterio.open(write_map(tmp_path / f"{number}.tif", bands[number]), "r+") as file:
            file.scales = (scale,)
    for way in ("--across", "--stack t"):
        assert "scale" in reduce(tmp_path, f"{way} --op sum", status=1).stderr
        assert lines(reduce(tmp_path, f"{way} --op sum --unscale"))[0]["sum"] == 2 * bands[0].sum() + bands[1].sum() / 2
    assert lines(reduce(tmp_path, f"--stack t --minus {tmp_path} --unscale --op absmax"))[0]["absmax"] == 0
    assert "Give --unscale" in reduce("0.tif", "--minus 1.tif --op max", status=1, cwd=tmp_path).stderr
    [line] = lines(reduce("0.tif", "--minus 1.tif --op max --unscale", cwd=tmp_path))
    assert line["max"] == (2.0 * bands[0] - bands[1] / 2).max()


def test_a_scans_slope(tmp_path):
    scan = nibabel.Nifti1Image(noise(5, 6, 7, dtype=np.int16), np.diag([2, 3, 4, 1]))
    scan.header.set_slope_inter(0.5, -1024)
    nibabel.save(scan, path := tmp_path / "scan.nii")
    expected = nibabel.load(path).get_fdata()
    assert lines(reduce(path, "--unscale --op min"))[0]["min"] == expected.min()
    run("decode", path, "-o", tmp_path / "out.nii")
    np.testing.assert_array_equal(nibabel.load(tmp_path / "out.nii").get_fdata(), expected)
    np.testing.assert_array_equal(nibabel.load(tmp_path / "out.nii").affine, scan.affine)


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        ({"cf": 0, "c0": -3.5, "c1": 0.25}, lambda x: x / 4 - 3.5),
        ({"cf": 0, "c0": -30.0, "c1": 0.25, "zeroclip": "true"}, lambda x: np.maximum(x / 4 - 30, 0)),
        ({"cf": 2, "c0": 1.0, "c1": 2.0, "c2": 3.0, "c3": 4.0}, np.polynomial.Polynomial([1, 2, 3, 4])),
        ({"cf": 4, "c0": 2.0, "c1": 0.01}, lambda x: 2 * np.exp(x / 100)),
        ({"cf": 5, "c0": 2.0, "c1": 1.5}, lambda x: 2 * x**1.5),
        ({"cf": 6, "c0": 2.0, "c1": 1.5}, lambda x: 2 * np.log(1.5 * x)),
        ({"cf": 7, "c0": 1.0, "c1": 2.0, "c2": 90.0, "c3": 5.0}, lambda x: 5 - 4 / (1 + (x / 90) ** 2)),
        ({"cf": 21}, lambda x: np.log10(255 / (255 - x))),
    ],
)
def test_imagejs_calibration_functions(tmp_path, function, formula):
    samples = np.arange(1, 251, dtype=np.uint8).reshape(1, -1)
    tifffile.imwrite(tmp_path / "a.tif", samples, imagej=True, metadata=function | {"vunit": "OD"})
    [line] = lines(reduce(tmp_path / "a.tif", "--unscale --op max --axis y"))
    np.testing.assert_allclose(line["max"], formula(samples[0].astype(float)), rtol=1e-12)


def test_a_calibration_that_is_not_known_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(4, 5), imagej=True, metadata={"cf": 12, "c0": 1.0, "vunit": "OD"})
    assert "function 12 is not supported" in reduce(tmp_path / "a.tif", "--unscale --op max", status=1).stderr


def test_only_the_result_is_narrowed_for_a_tiff(tmp_path):
    first, second = (
        write_map(tmp_path / name, np.array([[row]]) + 1e9) for name, row in (("a.tif", [1, 3]), ("b.tif", [0, 0]))
    )
    reduce(first, f"--minus {second} --unscale --op max --axis y --keepdims -o {tmp_path / 'out.tif'}")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), np.float32([[1, 3]]), strict=True)


def test_a_scale_is_not_lost_to_a_change_of_colour(scaled_map):
    assert "Leave --color out" in reduce(scaled_map[0], "--unscale --color gray --op mean", status=1).stderr


def test_single_values(tmp_path):
    first, second = save(tmp_path / "a.npy", np.int64(7)), save(tmp_path / "b.npy", np.int64(9))
    assert [
        lines(reduce(first, f"{options} --op max"))[0]["max"] for options in (f"--minus {second}", "--unscale")
    ] == [-2, 7]
