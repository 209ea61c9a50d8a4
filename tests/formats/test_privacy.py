"""No output gives away a place or a device unless that is asked for, and what an output says of itself is true."""

import re
import struct
import zlib

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import ExifTags, Image, PngImagePlugin
from PIL.TiffImagePlugin import IFDRational
from rasterio.transform import Affine

from tests.command.running import files_in, lines, messages, noise, opened, reduce, resample, run, save, waves
from tests.formats.test_maps import NORTH_UP, save_map

Tag, IFD = ExifTags.Base, ExifTags.IFD
LATITUDE = 1_234_567_891  # seconds of arc, whose bytes are found nowhere else
SECRETS = [b"SECRET", struct.pack("<I", LATITUDE), struct.pack(">I", LATITUDE)]
WRITTEN = ("jpg", "png", "webp", "avif", "gif", "bmp", "ppm", "tif", "ome.tif", "npy", "npz", "safetensors")
NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "e": "http://ns.adobe.com/exif/1.0/",  # any prefix may stand for a namespace
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "aux": "http://ns.adobe.com/exif/1.0/aux/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "core": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "ext": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "drone-dji": "http://www.dji.com/drone-dji/1.0/",
    "geo": "http://www.w3.org/2003/01/geo/wgs84_pos#",
    "GCamera": "http://ns.google.com/photos/1.0/camera/",
    "GPano": "http://ns.google.com/photos/1.0/panorama/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
}


def packet(attributes="", elements=""):
    declared = " ".join(f'xmlns:{prefix}="{address}"' for prefix, address in NAMESPACES.items())
    body = f"<rdf:RDF {declared}><rdf:Description {attributes}>{elements}</rdf:Description></rdf:RDF>"
    return f'<?xpacket begin=""?><x:xmpmeta xmlns:x="adobe:ns:meta/">{body}</x:xmpmeta><?xpacket end="w"?>'.encode()


XMP = packet(
    "e:GPSLatitude='SECRET1' drone-dji:GpsLongtitude='SECRET2' photoshop:State='SECRET3' aux:SerialNumber='SECRET4'",
    "<dc:rights>Léa &amp; the city</dc:rights><photoshop:City>SECRET5</photoshop:City><geo:long>SECRET6</geo:long>"
    "<ext:LocationShown><rdf:Bag><rdf:li ext:WorldRegion='SECRET7'/></rdf:Bag></ext:LocationShown><!-- SECRET8 -->"
    "<core:CreatorContactInfo core:CiAdrExtadr='SECRET9' core:CiEmailWork='mail'/>"
    "<core:Location>SECRET</core:Location>",
)
IPTC = b"".join(
    struct.pack(">BBBH", 0x1C, 2, number, len(text)) + text
    for number, text in ((80, b"Byline"), (90, b"SECRET city"), (92, b"SECRET street 12"), (120, b"Caption"))
)
RESOURCES = b"8BIM\x04\x04\0\0" + struct.pack(">I", len(IPTC)) + IPTC + bytes(len(IPTC) % 2)


def exif_block(first=(), camera=(), is_private=True):
    exif = Image.Exif()
    exif.update({Tag.Artist: "Author", Tag.Copyright: "Mine"} | dict(first))
    secrets = {Tag.BodySerialNumber: "SECRET", Tag.LensSerialNumber: "SECRET", Tag.MakerNote: b"SECRET note"}
    exif[IFD.Exif] = {Tag.ISOSpeedRatings: 200} | (secrets | {0x9999: "SECRET"} if is_private else {}) | dict(camera)
    if is_private:
        exif[IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (49, 12, LATITUDE), ExifTags.GPS.GPSAreaInformation: b"SECRET"}
    return exif.tobytes()


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def png_with(path, texts, compressed=True):
    chunks = PngImagePlugin.PngInfo()
    for keyword, text in texts.items():
        chunks.add_text(keyword, text, zip=compressed)
    return save(path, waves(24, 32), pnginfo=chunks)


