"""What a store or a scan says of its samples is followed, kept or warned of."""

import json

import h5py
import nibabel
import numpy as np
import pytest
import rasterio

import tiletool
from tests.command.other_readers import zarr
from tests.command.running import lines, noise, reduce, resample, run
from tests.command.test_distributions import write_map
from tests.command.test_zarr import save_image, save_store

PICTURE = noise(2, 6, 20, 30, dtype=np.uint16)
CELLS = (PICTURE[0] % 3 * 100).astype(np.uint8)


def save_scan(path, affine, samples=CELLS, intent="none"):
    (image := nibabel.Nifti1Image(samples, np.array(affine, float))).header.set_intent(intent)
    image.to_filename(path)
    return path


def save_labelled(path):
    save_image(path, PICTURE, "czyx")
    zarr.create_group(path / "labels", attributes={"ome": {"version": "0.5", "labels": ["cells"]}})
    cells = zarr.open_group(save_image(path / "labels/cells", CELLS, "zyx"))
    cells.attrs["ome"] = cells.attrs["ome"] | {"image-label": {"colors": [{"label-value": 100, "rgba": [9, 0, 0, 9]}]}}
    return path


def edit(store, change):
    document = json.loads((store / "zarr.json").read_text())
    change(document["attributes"]["ome"])
    (store / "zarr.json").write_text(json.dumps(document))
    return store


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ([[-2, 0, 0, 10], [0, 2, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1]], "direction of x: -1, 0, 0, not 1, 0, 0"),
        ([[2, 0, 0, 0], [0, 2, 0, 1], [0, 0, 2, 0], [0, 0, 0, 1]], "offset on y: 1 mm, not 0 mm"),
    ],
)
def test_scans_on_different_grids_are_not_taken_together(tmp_path, other, cause):
    scans = save_scan(tmp_path / "a.nii", np.diag([2, 2, 2, 1])), save_scan(tmp_path / "b.nii", other)
    assert cause in run("resample", *scans, "--stack", "t", "-o", tmp_path / "c.nii", status=1).stderr
    assert cause in run("reduce", *scans, "--across", "--op", "mean", "--axis", "z", status=1).stderr
    assert lines(run("reduce", *scans, "--across", "--op", "max"))[0]["max"] == 200


def test_images_at_different_offsets_are_not_stacked(tmp_path):
    places = ({"z": 0, "y": 0, "x": at} for at in (0, 30))
    stores = [save_image(tmp_path / f"{at['x']}.ome.zarr", CELLS, "zyx", translation=at) for at in places]
    assert (
        "offset on x: 30, not 0" in run("resample", *stores, "--stack", "t", "-o", tmp_path / "c.zarr", status=1).stderr
    )
    assert "offset" not in resample(stores[1], tmp_path / "d.nii", "").stderr
    assert nibabel.load(tmp_path / "d.nii").affine[0, 3] == 30


def test_what_is_asked_of_an_image_leaves_its_labels_whole(tmp_path):
    options = "--size 16 --fit pad --background 7 --filter bicubic --dtype float32 --select c=1"
    resample(save_labelled(tmp_path / "a.zarr"), out := tmp_path / "b.zarr", options)
    image, cells = (np.asarray(tiletool.open(out, name)) for name in ("image", "labels/cells"))
    assert (image.dtype, image[0, 0, 0], image.shape) == (np.float32, 7, cells.shape)
    assert cells.dtype == np.uint8 and set(np.unique(cells)) == {0, 100, 200}


def test_a_projection_keeps_labels_or_is_refused(tmp_path):
    source, out = save_labelled(tmp_path / "a.zarr"), tmp_path / "b.zarr"
    assert "--tensor" in reduce(source, f"--op mean --axis z -o {out}", status=1).stderr
    reduce(source, f"--op max --axis z -o {out}")
    assert zarr.open_group(out / "labels/cells").attrs["ome"]["image-label"]["colors"][0]["label-value"] == 100


