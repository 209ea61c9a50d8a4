"""`--linear`, `--alpha`, `--color` and `--strip`, through the command."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

from tests import reference
from tests.command.running import distance, messages, noise, opened, pixels, resample, save, waves

CHECKERBOARD = (np.indices((8, 8)).sum(axis=0) % 2 * 255).astype(np.uint8)
LUMA = np.array([0.299, 0.587, 0.114])


def test_linear_light_applies_to_srgb_and_warns_of_the_rest(tmp_path):
    save(tmp_path / "in/board.png", CHECKERBOARD)
    save(tmp_path / "in/bits.png", CHECKERBOARD > 0)
    save(tmp_path / "in/photo.jpg", noise(64, 64, 3))
    save(tmp_path / "in/signed.npy", CHECKERBOARD.astype(np.int16))
    save(tmp_path / "in/inks.tif", Image.fromarray(CHECKERBOARD).convert("CMYK"))
    process = resample(tmp_path / "in", tmp_path / "out", "--size 1 --filter area --linear --format tif")
    results = {path.stem: tifffile.imread(path) for path in (tmp_path / "out").iterdir()}
    assert [results[name].max() for name in ("board", "bits", "signed", "inks")] == [188, 188, 128, 128]
    assert messages(process, "warning").keys() == {"signed.npy", "inks.tif"}
    resample(tmp_path / "in/board.png", tmp_path / "coded.png", "--size 1 --filter area")
    assert pixels(tmp_path / "coded.png").item() == 128
    resample(tmp_path / "in/photo.jpg", tmp_path / "photo.npy", "--size 4 --linear")  # which is decoded at full size
    expected = reference.in_linear_light(pixels(tmp_path / "in/photo.jpg"), (4, 4, 3), 255)
    assert distance(pixels(tmp_path / "photo.npy"), expected) <= 0.51


@pytest.mark.parametrize(("alpha", "expected"), [("yes", [200, 200, 200, 100]), ("no", [150, 150, 150, 100])])
def test_alpha_overrules_the_file(tmp_path, alpha, expected):
    bands = np.uint8([[[100, 100, 100, 0], [200, 200, 200, 200]]])
    save(tmp_path / "in/marked.png", bands)
    save(tmp_path / "in/bare.npy", bands)
    save(tmp_path / "in/opaque.png", bands[..., :3].copy())
    tifffile.imwrite(tmp_path / "in/band.tif", bands, photometric="rgb", extrasamples=["unspecified"])
    assert (
        "warning" not in resample(tmp_path / "in", tmp_path / "out", f"--size 1 --filter area --alpha {alpha}").stderr
    )
    for name in ("marked.png", "bare.npy"):
        assert pixels(tmp_path / "out" / name).ravel().tolist() == expected
    assert pixels(tmp_path / "out/opaque.png").ravel().tolist() == [150] * 3
    with tifffile.TiffFile(tmp_path / "out/band.tif") as tiff:
        assert tiff.asarray().ravel().tolist() == expected
        assert tiff.pages[0].extrasamples == ({"yes": 2, "no": 0}[alpha],)


def through_profile(path):
    picture = opened(path)
    profile = ImageCms.getOpenProfile(io.BytesIO(picture.info["icc_profile"]))
    return np.asarray(ImageCms.profileToProfile(picture, profile, ImageCms.createProfile("sRGB"), outputMode="RGB"))


@pytest.mark.parametrize("color", ["rgb", "gray"])
def test_color_makes_a_mixed_folder_alike(tmp_path, color):
    source, rgb, opacity = tmp_path / "in", waves(12, 16), noise(12, 16, 1)
    gray, share, adobe = rgb[..., :1], opacity / 255, imagecodecs.cms_profile("adobergb")
    palette = Image.fromarray(rgb).quantize(9)
    looks = {
        save(source / "rgb.png", rgb): rgb,
        save(source / "gray.png", gray[..., 0]): gray,
        save(source / "bits.png", gray[..., 0] > 128): (gray > 128) * 255,
        save(source / "palette.gif", palette): np.asarray(palette.convert("RGB")),
        save(source / "faded.png", np.dstack([rgb, opacity])): rgb * share + 255 * (1 - share),
        save(source / "faded-gray.png", np.dstack([gray, opacity])): gray * share + 255 * (1 - share),
        save(source / "bands.npy", np.dstack([rgb, opacity])): rgb,
        save(source / "inks.tif", Image.fromarray(rgb).convert("CMYK")): rgb,
        save(source / "junk.png", rgb, icc_profile=b"no profile"): rgb,
        (wide := save(source / "wide.png", rgb, icc_profile=adobe)): through_profile(wide),
    }
    linear = save(source / "linear.png", gray[..., 0], icc_profile=imagecodecs.cms_profile("gray", gamma=1.0))
    looks[linear] = through_profile(linear)
    assert distance(looks[wide], rgb) > 20
    process = resample(source, tmp_path / "out", f"--scale 0.5 --filter area --color {color} --format npy")
    assert list(messages(process, "warning")) == ["junk.png"]
    for path, look in looks.items():
        expected = reference.resample(np.broadcast_to(look, rgb.shape), (6, 8, 3), "area")
        # Grey is rounded when it is made, and again when it has been filtered.
        expected, tolerance = (expected, 0.51) if color == "rgb" else (expected @ LUMA, 1.01)
        assert distance(pixels(tmp_path / f"out/{path.stem}.npy"), expected) <= tolerance, path.name


def test_a_profile_is_applied_at_depth_under_premultiplied_alpha_and_then_dropped(tmp_path):
    curve = imagecodecs.cms_profile("gray", gamma=1.0)
    samples = np.uint16([[[20000, 65535], [8000, 32768]]])
    options = {"photometric": "minisblack", "extrasamples": ["assocalpha"], "iccprofile": curve}
    tifffile.imwrite(tmp_path / "in.tif", samples, **options)
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--scale 1 --color rgb --background black")
    expected = reference.from_linear(samples[..., :1] / samples[..., 1:]) * samples[..., 1:]
    with tifffile.TiffFile(tmp_path / "out.tif") as result:
        assert result.pages[0].iccprofile is None
        assert distance(result.asarray(), expected.repeat(3, axis=2)) < 8


def test_strip_drops_exif_and_xmp_after_orienting_and_keeps_the_rest(tmp_path):
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif.update({274: 6, 271: "a secret"})
    text.add_itxt("XML:com.adobe.xmp", "<x:xmpmeta>a secret</x:xmpmeta>")
    text.add_text("Raw profile type exif", "a secret")
    options = {
        "exif": exif.tobytes(),
        "xmp": b"<x:xmpmeta>a secret</x:xmpmeta>",
        "icc_profile": b"a profile",
        "pnginfo": text,
    }
    for extension in ("jpg", "png", "webp", "avif", "tif"):
        assert b"a secret" in save(tmp_path / f"in/a.{extension}", waves(8, 16), **options).read_bytes()
    assert "warning" not in resample(tmp_path / "in", tmp_path / "out", "--scale 1 --strip").stderr
    for path in (tmp_path / "in").iterdir():
        result = tmp_path / "out" / path.name
        assert b"a secret" not in result.read_bytes()
        assert (opened(result).size, opened(result).info["icc_profile"]) == ((8, 16), b"a profile")
