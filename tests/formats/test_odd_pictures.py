"""PNG, GIF, AVIF and BMP files that are odd but whole give what a viewer shows."""

import io
import random
import struct
import zlib

import imagecodecs
import numpy as np
from PIL import Image

from tests.command.running import files_in, messages, noise, pixels, resample, run, waves
from tests.formats.making import bmp, bmp_with_alpha, chunk, encoded, folder_of, with_chunks, with_properties

RED, GREEN, BLUE, WHITE, CLEAR = (255, 0, 0, 255), (0, 255, 0, 255), (0, 0, 255, 255), (255,) * 4, (0,) * 4
END = chunk(b"IEND", b"")


def check(tmp_path, cases, warned=()):
    """Each case is a file's bytes and the samples that it shows."""
    source = folder_of(tmp_path, {name: data for name, (data, _) in cases.items()})
    process = resample(source, tmp_path / "out", "--scale 1 --format npy")
    assert {name for name, text in messages(process, "warning").items() if not text.startswith("not kept")} == {*warned}
    for name, (_, expected) in cases.items():
        result = pixels((tmp_path / "out" / name).with_suffix(".npy"))
        if result.shape[-1] == 4:  # Colour under no alpha does not show.
            result = result * (result[..., 3:] > 0)
        assert np.array_equal(result, expected), name


def png_header(width, height, color_type):
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBB3x", width, height, 8, color_type))


def coded(samples, trailing=b""):
    return zlib.compress(b"".join(b"\0" + row.tobytes() for row in samples) + trailing)


def frame_control(number, width, height, left=0, disposal=0):
    return chunk(b"fcTL", struct.pack(">5I2H2B", number, width, height, left, 0, 1, 10, disposal, 0))


def test_odd_pngs(tmp_path):
    rgb, colors = np.tile(noise(4, 200, 3), (4, 1, 1)), noise(300, 3)
    start, stream, indices = png_header(200, 16, 2), coded(rgb), rgb[..., 0]
    body, note = chunk(b"IDAT", stream), chunk(b"tEXt", b"Title\0A title")
    indexed, indexed_body = png_header(200, 16, 3), chunk(b"IDAT", coded(indices)) + END
    palette, animates = chunk(b"PLTE", colors[:256].tobytes()), chunk(b"acTL", struct.pack(">II", 2, 0))
    first, later = frame_control(0, 200, 16) + body, chunk(b"fdAT", (2).to_bytes(4) + coded(~rgb[:, :100]))
    same = {
        "small-window": start + chunk(b"IDAT", b"\x08\x1d" + stream[2:]) + END,
        "split-window": start + b"".join(chunk(b"IDAT", part) for part in (b"", b"\x08", b"\x1d" + stream[2:])) + END,
        "extra-rows": start + chunk(b"IDAT", coded(rgb, bytes(999))) + END,
        "extra-data": start + chunk(b"IDAT", stream + b"more") + chunk(b"IDAT", b"and more") + END,
        "interrupted": start + chunk(b"IDAT", stream[:99]) + note + chunk(b"IDAT", stream[99:]) + END,
        "no-crc": start + body[:-4],
        "junk-for-an-end": start + body + bytes(40),
        "bad-crc": start + note[:-1] + b"?" + body + END,
        "late-key": start + body + chunk(b"tRNS", bytes(6)) + END,
        "long-key": start + chunk(b"tRNS", bytes(8)) + body + END,
        "late-animation": start + body + animates + END,
        "no-frames": start + animates + body + END,
        "frame-outside": start + animates + first + frame_control(1, 100, 16, 101) + later + END,
    }
    cases = {f"{name}.png": (data, rgb) for name, data in same.items()}
    cases["long-palette.png"] = indexed + chunk(b"PLTE", colors.tobytes()) + indexed_body, colors[indices]
    cases["two-palettes.png"] = indexed + palette + chunk(b"PLTE", bytes(768)) + indexed_body, colors[indices]
    opaque = np.insert(colors[indices], 3, 255, axis=2)
    cases["long-alpha.png"] = indexed + palette + chunk(b"tRNS", b"\xff" * 300) + indexed_body, opaque
    shown = np.insert(np.stack([rgb, ~rgb]), 3, 255, axis=3)
    shown[1, :, 100:] = 0
    cleared = frame_control(0, 200, 16, disposal=1) + body + frame_control(1, 100, 16) + later
    cases["gap.png"] = start + animates + cleared + END, shown
    check(tmp_path, cases, warned=["bad-crc.png", "frame-outside.png"])


def gif(*blocks):
    """Three pixels in a row, whose palette is red, green, blue and white."""
    palette = bytes(level for color in (RED, GREEN, BLUE, WHITE) for level in color[:3])
    return b"GIF89a" + struct.pack("<HHBBx", 3, 1, 0x81, 3) + palette + b"".join(blocks) + b";"