def test_the_mark_of_labels_goes_where_they_do(tmp_path):
    source = save_scan(tmp_path / "a.nii", np.eye(4), intent="label")
    assert tiletool.info(source)[0]["labels"]
    resample(source, tmp_path / "b.nii", "--scale 0.5 --filter bilinear")
    assert nibabel.load(tmp_path / "b.nii").header["intent_code"] == 0
    resample(source, tmp_path / "c.ome.zarr", "")
    assert "image-label" in zarr.open_group(tmp_path / "c.ome.zarr").attrs["ome"]
    assert "that its samples are labels" in resample(source, tmp_path / "d.ome.tif", "").stderr


@pytest.mark.parametrize(
    "options",
    [
        {"zarr_format": 2, "fill_value": -9999, "attributes": {"_ARRAY_DIMENSIONS": ["level", "lat", "lon"]}},
        {"dimension_names": ["level", "lat", "lon"], "attributes": {"_FillValue": "AAAAAICHw8A="}},
    ],
)
def test_xarrays_nodata_and_names_are_followed(tmp_path, options):
    (samples := np.full((2, 8, 3), 5, np.float32))[:, 0] = -9999
    source = save_store(tmp_path / "a.zarr", samples, chunks=(1, 4, 3), **options)
    assert lines(reduce(source, "--op min"))[0]["min"] == 5
    resample(source, tmp_path / "b.zarr", "--shape y=2")
    result = zarr.open_array(tmp_path / "b.zarr")
    assert (result.metadata.dimension_names, result.fill_value) == ((None, "lat", "lon"), -9999)
    np.testing.assert_allclose(result[...], np.full((2, 2, 3), 5), rtol=1e-6)


def test_what_a_store_loses_is_named(tmp_path):
    def change(ome):
        ome["multiscales"] *= 2
        ome["multiscales"][0]["datasets"][0]["coordinateTransformations"][0]["scale"][1] = -0.5
        ome["omero"] = {"channels": [{"label": "GFP", "color": "yellow", "window": None}]}
        ome["image-label"] = None

    zarr.create_group(root := tmp_path / "a.zarr", attributes={"crs": 4326})
    save_store(edit(save_image(root / "one", CELLS, "zyx"), change) / "table", CELLS)
    warnings = resample(root, tmp_path / "b.zarr", "--size 10").stderr
    for lost in ("attributes (crs)", "levels (table)", "the first of the image's multiscales", "scale and offset of y"):
        assert lost in warnings


def test_an_array_that_has_lost_its_document_fails(tmp_path):
    zarr.create_group(root := tmp_path / "a.zarr")
    save_store(root / "whole", CELLS)
    (save_store(root / "hurt", CELLS) / "zarr.json").unlink()
    assert "its hurt is no Zarr array" in reduce(root, "--op max", status=1).stderr


def test_hdf5s_links_to_other_files_are_warned_of(tmp_path):
    with h5py.File(source := tmp_path / "a.h5", "w") as file:
        file["a"], file["b"] = CELLS, h5py.ExternalLink("other.h5", "b")
    assert "links to other files are not followed" in reduce(source, "--op max").stderr


def test_labels_without_channels_take_the_images_axes_or_are_refused(tmp_path):
    source, out = save_labelled(tmp_path / "a.zarr"), tmp_path / "b.zarr"
    for refused in (
        resample(source, out, "--scale 1=2", status=1),
        reduce(source, f"--op max --axis 1 -o {out}", status=1),
    ):
        assert "tensor labels/cells: it would no longer match its image" in refused.stderr
    resample(source, out, "--select 1=1:3")
    np.testing.assert_array_equal(tiletool.open(out, "image"), PICTURE[:, 1:3])
    np.testing.assert_array_equal(tiletool.open(out, "labels/cells"), CELLS[1:3])


