"""Depthwise convolutions, at sizes that their threads' pixels and channels do not divide."""

import copy

import pytest
import torch
from harness import Bundle, assert_close
from torch import nn
from torch.export import Dim
from torch.nn import functional


def exact(model, x):
    return copy.deepcopy(model).double()(x.double())


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-6), (torch.float16, 1e-3)])
def test_layers_with_their_epilogues(tmp_path, target, dtype, tolerance):
    layers = [
        nn.Conv2d(40, 40, 3, padding=1, groups=40),
        nn.Conv2d(40, 40, 5, stride=2, padding=2, groups=40),
        nn.Conv2d(40, 80, (2, 9), padding=(0, 4), groups=40),
        nn.Conv2d(80, 80, 3, stride=(1, 5), padding=(3, 2), dilation=2, groups=80),
    ]
    model = nn.Sequential(*(part for x in layers for part in (x, nn.BatchNorm2d(x.out_channels), nn.ReLU6())))
    model = model.to(dtype).eval()
    sizes = ({0: Dim.DYNAMIC, 3: Dim.DYNAMIC},)
    bundle = Bundle(tmp_path, model, (torch.randn(3, 40, 21, 30).to(dtype),), target=target, dynamic_shapes=sizes)
    # One for each layer, and a change of layout at each end.
    assert "6 launches" in bundle.inspect()
    for x in (torch.randn(2, 40, 21, 27).to(dtype), torch.randn(3, 40, 21, 45).to(dtype)):
        assert_close(bundle(x)["output_0"], exact(model, x), tolerance)


def test_other_ranks_and_filters_that_are_inputs(tmp_path, target):
    def function(tokens, taps, volume, cube):
        causal = functional.conv1d(tokens.mT, taps, padding=3, groups=24)[..., :-3].mT
        spread = functional.conv_transpose1d(tokens.mT, taps, stride=2, groups=24)
        blurred = functional.conv3d(volume, torch.ones_like(cube), groups=3)
        return functional.silu(causal), spread, functional.conv3d(volume, cube, padding=1, groups=3), blurred

    inputs = [torch.randn(shape) for shape in ((5, 203, 24), (24, 1, 4), (2, 3, 4, 5, 7), (3, 1, 2, 3, 3))]
    inputs[0][0, 100, 0] = torch.inf
    bundle = Bundle(tmp_path, function, inputs, target=target)
    assert "gemm" not in bundle.inspect()
    got = bundle(*inputs)
    for position, expected in enumerate(function(*inputs)):
        torch.testing.assert_close(got[f"output_{position}"], expected, equal_nan=True)