def raw_profile(kind, content):
    return {f"Raw profile type {kind}": f"\n{kind}\n{len(content):8}\n{content.hex()}\n"}


@pytest.fixture
def located(tmp_path):
    """A file for each place in which a location can lie."""
    folder, picture = tmp_path / "in", waves(24, 32)
    for extension in ("jpg", "png", "webp", "avif"):
        save(folder / f"exif-{extension}.{extension}", picture, exif=exif_block())
    for extension in ("jpg", "webp", "avif"):
        save(folder / f"xmp-{extension}.{extension}", picture, xmp=XMP)
    (tags := Image.Exif()).load(exif_block())
    save(folder / "exif-tif.tif", picture, exif=tags)
    tifffile.imwrite(folder / "xmp-tif.tif", picture, extratags=[(700, "B", len(XMP), XMP)])
    tifffile.imwrite(folder / "iptc-tif.tif", picture, extratags=[(33723, "B", len(IPTC), IPTC)])
    save(folder / "iptc-jpg.jpg", picture, extra=segment(0xED, b"Photoshop 3.0\0" + RESOURCES))
    save(folder / "wide-xmp.jpg", picture, xmp=XMP.decode().encode("utf-16"))
    save(folder / "xmp-in-exif.jpg", picture, exif=exif_block({700: XMP}))
    gif = save(folder / "xmp-gif.gif", picture).read_bytes()
    extension = b"!\xff\x0bXMP DataXMP" + XMP + bytes([1, *range(255, -1, -1), 0])
    (folder / "xmp-gif.gif").write_bytes(gif[:-1] + extension + b";")
    png_with(folder / "xmp-png.png", {"XML:com.adobe.xmp": PngImagePlugin.iTXt(XMP.decode())})
    png_with(folder / "xmp-text.png", {"XML:com.adobe.xmp": XMP.decode().encode()}, compressed=False)
    png_with(folder / "named.png", {"exif:GPSLatitude": "SECRET", "Location": "SECRET", "Title": "Lake"})
    for kind, content in (("exif", exif_block()), ("APP1", exif_block()), ("xmp", XMP), ("8bim", RESOURCES)):
        png_with(folder / f"raw-{kind}.png", raw_profile(kind, content))
    items = '<GDALMetadata><Item name="EXIF_GPSLatitude">SECRET</Item><Item name="A">b</Item></GDALMetadata>'
    tifffile.imwrite(folder / "gdal.tif", picture, extratags=[(42112, "s", 0, items)])
    tifffile.imwrite(
        folder / "imagej.tif", picture, imagej=True, metadata={"Info": "[GPS] GPS Latitude:\tSECRET\nA: b"}
    )
    return folder


def all_that_it_says(path):
    """The bytes, with a PNG's compressed and hexadecimal text spelled out, and 16-bit text narrowed."""
    said = data = path.read_bytes()
    for match in re.finditer(b"[zi]TXt", data):
        content = data[match.end() : match.end() + int.from_bytes(data[match.start() - 4 : match.start()])]
        said += b"".join(zlib.decompress(content[at:]) for at in range(90) if content[at - 1 : at + 2] == b"\0x\x9c")
    said += b"".join(bytes.fromhex(run.decode()) for run in re.findall(b"(?:[0-9a-f]{2}){20,}", said))
    return said + said.replace(b"\0", b"")


def has_secret(path):
    return any(secret in all_that_it_says(path) for secret in SECRETS)


@pytest.mark.parametrize("target", WRITTEN)
def test_no_location_survives_in_any_pair_of_formats(located, tmp_path, target):
    resample(located, tmp_path / "out", f"--size 16 --format {target}")
    assert [path.name for path in located.iterdir() if not has_secret(path)] == []
    assert len(files_in(tmp_path / "out")) == len(files_in(located))
    assert [path.name for path in (tmp_path / "out").iterdir() if has_secret(path)] == []


