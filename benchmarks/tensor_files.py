"""Whole commands on tensors and models in the page cache, with start-up, a warm kernel cache and every core."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import safetensors
import tifffile

from benchmarks.decoding import finish
from benchmarks.programs import TILETOOL, llama_cpp, run, script, times_into
from benchmarks.timing import require, versus

PLANE = (1024, 1024)
# The shape of SmolLM2-135M. Its rows of 576 are no multiple of 256, so Q4_K_M is a mix of four formats.
WIDTH, HIDDEN, KEYS, LAYERS, TOKENS = 576, 1536, 192, 30, 49152
LAYER = {
    "attn_norm": (WIDTH,),
    "attn_q": (WIDTH, WIDTH),
    "attn_k": (KEYS, WIDTH),
    "attn_v": (KEYS, WIDTH),
    "attn_output": (WIDTH, WIDTH),
    "ffn_norm": (WIDTH,),
    "ffn_gate": (HIDDEN, WIDTH),
    "ffn_up": (HIDDEN, WIDTH),
    "ffn_down": (WIDTH, HIDDEN),
}


def write_stack(path, planes):
    create = np.lib.format.open_memmap if path.suffix == ".npy" else tifffile.memmap
    stack, rng = create(path, mode="w+", shape=(planes, *PLANE), dtype=np.uint16), np.random.default_rng(0)
    for plane in stack:
        plane[...] = rng.integers(0, 1 << 16, PLANE, np.uint16)
    stack.flush()
    return path


def projection(root, suffix, planes, target):
    source, out = write_stack(root / f"stack{suffix}", planes), root / "out"
    case = f"`max` over axis 0 of a {planes * 2:,} MB uint16 `{suffix}`"
    ours, theirs = (out / f"{name}{suffix}" for name in ("ours", "theirs"))
    sides = (
        partial(run, TILETOOL, "reduce", source, "--op", "max", "--axis", "0", "-o", ours, "-q"),
        partial(script, "numpy_max.py", source, theirs),
    )
    times = times_into(out, *sides, seconds=3)
    sides[0]()
    require(np.array_equal(*map(np.load if suffix == ".npy" else tifffile.imread, (ours, theirs))), case)
    source.unlink()
    return versus(case, "NumPy on a memory map", *times, target)


def write_model(path):
    writer, rng = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(9)
    writer.add_head_count_kv(3)
    writer.add_layer_norm_rms_eps(1e-5)
    layers = {f"blk.{layer}.{name}": shape for layer in range(LAYERS) for name, shape in LAYER.items()}
    for name, shape in ({"token_embd": (TOKENS, WIDTH), "output_norm": (WIDTH,)} | layers).items():
        weights = rng.standard_normal(shape, np.float32) / 50
        writer.add_tensor(f"{name}.weight", weights.astype(np.float16) if len(shape) == 2 else weights)
    finish(writer)
    return path


def model(root, quantize):
    case, out = "A Q4_K_M model of 135 M weights to bfloat16", root / "out"
    run(quantize, write_model(root / "float16.gguf"), source := root / "model.gguf", "Q4_K_M")
    ours, theirs = out / "ours.safetensors", out / "theirs.gguf"
    sides = (
        partial(run, TILETOOL, "decode", source, "--dtype", "bfloat16", "-o", ours, "-q"),
        partial(run, quantize, "--allow-requantize", source, theirs, "BF16"),
    )
    times = times_into(out, *sides, seconds=3)
    sides[0]()
    decoded = dict(safetensors.deserialize(ours.read_bytes()))
    matrices = [tensor for tensor in gguf.GGUFReader(theirs).tensors if len(tensor.shape) == 2]
    require(all(bytes(decoded[tensor.name]["data"]) == tensor.data.tobytes() for tensor in matrices), case)
    return versus(case, "llama-quantize", *times, 1.1)


def rows():
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        yield projection(root, ".npy", 256, 0.6)
        yield projection(root, ".tif", 256, 0.6)
        yield projection(root, ".npy", 2048, 1)
        if quantize := llama_cpp("bin/llama-quantize"):
            yield model(root, quantize)
        else:
            print("skipped: the model needs LLAMA_CPP_PREFIX", file=sys.stderr)
