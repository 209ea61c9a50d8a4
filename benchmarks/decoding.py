"""`tiletool.decode` of 4.2 million values from a cached GGUF into a warm buffer, on one thread."""

import ctypes
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import gguf
import numpy as np

import tiletool
from benchmarks.programs import llama_cpp
from benchmarks.timing import best_times, mean_of, require, versus

SHAPE = (1024, 4096)
FORMATS = ("Q4_0", "Q8_0", "Q4_K", "Q6_K", "IQ4_XS", "MXFP4")
SMALLEST = ("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "TQ1_0")


def rows():
    with tempfile.TemporaryDirectory() as name:
        yield from tensors(Path(name))
        yield vocabulary(Path(name))


def tensors(folder):
    out, beside_ggml = np.empty(SHAPE, np.float32), []
    for name in (*FORMATS, *SMALLEST):
        kind = gguf.GGMLQuantizationType[name]
        writer = gguf.GGUFWriter(path := folder / f"{name}.gguf", "llama")
        writer.add_tensor("weight", words := random_words(kind), raw_dtype=kind)
        finish(writer)
        decode = partial(tiletool.decode, path, "weight", out, device="cpu", jobs=1)
        by_gguf = partial(gguf.dequantize, words, kind)
        require(np.array_equal(decode(), expected := by_gguf()), name)
        yield versus(name, "gguf.dequantize", *best_times(decode, by_gguf, seconds=0.3, rounds=3))
        if by_ggml := ggml_decoder(name, words, out):
            row = versus(name, "ggml", *best_times(decode, by_ggml), 1 if name in SMALLEST else 0.9)
            beside_ggml += [row] * (name in FORMATS)
            require(np.array_equal(out, expected), name)
            yield row
        if name == "Q4_K":
            yield from fused(name, path, decode)
    if beside_ggml:
        yield mean_of(beside_ggml, target=2)


def random_words(kind, shape=SHAPE):
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(0).integers(0, 256, (np.prod(shape) // values, size), np.uint8)
    # Scales as real files have them: neither infinite nor subnormal.
    for byte in {"Q4_K": (1, 3), "Q6_K": (209,), "MXFP4": (), "IQ1_M": (55,), "TQ1_0": (53,)}.get(kind.name, (1,)):
        blocks[:, byte] = blocks[:, byte] & 0x0F | 0x20
    if kind.name == "MXFP4":
        blocks[:, 0] = blocks[:, 0] % 8 + 120
    return blocks.reshape(shape[0], -1)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def ggml_decoder(name, words, out):
    if not (library := llama_cpp("lib*/libggml-base.*")):
        return None
    function = getattr(ctypes.CDLL(library), f"dequantize_row_{name.lower().replace('_k', '_K')}")
    function.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64
    return partial(function, words.ctypes.data, out.ctypes.data, out.size)


def fused(name, path, decode):
    for op, axis in (("absmax", None), ("std", None), ("sum", 1), ("max", 0)):

        def ours(op=op, axis=axis):
            return tiletool.reduce(tiletool.open(path, "weight"), op, axis, device="cpu", jobs=1)

        def apart(op=op, axis=axis):
            return tiletool.reduce(decode(), op, axis, device="cpu", jobs=1)

        case = f"{name}, fused {op}" + ("" if axis is None else f" of axis {axis}")
        require(np.array_equal(ours(), apart()), case)
        peer, theirs = ("decode alone", decode) if op == "absmax" else ("decode, then reduce", apart)
        yield versus(case, peer, *best_times(ours, theirs, seconds=0.5), target=1)


def vocabulary(folder):
    sides = []
    for count in (150_000, 3):
        writer = gguf.GGUFWriter(path := folder / f"{count}.gguf", "llama")
        writer.add_token_list([f"token{number}" for number in range(count)])
        writer.add_token_types([1] * count)
        writer.add_token_merges([f"to ken{number}" for number in range(count)])
        writer.add_tensor("weight", np.ones((4, 4), np.float32))
        finish(writer)
        command = [sys.executable, "-m", "tiletool", "info", path]
        sides.append(partial(subprocess.run, command, check=True, capture_output=True))
    return versus("`info` with 150,000 tokens and merges", "3 tokens", *best_times(*sides, seconds=2), target=0.5)
