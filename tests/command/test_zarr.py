"""Zarr and OME-Zarr, against zarr-python, ome-zarr-models and ngff-zarr."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile

import tiletool
from tests import reference
from tests.command.other_readers import check_each_is_the_mean_of_the_one_before, imported, ome_levels, zarr
from tests.command.running import contents, files_in, lines, noise, pixels, reduce, resample, run, save
from tiletool.formats.chunks import ChunkReader
from tiletool.tensor.readers import read_box
from tiletool.tensor.tensor import Reading

VOLUME = noise(21, 70, 91, dtype=np.uint16)


def save_store(path, samples=VOLUME, **options):
    zarr.create_array(path, data=samples, **({"chunks": (8, 32, 32)} | options))
    return path


def save_image(path, samples, dims, version="0.5", **options):
    ngff = imported("ngff_zarr")
    image = ngff.to_ngff_image(samples, dims=list(dims), **options)
    ngff.to_ngff_zarr(str(path), ngff.to_multiscales(image, [], chunks=16), version=version)
    return path


def test_slices_become_an_image_whose_levels_cover_the_same_space(tmp_path):
    volume = noise(21, 2, 70, 91, dtype=np.uint16)
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2, "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite(source := tmp_path / "a.ome.tif", volume, metadata={"axes": "ZCYX", **sizes})
    out = tmp_path / "a.ome.zarr"
    assert "warning" not in resample(source, out, "--pyramid auto --tile z=4,y=16,x=16").stderr
    levels, model = ome_levels(out)
    assert [level.shape for level in levels] == [(2, 21, 70, 91), (2, 21, 35, 46), (2, 11, 18, 23), (2, 6, 9, 12)]
    np.testing.assert_array_equal(levels[0], volume.swapaxes(0, 1))
    check_each_is_the_mean_of_the_one_before(levels)
    shown = imported("ome_zarr_models.common.omero").Omero(**model.omero)
    assert [channel.label for channel in shown.channels] == ["DAPI", "GFP"]
    for image, level in zip(imported("ngff_zarr").from_ngff_zarr(str(out), validate=True).images, levels, strict=True):
        np.testing.assert_array_equal(image.data, level)
        assert list(image.dims) == list("czyx") and image.axes_units["x"] == "micrometer"
        for axis, full, length, size in zip("zyx", (21, 70, 91), level.shape[1:], (2, 0.5, 0.5), strict=True):
            assert image.scale[axis] * length == pytest.approx(size * full)
            assert image.translation[axis] - image.scale[axis] / 2 == pytest.approx(-size / 2)


@pytest.mark.parametrize("shape", [(21, 70, 91), (1, 33, 1), (64, 64, 64), (5, 1025, 515)])
def test_without_calibration_z_is_always_halved(tmp_path, shape):
    source = save(tmp_path / "a.npy", samples := noise(*shape).astype(np.float32))
    resample(source, out := tmp_path / "a.zarr", "--pyramid 2 --axes zyx --tile z=3 --compress deflate")
    levels, _ = ome_levels(out)
    assert [level.shape for level in levels] == [tuple(-(-length // by) for length in shape) for by in (1, 2, 4)]
    np.testing.assert_array_equal(levels[0], samples)
    check_each_is_the_mean_of_the_one_before(levels)


def test_a_picture_comes_back_from_an_image_as_it_was(tmp_path):
    source = save(tmp_path / "a.png", rgba := noise(50, 60, 4))
    resample(source, out := tmp_path / "a.ome.zarr", "--pyramid 1")
    levels = [np.moveaxis(level, 0, -1) for level in ome_levels(out)[0]]
    check_each_is_the_mean_of_the_one_before(levels, alpha=True)
    resample(out, tmp_path / "b.png", "")
    np.testing.assert_array_equal(pixels(tmp_path / "b.png"), rgba)


@pytest.mark.parametrize("nodata", [7, np.nan])
def test_missing_samples_are_the_fill_value_and_stay_missing(tmp_path, nodata):
    samples = noise(70, 90).astype(np.uint8 if nodata == 7 else np.float32)
    samples[:40, :37] = nodata
    resample(save(tmp_path / "a.npy", samples), out := tmp_path / "a.zarr", f"--pyramid 2 --tile 16 --nodata {nodata}")
    check_each_is_the_mean_of_the_one_before(ome_levels(out)[0], nodata=nodata)
    assert "0/c/0/0" not in files_in(out)
    assert lines(reduce(out, "--op mean"))[0]["mean"] == pytest.approx(np.nanmean(samples[samples != nodata]))


@pytest.mark.parametrize(
    "options",
    [
        {"zarr_format": 2},
        {"zarr_format": 2, "order": "F", "chunk_key_encoding": {"name": "v2", "separator": "/"}, "compressors": None},
        {"zarr_format": 2, "compressors": {"id": "blosc", "cname": "lz4", "shuffle": 1, "clevel": 5}},
        {"zarr_format": 3},
        {"zarr_format": 3, "shards": (16, 64, 64), "compressors": {"name": "gzip", "configuration": {"level": 1}}},
    ],
)
def test_an_array_of_each_version_is_read(tmp_path, options):
    array = zarr.create_array(
        tmp_path / "a.zarr", shape=VOLUME.shape, dtype=">u2", chunks=(8, 32, 32), fill_value=9, **options
    )
    array[:16] = VOLUME[:16]
    expected = np.concatenate([VOLUME[:16], np.full_like(VOLUME[16:], 9)])
    np.testing.assert_array_equal(tiletool.open(tmp_path / "a.zarr"), expected)
    np.testing.assert_array_equal(tiletool.open(tmp_path / "a.zarr")[5:19:2, 30:, 7], expected[5:19:2, 30:, 7])
    assert tiletool.info(tmp_path)[0]["chunks"] == [8, 32, 32]


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_an_image_of_each_version_keeps_its_place_when_it_is_cut_and_resampled(tmp_path, version):
    placed = {"scale": {"z": 2, "y": 0.5, "x": 0.25}, "translation": {"z": 10, "y": 20, "x": 30}}
    units = dict.fromkeys("zyx", "micrometer")
    source = save_image(tmp_path / "a.ome.zarr", VOLUME[None], "czyx", version, axes_units=units, **placed)
    [facts] = tiletool.info(source)
    assert (facts["format"], facts["axes"], facts["spacing"]) == ("OME-Zarr", "czyx", placed["scale"])
    resample(f"{source}/", tmp_path / "out", "--select x=11:91 --spacing y=1um,x=1um --filter area")
    [result], model = ome_levels(tmp_path / "out/a.ome.zarr")
    assert np.abs(result - reference.resample(VOLUME[None, ..., 11:], (1, 21, 35, 20), "area")).max() <= 0.51
    scale, shift = model.multiscales[0].datasets[0].coordinateTransformations
    assert (scale.scale, shift.translation) == ([1, 2, 1, 1], [0, 10, 20.25, 30 + 12.5 * 0.25])
    assert "not kept in TIFF: the offset" in resample(source, tmp_path / "b.tif", "").stderr


def test_label_images_go_along_and_are_not_mixed(tmp_path):
    source, labels = save_image(tmp_path / "a.ome.zarr", VOLUME, "zyx"), (VOLUME % 3 * 100).astype(np.uint32)
    zarr.create_group(source / "labels", attributes={"ome": {"version": "0.5", "labels": ["cells"]}})
    cells = zarr.open_group(save_image(source / "labels/cells", labels, "zyx"))
    colors = [{"label-value": 100, "rgba": [255, 0, 0, 255]}]
    cells.attrs["ome"] = cells.attrs["ome"] | {"image-label": {"colors": colors}}
    assert [facts["tensor"] for facts in tiletool.info(source)] == ["image", "labels/cells"]
    resample(source, out := tmp_path / "b.ome.zarr", "--size 50 --pyramid 1")
    check_each_is_the_mean_of_the_one_before(ome_levels(out)[0])
    image = imported("ome_zarr_models.v05").ImageLabel.from_zarr(
        group := zarr.open_group(out / "labels/cells", mode="r")
    )
    assert image.ome_attributes.image_label.colors[0].label_value == 100
    assert zarr.open_group(out / "labels").attrs["ome"]["labels"] == ["cells"]
    np.testing.assert_array_equal(group["0"], reference.mode(labels, group["0"].shape))
    np.testing.assert_array_equal(group["1"], reference.mode(group["0"][...], group["1"].shape))


def test_a_plates_wells_and_a_groups_arrays_are_named_tensors(tmp_path):
    for path in ("", "A", "A/1", "B", "B/2"):
        zarr.create_group(tmp_path / "plate.zarr" / path)
    save_image(tmp_path / "plate.zarr/A/1/0", VOLUME, "zyx")
    save_store(tmp_path / "plate.zarr/B/2/raw", VOLUME // 2, dimension_names=["time", "lat", "lon"])
    assert [(each["tensor"], each["axes"]) for each in tiletool.info(tmp_path)] == [
        ("A/1/0", "zyx"),
        ("B/2/raw", "tyx"),
    ]
    reduce(tmp_path / "plate.zarr", f"--op min,max --axis 0 --tensor B/* -o {tmp_path}/b.zarr")
    np.testing.assert_array_equal(zarr.open_group(tmp_path / "b.zarr")["max"], VOLUME.max(0) // 2)
    reduce(tmp_path / "plate.zarr", f"--op max -o {tmp_path}/c.zarr")
    assert zarr.open_group(tmp_path / "c.zarr")["A/1/0"][()] == VOLUME.max()


def test_a_checkpoint_is_decoded_into_a_group(tmp_path, request):
    source, name = request.config.rootpath / "samples/model.gguf", "blk.0.ffn_down.weight"
    run("decode", source, "-o", out := tmp_path / "a.zarr", "--tile", "16", "--compress", "none")
    array = zarr.open_group(out)[name]
    assert array.chunks == (16, 16) and array.compressors == ()
    np.testing.assert_array_equal(array, tiletool.decode(source, name))
    np.testing.assert_array_equal(tiletool.decode(out, name), array)


@pytest.mark.parametrize("shape", [(0, 5), (7,), (2, 3, 2, 4, 5, 6)])
def test_any_shape_goes_there_and_back(tmp_path, shape):
    source = save(tmp_path / "a.npy", samples := noise(*shape, 1))
    reduce(source, f"--op max --axis -1 -o {tmp_path}/a.zarr")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "a.zarr")[...], samples[..., 0], strict=True)
    np.testing.assert_array_equal(tiletool.open(tmp_path / "a.zarr"), samples[..., 0], strict=True)


TELLING_THREADS = """
import tensorstore, tiletool.cli

