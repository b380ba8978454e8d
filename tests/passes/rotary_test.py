"""Rotary embeddings, however they are spelt: PyTorch's result, and no launch of their own."""

import pytest
import torch
from harness import Bundle, assert_close, ingot
from torch import nn
from torch.nn import functional


def halves(x, angles):
    first, second = x.chunk(2, -1)
    angles = torch.cat([angles, angles], -1)
    return x * angles.cos().to(x.dtype) + torch.cat([-second, first], -1) * angles.sin().to(x.dtype)


def halves_in_float(x, angles):
    first, second = x.float().chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


def neighbours(x, angles):
    even, odd, cos, sin = x[..., ::2], x[..., 1::2], angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    return torch.stack([even * cos - odd * sin, odd * cos + even * sin], -1).flatten(-2)


def partial(x, angles):
    return torch.cat([halves(x[..., :16], angles[..., :8]), x[..., 16:]], -1)


def after_a_norm(x, angles):
    return neighbours(functional.rms_norm(x, (32,), eps=1e-5), angles)


class Layer(nn.Module):
    def __init__(self, of_queries, of_keys, packed):
        super().__init__()
        self.of_queries, self.of_keys = of_queries, of_keys
        self.products = nn.ModuleList(nn.Linear(48, width) for width in ([256] if packed else [128, 64, 64]))

    def forward(self, x, positions):
        parts = [product(x) for product in self.products]
        parts = parts[0].split([128, 64, 64], -1) if len(parts) == 1 else parts
        q, k, v = (part.unflatten(2, (-1, 32)).transpose(1, 2) for part in parts)
        angles = positions[:, None, :, None] * 0.7 ** torch.arange(16)
        return functional.scaled_dot_product_attention(
            self.of_queries(q, angles), self.of_keys(k, angles), v, enable_gqa=True
        )


def inputs(length):
    return 2 * torch.randn(2, length, 48).half(), torch.randint(50, (2, length))


@pytest.mark.parametrize("target", ["host", "host:mma", pytest.param("cuda:sm_90a", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("of_queries", "of_keys", "packed", "fused"),
    [
        (halves, halves, False, True),
        (halves_in_float, halves, True, True),
        (neighbours, neighbours, True, True),
        (partial, partial, False, True),
        (halves, neighbours, False, False),
        (after_a_norm, after_a_norm, False, False),
    ],
)
def test_rotary(tmp_path, target, of_queries, of_keys, packed, fused):
    model, length = Layer(of_queries, of_keys, packed).half(), torch.export.Dim("length", max=512)
    bundle = Bundle(tmp_path, model, inputs(9), target=target, dynamic_shapes=({1: length}, {1: length}))
    x, positions = inputs(70)
    assert_close(bundle(x, positions)["output_0"], model.float()(x.float(), positions), 4e-3)
    plan = ingot("inspect", bundle.model_file, "--target", "cuda:sm_90a", "--plan").stdout
    kernels = [line.split()[1] for line in plan.splitlines() if line.startswith("launch")]
    first_attention = next(i for i, kernel in enumerate(kernels) if "attention" in kernel)
    assert ("gemm" in kernels[first_attention - 1]) == fused
