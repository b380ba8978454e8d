"""Writes PEFT's LoRA folders."""

import copy
import json
import math

import torch
from safetensors.torch import save_file


def write_adapter(folder, model, ranks, **config):
    """Gives a copy of the model with the adapter merged in. `ranks` has one for each ending of a layer's name."""
    merged, tensors = copy.deepcopy(model), {}
    for name, layer in merged.named_modules():
        if rank := next((rank for ending, rank in ranks.items() if name.endswith(ending)), None):
            down, up = torch.randn(rank, layer.in_features) / 9, torch.randn(layer.out_features, rank) / 9
            tensors |= {f"base_model.model.{name}.lora_{side}.weight": x for side, x in (("A", down), ("B", up))}
            alpha = config.get("alpha_pattern", {}).get(name.rpartition(".")[2], 6)
            layer.weight.data += up @ down * alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)
    folder.mkdir()
    save_file(tensors, folder / "adapter_model.safetensors")
    settings = {"peft_type": "LORA", "lora_alpha": 6, "bias": "none", "use_dora": False, "modules_to_save": None}
    (folder / "adapter_config.json").write_text(json.dumps(settings | config))
    return merged
