"""Models with packed weights in every form, and their inputs."""

import torch
from harness import assert_close
from torch import nn
from torch.nn import functional

FP8 = torch.float8_e4m3fn


class SpeltOut(nn.Module):
    """Weights that a model dequantises by hand, each in another way."""

    def __init__(self, outputs=144, depth=352, dtype=torch.float16):
        super().__init__()
        self.dtype = dtype
        tensors = {
            "nibbles": torch.randint(256, (outputs, depth // 2), dtype=torch.uint8),
            "words": torch.randint(-(2**31), 2**31, (depth // 8, outputs), dtype=torch.int32),
            "signed": torch.randint(-128, 128, (outputs, depth), dtype=torch.int8),
            "unsigned": torch.randint(256, (outputs, depth), dtype=torch.uint8),
            "floats": (torch.randn(outputs, depth) * 50).to(FP8),
            "zeros": torch.randint(16, (outputs, depth // 32, 1), dtype=torch.uint8),
            "scales": (torch.rand(outputs, depth // 32, 1) / 64).to(dtype),
            "offsets": (torch.randn(outputs, depth // 32, 1) / 16).to(dtype),
            "by_row": torch.rand(outputs, 1) / 1024,
            "blocks": torch.rand(-(-outputs // 128), -(-depth // 128)) / 512,
        }
        tensors["scales"][3, 1] = 0
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    def weights(self, dtype):
        outputs, depth = self.signed.shape
        nibbles = torch.stack([self.nibbles & 15, self.nibbles >> 4], -1).view(outputs, -1, 32)
        fields = (self.words[:, None] >> torch.arange(0, 32, 4, dtype=torch.int32)[:, None]) & 15
        scales, offsets = self.scales.to(dtype), self.offsets.to(dtype)
        blocks = self.blocks.repeat_interleave(128, 0).repeat_interleave(128, 1)[:outputs, :depth]
        return [
            ((nibbles.to(dtype) - self.zeros.to(dtype)) * scales).flatten(1),
            ((fields.reshape(depth, outputs).T.reshape(outputs, -1, 32) - 8).to(dtype) * scales + offsets).flatten(1),
            (self.signed.float() * self.by_row).to(dtype),
            ((self.unsigned.int() - 128) / 900).to(dtype),
            (self.floats.float() * blocks).to(dtype),
        ]

    def forward(self, x):
        return [functional.linear(x, weight).relu() + 1 for weight in self.weights(x.dtype)]


def check_outputs(bundle, inputs, expected, tolerance):
    got = bundle(*inputs)
    for position, wanted in enumerate(expected):
        assert_close(got[f"output_{position}"], wanted, tolerance, f"output {position} of {len(inputs[0])} rows")


class EightBits(nn.Module):
    def __init__(self, outputs, depth):
        super().__init__()
        self.register_buffer("floats", (torch.randn(outputs, depth) * 50).to(FP8))
        self.register_buffer("signed", torch.randint(-128, 128, (outputs, depth), dtype=torch.int8))
        self.register_buffer("scales", torch.rand(1, outputs) / 512)

    def forward(self, floats, signed, scales):
        by_row = torch._scaled_mm(floats, self.floats.T, scales, self.scales, out_dtype=torch.bfloat16)
        scaled = (signed.float() * scales) @ (self.signed.float() * self.scales.T).T
        return by_row.relu(), scaled, torch._int_mm(signed, self.signed.T)

    def exact(self, floats, signed, scales):
        pairs = [(floats, self.floats), (signed, self.signed)]
        sums = [a.double() @ b.double().T for a, b in pairs]
        return (sums[0] * scales * self.scales).relu(), sums[1] * scales * self.scales, sums[1].int()


def eight_bit_inputs(rows, depth):
    return [
        (torch.randn(rows, depth) * 50).to(FP8),
        torch.randint(-128, 128, (rows, depth), dtype=torch.int8),
        torch.rand(rows, 1),
    ]


def in_int8(weight):
    scales = weight.float().abs().amax(-1, keepdim=True) / 127
    return (weight / scales).round() * scales


def in_fp8(weight):
    scales = weight.float().abs().amax(-1, keepdim=True) / 448
    return (weight / scales).to(FP8).float() * scales


def rows_in_fp8(x):
    """As a kernel rounds them: ties are common, and a product with the inverse breaks them otherwise."""
    scales = x.float().abs().amax(-1, keepdim=True) / 448
    return (x * (1 / scales)).to(FP8).float() * scales
