"""`tiletool reduce` and `tiletool info`: results, where they go, and wrong calls."""

import io
import re

import ml_dtypes
import numpy as np
import pytest
from PIL import Image

from tests.command.running import files_in, lines, messages, noise, pixels, reduce, run, save


def test_each_input_prints_a_line_in_order(tmp_path):
    arrays = {f"{index}.npy": noise(40 - 4 * index, 30, 2) for index in range(8)}
    for name, array in arrays.items():
        save(tmp_path / "in" / name, array)
    printed = lines(reduce("in", "--op mean,std,argmax --axis y,x --ddof 1 -j 4", cwd=tmp_path))
    assert [line["input"] for line in printed] == [f"in/{name}" for name in arrays]
    for line, array in zip(printed, arrays.values(), strict=True):
        assert list(line) == ["input", "mean", "std", "argmax"]
        assert line["mean"] == pytest.approx(array.mean((0, 1)), rel=1e-14)
        assert line["std"] == pytest.approx(array.std((0, 1), ddof=1), rel=1e-14)
        assert line["argmax"] == array.reshape(-1, 2).argmax(0).tolist()


def test_json_is_strict_and_missing_values_can_be_left_out(tmp_path):
    source = save(tmp_path / "in.npy", np.array([[1, np.nan, np.inf, -np.inf, -9], [3, 2, 1, 1, 4]], np.float32))
    assert lines(reduce(source, "--op sum --axis 0 --keepdims"))[0]["sum"] == [[4, "nan", "inf", "-inf", -5]]
    assert lines(reduce(source, "--op sum --axis -2 --skip-nan --nodata -9"))[0]["sum"] == [4, 2, "inf", "-inf", 4]


def test_a_long_column_of_float32_is_accurate(tmp_path):
    source = save(tmp_path / "in.npy", np.tile(np.float32([100, -100]), (1_000_000, 1)))
    [line] = lines(reduce(source, "--op mean,std --axis 0"))
    assert (line["mean"], line["std"]) == ([100, -100], [0, 0])


def test_scalars_empty_axes_and_bfloat16_follow_numpy(tmp_path):
    save(tmp_path / "in/scalar.npy", np.int64(2**62 + 1))
    save(tmp_path / "in/empty.npy", np.zeros((0, 3), np.uint8))
    save(tmp_path / "in/bfloat.npy", np.array([1.5, 2, 256], ml_dtypes.bfloat16))
    assert [line["sum"] for line in lines(reduce(tmp_path / "in", "--op sum"))] == [259.5, 0, 2**62 + 1]
    process = reduce(tmp_path / "in", f"--op max -o {tmp_path}/out", status=1)
    assert "empty axis" in messages(process, "error")["empty.npy"]
    assert pixels(tmp_path / "out/bfloat.npy").view(ml_dtypes.bfloat16) == 256
    assert pixels(tmp_path / "out/scalar.npy").tolist() == 2**62 + 1


def test_one_op_writes_an_array_and_several_an_npz(tmp_path):
    array = noise(5, 6, 7, dtype=np.uint16)
    source = save(tmp_path / "in.npy", np.asfortranarray(array))
    piped = np.load(io.BytesIO(reduce(source, "--op sum --axis y --dtype float32 -o -").stdout))
    assert piped.dtype == np.float32
    assert np.array_equal(piped, array.sum(1))
    reduce(source, f"--op min,argmax --axis 0,-1 --keepdims -o {tmp_path}/out")
    with np.load(tmp_path / "out/in.npz") as results:
        assert list(results) == ["min", "argmax"]
        assert np.array_equal(results["min"], array.min((0, 2), keepdims=True))
        assert results["argmax"].ravel().tolist() == array.swapaxes(0, 1).reshape(6, -1).argmax(1).tolist()


