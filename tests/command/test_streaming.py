"""Tensors larger than `--memory`, pipes, and what goes wrong on the way."""

import io
import os
import resource
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import tifffile

from tests import reference
from tests.command.running import TILETOOL, distance, files_in, lines, messages, noise, reduce, resample, run, save

VOLUME = noise(24, 150, 170, dtype=np.uint16)


def as_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    """The same volume, stored in every way."""
    folder = tmp_path_factory.mktemp("volumes")
    save(folder / "c.npy", VOLUME)
    save(folder / "fortran.npy", np.asfortranarray(VOLUME).astype(">u2"))
    np.savez(folder / "stored.npz", VOLUME)
    np.savez_compressed(folder / "deflated.npz", VOLUME)
    tifffile.imwrite(folder / "imagej.tif", VOLUME, imagej=True, truncate=True, metadata={"axes": "ZYX"})
    tifffile.imwrite(folder / "tiles.tif", VOLUME, tile=(32, 48), compression="zstd", bigtiff=True, metadata=None)
    tifffile.imwrite(folder / "strips.ome.tif", VOLUME, rowsperstrip=7, compression="lzw", metadata={"axes": "ZYX"})
    return folder


def array_in(path):
    return (
        tifffile.imread(path)
        if path.suffix == ".tif"
        else np.load(path)["arr_0"]
        if path.suffix == ".npz"
        else np.load(path)
    )


def same_bytes_for_any_budget(tmp_path, *arguments):
    """Run whole and in small pieces, and return the files."""
    for name, options in (("whole", "-j 1"), ("pieces", "-j 3 --memory 256K")):
        run(*arguments, "-o", tmp_path / name, *options.split())
    names = files_in(tmp_path / "whole")
    assert names == files_in(tmp_path / "pieces") != []
    for name in names:
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "pieces" / name).read_bytes(), name
    return [tmp_path / "pieces" / name for name in names]


def test_resampling_gives_the_same_bytes_for_any_memory_and_jobs(volumes, tmp_path):
    expected = reference.resample(VOLUME, (17, 200, 90))
    for path in same_bytes_for_any_budget(tmp_path, "resample", volumes, "--shape", "17,200,90", "--filter", "lanczos"):
        assert distance(array_in(path), expected) <= 0.6, path.name


def test_padding_and_a_change_of_format_stream_too(volumes, tmp_path):
    expected = np.pad(VOLUME, ((0, 0), (15, 15), (0, 0)), constant_values=7)
    options = ["--size", "170x180", "--fit", "pad", "--background", "7", "--format", "tif"]
    for path in same_bytes_for_any_budget(tmp_path, "resample", volumes, *options):
        assert np.array_equal(array_in(path), expected), path.name


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_reducing_gives_the_same_bytes_for_any_memory_and_jobs(volumes, tmp_path, axis):
    for path in same_bytes_for_any_budget(tmp_path, "reduce", volumes, "--op", "std,argmin", "--axis", axis):
        with np.load(path) as results:
            assert np.allclose(results["std"], VOLUME.std(axis), rtol=1e-12, atol=0), path.name
            assert np.array_equal(results["argmin"], VOLUME.argmin(axis)), path.name


def test_one_large_plane_streams_whatever_the_pixel_limit(tmp_path):
    picture = noise(400, 500, 4)
    (source := tmp_path / "in").mkdir()
    rgba = {"photometric": "rgb", "extrasamples": ["unassalpha"]}
    tifffile.imwrite(source / "strip.tif", picture, **rgba)
    tifffile.imwrite(source / "planes.tif", np.moveaxis(picture, 2, 0), planarconfig="separate", **rgba)
    turned = [(274, "H", 1, 6)]
    tifffile.imwrite(source / "turned.tif", np.rot90(picture), tile=(64, 64), extratags=turned, **rgba)
    expected = reference.resample(picture, (300, 375, 4), "bilinear", alpha=True)
    options = ["--scale", "0.75", "--filter", "bilinear", "--max-pixels", "5000"]
    for path in same_bytes_for_any_budget(tmp_path, "resample", source, *options):
        assert distance(array_in(path), expected) <= 0.51, path.name
    process = resample(source, tmp_path / "out", "--scale 0.5 --max-pixels 4000", status=1)
    assert list(messages(process, "error")) == ["turned.tif"]


