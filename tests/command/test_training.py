"""`--crop`, `--gravity`, `--normalize` and `--transpose`, in the command and in `resample_batch`."""

import json
import multiprocessing
import re

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image, ImageOps

import tiletool
from tests import reference
from tests.command.running import distance, files_in, lines, messages, noise, pixels, resample, run, save, waves
from tests.command.test_distributions import write_map
from tests.command.test_zarr import save_store

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
RECIPE = {"size": 256, "fit": "outside", "crop": 224, "filter": "bilinear", "color": "rgb", "normalize": "imagenet"}


def by_pillow(path):
    with Image.open(path) as file:
        picture = ImageOps.exif_transpose(file).convert("RGB")
    width, height = (int(side * 256 / min(picture.size) + 0.5) for side in picture.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    cropped = picture.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + 224, top + 224))
    return ((np.asarray(cropped) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)


@pytest.fixture
def dataset(tmp_path):
    (turned := Image.Exif())[0x0112] = 6
    pictures = {
        "1.jpg": (noise(375, 500, 3), {}),
        "2.jpg": (waves(1100, 1500), {"exif": turned}),
        "3.jpg": (noise(333, 251), {}),
        "10.png": (Image.fromarray(waves(100, 130)).convert("P"), {}),
        "11.tif": (waves(256, 256), {}),
    }
    return [save(tmp_path / "images" / name, samples, **options) for name, (samples, options) in pictures.items()]


def assert_within_a_level(batch, paths):
    assert batch.dtype == np.float32
    assert np.abs((batch - list(map(by_pillow, paths))) * DEVIATION[:, None, None]).max() * 255 <= 1.001


@pytest.mark.parametrize("name", ["train.npy", "train.zarr"])
def test_the_imagenet_recipe_is_pillows(dataset, tmp_path, name):
    options = " ".join(f"--{key} {value}" for key, value in RECIPE.items())
    resample(dataset[0].parent, tmp_path / name, f"{options} --exact --stack n --transpose ncyx")
    assert_within_a_level(np.asarray(tiletool.open(tmp_path / name)), dataset)


def test_a_batch_takes_paths_bytes_and_arrays(dataset, device):
    items = [str(dataset[0]), dataset[1], pixels(dataset[2]), dataset[3].read_bytes(), dataset[4].read_bytes()]
    assert_within_a_level(
        tiletool.resample_batch(items, **RECIPE, exact=True, transpose="ncyx", device=device), dataset
    )


def test_a_batch_is_what_the_command_stacks(dataset, tmp_path, device):
    options = {
        "size": "40x30",
        "fit": "pad",
        "gravity": "left",
        "background": "red",
        "color": "gray",
        "transpose": "cnyx",
    }
    options |= {"normalize": "0.5/0.25", "dtype": "float16", "device": "cpu"}
    resample(dataset[0].parent, tmp_path / "out.npy", " ".join(f"--{k} {v}" for k, v in options.items()) + " --stack n")
    out = np.empty((1, 5, 30, 40), np.float16)
    assert tiletool.resample_batch(dataset, **options | {"device": device}, out=out) is out
    np.testing.assert_allclose(out, np.load(tmp_path / "out.npy"), atol=0 if device == "cpu" else 2e-3)


def load(paths):
    return tiletool.resample_batch(paths, 16, fit="cover", color="rgb", jobs=2)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_loaders_forked_workers_give_what_their_parent_does(dataset):
    expected = load(dataset)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for batch in pool.map_async(load, [dataset] * 4).get(timeout=120):
            np.testing.assert_array_equal(batch, expected)


def test_pythons_messages_name_keywords(dataset):
    (broken := dataset[0].with_name("a --size b.jpg")).write_bytes(dataset[0].read_bytes()[:900])
    with pytest.raises(ValueError, match=r"3\.jpg: `normalize` has 3 means.*Give color='rgb'"):
        tiletool.resample_batch(dataset[2:3], normalize="imagenet")
    with pytest.raises(ValueError, match=r"a --size b\.jpg: the file ends"):
        tiletool.resample_batch([dataset[0], broken], 8, fit="cover")
    with pytest.raises(ValueError, match="item 1: the content is not"):
        tiletool.resample_batch([dataset[0], b"text"], 8, fit="cover")
    with pytest.raises(TypeError, match="Did you mean 'normalize'"):
        tiletool.resample_batch(dataset, normalise="unit")
    with pytest.raises(TypeError, match="Did you mean 'skip_nan'"):
        tiletool.reduce([1], "sum", skipnan=True)


@pytest.mark.parametrize(
    ("gravity", "top", "left"), [("center", 2, 7), ("top", 0, 7), ("right", 2, 15), ("bottom-left", 5, 0)]
)
def test_a_picture_and_its_mask_are_cropped_alike_as_the_report_says(tmp_path, gravity, top, left):
    (turned := Image.Exif())[0x0112] = 8
    picture, mask = waves(60, 40), noise(40, 60) % 5
    save(tmp_path / "in/picture.png", picture, exif=turned)
    save(tmp_path / "in/mask.png", mask)
    options = f"--size 30 --crop 15x15 --gravity {gravity} --filter nearest --report {tmp_path / 'report'}"
    resample(tmp_path / "in", tmp_path / "out", options)
    for name, upright in (("picture", np.rot90(picture)), ("mask", mask)):
        np.testing.assert_array_equal(
            pixels(tmp_path / f"out/{name}.png"), upright[1::2, 1::2][top : top + 15, left : left + 15]
        )
    entries = sorted(map(json.loads, (tmp_path / "report").read_text().splitlines()), key=lambda entry: entry["input"])
    found = [(entry["scale"][:2], entry["offset"][:2], entry["orientation"]) for entry in entries]
    assert found == [([0.5, 0.5], [-top, -left], orientation) for orientation in (1, 8)]


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ("--crop 5x", lambda a: a[:, 3:8]),
        ("--size 6 --fit cover --gravity right", lambda a: a[:, 6:]),
        ("--size 12 --fit pad --gravity bottom", lambda a: np.pad(a, ((6, 0), (0, 0)))),
        ("--size 12x13 --fit pad --crop 4x10", lambda a: np.pad(a, ((3, 4), (0, 0)))[1:11, 4:8]),
    ],
)
def test_cropping_follows_covering_and_padding(tmp_path, options, change):
    resample(save(tmp_path / "a.png", noise(6, 12)), tmp_path / "out.png", options)
    np.testing.assert_array_equal(pixels(tmp_path / "out.png"), change(noise(6, 12)))