def test_no_location_survives_a_reduction(located, tmp_path):
    reduce(located, f"--op max --axis x --keepdims --format tif -o {tmp_path}/out")
    assert len(files_in(tmp_path / "out")) == len(files_in(located))
    assert [path.name for path in (tmp_path / "out").iterdir() if has_secret(path)] == []


def test_the_rest_stays_and_the_summary_counts(located, tmp_path):
    save(located / "clean.jpg", waves(24, 32), exif=exif_block(is_private=False))
    count = len(files_in(located)) - 2  # PNG has no place for IPTC, so the option would not help there
    assert (
        f"location removed from {count} files (--keep-private"
        in resample(located, tmp_path / "out", "--size 16").stderr
    )
    for name in ("exif-jpg.jpg", "exif-png.png", "exif-webp.webp", "exif-avif.avif", "exif-tif.tif", "raw-exif.png"):
        with Image.open(tmp_path / "out" / name) as picture:
            exif = picture.getexif()
            assert (exif[Tag.Artist], exif[Tag.Copyright], IFD.GPSInfo in exif) == ("Author", "Mine", False), name
            assert exif.get_ifd(IFD.Exif) == {Tag.ISOSpeedRatings: 200}, name
    for name in ("xmp-jpg.jpg", "wide-xmp.jpg", "raw-xmp.png"):
        xmp = opened(tmp_path / "out" / name).info["xmp"].decode()
        assert "<dc:rights>Léa &amp; the city</dc:rights>" in xmp and 'core:CiEmailWork="mail"' in xmp
    assert re.search(b"Byline.{5}Caption", (tmp_path / "out/iptc-jpg.jpg").read_bytes(), re.DOTALL)
    assert opened(tmp_path / "out/named.png").text == {"Title": "Lake"}
    with tifffile.TiffFile(tmp_path / "out/imagej.tif") as tiff:
        assert tiff.imagej_metadata["Info"] == "A: b"


def test_keep_private_keeps_all_three(located, tmp_path):
    assert "location" not in resample(located, tmp_path / "out", "--size 16 --keep-private").stderr.splitlines()[-1]
    assert [path.name for path in (tmp_path / "out").iterdir() if not has_secret(path)] == ["raw-8bim.png"]
    for path in (tmp_path / "out").glob("exif-*"):
        with Image.open(path) as picture:
            camera, gps = map(picture.getexif().get_ifd, (IFD.Exif, IFD.GPSInfo))
            assert gps[ExifTags.GPS.GPSLatitude] == (49, 12, LATITUDE)
            assert (camera[Tag.BodySerialNumber], camera[Tag.MakerNote]) == ("SECRET", b"SECRET note")


def test_a_makers_note_keeps_its_inner_positions_or_goes(tmp_path):
    """Canon's is a directory whose positions count from the start of the whole block."""
    note = struct.pack("<HHHIII", 1, 6, 2, 8, 218, 0) + b"Model X\0"
    first = struct.pack("<HHHIII", 1, IFD.Exif, 4, 1, 26, 0)
    camera = struct.pack("<HHHIII", 1, Tag.MakerNote, 7, len(note), 200, 0)
    block = (b"II*\0\x08\0\0\0" + first + camera).ljust(200, b"\0") + note
    source = save(tmp_path / "in.jpg", waves(24, 32), exif=b"Exif\0\0" + block)
    resample(source, tmp_path / "out.jpg", "--size 16 --keep-private")
    assert opened(tmp_path / "out.jpg").info["exif"][6 + 200 :].startswith(note)
    assert opened(tmp_path / "out.jpg").getexif().get_ifd(IFD.Exif)[Tag.MakerNote] == note
    assert "maker's note" in resample(source, tmp_path / "out.tif", "--size 16 --keep-private").stderr
    assert b"Model X" not in (tmp_path / "out.tif").read_bytes()


