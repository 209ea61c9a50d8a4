"""`tiletool.decode` on bare arrays, against NumPy."""

import sys
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.decode.arrays import WIDTHS, fields_of, grid_of, random_packed, random_words, spread
from tests.pulling import decode_runs
from tiletool import decode
from tiletool.tuning.choice import choose_execution

FLOAT32 = np.dtype(np.float32)
WORD_TYPES = ["i1", "u2", ">i4", "u8", "u1", "i8", "u1", "i4", "u2"]


@pytest.mark.parametrize(("scheme", "words"), list(zip(WIDTHS, WORD_TYPES, strict=True)))
def test_every_scheme_with_ragged_blocks_and_two_levels_of_scales(device, scheme, words):
    rng, shape, block = np.random.default_rng(0), (2, 9, 299), (4, 8)
    words = random_words(rng, shape, scheme, words)
    scales, overall = rng.normal(size=grid_of(shape, block)).astype("f4"), np.float32([[[0.5]], [[3.1]]])
    result = decode(words, scheme=scheme, scales=scales, block=block, global_scale=overall, length=299, device=device)
    np.testing.assert_array_equal(result, fields_of(words, scheme, 299) * (spread(scales, block, shape) * overall))


@settings(max_examples=10)
@given(st.data())
def test_pieces_of_any_size_give_the_same_values(data):
    shape = data.draw(st.lists(st.sampled_from([1, 3, 32, 700]), min_size=1, max_size=2), label="shape")
    block = [data.draw(st.sampled_from([1, 7, 32, 300, 512]), label="block") for _ in shape]
    packed, values = random_packed(tuple(shape), block, data.draw(st.sampled_from(["q4", "u2"])))
    execution = replace(choose_execution("cpu"), memory=data.draw(st.sampled_from([10_000, 200_000, 1 << 30])))
    np.testing.assert_array_equal(np.concatenate(list(decode_runs(packed, False, FLOAT32, execution))), values.ravel())
    if len(shape) == 2:
        runs = decode_runs(packed, True, FLOAT32, execution)
        np.testing.assert_array_equal(np.concatenate(list(runs)), values.T.ravel())


def test_one_long_block_is_still_cut_in_pieces():
    packed, values = random_packed((1000, 1000), (600, 1000))
    runs = list(decode_runs(packed, False, FLOAT32, replace(choose_execution("cpu"), memory=500_000)))
    assert max(run.nbytes for run in runs) < 100_000
    np.testing.assert_array_equal(np.concatenate(runs), values.ravel())


@pytest.mark.parametrize(("scheme", "dtype"), [("u2", "f8"), ("q4", ml_dtypes.bfloat16), ("u8", "i2")])
def test_tables(device, scheme, dtype):
    rng = np.random.default_rng(0)
    words, table = random_words(rng, (3, 512), scheme), (rng.normal(size=1 << WIDTHS[scheme]) * 9).astype(dtype)
    result = decode(words, scheme=scheme, table=table, zero_point=0.25, scales=3, device=device)
    np.testing.assert_array_equal(result, (fields_of(words, scheme, table=table) - 0.25) * 3)


def test_scales_broadcast_without_a_block():
    words = random_words(rng := np.random.default_rng(0), (4, 6), "q8")
    by_row, by_column = rng.normal(size=(4, 1)), rng.integers(0, 9, 6)
    expected = (fields_of(words, "q8") - by_column.astype("f4")) * by_row.astype("f4")
    np.testing.assert_array_equal(decode(words, scheme="q8", scales=by_row, zero_point=by_column), expected)
    np.testing.assert_array_equal(
        decode(words, scheme="q8", scales=by_row.ravel(), block=6, zero_point=by_column), expected
    )


def test_views_in_and_out():
    words = random_words(np.random.default_rng(0), (12, 10), "u8")
    canvas = np.zeros((10, 12), np.float32)
    assert decode(words[::-2].T, scheme="u8", out=canvas[:, ::2]).base is canvas
    np.testing.assert_array_equal(canvas[:, ::2], words[::-2].T)
    assert not canvas[:, 1::2].any()


def test_an_out_that_holds_the_input():
    out = np.zeros(1024, np.float32)
    out.view(np.uint8)[:1024] = expected = np.arange(1024) % 251
    np.testing.assert_array_equal(decode(out.view(np.uint8)[:1024], scheme="u8", out=out), expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_are_rounded_once_and_overflow_is_warned_of(device, dtype):
    words = np.arange(256, dtype=np.uint8)
    result = decode(words, scheme="u8", scales=1.2345, dtype=dtype, device=device)
    np.testing.assert_array_equal(result, (words * np.float32(1.2345)).astype(dtype))
    scale = 300 if dtype is np.float16 else 1.334e36
    with pytest.warns(RuntimeWarning, match="became infinite"):
        result = decode(words, scheme="u8", scales=scale, dtype=dtype, device=device)
    assert np.isinf(result[-1])


def test_cupy_in_and_out(cuda):
    import cupy

    words, scales = random_words(np.random.default_rng(0), (5, 64), "q4"), np.float32([[1], [2], [3], [4], [5]])
    result = decode(cupy.asarray(words), scheme="q4", scales=cupy.asarray(scales), global_scale=2)
    assert isinstance(result, sys.modules["cupy"].ndarray)
    np.testing.assert_array_equal(result.get(), fields_of(words, "q4") * scales * 2)


def test_an_empty_array():
    assert decode(np.zeros((0, 4), np.uint8), scheme="q4").shape == (0, 8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheme": "q5"}, "scheme.*q5"),
        ({"scheme": None}, "needs a scheme"),
        ({"scales": np.ones((2, 3)), "block": (2, 8)}, r"\(2, 3\).*blocks of 2x8 need \(2, 2\)"),
        ({"scales": np.ones((1, 2)), "block": (2, 8)}, r"need \(2, 2\)"),
        ({"scales": np.ones(4)}, "does not broadcast.*`block`"),
        ({"scales": np.ones(4, complex)}, "integers or floats"),
        ({"scales": 1e60}, "no finite float32"),
        ({"block": (1, 1, 1)}, "3 sizes"),
        ({"block": 0}, "at least 1"),
        ({"block": 2.5}, "whole lengths"),
        ({"length": "15"}, "length must be an integer"),
        ({"tensor": 3}, "no tensors to choose among"),
        ({"scales": np.ma.ones((4, 1))}, "has a mask"),
        ({"length": 14}, "from 15 to 16"),
        ({"table": np.ones(15)}, "15 entries, and must have 16"),
        ({"dtype": "float64"}, "float32, float16 or bfloat16"),
        ({"out": np.empty((4, 8), np.float32)}, r"out must be float32 \(4, 16\)"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        decode(np.zeros((4, 8), np.uint8), **{"scheme": "q4"} | options)
