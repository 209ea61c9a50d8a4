"""`--stack` and `--select`, against NumPy."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image, ImageOps, ImageSequence

from tests.command.running import files_in, lines, noise, opened, reduce, resample, run, save

MODEL, WEIGHT = Path(__file__).resolve().parents[2] / "samples/model.gguf", "blk.0.ffn_down.weight"


def random_selection(rng, shape):
    """The option's text, and what it does to an array."""
    texts, steps = [], []
    for axis in sorted(rng.choice(len(shape), rng.integers(0, 3), replace=False).tolist(), reverse=True):
        length, kind = shape[axis], rng.choice(["slice", "list", "index"] if not steps else ["slice", "list"])
        if kind == "index":
            text = indices = int(rng.integers(-length, length))
        elif kind == "list":
            indices = rng.integers(0, length, 3).tolist()
            text = "+".join(map(str, indices))
        else:
            start, step = int(rng.integers(0, length)), int(rng.integers(1, 4))
            stop = int(rng.integers(start + 1, length + 3))
            text, indices = f"{start}:{stop}:{step}", np.arange(length)[start:stop:step]
        texts.append(f"{axis - len(shape) * int(rng.integers(2))}={text}")
        steps.append((indices, axis))

    def apply(array):
        for indices, axis in steps:
            array = array.take(indices, axis)
        return array

    return [f"--select={','.join(texts)}"] * bool(texts), apply


def random_operation(rng, selected):
    """The command, its options, and NumPy's result."""
    axis, kind = int(rng.integers(selected.ndim)), rng.choice(["copy", "bin", "sum", "argmax", "decode"])
    if kind in ("sum", "argmax"):
        return "reduce", ["--op", kind, "--axis", axis], getattr(selected, kind)(axis)
    if kind == "decode":
        return "decode", ["--dtype", "float16"], selected.astype(np.float16)
    if kind == "copy" or (pairs := selected.shape[axis] // 2) == 0:
        return "resample", [], selected
    halves = (selected.take(range(first, 2 * pairs, 2), axis) for first in (0, 1))
    return "resample", ["--bin", f"{axis}=2"], sum(halves) / 2


@pytest.mark.parametrize("seed", range(48))
def test_a_random_chain_equals_numpys(tmp_path, seed):
    rng = np.random.default_rng(seed)
    axis, shape = [None, "n", "t", "c"][seed % 4], (int(rng.integers(5, 9)), *rng.integers(20, 70, 2).tolist())
    arrays = [rng.integers(0, 500, shape).astype(np.float32) for _ in range(3 if axis else 1)]
    paths, options = [], {}
    for number, array in enumerate(arrays):
        if rng.random() < 0.3:
            paths.append(tmp_path / f"{number}.tif")
            tifffile.imwrite(paths[-1], array, compression="zlib", rowsperstrip=7, metadata={"axes": "ZYX"})
        else:
            paths.append(save(tmp_path / f"{number}.npy", np.asarray(array, order=rng.choice(["C", "F"]))))
    if seed % 3 == 0:
        piped = int(rng.integers(len(paths)))
        options["input"], paths[piped] = paths[piped].read_bytes(), "-"
    whole = np.stack(arrays, -1 if axis == "c" else 0) if axis else arrays[0]
    selection, select = random_selection(rng, whole.shape)
    command, arguments, expected = random_operation(rng, select(whole))
    stacking = ["--stack", axis] if axis else []
    run(command, *paths, *stacking, *selection, *arguments, "--memory", "48K", "-o", tmp_path / "out.npy", **options)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected, strict=True)


@pytest.mark.parametrize("command", [["resample"], ["reduce", "--op", "max", "--axis", "y"]], ids=lambda each: each[0])
def test_one_plane_of_a_huge_file_is_all_that_is_read(tmp_path, command):
    volume = np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", np.uint8, (256, 4096, 4096))  # a sparse file
    volume[200] = plane = noise(4096, 4096)
    volume.flush()
    np.save(tmp_path / "plane.npy", plane[None])
    # The kernel adds a child's counts to those of the process that waits for it.
    script = "import subprocess, sys; subprocess.run(sys.argv[1:], check=True); print(open('/proc/self/io').read())"

    def bytes_read(name, index):
        arguments = [*command, tmp_path / name, "--select", f"z={index}", "-o", tmp_path / "out.npy"]
        counts = subprocess.check_output([sys.executable, "-c", script, sys.executable, "-m", "tiletool", *arguments])
        return int(counts.split()[1])

    bytes_read("plane.npy", 0)  # compiles
    alone, within = bytes_read("plane.npy", 0), bytes_read("huge.npy", 200)
    assert plane.nbytes < within < alone + plane.nbytes // 10
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), plane if len(command) == 1 else plane.max(0))