def test_pictures_are_upright_and_palettes_stay_indices(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    for name in ("a.png", "b.tif"):
        save(tmp_path / "in" / name, noise(4, 6), exif=exif)
    indexed = Image.fromarray(np.rot90(noise(4, 6), -1))
    indexed.putpalette(noise(768).tolist())
    save(tmp_path / "in/c.png", indexed)
    printed = lines(reduce(tmp_path / "in", "--op argmax --axis x"))
    assert [line["argmax"] for line in printed] == [np.rot90(noise(4, 6), -1).argmax(1).tolist()] * 3
    assert [line["shape"] for line in lines(run("info", tmp_path / "in", "--json"))] == [[6, 4]] * 3
    reduce(save(tmp_path / "rgb.png", noise(4, 6, 3)), f"--op max --axis c -o {tmp_path}/out")
    assert np.array_equal(pixels(tmp_path / "out/rgb.png"), noise(4, 6, 3).max(2))


def test_across_counts_every_sample_once_for_any_number_of_workers(tmp_path):
    arrays = [noise(9 + 7 * index, 50 - index, 3) for index in range(9)]
    for index, array in enumerate(arrays):
        save(
            tmp_path / f"in/{index}.{'png' if index % 2 else 'npy'}", np.asfortranarray(array) if index == 4 else array
        )
    outputs = [reduce(tmp_path / "in", f"--op mean,std --axis y,x --across -j {jobs}") for jobs in (1, 5)]
    assert outputs[0].stdout == outputs[1].stdout
    [line], together = lines(outputs[0]), np.concatenate([array.reshape(-1, 3) for array in arrays])
    assert line["mean"] == pytest.approx(together.mean(0), rel=1e-13)
    assert line["std"] == pytest.approx(together.std(0), rel=1e-13)
    reduce(tmp_path / "in", f"--op max --axis y,x --across --keepdims -o {tmp_path}/max.npy")
    assert pixels(tmp_path / "max.npy").tolist() == [[together.max(0).tolist()]]


def test_across_writes_nothing_if_an_input_fails(tmp_path):
    save(tmp_path / "in/a.png", noise(8, 8, 3))
    save(tmp_path / "in/b.png", noise(8, 8, 4))
    (tmp_path / "in/c.png").write_text("not a picture")
    process = reduce(tmp_path / "in", f"--op mean --axis y,x --across -o {tmp_path}/out.npy", status=1)
    assert "b.png: its kept axes have the shape (4,)" in process.stderr
    assert "c.png: the content is not" in process.stderr
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--op mode", 2, "count_nonzero"),
        ("--op sum --axis z,z", 2, "twice"),
        ("--op sum,max -o out.npy", 2, ".npz"),
        ("--op sum --across -o out", 2, "one result"),
        ("--op sum --across -o in.npy", 2, "overwrite the input"),
        ("--op sum --format npy", 2, "JSON"),
        ("--op sum --axis t -o out.npy", 1, "the axes are zyx"),
        ("--op sum --axis z,0 -o out.npy", 1, "twice"),
        ("--op sum --axes yx -o out.npy", 1, "(2, 101, 100)"),
        ("--op sum --tensor a -o out.npy", 1, "has none"),
        ("--op sum --axis z", 1, "10,100 values, and at most 10,000 are printed. Give -o."),
        ("--op sum --axis z -o out.png", 1, "cannot hold uint64"),
    ],
)
def test_a_wrong_call_or_input_writes_nothing(tmp_path, options, status, message):
    save(tmp_path / "in.npy", noise(2, 101, 100))
    process = reduce("in.npy", options, status=status, cwd=tmp_path)
    assert message in process.stderr
    assert (process.stdout, files_in(tmp_path)) == (b"", ["in.npy"])


@pytest.mark.parametrize("option", ["--explain", "--emit llvm", "--emit cuda"])
def test_a_preset_changes_the_plan_and_the_source(tmp_path, option):
    save(tmp_path / "in.npy", noise(4, 5000).astype(np.float32))
    default = run("presets", "default").stdout.decode()
    (tmp_path / "mine.toml").write_text(
        re.sub(r'leaf = \{ reduced = "\d vectors?"', 'leaf = { reduced = "4 vectors"', default, count=2)
    )
    before, after = (
        reduce("in.npy", f"--op sum --axis x -o out.npy {option} --preset {preset}", cwd=tmp_path).stdout.decode()
        for preset in ("default", "mine.toml")
    )
    assert before.replace("default", "mine") != after
    assert {"--explain": "to (4,) by sum", "--emit llvm": "define ", "--emit cuda": "__global__"}[option] in after
    assert not (tmp_path / "out.npy").exists()


def test_a_file_is_reduced_on_a_gpu(tmp_path, cuda_environment):
    source = save(tmp_path / "in.npy", noise(6, 20, 30))
    [line] = lines(reduce(source, "--op sum --axis z,x --device cuda", env=cuda_environment))
    assert line["sum"] == noise(6, 20, 30).sum((0, 2)).tolist()


def test_info_reads_headers_alone(tmp_path):
    with (tmp_path / "huge.npy").open("wb") as file:  # a terabyte of holes
        np.lib.format.write_array_header_1_0(file, {"descr": ">f4", "fortran_order": True, "shape": (64, 2**16, 2**16)})
        file.truncate(file.tell() + 2**40)
    np.savez_compressed(tmp_path / "two.npz", image=noise(2, 3, 4, 5, 3), label=np.int8(3))
    save(tmp_path / "photo.jpg", noise(6, 8, 3))
    assert lines(run("info", ".", "--json", cwd=tmp_path)) == [
        {"input": "./huge.npy", "format": ".npy", "shape": [64, 65536, 65536], "axes": "zyx", "dtype": "float32"},
        {"input": "./photo.jpg", "format": "JPEG", "shape": [6, 8, 3], "axes": "yxc", "dtype": "uint8"},
        {"input": "./two.npz", "tensor": "image", "format": ".npz", "shape": [2, 3, 4, 5, 3], "axes": "?zyxc"}
        | {"dtype": "uint8"},
        {"input": "./two.npz", "tensor": "label", "format": ".npz", "shape": [], "axes": "", "dtype": "int8"},
    ]
    process = run("info", "photo.jpg", "gone.npy", status=1, cwd=tmp_path)
    assert process.stdout == b"photo.jpg: JPEG; yxc (6, 8, 3); uint8\n"
    assert list(messages(process, "error")) == ["gone.npy"]
