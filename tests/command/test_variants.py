"""`resample` to no size, and to several sizes and formats."""

import numpy as np
import pytest
from PIL import Image

from tests.command.running import contents, files_in, lines, noise, opened, outputs_in, pixels, resample, run, save


@pytest.fixture
def photos(tmp_path):
    for name in ("a.png", "trip/{width}.png"):
        save(tmp_path / "in" / name, noise(40, 60, 3))
    return tmp_path / "in"


@pytest.mark.parametrize("extension", ["png", "tif", "webp", "npy"])
def test_without_a_size_the_values_are_kept(tmp_path, extension):
    samples = noise(20, 30, 4)
    samples[..., 3] |= 1
    resample(save(tmp_path / "a.png", samples), tmp_path / f"b.{extension}", "")
    np.testing.assert_array_equal(pixels(tmp_path / f"b.{extension}"), samples)


def test_without_a_size_a_palette_and_wide_integers_are_kept(tmp_path):
    picture, wide = Image.fromarray(noise(20, 30, 3)).quantize(9), noise(5, 6, dtype=np.int64)
    resample(save(tmp_path / "a.png", picture), tmp_path / "b.tif", "")
    np.testing.assert_array_equal(opened(tmp_path / "b.tif"), picture)
    resample(save(tmp_path / "a.npy", wide), tmp_path / "b.npy", "")
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), wide)


def test_every_combination_is_what_a_run_of_its_own_gives(photos, tmp_path):
    report = lines(resample(photos, tmp_path / "all", "--size 30x --size x10 --format jpg,tif --report -"))
    assert len({line["output"] for line in report}) == 8
    for size in ("30x", "x10"):
        for extension in ("jpg", "tif"):
            resample(photos, tmp_path / "each", f"--size {size} --format {extension} --name {{stem}}-{{size}}.{{ext}}")
    assert contents(tmp_path / "all") == contents(tmp_path / "each")
    assert outputs_in(tmp_path / "all")[:2] == ["a-30x.jpg", "a-30x.tif"]


def test_an_input_is_read_once(tmp_path):
    """A pipe has nothing for a second reading."""
    for name, memory in (("a.jpg", "1G"), ("a.npy", "64K")):
        data = save(tmp_path / name, noise(200, 300, 3)).read_bytes()
        resample("/dev/stdin", tmp_path / memory, f"--size 30,150 --format png --memory {memory}", input=data)
        assert [opened(path).size for path in sorted((tmp_path / memory).iterdir())] == [(150, 100), (30, 20)]


def test_a_template_names_the_outputs_and_a_name_is_no_template(photos, tmp_path):
    resample(photos, tmp_path / "out", "--size 30,12 --name {width}x{height}/{stem}.webp")
    assert files_in(tmp_path / "out") == [
        "12x8/a.webp",
        "30x20/a.webp",
        "trip/12x8/{width}.webp",
        "trip/30x20/{width}.webp",
    ]
    assert opened(tmp_path / "out/12x8/a.webp").format == "WEBP"


def test_sizes_that_a_small_picture_caps_alike_give_one_file(photos, tmp_path):
    resample(photos / "a.png", tmp_path / "out", "--size 30,80,90 --no-enlarge --name {stem}-{width}.{ext}")
    assert files_in(tmp_path / "out") == ["a-30.png", "a-60.png"]


def test_every_output_of_a_refused_input_gives_the_true_cause(photos, tmp_path):
    assert (
        resample(photos / "a.png", tmp_path / "out", "--size 8,9 --select x=99", status=1).stderr.count("no index 99")
        == 2
    )


def test_each_output_is_resumed_on_its_own(photos, tmp_path):
    resample(photos, tmp_path / "out", "--size 30,12 --resume")
    before = contents(tmp_path / "out")
    (tmp_path / "out/a-12.png").unlink()
    assert "1 file written, 3 already done" in resample(photos, tmp_path / "out", "--size 30 --size 12 --resume").stderr
    assert contents(tmp_path / "out") == before


def test_an_inputs_outputs_stay_in_one_shard(tmp_path):
    for number in range(8):
        save(tmp_path / f"in/{number}.png", noise(9, 9))
    shares = [
        lines(resample(tmp_path / "in", tmp_path / "out", f"--size 2,3,4 --shard {each}/2 --dry-run --report -"))
        for each in (0, 1)
    ]
    first, second = ({line["input"] for line in share} for share in shares)
    assert first and second and not first & second and sum(map(len, shares)) == 24


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o out --size 8,9 --name {stem}.{ext}", "would both be written to out/a.png"),
        ("-o out --size 30x9,30x8 --fit pad --name {stem}-{width}.{ext}", "would both be written to out/a-30.png"),
        ("-o out --name {stem}.png --format jpg", "would not hold .png"),
        ("-o out --name {stem}.jxl", "would not hold .jxl"),
        ("-o out --name {stem:>{width}}.png", "there is no {stem:>{width}}"),
        ("-o out --name ../{stem}.png", "no file within the output folder"),
        ("-o out --name /{stem}.png", "no file within the output folder"),
        ("-o out --name {stem.upper}.png", "there is no {stem.upper}"),
        ("-o out --name {stem", "--name {stem: "),
        ("-o out --name {size}.png", "no size is given"),
        ("-o out.png --size 8,9", "files in a folder"),
        ("-o out --stack z", "--stack gives one result"),
    ],
)
def test_names_that_collide_or_stray_are_refused(photos, tmp_path, options, message):
    before = files_in(tmp_path)
    assert message in run("resample", "in", *options.split(), cwd=tmp_path, status=2).stderr
    assert files_in(tmp_path) == before
