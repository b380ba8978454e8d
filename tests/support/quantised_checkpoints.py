"""Writes a float checkpoint again in each quantised format, bit by bit as its makers do."""

import json
import re
import zlib

import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

LINEAR = re.compile(r"(.*\.(?:[qkvo]_proj|gate_proj|up_proj|down_proj|w[123]))\.weight")


def in_words(codes, bits):
    """Along the last axis, from the low bits up."""
    each = 32 // bits
    fields = functional.pad(codes.long(), (0, -codes.shape[-1] % each)).unflatten(-1, (-1, each))
    return (fields << torch.arange(0, 32, bits)).sum(-1).to(torch.int32)


def rounded(weight, bits, groups, is_symmetric, scale_type):
    """Unsigned codes, scales and zeros, and the weight that they stand for. `groups` has each column's."""
    parts = [weight[:, groups == group] for group in range(int(groups.max()) + 1)]
    low, high = (torch.stack([reduce(part, 1) for part in parts], 1) for reduce in (torch.amin, torch.amax))
    low, high = (-torch.maximum(-low, high), torch.maximum(-low, high)) if is_symmetric else (low, high)
    scales = ((high - low) / (2**bits - 1)).to(scale_type)
    zeros = torch.full_like(low, 2 ** (bits - 1)) if is_symmetric else (-low / scales).round().clamp(0, 2**bits - 1)
    codes = (weight / scales[:, groups] + zeros[:, groups]).round().clamp(0, 2**bits - 1)
    return codes, scales, zeros, (codes - zeros[:, groups]) * scales[:, groups]


def runs(weight, group):
    return torch.arange(weight.shape[1]) // (group if group > 0 else weight.shape[1])


def shuffled(name, groups):
    """Layers that read one input have one order."""
    seed = zlib.crc32(re.sub(r"[qkv]_proj|gate_proj|up_proj", "", name).encode())
    return groups[torch.randperm(len(groups), generator=torch.Generator().manual_seed(seed))]


def gptq(bits=4, group_size=32, sym=False, desc_act=False, checkpoint_format="gptq"):
    def write(name, weight):
        groups = shuffled(name, runs(weight, group_size)) if desc_act else runs(weight, group_size)
        codes, scales, zeros, exact = rounded(weight, bits, groups, sym, torch.float16)
        stored_zeros = (zeros - int(checkpoint_format == "gptq")) % 2**bits
        tensors = {"qweight": in_words(codes, bits).T, "qzeros": in_words(stored_zeros.T, bits), "scales": scales.T}
        return tensors | {"g_idx": groups.int()}, exact

    settings = {"bits": bits, "group_size": group_size, "sym": sym, "desc_act": desc_act}
    return write, {"quant_method": "gptq", "checkpoint_format": checkpoint_format, **settings}


def awq(group_size=32):
    def across_outputs(values):
        return in_words(values.T.unflatten(1, (-1, 8))[..., [0, 2, 4, 6, 1, 3, 5, 7]].flatten(1), 4)

    def write(name, weight):
        codes, scales, zeros, exact = rounded(weight, 4, runs(weight, group_size), False, torch.float16)
        return {"qweight": across_outputs(codes), "qzeros": across_outputs(zeros), "scales": scales.T}, exact

    return write, {"quant_method": "awq", "bits": 4, "group_size": group_size, "zero_point": True, "version": "GEMM"}


def compressed(layout, weights, inputs=None):
    groups = {"group_0": {"targets": ["Linear"], "weights": weights, "input_activations": inputs}}
    return {"quant_method": "compressed-tensors", "format": layout, "config_groups": groups, "ignore": ["lm_head"]}


