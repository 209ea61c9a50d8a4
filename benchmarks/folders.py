"""Whole commands on folders of pictures, with start-up, a warm kernel cache, an empty output folder and every core."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.pictures import PHOTOS, copies, crops, decibels, is_progressive
from benchmarks.programs import TILETOOL, run, script, times_into
from benchmarks.timing import Bounded, require, versus
from tile_engine.cpu.workers import usable_cores

SCRIPTS = {"pyvips": "vips_folder.py", "OpenCV": "opencv_folder.py"}
SAMPLES = Path(__file__).resolve().parents[1] / "samples/pictures"


def tiletool(source, out, size, *options, **variables):
    run(TILETOOL, "resample", source, "-o", out, "--size", size, "-q", *options, **variables)


def peer(name, source, out, size):
    script(SCRIPTS[name], source, out, size, usable_cores())


def against(case, source, size, targets):
    """A row for each peer in `targets`, which maps its name to the ratio that we want."""
    out, ours = source.with_name("out"), source.with_name(f"{source.name}-ours")
    names = sorted(path.name for path in source.iterdir())
    tiletool(source, ours, size)
    for name in targets:
        peer(name, source, out, size)
        agreement = [value for file in names[:12] if (value := decibels(ours / file, out / file))]
        require(agreement and min(agreement) > 28, f"{case}, {name}")
    sides = [partial(peer, name, source, out, size) for name in targets]
    our_time, *times = times_into(out, partial(tiletool, source, out, size), *sides, seconds=5)
    for (name, target), time in zip(targets.items(), times, strict=True):
        yield versus(f"{len(names):,} {case} to {size}", name, our_time, time, target)


def photographs(root):
    photos = sorted(PHOTOS.glob("*.jpg"))
    progressive = list(filter(is_progressive, photos))
    baseline = copies(root / "baseline", [photo for photo in photos if photo not in progressive], 24)
    yield from against("JPEG photos", baseline, 900, {"pyvips": 1.45})
    yield from against("progressive JPEG photos", copies(root / "progressive", progressive, 6), 900, {"pyvips": None})
    together = partial(tiletool, baseline, out := root / "out", "1600,800,400")
    apart = [partial(tiletool, baseline, out / size, size) for size in ("1600", "800", "400")]
    times = times_into(out, together, lambda: [each() for each in apart], rounds=2)
    yield versus("The JPEG photos to three sizes in one run", "three runs", *times, 2)
    tiletool(PHOTOS, quick := root / "quick", 1024, "--format=png")
    tiletool(PHOTOS, exact := root / "exact", 1024, "--format=png", "--exact")
    worst = min(decibels(path, exact / path.name) for path in quick.glob("*.png"))
    yield Bounded("The worst photo's PSNR against `--exact`, at 1024", worst, "dB", at_least=50)


def small_pictures(root):
    sizes = np.random.default_rng(0).integers((450, 350), (550, 450), (2000, 2)).tolist()
    yield from against("JPEGs near 500x400", crops(root / "small", sizes), 240, {"OpenCV": 1.1, "pyvips": 3})


def tiny_pictures(root):
    tiny, out = crops(root / "tiny", [(64, 64)] * 4000), root / "out"
    yield from against("JPEGs of 64x64", tiny, 32, {"OpenCV": 0.6})
    sides = (partial(tiletool, tiny, out, 32, "--jobs", jobs) for jobs in (2, 1))
    yield versus("The same, two workers", "one worker", *times_into(out, *sides), 1.5)


def other_codecs(root):
    for case, suffix, targets in (
        ("PNGs", "png", {"pyvips": 1.2, "OpenCV": 1.2}),
        ("LZW TIFFs", "tif", {"pyvips": 1.1, "OpenCV": 1.1}),
        ("WebPs", "webp", {"pyvips": 1.2}),
    ):
        yield from against(f"{case} of 2400x1600", crops(root / suffix, [(2400, 1600)] * 24, suffix), 1024, targets)


def start_up(root):
    one, out = crops(root / "one", [(500, 375)]) / "0.jpg", root / "out"
    sides = partial(tiletool, one, out, 256), partial(run, sys.executable, "-c", "import numpy, PIL.Image")
    yield versus("One small picture", "importing NumPy and Pillow", *times_into(out, *sides, seconds=5), 0.55)
    warm = partial(tiletool, SAMPLES, out / "pictures", 256)
    cold = partial(warm, TILETOOL_CACHE_DIR=str(out / "kernels"))
    yield versus("`samples/pictures`, kernel cache empty", "cache warm", *times_into(out, cold, warm), 0.33)


def rows():
    if not PHOTOS.is_dir():
        print(f"skipped: the photographs are not in {PHOTOS}", file=sys.stderr)
        return
    for group in (photographs, small_pictures, tiny_pictures, other_codecs, start_up):
        with tempfile.TemporaryDirectory() as name:
            yield from group(Path(name))
