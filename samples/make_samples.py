"""Make the sample pictures and the sample model from a fixed seed: `python samples/make_samples.py`."""

from pathlib import Path

import gguf
import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageCms

SEED = 7
FOLDER = Path(__file__).parent / "pictures"


def grid(height, width):
    """The y and x of each pixel's centre. y runs from 0 to 1, and x is in the same unit."""
    return (np.mgrid[:height, :width] + 0.5) / height


def gradient(position, *colors):
    """Colours spread evenly from position 0 to 1."""
    stops = np.linspace(0, 1, len(colors))
    return np.stack([np.interp(position, stops, channel) for channel in zip(*colors, strict=True)], axis=-1)


def over(below, above, opacity):
    opacity = np.clip(opacity, 0, 1)[..., None]
    return below * (1 - opacity) + np.asarray(above) * opacity


def ridge(random, width, octaves=9):
    """A mountain skyline about zero."""
    across = np.linspace(0, 1, width)
    knots = (random.uniform(-1, 1, 3 * 2**octave + 1) * 0.53**octave for octave in range(octaves))
    return sum(np.interp(across, np.linspace(0, 1, len(heights)), heights) for heights in knots)


def mountains(random, height, width, sky, haze, rock):
    y, x = grid(height, width)
    picture = gradient(y / 0.62, *sky)
    to_sun = np.hypot(y - 0.36, x - 0.64 * width / height)
    picture = over(picture, (255, 226, 170), 0.7 * np.exp(-7 * to_sun))
    picture = over(picture, (255, 248, 226), (0.05 - to_sun) * height)
    for nearness in np.linspace(0.15, 1, 6):
        depth = y - (0.40 + 0.45 * nearness + (0.04 + 0.04 * nearness) * ridge(random, width))
        slope = over(gradient(np.full_like(y, nearness), haze, rock), haze, 2.2 * depth * (1.05 - nearness))
        picture = over(picture, slope, depth * height)
    return (picture + random.normal(0, 0.7, picture.shape)).clip(0, 255).astype(np.uint8)


def flower(side):
    """Petals on transparent green, which shows as a fringe unless alpha is premultiplied."""
    y, x = grid(side, side) - 0.5
    radius, angle = np.hypot(y, x), np.arctan2(y, x)
    color, alpha = np.broadcast_to([0.0, 255, 0], (side, side, 3)), np.zeros((side, side))
    for layer, reach in enumerate((0.48, 0.37, 0.26, 0.15)):
        outline = reach * (0.7 + 0.3 * np.abs(np.cos(6 * angle + layer * np.pi / 2)))
        petals = gradient(radius / outline, (120, 20, 90), (200, 40, 100 - 15 * layer), (255, 140 + 30 * layer, 130))
        coverage = np.clip((outline - radius) * side, 0, 1)
        color = over(color, petals, np.where(alpha > 0, coverage, coverage > 0))
        alpha = np.maximum(alpha, coverage)
    return np.dstack([color, 255 * alpha]).round().astype(np.uint8)


def julia_set(height, width, steps=160):
    y, x = grid(height, width)
    z = 2.1 * ((x - width / height / 2) + 1j * (y - 0.5))
    glow = np.zeros(z.shape)
    for _ in range(steps):
        z = np.where(np.abs(z) < 50, z * z + (-0.79 + 0.15j), z)
        glow += np.exp(-np.abs(z))
    shades = gradient(np.sqrt(glow / glow.max()), (4, 6, 30), (20, 70, 150), (90, 210, 220), (255, 250, 220))
    return (257 * shades).round().astype(np.uint16)


def zone_plate(side):
    """Rings that grow finer outwards. A good filter fades them to grey, and a bad one shows false rings."""
    y, x = grid(side, side) - 0.5
    return (127.5 + 127.5 * np.cos(np.pi * side * (y * y + x * x))).round().astype(np.uint8)


def cells(random, shape, count):
    """A volume of glowing spheres, from 0 to 1."""
    position = np.moveaxis(np.indices(shape), 0, -1)
    volume = np.zeros(shape)
    for centre in random.uniform(0, shape, (count, len(shape))):
        distance = np.linalg.norm((position - centre) * (3, 1, 1), axis=-1) / random.uniform(7, 14)
        volume = np.maximum(volume, random.uniform(0.5, 1) * np.exp(-(distance**4)))
    return volume


def srgb_profile():
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    profile[24:36] = np.array([2025, 1, 1, 0, 0, 0], ">u2").tobytes()  # a fixed date, so that each run is the same
    return bytes(profile)


def write_model(path, random):
    """One layer of a tiny llama, with random weights of several types."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name("tiletool sample")
    for name, shape, kind in [
        ("token_embd", (32, 64), "F16"),
        ("blk.0.attn_q", (64, 64), "Q8_0"),
        ("blk.0.ffn_gate", (192, 64), "MXFP4"),
        ("blk.0.ffn_up", (192, 64), "Q5_1"),
        ("blk.0.ffn_down", (64, 192), "Q4_0"),
    ]:
        weights = 0.02 * random.normal(size=shape) * random.lognormal(sigma=0.4, size=(shape[0], 1))
        stored_type = gguf.GGMLQuantizationType[kind]
        writer.add_tensor(f"{name}.weight", gguf.quantize(weights, stored_type), raw_dtype=stored_type)
    writer.add_tensor("output_norm.weight", random.normal(1, 0.05, 64).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main():
    random = np.random.default_rng(SEED)
    (FOLDER / "science").mkdir(parents=True, exist_ok=True)

    dusk = ((38, 42, 98), (150, 82, 130), (250, 150, 110), (255, 206, 140))
    picture = mountains(random, 1600, 2400, dusk, haze=(226, 140, 130), rock=(30, 22, 56))
    Image.fromarray(picture).save(FOLDER / "dusk.jpg", quality=88, icc_profile=srgb_profile())

    # Stored on its side, as a camera held upright would store it.
    morning = ((70, 130, 200), (150, 196, 230), (250, 236, 210))
    picture = mountains(random, 1500, 1000, morning, haze=(176, 204, 220), rock=(14, 52, 60))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(picture)).save(FOLDER / "sideways.jpg", quality=88, exif=exif, icc_profile=srgb_profile())

    night = ((6, 10, 34), (20, 44, 90), (60, 120, 140))
    picture = mountains(random, 900, 1600, night, haze=(56, 100, 128), rock=(4, 8, 20))
    Image.fromarray(picture).save(FOLDER / "night.webp", quality=90)

    Image.fromarray(flower(640)).save(FOLDER / "flower-alpha.png", optimize=True)
    Image.fromarray(zone_plate(512)).save(FOLDER / "zone-plate.png", optimize=True)
    (FOLDER / "julia-16bit.png").write_bytes(imagecodecs.png_encode(julia_set(288, 448), level=9))

    stack = (4095 * cells(random, (8, 320, 320), count=70)).astype(np.uint16)
    calibration = {"resolution": (2, 2), "metadata": {"axes": "ZYX", "spacing": 1.5, "unit": "um"}}
    tifffile.imwrite(FOLDER / "science/cells.tif", stack, imagej=True, compression="zlib", **calibration)
    y, x = grid(160, 320)
    waves = sum(np.cos(70 * np.hypot(y - 0.5, x - source)) for source in (0.8, 1.2))
    np.save(FOLDER / "science/waves.npy", waves.astype(np.float32))

    write_model(FOLDER.parent / "model.gguf", np.random.default_rng(SEED))


if __name__ == "__main__":
    main()
