"""How many positions an export is right for, and rotary embeddings that stay the same over all of them."""

from typing import Any
from unittest import mock

import torch
from transformers import PreTrainedConfig, PreTrainedModel

UNSTATED_LENGTH = 2048


def switches_on_length(rope_type: str) -> bool:
    return rope_type == "longrope" or "dynamic" in rope_type


def rope_settings(config: PreTrainedConfig) -> list[dict[str, Any]]:
    """A config has one set, or one for each type of layer."""
    rope = getattr(config, "rope_parameters", None) or {}
    return [x for x in (rope, *rope.values()) if isinstance(x, dict) and "rope_type" in x]


def read_context_length(config: PreTrainedConfig) -> tuple[int, list[str]]:
    """The length, and warnings. Keys in the cache cannot be rotated again, so it ends where the rotation switches."""
    text = config.get_text_config(decoder=True)
    length = getattr(text, "max_position_embeddings", None)
    if not isinstance(length, int) or length < 1:
        return UNSTATED_LENGTH, [f"config.json has no max_position_embeddings, so the context is {UNSTATED_LENGTH}"]
    warnings = {}
    for rope in rope_settings(text):
        kind = rope["rope_type"]
        if switches_on_length(kind):
            length = min(length, rope["original_max_position_embeddings"]) if kind == "longrope" else length
            warnings[kind] = f"the context is limited to {length} tokens, past which {kind} changes its frequencies"
    return length, list(warnings.values())


def freeze_rope(model: PreTrainedModel) -> None:
    """Keeps the frequencies that each rotary module starts with, which are those for short sequences."""
    for module in model.modules():
        kinds = getattr(module, "rope_type", None)
        if isinstance(kinds, str) and switches_on_length(kinds):
            module.rope_type = "default"
            # Some also branch on the greatest position themselves.
            module.forward = mock.patch.object(torch, "max", lambda positions: 0)(module.forward)
        elif isinstance(kinds, dict):
            module.rope_type = {layers: "default" if switches_on_length(x) else x for layers, x in kinds.items()}