def frame(indices, left=0, disposal=1):
    """Each index follows a clear code, so that all the codes have three bits."""
    codes = [code for index in indices for code in (4, index)] + [5]
    data = sum(code << 3 * place for place, code in enumerate(codes)).to_bytes(len(codes) * 3 // 8 + 1, "little")
    control = struct.pack("<3sBH2x", b"!\xf9\4", disposal << 2, 10)
    return control + struct.pack("<c4HxBB", b",", left, 0, len(indices), 1, 2, len(data)) + data + b"\0"


def test_odd_gifs(tmp_path):
    def shown(*rows):
        frames = np.uint8(rows)[:, None]
        frames = frames if (frames[..., 3] == 0).any() else frames[..., :3]
        return frames if len(rows) > 1 else frames[0]

    reds, red = frame([0, 0, 0]), [RED] * 3
    restored = shown(red, [GREEN, RED, RED], [RED, RED, BLUE])
    cases = {
        "disposal-4.gif": (gif(reds, frame([1], disposal=4), frame([2], 2)), restored),
        "disposal-5.gif": (gif(frame([0, 0, 0], disposal=5), frame([2], 2)), shown(red, [RED, RED, BLUE])),
        "cleared.gif": (gif(frame([0, 0, 0], disposal=2), frame([2], 2)), shown(red, [WHITE, WHITE, BLUE])),
        "uncovered.gif": (gif(frame([1], 1)), shown([CLEAR, GREEN, CLEAR])),
        "first-undone.gif": (gif(frame([0, 0, 0], disposal=3), frame([1])), shown(red, [GREEN, CLEAR, CLEAR])),
        "first-too-large.gif": (gif(frame([0, 0, 0, 1, 2])), shown([*red, GREEN, BLUE])),
        "later-too-large.gif": (gif(reds, frame([1, 2], 2), frame([2], 9)), shown(red, *[[RED, RED, GREEN]] * 2)),
        "empty-frame.gif": (gif(reds, frame([])), shown(red, red)),
        "stray-bytes.gif": (gif(reds, b"stray", frame([1])), shown(red, [GREEN, RED, RED])),
        "no-end.gif": (gif(reds, b"!\xfe\2hi\0")[:-1], shown(red)),
    }
    check(tmp_path, cases, warned=["stray-bytes.gif", "no-end.gif"])


def test_an_avif_is_cropped_then_turned_then_mirrored(tmp_path):
    cases = {}
    for bits, samples in ((8, noise(64, 64, 3)), (10, noise(64, 64, 3, dtype=np.uint16) >> 6)):
        avif = bytes(imagecodecs.avif_encode(samples, 100, bitspersample=bits))
        look = samples if bits == 8 else np.round(samples * (65535 / 1023))
        middle, aside, outside = (
            (b"clap", struct.pack(">4I4i", width, 1, height, 1, right, 2, down, 2))
            for width, height, right, down in ((32, 32, 0, 0), (20, 10, -12, 8), (32, 32, 40, 0))
        )
        turned = np.rot90(look[31:41, 16:36])
        cases |= {
            f"middle-{bits}.avif": (with_properties(avif, middle), look[16:48, 16:48]),
            f"turned-{bits}.avif": (with_properties(avif, aside, (b"irot", b"\1")), turned),
            f"mirrored-{bits}.avif": (
                with_properties(avif, aside, (b"irot", b"\1"), (b"imir", b"\1")),
                turned[:, ::-1],
            ),
            f"outside-{bits}.avif": (with_properties(avif, outside), look),
        }
    check(tmp_path, cases)


def test_damaged_exif_does_not_fail_an_avif(tmp_path):
    exif = Image.Exif()
    exif[271] = "A maker"
    avif = encoded(waves(16, 16), "AVIF", exif=exif)
    damaged = avif.replace(b"MM\0*", b"????").replace(b"II*\0", b"????")
    check(tmp_path, {"a.avif": (damaged, Image.open(io.BytesIO(avif)))}, warned=["a.avif"])


def test_odd_bmps(tmp_path):
    nibbles, tens = struct.pack("<4I", 0xF00, 0xF0, 0xF, 0xF000), struct.pack("<3I", 1023 << 20, 1023 << 10, 1023)
    bgra, palette = struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000), bytes([0, 0, 255, 0, 0, 255, 0, 0])
    red, green = RED[:3], GREEN[:3]
    cases = {
        "nibbles.bmp": (bmp((1, 1), 16, 3, b"\x23\x41\0\0", nibbles, 108), [[[17, 34, 51, 68]]]),
        "alpha-fields.bmp": (bmp((1, 1), 32, 6, b"\1\2\3\4", bgra), [[[3, 2, 1, 4]]]),
        "unused-alpha.bmp": (bmp((1, 1), 32, 3, b"\1\2\3\0", bgra, 124), [[[3, 2, 1, 255]]]),
        "plain-alpha.bmp": (bmp((1, 1), 32, 0, b"\1\2\3\4", bgra, 124), [[[3, 2, 1, 4]]]),
        "padding.bmp": (bmp((1, 1), 32, 0, b"\1\2\3\4"), [[[3, 2, 1]]]),
        "ten-bits.bmp": (bmp((1, 1), 32, 3, struct.pack("<I", 1023 << 20 | 341), tens), [[[65535, 0, 21845]]]),
        "top-down-unpadded.bmp": (bmp((1, -2), 24, 0, b"\1\2\3\0\4\5\6"), [[[3, 2, 1]], [[6, 5, 4]]]),
        "short-palette.bmp": (bmp((2, 1), 4, 0, b"\x10\0\0\0", palette), [[green, red]]),
        "early-end.bmp": (bmp((2, 2), 8, 1, b"\1\1\0\1", palette, colors=2), [[red, red], [green, red]]),
    }
    check(tmp_path, cases)


