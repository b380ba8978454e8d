"""Exports a model that calls `shift` through torch.library.triton_op, to the path given."""

import sys

import torch
from triton_kernels import shift


@torch.library.triton_op("plans::shift", mutates_args=())
def shifted(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    torch.library.wrap_triton(shift.fn)[((x.numel() + 63) // 64,)](x, out, x.numel(), 1, 0.5, BLOCK=64)
    return out


class Model(torch.nn.Module):
    def forward(self, x):
        return shifted(x * 2).relu()


torch.export.save(torch.export.export(Model(), (torch.zeros(3000),)), sys.argv[1])
