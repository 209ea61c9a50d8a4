"""What the safetensors writer makes, as the safetensors library sees it."""

import io
import json
import weakref

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open

from tests.checkpoints.building import decoded, listing, normal
from tiletool.errors import InputError
from tiletool.formats.registry import SAFETENSORS
from tiletool.tensor.description import Description

TYPES = ["?", "u1", "i1", "u2", "i2", "f2", ml_dtypes.bfloat16, "u4", "i4", "f4", "u8", "i8", "f8"]
TENSORS = {
    **{np.dtype(kind).name: np.abs(40 * normal(3, 5)).round().astype(kind) for kind in TYPES},
    'scalar "é"': np.array(2.5),
    "empty": np.zeros((4, 0), np.float32),
}


def described(tensor):
    return Description(tensor.shape, tensor.dtype, "?" * tensor.ndim)


def written(tensors, runs=2):
    named = ((name, described(tensor), np.array_split(tensor.ravel(), runs)) for name, tensor in tensors.items())
    SAFETENSORS.write_named(file := io.BytesIO(), named)
    return file.getvalue()


@pytest.mark.parametrize("tensors", [TENSORS, {"empty": TENSORS["empty"]}, {}])
def test_the_library_and_we_read_every_type(tmp_path, tensors):
    (path := tmp_path / "m.safetensors").write_bytes(written(tensors))
    assert list(listing(path)) == list(tensors)
    with safe_open(path, "numpy") as file:
        assert file.metadata() == {"format": "pt"}
        assert set(file.keys()) == set(tensors)
        for name, tensor in tensors.items():
            for found in (file.get_tensor(name), decoded(path, name)):
                assert (found.dtype, found.shape, found.tobytes()) == (tensor.dtype, tensor.shape, tensor.tobytes())


def test_every_tensor_is_aligned_for_a_reader_that_maps_the_file():
    content = written(TENSORS)
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    assert not any((start + header[name]["data_offsets"][0]) % tensor.itemsize for name, tensor in TENSORS.items())


def test_bytes_do_not_depend_on_the_runs():
    assert written(TENSORS, runs=1) == written(TENSORS, runs=7)


def test_runs_are_let_go_as_they_are_written():
    made = []

    def run():
        # One is being written, and the thread may not yet have let go of the one before.
        assert not any(reference() is not None for reference in made[:-2])
        made.append(weakref.ref(samples := np.ones(4)))
        return samples

    SAFETENSORS.write_named(io.BytesIO(), [(name, described(np.ones(12)), (run() for _ in range(3))) for name in "ab"])
    assert len(made) == 6


@pytest.mark.parametrize("names", [["a", "a"], ["__metadata__"], ["\udcff"]])
def test_names_that_the_format_cannot_hold_are_refused_before_any_byte(names):
    with pytest.raises(InputError):
        SAFETENSORS.write_named(file := io.BytesIO(), [(name, described(normal(2)), [normal(2)]) for name in names])
    assert not file.getvalue()
