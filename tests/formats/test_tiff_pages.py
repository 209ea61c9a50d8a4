"""Which pages of a TIFF make up its arrays, and which description is about them. None is dropped or invented."""

import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.command.running import distance, files_in, lines, messages, noise, reduce, resample, run, waves

PLANES = noise(2, 8, 12)


def image(content, size=0.5, channels=1, width=12):
    sizes = f'SizeX="{width}" SizeY="8" SizeZ="1" SizeC="{channels}" SizeT="1" PhysicalSizeX="{size}"'
    return f'<Image ID="Image:{size}"><Pixels DimensionOrder="XYCZT" Type="uint8" {sizes}>{content}</Pixels></Image>'


def save_ome(path, images, **options):
    xml = f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">{images}</OME>'
    tifffile.imwrite(path, PLANES, description=xml, **({"metadata": None, "ome": False} | options))
    return path


def shapes(path):
    return [line["shape"] for line in lines(run("info", path, "--json"))]


@pytest.mark.parametrize("options", [{}, {"metadata": {}}])
def test_an_ome_image_without_pages_lends_its_calibration_to_no_other(tmp_path, options):
    images = image("<MetadataOnly/>", size=50) + image("<TiffData/>", channels=2)
    source = save_ome(tmp_path / "in.tif", images, **options)
    process = run("info", source, "--json")
    assert [(line["axes"], line["spacing"]) for line in lines(process)] == [("cyx", {"x": 0.5})]
    assert not process.stderr
    assert "images that have no pages" in resample(source, tmp_path / "out.tif", "--bin 2").stderr
    assert 'PhysicalSizeX="1.0"' in tifffile.tiffcomment(tmp_path / "out.tif")


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (image('<TiffData IFD="0"/><TiffData IFD="1" FirstC="1"/>'), "SizeC=1, and places a plane at FirstC=1"),
        (image('<TiffData IFD="0"/><TiffData IFD="0" FirstC="1"/>', channels=2), "one page for several planes"),
        (image('<TiffData IFD="0"/><TiffData IFD="2" FirstC="1"/>', channels=2), "lacks planes"),
        (image("<TiffData/>", channels=3), "lacks planes"),
        (image('<TiffData IFD="5"/>', size=50) + image("<TiffData/>", channels=2), "lacks planes"),
        ("<Image>", "the OME-XML"),
    ],
)
def test_ome_xml_that_misplaces_planes_is_refused(tmp_path, images, cause):
    assert cause in reduce(save_ome(tmp_path / "in.tif", images), "--op sum", status=1).stderr


@pytest.mark.parametrize("content", ['<TiffData IFD="0"/>', "<TiffData/>"])
def test_a_page_that_ome_xml_leaves_out_is_a_further_series(tmp_path, content):
    source = save_ome(tmp_path / "in.tif", image(content))
    assert "no place for 1 of the pages" in resample(source, tmp_path / "out.tif", "--scale 1").stderr
    assert np.array_equal(tifffile.imread(tmp_path / "out.tif", key=[0, 1]), PLANES)
    assert [line.get("spacing") for line in lines(run("info", source, "--json"))] == [{"x": 0.5}, None]


def test_ome_xml_about_another_size_gives_no_calibration(tmp_path):
    process = run("info", save_ome(tmp_path / "in.tif", image("<TiffData/>", channels=2, width=24)), "--json")
    assert [(line["shape"], line.get("spacing")) for line in lines(process)] == [([2, 8, 12], None)]
    assert "another size" in process.stderr


def test_ome_names_may_hold_the_characters_of_xml(tmp_path):
    name, escaped = 'a "b" <c> &amp; é', "a &quot;b&quot; &lt;c&gt; &amp;amp; &#233;"
    content = f'<Channel ID="Channel:0" Name="{escaped}"/><Channel ID="Channel:1" Name="{escaped}"/><TiffData/>'
    images = image(content, channels=2).replace("<Image ", f'<Image Name="{escaped}" ')
    resample(save_ome(tmp_path / "in.tif", images), tmp_path / "out.tif", "--bin 2")
    written = tifffile.xml2dict(tifffile.tiffcomment(tmp_path / "out.tif"))["OME"]["Image"]
    assert [written["Name"], *(channel["Name"] for channel in written["Pixels"]["Channel"])] == [name] * 3