def test_any_number_of_files_is_stacked_in_natural_order(tmp_path):
    (folder := tmp_path / "in").mkdir()
    expected = np.arange(20_000 * 6, dtype=np.int32).reshape(-1, 2, 3)
    for number, plane in enumerate(expected):
        np.save(folder / f"z{number}.npy", plane)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))}
    resample(folder, tmp_path / "out.npy", "--stack z", **limit)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected)
    [line] = lines(reduce(folder, "--stack z --op sum --axis z", **limit))
    assert line["sum"] == expected.sum(0).tolist()


def test_pictures_of_any_size_and_colour_stack_if_their_results_agree(tmp_path):
    paths = [save(tmp_path / "b.jpg", noise(90, 70, 3)), save(tmp_path / "a.png", noise(40, 50))]
    options = ["--size", 16, "--fit", "cover", "--color", "rgb"]
    run("resample", *paths, *options, "--format", "npy", "-o", tmp_path / "each")
    assert (
        b"2 inputs, the first yxc (90, 70, 3)" in run("resample", *paths, *options, "--stack", "n", "--explain").stdout
    )
    report = lines(run("resample", *paths, *options, "--stack", "n", "-o", tmp_path / "all.npy", "--report", "-"))
    assert [(Path(line["input"]).name, line["index"]) for line in report] == [("b.jpg", 0), ("a.png", 1)]
    expected = [np.load(tmp_path / "each" / name) for name in ("b.npy", "a.npy")]
    np.testing.assert_array_equal(np.load(tmp_path / "all.npy"), expected)


def test_the_report_gives_the_places_in_a_selected_stack(tmp_path):
    for number in range(3):
        save(tmp_path / f"in/{number}.npy", np.full((2, 2), number))
    report = lines(resample(tmp_path / "in", tmp_path / "out.npy", "--stack n --select n=2+0 --report -"))
    assert [(Path(line["input"]).stem, line["index"]) for line in report] == [("2", 0), ("0", 1)]
    assert np.load(tmp_path / "out.npy")[:, 0, 0].tolist() == [2, 0]


def test_stacked_bands_keep_their_names_and_scales(tmp_path):
    layout = {"width": 5, "height": 4, "count": 1, "dtype": "uint8", "transform": rasterio.Affine(10, 0, 0, 0, -10, 0)}
    for name in ("red", "nir"):
        with rasterio.open(tmp_path / f"{name}.tif", "w", crs="EPSG:32633", **layout) as file:
            file.write(noise(1, 4, 5))
            file.descriptions, file.scales = [name], [0.5]
    run("resample", "red.tif", "nir.tif", "--stack", "c", "-o", "both.tif", cwd=tmp_path)
    with rasterio.open(tmp_path / "both.tif") as file:
        assert (file.descriptions, file.scales) == (("red", "nir"), (0.5, 0.5))


def test_pictures_that_do_not_fit_together_are_not_decoded_for_every_box(tmp_path):
    planes = noise(20, 150, 200)
    for number, plane in enumerate(planes):
        save(tmp_path / f"in/{number}.png", plane)
    script = "import sys; sys.addaudithook(lambda event, values: event == 'open' and print(values[0], flush=True))"
    options = ["reduce", "in", "--stack", "c", "--op", "max", "--axis", "c", "--memory", "128K", "-o", "out.npy"]
    command = [sys.executable, "-c", f"{script}; from tiletool.cli import main; main()", *options]
    assert (
        subprocess.check_output(command, cwd=tmp_path, text=True).splitlines().count("in/7.png") == 3
    )  # once for its header
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), planes.max(0))