def telling(spec, context, real=tensorstore.open):
    print(spec["kvstore"]["path"].split("/")[-2][-6:], context["data_copy_concurrency"].to_json(), flush=True)
    return real(spec, context=context)

tensorstore.open = telling
tiletool.cli.main()
"""


def test_jobs_limits_the_threads_that_decode_and_compress(tmp_path):
    arguments = ["resample", save_store(tmp_path / "a.zarr"), "-o", tmp_path / "b.ome.zarr", "--size=40", "--jobs=3"]
    told = subprocess.check_output([sys.executable, "-c", TELLING_THREADS, *arguments], text=True)
    assert {"a.zarr {'limit': 3}", "0 {'limit': 3}"} == set(told.splitlines())


def test_the_bytes_depend_on_neither_jobs_nor_memory(tmp_path):
    source = save(tmp_path / "a.npy", np.random.default_rng(0).normal(size=(37, 301, 403)).astype(np.float32))
    for name, way in (("a", "-j 1 --memory 2M"), ("b", "-j 3")):
        resample(source, tmp_path / f"{name}.zarr", f"--pyramid 2 --tile z=16,y=64,x=100 {way}")
    assert contents(tmp_path / "a.zarr") == contents(tmp_path / "b.zarr")
    check_each_is_the_mean_of_the_one_before(ome_levels(tmp_path / "a.zarr")[0])


@pytest.mark.parametrize("memory", [1 << 20, 1 << 30])
def test_overlapping_slices_decode_each_chunk_once(memory):
    samples, decoded = noise(96, 256, 384), []
    reading = Reading(memory, jobs=2, revisits=True)
    reader = ChunkReader(
        lambda box: decoded.append(box) or samples[box], samples.shape, (32, 128, 128), samples.dtype, reading
    )
    for first in range(92):
        box = slice(first, first + 5), slice(0, 256), slice(0, 384)
        np.testing.assert_array_equal(read_box(reader, box), samples[box])
    assert len(decoded) == 3 * 2 * 3


def edited(**changes):
    def edit(store):
        (store / "zarr.json").write_text(json.dumps(json.loads((store / "zarr.json").read_text()) | changes))

    return edit


def linked(name):
    def link(store):
        (store / name).rename(store.parent.parent / "outside")
        (store / name).symlink_to(store.parent.parent / "outside")

    return link


def with_image_at(path, axes="zyx"):
    image = {"axes": [{"name": axis} for axis in axes], "datasets": [{"path": path}]}

    def edit(store):
        store.rename(store.with_name("0"))
        zarr.create_group(store, attributes={"ome": {"multiscales": [image]}})
        store.with_name("0").rename(store / path)

    return edit


FAULTS = {
    "a chunk is damaged": lambda store: os.truncate(store / "c/1/1/1", 100),
    "a chunk is damaged or": lambda store: os.truncate(store / "c/2/0/0", 0),
    "do not fit the shape": edited(shape=[21, 70]),
    "is no shape": edited(shape=[21, -70, 91]),
    "codec or layout cannot be read": edited(
        codecs=[{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "new"}]
    ),
    "the array's type is complex64": edited(data_type="complex64"),
    "over the limit": edited(chunk_grid={"name": "regular", "configuration": {"chunk_shape": [9999] * 3}}),
    "zarr.json is damaged": lambda store: (store / "zarr.json").write_text("{"),
    "is no Zarr array or group": lambda store: (store / "zarr.json").unlink(),
    "c/1/1/1 leads outside": linked("c/1/1/1"),
    "c/2 leads outside": linked("c/2"),
    "zarr.json leads outside": linked("zarr.json"),
    "../../b leads outside": with_image_at("../../b"),
    "names 2 axes, and the array has 3": with_image_at("0", "yx"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_store_fails_by_name_and_leaves_nothing(tmp_path, cause):
    FAULTS[cause](save_store(tmp_path / "in/a.zarr"))
    message = resample(tmp_path / "in", tmp_path / "out", "--scale 0.5", status=1).stderr
    assert cause in message and "a.zarr: " in message and "source locations" not in message
    assert not (tmp_path / "out").exists() or not list((tmp_path / "out").iterdir())


def test_a_name_does_not_lead_out_of_the_store(tmp_path):
    np.savez(tmp_path / "a.npz", **{"../b": VOLUME, "c": VOLUME})
    assert "cannot be called '../b'" in resample(tmp_path / "a.npz", tmp_path / "a.zarr", "", status=1).stderr
    assert files_in(tmp_path) == ["a.npz"]


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("a.zarr", "tensorstore", "zarr"), ("a.nii", "nibabel", "nifti")]
)
def test_a_missing_extra_is_named(tmp_path, name, module, extra):
    resample(source := save(tmp_path / "a.npy", VOLUME), tmp_path / "in" / name, "")
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules[{module!r}] = None")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    for given, output in ((tmp_path / "in", "out/"), (source, name)):
        assert (
            f"pip install 'tiletool[{extra}]'"
            in resample(given, tmp_path / output, "", status=1, env=environment).stderr
        )