def pack_quantized(bits=4, group_size=32, symmetric=True, actorder=None):
    def write(name, weight):
        groups = shuffled(name, runs(weight, group_size)) if actorder else runs(weight, group_size)
        codes, scales, zeros, exact = rounded(weight, bits, groups, symmetric, torch.bfloat16)
        tensors = {
            "weight_packed": in_words(codes, bits),
            "weight_scale": scales,
            "weight_shape": torch.tensor(weight.shape),
        }
        tensors |= {} if symmetric else {"weight_zero_point": in_words(zeros.T, bits).T}
        return tensors | ({"weight_g_idx": groups.int()} if actorder else {}), exact

    strategy = {"strategy": "group", "group_size": group_size} if group_size > 0 else {"strategy": "channel"}
    weights = {"num_bits": bits, "type": "int", "symmetric": symmetric, "actorder": actorder, **strategy}
    return write, compressed("pack-quantized", weights)


def int_quantized():
    def write(name, weight):
        codes, scales, _, exact = rounded(weight, 8, runs(weight, 0), True, torch.bfloat16)
        return {"weight": (codes - 128).to(torch.int8), "weight_scale": scales}, exact

    scheme = {"num_bits": 8, "type": "int", "symmetric": True}
    return write, compressed(
        "int-quantized", scheme | {"strategy": "channel"}, scheme | {"strategy": "token", "dynamic": True}
    )


def in_float8(weight, block):
    rows, columns = (size or whole for size, whole in zip(block, weight.shape, strict=True))
    scales = functional.max_pool2d(weight.abs()[None], (rows, columns), ceil_mode=True)[0] / 448
    spread = scales.repeat_interleave(rows, 0).repeat_interleave(columns, 1)[: weight.shape[0], : weight.shape[1]]
    codes = (weight / spread).to(torch.float8_e4m3fn)
    return codes, scales, codes.float() * spread


def float_quantized(strategy):
    def write(name, weight):
        codes, scales, exact = in_float8(weight, (int(strategy == "channel"), 0))
        shape = (1,) if strategy == "tensor" else (-1, 1)
        return {"weight": codes, "weight_scale": scales.view(shape), "input_scale": torch.ones(1)}, exact

    scheme = {"num_bits": 8, "type": "float", "symmetric": True}
    return write, compressed("float-quantized", scheme | {"strategy": strategy}, scheme | {"strategy": "tensor"})


def block_fp8(block=(128, 128)):
    def write(name, weight):
        codes, scales, exact = in_float8(weight, block)
        return {"weight": codes, "weight_scale_inv": scales}, exact

    return write, {
        "quant_method": "fp8",
        "fmt": "e4m3",
        "activation_scheme": "dynamic",
        "weight_block_size": list(block),
    }


def save_both(source, folder, stored, exact, settings):
    """`source` keeps the weights that the quantised ones stand for."""
    folder.mkdir()
    config = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    for tensors, place in ((stored, folder), (exact, source)):
        save_file(
            {name: x.contiguous().clone() for name, x in tensors.items()}, place / "model.safetensors", {"format": "pt"}
        )
    return folder


def quantise(source, folder, layout):
    write, settings = layout
    exact = {name: x.clone() for name, x in load_file(source / "model.safetensors").items()}
    stored = dict(exact)
    for layer in [found[1] for name in exact if (found := LINEAR.fullmatch(name))]:
        tensors, exact[f"{layer}.weight"] = write(layer, stored.pop(f"{layer}.weight").float())
        stored |= {f"{layer}.{suffix}": tensor for suffix, tensor in tensors.items()}
    return save_both(source, folder, stored, exact, settings)


def quantise_mxfp4(source, folder):
    """Random codes, whose meaning is that of transformers' own dequantiser."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    exact = {name: x.clone() for name, x in load_file(source / "model.safetensors").items()}
    stored = dict(exact)
    for name in [name for name in exact if name.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        experts, inputs, outputs = stored.pop(name).shape
        blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
        scales = torch.randint(121, 125, blocks.shape[:-1], dtype=torch.uint8)
        stored |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        exact[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    return save_both(source, folder, stored, exact, {"quant_method": "mxfp4"})
