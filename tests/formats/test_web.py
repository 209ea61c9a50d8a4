"""The encoders' options, and animations that store only what changes, as Pillow and libvips read them."""

import numpy as np
import pytest
import pyvips
from PIL import Image, ImageSequence

from tests import reference
from tests.command.running import distance, files_in, noise, opened, pixels, resample, save, waves


def frames_in(path):
    """RGBA, with no colour under what is wholly clear."""
    if path.suffix == ".png":
        with Image.open(path) as file:
            frames = np.array([np.asarray(frame.convert("RGBA")) for frame in ImageSequence.Iterator(file)])
    else:
        film = pyvips.Image.new_from_buffer(path.read_bytes(), "", n=-1)
        frames = (film if film.hasalpha() else film.addalpha()).numpy().reshape(film.get_n_pages(), -1, film.width, 4)
    return frames * (frames[..., 3:] > 0)


def blurred(picture):
    return np.lib.stride_tricks.sliding_window_view(picture.astype(float), (7, 7), (0, 1)).mean((-1, -2))


@pytest.mark.parametrize("extension", ["webp", "avif", "png"])
def test_lossless_keeps_a_photos_samples(tmp_path, extension):
    source = save(tmp_path / "a.jpg", waves(40, 60))
    resample(source, tmp_path / f"out.{extension}", "--lossless")
    np.testing.assert_array_equal(pixels(tmp_path / f"out.{extension}"), pixels(source))


@pytest.mark.parametrize(
    ("extension", "mode"), [("jpg", "RGB"), ("jpg", "L"), ("jpg", "CMYK"), ("png", "RGB"), ("png", "1"), ("gif", "P")]
)
@pytest.mark.parametrize("size", [(1, 1), (3, 5), (37, 53)])
def test_progressive_changes_the_order_and_no_pixel(tmp_path, extension, mode, size):
    source = save(tmp_path / f"a.{extension}", Image.fromarray(waves(*size)).convert(mode))
    plain = save(tmp_path / f"plain.{extension}", opened(source), quality=90, subsampling=0, interlace=False)
    resample(source, out := tmp_path / f"out.{extension}", "--progressive")
    assert opened(out).convert("RGBA").tobytes() == opened(plain).convert("RGBA").tobytes()
    assert ["interlaced" in pyvips.Image.new_from_file(str(each)).get_fields() for each in (out, plain)] == [
        True,
        False,
    ]


@pytest.mark.parametrize("extension", ["webp", "avif", "png"])
def test_more_effort_gives_a_smaller_file(tmp_path, extension):
    source, sizes = save(tmp_path / "a.png", waves(96, 128)), []
    for effort in (0, 9):
        resample(source, out := tmp_path / f"{effort}.{extension}", f"--effort {effort}")
        assert distance(pixels(out), waves(96, 128)) < 16
        sizes.append(out.stat().st_size)
    assert sizes[1] < sizes[0]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--format jpg --lossless", 2, "JPEG has no --lossless"),
        ("--lossless", 1, "a.jpg: JPEG has no --lossless"),
        ("--format jpg,webp --progressive", 2, "WebP has no --progressive"),
        ("--format gif --effort 0", 2, "GIF has no --effort"),
        ("--format webp --effort 10", 2, "--effort"),
        ("--format webp --lossless --quality 80", 2, "Give only one"),
        ("--color rgba", 1, "JPEG has no alpha"),
    ],
)
def test_an_option_that_the_format_lacks_is_refused(tmp_path, options, status, message):
    assert message in resample(save(tmp_path / "a.jpg", waves(8, 8)), tmp_path / "out", options, status=status).stderr
    assert files_in(tmp_path) == ["a.jpg"]


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_rgba_keeps_alpha_or_is_opaque(tmp_path, mode):
    picture = (
        Image.fromarray(noise(9, 11, 4)).convert(mode) if "A" in mode else Image.fromarray(waves(9, 11)).convert(mode)
    )
    resample(save(tmp_path / "a.png", picture), tmp_path / "out.png", "--color rgba")
    np.testing.assert_array_equal(pixels(tmp_path / "out.png"), np.asarray(picture.convert("RGBA")), strict=True)