def test_a_cropped_map_stays_on_its_ground(tmp_path):
    resample(
        write_map(tmp_path / "a.tif", noise(1, 40, 60)),
        tmp_path / "out.tif",
        "--bin 2 --crop 10 --gravity bottom-right",
    )
    with rasterio.open(tmp_path / "out.tif") as file:
        assert tuple(file.bounds) == (5e5 + 400, 4e6 - 400, 5e5 + 600, 4e6 - 200)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize(
    ("filter", "shape"), [("lanczos", (6, 20, 33, 3)), ("lanczos", (4, 30, 40, 3)), ("nearest", (6, 9, 9, 3))]
)
def test_samples_are_clipped_and_then_normalised_in_any_budget(tmp_path, dtype, filter, shape):
    lowest, highest = (0, 1) if dtype == "float32" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    array = np.where(noise(6, 30, 40, 3) > 127, highest, lowest).astype(dtype)
    source = save(tmp_path / "a.npy", np.asfortranarray(array) if dtype == "int16" else array)
    options = f"--shape {','.join(map(str, shape))} --filter {filter} --normalize imagenet --transpose xczy"
    resample(source, tmp_path / "whole.npy", options)
    resample(source, tmp_path / "pieces.npy", f"{options} --memory 64K")
    unit = (reference.resample(array, shape, filter).astype(float) - lowest) / (highest - lowest)
    expected = ((unit if dtype == "float32" else unit.clip(0, 1)) - MEAN) / DEVIATION
    assert distance(np.load(tmp_path / "whole.npy"), expected.transpose(2, 3, 0, 1)) < 1e-4
    assert (tmp_path / "whole.npy").read_bytes() == (tmp_path / "pieces.npy").read_bytes()


