"""HDF5, as h5py writes it."""

import subprocess
import sys

import h5py
import numpy as np
import pytest

import tiletool
from tests.command.running import files_in, lines, noise, reduce, resample

VOLUME = noise(21, 70, 91, dtype=np.uint16)


@pytest.fixture
def source(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("scans/größe", data=VOLUME.astype(">u2"), chunks=(4, 32, 32), compression="gzip")
        file.create_dataset("sparse", (50, 40), "f4", chunks=(16, 16), fillvalue=2.5)[:3] = 1
        file["flags"], file["one"], file["title"] = VOLUME[0] > 30_000, 4.5, "text"
    return path


def test_numeric_datasets_are_named_tensors(source, tmp_path):
    sums = {line["tensor"]: line["sum"] for line in lines(reduce(source, "--op sum"))}
    expected = {"flags": (VOLUME[0] > 30_000).sum(), "one": 4.5, "scans/größe": VOLUME.sum(), "sparse": 120 + 47 * 100}
    assert sums == expected
    assert lines(reduce("-", "--op max --tensor sparse", input=source.read_bytes()))[0]["max"] == 2.5
    np.testing.assert_array_equal(tiletool.open(source, "scans/*")[3:9, 60], VOLUME[3:9, 60], strict=True)
    resample(source, tmp_path / "out", "--tensor scans/* --bin 7 --memory 100K")
    with np.load(tmp_path / "out/a.npz") as result:
        np.testing.assert_allclose(result["scans/größe"], VOLUME.reshape(21, 10, 7, 13, 7).mean((2, 4)), atol=0.51)


def test_a_program_may_end_with_a_dataset_open(source):
    program = f"import tiletool, numpy; kept = tiletool.open({str(source)!r}, 'sparse'); print(numpy.max(kept))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2.5\n"


def test_nothing_is_read_from_another_file(source, tmp_path):
    with h5py.File(path := tmp_path / "b.h5", "w") as file:
        file["link"], file["soft"] = h5py.ExternalLink(str(source), "/sparse"), h5py.SoftLink("/link")
        file.create_dataset("outside", (8,), "u1", external=[(str(source), 0, 8)])
        (layout := h5py.VirtualLayout((50, 40), "f4"))[:] = h5py.VirtualSource(str(source), "sparse", (50, 40))
        file.create_virtual_dataset("virtual", layout)
    process = reduce(path, "--op sum", status=1)
    assert not process.stdout and process.stderr.count("lie in other files") == 2


@pytest.mark.parametrize("fault", ["chunk", "end"])
def test_a_damaged_file_fails_and_leaves_nothing(source, tmp_path, fault):
    with h5py.File(source) as file:
        at = file["scans/größe"].id.get_chunk_info(20).byte_offset + 50
    data = source.read_bytes()
    source.write_bytes(data[:at] + (bytes(20) + data[at + 20 :] if fault == "chunk" else b""))
    assert "damaged or cut short" in resample(source, tmp_path / "b.npy", "--tensor scans/*", status=1).stderr
    assert files_in(tmp_path) == ["a.h5"]


def test_a_codec_that_is_not_there_is_named(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", (8,), "u1", chunks=(4,), compression=32015, allow_unknown_filter=True)
    assert "HDF5 filter 32015" in reduce(path, "--op sum", status=1).stderr
