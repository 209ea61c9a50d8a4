"""A file that lacks samples fails by name. One that is merely odd does not."""

import numpy as np
import tifffile
from PIL import Image

from tests.command.running import files_in, messages, noise, pixels, resample, save, waves


def test_a_file_cut_anywhere_in_its_samples_fails(tmp_path):
    whole = tmp_path / "whole"
    for extension in ("jpg", "png", "webp", "npy"):
        save(whole / f"picture.{extension}", noise(48, 48, 3))
    save(whole / "progressive.jpg", noise(48, 48, 3), progressive=True)
    save(whole / "bits.png", noise(48, 48) > 100)
    tifffile.imwrite(whole / "coded.tif", noise(48, 48, 3), compression="jpeg")
    tifffile.imwrite(whole / "pages.tif", noise(5, 48, 48), compression="zlib", metadata=None)
    tifffile.imwrite(whole / "imagej.tif", noise(50, 48, 48), imagej=True, truncate=True)
    (tmp_path / "in").mkdir()
    for path in whole.iterdir():
        data = path.read_bytes()
        for length in (0, 9, 20, *range(40, len(data) - 30, len(data) // 23)):
            (tmp_path / f"in/{length}-{path.name}").write_bytes(data[:length])
    process = resample(tmp_path / "in", tmp_path / "out", "--size 8", status=1)
    assert sorted(messages(process, "error")) == files_in(tmp_path / "in")
    assert process.stderr.count("\n") == len(files_in(tmp_path / "in")) + 1
    assert not (tmp_path / "out").exists()


def test_damage_inside_a_file_and_unusable_arrays_fail(tmp_path):
    source = tmp_path / "in"
    jpeg = save(source / "gap.jpg", noise(48, 48, 3)).read_bytes()
    (source / "gap.jpg").write_bytes(jpeg[:1000] + jpeg[-2:])
    png = save(source / "flipped.png", noise(48, 48, 3)).read_bytes()
    (source / "flipped.png").write_bytes(png[:1000] + bytes([png[1000] ^ 1]) + png[1001:])
    indexed = save(source / "palette.png", Image.fromarray(waves(8, 8)).quantize(4)).read_bytes()
    entry = indexed.index(b"PLTE") + 4
    (source / "palette.png").write_bytes(indexed[:entry] + bytes([indexed[entry] ^ 128]) + indexed[entry + 1 :])
    tifffile.imwrite(source / "depthless.tif", noise(8, 8, 3))
    with tifffile.TiffFile(source / "depthless.tif") as tiff, (source / "depthless.tif").open("r+b") as file:
        file.seek(tiff.pages[0].tags["BitsPerSample"].offset + 8)
        file.write(b"\xff" * 4)
    save(source / "pickle.npy", np.array([{}, []], object))
    save(source / "complex.npy", np.zeros((8, 8), complex))
    save(source / "empty.npy", np.zeros((0, 8)))
    errors = messages(resample(source, tmp_path / "out", "--size 8", status=1), "error")
    assert "damaged" in errors["gap.jpg"]
    assert "damaged" in errors["flipped.png"]
    assert "PLTE" in errors["palette.png"]
    assert "damaged" in errors["depthless.tif"]
    assert "pickled" in errors["pickle.npy"]
    assert "complex128" in errors["complex.npy"]
    assert "(0, 8)" in errors["empty.npy"]


def test_harmless_quirks_change_nothing(tmp_path):
    source = tmp_path / "in"
    jpeg = save(source / "plain.jpg", waves(67, 83)).read_bytes()
    png = save(source / "lossless.png", pixels(source / "plain.jpg")).read_bytes()
    scan = jpeg.index(b"\xff\xda")
    quirky = {
        "no-end-marker.jpg": jpeg[:-2],
        "trailer.jpg": jpeg + b"a video follows",
        "stray-bytes.jpg": jpeg[:scan] + bytes(3) + jpeg[scan:],
        "padding.jpg": jpeg[:-2] + bytes(40) + jpeg[-2:],
        "future-jfif.jpg": jpeg[:11] + b"\2" + jpeg[12:],
        "no-end-chunk.png": png[:-12],
        "trailing.png": png + b"anything",
    }
    for name, data in quirky.items():
        (source / name).write_bytes(data)
    process = resample(source, tmp_path / "out", "--size 16 --format npy")
    assert list(messages(process, "warning")) == ["padding.jpg"]
    for name in quirky:
        stem, extension = name.split(".")
        twin = {"jpg": "plain", "png": "lossless"}[extension]
        assert (pixels(tmp_path / f"out/{stem}.npy") == pixels(tmp_path / f"out/{twin}.npy")).all()
