"""Medians, histograms and distinct values through the command: from files, stacks and pipes, and across inputs."""

import numpy as np
import pytest
import rasterio
import tifffile
from affine import Affine

from tests.command.running import files_in, lines, noise, reduce, run, save


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def percentile(array, percent, axis=None):
    return np.percentile(array.astype(np.float64), percent, axis).astype(
        array.dtype if array.dtype.kind == "f" else float
    )


def write_map(path, bands, mask=None, **profile):
    shape = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2], "dtype": bands.dtype}
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(
        path, "w", "GTiff", crs="EPSG:32633", transform=Affine(10, 0, 5e5, 0, -10, 4e6), **shape, **profile
    ) as file:
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
    return path


def test_a_line_has_each_op_in_the_order_given(tmp_path):
    array = noise(30, 20, dtype=np.uint16) // 9000
    [line] = lines(reduce(save(tmp_path / "a.npy", array), "--op p99.8,mean,unique,count,histogram,median --bins 4"))
    (values, counts), (bins, edges) = np.unique(array, return_counts=True), np.histogram(array, 4)
    assert list(line.items())[1:] == [
        ("p99.8", np.percentile(array, 99.8)),
        ("mean", array.mean()),
        ("unique", {"values": values.tolist(), "counts": counts.tolist()}),
        ("count", 600),
        ("histogram", {"edges": edges.tolist(), "counts": bins.tolist()}),
        ("median", np.median(array)),
    ]


@pytest.mark.parametrize("axis", ["0", "1", "2", "0,2", "0,1,2"])
def test_files_and_pipes_give_the_same_bytes_in_any_budget(tmp_path, axis):
    array, axes = np.asfortranarray(floats(31, 20, 40)), tuple(map(int, axis.split(",")))
    path, options = save(tmp_path / "a.npy", array), f"--op max,median,p10,histogram --bins 5 --axis {axis} -o -"
    first = reduce(path, options).stdout
    assert reduce(path, f"{options} --memory 16K -j 1").stdout == first
    assert reduce("-", f"{options} --memory 16K", input=path.read_bytes()).stdout == first
    (tmp_path / "out.npz").write_bytes(first)
    with np.load(tmp_path / "out.npz") as found:
        assert list(found) == ["max", "median", "p10", "histogram/edges", "histogram/counts"]
        np.testing.assert_array_equal(found["median"], np.median(array, axes), strict=True)
        np.testing.assert_array_equal(found["p10"], percentile(array, 10, axes), strict=True)
        assert found["histogram/counts"].shape == (*found["max"].shape, 5)
        np.testing.assert_array_equal(found["histogram/counts"].reshape(-1, 5).sum(0), np.histogram(array, 5)[0])


@pytest.mark.parametrize("options", ["--op median --axis 0", "--op p1", "--op histogram", "--op unique"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint32])
def test_one_op_from_a_pipe(tmp_path, options, dtype):
    path = save(tmp_path / "a.npy", noise(90, 100, dtype=dtype) % 200 * 77)
    piped = reduce("-", f"{options} --memory 64K -o -", input=path.read_bytes())
    assert piped.stdout == reduce(path, f"{options} -o -").stdout


def test_a_compressed_stack_keeps_its_calibration(tmp_path):
    array, calibration = noise(9, 60, 70, dtype=np.uint16), {"axes": "ZYX", "unit": "um"}
    tifffile.imwrite(
        tmp_path / "a.tif", array, imagej=True, resolution=(4, 4), metadata=calibration, compression="zlib"
    )
    reduce(tmp_path / "a.tif", f"--op median --axis z --memory 64K -o {tmp_path / 'out.tif'}")
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        np.testing.assert_array_equal(file.asarray(), np.float32(np.median(array, 0)), strict=True)
        assert file.pages[0].resolution == (4, 4)


@pytest.mark.parametrize(
    ("marking", "dtype"), [("nodata", ""), ("nodata", "--dtype uint16"), ("mask", ""), ("mask", "--dtype int32")]
)
def test_a_composite_leaves_out_the_clouds(tmp_path, marking, dtype):
    scenes, clear = noise(5, 2, 20, 30, dtype=np.uint16) | 1, noise(5, 20, 30) > 110
    clear[:, 3, 4] = False
    for number, (bands, mask) in enumerate(zip(scenes, clear, strict=True)):
        path = tmp_path / "scenes" / f"{number}.tif"
        write_map(path, bands * mask, nodata=0) if marking == "nodata" else write_map(path, bands, mask)
    reduce(tmp_path / "scenes", f"--stack t --op median --axis t {dtype} -o {tmp_path / 'out.tif'}")
    expected = np.ma.median(np.ma.array(scenes, mask=np.broadcast_to(~clear[:, None], scenes.shape)), 0)
    with rasterio.open(tmp_path / "out.tif") as file:
        found = file.read(masked=True)
        assert file.crs == "EPSG:32633"
    assert found.tolist() == expected.astype(np.uint16 if dtype else np.float32).tolist()


@pytest.mark.parametrize("memory", ["1G", "64K"])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float32"])
def test_across_files_of_different_sizes(tmp_path, dtype, memory):
    arrays = [(floats(rows, 150, 3, seed=rows) * 20 + 99).astype(dtype) for rows in (5, 60, 1)]
    for number, array in enumerate(arrays):
        save(tmp_path / f"{number}.npy", np.asfortranarray(array) if number == 1 else array)
    pooled = np.concatenate(arrays).reshape(-1, 3)
    [line] = lines(reduce(tmp_path, f"--across --axis y,x --op p2,min,histogram --bins 6 --memory {memory}"))
    assert (line["p2"], line["min"]) == (percentile(pooled, 2, 0).tolist(), pooled.min(0).tolist())
    edges = np.histogram_bin_edges(pooled, 6)
    assert line["histogram"] == {
        "edges": edges.tolist(),
        "counts": [np.histogram(c, edges)[0].tolist() for c in pooled.T],
    }
    reduce(tmp_path, f"--across --axis y --op median --keepdims --memory {memory} -o {tmp_path / 'out.npy'}")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), np.median(np.concatenate(arrays), 0, keepdims=True))


