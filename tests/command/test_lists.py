"""`--files-from`, `--shard`, `--report` and `--dry-run`."""

import ctypes
import hashlib
import json
import os

import numpy as np
import pytest
from PIL import Image

from tests.command.running import contents, files_in, lines, messages, noise, pixels, reduce, resample, run, save
from tiletool.batch import tables

NAMES = ["a b.npy", "sub/[red]c.npy", "sub/deep/é.npy"]
ODD_NAMES = ["new\nline.npy", os.fsdecode(b"caf\xe9.npy"), " -\r.npy"]


@pytest.fixture
def folder(tmp_path):
    for index, name in enumerate(NAMES + ODD_NAMES):
        save(tmp_path / "in" / name, noise(8 + index, 12))
    return tmp_path


def listed(folder, text, options="", **keywords):
    return run("resample", "--files-from", "-", "--size", 4, *options.split(), input=text, cwd=folder, **keywords)


def test_odd_names_survive_a_list_a_report_and_a_resume(folder):
    text = b"".join(os.fsencode(f"./in/{name}\0") for name in NAMES + ODD_NAMES)
    for status in ("ok", "skipped"):
        listed(folder, text, "-o out --resume --report logs/report.jsonl")
        report = [json.loads(line) for line in (folder / "logs/report.jsonl").read_text("ascii").splitlines()]
        assert sorted((line["input"], line["output"], line["status"]) for line in report) == sorted(
            (f"./in/{name}", f"out/in/{name}", status) for name in NAMES + ODD_NAMES
        )
    assert list(contents(folder / "out/in")) == files_in(folder / "in")


def test_a_list_with_a_byte_order_mark_and_crlf_is_read(folder):
    (folder / "list.txt").write_bytes("\r\n".join([*NAMES, " ", NAMES[0]]).encode("utf-8-sig"))
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    printed = lines(run("info", "--files-from", "../list.txt", "--json", cwd=folder / "in", env=ascii_only))
    assert [os.fsencode(line["input"]) for line in printed] == list(map(os.fsencode, NAMES))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["\ufeffa.npy\r\n", "a.npy", "/data", "./a\n", "照片\r\n", "照片/一.npy\n"])
def test_a_list_in_utf_16_is_refused_with_the_way_out(tmp_path, encoding, text):
    process = listed(tmp_path, text.encode(encoding), "-o out", status=2)
    assert process.stderr == "error: --files-from -: the list is UTF-16. Save it as UTF-8.\n"


def test_paths_from_elsewhere_are_mirrored_from_their_common_folder_without_the_outputs(folder):
    earlier = save(folder / "work/out/earlier.npy", noise(2, 2))
    paths = [folder / "in" / NAMES[1], f"../in/{NAMES[2]}", earlier, folder / "in/sub/deep"]
    process = listed(folder / "work", "\n".join(map(str, paths)).encode(), "-o out")
    assert files_in(folder / "work") == ["out/[red]c.npy", "out/deep/é.npy", "out/earlier.npy"]
    assert "1 skipped (in the output folder: 1)" in process.stderr


def test_shards_divide_a_batch_by_a_fixed_hash_of_the_output(folder):
    def share(name, count):
        return int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:8]) % count

    outputs = [name.replace(".npy", ".png") for name in files_in(folder / "in")]
    empty = min(set(range(7)) - {share(name, 7) for name in outputs})
    for index, count in ((0, 2), (1, 2), (empty, 7)):
        out = folder / f"{index}-of-{count}"
        resample(folder / "in", out, f"--size 4 --format png --shard {index}/{count}")
        assert files_in(out) == [name for name in outputs if share(name, count) == index]
    printed = [line["input"] for line in lines(reduce("in", "--op max --shard 1/2", cwd=folder))]
    assert sorted(printed) == [f"in/{name}" for name in files_in(folder / "in") if share(f"in/{name}", 2) == 1]


@pytest.mark.parametrize("fit", ["cover", "pad"])
def test_the_report_moves_a_point_to_where_it_is_drawn(tmp_path, fit):
    y, x = np.mgrid[:803, :1205] + 0.5
    spot = (255 * np.exp(-((y - 330) ** 2 + (x - 700) ** 2) / 3000)).astype(np.uint8)
    exif = Image.Exif()
    exif[274] = 6
    save(tmp_path / "in/turned.jpg", np.rot90(spot), exif=exif, quality=100)
    (tmp_path / "in/bad.jpg").write_text("not a picture")
    process = resample("in", "out", f"--size 50 --fit {fit} --format png --report - -j 1", status=1, cwd=tmp_path)
    bad, good = lines(process)
    assert (bad["status"], bad["error"], bad["input_shape"]) == ("failed", messages(process, "error")["bad.jpg"], None)
    scale, offset = good.pop("scale"), good.pop("offset")
    assert good == {
        "input": "in/turned.jpg",
        "output": "out/turned.png",
        "status": "ok",
        "error": None,
        "warnings": [],
        "device": "cpu",
        "orientation": 6,
        "input_shape": [803, 1205],
        "output_shape": [50, 50],
    }
    drawn = pixels(tmp_path / "out/turned.png").astype(float)
    centre = [((np.arange(50) + 0.5) * drawn.sum(1 - axis)).sum() / drawn.sum() for axis in (0, 1)]
    assert np.multiply([330, 700], scale) + offset == pytest.approx(centre, abs=0.02)


