"""Packed and grouped products on every tier, at sizes that do not divide their tiles."""

import shutil

import pytest
import torch
from harness import TOOL, Bundle, assert_close, export, ingot, output_of
from packed_cases import EightBits, SpeltOut, check_outputs, eight_bit_inputs, in_fp8, in_int8, rows_in_fp8
from torch import nn
from torch.nn import functional

HOPPER = "cuda:sm_90a"
GPUS = [pytest.param(name, marks=pytest.mark.gpu) for name in (HOPPER, "cuda:sm_80")]
TIERS = ["host", "host:mma", "host:mfma", *GPUS]
ROWS = {0: torch.export.Dim("rows", max=5000)}


def row_counts(target):
    return (1, 37) if target.startswith("host") else (1, 16, 17, 61, 130, 700, 2500)


def stored_bytes(bundle):
    return (bundle.path / "weights.safetensors").stat().st_size


@pytest.mark.parametrize("target", TIERS)
def test_spelt_out_weights_stay_packed(tmp_path, target):
    model = SpeltOut()
    bundle = Bundle(tmp_path, model, [torch.randn(9, 352).half()], target=target, dynamic_shapes=(ROWS,))
    assert stored_bytes(bundle) < 1.15 * sum(buffer.nbytes for buffer in model.buffers())
    executor = {"host": "portable_gemm", HOPPER: "hopper_swapped_gemm"}.get(target, "warp_gemm")
    assert bundle.inspect().count(f" {executor}") >= 5 and "fuser" not in bundle.inspect()
    for rows in row_counts(target):
        x = torch.randn(rows, 352).half()
        check_outputs(bundle, [x], model(x.double()), 2e-3)


def test_other_readers_and_unknown_spellings_keep_their_bytes(tmp_path, target):
    class Model(SpeltOut):
        def forward(self, x, ids):
            weight = self.weights(x.dtype)[0]
            looked_up = self.scales.flatten()[self.unsigned.long()]
            return x @ weight.T, functional.embedding(ids, weight), x @ looked_up.T, x[:, :144] @ self.floats.float()

    model, inputs = Model(dtype=torch.float32), [torch.randn(5, 352), torch.tensor([143, 0, 7])]
    bundle = Bundle(tmp_path, model, inputs, target=target)
    assert stored_bytes(bundle) < 3.3 * model.signed.numel()
    check_outputs(bundle, inputs, model(*inputs), 1e-5)


@pytest.mark.parametrize("target", ["host", "host:mma", *GPUS])
def test_products_of_codes(tmp_path, target):
    depth = 336 if target.startswith("host") else 4112
    model = EightBits(144, depth)
    bundle = Bundle(tmp_path, model, eight_bit_inputs(32, depth), target=target, dynamic_shapes=(ROWS,) * 3)
    assert stored_bytes(bundle) < 1.1 * 2 * model.signed.numel()
    assert target != HOPPER or bundle.inspect().count(" hopper_gemm") == 3
    for rows in row_counts(target):
        inputs = eight_bit_inputs(rows, depth)
        got, (by_row, scaled, whole) = bundle(*inputs), model.exact(*inputs)
        assert_close(got["output_0"], by_row, 8e-3)
        assert_close(got["output_1"], scaled, 1e-5)
        assert torch.equal(got["output_2"], whole)


class Experts(nn.Module):
    def __init__(self, count, width=96, inner=80):
        super().__init__()
        self.gate_up = nn.Parameter(torch.randn(count, 2 * inner, width) / width**0.5)
        self.down = nn.Parameter(torch.randn(count, width, inner) / inner**0.5)

    def forward(self, x, ends):
        gate, up = torch._grouped_mm(x, self.gate_up.mT, offs=ends).chunk(2, -1)
        return torch._grouped_mm(functional.silu(gate) * up, self.down.mT, offs=ends)

    def exact(self, x, ends, rounding=lambda weight: weight):
        result = torch.zeros_like(x, dtype=torch.float64)
        for expert, (start, end) in enumerate(zip([0, *ends[:-1]], ends, strict=True)):
            gate, up = (x[start:end].double() @ rounding(self.gate_up[expert]).double().T).chunk(2, -1)
            result[start:end] = (functional.silu(gate) * up) @ rounding(self.down[expert]).double().T
        return result