def test_coarser_labels_are_not_cut_by_the_images_indices(tmp_path):
    source, out = save_image(tmp_path / "a.zarr", PICTURE[0], "zyx"), tmp_path / "b.zarr"
    zarr.create_group(source / "labels", attributes={"ome": {"version": "0.5", "labels": ["cells"]}})
    save_image(source / "labels/cells", coarse := CELLS[:, ::2, ::2], "zyx", scale={"z": 1, "y": 2, "x": 2})
    for options in ("--select y=2:6", "--crop 4"):
        assert "would take other ground" in resample(source, out, options, status=1).stderr
    resample(source, out, "--select z=2:4")
    np.testing.assert_array_equal(tiletool.open(out, "labels/cells"), coarse[2:4])
    resample(source, alike := tmp_path / "c.zarr", "--shape y=20,x=30")
    resample(alike, tmp_path / "d.zarr", "--crop 4")


@pytest.mark.parametrize(("name", "options"), [("a.ome.zarr", ""), ("a.zarr", "--transpose cyx")])
def test_each_band_keeps_its_scale_when_the_channels_come_first(tmp_path, name, options):
    bands = noise(3, 8, 9).astype(np.int16)
    with rasterio.open(write_map(tmp_path / "a.tif", bands), "r+") as file:
        file.scales, file.offsets = (1, 2, 3), (0, -1, -1)
    expected = bands * np.reshape([1, 2, 3], (3, 1, 1)) - np.reshape([0, 1, 1], (3, 1, 1))
    resample(tmp_path / "a.tif", store := tmp_path / name, options)
    resample(store, tmp_path / "back.tif", "")
    for source in (store, tmp_path / "back.tif"):
        assert tiletool.info(source)[0]["scale"] == [1, 2, 3]
        run("decode", source, "-o", tmp_path / "out.npy", "--select=c=2+1", "--overwrite")
        np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected[[2, 1]])
        assert lines(reduce(source, "--unscale --op max --axis y,x"))[0]["max"] == expected.max((1, 2)).tolist()
    assert "raw samples are mixed" in reduce(store, f"--op max --axis c -o {tmp_path}/max.tif").stderr


def test_a_scans_slope_is_for_all_its_channels(tmp_path):
    image = nibabel.Nifti1Image(samples := noise(4, 5, 6, 1, 3), np.eye(4))
    image.header.set_slope_inter(2, 1)
    image.to_filename(tmp_path / "a.nii")
    resample(tmp_path / "a.nii", tmp_path / "b.nii", "--select c=2+1")
    np.testing.assert_array_equal(nibabel.load(tmp_path / "b.nii").get_fdata(), samples[..., [2, 1]] * 2.0 + 1)
    run("decode", tmp_path / "a.nii", "-o", tmp_path / "c.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy").squeeze(), samples.T.squeeze() * 2.0 + 1)


@pytest.mark.parametrize("nodata", [-9999.9, 1e20])
def test_a_wider_floats_levels_leave_out_nodata_that_the_narrower_had_rounded(tmp_path, nodata):
    (band := np.full((1, 40, 40), 100, np.float32))[:, 5:18, 5:18] = nodata
    resample(
        write_map(tmp_path / "a.tif", band, nodata=nodata), out := tmp_path / "b.tif", "--pyramid 1 --dtype float64"
    )
    for level in ({}, {"overview_level": 0}):
        with rasterio.open(out, **level) as file:
            assert set(np.unique(file.read())) == {100, file.nodata}


@pytest.mark.parametrize("count", [2, 3])
def test_classes_that_are_stacked_as_bands_are_not_mixed_in_the_levels(tmp_path, count):
    classes = noise(count, 40, 40) % 3 * 40 + 10
    for number, band in enumerate(classes):
        with rasterio.open(write_map(tmp_path / f"in/{number}.tif", band[None]), "r+") as file:
            file.write_colormap(1, {index: (index, 0, 0, 255) for index in (10, 50, 90)})
    process = resample(tmp_path / "in", out := tmp_path / "b.tif", "--stack c --pyramid 1")
    assert "the palette" in process.stderr
    with rasterio.open(out, overview_level=0) as file:
        assert set(np.unique(file.read())) == {10, 50, 90}
