"""Decoding 4.2 million values into a warm buffer, and reducing them without decoding first, on one thread."""

import ctypes
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import gguf
import numpy as np

from benchmarks.timing import Row, best_times, mean_of, require, versus
from tiletool.ops.decode import ggml
from tiletool.ops.decode.operation import Decoding
from tiletool.ops.decode.packed import Packed, Part
from tiletool.ops.reduce.arrays import reduce_array
from tiletool.ops.reduce.operation import Reducing
from tiletool.ops.reduce.reduction import Reduction
from tiletool.runtime.executor import Executor
from tiletool.tensor.description import bare_array
from tiletool.tensor.readers import ArrayReader
from tiletool.tensor.tensor import Tensor
from tiletool.tuning.choice import choose_execution

SHAPE = (1024, 4096)
FORMATS = ("Q4_0", "Q8_0", "Q4_K", "Q6_K", "IQ4_XS", "MXFP4")


def rows():
    execution, out = choose_execution("cpu", jobs=1), np.empty(np.prod(SHAPE), np.float32)
    beside_ggml = []
    for name in FORMATS:
        words, packed = random_tensor(name)

        def decode(packed=packed):
            Decoding(packed, False, packed.shape, out.dtype, execution).fill(out)

        decode()
        by_gguf = partial(gguf.dequantize, words, gguf.GGMLQuantizationType[name])
        require(np.array_equal(out, expected := by_gguf().ravel()), name)
        yield versus(name, "gguf.dequantize", *best_times(decode, by_gguf, seconds=0.3, rounds=3))
        if by_ggml := ggml_decoder(name, words, out):
            ours, theirs, fill = best_times(decode, by_ggml, partial(out.fill, 1))
            by_ggml()
            require(np.array_equal(out, expected), name)
            # Either target will do, and the fill is the one to meet where ggml is faster than 85% of it.
            beside_ggml.append(versus(name, "ggml", ours, theirs, 1 if theirs * 0.85 > fill else None))
            yield beside_ggml[-1]
            yield versus(name, "filling the buffer", ours, fill, None if beside_ggml[-1].target else 0.85)
        yield from fused(name, packed, decode, out.reshape(SHAPE), execution)
    if beside_ggml:
        yield mean_of(beside_ggml, target=1.5)
    yield vocabulary()


def random_tensor(name, shape=SHAPE):
    format = next(each for each in ggml.BY_TYPE_ID.values() if each.name == name)
    blocks = np.random.default_rng(0).integers(0, 256, (np.prod(shape) // format.values, format.size), np.uint8)
    # Scales as real files have them: neither infinite nor subnormal.
    for byte in {"Q4_K": (1, 3), "Q6_K": (209,), "MXFP4": ()}.get(name, (1,)):
        blocks[:, byte] = blocks[:, byte] & 0x0F | 0x20
    if name == "MXFP4":
        blocks[:, 0] = blocks[:, 0] % 8 + 120
    words = blocks.reshape(shape[0], -1)
    return words, Packed.of(shape, {"codes": Part(name, ArrayReader(words))}, ggml.blocks, format)


def ggml_decoder(name, words, out):
    if not (library := os.environ.get("GGML_BASE_LIBRARY")):
        return None
    function = getattr(ctypes.CDLL(library), f"dequantize_row_{name.lower().replace('_k', '_K')}")
    function.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64
    return partial(function, words.ctypes.data, out.ctypes.data, out.size)


def fused(name, packed, decode, decoded, execution):
    for op, axes in [("absmax", (0, 1)), *([("std", (0, 1)), ("sum", (1,)), ("max", (0,))] if name == "Q4_K" else [])]:
        reduction = Reduction((op,), axes)

        def ours(reduction=reduction):
            tensor = Tensor(bare_array(packed.shape, packed.dtype), lambda _: packed, scheme=name)
            return [piece.arrays[0].ravel() for piece in Reducing(tensor, reduction, execution).pieces(Executor())]

        def apart(reduction=reduction, op=op):
            decode()
            return reduce_array(decoded, reduction, execution)[op]

        case = f"{name}, fused {op}" + (f" of axis {axes[0]}" if len(axes) == 1 else "")
        require(np.array_equal(np.concatenate(ours()), apart().ravel()), case)
        peer, theirs = ("decode alone", decode) if op == "absmax" else ("decode, then reduce", apart)
        yield versus(case, peer, *best_times(ours, theirs, seconds=0.5), target=1)


def vocabulary() -> Row:
    with tempfile.TemporaryDirectory() as folder:
        sides = []
        for count in (150_000, 3):
            writer = gguf.GGUFWriter(path := Path(folder, f"{count}.gguf"), "llama")
            writer.add_token_list([f"token{number}" for number in range(count)])
            writer.add_token_types([1] * count)
            writer.add_token_merges([f"to ken{number}" for number in range(count)])
            writer.add_tensor("weight", np.ones((4, 4), np.float32))
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
            writer.close()
            command = [sys.executable, "-m", "tiletool", "info", path]
            sides.append(partial(subprocess.run, command, check=True, capture_output=True))
        return versus("`info` with 150,000 tokens and merges", "3 tokens", *best_times(*sides, seconds=2), target=0.5)
