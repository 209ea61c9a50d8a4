"""What is in an output folder already is safe, and an input that changes gives no result."""

import os

import numpy as np
import pytest

from tests.command.running import contents, files_in, lines, noise, outputs_in, records_in, reduce, resample, save
from tiletool.batch.jobs import Destination, Job
from tiletool.batch.task import Task
from tiletool.batch.workers import shared_among
from tiletool.cli.reduce import reduce as reduce_request
from tiletool.cli.resample import resample as resample_request
from tiletool.runtime.execution import Execution
from tiletool.tuning.choice import choose_execution


@pytest.fixture
def card(tmp_path):
    for number in range(6):
        save(tmp_path / f"card/IMG_{number}.jpg", noise(30 + number, 40, 3))
    return tmp_path / "card"


def test_an_unrelated_file_stops_the_run_before_anything_is_written(card, tmp_path):
    for number in (4, 5):
        save(tmp_path / f"album/IMG_{number}.jpg", noise(9, 9, 3))
    before = contents(album := tmp_path / "album")
    [message] = resample(card, album, "--size 16", status=2).stderr.splitlines()
    assert "is there already" in message and "--overwrite" in message
    assert contents(album) == before and files_in(album) == list(before)
    resample(card, album, "--size 16 --overwrite")
    resample(card, tmp_path / "fresh", "--size 16")
    assert contents(album) == contents(tmp_path / "fresh")


def test_the_same_command_can_be_run_twice(card, tmp_path):
    resample(card, out := tmp_path / "out", "--size 16")
    (out / "IMG_0.jpg").chmod(0o444)
    before = {path: path.stat().st_mtime_ns for path in out.iterdir()}
    assert resample(card, out, "--size 16").stderr.startswith("6 files written")
    assert {path: path.stat().st_mtime_ns for path in out.iterdir()} == before
    resample(card, out, "--size 12", status=2)


def test_a_record_shows_that_a_file_may_be_replaced_until_somebody_edits_it(card, tmp_path):
    resample(card, out := tmp_path / "out", "--size 16 --resume")
    resample(card, out, "--size 12 --resume")
    assert "6 already done" in resample(card, out, "--size 12 --resume --overwrite").stderr
    (out / "IMG_3.jpg").write_text("retouched")
    assert "IMG_3.jpg" in resample(card, out, "--size 8 --resume", status=2).stderr
    assert (out / "IMG_3.jpg").read_text() == "retouched" and len(records_in(out)) == 1


def test_a_link_in_the_folder_does_not_lead_to_a_loss(card, tmp_path):
    (precious := tmp_path / "precious.jpg").write_text("precious")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/IMG_1.jpg").symlink_to(precious)
    resample(card, tmp_path / "out", "--size 16", status=2)
    assert precious.read_text() == "precious"


def test_every_command_guards_a_folder_and_replaces_a_named_file(tmp_path):
    source, older = save(tmp_path / "a.npy", noise(4, 4)), save(tmp_path / "out/a.npy", noise(2, 2))
    reduce(source, f"--op max -o {tmp_path}/out", status=2)
    assert np.array_equal(np.load(older), noise(2, 2))
    reduce(source, f"--op max -o {older}")
    assert np.load(older) == noise(4, 4).max()


def test_a_dry_run_marks_the_outputs_that_exist(card, tmp_path):
    save(tmp_path / "out/IMG_2.jpg", noise(9, 9, 3))
    listed = resample(card, tmp_path / "out", "--size 16 --dry-run").stdout.decode().splitlines()
    assert [line.endswith(" (exists)") for line in listed] == [number == 2 for number in range(6)]
    reported = lines(resample(card, tmp_path / "out", "--size 16 --dry-run --report -"))
    assert [line["exists"] for line in reported] == [number == 2 for number in range(6)]
    assert outputs_in(tmp_path / "out") == ["IMG_2.jpg"]


@pytest.mark.parametrize("command", ["resample", "reduce", "print", "across"])
def test_an_input_that_is_saved_again_while_it_streams_fails(tmp_path, command):
    """The callback for progress is the one moment that is sure to lie between two reads."""
    source, output = save(tmp_path / "in.npy", np.zeros((600, 500), np.float32)), str(tmp_path / "out.npy")
    os.utime(source, (1, 1))
    request = (
        resample_request(scale="0.5") if command == "resample" else reduce_request(["max"], ["x"], command == "across")
    )
    job = Job(str(source), output if command in ("resample", "reduce") else "", None)

    def save_again(_job, _fraction):
        with source.open("r+b") as file:
            np.save(file, np.ones((600, 500), np.float32))

    execution = Execution("cpu", 1, choose_execution().preset, 256 << 10)
    with shared_among(1, execution) as share:
        task = Task(request.command, Destination.parse(job.output or None, None))
        [outcome] = task.perform([job], share._replace(advance=save_again))
    assert outcome.errors == ["it changed while it was being read. Run again once it is complete."]
    assert (outcome.lines, outcome.contribution, files_in(tmp_path)) == ([], None, ["in.npy"])