@pytest.mark.parametrize("later", [{}, {"metadata": None}, {"metadata": {"axes": "YX"}}])
def test_equal_pages_that_are_written_one_by_one_are_a_stack(tmp_path, later):
    stack = noise(6, 8, 12)
    with tifffile.TiffWriter(tmp_path / "in.tif") as writer:
        for number, page in enumerate(stack):
            writer.write(page, **(later if number else {}))
    assert not messages(reduce(tmp_path / "in.tif", f"--op max --axis z -o {tmp_path}/out.npy"), "warning")
    assert np.array_equal(np.load(tmp_path / "out.npy"), stack.max(0))


def test_series_that_become_equal_stay_apart(tmp_path):
    with tifffile.TiffWriter(tmp_path / "in.tif") as writer:
        writer.write(noise(8, 12))
        writer.write(noise(16, 24))
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--size 6")
    assert shapes(tmp_path / "out.tif") == [[4, 6], [4, 6]]


def test_a_description_that_another_program_has_outdated_is_ignored(tmp_path):
    description = '{"shape": [16, 25], "axes": "YX", "tiletool_spacing": {"x": [2.0, "um"]}}'
    Image.fromarray(PLANES[0]).save(tmp_path / "in.tif", description=description)
    process = run("info", tmp_path / "in.tif", "--json")
    assert [(line["shape"], line.get("spacing")) for line in lines(process)] == [([8, 12], None)]
    assert not process.stderr


def test_an_aperio_slide_is_one_calibrated_picture(shared, tmp_path):
    source, result = shared / "data/more/CMU-1-Small-Region.svs", tmp_path / "out.tif"
    assert "label, macro" in resample(source, result, "--bin 4").stderr
    assert not run("info", source).stderr
    for path, size in ((source, 0.499), (result, 1.996)):
        [line] = lines(run("info", path, "--json"))
        assert (line["spacing"], line["units"]) == ({"y": size, "x": size}, {"y": "µm", "x": "µm"})
    assert b"MPP" not in result.read_bytes()
    with tifffile.TiffFile(result) as tiff:
        assert tiff.pages.first.get_resolution("micrometer") == pytest.approx((1 / 1.996, 1 / 1.996))
        means = tifffile.imread(source)[:2964].reshape(741, 4, 555, 4, 3).mean((1, 3))
        assert distance(tiff.asarray(), means) <= 0.51


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"description": "Aperio Image Library\n64x64|MPP = 0.25"}, 0.5),
        ({"description": "<QPI>64</QPI>", "software": "PerkinElmer-QPI", "resolution": (40_000, 40_000)}, 0.5),
    ],
)
def test_a_slides_levels_and_thumbnail_are_not_series(tmp_path, options, size):
    with tifffile.TiffWriter(tmp_path / "in.tif") as writer:
        for side, tile in ((64, (16, 16)), (20, None), (32, (16, 16))):
            writer.write(waves(side, side), tile=tile, metadata=None, resolutionunit="centimeter", **options)
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--bin 2")
    [line] = lines(run("info", tmp_path / "out.tif", "--json"))
    assert (line["shape"], line["spacing"]) == ([32, 32, 3], {"y": size, "x": size})


def test_an_instruments_description_goes_and_a_caption_stays(tmp_path):
    kinds = {
        "metaseries": {
            "description": '<MetaData><prop id="pixel-size-x" value="12"/></MetaData>',
            "software": "MetaSeries",
        },
        "pilatus": {"description": "# Pixel_size 172e-6 m x 172e-6 m", "software": "TVX TIFF"},
        "fits": {"description": "SIMPLE  = T\nNAXIS1  = 12\nEND"},
        "shrunk-slide": {"description": "Aperio Image Library\n1200x800|MPP = 0.25"},
        "caption": {"description": "A harbour at dusk"},
    }
    (tmp_path / "in").mkdir()
    for name, options in kinds.items():
        tifffile.imwrite(tmp_path / f"in/{name}.tif", PLANES[0], metadata=None, **options)
    report = lines(resample(tmp_path / "in", tmp_path / "out", "--bin 2 --report -"))
    warned = [line["input"] for line in report if line["warnings"]]
    for name, options in kinds.items():
        is_kept = options["description"].encode() in (tmp_path / f"out/{name}.tif").read_bytes()
        assert (is_kept, f"{tmp_path}/in/{name}.tif" in warned) == (name == "caption", name != "caption")
    assert not any("spacing" in line for line in lines(run("info", tmp_path / "out", "--json")))