@pytest.mark.parametrize("extension", ["gif", "png", "webp"])
@pytest.mark.parametrize("has_alpha", [False, True])
def test_an_animation_stores_only_what_changes(tmp_path, extension, has_alpha):
    """A square moves, stays, and leaves a hole behind if there is alpha."""
    frames = np.repeat(np.dstack([noise(120, 150, 3) & 0xC0, np.full((120, 150), 255, np.uint8)])[None], 12, 0)
    for number, frame in enumerate(frames):
        left = min(number, 9) * 7
        frame[31:38, left : left + 5] = (255, 1, 2, 255)
        frame[90:95, 11:20, 3] = 0 if has_alpha and number in (0, 6, 7) else 255
    source = save(tmp_path / "a.npy", frames if has_alpha else frames[..., :3])
    options = "--axes tyxc --alpha yes" + " --lossless" * (extension == "webp")
    resample(source, out := tmp_path / f"out.{extension}", options)
    resample(source, still := tmp_path / f"still.{extension}", f"{options} --select t=0")
    np.testing.assert_array_equal(frames_in(out), frames * (frames[..., 3:] > 0))
    # A GIF is drawn anew wherever a pixel becomes transparent.
    assert out.stat().st_size < (2.5 if extension == "gif" and has_alpha else 1.5) * still.stat().st_size


def test_a_frame_of_256_new_colours_is_exact(tmp_path):
    frames = np.zeros((2, 17, 16, 3), np.uint8)
    frames[:, 8] = frames[1, 0, 0] = (0, 9, 9)
    frames[1, [*range(8), *range(9, 17)]] = np.dstack([np.arange(256), np.full((1, 256, 2), 9)]).reshape(16, 16, 3)
    resample(save(tmp_path / "a.npy", frames), tmp_path / "out.gif", "--axes tyxc")
    np.testing.assert_array_equal(frames_in(tmp_path / "out.gif")[..., :3], frames)


def test_a_gradient_does_not_band_in_a_gif(tmp_path):
    y, x = np.mgrid[:150, :200]
    gradient = np.dstack([x * 255 / 199, y * 255 / 149, 0 * x + 128]).astype(np.uint8)
    resample(save(tmp_path / "a.png", gradient), tmp_path / "out.gif", "")
    ours, banded = opened(tmp_path / "out.gif"), Image.fromarray(gradient).quantize(256)
    errors = [(blurred(np.asarray(each.convert("RGB"))) - blurred(gradient)).std() for each in (ours, banded)]
    assert errors[0] < errors[1] / 2


def test_a_shrunk_gif_is_about_the_size_that_libvips_gives(shared, tmp_path):
    resample(path := shared / "data/images/webp-gif/iss634.gif", out := tmp_path / "out.gif", "--size 200")
    assert out.stat().st_size <= 1.2 * len(pyvips.Image.thumbnail(f"{path}[n=-1]", 200).gifsave_buffer())
    expected = reference.resample(frames_in(path)[::10, ..., :3], (5, 200, 200, 3)).clip(0, 255)
    assert (frames_in(out)[::10, ..., :3] - expected).std() < 4


@pytest.mark.parametrize("size", [320, 640, 1280])
def test_at_default_settings_newer_formats_are_smaller_and_look_alike(shared, tmp_path, size):
    def similarity(first, second):
        """Wang and others' SSIM of the greys, over 7x7 windows."""
        a, b = (np.asarray(opened(path).convert("L"), float) for path in (first, second))
        mean_a, mean_b, (low, high) = blurred(a), blurred(b), ((0.01 * 255) ** 2, (0.03 * 255) ** 2)
        covariance, variances = blurred(a * b) - mean_a * mean_b, blurred(a * a + b * b) - mean_a**2 - mean_b**2
        return np.mean(
            (2 * mean_a * mean_b + low) * (2 * covariance + high) / (mean_a**2 + mean_b**2 + low) / (variances + high)
        )

    resample(shared / "data/images/photos", tmp_path, f"--size {size} --format avif,webp,jpg,png --strip --color rgb")
    outputs = [sorted(tmp_path.glob(f"*.{extension}")) for extension in ("avif", "webp", "jpg")]
    sizes = [sum(path.stat().st_size for path in paths) for paths in outputs]
    scores = [np.mean([similarity(path, path.with_suffix(".png")) for path in paths]) for paths in outputs]
    assert sizes == sorted(sizes) and len(outputs[0]) >= 6
    assert min(scores) > scores[2] - 0.01


def test_noise_can_be_progressive(tmp_path):
    resample(save(tmp_path / "a.png", noise(400, 500, 3)), tmp_path / "out.jpg", "--progressive --quality 100")
    assert distance(pixels(tmp_path / "out.jpg"), noise(400, 500, 3)) < 6


def test_an_opaque_alpha_takes_none_of_a_gifs_colours(tmp_path):
    picture = np.dstack([np.arange(256), noise(1, 256, 2), np.full(256, 255)]).astype(np.uint8)
    resample(save(tmp_path / "a.png", picture), tmp_path / "out.gif", "")
    np.testing.assert_array_equal(frames_in(tmp_path / "out.gif")[0], picture)
