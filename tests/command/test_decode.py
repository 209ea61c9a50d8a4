"""`tiletool decode`, and the other commands on checkpoints."""

import shutil
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import tifffile
from safetensors.numpy import load_file, save_file

import tiletool
from tests import reference
from tests.checkpoints.building import write_gguf
from tests.command.running import contents, files_in, lines, messages, records_in, run, save
from tests.decode.arrays import fields_of, random_words, spread

MODEL = Path(__file__).resolve().parents[2] / "samples/model.gguf"
DOWN = "blk.0.ffn_down.weight"


@pytest.fixture(scope="module")
def weights():
    return {each.name: gguf.dequantize(each.data, each.tensor_type) for each in gguf.GGUFReader(MODEL).tensors}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_model_to_safetensors(tmp_path, weights, dtype):
    run("decode", MODEL, "-o", tmp_path / "a.safetensors", "--dtype", np.dtype(dtype).name)
    assert_same(load_file(tmp_path / "a.safetensors"), {name: each.astype(dtype) for name, each in weights.items()})


def test_the_bytes_depend_on_neither_memory_nor_jobs_nor_device(tmp_path, weights, cuda_environment):
    run("decode", MODEL, "-o", tmp_path / "a.npz")
    run("decode", MODEL, "-o", tmp_path / "b.npz", "--memory", "8K", "-j", "1")
    run("decode", MODEL, "-o", tmp_path / "c.npz", "--device", "cuda", env=cuda_environment)
    assert len(set(contents(tmp_path).values())) == 1
    assert_same(dict(np.load(tmp_path / "a.npz")), weights)


def test_one_tensor_to_a_tiff_and_down_a_pipe(tmp_path, weights):
    run("decode", MODEL, "--tensor", DOWN, "-o", tmp_path / "a.tif")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), weights[DOWN], strict=True)
    piped = run("decode", "-", "--tensor", "*ffn_down*", "-o", "-", input=MODEL.read_bytes()).stdout
    (line,) = lines(run("reduce", "-", "--op", "max", "--axis", "1", input=piped))
    assert line["max"] == weights[DOWN].max(1).tolist()


def test_a_folder_takes_a_file_for_each_tensor_and_resumes(tmp_path, weights):
    run("decode", MODEL, "-o", tmp_path, "--resume")
    assert_same({path.stem: np.load(path) for path in tmp_path.glob("*.npy")}, weights)
    (tmp_path / f"{DOWN}.npy").unlink()
    report = lines(run("decode", MODEL, "-o", tmp_path, "--resume", "--report", "-"))
    assert [Path(line["output"]).stem for line in report if line["status"] == "ok"] == [DOWN]


def test_each_of_several_models_gets_a_folder_and_names_stay_inside_it(tmp_path):
    (tmp_path / "in").mkdir()
    for model in "ab":
        save_file({"../../up": np.ones(2, "f2"), "ids[0]": np.arange(3)}, tmp_path / f"in/{model}.safetensors")
    run("decode", tmp_path / "in", "-o", tmp_path / "out")
    assert files_in(tmp_path / "out") == [f"{m}/{name}.npy" for m in "ab" for name in ("%2E.%2F..%2Fup", "ids[0]")]
    np.testing.assert_array_equal(np.load(tmp_path / "out/a/ids[0].npy"), np.arange(3), strict=True)


def test_plain_tensors_are_carried_and_overflow_is_warned_of(tmp_path):
    tensors = {"count": np.array(7), "flags": np.array([True]), "big": np.array([[1e6, 1 + 2**-11 + 2**-40]])}
    tensors |= {"one": np.array(2.5, "f4"), "none": np.zeros((0, 3), "f4"), "turned": np.eye(3, 4, 1, "f4").T}
    np.savez(tmp_path / "a.npz", **tensors)
    process = run("decode", tmp_path / "a.npz", "-o", tmp_path / "b.safetensors", "--dtype", "float16")
    assert messages(process, "warning")["a.npz"].startswith("tensor big: some values are beyond what float16 holds")
    with np.errstate(over="ignore"):
        expected = {name: each.astype("f2") if each.dtype.kind == "f" else each for name, each in tensors.items()}
    assert_same(load_file(tmp_path / "b.safetensors"), expected)


def test_an_unsupported_tensor_does_not_stop_the_others(tmp_path):
    tensors = {"book": (np.zeros((1, 292), "u1"), "Q8_K"), "norm": (np.float32([1, -2]), None)}
    model = write_gguf(tmp_path / "model.gguf", tensors)
    assert [line.get("scheme") for line in lines(run("info", model, "--json"))] == ["Q8_K", None]
    process = run("reduce", model, "--op", "absmax", status=1)
    assert [line["absmax"] for line in lines(process)] == [2]
    preview = run("reduce", model, "--op", "absmax", "--dry-run", status=1)
    for failed in (process, run("decode", model, "-o", tmp_path / "out", status=1), preview):
        assert "book" in failed.stderr and "Q8_K" in failed.stderr
    assert contents(tmp_path / "out").keys() == {"norm.npy"}
    assert "-o FOLDER/" in run("decode", model, "-o", tmp_path / "all.safetensors", status=1).stderr
    assert not (tmp_path / "all.safetensors").exists()


@pytest.mark.parametrize(
    ("words", "options", "expected"),
    [([0, 3, 128, 255], "u8 --zero-point 128 --scales 0.5", [-64, -62.5, 0, 63.5]), ([0x2A], "q4 --scales 1", [-6, 2])],
)
def test_the_worked_cases(tmp_path, words, options, expected):
    run("decode", save(tmp_path / "a.npy", np.uint8(words)), "-o", tmp_path / "b.npy", "--scheme", *options.split())
    assert np.load(tmp_path / "b.npy").tolist() == expected


