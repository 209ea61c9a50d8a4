"""GGUF files from the gguf library, and headers that no library would write."""

import os
import struct
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest

from tests.checkpoints.building import decoded, dequantized, integers, listing, normal, q8_0, refusal, write_gguf
from tiletool.errors import InputError
from tiletool.formats.checkpoints import gguf as reader
from tiletool.formats.checkpoints import gguf_header
from tiletool.formats.checkpoints.entry_types import TYPES
from tiletool.ops.decode.ggml import BY_TYPE_ID
from tiletool.runtime.temporary import CHUNK

SAMPLE = Path(__file__).parents[2] / "samples" / "model.gguf"


def text(content):
    return struct.pack("<Q", len(content)) + content


def key(name, kind, value):
    return text(name) + struct.pack("<I", kind) + value


def record(name=b"t", sizes=(8,), kind=0, offset=0):
    return text(name) + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset)


def by_hand(keys=(), records=(), version=3, counts=None):
    header = b"GGUF" + struct.pack("<IQQ", version, *counts or (len(records), len(keys))) + b"".join([*keys, *records])
    return header + bytes(-len(header) % 32) + np.arange(16, dtype=np.float32).tobytes()


def nested(depth):
    return key(b"k", 9, struct.pack("<IQ", 9, 1) * (depth - 1) + struct.pack("<IQ", 8, 1) + text(b"leaf"))


def test_block_sizes_are_ggmls():
    ours = {kind: (block.name, block.values, block.size) for kind, block in BY_TYPE_ID.items()}
    for kind, (values, size) in gguf.GGML_QUANT_SIZES.items():
        if kind in gguf_header.PLAIN_TYPES:
            assert (gguf_header.PLAIN_TYPES[kind], 1, TYPES[kind.name][1]) == (kind.name, values, size)
        elif kind.name != "Q8_1":  # The package has 40 bytes, from when ggml kept its two scales as float32.
            assert ours[kind] == (kind.name, values, size)


def test_the_sample_decodes_as_the_gguf_library_does():
    tensors = gguf.GGUFReader(SAMPLE).tensors
    assert list(listing(SAMPLE)) == [tensor.name for tensor in tensors]
    for tensor in tensors:
        np.testing.assert_array_equal(decoded(SAMPLE, tensor.name), gguf.dequantize(tensor.data, tensor.tensor_type))


@pytest.mark.parametrize("alignment", [8, 32, 4096])
def test_plain_tensors_keep_their_types_at_any_alignment(tmp_path, alignment):
    tensors = {kind: (50 * normal(3, 5)).astype(kind) for kind in ("i1", "f4", "f2", "i2", "f8", "i4", "i8")}
    path = write_gguf(tmp_path / "m.gguf", tensors, lambda writer: writer.add_custom_alignment(alignment))
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(decoded(path, name), tensor, strict=True)


def test_a_vocabulary_longer_than_the_window_is_skipped(tmp_path):
    words = [b"w" * (number % 23) for number in range(150_000)]
    words[70_000] = bytes(2 * CHUNK)
    strings = key(b"tokens", 9, struct.pack("<IQ", 8, len(words)) + b"".join(map(text, words)))
    numbers = key(b"types", 9, struct.pack("<IQ", 5, 150_000) + bytes(600_000))
    (path := tmp_path / "m.gguf").write_bytes(by_hand([strings, numbers, nested(8), strings], [record()], version=2))
    np.testing.assert_array_equal(decoded(path, "t"), np.arange(8))