def test_a_packet_that_cannot_be_read_goes(tmp_path):
    source = save(tmp_path / "in.jpg", waves(24, 32), xmp=XMP[:-60])
    assert "XMP, which is damaged" in resample(source, tmp_path / "out.jpg", "--size 16").stderr
    assert not has_secret(tmp_path / "out.jpg")


def test_strip_drops_every_descriptive_item_and_nothing_else(located, tmp_path):
    save(located / "comment.jpg", waves(24, 32), comment="SECRET", dpi=(300, 300), icc_profile=b"profile")
    save(located / "comment.gif", waves(24, 32), comment="SECRET")
    metadata = {"Name": "SECRET", "Description": "SECRET", "PhysicalSizeX": 2, "PhysicalSizeY": 2}
    tifffile.imwrite(located / "named.ome.tif", noise(24, 32), metadata=metadata)
    profile = {"crs": "EPSG:32633", "transform": Affine(30, 0, 0, 0, -30, 720), "nodata": 7, "dtype": "uint8"}
    with rasterio.open(located / "map.tif", "w", "GTiff", 32, 24, 1, **profile) as file:
        file.update_tags(PILOT="SECRET")
        file.scales = (0.5,)
    resample(located, tmp_path / "out", "--size 16 --strip")
    for path in (tmp_path / "out").iterdir():
        assert not re.search(b"SECRET|Author|Byline|Lake|the city|A: b", all_that_it_says(path)), path.name
    info = opened(tmp_path / "out/comment.jpg").info
    assert (info["dpi"], info["icc_profile"]) == ((300, 300), b"profile")
    assert lines(run("info", tmp_path / "out/named.ome.tif", "--json"))[0]["spacing"] == {"y": 4, "x": 4}
    with rasterio.open(tmp_path / "out/map.tif") as result:
        assert (result.crs, result.res, result.nodata, result.scales) == ("EPSG:32633", (60, 60), 7, (0.5,))


def test_no_metadata_describes_a_gain_map_that_is_gone(shared, tmp_path):
    process = resample(shared / "data/more/ultra-hdr.jpg", tmp_path / "out.jpg", "--size 64 --color gray")
    assert messages(process, "warning") == {"ultra-hdr.jpg": "not kept: the HDR gain map."}
    assert not re.search(b"(?i)gain|Container|MPF", (tmp_path / "out.jpg").read_bytes())


def test_no_metadata_describes_a_video_or_a_second_picture_that_is_gone(tmp_path):
    xmp = packet("GCamera:MicroVideo='1' GCamera:MicroVideoOffset='12'", "<dc:rights>Mine</dc:rights>")
    with save(tmp_path / "in/motion.jpg", waves(24, 32), xmp=xmp).open("ab") as file:
        file.write(b"\0\0\0\x0cftypmp42")
    with save(tmp_path / "in/trailer.jpg", waves(24, 32)).open("ab") as file:
        file.write(b"MotionPhoto_Data\0\0\0\x0cftypmp42SEFH\0\0\0\0SEFT")
    save(tmp_path / "in/stereo.mpo", waves(24, 32), save_all=True, append_images=[Image.fromarray(waves(24, 32))])
    warnings = messages(resample(tmp_path / "in", tmp_path / "out", "--size 16"), "warning")
    assert warnings["motion.jpg"] == warnings["trailer.jpg"] == "not kept: the motion photo's video."
    assert "further pictures" in warnings["stereo.mpo"]
    xmp = opened(tmp_path / "out/motion.jpg").info["xmp"]
    assert b"Mine" in xmp and b"camera" not in xmp.lower()


