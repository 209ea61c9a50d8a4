"""The variants of each safetensors convention that have no file from their maker, and what is refused."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.checkpoints.building import (
    E4M3,
    E5M2,
    E8M0,
    WEIGHT,
    Layer,
    awq,
    compressed,
    compressed_settings,
    decoded,
    fp8_blocks,
    gpt_oss,
    gptq,
    integers,
    layer,
    listing,
    mlx,
    modelopt_nvfp4,
    nf4,
    normal,
    refusal,
    save,
    spread,
    write_header,
)
from tiletool.formats.opening import opened
from tiletool.tensor.tensor import Reading

SHUFFLED = np.random.default_rng(5).permutation(96) // 32


def fp8_exponents(label, role="weight_scale_inv"):
    source, exponents = fp8_blocks(), (120 + integers(4, 3, 3)).astype(np.uint8)
    values = source.tensors[WEIGHT].astype(np.float32) * spread(exponents.view(E8M0), (8, 16), (20, 40))
    return replace(source.changed(**{"weight_scale_inv": None, role: exponents.view(label)}), values=values)


def fp8_scaled(settings, scale_shape, shape=(6, 40), kind=E4M3):
    codes, scales = normal(*shape, dtype=kind), np.array(normal(2, *scale_shape)[1])
    values = codes.astype(np.float32) * scales.reshape(*scale_shape, *[1] * (len(shape) - len(scale_shape)))
    return layer(settings, values, weight=codes, weight_scale=scales, input_scale=np.float32(3))


def compressed_fp8(**weights):
    return compressed_settings("float-quantized", num_bits=8, type="float", **weights)


def compressed_fp8_blocks():
    source = fp8_blocks()
    renamed = source.changed(weight_scale_inv=None, weight_scale=source.tensors["layer.weight_scale_inv"])
    return replace(renamed, settings=compressed_fp8(strategy="block", block_structure=[8, 16]))


def compressed_int8():
    codes, scales, zeros = (integers(8, 6, 40) - 128).astype(np.int8), normal(6, 1), integers(8, 6, 1) - 128
    settings = compressed_settings("int-quantized", num_bits=8, strategy="channel", symmetric=False)
    values = (codes - zeros).astype(np.float32) * scales
    return layer(settings, values, weight=codes, weight_scale=scales, weight_zero_point=zeros.astype(np.int8))


VARIANTS = {
    "fp8 experts": fp8_blocks((3, 20, 40)),
    "fp8 in blocks longer than a tile": fp8_blocks((5, 1400), (2, 600)),
    "fp8 with E8M0 scales": fp8_exponents(E8M0, "scale"),
    "fp8 with exponents as bytes": fp8_exponents(np.uint8),
    "fp8 by tensor": fp8_scaled({"quant_method": "fp8"}, (), kind=E5M2),
    "fp8 by row": fp8_scaled({"quant_method": "fbgemm_fp8"}, (6, 1)),
    "modelopt fp8": fp8_scaled({"quant_method": "modelopt", "quant_algo": "FP8"}, ()),
    "modelopt fp8 by expert": fp8_scaled({"quant_method": "modelopt", "quant_algo": "FP8"}, (3,), (3, 6, 40)),
    "modelopt nvfp4": modelopt_nvfp4(),
    "compressed fp8 by tensor": fp8_scaled(compressed_fp8(strategy="tensor"), (1,)),
    "compressed fp8 by block": compressed_fp8_blocks(),
    "compressed int8": compressed_int8(),
    "compressed, padded words": compressed(3, "packed", is_padded=True, shape=(24, 96)),
    "compressed, unpacked zero points": compressed(zeros="signed"),
    "compressed, reordered": compressed(zeros="packed", groups=SHUFFLED),
    "compressed, unset order": compressed().changed(weight_g_idx=np.full(96, -1, np.int32)),
    "compressed experts": compressed(5, shape=(2, 7, 80)),
    "gptq in one group": gptq(group=-1),
    "gptq without g_idx": gptq().changed(g_idx=None),
    "gptq with a layer's own width": gptq(8).changed({"bits": 4, "dynamic": {"+:layer": {"bits": 8}, "-:head": {}}}),
    "gpt-oss as OpenAI names it": gpt_oss("."),
    "nf4 without a config": nf4(),
    "mlx experts": mlx(shape=(2, 3, 64)),
    "mlx with a layer's own mode": mlx(8, 16).changed({"bits": 4, "mode": "mxfp4", "layer": {"bits": 8}}),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_equal_numpy(tmp_path, name):
    path = (variant := VARIANTS[name]).write(tmp_path)
    assert [(name, shape) for name, (shape, _) in listing(path).items()] == [(WEIGHT, variant.values.shape)]
    np.testing.assert_array_equal(decoded(path), variant.values, strict=True)
    np.testing.assert_array_equal(decoded(path, memory=8192), variant.values)


def test_each_layer_finds_its_own_config_group(tmp_path):
    layers = {
        "a": compressed(zeros="packed"),
        "b": compressed(8, group=48),
        "c": compressed_fp8_blocks(),
        "d": compressed(),
    }
    tensors = {key + name: tensor for key, each in layers.items() for name, tensor in each.tensors.items()}
    groups = {key: each.settings["config_groups"]["group_0"] for key, each in layers.items()}
    path = Layer(tensors, compressed_settings("mixed-precision") | {"config_groups": groups}).write(tmp_path)
    for key, each in layers.items():
        np.testing.assert_array_equal(decoded(path, key + WEIGHT), each.values)


def test_a_weight_that_fits_two_config_groups_is_not_guessed_at(tmp_path):
    groups = {size: compressed(group=size).settings["config_groups"]["group_0"] for size in (32, 40)}
    assert "fits several" in refusal(compressed().changed({"config_groups": groups}).write(tmp_path))


@pytest.mark.parametrize("groups", [None, SHUFFLED])
def test_only_reordered_groups_are_gathered(tmp_path, groups):
    with opened(str(gptq(groups=groups).write(tmp_path)), ()) as file:
        assert ("groups" in file.tensors[WEIGHT]().open(Reading()).parts) == (groups is not None)


@pytest.mark.parametrize(
    ("source", "configs"),
    [
        (gptq(), {"config.json": {"text_config": {"quantization_config": gptq().settings}}}),
        (gptq(), {"quantize_config.json": {"bits": 4, "group_size": 32, "checkpoint_format": "gptq_v2"}}),
        (
            gptq(),
            {
                "config.json": {"quantization_config": gptq().settings | {"checkpoint_format": None}},
                "quantize_config.json": {"checkpoint_format": "gptq_v2"},
            },
        ),
        (compressed(), {"config.json": {"compression_config": compressed().settings}}),
        (modelopt_nvfp4(), {"config.json": {}, "hf_quant_config.json": {"quantization": {"quant_algo": "NVFP4"}}}),
    ],
)
def test_settings_are_found_wherever_their_writer_put_them(tmp_path, source, configs):
    for name, config in configs.items():
        (tmp_path / name).write_text(json.dumps(config), encoding="utf-8-sig")
    np.testing.assert_array_equal(decoded(source.changed(None).write(tmp_path)), source.values)


def test_tensors_that_are_not_quantized_stay_as_they_are(tmp_path):
    plain = {
        "layer.bias": normal(16, dtype=np.float16),
        "norm.weight": normal(4),
        "norm.scale": normal(1),
        "position_ids": np.arange(6)[None],
        "mask": np.tri(3, dtype=np.uint8),
        "num_blocks": np.array(3),
    }
    path = replace(source := gptq(), tensors=source.tensors | plain).write(tmp_path)
    assert listing(path).keys() == {WEIGHT, *plain}
    for name, tensor in plain.items():
        np.testing.assert_array_equal(decoded(path, name), tensor, strict=True)


def test_integers_in_a_file_of_data_are_plain(tmp_path):
    tensors = {"depth": np.uint16([[1, 2]]), "depth_scale": normal(1), "edge.weight": np.int32([4, 5])}
    assert listing(save(tmp_path / "d.safetensors", tensors)) == {n: (t.shape, None) for n, t in tensors.items()}


@pytest.mark.parametrize(("kind", "shape"), [(E4M3, (16, 16)), (E5M2, (256,)), (E8M0, (256,)), (E4M3, ())])
def test_fp8_without_scales_is_widened(tmp_path, kind, shape):
    codes = np.arange(256, dtype=np.uint8).view(kind).reshape(shape) if shape else np.array(1.5, kind)
    np.testing.assert_array_equal(decoded(save(tmp_path / "m.safetensors", {WEIGHT: codes})), codes.astype(np.float32))


@pytest.mark.parametrize(
    "source", [fp8_blocks(), gptq(), awq(), compressed(), compressed_int8(), mlx(), modelopt_nvfp4()]
)
def test_without_its_config_a_weight_is_refused(tmp_path, source):
    path = source.changed(None).write(tmp_path)
    assert [(name, scheme) for name, (_, scheme) in listing(path).items()] == [(WEIGHT, "unknown")]
    assert "no config.json" in refusal(path)


@pytest.mark.parametrize(
    "tensors",
    [
        {WEIGHT: normal(4, 4, dtype=E4M3), "layer.qscale_weight": normal(1)},
        {WEIGHT: normal(4, 4, dtype=E4M3), "layer.scale_weight": normal(1)},
        {"layer.W_q": np.zeros((4, 4), np.uint8), "layer.scale": normal(4)},
        {"experts": normal(2, 4, 4, dtype=E4M3), "experts_scale_inv": normal(2)},
        {"other.weight": normal(4, 4, dtype=E4M3), **fp8_blocks().tensors},
    ],
)
def test_codes_with_strange_or_lost_scales_are_not_taken_for_numbers(tmp_path, tensors):
    assert "it is quantized" in refusal(save(tmp_path / "m.safetensors", tensors), next(iter(tensors)))


def test_a_config_that_names_no_method_is_not_guessed_at(tmp_path):
    assert "has no quant_method" in refusal(gptq().changed({"quant_method": None}).write(tmp_path))


def test_a_damaged_config_matters_only_to_quantized_weights(tmp_path):
    path = gptq().changed(bias=normal(16)).write(tmp_path)
    (tmp_path / "config.json").write_text('{"quantization_config": ')
    assert "config.json is not valid JSON" in refusal(path)
    np.testing.assert_array_equal(decoded(path, "layer.bias"), normal(16))


UNSUPPORTED = {
    "aqlm": Layer({WEIGHT: np.zeros((4, 4), np.int16)}, {"quant_method": "aqlm"}),
    "auto-round": gptq().changed({"quant_method": "auto-round"}),
    "gptq-marlin": gptq().changed({"checkpoint_format": "marlin"}),
    "gptq-v2-int5": gptq(5),
    "gptq packed in int16": gptq().changed({"pack_dtype": "int16"}),
    "awq-gemv": awq().changed({"version": "GEMV"}),
    "compressed-tensors-marlin-24": compressed().changed({"format": "marlin-24"}),
    "modelopt-w4a8_awq": modelopt_nvfp4().changed({"quant_algo": "W4A8_AWQ"}),
    "modelopt-nvfp4 with pre_quant_scale": modelopt_nvfp4().changed(pre_quant_scale=normal(64)),
    "mlx-mxfp8": mlx(8).changed({"mode": "mxfp8"}),
    "mlx-nvfp4 with global_scale": mlx().changed({"mode": "nvfp4"}, biases=None, global_scale=normal(1)),
    "bitsandbytes-int8": layer(None, None, weight=np.zeros((4, 4), np.int8), SCB=normal(4)),
    "fp8 with I8 weights": fp8_blocks().changed(weight=np.zeros((20, 20), np.int8)),
}


@pytest.mark.parametrize("scheme", UNSUPPORTED)
def test_other_schemes_are_listed_and_refused_by_name(tmp_path, scheme):
    source = UNSUPPORTED[scheme]
    path = replace(source, tensors=source.tensors | {"norm": normal(4)}).write(tmp_path)
    assert {name: found for name, (_, found) in listing(path).items()} == {WEIGHT: scheme, "norm": None}
    assert f"the scheme {scheme} is not supported" in refusal(path)
    np.testing.assert_array_equal(decoded(path, "norm"), normal(4))


WRONG = {
    "layer.weight_scale_inv has the shape (3, 2)": fp8_blocks().changed(weight_scale_inv=normal(3, 2)),
    "layer.weight_scale_inv has the shape (3, 3)": fp8_blocks().changed({"weight_block_size": None}),
    "layer.weight_scale_inv has the type I32": fp8_blocks().changed(weight_scale_inv=np.ones((3, 3), np.int32)),
    "layer.weight_scale_inv is missing": fp8_blocks().changed(weight_scale_inv=None),
    "weight_block_size must be a list of two sizes, and is [0, 16]": fp8_blocks().changed(
        {"weight_block_size": [0, 16]}
    ),
    "layer.g_idx names group 3, and the groups are 0 to 2": gptq().changed(g_idx=np.int32([3] * 96)),
    "layer.g_idx names group -1": gptq().changed(g_idx=np.int32([-1] * 96)),
    "not the 32 inputs of layer.g_idx": gptq().changed(g_idx=np.int32([0] * 32)),
    "layer.scales has the shape (2, 16)": gptq(groups=SHUFFLED).changed(scales=normal(2, 16)),
    "layer.qzeros is missing": gptq().changed(qzeros=None),
    "layer.qweight has the type F32": gptq().changed(qweight=normal(12, 16)),
    "layer.qweight has the shape (12,)": gptq().changed(qweight=np.zeros(12, np.int32)),
    'in config.json, quantization_config.bits must be an integer from 1 to 1,073,741,824, and is "4"': gptq().changed(
        {"bits": "4"}
    ),
    "group_size must be a size": gptq().changed({"group_size": 0}),
    "layer.qzeros has the shape": gptq().changed({"quant_method": "awq", "checkpoint_format": None}, g_idx=None),
    "layer.weight is there twice": gptq().changed(weight=normal(16, 96)),
    "layer.weight_packed has the shape (12, 12)": compressed().changed(weight_shape=np.array([12, 1 << 40])),
    "the weight in layer.weight_shape": compressed().changed(weight_shape=np.array([12, -96])),
    "layer.weight_zero_point is missing": compressed(zeros="packed").changed(weight_zero_point=None),
    "layer.weight_g_idx names group 7": compressed().changed(weight_g_idx=np.int32([7] * 96)),
    "config_groups must be an object": compressed().changed({"config_groups": [1]}),
    "layer.weight_scale_2 has 2 entries": modelopt_nvfp4().changed(weight_scale_2=normal(2)),
    "layer.biases is missing": mlx().changed(biases=None),
    "layer.scales is missing": mlx().changed(scales=None, biases=None),
    "layer.scales has the shape (6, 2)": mlx().changed({"group_size": 16}),
    "layer.weight_scales is missing": gpt_oss().changed(None, weight_scales=None),
    "layer.weight has the shape (320,)": nf4(shape=[1 << 20, 1 << 20]),
    "blocksize must be an integer": nf4(blocksize=0),
    "nested_offset must be a number": nf4(nested_offset=10**400),
    "layer.weight.quant_map has 15 entries": nf4().changed(None, **{"weight.quant_map": normal(15)}),
    "bitsandbytes__nf4 is missing": nf4().changed(None, **{"weight.quant_state.bitsandbytes__nf4": None}),
}


@pytest.mark.parametrize("cause", WRONG)
def test_wrong_tensors_and_settings_are_named(tmp_path, cause):
    assert cause in refusal(WRONG[cause].write(tmp_path))


def test_a_type_that_is_not_read_is_listed_and_refused(tmp_path):
    path = write_header(
        tmp_path / "m.safetensors", {"t": {"dtype": "F6_E2M3", "shape": [4], "data_offsets": [0, 3]}}, bytes(3)
    )
    assert listing(path) == {"t": ((4,), "F6_E2M3")}
    assert "the type F6_E2M3 is not supported" in refusal(path, "t")