def test_listing_needs_no_compiler():
    script = f"""
import sys
from tiletool.formats.opening import opened
with opened({str(SAMPLE)!r}, ()) as file:
    print({{read().scheme for read in file.tensors.values()}} >= {{"Q4_0"}}, "llvmlite" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "False"]


def nvfp4(*shape):
    blocks = integers(8, *shape[:-1], shape[-1] // 64, 36).astype(np.uint8)
    blocks[..., :4] %= 0x7F
    return blocks.reshape(*shape[:-1], -1), "NVFP4"


@pytest.mark.parametrize(("shape", "count"), [((5, 128), 1), ((3, 5, 128), 1), ((3, 5, 128), 3)])
def test_nvfp4_takes_its_sibling_scale(tmp_path, shape, count):
    weight, scale = nvfp4(*shape), normal(count)
    path = write_gguf(
        tmp_path / "m.gguf", {"a.weight": weight, "a.scale": scale, "b.weight": q8_0(2, 32), "b.scale": scale}
    )
    assert listing(path) == {"a.weight": (shape, "NVFP4"), "b.weight": ((2, 32), "Q8_0"), "b.scale": ((count,), None)}
    expected = dequantized(weight) * scale.reshape(-1, *[1] * (len(shape) - 1))
    for memory in (1 << 30, 4096):
        np.testing.assert_array_equal(decoded(path, "a.weight", memory), expected)


@pytest.mark.parametrize(("scale", "cause"), [(normal(2), "has 2 entries"), (np.int32([1]), "plain floats")])
def test_a_wrong_sibling_scale_is_refused(tmp_path, scale, cause):
    path = write_gguf(tmp_path / "m.gguf", {"a.weight": nvfp4(3, 5, 64), "a.scale": scale})
    assert "a.scale" in (message := refusal(path, "a.weight"))
    assert cause in message


@pytest.fixture
def split(tmp_path):
    tensors = {"a.weight": nvfp4(5, 128), "b.weight": q8_0(2, 32), "a.scale": normal(1), "c": normal(4)}
    write_gguf(tmp_path / "m.gguf", tensors, split_max_tensors=2, small_first_shard=True)
    return sorted(tmp_path.iterdir()), tensors


def test_any_part_names_a_split_model(split):
    parts, tensors = split
    assert len(parts) == 3
    for part in parts:
        assert list(listing(part)) == ["a.weight", "b.weight", "c"]
        np.testing.assert_array_equal(decoded(part, "a.weight"), dequantized(tensors["a.weight"]) * tensors["a.scale"])


def test_a_missing_damaged_or_misnamed_part_is_named(split):
    (first, second, third), _ = split
    content = third.read_bytes()
    third.write_bytes(content[:-40])
    assert refusal(first).startswith(f"{third.name}: the file ends")
    third.write_bytes(second.read_bytes())
    assert refusal(first) == f"{third.name}: its header says that it is part 2 of 3."
    third.unlink()
    assert refusal(first).startswith(f"{third.name}, a part of this model, is missing")
    assert "one of 3 parts" in refusal(second.rename(second.with_name("alone.gguf")))


def test_an_unknown_type_does_not_stop_the_other_tensors(tmp_path):
    (path := tmp_path / "m.gguf").write_bytes(by_hand(records=[record(b"new", (7, 2), 99), record(offset=32)]))
    assert listing(path) == {"new": ((2, 7), "GGUF type 99"), "t": ((8,), None)}
    assert "GGUF type 99 is not supported" in refusal(path, "new")
    np.testing.assert_array_equal(decoded(path, "t"), np.arange(8, 16))


def test_big_endian_is_refused(tmp_path):
    assert "big-endian" in refusal(write_gguf(tmp_path / "m.gguf", {"t": normal(4)}, endianess=gguf.GGUFEndian.BIG))


DAMAGED = {
    "version 1": by_hand(version=1),
    "tensors, over the limit": by_hand(counts=(1 << 60, 0)),
    "more keys than the limit": by_hand(counts=(0, 1 << 60)),
    "more keys than": by_hand([key(b"k", 9, struct.pack("<IQ", 9, 1 << 60))]),
    "more strings than the limit": by_hand([key(b"k", 9, struct.pack("<IQ", 8, 1 << 60))]),
    "in the middle of its header": by_hand([key(b"k", 9, struct.pack("<IQ", 4, 1 << 60))]),
    "middle of its header": by_hand([key(b"k", 9, struct.pack("<IQQ", 8, 2, (1 << 64) - 1))]),
    "its header": by_hand([key(b"k", 8, struct.pack("<Q", 1 << 40))]),
    "deeper than the limit of 8": by_hand([nested(9)]),
    "unknown type 13": by_hand([key(b"k", 13, b"")]),
    "a name in the header has 5,000 bytes": by_hand(records=[record(b"n" * 5000)]),
    "not printable": by_hand(records=[record(b"\xff")]),
    "alignment is 0": by_hand([key(b"general.alignment", 4, bytes(4))]),
    "alignment is not an integer": by_hand([key(b"general.alignment", 8, text(b"32"))]),
    "tensor t twice": by_hand(records=[record(), record(offset=32)]),
    "tensors t and u overlap": by_hand(records=[record(sizes=[9]), record(b"u", offset=32)]),
    "tensor t is not a multiple": by_hand(records=[record(offset=4)]),
    "tensor t starts at byte": by_hand(records=[record(offset=1 << 63)]),
    "in the middle of tensor t": by_hand(records=[record(sizes=[17])]),
    "tensor t has 33 axes": by_hand(records=[record(sizes=[1] * 33)]),
    "shape of tensor t is damaged": by_hand(records=[record(sizes=[0, 1 << 63])]),
    "tensor t has rows of 8 values": by_hand(records=[record(sizes=[8, 4], kind=2)]),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_header_is_refused_with_its_cause(tmp_path, cause):
    (path := tmp_path / "m.gguf").write_bytes(DAMAGED[cause])
    with pytest.raises(InputError, match=cause):
        listing(path)


def test_a_header_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "m.gguf").open("wb") as file:
        file.write(by_hand([key(b"k", 8, struct.pack("<Q", 200_000_000))]))
        file.truncate(1 << 30)
    assert "longer than the limit of 100,000,000 bytes" in refusal(path)


def test_a_header_is_parsed_once_until_the_file_changes(tmp_path, monkeypatch):
    parsed = []
    monkeypatch.setattr(reader, "read_header", lambda file: parsed.append(file) or gguf_header.read_header(file))
    path = tmp_path / "m.gguf"
    for modified, name in enumerate("ab"):
        path.write_bytes(by_hand(records=[record(name.encode())]))
        os.utime(path, (modified, modified))
        assert list(listing(path)) == list(listing(path)) == [name]
    assert len(parsed) == 2