def test_positions_and_sizes_follow_the_picture_or_go(tmp_path):
    xmp = packet(
        "GPano:FullPanoWidthPixels='400' GPano:CroppedAreaImageHeightPixels='100' tiff:BitsPerSample='16'",
        "<mwg-rs:Regions><mwg-rs:AppliedToDimensions stDim:w='200' stDim:h='100'/></mwg-rs:Regions>"
        "<e:PixelXDimension> 200 </e:PixelXDimension>",
    )
    camera = {
        Tag.FocalPlaneXResolution: IFDRational(4000),
        Tag.FocalPlaneYResolution: IFDRational(3000),
        37396: (100, 50),
    }
    source = save(tmp_path / "in.jpg", waves(100, 200), xmp=xmp, exif=exif_block((), camera, is_private=False))
    resample(source, tmp_path / "half.jpg", "--scale 0.5")
    half = opened(tmp_path / "half.jpg")
    assert re.findall(rb'(\w+)(?:="|>)([0-9]+)', half.info["xmp"]) == [
        (b"FullPanoWidthPixels", b"200"),
        (b"CroppedAreaImageHeightPixels", b"50"),
        (b"w", b"100"),
        (b"h", b"50"),
        (b"PixelXDimension", b"100"),
    ]
    expected = {Tag.ISOSpeedRatings: 200, Tag.FocalPlaneXResolution: 2000, Tag.FocalPlaneYResolution: 1500}
    assert half.getexif().get_ifd(IFD.Exif) == expected
    assert "regions or panorama" in resample(source, tmp_path / "square.jpg", "--size 50 --fit cover").stderr
    assert not re.search(b"Pano|Regions", opened(tmp_path / "square.jpg").info["xmp"])


def test_a_fax_keeps_its_proportions(tmp_path):
    source = save(tmp_path / "fax.tif", Image.fromarray(noise(98, 204) > 127), dpi=(204, 98), compression="group4")
    for name, options, size, dpi in [
        ("box.webp", "--size 100", (100, 100), None),
        ("scaled.gif", "--scale 0.5", (102, 102), None),
        ("stated.png", "--scale 0.5", (102, 49), (204, 98)),
        ("squared.png", "--size 204 --fit stretch", (204, 204), (204, 204)),
    ]:
        resample(source, tmp_path / name, options)
        assert opened(tmp_path / name).size == size
        assert opened(tmp_path / name).info.get("dpi") == (dpi and pytest.approx(dpi, abs=0.1))


def test_dots_per_inch_turn_with_the_picture(tmp_path):
    first = {Tag.Orientation: 6, Tag.XResolution: 300.0, Tag.YResolution: 150.0}
    source = save(tmp_path / "in.jpg", waves(24, 32), dpi=(300, 150), exif=exif_block(first, is_private=False))
    resample(source, tmp_path / "out.jpg", "--scale 0.5")
    result = opened(tmp_path / "out.jpg")
    assert np.array_equal([result.info["dpi"], [result.getexif()[tag] for tag in (282, 283)]], [(150, 300)] * 2)


def test_a_secret_is_known_by_any_part_of_its_name(tmp_path):
    png_with(tmp_path / "in/a.png", {"GPS:Position": "SECRET", "Location:Name": "SECRET", "dc:Title": "Lake"})
    kept = "Stage:Location = 3\nOpacity: 1\nNote: serial sections\n"
    names = ("exif:GPSLatitude: ", "Information:Instrument:SerialNumber = ", "[IPTC] City:\t", "MakerNote = ")
    info = "".join(f"{name}SECRET\n" for name in names) + kept
    tifffile.imwrite(tmp_path / "in/b.tif", noise(8, 8), imagej=True, metadata={"Info": info})
    tags = {"CameraSerialNumber": "SECRET", "SERIAL_NUMBER": "SECRET", "CENTER_LATITUDE": "48"}
    save_map(tmp_path / "in/c.tif", noise(1, 8, 8), tags, transform=NORTH_UP)
    resample(tmp_path / "in", tmp_path / "out", "--size 4")
    assert opened(tmp_path / "out/a.png").text == {"dc:Title": "Lake"}
    with tifffile.TiffFile(tmp_path / "out/b.tif") as stack, rasterio.open(tmp_path / "out/c.tif") as result:
        assert stack.imagej_metadata["Info"] == kept
        assert result.tags().keys() & tags.keys() == {"CENTER_LATITUDE"}


