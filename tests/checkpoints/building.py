"""Small checkpoints, written by the gguf and safetensors libraries, with their values worked out in NumPy."""

import json
from dataclasses import dataclass, replace

import gguf
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.pulling import decode_runs
from tiletool.errors import InputError, ignoring, listening
from tiletool.formats.opening import opened
from tiletool.ops.decode.packed import Packed
from tiletool.tensor.tensor import Reading
from tiletool.tuning.choice import choose_execution

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
E4M3, E5M2, E8M0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu
WEIGHT = "layer.weight"


def listing(path, warn=pytest.fail):
    """Each tensor's shape and scheme."""
    with listening(lambda caveat: warn(str(caveat))), opened(str(path), ()) as file:
        sources = {name: read() for name, read in file.tensors.items()}
    return {name: (source.description.shape, source.scheme) for name, source in sources.items()}


def decoded(path, name=WEIGHT, memory=1 << 30, preset=None):
    with ignoring(), opened(str(path), [name]) as file:
        source = file.tensors[name]()
        if not isinstance(stored := source.open(Reading()), Packed):
            return source.samples()
        execution = replace(choose_execution("cpu", 1, preset), memory=memory)
        runs = decode_runs(stored, source.order == (1, 0), np.dtype(np.float32), execution)
        return np.concatenate([run.ravel() for run in runs]).reshape(source.description.shape)


def refusal(path, name=WEIGHT):
    with pytest.raises(InputError) as caught:
        decoded(path, name)
    return str(caught.value)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def integers(bits, *shape):
    return np.random.default_rng([bits, *shape]).integers(0, 1 << bits, shape)


def write_gguf(path, tensors, prepare=lambda writer: None, **options):
    """A tensor is an array, or the bytes of its blocks with the name of their type."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    prepare(writer)
    for name, tensor in tensors.items():
        blocks, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, blocks, raw_dtype=kind and gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def q8_0(*shape):
    return gguf.quantize(normal(*shape), gguf.GGMLQuantizationType.Q8_0), "Q8_0"


def dequantized(tensor):
    blocks, kind = tensor
    return gguf.dequantize(blocks, gguf.GGMLQuantizationType[kind])


def save(path, tensors):
    save_file({name: np.array(tensor, order="C") for name, tensor in tensors.items()}, path)
    return path


def write_header(path, header, data=b""):
    """For what the library would not write."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def write_shards(folder, shards):
    names = [f"model-{number:05}-of-{len(shards):05}.safetensors" for number in range(1, len(shards) + 1)]
    weight_map = {tensor: name for name, shard in zip(names, shards, strict=True) for tensor in shard}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    return [save(folder / name, shard) for name, shard in zip(names, shards, strict=True)]


@dataclass(frozen=True)
class Layer:
    tensors: dict
    settings: dict | None
    values: np.ndarray | None = None

    def changed(self, settings=(), **tensors):
        """With other settings, and with other tensors, or None for none, by the last part of their names."""
        merged = self.tensors | {f"layer.{name}": tensor for name, tensor in tensors.items()}
        kept = {name: tensor for name, tensor in merged.items() if tensor is not None}
        return Layer(kept, None if settings is None else self.settings | dict(settings), self.values)

    def write_config(self, folder):
        key = "quantization_config" if "quant_method" in self.settings else "quantization"
        (folder / "config.json").write_text(json.dumps({key: self.settings}))

    def write(self, folder):
        folder.mkdir(exist_ok=True)
        if self.settings is not None:
            self.write_config(folder)
        return save(folder / "model.safetensors", self.tensors)


def layer(settings, values, **tensors):
    return Layer({f"layer.{name}": tensor for name, tensor in tensors.items()}, settings, values)


def packed(codes, bits, axis=-1, dtype=np.int32, is_padded=False):
    """A stream of bits along an axis. If `is_padded`, each word holds whole values only."""
    codes, word_bits = np.moveaxis(codes, axis, -1), 8 * np.dtype(dtype).itemsize
    stream = (codes[..., None] >> np.arange(bits) & 1).reshape(*codes.shape[:-1], -1).astype(np.uint8)
    used = word_bits // bits * bits if is_padded else word_bits
    stream = np.pad(stream, [*[(0, 0)] * (stream.ndim - 1), (0, -stream.shape[-1] % used)])
    words = np.pad(stream.reshape(*codes.shape[:-1], -1, used), [*[(0, 0)] * codes.ndim, (0, word_bits - used)])
    return np.moveaxis(np.packbits(words, axis=-1, bitorder="little").view(dtype)[..., 0], -1, axis)


