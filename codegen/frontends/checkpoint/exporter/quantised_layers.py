"""Finds a checkpoint's quantised layers by their tensors. Each becomes one weight, which quantised.cc reads."""

import math
from typing import Any

from checkpoint_files import Checkpoint, TensorHeader
from quantisation import Quantisation, Scheme
from refusal import Refusal

# A recipe, and the shape of the weight that it makes.
Layer = tuple[dict[str, Any], list[int]]
Tensors = dict[str, TensorHeader]

# Activations are scaled as the model runs, and the cache has no scales.
UNNEEDED = {"input_scale", "input_zero_point", "activation_scale", "output_scale", "k_scale", "v_scale", "kv_scale"}
MARKS = ("qweight", "weight_packed", "weight_scale_inv", "weight_scale")


def recipe(layout: str, layer: str, shape: list[int], scheme: Scheme, **parts: str | None) -> dict[str, Any]:
    return {
        "format": layout,
        "layer": layer,
        "shape": shape,
        "bits": scheme.bits,
        "block": [min(given or whole, whole) for given, whole in zip(scheme.block, shape[-2:], strict=True)],
        "rounds_input": scheme.rounds_input,
        "parts": {role: name for role, name in parts.items() if name is not None},
    }


def matrix_shape(tensors: Tensors, name: str) -> list[int]:
    if name not in tensors or len(tensors[name].shape) != 2:
        raise Refusal(f"a quantised layer needs {name} as a matrix")
    return tensors[name].shape


def in_words(layer: str, tensors: Tensors, quantisation: Quantisation) -> Layer:
    """GPTQ and AWQ."""
    (scheme,) = quantisation.schemes
    down, across = matrix_shape(tensors, f"{layer}.qweight")
    shape = [across * 8, down] if quantisation.format == "awq" else [across, down * 32 // scheme.bits]
    parts = {"codes": f"{layer}.qweight", "scales": f"{layer}.scales", "zeros": f"{layer}.qzeros"}
    groups = f"{layer}.g_idx" if f"{layer}.g_idx" in tensors else None
    return recipe(quantisation.format, layer, shape, scheme, groups=groups, **parts), shape


def in_rows(layer: str, tensors: Tensors, quantisation: Quantisation) -> Layer:
    """compressed-tensors and FP8. A layer's scheme is the one that its tensors' shapes fit."""

    def find(*suffixes: str) -> str | None:
        return next((f"{layer}.{suffix}" for suffix in suffixes if f"{layer}.{suffix}" in tensors), None)

    scales, zeros = find("weight_scale_inv", "weight_scale"), find("weight_zero_point")
    is_packed = find("weight_packed") is not None
    codes = f"{layer}.weight_packed" if is_packed else f"{layer}.weight"
    shape = stored = matrix_shape(tensors, codes)
    if is_packed:
        shape = tensors.get(f"{layer}.weight_shape", TensorHeader("", [])).values or []
    if scales is None or len(shape) != 2:
        raise Refusal(f"the quantised layer {layer} lacks its weight_scale or its weight_shape")

    def fits(scheme: Scheme) -> bool:
        blocks = [math.ceil(whole / (block or whole)) for block, whole in zip(scheme.block, shape, strict=True)]
        has_codes = math.ceil(shape[1] * scheme.bits / 32) == stored[1] if is_packed else True
        has_type = scheme.is_float == tensors[codes].dtype.startswith("F")
        has_zeros = scheme.is_symmetric or zeros is not None
        return has_codes and has_type and has_zeros and math.prod(blocks) == math.prod(tensors[scales].shape)

    layout = "packed_rows" if is_packed else "rows"
    parts = {"codes": codes, "scales": scales, "zeros": zeros, "groups": find("weight_g_idx")}
    recipes = [recipe(layout, layer, shape, scheme, **parts) for scheme in quantisation.schemes if fits(scheme)]
    if len({(one["bits"] if is_packed else 8, *one["block"]) for one in recipes}) != 1:
        raise Refusal(f"the tensors of {layer} fit {'several' if recipes else 'none'} of quantization_config's schemes")
    return recipes[0] | {"rounds_input": all(one["rounds_input"] for one in recipes)}, shape


def mxfp4_experts(name: str, tensors: Tensors, scheme: Scheme) -> Layer:
    blocks = tensors[f"{name}_blocks"].shape
    if len(blocks) != 4:
        raise Refusal(f"{name}_blocks is not [experts, outputs, blocks, 16]")
    experts, outputs, inputs = blocks[0], blocks[1], blocks[2] * 32
    own = recipe("mxfp4", name, [experts, outputs, inputs], scheme, codes=f"{name}_blocks", scales=f"{name}_scales")
    return {"permute": own, "order": [0, 2, 1]}, [experts, inputs, outputs]


def split_off_layers(checkpoint: Checkpoint) -> tuple[dict[str, Layer], Tensors]:
    """The quantised weights by name, and the tensors that are left."""
    tensors, quantisation = checkpoint.tensors, checkpoint.quantisation
    if quantisation is None:
        return {}, tensors
    layers: dict[str, Layer] = {}
    used = {name for name in tensors if name.rpartition(".")[2] in UNNEEDED}
    for name in tensors:
        layer, _, suffix = name.rpartition(".")
        if quantisation.format == "mxfp4" and name.endswith("_blocks"):
            weight = name.removesuffix("_blocks")
            layers[weight] = mxfp4_experts(weight, tensors, quantisation.schemes[0])
            used |= {name, f"{weight}_scales"}
        elif suffix in MARKS:
            is_in_words = quantisation.format in ("gptq", "gptq_v2", "awq")
            layers[f"{layer}.weight"] = (in_words if is_in_words else in_rows)(layer, tensors, quantisation)
            used |= {*layers[f"{layer}.weight"][0]["parts"].values(), f"{layer}.weight_shape"}
    plain = {name: header for name, header in tensors.items() if name not in used}
    for name in plain:
        layer, _, suffix = name.rpartition(".")
        if f"{layer}.weight" in layers and suffix != "bias":
            raise Refusal(f"the quantised layer {layer} has a {suffix}, which Ingot does not read")
    return layers, plain