@pytest.mark.parametrize("way", ["file", "fortran", "pipe"])
def test_a_raw_array_streams(tmp_path, way):
    rng = np.random.default_rng(0)
    words, scales = random_words(rng, (50, 299), "q4", ">u4"), rng.normal(size=(13, 38)).astype("f4")
    layout = np.asfortranarray if way == "fortran" else np.asarray
    source, scales_file = save(tmp_path / "a.npy", layout(words)), save(tmp_path / "s.npy", layout(scales))
    options = f"--scheme q4 --scales {scales_file} --block 4x8 --global-scale 0.5 --length 299 --memory 64K".split()
    run("decode", "-" if way == "pipe" else source, "-o", tmp_path / "b.npy", *options, input=source.read_bytes())
    expected = fields_of(words, "q4", 299) * (spread(scales, (4, 8), (50, 299)) * np.float32(0.5))
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), expected, strict=True)


def test_new_scales_outdate_a_result_and_are_never_overwritten(tmp_path):
    source, scales = save(tmp_path / "a.npy", np.uint8([[1, 2]])), save(tmp_path / "s.npy", np.float32([2, 2]))
    command = "decode", source, "--scheme", "u8", "--scales", scales
    run(*command, "-o", tmp_path / "out", "--resume")
    save(scales, np.float64([3, 4]))
    run(*command, "-o", tmp_path / "out", "--resume")
    assert np.load(tmp_path / "out/a.npy").tolist() == [[3, 8]] and records_in(tmp_path / "out")
    assert "would overwrite" in run(*command, "-o", scales, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("model.gguf -o b.npy", 1, "holds one tensor"),
        ("model.gguf -o b.npy --tensor blk.0.ffn_dwon.weight", 1, f"Did you mean '{DOWN}'"),
        (f"model.gguf -o b.npy --tensor {DOWN} --scheme q4", 1, "Leave --scheme out"),
        ("model.gguf -o b.npz --dtype bfloat16", 2, "has no bfloat16"),
        ("model.gguf -o b.png", 2, "cannot hold floats"),
        ("model.gguf -o b.gguf", 2, "cannot be written"),
        ("a.npy -o b.npy", 1, "Give --scheme"),
        ("a.npy -o b.npy --scales 2", 2, "needs --scheme"),
        ("a.npy -o b.npy --scheme q4 --scales s.npy", 2, "no such file"),
        ("a.npy -o b.npy --scheme q4 --block 0x4", 2, "not a block"),
        ("a.npy -o b.npy --scheme q4 --scales a.npy --block 4", 1, "a.npy has the shape (2, 3)"),
    ],
)
def test_refusals_leave_nothing(tmp_path, arguments, status, message):
    shutil.copy(MODEL, tmp_path), save(tmp_path / "a.npy", np.zeros((2, 3), np.uint8))
    assert message in run("decode", *arguments.split(), status=status, cwd=tmp_path).stderr
    assert files_in(tmp_path) == ["a.npy", "model.gguf"]


def test_reduce_prints_a_line_for_each_tensor(weights):
    found = {line["tensor"]: line for line in lines(run("reduce", MODEL, "--op", "absmax,std"))}
    assert list(found) == list(weights)
    for name, values in weights.items():
        assert found[name]["absmax"] == np.abs(values).max()
        assert found[name]["std"] == pytest.approx(values.std(dtype=np.float64), rel=1e-6)


def test_across_takes_a_models_mixed_types(weights):
    (line,) = lines(run("reduce", MODEL, "--op", "max", "--across"))
    assert line["max"] == max(values.max() for values in weights.values())


def test_a_transposed_checkpoint_is_reduced_and_resampled_upright(tmp_path, shared):
    folder = shared / "data/quantized/gptq_v1_int4_actorder_ragged"
    expected = np.load(folder / "expected.npy")
    (line,) = lines(run("reduce", folder, "--op", "argmax", "--axis", "1"))
    assert line["argmax"] == expected.argmax(1).tolist()
    run("resample", folder, "-o", tmp_path / "a.npy", "--shape", "10,50")
    error = np.load(tmp_path / "a.npy") - reference.resample(expected, (10, 50))
    assert np.abs(error).max() <= 1e-5 * np.abs(expected).max()


@pytest.mark.parametrize("command", ["reduce --op max", "resample --scale 0.5"])
def test_the_emitted_kernels_read_the_packed_bytes(command):
    source = run(*command.split(), MODEL, "--tensor", DOWN, "--emit", "cuda").stdout.decode()
    assert "codes" in source and "source_" not in source


def test_a_preset_changes_the_plan_and_the_code_and_not_the_values(tmp_path, weights):
    (preset := tmp_path / "mine.toml").write_text(
        'version = 1\n[decode.rows.cpu]\nlevels = [{ walk = { column = 77 } }, { cubes = ["column", "row"] }]'
    )
    for option in ("--explain", "--emit=llvm"):
        usual, mine = (
            run("decode", MODEL, "--tensor", DOWN, option, *more).stdout for more in ([], ["--preset", preset])
        )
        assert usual.splitlines()[2:] != mine.splitlines()[2:]
    np.testing.assert_array_equal(tiletool.decode(MODEL, DOWN, preset=preset), weights[DOWN])


def test_a_whole_gguf_is_said_to_keep_its_names(tmp_path):
    model = Path(__file__).resolve().parents[2] / "samples/model.gguf"
    assert "GGUF's names" in run("decode", model, "-o", tmp_path / "model.safetensors").stderr
