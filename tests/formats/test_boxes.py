"""Any box of any stored layout holds what NumPy's slice holds, and pieces in any order are put back in order."""

import contextlib
import io
import os
import threading

import numpy as np
import pytest
import tifffile

from tests.command.running import noise, save
from tiletool.formats.opening import opened
from tiletool.formats.tiff import samples
from tiletool.runtime.ordering import Sorter
from tiletool.tensor.boxes import shape_of
from tiletool.tensor.tensor import Reading

BANDS = {"photometric": "minisblack", "planarconfig": "contig"}
PLANES = {"photometric": "minisblack", "planarconfig": "separate"}


@contextlib.contextmanager
def stored_in(path, reading=None):
    with opened(str(path), ()) as file:
        [read] = file.tensors.values()
        yield read().open(reading or Reading(memory=1 << 16, jobs=2))


def read(stored, box):
    stored.read_into(box, out := np.empty(shape_of(box), stored.dtype))
    return out


def check_boxes(stored, array):
    assert (stored.shape, stored.dtype) == (array.shape, array.dtype)
    random = np.random.default_rng(0)
    for _ in range(40):
        ends = [
            sorted(random.choice(size + 1, 2, False)) if random.random() < 0.6 else (0, size) for size in array.shape
        ]
        box = tuple(slice(int(start), int(stop)) for start, stop in ends)
        assert np.array_equal(read(stored, box), array[box]), box


@pytest.mark.parametrize("shape", [(50,), (3, 40_000), (4, 1, 300, 70), (2, 3, 20_000)])
def test_boxes_of_an_npy(tmp_path, shape):
    array = noise(*shape, dtype=np.int32)
    with stored_in(save(tmp_path / "in.npy", array.astype(">i4"))) as stored:
        check_boxes(stored, array)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((3, 1, 70, 90), {"photometric": "minisblack", "byteorder": ">"}),
        ((5, 70, 90), {"imagej": True, "truncate": True}),
        ((3, 70, 90, 2), BANDS | {"compression": "zlib", "predictor": True, "rowsperstrip": 9, "byteorder": ">"}),
        ((2, 5, 70, 90), PLANES),
        ((2, 5, 70, 90), PLANES | {"tile": (32, 48), "compression": "lzw"}),
        ((9, 70, 90), {"tile": (4, 16, 32), "volumetric": True, "bigtiff": True}),
        ((6, 700, 900), {"tile": (128, 128), "compression": "zstd", "metadata": None}),
        ((5, 1, 1), {"compression": "zlib"}),
    ],
)
def test_boxes_of_a_tiff(tmp_path, shape, options):
    array = noise(*shape, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "in.tif", array, **options)
    with stored_in(tmp_path / "in.tif") as stored:
        check_boxes(stored, np.moveaxis(array, 1, -1) if options.get("planarconfig") == "separate" else array)


@pytest.mark.parametrize("memory", [1 << 16, 1000])
def test_a_tile_is_decoded_once_and_only_if_it_is_touched(tmp_path, monkeypatch, memory):
    tifffile.imwrite(tmp_path / "in.tif", noise(128, 128), tile=(32, 32), compression="zlib")
    decoded, decode = [], samples._decoded
    monkeypatch.setattr(samples, "_decoded", lambda *arguments: decoded.append(arguments[2]) or decode(*arguments))
    with stored_in(tmp_path / "in.tif", Reading(memory)) as stored:
        for row in range(0, 60, 5):
            box = np.s_[row : row + 9, 40:70]
            assert np.array_equal(read(stored, box), noise(128, 128)[box])
    assert sorted(decoded) == [1, 2, 5, 6]


def test_a_pipe_serves_boxes_out_of_turn(tmp_path):
    array = noise(6, 50, dtype=np.uint16)
    np.save(data := io.BytesIO(), array.astype(">u2"))
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[data.getvalue()]).start()
    with stored_in(tmp_path / "pipe") as stored:
        for box in np.s_[0:1, 0:50], np.s_[1:2, 0:20], np.s_[2:6, 0:20], np.s_[1:6, 20:50]:
            assert np.array_equal(read(stored, box), array[box])


@pytest.mark.parametrize("shape", [(9, 8, 3), (70, 900, 3), (3, 100_000, 3)])
def test_pieces_in_any_order_come_out_in_order_and_padded(shape):
    array = noise(*shape, dtype=np.uint16)
    sorter = Sorter(shape, array.dtype, 0, padding=np.array([1, 2, 3], array.dtype))
    for columns in np.s_[shape[1] // 3 : shape[1]], np.s_[0 : shape[1] // 3]:
        for rows in np.s_[2 : shape[0]], np.s_[1:2]:
            sorter.add((rows, columns, slice(0, 3)), array[rows, columns])
    array[0] = (1, 2, 3)
    assert np.array_equal(np.concatenate(list(sorter.runs()), axis=None), array.ravel())
