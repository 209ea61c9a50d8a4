"""Resident memory stays under `--memory` plus 250 MB, in all processes together."""

import contextlib
import os
import re
import subprocess
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile

import tiletool
from tests.command.running import TILETOOL, noise, save, waves
from tests.command.test_processes import workers_of


def resident(process):
    """A page that processes share counts once."""
    total = 0
    with contextlib.suppress(OSError, TypeError):  # as one ends
        for pid in [process.pid, *workers_of(process)]:
            total += int(re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[1]) << 10
    return total


def check_promise(source, options, megabytes):
    arguments = [source, "-o", source.parent / "out", *options.split(), "--memory", f"{megabytes}M", "-q"]
    peak = 0
    with subprocess.Popen([TILETOOL, "resample", *arguments]) as process:
        while process.poll() is None:
            peak = max(peak, resident(process))
            time.sleep(0.02)
    assert process.returncode == 0
    assert 0 < peak < (megabytes << 20) + 250e6


def copies(path, count):
    for number in range(1, count):
        os.link(path, path.with_stem(str(number)))
    return path.parent


def test_weights_count_on_a_long_axis(tmp_path):
    check_promise(save(tmp_path / "in/line.npy", noise(1, 20_000_000)).parent, "--shape 1=7400001", 64)


@pytest.mark.parametrize("options", ["--format tif", "--format zarr -j 8"])
def test_bands_that_a_conversion_drops_count(tmp_path, options):
    bands = tifffile.memmap(
        path := tmp_path / "a.tif", shape=(3000, 4096, 64), dtype="u1", photometric="minisblack", planarconfig="contig"
    )
    bands[::500] = (marks := noise(6, 4096))[..., None]
    del bands
    check_promise(path, f"--color gray {options}", 128)
    np.testing.assert_array_equal(tiletool.open(next((tmp_path / "out").iterdir()))[::500], marks)


def test_a_stack_does_not_keep_each_pages_tags(tmp_path):
    def peak_for(pages):
        tifffile.imwrite(path := tmp_path / f"{pages}.tif", noise(pages, 16, 16), metadata=None)
        tracemalloc.start()
        try:
            tiletool.info(path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak_for(2)  # which imports the reader
    assert peak_for(1000) < 1000 * 1500


def test_a_progressive_jpegs_coefficients_count(tmp_path):
    picture = save(tmp_path / "in/0.jpg", np.zeros((4000, 5000, 3), np.uint8), progressive=True, subsampling=0)
    check_promise(copies(picture, 5), "--size 500 -j 5", 128)


def test_an_encoder_counts(tmp_path):
    picture = save(tmp_path / "in/0.jpg", waves(100, 100))
    check_promise(copies(picture, 5), "--scale 14 --format avif -j 5", 128)


def test_workers_count_and_give_back_what_they_free(tmp_path):
    check_promise(copies(save(tmp_path / "in/0.jpg", waves(2000, 2000)), 32), "--size 1900 -j 32", 64)
