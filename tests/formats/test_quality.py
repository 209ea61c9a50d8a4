"""Each lossy format's default, and inputs that stay lossless."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageSequence

from tests.command.running import contents, messages, noise, opened, pixels, resample, save, waves
from tests.formats.making import encoded, folder_of, with_properties
from tiletool.formats.pictures.avif_editing import completed
from tiletool.tensor.description import Metadata


@pytest.mark.parametrize(("extension", "quality"), [("jpg", 90), ("webp", 95), ("avif", 85)])
def test_each_format_has_its_own_default(tmp_path, extension, quality):
    source, results = save(tmp_path / "in.png", noise(32, 32, 3)), []
    for number, option in enumerate(["", f"--quality {quality}", f"--quality {quality - 5}"]):
        resample(source, output := tmp_path / f"{number}.{extension}", f"--scale 1 {option}")
        results.append(output.read_bytes())
    assert results[0] == results[1] != results[2]
    if extension == "avif":  # whose flags say whether chroma is subsampled
        assert [data[data.index(b"av1C") + 6] & 0xC for data in results] == [0, 0, 0xC]


def test_a_lossless_input_stays_lossless_unless_a_quality_is_given(tmp_path):
    pictures = {f"{channels}.avif": noise(70, 200, channels).squeeze() for channels in (1, 2, 3, 4)}
    pictures |= {"deep.avif": noise(24, 32, 3, dtype=np.uint16) >> 6, "rgb.jpg": noise(24, 32, 3)}
    files = {
        name: imagecodecs.avif_encode(samples, 100, bitspersample=10 if name == "deep.avif" else 8)
        if name.endswith("avif")
        else imagecodecs.jpeg8_encode(samples, lossless=True)
        for name, samples in pictures.items()
    }
    source = folder_of(tmp_path, files | {"lossy.avif": encoded(noise(70, 200), "AVIF", quality=95)})
    assert not messages(resample(source, tmp_path / "same", "--scale 1"), "warning")
    resample(source, tmp_path / "lossy", "--scale 1 --quality 50")
    for name, samples in pictures.items():
        decode = imagecodecs.avif_decode if name.endswith("avif") else imagecodecs.jpeg8_decode
        assert np.array_equal(decode(contents(tmp_path / "same")[name]), samples), name
        assert not np.array_equal(decode(contents(tmp_path / "lossy")[name]), samples), name
    assert not np.array_equal(pixels(tmp_path / "same/lossy.avif"), pixels(source / "lossy.avif"))


def test_a_lossless_avif_keeps_an_orientation_that_is_not_applied(tmp_path):
    avif = bytes(imagecodecs.avif_encode(waves(8, 16), 100))
    files = {
        f"{turns}-{len(mirror)}.avif": with_properties(avif, (b"irot", bytes([turns])), *mirror)
        for turns in range(4)
        for mirror in ([], [(b"imir", b"\0")])
    }
    resample(source := folder_of(tmp_path, files), tmp_path / "out", "--scale 1 --no-orient")
    before, after = (
        [opened(folder / name).getexif().get(274, 1) for name in files] for folder in (source, tmp_path / "out")
    )
    assert sorted(before) == list(range(1, 9))
    assert after == before


@pytest.mark.parametrize("bits", [8, 12])
def test_a_deep_or_lossless_avif_keeps_its_metadata(tmp_path, bits):
    exif, icc, xmp = Image.Exif(), imagecodecs.cms_profile("adobergb"), b"<x:xmpmeta/>"
    exif[315] = "An author"
    samples = noise(8, 16, 4) if bits == 8 else noise(8, 16, 4, dtype=np.uint16) >> 4
    bare = bytes(imagecodecs.avif_encode(samples | 1, 100, bitspersample=bits))
    avif = completed(bare, Metadata(icc, exif.tobytes()[6:], xmp), b"", [], 0)
    assert not messages(resample(folder_of(tmp_path, {"a.avif": avif}), tmp_path / "out", "--scale 1"), "warning")
    result = opened(tmp_path / "out/a.avif")
    assert (result.info["icc_profile"], result.info["xmp"], result.getexif()[315]) == (icc, xmp, "An author")
    assert np.array_equal(imagecodecs.avif_decode(contents(tmp_path / "out")["a.avif"]), samples | 1)


@pytest.mark.parametrize(("bits", "channels"), [(8, 1), (8, 3), (8, 4), (10, 3)])
def test_a_lossless_animated_avif_stays_lossless(tmp_path, bits, channels):
    frames = noise(3, 8, 8, channels) if bits == 8 else noise(3, 8, 8, channels, dtype=np.uint16) >> 6
    source = folder_of(tmp_path, {"a.avif": imagecodecs.avif_encode(frames, 100, bitspersample=bits)})
    for name, options in (("copy", ""), ("labels", "--filter mode")):
        assert not messages(resample(source, tmp_path / name, f"--scale 1 {options}"), "warning")
        assert np.array_equal(imagecodecs.avif_decode(contents(tmp_path / name)["a.avif"]), frames.squeeze())
        with Image.open(tmp_path / name / "a.avif") as result:
            assert [frame.load() and frame.info["duration"] for frame in ImageSequence.Iterator(result)] == [1000] * 3


@pytest.mark.parametrize("options", ["", "--quality 80"])
def test_an_animated_avif_keeps_its_metadata_and_timing(tmp_path, options):
    exif, icc, xmp = Image.Exif(), imagecodecs.cms_profile("adobergb"), b"<x:xmpmeta/>"
    exif[315], exif[274] = "An author", 5
    bare = bytes(imagecodecs.avif_encode(frames := noise(3, 8, 16, 4) | 1, 100))
    avif = completed(bare, Metadata(icc, exif.tobytes()[6:], xmp), b"", [30, 30, 70], 2)
    source = folder_of(tmp_path, {"a.avif": avif})
    assert not messages(resample(source, tmp_path / "out", f"--scale 1 --no-orient {options}"), "warning")
    with Image.open(tmp_path / "out/a.avif") as result:
        assert (result.info["icc_profile"], result.info["xmp"], dict(result.getexif())) == (icc, xmp, dict(exif))
        assert [frame.load() and frame.info["duration"] for frame in ImageSequence.Iterator(result)] == [30, 30, 70]
    assert np.array_equal(imagecodecs.avif_decode(contents(tmp_path / "out")["a.avif"]), frames) == (not options)