def routed(rows, count, width=96):
    """Some experts have no rows, one has many, and the last row belongs to none."""
    chosen = (torch.rand(max(rows - 1, 1)) ** 3 * count).long()
    return [torch.randn(rows, width).bfloat16(), chosen.bincount(minlength=count).cumsum(0).int()]


@pytest.mark.parametrize("target", TIERS)
@pytest.mark.parametrize(("count", "flags"), [(70, ()), (5, ("--quantize", "int8"))])
def test_experts_with_their_gate_in_the_epilogue(tmp_path, target, count, flags):
    model = Experts(count).bfloat16()
    bundle = Bundle(tmp_path, model, routed(9, count), *flags, target=target, dynamic_shapes=(ROWS, None))
    assert "fuser" not in bundle.inspect()
    for rows in row_counts(target):
        inputs = routed(rows, count)
        check_outputs(bundle, inputs, [model.exact(*inputs, *([in_int8] if flags else []))], 1.5e-2)


@pytest.mark.gpu
def test_large_fp8_weights_take_rounded_inputs(tmp_path):
    class Model(Experts):
        def __init__(self):
            super().__init__(5, 1024, 512)
            self.linear = nn.Linear(1024, 2064, bias=False)

        def forward(self, x, ends):
            return super().forward(x, ends), self.linear(x)

    model = Model().bfloat16()
    bundle = Bundle(
        tmp_path, model, routed(99, 5, 1024), "--quantize", "fp8", target=HOPPER, dynamic_shapes=(ROWS, None)
    )
    for rows in row_counts(HOPPER):
        x, ends = routed(rows, 5, 1024)
        got = bundle(x, ends)
        assert_close(got["output_1"], rows_in_fp8(x).double() @ in_fp8(model.linear.weight).double().T, 1e-2)
        assert_close(got["output_0"], model.exact(rows_in_fp8(x), ends, in_fp8), 5e-2)


@pytest.mark.gpu
@pytest.mark.parametrize(("flag", "rows"), [("int4", 13), ("int4", 200), ("int8", 50), ("fp8", 200)])
def test_the_configurations_agree(tmp_path, flag, rows):
    model = tmp_path / "model.pt2"
    export(model, nn.Linear(2176, 1040).bfloat16(), [torch.randn(rows, 2176).bfloat16()])
    report = ingot(
        "tune", model, "-o", tmp_path / "tuning", "--quantize", flag, "--candidates", 16, "--time-limit", 15
    ).stdout
    assert report.count("dropped") == report.count("it spills registers") and report.count(" us ") > 8, report


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="no compute-sanitizer")
@pytest.mark.parametrize("gpu", [HOPPER, "cuda:sm_80"])
@pytest.mark.parametrize("name", ["packed", "codes", "experts"])
def test_the_sanitizer_is_clean(tmp_path, gpu, name):
    model, inputs = {
        "packed": (SpeltOut(), [torch.randn(21, 352).half()]),
        "codes": (EightBits(144, 336), eight_bit_inputs(150, 336)),
        "experts": (Experts(7).bfloat16(), routed(90, 7)),
    }[name]
    bundle = Bundle(tmp_path, model, inputs, target=gpu)
    bundle.run(*inputs)
    run = [TOOL, "run", bundle.path, "--inputs", tmp_path / "in", "--outputs", tmp_path / "out"]
    for tool in ("memcheck", "racecheck"):
        assert "SUMMARY: 0 " in output_of("compute-sanitizer", "--tool", tool, "--error-exitcode", 1, *run)


@pytest.mark.parametrize("gpu", [HOPPER, "hip:gfx942"])
def test_they_compile_for_gpus(tmp_path, gpu):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.parts = nn.ModuleList([EightBits(144, 96), Experts(3).bfloat16()])

        def forward(self, x, ends, *codes):
            return self.parts[0](*codes), self.parts[1](x, ends)

    bundle = Bundle(
        tmp_path, Model(), [*routed(32, 3), *eight_bit_inputs(32, 96)], "--quantize", "int4", "--no-build", target=gpu
    )
    assert ("wgmma_grouped" if gpu == HOPPER else "warp_gemm") in bundle.inspect()