@pytest.mark.parametrize("memory", ["1G", "256K"])
def test_npy_goes_through_real_pipes(memory):
    options = ["-", "-o", "-", "--memory", memory, "-q"]
    first = [TILETOOL, "resample", *options, "--bin", "z=2", "--dtype", "float32"]
    second = [TILETOOL, "reduce", *options, "--op", "max", "--axis", "z"]
    script = f"{subprocess.list2cmdline(first)} | {subprocess.list2cmdline(second)}"
    piped = subprocess.run(script, shell=True, input=as_npy(VOLUME), capture_output=True, check=True)
    assert np.array_equal(np.load(io.BytesIO(piped.stdout)), VOLUME.reshape(12, 2, 150, 170).mean(1).max(0))
    assert piped.stderr == b""


@pytest.mark.parametrize("name", ["fortran.npy", "deflated.npz", "tiles.tif"])
def test_a_pipe_gives_the_bytes_that_a_file_gives(volumes, tmp_path, name):
    resample(volumes / name, tmp_path, "--shape 17,200,90")
    piped = resample("-", "-", "--shape 17,200,90 --memory 256K", input=(volumes / name).read_bytes())
    assert piped.stdout == (tmp_path / name).read_bytes()


@pytest.mark.parametrize("name", ["fortran.npy", "tiles.tif"])
def test_standard_input_may_be_a_file(volumes, name):
    with (volumes / name).open("rb") as file:
        assert lines(reduce("-", "--op sum --axis y,x", stdin=file))[0]["sum"] == VOLUME.sum((1, 2)).tolist()


def test_a_pipe_is_reduced_without_a_temporary_file():
    def forbid_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    process = reduce("-", "--op sum --axis z,y --memory 256K", input=as_npy(VOLUME), preexec_fn=forbid_files)
    assert lines(process) == [{"input": "-", "sum": VOLUME.sum((0, 1)).tolist()}]


@pytest.mark.parametrize("command", ["reduce --op sum --axis x", "resample --scale 0.5"])
def test_a_pipe_that_ends_early_leaves_no_output(tmp_path, command):
    process = run(
        *command.split(), "-", "-o", tmp_path / "out.npy", "--memory", "256K", input=as_npy(VOLUME)[:-9], status=1
    )
    assert f"ends after {128 + VOLUME.nbytes - 9:,} bytes" in process.stderr
    assert files_in(tmp_path) == []


@pytest.mark.parametrize(
    ("name", "output", "message"),
    [
        ("c.npy", "out.npz", "cannot write out.npz: File too large."),
        ("tiles.tif", "out.tif", "cannot write out.tif: File too large."),
        ("deflated.npz", "out.npy", "TMPDIR"),
        ("fortran.npy", "out.npy", "TMPDIR"),
    ],
)
def test_a_full_disk_is_named_and_leaves_nothing(volumes, tmp_path, name, output, message):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, 2**19))

    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}, "preexec_fn": limit_file_size}
    assert message in resample(volumes / name, output, "--scale 1 --memory 2M", status=1, **options).stderr
    assert files_in(tmp_path) == []


@pytest.mark.parametrize("command", ["reduce --op max --axis z", "resample --scale z=2 --filter nearest"])
def test_resident_memory_stays_under_the_budget_and_250_mb(tmp_path, command):
    with (tmp_path / "holes.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (2, 6000, 7000)})
        file.truncate(file.tell() + 2 * 6000 * 7000 * 8)
    # Through a small parent, since a child's peak starts at its parent's size.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    arguments = [TILETOOL, *command.split(), tmp_path / "holes.npy", "-o", "-", "--memory", "32M"]
    kilobytes = int(subprocess.check_output([sys.executable, "-c", measure, *arguments]))
    assert kilobytes * 1024 < 32 * 2**20 + 250e6


@pytest.mark.parametrize("name", ["a.npy", "a.tif"])
def test_a_run_that_several_threads_read_keeps_its_order(tmp_path, name):
    samples = noise(5, 1500, 1499, dtype=np.uint16)
    (np.save if name == "a.npy" else partial(tifffile.imwrite, photometric="minisblack"))(tmp_path / name, samples)
    reduce(tmp_path / name, f"--op argmax --axis 0 -j 3 -o {tmp_path}/out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), samples.argmax(0))
