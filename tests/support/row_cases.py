"""Row operators and their inputs, for the tests of their numbers, registers and races."""

import torch
from torch.nn import functional


def forward(a, b, c, d, weight, classes):
    """Each has a matrix of its own, and so a kernel of its own."""
    return (
        a.softmax(-1),
        functional.cross_entropy(b, classes, reduction="none"),
        functional.layer_norm(c, c.shape[1:], weight, weight.flip(0)),
        functional.rms_norm(d[:, 3:], [d.shape[1] - 3], weight[2:-1], 1e-6),
    )


def layer_norm_backward(gradient, x, mean, scale, weight):
    return torch.ops.aten.native_layer_norm_backward(gradient, x, x.shape[-1:], mean, scale, weight, weight, [True] * 3)


def backward_inputs(rows, width, dtype):
    gradient, x = torch.randn(2, *rows, width).to(dtype)
    variance, mean = torch.var_mean(x.float(), -1, correction=0, keepdim=True)
    return gradient.clone(), x.clone(), mean, variance.rsqrt(), torch.randn(width).to(dtype)
