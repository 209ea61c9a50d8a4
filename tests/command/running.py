"""Running the installed command, and making small files for it."""

import json
import shutil
import subprocess
import sysconfig
import threading
from pathlib import Path

import numpy as np
from PIL import Image

TILETOOL = shutil.which("tiletool", path=sysconfig.get_path("scripts")) or "tiletool"
starter = None  # a `Starter`, unless the tests run with --fresh-starts


def run(*arguments, status=0, **options):
    """Run `tiletool`, check its exit status, and return the process with standard error as text."""
    command = [TILETOOL, *map(str, arguments)]
    if starter and options.keys() <= {"cwd", "input"} and threading.current_thread() is threading.main_thread():
        process = starter.run(command, **options)
    else:
        process = subprocess.run(command, capture_output=True, timeout=300, **options)
    process.stderr = process.stderr.decode()
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr
    assert "unexpected" not in process.stderr
    return process


def resample(source, output, options, **keywords):
    return run("resample", source, "-o", output, *options.split(), **keywords)


def reduce(source, options, **keywords):
    return run("reduce", source, *options.split(), **keywords)


def lines(process):
    """Standard output as lines of strict JSON."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in process.stdout.splitlines()]


def messages(process, kind):
    """The errors or the warnings of a run, by the name of the file."""
    parts = (line.split(": ", 2) for line in process.stderr.splitlines() if line.startswith(kind))
    found = {}
    for _, path, text in parts:
        found[Path(path).name] = found.get(Path(path).name, "") + text
    return found


def files_in(folder):
    """Every file under a folder, hidden ones too."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def records_in(folder):
    return sorted(folder.rglob(".tiletool-resume*"))


def outputs_in(folder):
    """Every file but the resume records, which a failure leaves on purpose."""
    records = records_in(folder)
    return [name for name in files_in(folder) if folder / name not in records]


def contents(folder):
    return {name: (folder / name).read_bytes() for name in outputs_in(folder)}


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def waves(height, width):
    """A smooth RGB picture without symmetry, in which a shift of a fraction of a pixel shows."""
    y, x = np.mgrid[:height, :width]
    channels = [np.sin(x / 19 + y / 41), np.sin(y / 17 - x / 53 + 1), np.sin(x / 29 + 2) * np.cos(y / 23)]
    return (128 + 100 * np.dstack(channels)).astype(np.uint8)


def save(path, samples, **options):
    """Write a picture with Pillow, or an `.npy`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, samples)
    else:
        (samples if isinstance(samples, Image.Image) else Image.fromarray(samples)).save(path, **options)
    return path


def opened(path):
    with Image.open(path) as picture:
        picture.load()
        return picture


def pixels(path):
    return np.load(path) if path.suffix == ".npy" else np.asarray(opened(path))


def deep_pixels(path):
    """A 16-bit PNG. Pillow keeps only the high bytes of colour, so it is asked again for the low ones."""

    def unpacked(layout):
        with Image.open(path) as picture:
            picture.tile = [picture.tile[0]._replace(args=layout)]
            return np.asarray(picture)

    layout = {0: "L", 2: "RGB", 4: "LA", 6: "RGBA"}[path.read_bytes()[25]]
    if layout == "L":
        return pixels(path)
    if layout == "LA":
        return unpacked("RGBA").view(">u2").astype(np.uint16)
    return unpacked(f"{layout};16B").astype(np.uint16) << 8 | unpacked(f"{layout};16L")


def distance(actual, expected):
    """The largest difference from a float reference, once that is clipped to an integer result's range."""
    assert actual.shape == np.shape(expected)
    if actual.dtype.kind in "iu":
        expected = np.clip(expected, np.iinfo(actual.dtype).min, np.iinfo(actual.dtype).max)
    return np.abs(actual.astype(float) - expected).max()