@pytest.mark.parametrize("suffix", ["png", "npy"])
def test_the_classes_of_a_folder_of_masks(tmp_path, suffix):
    masks = [noise(rows, 40) % 7 * (1 if suffix == "png" else np.int64(10**11)) for rows in (30, 20, 50)]
    for number, mask in enumerate(masks):
        save(tmp_path / "masks" / f"{number}.{suffix}", mask)
    values, counts = np.unique(np.concatenate(masks), return_counts=True)
    process = reduce(tmp_path / "masks", "--across --op unique --nodata 0")
    assert lines(process)[0]["unique"] == {"values": values[1:].tolist(), "counts": counts[1:].tolist()}
    assert process.stderr.count("3 files") == 1
    reduce(tmp_path / "masks", f"--across --op unique -o {tmp_path / 'all.npz'}")
    reduce(tmp_path / "masks", f"--op unique -o {tmp_path / 'each'}")
    np.testing.assert_array_equal(np.load(tmp_path / "all.npz")["unique/counts"], counts)
    np.testing.assert_array_equal(np.load(tmp_path / "each" / "1.npz")["unique/values"], values, strict=True)


def test_across_files_that_mark_missing_samples_in_different_ways(tmp_path):
    bands, mask = noise(3, 1, 20, 30, dtype=np.uint16), noise(20, 30) > 99
    write_map(tmp_path / "a.tif", bands[0])
    write_map(tmp_path / "b.tif", bands[1], mask)
    write_map(tmp_path / "c.tif", bands[2], nodata=int(marker := bands[2, 0, 0, 0]))
    valid = np.concatenate([bands[0].ravel(), bands[1, 0][mask], bands[2][bands[2] != marker]])
    for memory in ("1G", "1M", "8K"):
        [line] = lines(reduce(tmp_path, f"--across --op median,count --memory {memory}"))
        assert (line["median"], line["count"]) == (np.median(valid), valid.size)


def test_across_reads_a_pipe_as_often_as_it_needs(tmp_path):
    arrays = floats(2, 9000)
    first, second = (save(tmp_path / f"{number}.npy", array) for number, array in enumerate(arrays))
    [line] = lines(run("reduce", first, "-", "--across", "--op", "median,max", input=second.read_bytes()))
    assert (line["median"], line["max"]) == (np.median(arrays), arrays.max())


def test_across_refuses_inputs_that_differ_or_cannot_be_binned(tmp_path):
    save(tmp_path / "a.npy", floats(4, 5))
    save(tmp_path / "b.npy", np.float32([[1, np.inf]]))
    assert (
        "b.npy: its kept axes have the shape (2,)" in reduce(tmp_path, "--across --op median --axis 0", status=1).stderr
    )
    process = reduce(tmp_path, "--across --op histogram", status=1)
    assert "b.npy: its samples run from 1.0 to inf" in process.stderr
    assert process.stderr.count("there is no result") == 1
    assert not process.stdout


def test_the_weights_of_a_quantized_tensor(shared):
    folder = shared / "data" / "quantized" / "gguf_iq2_xs"
    found = lines(reduce(folder / "model.gguf", "--op median,p99,count,absmax"))
    expected = np.load(folder / "expected.npy")
    assert [percentile(expected, 50), percentile(expected, 99), expected.size, abs(expected).max()] in [
        [line[op] for op in ("median", "p99", "count", "absmax")] for line in found
    ]


def test_the_plan_has_each_pass(tmp_path):
    path = save(tmp_path / "a.npy", floats(9, 9000))
    plan = reduce(path, "--op mean,median,histogram --axis 0 --explain").stdout.decode()
    assert all(
        f"[{table}.cpu]" in plan for table in ("reduce.outer", "distribution.bisect", "distribution.tally_outer")
    )
    assert b"atomicAdd" in reduce(path, "--op median --emit cuda").stdout


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--op p101", 2, "no percentile p101"),
        ("--op histogram --range 3:3", 2, "must be finite, and rise"),
        ("--op histogram --range 0:inf", 2, "must be finite, and rise"),
        ("--op histogram --range 5", 2, "not a range"),
        ("--op histogram --bins 9999999999", 2, "from 1 to 1,048,576 bins"),
        ("--op mean --bins 4", 2, "for --op histogram"),
        ("--op histogram -o out.npy", 2, "are written as .npz"),
        ("--op histogram --axis 0 --bins 1000000", 1, "Give -o"),
        ("--op unique -o out.npz", 1, "a.npy: unique is for integers"),
    ],
)
def test_a_wrong_call_leaves_nothing(tmp_path, options, status, message):
    save(tmp_path / "a.npy", floats(4, 5))
    assert message in reduce("a.npy", options, status=status, cwd=tmp_path).stderr
    assert files_in(tmp_path) == ["a.npy"]


def test_a_histogram_for_each_place_across_files(tmp_path):
    arrays = noise(2, 3, 20, 30)
    for number, array in enumerate(arrays):
        save(tmp_path / "in" / f"{number}.npy", array)
    reduce(
        tmp_path / "in",
        f"--across --op histogram --bins 8 --range 0:256 --axis 0 --memory 64K -o {tmp_path / 'out.npz'}",
    )
    expected = (arrays[..., None] // 32 == np.arange(8)).sum((0, 1))
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["histogram/counts"], expected, strict=True)
