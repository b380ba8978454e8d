"""A 16-bit value has one rounding, the same for all its readers, whether it is stored or fused."""

import pytest
import torch
from harness import Bundle
from torch.nn import functional


def roundings(x, weight):
    scaled = x * 0.37
    product = functional.linear(x, weight)
    return (
        scaled - scaled.amin(0) < 0,
        scaled - scaled.amax(1, keepdim=True),
        scaled - scaled.floor(),
        (x * 1.7).float(),
        (x + 200) - 200,
        (x * 300 * 300) / 300,
        torch.where(x > 0, x, 0.1) * 3,
        torch.cat([x * 0.3, x]).double(),
        (torch.arange(48, dtype=torch.int32) * 67).to(x.dtype) - 2048,
        product.float() - product.float().to(x.dtype),
    )


@pytest.mark.parametrize(
    ("dtype", "flags"), [(torch.float16, []), (torch.bfloat16, []), (torch.float16, ["--no-fusion"])]
)
def test_each_operator_rounds_as_in_pytorch(tmp_path, target, dtype, flags):
    inputs = (torch.randn(16, 48).to(dtype), torch.randn(8, 48).to(dtype))
    got = Bundle(tmp_path, roundings, inputs, *flags, target=target)(*inputs)
    for position, expected in enumerate(roundings(*inputs)):
        assert torch.equal(got[f"output_{position}"], expected), position


def test_steps_inside_an_operator_are_not_rounded(tmp_path, target):
    def function(x, small):
        return torch.addcmul(small, x, small, value=1000), functional.silu(x / 100)

    inputs = ((300 * torch.randn(64)).half(), (0.01 * torch.randn(64)).half())
    got = Bundle(tmp_path, function, inputs, target=target)(*inputs)
    for position, expected in enumerate(function(*inputs)):
        torch.testing.assert_close(got[f"output_{position}"], expected, rtol=1e-3, atol=0)
