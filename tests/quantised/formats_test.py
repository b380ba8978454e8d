"""Quantised Hugging Face folders, against transformers on the weights that they stand for."""

import functools
import json

import pytest
import quantised_checkpoints as formats
import torch
from checkpoints import tiny_checkpoint
from harness import ingot
from language_model import LanguageModel, prompt_of
from safetensors.torch import load_file, save_file

LAYOUTS = {
    "gptq": formats.gptq(),
    "gptq_act_order": formats.gptq(desc_act=True),
    "gptq_v2_8_bits": formats.gptq(bits=8, group_size=-1, checkpoint_format="gptq_v2"),
    "awq": formats.awq(),
    "packed_int4": formats.pack_quantized(),
    "packed_int4_zeros": formats.pack_quantized(symmetric=False, actorder="group"),
    "packed_int8": formats.pack_quantized(bits=8, group_size=-1),
    "int8": formats.int_quantized(),
    "fp8_by_tensor": formats.float_quantized("tensor"),
    "fp8_by_row": formats.float_quantized("channel"),
    "block_fp8": formats.block_fp8((48, 64)),
}
SIZES = {"hidden_size": 128, "intermediate_size": 160, "moe_intermediate_size": 64, "vocab_size": 32}
# With every expert chosen, a rounding cannot change the choice.
ALL_EXPERTS = {"num_experts_per_tok": 4}


def requests():
    return [{"tokens": prompt_of(length, 32), "max_new_tokens": 3} for length in (1, 5, 41)]


def check(folder, family, stored_as, target):
    is_exact = target == "host"
    config = SIZES | (ALL_EXPERTS if family != "llama" and not is_exact else {})
    sizes = {name: size for name, size in config.items() if family == "qwen3_moe" or not name.startswith("moe")}
    model = LanguageModel(
        folder, family, "--dtype", "f32" if is_exact else "f16", target=target, stored_as=stored_as, **sizes
    )
    model.check_log_probabilities(requests(), 5e-4 if is_exact else 0.1)
    size, source = (
        (place / name).stat().st_size
        for place, name in [(model.path, "weights.safetensors"), (model.source, "model.safetensors")]
    )
    assert size < 1.15 * source
    return model


def in_turn(*names):
    """One folder cannot mix methods, but compressed-tensors may give each layer a scheme of its own."""
    layouts = [LAYOUTS[name] for name in names]
    groups = {name: settings["config_groups"]["group_0"] for name, (_, settings) in zip(names, layouts, strict=True)}
    places = {"q_proj": 0, "k_proj": 0, "v_proj": 1, "o_proj": 2, "gate_proj": 3, "up_proj": 3, "down_proj": 4}

    def write(name, weight):
        return layouts[(places[name.rpartition(".")[2]] + (".1." in name)) % len(layouts)][0](name, weight)

    return write, layouts[0][1] | {"format": "mixed-precision", "config_groups": groups}


MIXED = in_turn("packed_int4", "packed_int4_zeros", "packed_int8", "int8", "fp8_by_tensor", "fp8_by_row")


@pytest.mark.parametrize("name", ["gptq_act_order", "gptq_v2_8_bits", "compressed-tensors"])
def test_dense_layers(tmp_path, target, name):
    model = check(tmp_path, "llama", functools.partial(formats.quantise, layout=LAYOUTS.get(name, MIXED)), target)
    ingot("pack", model.path, model.source, "-o", tmp_path / "packed")
    assert (tmp_path / "packed").read_bytes() == (model.path / "weights.safetensors").read_bytes()


@pytest.mark.parametrize(("family", "name"), [("mixtral", "awq"), ("qwen3_moe", "block_fp8")])
def test_experts(tmp_path, target, family, name):
    check(tmp_path, family, functools.partial(formats.quantise, layout=LAYOUTS[name]), target)


def test_mxfp4_means_what_transformers_dequantiser_says(tmp_path, target):
    check(tmp_path, "gpt_oss", formats.quantise_mxfp4, target)


def groups_of(**weights):
    return {"config_groups": {"all": {"weights": {"num_bits": 4, "type": "int", "strategy": "channel"} | weights}}}


@pytest.mark.parametrize(
    ("method", "settings", "named"),
    [
        ("hqq", {}, "hqq"),
        ("gptq", {"bits": 3}, "bits 3"),
        ("gptq", {"checkpoint_format": "marlin"}, "checkpoint_format marlin"),
        ("gptq", {"dynamic": {"+:.*mlp.*": {"bits": 8}}}, "dynamic"),
        ("awq", {"version": "gemv"}, "version gemv"),
        ("compressed-tensors", {"format": "nvfp4-pack-quantized"}, "nvfp4-pack-quantized"),
        ("compressed-tensors", {"transform_config": {"config_groups": {}}}, "transform_config"),
        ("compressed-tensors", {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparsity_config"),
        ("compressed-tensors", groups_of(type="float"), "num_bits 4"),
        ("compressed-tensors", groups_of(strategy="tensor_group"), "strategy tensor_group"),
        ("fp8", {"fmt": "e5m2"}, "fmt e5m2"),
    ],
)
def test_another_variant_is_refused_by_name(tmp_path, method, settings, named):
    config = {"model_type": "llama", "quantization_config": {"quant_method": method} | settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert named in ingot("compile", tmp_path, "-o", tmp_path / "bundle", status=1).stderr


def test_groups_of_unequal_size_are_refused(tmp_path):
    folder = formats.quantise(tiny_checkpoint(tmp_path / "float", "llama"), tmp_path / "gptq", LAYOUTS["gptq"])
    tensors = {name: x.clone() for name, x in load_file(folder / "model.safetensors").items()}
    tensors["model.layers.0.mlp.up_proj.g_idx"][0] = torch.tensor(1)
    save_file(tensors, folder / "model.safetensors")
    assert (
        "g_idx does not give each group 32"
        in ingot("compile", folder, "-o", tmp_path / "bundle", "--target", "host", "--no-build", status=1).stderr
    )