def test_picked_frames_keep_their_durations(tmp_path):
    first, *others = map(Image.fromarray, noise(4, 8, 8))
    first.save(tmp_path / "a.gif", save_all=True, append_images=others, duration=[100, 200, 300, 400], loop=3)
    resample(tmp_path / "a.gif", tmp_path / "b.gif", "--select t=3+1")
    with Image.open(tmp_path / "b.gif") as result:
        assert result.info["loop"] == 3
        assert [frame.info["duration"] for frame in ImageSequence.Iterator(result)] == [400, 200]


def test_colour_pictures_become_channels_only_as_grey(tmp_path):
    paths = [save(tmp_path / f"{size}.png", np.full((4, 5, 3), size, np.uint8)) for size in (10, 20)]
    options = [*paths, "--stack", "c", "--op", "max", "--axis", "y,x"]
    assert "an axis c already" in run("reduce", *options, "--select", "c=0", status=1).stderr
    assert lines(run("reduce", *options, "--color", "gray"))[0]["max"] == [10, 20]
    run("resample", *paths, "--stack", "c", "--color", "gray", "-o", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy")[0, 0].tolist() == [10, 20]


def test_orientation_comes_before_the_selection(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    source = save(tmp_path / "a.png", noise(9, 14, 3), exif=exif)
    resample(source, tmp_path / "b.png", "--select y=2:11,x=::2")
    upright = np.asarray(ImageOps.exif_transpose(opened(source)))
    np.testing.assert_array_equal(ImageOps.exif_transpose(opened(tmp_path / "b.png")), upright[2:11, ::2])


def test_calibration_and_names_follow_a_selection(tmp_path):
    volume, names = noise(6, 3, 20, 30), {"Name": ["DAPI", "GFP", "Cy5"]}
    metadata = {"axes": "ZCYX", "PhysicalSizeZ": 2.0, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "Channel": names}
    tifffile.imwrite(source := tmp_path / "a.ome.tif", volume, metadata=metadata, photometric="minisblack")
    resample(source, tmp_path / "b.ome.tif", "--select c=Cy5+0,z=::3")
    with tifffile.TiffFile(tmp_path / "b.ome.tif") as file:
        np.testing.assert_array_equal(file.asarray(), volume[::3, [2, 0]])
        described = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert ([each["Name"] for each in described["Channel"]], described["PhysicalSizeZ"]) == (["Cy5", "DAPI"], 6)
    assert lines(reduce(source, "--select c=GFP --op sum"))[0]["sum"] == volume[:, 1].sum()


def test_a_window_of_a_map_stays_where_it_was(tmp_path):
    bands, transform = noise(4, 20, 30), rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)
    layout = {"width": 30, "height": 20, "count": 4, "dtype": "uint8", "photometric": "minisblack"}
    with rasterio.open(tmp_path / "a.tif", "w", crs="EPSG:32633", transform=transform, **layout) as file:
        file.write(bands)
        file.descriptions = "blue", "green", "red", "nir"
        file.write_mask(valid := noise(20, 30) > 50)
    resample(tmp_path / "a.tif", tmp_path / "b.tif", "--select c=nir+2+1,y=5:15,x=3:")
    with rasterio.open(tmp_path / "b.tif") as file:
        assert (file.descriptions, file.xy(0, 0)) == (("nir", "red", "green"), rasterio.transform.xy(transform, 5, 3))
        np.testing.assert_array_equal(file.dataset_mask() > 0, valid[5:15, 3:])
        np.testing.assert_array_equal(file.read(), (bands * valid)[[3, 2, 1], 5:15, 3:])


def masked_raster(path, bands, kind):
    """Writes it with no mask, with one that the bands share, inside or beside it, or with one for each band."""
    count, height, width = bands.shape
    layout = {"width": width, "height": height, "count": count, "dtype": "uint8", "photometric": "minisblack"}
    layout["transform"] = rasterio.Affine(10, 0, 0, 0, -10, 0)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=kind == "inside"), rasterio.open(path, "w", **layout) as file:
        file.write(bands)
        if kind in ("inside", "beside"):
            file.write_mask(bands[0] > 100)
    if kind == "by band":
        with rasterio.open(f"{path}.msk", "w", driver="GTiff", **layout) as file:
            file.write(np.where(bands > 100, 255, 0).astype(np.uint8))
            file.update_tags(**{f"INTERNAL_MASK_FLAGS_{band + 1}": 0 for band in range(count)})
    return path