def spread(scales, block, shape):
    """The scale of each value."""
    rows, columns = (np.arange(size) // length for size, length in zip(shape[-2:], block, strict=True))
    return scales.astype(np.float32)[..., rows[:, None], columns]


def blocks_of(shape, block):
    return *shape[:-2], *(-(-size // length) for size, length in zip(shape[-2:], block, strict=True))


def fp8_blocks(shape=(20, 40), block=(8, 16)):
    codes, scales = normal(*shape, dtype=E4M3), normal(*blocks_of(shape, block))
    values = codes.astype(np.float32) * spread(scales, block, shape)
    return layer({"quant_method": "fp8", "weight_block_size": block}, values, weight=codes, weight_scale_inv=scales)


def gptq(bits=4, group=32, groups=None, inputs=96, outputs=16):
    """Version 2."""
    groups = np.arange(inputs) // (inputs if group < 0 else group) if groups is None else groups
    codes, zeros = integers(bits, inputs, outputs), integers(bits, groups.max() + 1, outputs)
    scales = normal(*zeros.shape, dtype=np.float16)
    values = (codes - zeros[groups]).astype(np.float32) * scales[groups].astype(np.float32)
    settings = {"quant_method": "gptq", "bits": bits, "group_size": group, "checkpoint_format": "gptq_v2"}
    tensors = {"qweight": packed(codes, bits, 0), "qzeros": packed(zeros, bits), "g_idx": groups.astype(np.int32)}
    return layer(settings, values.T, **tensors, scales=scales)


def awq():
    source = gptq()
    tensors = {"qweight": packed(integers(4, 96, 16), 4), "g_idx": None}
    return replace(source.changed(**tensors), settings={"quant_method": "awq", "group_size": 32}, values=None)


def compressed_settings(layout, **weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": layout, "config_groups": groups}


def compressed(bits=4, zeros=None, is_padded=False, groups=None, shape=(12, 96), group=32):
    """`zeros` is None, "packed" or "signed"."""
    codes, scales = integers(bits, *shape), normal(*blocks_of(shape, (1, group)), dtype=ml_dtypes.bfloat16)
    points = integers(bits, *scales.shape) if zeros else np.full(scales.shape, 1 << bits - 1)
    tensors = {"weight_packed": packed(codes, bits, is_padded=is_padded), "weight_shape": np.array(shape)}
    if zeros:
        signed = (points - (1 << bits - 1)).astype(np.int8)
        tensors["weight_zero_point"] = packed(points, bits, -2, is_padded=is_padded) if zeros == "packed" else signed
    if groups is not None:
        tensors["weight_g_idx"] = groups.astype(np.int32)
    groups = np.arange(shape[-1]) // group if groups is None else groups
    values = (codes - points[..., groups]).astype(np.float32) * scales.astype(np.float32)[..., groups]
    weights = {"num_bits": bits, "type": "int", "strategy": "group", "group_size": group, "symmetric": not zeros}
    return layer(compressed_settings("pack-quantized", **weights), values, **tensors, weight_scale=scales)


def mlx(bits=4, group=32, shape=(6, 64)):
    codes, scales = integers(bits, *shape), normal(*blocks_of(shape, (1, group)), dtype=np.float16)
    biases = scales[..., ::-1]
    values = codes.astype(np.float32) * spread(scales, (1, group), shape) + spread(biases, (1, group), shape)
    words = packed(codes, bits, dtype=np.uint32)
    return layer({"bits": bits, "group_size": group}, values, weight=words, scales=scales, biases=biases)


def modelopt_nvfp4(shape=(6, 64)):
    codes, scales, overall = integers(4, *shape), normal(*blocks_of(shape, (1, 16)), dtype=E4M3), np.float32(0.37)
    values = E2M1[codes] * (spread(scales, (1, 16), shape) * overall)
    tensors = {"weight": packed(codes, 4, dtype=np.uint8), "weight_scale": scales, "weight_scale_2": overall}
    return layer({"quant_method": "modelopt", "quant_algo": "NVFP4"}, values, **tensors, input_scale=np.float32(3))


def gpt_oss(joint="_"):
    codes, exponents = integers(4, 2, 5, 64), (120 + integers(3, 2, 5, 2)).astype(np.uint8)
    values = E2M1[codes] * spread(exponents.view(E8M0), (1, 32), codes.shape)
    blocks = packed(codes, 4, dtype=np.uint8).reshape(2, 5, 2, 16)
    return Layer({f"{WEIGHT}{joint}blocks": blocks, f"{WEIGHT}{joint}scales": exponents}, None, values)


def nf4(**changes):
    """Doubly quantized. `changes` go into the weight's state."""
    codes, scale_codes, table, nested_table = integers(4, 640), integers(8, 10), normal(16), normal(256)
    nested_scales = normal(3)
    scales = nested_table[scale_codes] * nested_scales[np.arange(10) // 4] + np.float32(0.25)
    state = {"shape": [5, 128], "blocksize": 64, "nested_blocksize": 4, "nested_offset": 0.25} | changes
    tensors = {
        "": (codes[::2] << 4 | codes[1::2]).astype(np.uint8)[:, None],
        ".absmax": scale_codes.astype(np.uint8),
        ".quant_map": table,
        ".nested_absmax": nested_scales,
        ".nested_quant_map": nested_table,
        ".quant_state.bitsandbytes__nf4": np.frombuffer(json.dumps(state).encode(), np.uint8),
    }
    values = (table[codes] * scales.repeat(64)).reshape(5, 128)
    return Layer({WEIGHT + ending: tensor for ending, tensor in tensors.items()}, None, values)
