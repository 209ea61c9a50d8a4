"""`--resume`, and what a run finds after a kill, a full disk, a damaged cache or beside another process."""

import json
import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest

from tests.command.running import contents, files_in, lines, noise, records_in, resample, run, save
from tests.command.stalling import STREAMING, Stall, started, unfinished_in


@pytest.fixture
def folder(tmp_path):
    for index in range(5):
        save(tmp_path / f"in/{index}.npy", noise(20 + 40 * index, 300, dtype=np.uint16))
    return tmp_path


def redone(folder, options, **keywords):
    report = lines(resample("in", "out", f"{options} --resume --report -", cwd=folder, **keywords))
    assert len(report) == 5
    assert all(line["output_shape"] and line["scale"] for line in report)
    return sorted(int(line["input"][3]) for line in report if line["status"] != "skipped")


def test_only_what_is_missing_or_has_changed_is_redone(folder):
    assert redone(folder, "--size 16") == [0, 1, 2, 3, 4]
    for index in (1, 3):
        (folder / f"out/{index}.npy").unlink()
    assert redone(folder, "--size 16") == [1, 3]
    assert redone(folder, "--size 16 -j 1 --memory 64M --max-pixels 99999") == []
    os.utime(folder / "in/0.npy", ns=(0, 1))
    (folder / "out/4.npy").write_text("somebody else's")
    assert redone(folder, "--size 16 --overwrite") == [0, 4]
    assert redone(folder, "--size 12") == [0, 1, 2, 3, 4]
    assert len(records_in(folder / "out")) == 1
    resample(folder / "in", folder / "out", "--size 16")
    assert files_in(folder / "out") == files_in(folder / "in")


def test_records_of_version_1_are_read_past_damage_and_later_ones_are_left_alone(folder):
    def stamp(name, path):
        return [name, path.stat().st_size, path.stat().st_mtime_ns]

    def record(index):
        source, output = folder / f"in/{index}.npy", save(folder / f"out/{index}.npy", noise(2, 2))
        return json.dumps({"output": stamp(output.name, output), "inputs": [stamp(str(source), source)]})

    heading = '{"command": "resample", "options": {"--size": "16"}, "version": 1}'
    texts = {
        "torn": f"{heading}\n{record(0)}\n\0\0[1\n{record(1)}\n{record(2)[:-9]}",
        "later": f"{heading.replace('1}', '2}')}\n{record(3)}\n",
        "empty": "",
    }
    for name, text in texts.items():
        (folder / f"out/.tiletool-resume-{name}.jsonl").write_text(text)
    assert redone(folder, "--size 16 --overwrite") == [2, 3, 4]
    assert (folder / "out/.tiletool-resume-later.jsonl").read_text() == texts["later"]
    assert not (folder / "out/.tiletool-resume-empty.jsonl").exists()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_run_that_is_killed_midway_is_resumed_to_the_same_bytes(folder, number):
    stall, out = Stall(folder / "in/2b.npy"), folder / "out"
    command = ["reduce", folder / "in", *STREAMING, "-j", 1, "-o"]
    with started(*command, out, process_group=0) as process, stall.reached(out):
        os.killpg(process.pid, signal.SIGSTOP)  # so that no worker sees the command go, and tidies up
        os.killpg(process.pid, number)
        os.killpg(process.pid, signal.SIGCONT)
        assert process.wait() == (-number if number == signal.SIGKILL else 128 + number)
    assert len(unfinished_in(out)) == (number == signal.SIGKILL)
    stall.release()
    assert run(*command, out, "--resume").stderr.startswith("3 files written, 3 already done in")
    run(*command, folder / "undisturbed")
    assert contents(out) == contents(folder / "undisturbed")


def test_a_full_disk_and_then_a_damaged_cache_are_resumed_to_the_same_bytes(folder):
    def limit_file_size(size):
        return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    options, cache = "--shape x=299", folder / "cache"
    environment = os.environ | {"TILETOOL_CACHE_DIR": str(cache)}
    resample(folder / "in", folder / "undisturbed", options, env=environment)
    full = resample("in", "out", options, status=1, cwd=folder, env=environment, preexec_fn=limit_file_size(50_000))
    assert full.stderr.count("File too large") == 3
    assert list(contents(folder / "out")) == ["0.npy", "1.npy"]
    entries = list(filter(Path.is_file, cache.iterdir()))
    for index, entry in enumerate(entries):
        entry.write_bytes(entry.read_bytes()[:-9] + b"x" * 9 * (index % 2))
    assert entries
    assert redone(folder, options, env=environment) == [2, 3, 4]
    assert contents(folder / "out") == contents(folder / "undisturbed")


def test_outputs_are_finished_when_their_records_cannot_be_written(folder):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))

    assert (
        "cannot write resume records"
        in resample("in", "out", "--shape 2,2", cwd=folder, preexec_fn=limit_file_size).stderr
    )
    assert files_in(folder / "out") == files_in(folder / "in")


def test_two_processes_share_an_output_folder_and_a_cold_cache(folder):
    stall, out = Stall(folder / "other/late.npy"), folder / "out"
    save(folder / "other/early.npy", noise(9, 300, dtype=np.uint16))
    options = [*STREAMING, "-j", 1, "-o", out]
    environment = os.environ | {"TILETOOL_CACHE_DIR": str(folder / "cache")}
    with (
        started("reduce", folder / "other", *options, "--resume", env=environment) as live,
        started("reduce", folder / "in", *options, "--resume", env=environment) as beside,
    ):
        assert beside.wait() == 0
        with stall.reached(out):
            (out / ".tiletool-0123456789ab-0.part").write_text("left by a killed run")
            run("reduce", folder / "in", *options, env=environment)
            assert len(unfinished_in(out)) == len(records_in(out)) == 1
            stall.finish()
        assert live.wait() == 0
    stall.release()
    sources = [*(folder / "in").iterdir(), *(folder / "other").iterdir()]
    assert sorted(contents(out)) == sorted(path.name for path in sources)
    assert all(np.array_equal(np.load(out / path.name), np.load(path).sum(1)) for path in sources)


@pytest.mark.parametrize("options", [[], ["-j", 2]])
def test_one_allowed_core_means_one_worker(tmp_path, options):
    def allow_one_core():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    first, second, out = Stall(tmp_path / "in/a.npy"), Stall(tmp_path / "in/b.npy"), tmp_path / "out"
    command = ["reduce", tmp_path / "in", *STREAMING, "-o", out, *options]
    with started(*command, preexec_fn=allow_one_core), first.reached(out):
        assert second.has_reader() == bool(options)
