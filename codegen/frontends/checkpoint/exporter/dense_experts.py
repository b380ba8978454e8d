"""A mixture of experts with static shapes: every expert runs on every row, and the routing weights the results."""

import torch
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

IMPLEMENTATION = "ingot_dense"


def project(experts: torch.nn.Module, name: str, x: torch.Tensor) -> torch.Tensor:
    """From [experts, rows, inputs] to [experts, rows, outputs]."""
    weight = getattr(experts, name)
    y = torch.bmm(x, weight if experts.is_transposed else weight.transpose(1, 2))
    return y + getattr(experts, f"{name}_bias").unsqueeze(1) if experts.has_bias else y


def run_every_expert(
    experts: torch.nn.Module, hidden_states: torch.Tensor, top_k_index: torch.Tensor, top_k_weights: torch.Tensor
) -> torch.Tensor:
    count = experts.down_proj.shape[0]
    x = hidden_states.unsqueeze(0).expand(count, -1, -1)
    if experts.has_gate:
        inner = experts._apply_gate(project(experts, "gate_up_proj", x))
    else:
        inner = experts.act_fn(project(experts, "up_proj", x))
    is_chosen = top_k_index == torch.arange(count).view(count, 1, 1)
    routing = torch.where(is_chosen, top_k_weights, 0).sum(2, keepdim=True)
    # An expert may overflow on a row that was not meant for it, and zero times infinity is not zero.
    weighted = torch.where(routing != 0, project(experts, "down_proj", inner) * routing, 0)
    return weighted.sum(0).to(hidden_states.dtype)


ALL_EXPERTS_FUNCTIONS.register(IMPLEMENTATION, run_every_expert)
