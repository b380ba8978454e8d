"""What --quantize does to a weight, in PyTorch."""

import torch
from torch import Tensor


def group_size(depth: int) -> int:
    return next((group for group in (128, 64, 32) if depth % group == 0), 128)


def in_int4(group: Tensor, scale_type: torch.dtype) -> Tensor:
    low, high = group.amin(-1, keepdim=True).clamp(max=0), group.amax(-1, keepdim=True).clamp(min=0)
    scales = ((high - low) / 15).to(scale_type).float()
    zeros = (-low / scales).round().clamp(0, 15)
    return ((group / scales).round().clamp(-zeros, 15 - zeros) * scales).nan_to_num()


def rounded(weight: Tensor, kind: str) -> Tensor:
    wide = weight.float()
    if kind == "int4":
        groups = wide.split(group_size(weight.shape[-1]), -1)
        return torch.cat([in_int4(group, weight.dtype) for group in groups], -1).to(weight.dtype)
    scales = wide.abs().amax(-1, keepdim=True) / (127 if kind == "int8" else 448)
    ratios = (wide / scales).nan_to_num()
    return ((ratios.round() if kind == "int8" else ratios.to(torch.float8_e4m3fn).float()) * scales).to(weight.dtype)
