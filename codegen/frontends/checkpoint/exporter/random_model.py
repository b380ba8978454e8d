"""A model with random weights, large enough that every part of it moves the result."""

import functools
import math

import torch
from transformers import PreTrainedConfig, PreTrainedModel
from weightless_model import load_tensors

MOST_ELEMENTS = 1 << 26


def random_model(model_class: type[PreTrainedModel], config: PreTrainedConfig) -> PreTrainedModel:
    """Weights are overlapping views of a few random tensors, so that a deep model takes no more memory."""
    with torch.device("meta"):
        layout = model_class._from_config(config, dtype=torch.float32, attn_implementation="eager")
    tensors = layout.state_dict(keep_vars=True)
    embeddings = {id(module.weight) for module in layout.modules() if isinstance(module, torch.nn.Embedding)}

    @functools.cache
    def draw(count: int, mean: float, deviation: float) -> torch.Tensor:
        return torch.empty(count + len(tensors)).normal_(mean, deviation)

    weights: dict[int, torch.Tensor] = {}
    for offset, (name, tensor) in enumerate(tensors.items()):
        count = tensor.numel()
        if count > MOST_ELEMENTS:
            raise ValueError(f"{name} stays at {list(tensor.shape)}")
        if not tensor.is_floating_point():
            weights[id(tensor)] = torch.zeros(tensor.shape, dtype=tensor.dtype)
            continue
        if tensor.dim() < 2:
            values = draw(count, 0.5, 0.1)
        else:
            values = draw(count, 0, 1 if id(tensor) in embeddings else 2 / math.sqrt(tensor.shape[-1]))
        weights[id(tensor)] = values[offset : offset + count].view(tensor.shape)
    return load_tensors(model_class, config, {name: weights[id(x)] for name, x in tensors.items()}, "float32")[0]
