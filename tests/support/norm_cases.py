"""Norms between two products, as models spell them."""

import torch
from torch import nn
from torch.nn import functional


def layer_norm(x, gain, offset):
    return functional.layer_norm(x, gain.shape, gain, offset, 1e-12)


def plain_layer_norm(x, gain, offset):
    return functional.layer_norm(x, gain.shape)


def rms_norm(x, gain, offset):
    return functional.rms_norm(x, gain.shape, gain, 1e-6)


def widened(x):
    return x if x.dtype == torch.float64 else x.float()


def rounded_before_its_gain(x, gain, offset):
    return gain * (widened(x) * torch.rsqrt(widened(x).pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def divided(x, gain, offset):
    centred = widened(x) - widened(x).mean(-1, keepdim=True)
    return ((1 + widened(gain)) * centred / (centred.pow(2).mean(-1, keepdim=True).sqrt() + 1e-3) + offset).to(x.dtype)


def scaled_after_its_offset(x, gain, offset):
    return layer_norm(x, gain, offset) * offset + 0.25


NORMS = [layer_norm, plain_layer_norm, rms_norm, rounded_before_its_gain, divided, scaled_after_its_offset]


class Sandwich(nn.Module):
    """A product and a residual, a norm, and a feed-forward network whose residual is from before or after the norm."""

    def __init__(self, norm, width=96, inner=136, gated=False, norm_first=True):
        super().__init__()
        self.norm, self.norm_first = norm, norm_first
        self.first, self.up, self.down = nn.Linear(width, width), nn.Linear(width, inner), nn.Linear(inner, width)
        self.gate = nn.Linear(width, inner) if gated else None
        self.gain, self.offset = nn.Parameter(torch.randn(width)), nn.Parameter(torch.randn(width))

    def forward(self, x):
        x = self.first(x) + x
        normal = self.norm(x, self.gain, self.offset)
        inner = functional.gelu(self.up(normal))
        return self.down(inner * self.gate(normal) if self.gate else inner) + (x if self.norm_first else normal)


class SideBySide(nn.ModuleList):
    def forward(self, *xs):
        return [model(x) for model, x in zip(self, xs, strict=True)]
