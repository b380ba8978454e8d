"""Products of very few rows, which stream their weights and do the norm before them."""

import copy
import re

import pytest
import torch
from harness import Bundle, assert_close, ingot
from packed_cases import EightBits, SpeltOut, check_outputs, eight_bit_inputs, in_fp8, rows_in_fp8
from torch import nn
from torch.nn import functional

HOPPER = "cuda:sm_90a"
GPUS = [pytest.param(name, marks=pytest.mark.gpu) for name in (HOPPER, "cuda:sm_80")]
TIERS = ["host:mma", *GPUS]
FEW = {0: torch.export.Dim("rows", max=16)}


def launched(bundle, *flags, target):
    """The families of the launches that one row can reach."""
    plan = ingot("inspect", bundle.model_file, "--plan", "--target", target, *flags).stdout
    lines = [
        line for line in plan.splitlines() if line.startswith("launch") and not re.search(r">= ([2-9]|\d\d)", line)
    ]
    return [re.match("launch (streamed_gemm|[a-z]+)", line)[1] for line in lines]


class Layer(nn.Module):
    """Its last product has unaligned rows, and no size divides a piece or a unit."""

    def __init__(self, width=328, inner=1112):
        super().__init__()
        self.first, self.second = nn.RMSNorm(width, 1e-6), nn.LayerNorm(width)
        self.gate, self.up, self.down = nn.Linear(width, inner), nn.Linear(width, inner), nn.Linear(inner, width)
        self.head = nn.Linear(width, 2001)
        for weight in (self.first.weight, self.second.weight, self.second.bias):
            nn.init.normal_(weight)

    def forward(self, x):
        normal = self.first(x)
        x = x + self.down(functional.silu(self.gate(normal)) * self.up(normal))
        return [self.head(self.second(x))]


@pytest.mark.parametrize("target", TIERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 2e-3), (torch.bfloat16, 1.5e-2)])
def test_norms_gates_and_residuals_fold_into_the_products(tmp_path, target, dtype, tolerance):
    model = Layer().to(dtype)
    bundle = Bundle(tmp_path, model, [torch.randn(3, 328).to(dtype)], target=target, dynamic_shapes=(FEW,))
    assert launched(bundle, target=target) == ["streamed_gemm"] * 3
    for rows in (1, 2, 7, 8, 9):
        x = (torch.randn(rows, 328) + 1).to(dtype)
        check_outputs(bundle, [x], copy.deepcopy(model).double()(x.double()), tolerance)


@pytest.mark.parametrize("target", TIERS)
def test_a_norm_that_others_need_keeps_its_launch(tmp_path, target):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.linears = nn.ModuleList(nn.Linear(256, 256) for _ in range(4))
            self.register_buffer("total", torch.ones(1, 256))

        def forward(self, x):
            residual = functional.layer_norm(x, [256])
            x = self.linears[0](residual) + residual
            returned = functional.rms_norm(x, [256], eps=1e-6)
            x = self.linears[1](returned)
            self.total.add_(self.linears[2](functional.rms_norm(self.total + x, [256], eps=1e-6)))
            kept = x + self.total
            return returned, self.linears[3](kept.softmax(-1) * 99) + kept

    model, x = Model().half(), torch.randn(1, 256).half()
    expected = copy.deepcopy(model).double()(x.double())
    bundle = Bundle(tmp_path, model, [x], target=target)
    assert launched(bundle, target=target)[:4] == ["rows", "streamed_gemm"] * 2
    check_outputs(bundle, [x], expected, 5e-3)


@pytest.mark.parametrize("target", TIERS)
def test_weights_that_are_inputs_and_rows_that_are_views(tmp_path, target):
    def product(x, weight):
        return [functional.linear(x[:, -1], weight * 2)]

    inputs = [torch.randn(3, 5, 2312).half(), torch.randn(136, 2312).half()]
    bundle = Bundle(tmp_path, product, inputs, target=target)
    assert "streamed_gemm" in bundle.inspect()
    check_outputs(bundle, inputs, product(*(x.double() for x in inputs)), 2e-3)


@pytest.mark.parametrize("target", TIERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 2e-3), (torch.bfloat16, 1.5e-2)])
def test_every_kind_of_packed_weight(tmp_path, target, dtype, tolerance):
    model = SpeltOut(80, 2336, dtype)
    bundle = Bundle(tmp_path, model, [torch.randn(3, 2336).to(dtype)], target=target, dynamic_shapes=(FEW,))
    assert launched(bundle, target=target) == ["streamed_gemm"] * 5
    for rows in (1, 3, 5):
        x = torch.randn(rows, 2336).to(dtype)
        check_outputs(bundle, [x], model(x.double()), tolerance)


@pytest.mark.parametrize("target", TIERS)
def test_rows_that_are_codes(tmp_path, target):
    model = EightBits(80, 1168)
    bundle = Bundle(tmp_path, model, eight_bit_inputs(3, 1168), target=target, dynamic_shapes=(FEW,) * 3)
    assert "streamed_gemm" in launched(bundle, target=target)
    for rows in (1, 8):
        inputs = eight_bit_inputs(rows, 1168)
        got, (by_row, scaled, whole) = bundle(*inputs), model.exact(*inputs)
        assert_close(got["output_0"], by_row, 8e-3)
        assert_close(got["output_1"], scaled, 1e-5)
        assert torch.equal(got["output_2"], whole)


@pytest.mark.gpu
def test_rounding_the_rows_folds_into_the_product(tmp_path):
    model, flags = nn.Linear(1024, 4112, bias=False).bfloat16(), ("--quantize", "fp8")
    rows = ({0: torch.export.Dim("rows", max=32)},)
    bundle = Bundle(tmp_path, model, [torch.randn(3, 1024).bfloat16()], *flags, target=HOPPER, dynamic_shapes=rows)
    assert launched(bundle, *flags, target=HOPPER) == ["streamed_gemm"]
    for count in (1, 5, 9):
        x = torch.randn(count, 1024).bfloat16()
        check_outputs(bundle, [x], [rows_in_fp8(x).double() @ in_fp8(model.weight).double().T], 4e-3)