def test_padding_is_normalised_and_transposed_too(tmp_path):
    options = "--size 8 --fit pad --background #ff0080 --normalize imagenet --transpose cyx"
    resample(save(tmp_path / "a.png", noise(4, 8, 3)), tmp_path / "out.npy", options)
    (padded := np.full((8, 8, 3), (255, 0, 128)))[2:6] = noise(4, 8, 3)
    assert distance(np.load(tmp_path / "out.npy"), ((padded / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)) < 1e-6


def test_channels_move_out_of_a_picture_and_back(tmp_path):
    resample(save(tmp_path / "a.png", waves(9, 11)), tmp_path / "planes.tif", "--transpose cyx")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "planes.tif"), waves(9, 11).transpose(2, 0, 1))
    resample(tmp_path / "planes.tif", tmp_path / "back.png", "--transpose yxc")
    np.testing.assert_array_equal(pixels(tmp_path / "back.png"), waves(9, 11))


@pytest.mark.parametrize(
    ("output", "options", "status", "message"),
    [
        ("o.png", "--size 8 --crop 7", 1, "--crop takes 7 on y, and the result has 6"),
        ("o.png", "--crop 0", 2, "is not a size"),
        ("o.png", "--size 8 --gravity top", 2, "--gravity is for"),
        ("o.png", "--normalize unit", 1, "PNG cannot hold float32"),
        ("o.npy", "--normalize unit --dtype uint8", 2, "gives floats"),
        ("o.npy", "--normalize 1,2/0", 2, "is not unit, imagenet"),
        ("o.npy", "--normalize 1,2/1,2,3", 2, "is not unit, imagenet"),
        ("o.npy", "--normalize 1,2/3", 1, "has 2 means"),
        ("o.npy", "--normalize unit --nodata 0", 1, "no value for its missing samples"),
        ("o.npy", "--transpose yx", 1, "those are yxc"),
        ("o.npy", "--transpose yxx", 2, "Name each once"),
        ("o.png", "--transpose cyx", 1, "Use --format tif or npy"),
        ("o.zarr", "--transpose xyc --pyramid 1", 1, "in the order tczyx"),
        ("o.ome.zarr", "--transpose xyc", 1, "in the order tczyx"),
    ],
)
def test_a_wrong_call_leaves_nothing(tmp_path, output, options, status, message):
    assert (
        message in resample(save(tmp_path / "a.png", waves(12, 16)), tmp_path / output, options, status=status).stderr
    )
    assert files_in(tmp_path) == ["a.png"]


def test_a_batch_never_takes_indices_or_alpha_for_colours(dataset):
    with Image.open(dataset[3]) as picture:
        np.testing.assert_array_equal(tiletool.resample_batch([dataset[3]])[0], np.asarray(picture.convert("RGB")))
        with pytest.raises(ValueError, match="Give a path or bytes"):
            tiletool.resample_batch([picture])
    np.testing.assert_array_equal(
        tiletool.resample_batch([noise(4, 5, 4)], color="rgba", transpose=(0, 2, 1, 3))[0],
        noise(4, 5, 4).swapaxes(0, 1),
    )
    with pytest.raises(ValueError, match="all of int64's range"):
        tiletool.resample_batch([np.ones((4, 5), int)], normalize="unit")


def test_a_maps_bands_are_not_made_pages(tmp_path):
    process = resample(write_map(tmp_path / "a.tif", noise(3, 8, 9)), tmp_path / "out.tif", "--transpose cyx", status=1)
    assert "GDAL would misread it" in process.stderr


def test_a_plain_stacks_levels_keep_their_axes(tmp_path, caplog):
    resample(save(tmp_path / "a.npy", noise(2, 40, 60, 3)), tmp_path / "out.tif", "--transpose czyx --pyramid 1")
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert [(level.axes, level.shape) for series in file.series for level in series.levels] == [
            ("CZYX", (3, 2, 40, 60)),
            ("CZYX", (3, 2, 20, 30)),
        ]
    assert not caplog.records
    np.testing.assert_array_equal(tiletool.open(tmp_path / "out.tif"), noise(2, 40, 60, 3).transpose(3, 0, 1, 2))


@pytest.fixture
def depths(tmp_path):
    """One mid-grey, in 8 bits and in 16."""
    (folder := tmp_path / "depths").mkdir()
    save(folder / "a.png", np.full((4, 4), 128, np.uint8))
    save(folder / "b.png", np.full((4, 4), 128 * 257, np.uint16))
    return folder


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--dtype uint8", [128, 128]),
        ("--dtype uint16", [32896, 32896]),
        ("--normalize unit --size 4x8 --fit pad --background #808080", [128 / 255, 128 / 255]),
        ("--normalize unit --background 114", [128 / 255, 128 / 255]),
        ("--dtype int32 --filter nearest", [128, 32896]),
    ],
)
def test_pictures_of_two_depths_are_stacked_on_one_range_unless_they_are_labels(depths, tmp_path, options, expected):
    resample(depths, out := tmp_path / "out.npy", f"--stack n {options}")
    np.testing.assert_allclose(np.load(out).T, np.broadcast_to(expected, np.load(out).T.shape), rtol=1e-6)


