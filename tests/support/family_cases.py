"""Models for the portable kernel families, at sizes that do not divide their tiles. Each gives (function, inputs)."""

import math

import torch
from torch.nn import functional


def ties(*shape, dtype):
    """Values with many repeats, and with both zeros, both infinities and NaN where the type has them."""
    x = (torch.randn(shape) * 30).round().clamp(-100, 100)
    if dtype.is_floating_point:
        for step, value in zip((53, 59, 61, 67), (math.nan, math.inf, -math.inf, -0.0), strict=True):
            x.view(-1)[step :: step * 11] = value
        x = x / 7
    return x.abs().to(dtype) if dtype in (torch.uint8, torch.bool) else x.to(dtype)


def sorts():
    def function(*xs):
        return [torch.sort(x, stable=True, descending=i % 2 == 1).indices for i, x in enumerate(xs)]

    shapes = [(5, 77), (3, 129), (2, 1001), (2, 4096), (2, 4097), (1, 21013), (2, 2500), (1, 9001), (1, 5000)]
    types = ["float32", "float16", "int32", "bfloat16", "float16", "float32", "float64", "int8", "int64"]
    return function, [ties(*shape, dtype=getattr(torch, name)) for shape, name in zip(shapes, types, strict=True)]


def scans():
    def function(short, odd, long, whole, tall):
        return short.cumsum(1), odd.cumsum(1), long.cumsum(1), long.cummax(1).values, whole.cumsum(0), tall.cumsum(0)

    shapes = [(301, 6), (7, 1027), (2, 140_004)]
    return function, [*map(torch.rand, shapes), torch.randint(-(2**40), 2**40, (1_100_001,)), torch.rand(700, 101)]


def columns():
    def function(image, weight, tall, thin, double):
        x = (image + 300).permute(0, 3, 1, 2)
        norms = functional.group_norm(x, 4, weight, weight), functional.instance_norm(x)
        return *norms, x.amax((0, 2, 3)), *torch.var_mean(tall, 0), tall.argmax(0), thin.sum(0), double.std(0)

    tensors = map(torch.randn, [(2, 37, 41, 40), (40,), (20011, 24)])
    return function, [*tensors, torch.rand(70001, 3), torch.randn(1001, 6).double()]


def transposes():
    def function(a, b, image, flags):
        return a.T * b + 1, image.permute(0, 3, 1, 2).relu().flatten(), flags.T.flatten()

    return function, [
        torch.randn(333, 204),
        torch.randn(204, 333),
        torch.randn(2, 31, 33, 40).half(),
        torch.rand(301, 259) > 0.5,
    ]


def scatters():
    def function(index, floats, halves, odd, whole):
        added = [x[:50].index_add(0, index, x) for x in (floats, halves, halves.bfloat16(), odd, whole)]
        return *added, floats[:50].scatter_reduce(0, index[:, None].expand(-1, 12), floats, "amax")

    small = [torch.randint(-3, 4, (1003, width)) for width in (12, 24, 5, 2)]
    return function, [torch.randint(50, (1003,)), small[0].float(), small[1].half(), small[2].half(), small[3]]


def concatenations():
    def function(x, y):
        parts = [x]
        for i in range(5):
            parts.append((torch.cat(parts, 1).sum(1, keepdim=True) * y + i).sin())
        many = torch.stack([y * i for i in range(40)], 1)
        return torch.cat(parts, 1), many, torch.cat([many, many[:, :3]], 1).flip(1), torch.cat([x, x, y[:, :3]], 1)

    return function, [torch.rand(37, 16) / 9, torch.rand(37, 9) / 9]


PORTABLE = {case.__name__: case for case in (sorts, scans, columns, transposes, scatters, concatenations)}
