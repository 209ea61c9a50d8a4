"""Finding a safetensors model's files, and choosing among its tensors."""

import json
import os
import resource

import numpy as np
import pytest

from tests.checkpoints.building import (
    WEIGHT,
    decoded,
    fp8_blocks,
    gpt_oss,
    gptq,
    listing,
    normal,
    refusal,
    save,
    write_header,
    write_shards,
)
from tiletool.errors import InputError
from tiletool.formats.opening import opened
from tiletool.tensor.readers import read_flat
from tiletool.tensor.tensor import Reading

LAYER = fp8_blocks()
SCALE = "layer.weight_scale_inv"
INDEX = "model.safetensors.index.json"


@pytest.fixture
def shards(tmp_path):
    """A weight, with its scales in the next shard."""
    LAYER.write_config(tmp_path)
    first, second = {"embedding": normal(3), WEIGHT: LAYER.tensors[WEIGHT]}, {SCALE: LAYER.tensors[SCALE]}
    return write_shards(tmp_path, [first, second | {"norm": normal(4)}])


def test_a_folder_lists_every_shard(tmp_path, shards):
    assert listing(tmp_path) == {"embedding": ((3,), None), WEIGHT: ((20, 40), "fp8-block"), "norm": ((4,), None)}
    np.testing.assert_array_equal(decoded(tmp_path), LAYER.values)
    (tmp_path / INDEX).unlink()
    np.testing.assert_array_equal(decoded(tmp_path), LAYER.values)


def test_a_shard_lists_its_own_weights_and_finds_their_scales(shards):
    assert [list(listing(shard)) for shard in shards] == [["embedding", WEIGHT], ["norm"]]
    np.testing.assert_array_equal(decoded(shards[0]), LAYER.values)


def test_files_are_found_beside_links(tmp_path, shards):
    files = list(tmp_path.iterdir())
    (snapshot := tmp_path / "snapshot").mkdir()
    for number, file in enumerate(files):
        (snapshot / file.name).symlink_to(file.rename(tmp_path / f"blob{number}"))
    for path in (snapshot, snapshot / shards[0].name):
        np.testing.assert_array_equal(decoded(path), LAYER.values)


def test_a_missing_shard_is_named_and_the_others_can_be_read(tmp_path, shards):
    shards[1].unlink()
    for path in (tmp_path, shards[0]):
        assert refusal(path).startswith(f"{shards[1].name}, which holds tensor {SCALE}, is missing")
    np.testing.assert_array_equal(decoded(shards[0], "embedding"), normal(3))
    (tmp_path / INDEX).unlink()
    assert "2 shards, and 1 are missing" in refusal(tmp_path)
    assert f"{SCALE} is missing" in refusal(shards[0])


def test_a_damaged_shard_is_named(tmp_path, shards):
    os.truncate(shards[1], shards[1].stat().st_size - 1)
    for path in (tmp_path, shards[0]):
        assert refusal(path).startswith(f"{shards[1].name}: the file ends")
    save(shards[1], {"norm": normal(4)})
    for path in (tmp_path, shards[0]):
        assert refusal(path) == f"the index puts tensor {SCALE} in {shards[1].name}, which does not have it."
    save(shards[1], {"embedding": normal(3)})
    assert f"tensor embedding is in both {shards[0].name} and {shards[1].name}" in refusal(tmp_path)


def test_files_that_the_index_leaves_out_are_warned_of(tmp_path, shards):
    save(tmp_path / "consolidated.safetensors", {"embedding": normal(5)})
    assert listing(tmp_path, (notes := []).append)["embedding"] == ((3,), None)
    assert ["consolidated.safetensors" in note for note in notes] == [True]
    assert listing(tmp_path / "consolidated.safetensors") == {"embedding": ((5,), None)}


@pytest.mark.parametrize("place", ["../outside.safetensors", "{}/outside.safetensors", "..", "", "a\0b"])
def test_an_index_cannot_lead_out_of_its_folder(tmp_path, place):
    save(tmp_path / "outside.safetensors", LAYER.tensors)
    (model := tmp_path / "model").mkdir()
    (shard,) = write_shards(model, [{WEIGHT: LAYER.tensors[WEIGHT]}])
    (model / INDEX).write_text(json.dumps({"weight_map": {WEIGHT: shard.name, SCALE: place.format(tmp_path)}}))
    for path in (model, shard):
        assert "which is not a file of its folder" in refusal(path)


@pytest.mark.parametrize("index", ["[]", "{}", '{"weight_map": {"a": 1}}', '{"weight_map": {"a": "b", "a": "c"}}'])
def test_a_damaged_index_is_named(tmp_path, shards, index):
    (tmp_path / INDEX).write_text(index)
    assert refusal(tmp_path).startswith(INDEX)


def test_a_folder_without_a_model_is_refused(tmp_path):
    assert "not a model" in refusal(tmp_path)


