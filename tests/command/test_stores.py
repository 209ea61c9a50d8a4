"""A store as an input and an output of a batch: staged, resumed and guarded like a file."""

import os
import resource
import signal

import numpy as np
import pytest
import tifffile

import tiletool
from tests.command.running import contents, files_in, lines, noise, reduce, resample, run, save
from tests.command.stalling import STREAMING, Stall, started, wait_until

VOLUME = noise(6, 200, 300)


@pytest.fixture
def source(tmp_path):
    return save(tmp_path / "in/a.npy", VOLUME)


@pytest.fixture
def older(source, tmp_path):
    resample(source, store := tmp_path / "out/a.zarr", "--scale 0.5")
    return store


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_store_is_replaced_only_on_request_and_then_wholly(source, older):
    before = contents(older)
    assert "--overwrite" in resample(source, f"{older}/", "", status=2).stderr
    assert "--overwrite" in resample(source, older.parent, "--format zarr", status=2).stderr
    resample(source, older.parent, "--format zarr --scale 0.5")  # which gives the same bytes
    assert contents(older) == before
    resample(source, older, "--overwrite --pyramid 1")
    assert names_in(older) == ["0", "1", "zarr.json"] and names_in(older.parent) == ["a.zarr"]


def test_a_folder_that_is_no_store_is_never_replaced(source, tmp_path):
    kept = save(tmp_path / "a.zarr/mine.npy", VOLUME)
    assert "other than a store" in resample(source, kept.parent, "--overwrite", status=1).stderr
    assert files_in(tmp_path) == ["a.zarr/mine.npy", "in/a.npy"]


def test_an_input_is_neither_replaced_nor_written_into(source, tmp_path):
    resample(source, store := tmp_path / "a.zarr", "--pyramid 1")
    before = contents(store)
    for given, output in ((store, store), (store / "1", store), (store, tmp_path)):
        assert "would overwrite the input" in resample(given, output, "--overwrite", status=2).stderr
    assert "inside the input" in resample(store, store / "small.zarr", "", status=2).stderr
    assert contents(store) == before


def test_a_store_is_one_input_however_it_is_found(older):
    listing = "\n".join(map(str, [older, *older.rglob("*")])).encode()
    assert len(lines(reduce(older.parent, "--op max"))) == 1
    assert len(lines(run("reduce", "--files-from", "-", "--op", "max", input=listing))) == 1


def test_a_store_is_resumed_until_a_chunk_of_its_input_or_of_itself_changes(older, tmp_path):
    def is_redone():
        [line] = lines(resample(older.parent, tmp_path / "next", "--resume --report -"))
        return line["status"] == "ok"

    assert [is_redone(), is_redone()] == [True, False]
    os.utime(older / "c/0/0/0")
    assert [is_redone(), is_redone()] == [True, False]
    (tmp_path / "next/a.zarr/c/0/0/0").unlink()
    assert "--overwrite" in resample(older.parent, tmp_path / "next", "--resume", status=2).stderr


@pytest.mark.parametrize("way", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_leaves_the_older_store_and_a_rerun_clears_the_rest(older, tmp_path, way):
    before, stall = contents(older), Stall(path := tmp_path / "slow/b.npy")
    arguments = ["reduce", path, "-o", older, "--overwrite", *STREAMING]
    with started(*arguments) as process, stall.reached(older.parent):
        wait_until(lambda: list(older.parent.glob(".tiletool-*/zarr.json")))
        process.send_signal(way)
        process.wait()
    assert contents(older) == before and len(names_in(older.parent)) == (3 if way == signal.SIGKILL else 1)
    stall.release()
    run(*arguments)
    assert names_in(older.parent) == ["a.zarr"] and tiletool.open(older).shape == (4000,)


def test_a_store_that_a_kill_left_aside_is_put_back(source, older):
    before, unfinished = contents(older), older.with_name(".tiletool-0-0.part")
    unfinished.write_text(str(older))
    older.rename(f"{unfinished}.old")
    unfinished.with_suffix(".part.new").mkdir()
    resample(source, older.with_name("b.npy"), "")
    assert contents(older) == before and names_in(older.parent) == ["a.zarr", "b.npy"]


def test_a_full_disk_leaves_the_older_store_and_nothing_else(source, older):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    before = contents(older)
    assert "File too large" in resample(source, older, "--overwrite", status=1, preexec_fn=limit).stderr
    assert contents(older) == before and names_in(older.parent) == ["a.zarr"]
    resample(source, older, "--overwrite")
    np.testing.assert_array_equal(tiletool.open(older), VOLUME)


@pytest.mark.parametrize(("name", "options"), [("a.npy", ""), ("a.tif", "--select z=1: --nodata 7")])
def test_an_uncompressed_volume_needs_no_temporary_copy_and_gives_what_a_pipe_does(tmp_path, name, options):
    def allow_only_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20,) * 2)

    write = np.save if name == "a.npy" else tifffile.imwrite
    write(source := tmp_path / name, noise(18, 1801, 403, dtype=np.uint16))
    options += " --axes zyx --pyramid 2 --tile z=8,y=96,x=208 -j 2"
    resample("-", tmp_path / "piped.zarr", options, input=source.read_bytes())
    resample(source, tmp_path / "a.zarr", f"{options} --memory 36M", preexec_fn=allow_only_small_files)
    assert contents(tmp_path / "a.zarr") == contents(tmp_path / "piped.zarr")