@pytest.mark.parametrize(
    ("axis", "count", "kinds"),
    [("c", 1, ["inside", "none", "beside"]), ("t", 2, ["none", "inside", "by band", "beside"])],
)
def test_a_stack_keeps_the_mask_of_each_raster(tmp_path, axis, count, kinds):
    rasters, expected = np.random.default_rng(0).integers(0, 256, (len(kinds), count, 20, 30), np.uint8), []
    for number, kind in enumerate(kinds):
        with rasterio.open(masked_raster(tmp_path / f"{number}.tif", rasters[number], kind)) as file:
            expected.append(file.read(masked=True))
            assert np.ma.is_masked(expected[-1]) == (kind != "none")
    paths, mean = sorted(tmp_path.glob("*.tif")), np.ma.stack(expected).mean(0).data
    run("reduce", *paths, "--stack", axis, "--op", "mean", "--axis", axis, "-o", tmp_path / "mean.npy")
    np.testing.assert_allclose(np.load(tmp_path / "mean.npy"), np.moveaxis(mean, 0, -1).squeeze(), rtol=1e-6)


def test_decoding_stays_fused_under_a_selection(tmp_path):
    [stored] = (tensor for tensor in gguf.GGUFReader(MODEL).tensors if tensor.name == WEIGHT)
    values, options = gguf.dequantize(stored.data, stored.tensor_type), f"--tensor {WEIGHT} --select y=3:9"
    run("decode", MODEL, *options.split(), "-o", tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), values[3:9])
    assert lines(reduce(MODEL, f"{options} --op absmax"))[0]["absmax"] == np.abs(values[3:9]).max()
    fused, plain = (
        reduce(*each).stdout
        for each in [(MODEL, f"{options} --op max --emit cuda"), (tmp_path / "out.npy", "--op max --emit cuda")]
    )
    assert b"unsigned char" in fused.partition(b"__global__")[2].partition(b")\n")[0] and fused != plain


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("a.npy small.npy wide.npy --stack z", 1, "small.npy: it differs from the inputs before it in its shape"),
        ("a.npy wide.npy --stack z", 1, "wide.npy: it differs from the inputs before it in its type"),
        ("a.npy cut.npy --stack z", 1, "cut.npy: the file ends"),
        ("a.npy gone.npy --stack z", 1, "gone.npy: cannot read it"),
        ("a.npy a.npy --stack z --select z=2", 1, "axis z has no index 2"),
        ("a.npy a.npy --stack z --shard 0/2", 2, "--stack needs every input"),
        ("a.npy --select y=8", 1, "axis y has no index 8; it goes from 0 to 7"),
        ("a.npy --select y=0+-9", 1, "axis y has no index -9"),
        ("a.npy --select y=8:", 1, "takes none of the 8 indices"),
        ("a.npy --select z=0", 1, "there is no axis z"),
        ("a.npy --select y=GFP", 1, "no single index called 'GFP'"),
        ("a.npy --select y=1,0=1", 1, "one axis twice"),
        ("a.npy --select y=::-1", 2, "a step is at least 1"),
        ("a.npy --select 3:4", 2, "give each axis once"),
    ],
)
@pytest.mark.parametrize("command", ["resample", "reduce --op max", "decode"])
def test_bad_input_leaves_no_output(tmp_path, command, arguments, status, message):
    arrays = {"a": np.ones((8, 9), np.float32), "small": np.ones((8, 8), np.float32), "wide": np.ones((8, 9))}
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    os.truncate(save(tmp_path / "cut.npy", arrays["a"]), 200)
    before, agrees_once_decoded = files_in(tmp_path), command == "decode" and "its type" in message
    process = run(
        *command.split(), *arguments.split(), "-o", "out.npy", cwd=tmp_path, status=status * (not agrees_once_decoded)
    )
    assert agrees_once_decoded or (message in process.stderr and files_in(tmp_path) == before)