def test_hundreds_of_shards_need_few_descriptors(tmp_path):
    write_shards(tmp_path, [{f"t{number}": np.array([number])} for number in range(300)])
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.dup(0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free + 100, limits[1]))
    try:
        with opened(str(tmp_path), ()) as file:
            streams = [read().open(Reading()) for read in file.tensors.values()]
            assert [read_flat(stream, slice(0, 1))[0] for stream in streams] == list(range(300))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("source", [LAYER, gpt_oss()])
def test_a_pipe_has_no_config(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(source.write(tmp_path).read_bytes())
    with os.fdopen(reading):
        if source.settings:
            assert "no config.json" in refusal(f"/dev/fd/{reading}")
        else:
            np.testing.assert_array_equal(decoded(f"/dev/fd/{reading}"), source.values)


def test_a_changed_config_is_read_again(tmp_path):
    path = LAYER.write(tmp_path)
    for file in tmp_path.iterdir():
        os.utime(file, (1, 1))
    assert listing(path)[WEIGHT][1] == "fp8-block"
    LAYER.changed({"quant_method": "fp7"}).write_config(tmp_path)
    assert listing(path)[WEIGHT][1] == "fp7"


def test_a_file_that_is_replaced_is_not_read_by_its_old_header(tmp_path):
    with opened(str(path := save(tmp_path / "m.safetensors", {"t": normal(4)})), ()) as file:
        save(path, {"longer": normal(8)})
        with pytest.raises(InputError, match="changed while it was being read"):
            file.tensors["t"]().samples()


def test_tensors_are_chosen_by_name_or_glob_and_misspellings_get_one_suggestion(tmp_path):
    names = [f"layers.{number}.{part}.weight" for number in range(500) for part in ("up_proj", "down_proj")]
    path = save(tmp_path / "m.safetensors", {name: normal(1) for name in [*names, "a[0]", "a0"]})

    def chosen(*patterns):
        with opened(str(path), patterns) as file:
            return list(file.tensors)

    assert chosen("a[0]") == ["a[0]"]
    assert chosen("layers.7.*", "a[0]") == ["a[0]", "layers.7.down_proj.weight", "layers.7.up_proj.weight"]
    assert refusal(path, "layers.371.donw_proj.weight").endswith("Did you mean 'layers.371.down_proj.weight'?")
    assert refusal(path, "xyz") == "there is no tensor 'xyz'. `tiletool info` lists the 1,002 names."


def entry(start=0, stop=8, shape=(2,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}


DAMAGED = {
    "not valid JSON": b'{"t": ',
    "is not valid JSON": b'{"\xff": 1}',
    "header is not valid JSON": b'{"t": 1' + b"0" * 5000 + b"}",
    "lists 't' twice": b'{"t": %b, "t": %b}' % (json.dumps(entry()).encode(), json.dumps(entry(8, 16)).encode()),
    "deeper than the limit of 64": b'{"__metadata__": ' + b"[" * 64 + b"]" * 64 + b"}",
    "nested deeper": b'{"t": ' + b"[" * 100_000,
    "more values than the limit": b'{"t": [' + b"[]," * 3_000_000 + b"0]}",
    "not printable": {"\ud800": entry()},
    "tensor t needs a dtype": {"t": []},
    "two rising offsets": {"t": entry(8, 0)},
    "rising offsets": {"t": entry(-8, 0)},
    "shape of tensor t is not": {"t": entry(shape=[-2, -1])},
    "of tensor t is not a list": {"t": entry(shape=[2.0])},
    "shape of tensor t is damaged": {"t": entry(0, 0, [0, 1 << 70])},
    "tensor t has 8 bytes, and F32 of shape (3,) takes 12": {"t": entry(shape=[3])},
    "tensors t and u overlap": {"t": entry(), "u": entry(4, 12)},
    "in the middle of tensor t": {"t": entry(0, 1 << 40, [1 << 38])},
    "tensor t starts at byte": {"t": entry(80, 88)},
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_header_is_refused_with_its_cause(tmp_path, cause):
    assert cause in refusal(write_header(tmp_path / "m.safetensors", DAMAGED[cause], bytes(16)))


def test_a_header_past_the_limit_is_refused_unread(tmp_path):
    (path := tmp_path / "m.safetensors").write_bytes((1 << 29).to_bytes(8, "little") + b"{")
    assert "in the middle of a header of 536,870,912 bytes" in refusal(path)
    os.truncate(path, 1 << 30)
    assert "over the limit of 100,000,000" in refusal(path)


def test_a_decoded_copy_in_the_folder_is_named(tmp_path):
    (layer := gptq()).write(tmp_path)
    save(tmp_path / "copy.safetensors", {WEIGHT: layer.values})
    assert "once in copy.safetensors. Name one of the files" in refusal(tmp_path)
