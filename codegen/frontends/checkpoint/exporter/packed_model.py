"""A causal language model as a function of one packed row of tokens from many sequences."""

import inspect
from collections.abc import Callable
from typing import Any
from unittest import mock

import paged_attention
import torch
from context_length import freeze_rope, read_context_length
from transformers import PreTrainedConfig, PreTrainedModel, masking_utils

# The masks' rules are to be those of one sequence with no images. The operator keeps the sequences apart.
ONE_TEXT_SEQUENCE: dict[str, Any] = {
    "find_packed_sequence_indices": lambda positions: None,
    "blockwise_overlay": lambda blocks: lambda batch, head, query, key: key < 0,
}


class PackedModel(torch.nn.Module):
    """Patches `model` in place. `operator` is ingot::paged_attention, or something that does its work."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model
        self.operator: Callable[..., torch.Tensor] = torch.ops.ingot.paged_attention.default
        self.context_length, self.warnings = read_context_length(model.config)
        self.can_choose_rows = "logits_to_keep" in inspect.signature(model.forward).parameters
        freeze_rope(model)
        for module in model.modules():
            if isinstance(config := getattr(module, "config", None), PreTrainedConfig):
                config._attn_implementation = paged_attention.IMPLEMENTATION
                config._experts_implementation = "grouped_mm"

    def forward(self, tokens: torch.Tensor, positions: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        paged_attention.PagedAttention(self.context_length, self.operator)
        choice = {"logits_to_keep": rows} if self.can_choose_rows else {}
        with mock.patch.multiple(masking_utils, **ONE_TEXT_SEQUENCE):
            output = self.model(
                input_ids=tokens[None], position_ids=positions[None], use_cache=False, return_dict=True, **choice
            )
        logits = output.logits.squeeze(0)
        return logits if self.can_choose_rows else logits[rows]