def test_a_variant_that_cannot_be_read_is_named(tmp_path, shared):
    png = encoded(waves(8, 8), "PNG")
    heic = (shared / "data/more/arrow.heic").read_bytes()
    variants = {
        "CgBI.png": png[:8] + chunk(b"CgBI", b"\x50\0\x20\2") + png[8:],
        "ABCD.png": with_chunks(png, chunk(b"ABCD", b"")),
        "1,000,000.png": png_header(1_000_001, 1, 0) + chunk(b"IDAT", zlib.compress(bytes(1_000_002))) + END,
        "embedded PNG.bmp": bmp((8, 8), 0, 5, png),
        "64 bits.bmp": bmp((1, 1), 64, 0, bytes(8)),
        "HEVC.avif": heic[:24].replace(b"heic", b"mif1") + heic[24:],
    }
    errors = messages(resample(folder_of(tmp_path, variants), tmp_path / "out", "--size 4", status=1), "error")
    for name in variants:
        assert name.split(".")[0] in errors[name]
        assert "damaged" not in errors[name]


def specimens():
    rgb, exif = waves(24, 32), Image.Exif()
    exif.update({274: 6, 271: "A maker"})
    rgba, deep = np.dstack([rgb, noise(24, 32)]), rgb.astype(np.uint16) * 4
    frames = {"save_all": True, "append_images": [Image.fromarray(~rgba)], "duration": 50}
    return {
        "plain.jpg": encoded(rgb, "JPEG", exif=exif, optimize=True),
        "progressive.jpg": encoded(rgb, "JPEG", progressive=True),
        "lossless.jpg": imagecodecs.jpeg8_encode(rgb[:8], lossless=True),
        "deep.jpg": imagecodecs.jpeg8_encode(deep, 90, bitspersample=12),
        "palette.png": encoded(Image.fromarray(rgb).quantize(9), "PNG", transparency=1),
        "frames.png": encoded(rgba, "PNG", **frames),
        "frames.gif": encoded(rgba, "GIF", **frames),
        "lossy.webp": encoded(rgba, "WEBP", exif=exif),
        "lossless.webp": encoded(rgb, "WEBP", lossless=True),
        "frames.webp": encoded(rgba, "WEBP", **frames),
        "still.avif": encoded(rgba, "AVIF", exif=exif),
        "gray.avif": encoded(rgb[..., 0], "AVIF"),
        "frames.avif": encoded(rgba, "AVIF", **frames),
        "deep.avif": imagecodecs.avif_encode(deep, 50, bitspersample=10),
        "alpha.bmp": bmp_with_alpha(rgba[:4, :4]),
        "runs.bmp": bmp((4, 2), 8, 1, b"\4\1\0\0\0\4\1\0\1\0\0\1", noise(8).tobytes(), colors=2),
    }


def mutants(count, seed):
    choose = random.Random(seed)
    for name, data in specimens().items():
        for number in range(count):
            changed = bytearray(data)
            for _ in range(choose.randint(1, 3)):
                position = choose.randrange(min(len(data), choose.choice([64, 400, len(data)])))
                changed[position] = choose.choice([0, 1, 255, choose.randrange(256), changed[position] ^ 2])
            yield f"{number}-{name.replace('.', '-')}.{name.split('.')[1]}", bytes(changed)


def test_changed_bytes_give_a_result_or_a_message_of_our_own(tmp_path):
    source = folder_of(tmp_path, dict(mutants(25, seed=1)))
    process = run("resample", source, "-o", tmp_path / "out", "--size", 3, "--max-pixels", 100_000, status=1)
    assert all(line.startswith(("error: ", "warning: ")) for line in process.stderr.splitlines()[:-1])
    results = [name for name in files_in(tmp_path / "out") if not name.startswith(".")]
    assert sorted([*messages(process, "error"), *results]) == files_in(source)