def test_a_dry_run_lists_shapes_and_failures_and_writes_nothing(tmp_path):
    save(tmp_path / "in/a.png", noise(8, 12, 3))
    np.savez(tmp_path / "in/b.npz", one=noise(4, 4), two=noise(2, 8))
    (tmp_path / "in/c.png").write_text("not a picture")
    process = resample("in", "out", "--size 6 --dry-run --resume --report r.jsonl", status=1, cwd=tmp_path)
    assert process.stdout.decode().splitlines() == [
        "in/a.png (8, 12, 3) -> out/a.png (4, 6, 3)",
        "in/b.npz: one (4, 4) -> out/b.npz (6, 6)",
        "in/b.npz: two (2, 8) -> out/b.npz (2, 6)",
    ]
    assert list(messages(process, "error")) == ["c.png"]
    [line] = lines(reduce("in/b.npz", "--op sum --axis x -o out --dry-run --report -", cwd=tmp_path))
    assert line["output_shape"] == {"one": [4], "two": [2]}
    assert list(tmp_path.iterdir()) == [tmp_path / "in"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("resample --size 4 -o out", "there is no input"),
        ("resample --size 4 -o out --files-from gone.txt", "gone.txt: cannot read the list"),
        ("resample --size 4 -o out in --shard 2/2", "from 0 to N - 1"),
        ("resample --size 4 -o out in --report in/sub/[red]c.npy", "would overwrite the input"),
        ("resample --size 4 -o out in/sub --report out/[red]c.npy", "would both be written"),
        ("resample --size 4 -o out/ in --report out", "the report and the output folder would both"),
        ("resample --size 4 -o out in/sub ./in/sub/[red]c.npy", "[red]c.npy is among the inputs twice"),
        ("resample --size 4 -o linked in/sub", "would both be written"),
        ("reduce --op sum in --across --shard 0/2", "--across needs every input"),
        ("reduce --op sum in --report -", "would mix"),
        ("reduce --op sum - --scheduler 127.0.0.1:1", "cannot reach standard input"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_written(folder, arguments, message):
    save(folder / "linked/deep/é.npy", noise(2, 2))
    (folder / "linked/[red]c.npy").symlink_to("deep/é.npy")
    before = contents(folder)
    assert message in run(*arguments.split(), status=2, cwd=folder).stderr
    assert contents(folder) == before


def test_a_collision_is_found_at_the_ends_of_a_list_too_long_for_memory(tmp_path):
    names = [f"{index}.png" for index in range(tables._ENTRIES_IN_MEMORY + 9)]
    text = "\n".join(["twin.png", *names, "twin.jpg"]).encode()
    process = listed(tmp_path, text, "-o out --format webp --shard 0/9", status=2)
    assert "twin.png and twin.jpg would both be written to out/twin.webp" in process.stderr


@pytest.mark.parametrize("limit", [2, 1000])
def test_tables_hold_the_same_in_memory_and_on_the_disk(monkeypatch, limit):
    monkeypatch.setattr(tables, "_ENTRIES_IN_MEMORY", limit)
    names = [*ODD_NAMES, *NAMES, "\uffff", "\U0001f600", ""]
    table, spool = tables.Index(), tables.Spool(names)
    assert [table.claim(name, name[::-1]) for name in names] == [None] * len(names)
    assert [table.claim(name, "again") for name in names] == [name[::-1] for name in names]
    assert list(table.in_order()) == [(name, name[::-1]) for name in sorted(names)]
    assert table.get("other") is None
    assert (len(spool), list(spool), list(spool)) == (len(names), names, names)


def test_unreadable_files_and_folders_and_broken_links_fail_by_name(tmp_path):
    def heed_permissions():
        for capability in (1, 2):  # root would read anything, so the child gives up CAP_DAC_OVERRIDE and _READ_SEARCH
            ctypes.CDLL(None).prctl(24, capability)

    for name in ("good.npy", "secret.npy", "closed/inner.npy"):
        save(tmp_path / "in" / name, noise(4, 4))
    for name in ("secret.npy", "closed"):
        (tmp_path / "in" / name).chmod(0)
    (tmp_path / "in/loop.npy").symlink_to("loop.npy")
    process = reduce(tmp_path / "in", "--op max", status=1, preexec_fn=heed_permissions)
    (tmp_path / "in/closed").chmod(0o700)
    assert [line["max"] for line in lines(process)] == [noise(4, 4).max()]
    assert messages(process, "error") == {
        "closed": "cannot read it: Permission denied.",
        "loop.npy": "cannot read it: Too many levels of symbolic links.",
        "secret.npy": "cannot read it: Permission denied.",
    }
