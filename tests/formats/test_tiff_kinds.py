"""TIFFs that are more, or other, than one array of grey or RGB."""

import re

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from tests import reference
from tests.command.running import distance, files_in, lines, messages, noise, pixels, reduce, resample, run, save, waves
from tiletool.formats.opening import opened


def halved(array, filter="lanczos"):
    return reference.resample(array, (*array.shape[:-2], array.shape[-2] // 2, array.shape[-1] // 2), filter)


def test_pages_of_different_sizes_stay_in_order(tmp_path):
    # The odd one lies where tifffile would not look before it takes all the pages to be alike.
    pages = [noise(*((12, 8) if number == 3 else (8, 12))) // (number + 1) for number in range(9)]
    with tifffile.TiffWriter(tmp_path / "in.tif") as writer:
        for page in pages:
            profile = b"given once" if page is pages[0] else None
            writer.write(page, metadata=None, iccprofile=profile, resolution=(300, 300) if len(page) == 12 else None)
    found = [(line["tensor"], line["shape"]) for line in lines(run("info", tmp_path / "in.tif", "--json"))]
    assert found == [("0", [3, 8, 12]), ("1", [12, 8]), ("2", [5, 8, 12])]
    sums = [line["sum"] for line in lines(reduce(tmp_path / "in.tif", "--op sum"))]
    assert sums == [np.sum(run_of_pages) for run_of_pages in (pages[:3], pages[3], pages[4:])]
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--scale 0.5")
    with tifffile.TiffFile(tmp_path / "out.tif") as result:
        for page, resized in zip(pages, result.pages, strict=True):
            assert distance(resized.asarray(), halved(page)) <= 0.51
        assert result.pages[3].resolution == (300, 300)
    assert "there are 3" in resample(tmp_path / "in.tif", tmp_path / "out.png", "--scale 0.5", status=1).stderr
    resample(tmp_path / "in.tif", tmp_path / "out.png", "--scale 0.5 --tensor 1")
    assert distance(pixels(tmp_path / "out.png"), halved(pages[3])) <= 0.51
    assert [line["sum"] for line in lines(reduce(tmp_path / "in.tif", "--op sum --tensor [02]"))] == sums[::2]


def test_plain_pages_are_not_compared_with_one_another_in_pairs(tmp_path, monkeypatch):
    """As tifffile's `series` would, which takes minutes over a long recording."""
    tifffile.imwrite(tmp_path / "in.tif", noise(5, 8, 12), metadata=None)
    monkeypatch.delattr(tifffile.TiffFile, "series")
    with opened(str(tmp_path / "in.tif"), ()) as file:
        assert file.tensors[None]().description.shape == (5, 8, 12)


def test_each_ome_series_keeps_its_name_and_calibration(tmp_path):
    stacks = {"overview": (noise(2, 8, 12), 4.0), "detail": (noise(5, 6, 10, dtype=np.uint16), 0.5)}
    with tifffile.TiffWriter(tmp_path / "in.ome.tif") as writer:
        for name, (stack, size) in stacks.items():
            writer.write(stack, metadata={"axes": "ZYX", "Name": name, "PhysicalSizeX": size})
    resample(tmp_path / "in.ome.tif", tmp_path / "out.tif", "--scale 0.5")
    reduce(tmp_path / "in.ome.tif", f"--op max --axis z -o {tmp_path}/max.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as result, tifffile.TiffFile(tmp_path / "max.tif") as projections:
        assert [series.name for series in result.series] == list(stacks)
        assert re.findall('PhysicalSizeX="([^"]*)"', result.ome_metadata) == ["8.0", "1.0"]
        for (stack, _), series, projection in zip(stacks.values(), result.series, projections.series, strict=True):
            assert distance(series.asarray(), halved(stack, "bilinear")) <= 0.6
            assert np.array_equal(projection.asarray(), stack.max(0))


def test_named_tensors_do_not_become_nameless_series(tmp_path):
    np.savez(tmp_path / "in.npz", a=noise(4, 4), b=noise(4, 6))
    assert "--tensor" in resample(tmp_path / "in.npz", tmp_path / "out.tif", "--scale 1", status=1).stderr
    assert files_in(tmp_path) == ["in.npz"]


def test_alpha_before_the_last_band_weighs_the_others_and_stays_in_place(tmp_path):
    bands = np.uint8([[[200, 100, 50, 255, 80], [0, 0, 0, 0, 0]]])
    tifffile.imwrite(
        tmp_path / "in.tif", bands, photometric="rgb", planarconfig="contig", extrasamples=["unassalpha", "unspecified"]
    )
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--size 1x2 --fit pad --filter area --background 7")
    with tifffile.TiffFile(tmp_path / "out.tif") as result:
        assert result.pages[0].extrasamples == (2, 0)
        assert result.asarray().reshape(2, 5).tolist() == [[200, 100, 50, 128, 80], [7, 7, 7, 255, 7]]
    resample(tmp_path / "in.tif", tmp_path / "out.npy", "--scale 1 --color rgb")
    assert np.load(tmp_path / "out.npy").tolist() == [[[200, 100, 50], [255, 255, 255]]]


def test_channels_that_each_have_colour_samples(tmp_path):
    stack, metadata = noise(2, 8, 12, 3), {"axes": "CYXS", "Channel": {"Name": ["bright", "dark"]}}
    tifffile.imwrite(tmp_path / "in.ome.tif", stack, photometric="rgb", metadata=metadata)
    resample(tmp_path / "in.ome.tif", tmp_path / "out.tif", "--scale 0.5")
    with tifffile.TiffFile(tmp_path / "out.tif") as result:
        assert result.series[0].axes == "CYXS"
        assert 'Name="dark"' in result.ome_metadata
        assert distance(result.asarray(), reference.resample(stack, (2, 4, 6, 3), "bilinear")) <= 0.51


def test_ycbcr_becomes_rgb_in_every_orientation_and_with_subsampling(tmp_path):
    picture = Image.fromarray(waves(16, 24))
    for orientation in range(1, 9):
        options = {"tiffinfo": {274: orientation}, "compression": "tiff_lzw" if orientation % 2 else "raw"}
        save(tmp_path / f"in/{orientation}.tif", picture.convert("YCbCr"), **options)
    # Each block of four pixels is stored as four lumas and two chromas.
    luma, blue, red = np.moveaxis(np.asarray(picture.convert("YCbCr")), 2, 0)
    blocks = np.dstack(
        [luma[::2, ::2], luma[::2, 1::2], luma[1::2, ::2], luma[1::2, 1::2], blue[::2, ::2], red[::2, ::2]]
    )
    options = {"shape": (16, 24, 3), "dtype": "u1", "photometric": "ycbcr", "compression": "zlib", "metadata": None}
    tifffile.imwrite(tmp_path / "in/blocks.tif", iter([imagecodecs.zlib_encode(blocks.tobytes())]), **options)
    with tifffile.TiffFile(tmp_path / "in/blocks.tif", mode="r+") as tiff:
        tiff.pages[0].tags["YCbCrSubSampling"].overwrite((2, 2))
    resample(tmp_path / "in", tmp_path / "out", "--scale 1")
    for orientation in range(1, 9):
        picture.getexif()[274] = orientation
        assert distance(tifffile.imread(tmp_path / f"out/{orientation}.tif"), ImageOps.exif_transpose(picture)) <= 3
    coarse = np.dstack([luma, *(chroma[::2, ::2].repeat(2, 0).repeat(2, 1) for chroma in (blue, red))])
    expected = np.asarray(Image.frombytes("YCbCr", picture.size, coarse.tobytes()).convert("RGB"))
    assert distance(tifffile.imread(tmp_path / "out/blocks.tif"), expected) <= 1


@pytest.mark.parametrize("has_companion", [True, False])
def test_a_set_that_a_companion_file_describes_is_one_input(tmp_path, has_companion):
    stack, source = noise(3, 8, 12), tmp_path / "in"
    source.mkdir()
    opening = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">'
    for z, plane in enumerate(stack):
        xml = opening.format(z) + '<BinaryOnly MetadataFile="set.companion.ome" UUID="urn:uuid:set"/></OME>'
        tifffile.imwrite(source / f"z{z}.ome.tif", plane, description=xml, metadata=None)
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="z{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(3)
    )
    sizes = 'SizeX="12" SizeY="8" SizeZ="3" SizeC="1" SizeT="1"'
    image = f'<Image ID="Image:0"><Pixels DimensionOrder="XYZCT" Type="uint8" {sizes}>{planes}</Pixels></Image></OME>'
    if has_companion:
        (source / "set.companion.ome").write_text(opening.format("set") + image)
        resample(source, tmp_path / "out", "--scale 0.5")
        assert files_in(tmp_path / "out") == ["z0.ome.tif"]
        assert distance(tifffile.imread(tmp_path / "out/z0.ome.tif"), halved(stack, "bilinear")) <= 0.51
    else:
        errors = messages(resample(source, tmp_path / "out", "--scale 0.5", status=1), "error")
        assert ["set.companion.ome" in error for error in errors.values()] == [True] * 3


def test_a_palette_is_applied_in_pieces(tmp_path):
    indices, colormap = noise(600, 700), noise(3, 256, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "in.tif", indices, colormap=colormap, tile=(64, 64), compression="zlib")
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--bin 2 --memory 1M --max-pixels 5000")
    means = (colormap.T >> 8)[indices].reshape(300, 2, 350, 2, 3).mean((1, 3))
    assert distance(tifffile.imread(tmp_path / "out.tif"), means) <= 0.51