def save_behind_preview(path, photometric, tags=(), samples=()):
    with tifffile.TiffWriter(path) as writer:
        writer.write(waves(12, 16), subfiletype=1, subifds=1, extratags=tags, metadata=None)
        writer.write(noise(48, 64, *samples, dtype=np.uint16), photometric=photometric, metadata=None)
    return path


def test_a_cameras_raw_data_is_refused(tmp_path):
    (source := tmp_path / "in").mkdir()
    version = [(50706, "B", 4, (1, 4, 0, 0), True)]
    save_behind_preview(source / "dng.tif", "cfa", version)
    save_behind_preview(source / "linear-dng.tif", "linear_raw", version, [3])
    save_behind_preview(source / "nef-or-arw.tif", "cfa")
    # A CR2 has a mark before its first directory, which is of a preview that is not marked as one.
    Image.fromarray(PLANES[0]).save(source / "cr2.tif")
    data = (source / "cr2.tif").read_bytes()
    (source / "cr2.tif").write_bytes(b"II*\0" + struct.pack("<I", len(data)) + b"CR\2\0" + data[12:] + data[8:])
    errors = messages(resample(source, tmp_path / "out", "--size 200", status=1), "error")
    assert sorted(name for name, error in errors.items() if "raw data" in error) == files_in(source)


def test_the_picture_behind_a_preview_is_the_one_that_is_read(tmp_path):
    resample(save_behind_preview(tmp_path / "in.tif", "minisblack"), tmp_path / "out.npy", "--scale 1")
    assert np.array_equal(np.load(tmp_path / "out.npy"), noise(48, 64, dtype=np.uint16))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("is_big", [True, False])
def test_exif_stays_in_a_tiff_of_either_width(tmp_path, is_big, order):
    camera_tag = 34664  # tifffile will not write 34665, so the tag is renumbered afterwards
    tags = [(315, "s", 0, "A. Photographer", True), (camera_tag, "Q" if is_big else "I", 1, 0, True)]
    tifffile.imwrite(tmp_path / "in.tif", PLANES, bigtiff=is_big, byteorder=order, extratags=tags, metadata=None)
    with tifffile.TiffFile(tmp_path / "in.tif", mode="r+") as tiff:
        file, form, tag = tiff.filehandle, tiff.tiff, tiff.pages.first.tags[camera_tag]
        tag.overwrite(file.size)
        file.seek(tag.offset)
        file.write(struct.pack(order + "H", 34665))
        file.seek(file.size)
        speed = struct.pack(form.tagheaderformat, 34855, 3, 1, struct.pack(order + "H", 400))
        file.write(struct.pack(form.tagnoformat, 1) + speed + bytes(form.offsetsize))
    assert not messages(resample(tmp_path / "in.tif", tmp_path / "out.tif", "--scale 1"), "warning")
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        written = tiff.pages.first.tags
        assert (tiff.is_bigtiff, written[315].value) == (is_big, "A. Photographer")
        assert written[34665].value == {"ISOSpeedRatings": 400}
        assert np.array_equal(tiff.asarray(), PLANES)


def test_a_slide_in_a_folder_becomes_a_tiff(shared, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/slide.svs").symlink_to(shared / "data/more/CMU-1-Small-Region.svs")
    resample(tmp_path / "in", tmp_path / "out", "--size 64")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["slide.tif"]
    resample(tmp_path / "in/slide.svs", tmp_path / "out.svs", "--size 64", status=2)
