"""The rasters that GDAL can write: we read what it reads, and it reads what we write."""

import random

import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine

from tests.command.running import distance, files_in, messages, resample, waves

INTEGERS = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")
FLOATS = ("float32", "float64")
GENERAL_CODINGS = ("NONE", "LZW", "DEFLATE", "ZSTD", "PACKBITS", "LZMA")
BITS = {"uint8": (1, 2, 3, 4, 7), "uint16": (9, 10, 12, 15), "uint32": (17, 20, 24, 31), "float32": (16,)}
PHOTOMETRICS = {1: ("MINISBLACK", "MINISWHITE"), 2: ("MINISBLACK",), 3: ("MINISBLACK", "RGB"), 4: ("MINISBLACK", "RGB")}
GROUND = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 4_000_000)}


def profile_for(coding, choose):
    count, dtype = choose([1, 1, 2, 3, 4, 5]), choose(INTEGERS + FLOATS + ("uint8", "uint16"))
    options = {"interleave": choose(["pixel", "band"])}
    if coding in GENERAL_CODINGS:
        if dtype in BITS and choose([True, False]):
            options["nbits"] = choose(BITS[dtype])
        elif coding in ("LZW", "DEFLATE", "ZSTD"):
            options["predictor"] = choose([1, 2, 3] if dtype in FLOATS else [1, 2])
    elif coding.startswith("LERC"):
        dtype = choose(INTEGERS[:6] + FLOATS)
    elif coding.startswith("CCITT"):
        count, dtype, options["nbits"] = 1, "uint8", 1
    elif coding == "WEBP":
        count, dtype, options = choose([3, 4]), "uint8", {"webp_lossless": choose([True, False])}
    else:
        count, dtype = choose([1, 2, 3, 3, 3, 4]), "uint8"
        options["jpegtablesmode"] = choose([0, 1, 3])
    photometrics = PHOTOMETRICS.get(count, ("MINISBLACK",))
    if (coding, count, options.get("interleave")) == ("JPEG", 3, "pixel"):
        photometrics += ("YCBCR",)
    blocks = choose([{"tiled": True, "blockxsize": 32, "blockysize": 16}, {"blockysize": 16}, {}])
    return (
        options
        | blocks
        | {
            "compress": coding,
            "count": count,
            "dtype": dtype,
            "photometric": choose(photometrics),
            "alpha": "unspecified",
            "endianness": choose(["little", "big"]),
            "bigtiff": choose(["yes", "no"]),
            "sparse_ok": choose([True, False]),
        }
    )


def bands_for(profile):
    """Smooth, over the whole range of the type, and with empty blocks for a sparse file to leave out."""
    shares = np.moveaxis(np.tile(waves(45, 70), 2), 2, 0)[: profile["count"]] / 256
    if profile["dtype"] in FLOATS:
        bands = shares * 2000 - 1000
    else:
        limits = np.iinfo(profile["dtype"])
        bands = limits.min + shares * 2.0 ** profile.get("nbits", limits.bits)
    if profile["photometric"] != "YCBCR":
        bands[:, 16:32] = 0
    return bands.astype(profile["dtype"])


def write(path, bands, **profile):
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *bands.shape[:0:-1], **GROUND, **profile) as raster:
        raster.write(bands)


def read(path):
    with rasterio.open(path) as raster:
        return raster.read()


@pytest.mark.parametrize(
    "coding",
    [*GENERAL_CODINGS, "LERC", "LERC_DEFLATE", "LERC_ZSTD", "WEBP", "JPEG", "CCITTRLE", "CCITTFAX3", "CCITTFAX4"],
)
def test_every_coding_gives_gdals_values(tmp_path, coding):
    choose = random.Random(coding).choice
    profiles = {f"{number}.tif": profile_for(coding, choose) for number in range(40)}
    for name, profile in profiles.items():
        write(tmp_path / "in" / name, bands_for(profile), **profile)
    assert not messages(resample(tmp_path / "in", tmp_path / "out", "--scale 1 --filter nearest"), "warning")
    assert files_in(tmp_path / "out") == sorted(profiles)
    for name, profile in profiles.items():
        expected, actual = read(tmp_path / "in" / name), read(tmp_path / "out" / name)
        assert actual.dtype == expected.dtype, profile
        if profile["photometric"] == "YCBCR":  # versions of libjpeg spread the chroma differently
            assert distance(actual, expected) <= 6, profile
        else:
            assert np.array_equal(actual, expected), profile


@pytest.mark.parametrize("options", [{"photometric": "MINISBLACK"}, {"photometric": "RGB", "interleave": "band"}])
def test_bands_in_a_jpeg_are_not_taken_for_ycbcr(tmp_path, options):
    bands = np.broadcast_to(np.uint8([200, 50, 20])[:, None, None], (3, 32, 32))
    write(tmp_path / "in.tif", bands, count=3, dtype="uint8", compress="JPEG", **options)
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--bin 2")
    assert distance(read(tmp_path / "out.tif"), bands[:, :16, :16]) <= 1


@pytest.mark.parametrize(("dtype", "bits"), [("uint8", 1), ("uint8", 4), ("uint8", 8), ("uint16", 12), ("uint16", 16)])
@pytest.mark.parametrize("extension", ["tif", "npy"])
def test_a_map_that_is_shown_inverted_keeps_its_values(tmp_path, dtype, bits, extension):
    write(tmp_path / "in.tif", np.ones((1, 8, 8), dtype), count=1, dtype=dtype, nbits=bits, photometric="MINISWHITE")
    resample(
        tmp_path / "in.tif",
        output := tmp_path / f"out.{extension}",
        "--bin 2" if bits > 1 else "--scale 0.5 --filter mode",
    )
    assert np.unique(read(output) if extension == "tif" else np.load(output)).tolist() == [1]
