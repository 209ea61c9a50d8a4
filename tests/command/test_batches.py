"""Finding inputs, naming outputs, and carrying on past a bad file."""

import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.command.running import files_in, messages, noise, opened, outputs_in, resample, run, save, waves
from tiletool.formats.registry import FORMAT_NAMES


@pytest.fixture
def photos(tmp_path):
    for name in ("a.jpg", "trip/B.JPG", "trip/day 2/c.png"):
        save(tmp_path / "photos" / name, waves(48, 64))
    return tmp_path / "photos"


def test_a_tree_is_mirrored_and_other_files_are_counted(photos, tmp_path):
    for name in (".DS_Store", "notes.txt", "trip/more.TXT"):
        (photos / name).write_text("not a picture")
    (photos / "trip/back").symlink_to(photos)
    process = resample(photos, tmp_path / "new/small", "--size 16")
    assert files_in(tmp_path / "new/small") == ["a.jpg", "trip/B.JPG", "trip/day 2/c.png"]
    assert process.stderr.startswith("3 files written, 3 skipped (.txt: 2, hidden: 1) in ")
    assert process.stdout == b""


def test_bad_files_are_named_and_the_rest_are_written(tmp_path):
    whole = save(tmp_path / "in/good.jpg", noise(64, 64, 3)).read_bytes()
    (tmp_path / "in/also good.jpg").write_bytes(whole)
    (tmp_path / "in/text.jpg").write_text("not a picture")
    (tmp_path / "in/half.jpg").write_bytes(whole[: len(whole) // 2])
    process = run("resample", tmp_path / "in", tmp_path / "gone.png", "-o", tmp_path / "out", "--size", 16, status=1)
    assert outputs_in(tmp_path / "out") == ["also good.jpg", "good.jpg"]
    assert messages(process, "error") == {
        "half.jpg": f"the file ends after {len(whole) // 2:,} bytes, in the middle of the picture.",
        "text.jpg": f"the content is not {FORMAT_NAMES}.",
        "gone.png": "cannot read it: No such file or directory.",
    }
    assert "2 files written, 3 failed" in process.stderr


def test_the_content_decides_the_format(tmp_path):
    save(tmp_path / "in/liar.jpg", noise(8, 8, 4), format="PNG")
    resample(tmp_path / "in", tmp_path / "out", "--size 4")
    picture = opened(tmp_path / "out/liar.jpg")
    assert (picture.format, picture.mode) == ("PNG", "RGBA")


@pytest.mark.parametrize(
    ("output", "options", "written", "content"),
    [
        ("out", "--format WEBP", "out/a.webp", "WEBP"),
        ("v1.0/", "", "v1.0/a.jpg", "JPEG"),
        ("old.d", "", "old.d/a.jpg", "JPEG"),
        ("new/b.PNG", "", "new/b.PNG", "PNG"),
        ("b.thumb", "--format png", "b.thumb", "PNG"),
    ],
)
def test_the_output_is_a_folder_or_a_file(photos, tmp_path, output, options, written, content):
    (tmp_path / "work/old.d").mkdir(parents=True)
    resample(photos / "a.jpg", output, f"--size 16 {options}", cwd=tmp_path / "work")
    assert files_in(tmp_path / "work") == [written]
    assert opened(tmp_path / "work" / written).format == content


def test_standard_output_carries_the_file_alone(photos):
    process = resample(photos / "a.jpg", "-", "--size 16 --format npy")
    stream = io.BytesIO(process.stdout)
    assert np.load(stream).shape == (12, 16, 3)
    assert stream.read() == b""


def test_outputs_that_collide_are_refused_before_any_is_written(photos, tmp_path):
    save(photos / "trip/B.png", noise(8, 8))
    process = resample(photos, tmp_path / "out", "--size 16 --format webp", status=2)
    assert "B.JPG and" in process.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("output", ["photos", "link", "new/../photos"])
def test_an_input_is_never_overwritten(photos, tmp_path, output):
    (tmp_path / "link").symlink_to(photos)
    before = (photos / "a.jpg").read_bytes()
    assert "would overwrite the input" in resample(photos, tmp_path / output, "--size 16", status=2).stderr
    assert (photos / "a.jpg").read_bytes() == before


def test_an_output_folder_inside_the_input_is_not_read(photos):
    save(photos / "small/earlier.png", noise(8, 8))
    resample(photos, photos / "small", "--size 16")
    assert files_in(photos / "small") == ["a.jpg", "earlier.png", "trip/B.JPG", "trip/day 2/c.png"]


def test_an_older_output_is_replaced_as_cp_would(photos, tmp_path):
    older = save(tmp_path / "older.jpg", noise(8, 8))
    older.chmod(0o640)
    (tmp_path / "link.jpg").symlink_to(older)
    resample(photos / "a.jpg", tmp_path / "link.jpg", "--size 16")
    assert (tmp_path / "link.jpg").is_symlink()
    assert (opened(older).size, older.stat().st_mode & 0o777) == ((16, 12), 0o640)


def test_names_are_printed_as_text(photos, tmp_path):
    (photos / "[red]\x1b[2J\n.jpg").write_text("not a picture")
    shutil.copy(photos / "a.jpg", photos / os.fsdecode(b"caf\xe9.jpg"))
    process = resample(photos, tmp_path / "out", "--size 16 -q", status=1)
    assert process.stderr.count("\n") == 1
    assert r"[red]\x1b[2J\x0a.jpg" in process.stderr
    assert os.fsdecode(b"caf\xe9.jpg") in files_in(tmp_path / "out")


def test_the_samples_give_the_same_bytes_for_any_number_of_workers(tmp_path):
    samples = Path(__file__).parents[2] / "samples/pictures"
    for jobs in (1, 20):
        process = resample(samples, tmp_path / str(jobs), f"--size 256 --device cpu -j {jobs}")
        assert not messages(process, "warning")
    assert files_in(tmp_path / "1") == files_in(tmp_path / "20") == files_in(samples)
    for name in files_in(samples):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "20" / name).read_bytes()
