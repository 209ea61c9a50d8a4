"""Seeded damage to small checkpoints. Each is refused in words, or is read without leaving its file."""

import contextlib
import copy
import json
import math
import random
import tracemalloc

import numpy as np
import pytest

from tests.checkpoints import building
from tests.checkpoints.building import listing, normal, q8_0, write_gguf, write_header
from tiletool.errors import InputError
from tiletool.formats.checkpoints.files import Entry
from tiletool.formats.opening import opened
from tiletool.ops.decode.packed import Packed
from tiletool.tensor.boxes import whole_box
from tiletool.tensor.readers import read_box
from tiletool.tensor.tensor import Reading

LAYERS = {
    "fp8": building.fp8_blocks(),
    "gptq": building.gptq(groups=np.arange(96) % 3),
    "awq": building.awq(),
    "compressed": building.compressed(zeros="packed", groups=np.arange(96) % 3),
    "mlx": building.mlx(),
    "modelopt": building.modelopt_nvfp4(),
    "gpt-oss": building.gpt_oss(),
    "nf4": building.nf4(),
}
EDGES = [0, 1, 2, 3, 8, 9, 40, 255, 1 << 16, (1 << 31) - 1, (1 << 32) - 1, 1 << 40, 1 << 63, (1 << 64) - 1]
JUNK = [
    *EDGES,
    -1,
    -7,
    1.5,
    math.nan,
    10**400,
    None,
    True,
    "",
    "U8",
    "F4",
    "block",
    [],
    [0],
    [[]],
    [1, 1],
    {},
    {"a": 1},
]
TYPES_BY_SIZE = [
    ["U8", "I8", "BOOL", "F8_E4M3", "F8_E8M0"],
    ["F16", "BF16", "I16"],
    ["F32", "I32", "U32"],
    ["I64", "F64"],
]


def is_readable(path):
    """Reads all that a kernel would be given. Any failure but a refusal fails the test."""
    tracemalloc.start()
    try:
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(opened(str(path), ()))
                tensors = [read().open(Reading()) for read in file.tensors.values()]
            except InputError:
                return False
            for tensor in tensors:
                check_within(tensor, path.stat().st_size)
            return True
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20 << 20


def check_within(tensor, file_size):
    assert math.prod(tensor.shape) <= 8 * file_size
    for stored in [part.stored for part in tensor.parts.values()] if isinstance(tensor, Packed) else [tensor]:
        if isinstance(stored, Entry):
            assert 0 < stored.start <= file_size - math.prod(stored.shape) * stored.dtype.itemsize
            read_box(stored, whole_box(stored.shape))
    if isinstance(tensor, Packed):
        tensor.piece(whole_box(tensor.grid))


def with_bytes_damaged(content, header_size, chance):
    damaged = bytearray(content)
    for _ in range(chance.randint(1, 2)):
        at, size = chance.randrange(header_size), chance.choice([1, 4, 8])
        match chance.randrange(5):
            case 0:
                damaged[at] ^= 1 << chance.randrange(8)
            case 1:
                damaged[at] = chance.choice(b"0123456789")
            case 2:
                del damaged[at : at + size]
            case _:
                damaged[at : at + size] = (chance.choice(EDGES) % 256**size).to_bytes(size, "little")
    return damaged


def places_in(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def with_value_damaged(document, chance):
    parent, key = chance.choice(list(places_in(damaged := json.loads(json.dumps(document)))))
    if chance.random() < 0.2:
        del parent[key]
    else:
        parent[key] = chance.choice(JUNK)
    return damaged


def with_tensor_disguised(header, chance):
    """Sizes still agree, so only the convention can notice."""
    entry = (damaged := copy.deepcopy(header))[chance.choice(list(header))]
    count = math.prod(shape := entry["shape"])
    match chance.randrange(3):
        case 0:
            entry["dtype"] = chance.choice(next(types for types in TYPES_BY_SIZE if entry["dtype"] in types))
        case 1:
            entry["shape"] = chance.choice([shape[::-1], [count], [1, *shape], [*shape, 1], [count, 1]])
        case 2:
            entry["shape"], entry["data_offsets"] = chance.choice([[0], [0, 4], [4, 0], [0, 1 << 40]]), [0, 0]
    return damaged


@pytest.fixture
def small_gguf(tmp_path):
    """Its path, and the size of its header."""

    def prepare(writer):
        writer.add_custom_alignment(8)
        writer.add_token_list(["a", "bc", "def"])
        writer.add_array("nested", [[1, 2], [3]])

    nvfp4 = np.ones((2, 2, 36), np.uint8), "NVFP4"
    tensors = {"a.weight": nvfp4, "a.scale": normal(2), "b.weight": q8_0(4, 32), "c": normal(2, 3)}
    path = write_gguf(tmp_path / "m.gguf", tensors, prepare)
    return path, path.read_bytes().index(nvfp4[0].tobytes())


def test_gguf_with_damaged_bytes(small_gguf):
    path, header_size = small_gguf
    content, chance, outcomes = path.read_bytes(), random.Random(1), set()
    for _ in range(1500):
        path.write_bytes(with_bytes_damaged(content, header_size - 16, chance))
        outcomes.add(is_readable(path))
    assert outcomes == {True, False}


def test_every_truncation_is_refused(tmp_path, small_gguf):
    for path in (small_gguf[0], LAYERS["mlx"].write(tmp_path)):
        content = path.read_bytes()
        for size in range(16, len(content)):
            path.write_bytes(content[:size])
            with pytest.raises(InputError, match=f"the file ends after {size:,} bytes"):
                listing(path)


@pytest.mark.parametrize("name", LAYERS)
def test_safetensors_with_damaged_bytes_values_and_settings(tmp_path, name):
    path, chance = (layer := LAYERS[name]).write(tmp_path), random.Random(name)
    assert is_readable(path)
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header, outcomes = json.loads(content[8:start]), set()
    for _ in range(60):
        path.write_bytes(with_bytes_damaged(content, chance.choice([start, start, len(content)]) - 16, chance))
        outcomes.add(is_readable(path))
        for damage in (with_value_damaged, with_tensor_disguised):
            outcomes.add(is_readable(write_header(path, damage(header, chance), content[start:])))
    path.write_bytes(content)
    if layer.settings:
        config = json.loads((tmp_path / "config.json").read_text())
        for _ in range(100):
            (tmp_path / "config.json").write_text(json.dumps(with_value_damaged(config, chance)))
            outcomes.add(is_readable(path))
    assert outcomes == {True, False}


@pytest.mark.parametrize("key", ["shape", "blocksize", "nested_blocksize", "nested_offset"])
def test_bitsandbytes_with_a_damaged_state(tmp_path, key):
    assert not all([is_readable(building.nf4(**{key: junk}).write(tmp_path)) for junk in JUNK])  # noqa: C419