@pytest.mark.parametrize("planes", [1, 2])
def test_imagejs_labels_and_unknown_keys_are_notes(tmp_path, planes):
    label, source = "Jane Doe\nGPSLatitude = SECRET\nSerialNumber = SECRET", tmp_path / "in/a.tif"
    metadata = {"axes": "ZYX", "Labels": [label] * planes, "note": "Jane", "gpslat": "SECRET", "min": 1, "max": 9}
    source.parent.mkdir()
    tifffile.imwrite(source, noise(planes, 8, 8), imagej=True, metadata=metadata)
    channels = {"axes": "CYX", "Labels": [f"{name} {label}" for name in "ab"]}
    tifffile.imwrite(tmp_path / "in/b.tif", noise(2, 8, 8), imagej=True, metadata=channels)
    tifffile.imwrite(
        tmp_path / "in/c.tif", noise(planes, 8, 8), imagej=True, metadata=metadata | {"Labels": ["Jane"] * planes}
    )
    resample(source.parent, tmp_path / "usual", "--size 4")
    resample(source.parent, tmp_path / "bare", "--size 4 --strip")
    for name in ("a.tif", "b.tif", "c.tif"):
        assert not has_secret(tmp_path / "usual" / name)
        with tifffile.TiffFile(tmp_path / "usual" / name) as usual, tifffile.TiffFile(tmp_path / "bare" / name) as bare:
            assert "Jane" in str(usual.imagej_metadata["Labels"]) and "Jane" not in str(bare.imagej_metadata)
            assert bare.imagej_metadata.get("max") == usual.imagej_metadata.get("max")


def test_a_description_that_lists_secrets_goes(tmp_path):
    listed = '<image><property><name>{}</name><value type="VipsRefString">SECRET</value></property></image>'
    texts = [listed.format(name) for name in ("exif-ifd3-GPSLatitude", "exif-ifd2-BodySerialNumber", "xmp-data")]
    texts += ["a=1\nSerialNumber=SECRET", '{"gps": "SECRET"}', caption := "A city in the country"]
    (tmp_path / "in").mkdir()
    for number, text in enumerate(texts):
        tifffile.imwrite(tmp_path / f"in/{number}.tif", noise(8, 8), description=text, metadata=None)
    assert "location removed from 2 files" in resample(tmp_path / "in", tmp_path / "out", "--size 4").stderr
    assert not any(map(has_secret, (tmp_path / "out").iterdir()))
    assert opened(tmp_path / "out/5.tif").getexif()[Tag.ImageDescription] == caption
    resample(tmp_path / "in/0.tif", tmp_path / "kept.tif", "--size 4 --keep-private")
    assert opened(tmp_path / "kept.tif").getexif()[Tag.ImageDescription] == texts[0]


def test_strip_keeps_the_band_items_that_decode_samples(tmp_path):
    needed = {"scale_factor": "0.1", "add_offset": "3", "_FillValue": "0", "units": "K"}
    with rasterio.open(save_map(tmp_path / "in.tif", noise(1, 8, 8), transform=NORTH_UP), "r+") as file:
        file.update_tags(1, author="Jane", **needed)
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--size 4 --strip")
    with rasterio.open(tmp_path / "out.tif") as result:
        assert result.tags(1) == needed


@pytest.mark.parametrize(("per_centimetre", "expected"), [(20_000, 10_000), (1000, 1000)])
def test_a_density_beyond_print_follows_the_scale(tmp_path, per_centimetre, expected):
    resolution = {"resolution": (per_centimetre,) * 2, "resolutionunit": "centimeter"}
    tifffile.imwrite(tmp_path / "in.tif", noise(8, 8), metadata=None, **resolution)
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--scale 0.5")
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert tiff.pages.first.get_resolution("centimeter") == pytest.approx((expected, expected))