def test_results_on_two_ranges_are_not_stacked(depths, tmp_path):
    for options in ("--dtype float32", "--normalize unit --size 4x8 --fit pad --background 114"):
        error = resample(depths, tmp_path / "out.npy", f"--stack n {options}", status=1).stderr
        assert "b.png: it differs" in error and "0 to 65535, not 0 to 255" in error
    with pytest.raises(ValueError, match=r"b\.png: it differs .* range: 0 to 65535, not 0 to 255"):
        tiletool.resample_batch(sorted(depths.iterdir()), dtype="float32")
    with pytest.raises(ValueError, match=r"item 1: it differs .* range: 0 to 255, not 0 to 65535"):
        tiletool.resample_batch([depths / "a.png", pixels(depths / "a.png")], dtype="uint16")
    tifffile.imwrite(depths / "c.tif", np.full((4, 4), 128, np.uint8))  # whose grey levels are not scaled
    assert "c.tif: it differs" in resample(depths, tmp_path / "out.npy", "--stack n --dtype uint16", status=1).stderr
    assert not (tmp_path / "out.npy").exists()


def test_the_advice_for_masks_with_and_without_a_palette_keeps_their_labels(tmp_path):
    (masks := tmp_path / "masks").mkdir()
    picture = Image.fromarray(labels := np.array([[0, 1], [2, 255]], np.uint8))
    picture.save(masks / "a.png")
    picture.putpalette(noise(768).tobytes())
    picture.save(masks / "b.png")
    advice = re.search(r"`resample (.*?)`", resample(masks, out := tmp_path / "out.npy", "--stack n", status=1).stderr)
    resample(masks, out, f"--stack n {advice[1]}")
    np.testing.assert_array_equal(np.load(out), [labels, labels])


@pytest.mark.parametrize("memory", ["1G", "1M"])
def test_a_stacks_warnings_name_the_file_that_they_are_about(tmp_path, memory):
    (folder := tmp_path / "in").mkdir()
    for name, side, value in (("a", 600, 1), ("b", 601, 1), ("c", 600, 200)):
        save(folder / f"{name}.npy", np.full((side, 600), value, np.uint8))
    options = f"--stack n --bin y=2,x=1 --dtype int8 --report - --memory {memory}"
    process = resample(folder, tmp_path / "out.npy", options)
    a, b, c = (line["warnings"] for line in lines(process))
    assert a == [] and len(b) == len(c) == 1 and "no whole bin" in b[0] and "saturated" in c[0]
    assert messages(process, "warning") == {"b.npy": b[0], "c.npy": c[0]}


def test_a_file_that_is_left_out_of_a_stack_is_not_warned_of(tmp_path):
    save_store(tmp_path / "in/a.zarr", attributes={"lost": 1})
    save_store(tmp_path / "in/b.zarr")
    assert "a.zarr: not kept" in resample(tmp_path / "in", tmp_path / "all.npy", "--stack n").stderr
    assert "warning" not in resample(tmp_path / "in", tmp_path / "some.npy", "--stack n --select n=1:").stderr


def test_a_pipe_that_starts_a_stack_keeps_its_warnings(tmp_path):
    first, second = (Image.fromarray(noise(8, 8, 3)) for _ in range(2))
    first.save(both := tmp_path / "a.mpo", save_all=True, append_images=[second])
    process = resample("-", tmp_path / "out.npy", "--stack n", input=both.read_bytes())
    assert "the further pictures" in process.stderr


def test_an_animation_among_pictures_is_named(tmp_path):
    save(still := tmp_path / "a.png", noise(4, 4, 3))
    Image.fromarray(noise(4, 4, 3)).save(
        moving := tmp_path / "b.png", append_images=[Image.new("RGB", (4, 4))], save_all=True
    )
    error = run("resample", still, moving, "-o", tmp_path / "out.npy", "--stack=n", status=1).stderr
    assert "b.png: it differs from the inputs before it in its axes: tyxc, not yxc" in error
