"""Hopper's products whose rows are no multiple of 8 long. Small whole numbers make every result exact."""

import re
import sys

import pytest
import torch
from harness import Bundle, candidates, export, output_of, tuning_flags
from serving_harness import python_package
from stand_in import StandIn
from torch.nn import functional

HOPPER = "cuda:sm_90a"


def whole(dtype, *shapes):
    return [torch.randint(-2, 3, shape).to(dtype) for shape in shapes]


def product(x, weight, bias, residual, hidden):
    result = functional.linear(x, weight, bias).relu() + residual
    return result, result.masked_fill(hidden, -1).float()


def operands(rows, columns, depth=328, dtype=torch.float16):
    return [*whole(dtype, (rows, depth), (columns, depth), (columns,), (rows, columns)), torch.rand(columns) < 0.5]


def any_rows(least):
    rows = torch.export.Dim("rows", min=least)
    return {"dynamic_shapes": ({0: rows}, None, None, {0: rows}, None)}


def is_windowed(bundle):
    return any("kWindowed = true" in source.read_text() for source in bundle.path.glob("kernels/*.cu"))


def check(bundle, function, inputs):
    expected = function(*(x.float() if x.is_floating_point() else x for x in inputs))
    got = bundle(*inputs)
    for position, wanted in enumerate(expected):
        assert torch.equal(got[f"output_{position}"].float(), wanted)


# Every remainder of 8, and last tiles of a few columns, which decide whether the tile before has room for its windows.
@pytest.mark.gpu
@pytest.mark.parametrize(
    ("columns", "configuration"),
    [
        (1001, "64x256_pingpong_multicast"),
        (1030, "128x256_multicast"),
        (519, "128x256"),
        (1028, "128x128_pingpong"),
        (771, "256x128_multicast"),
        (1282, "128x160"),
        (381, "64x192_pingpong"),
        (103, "128x96_pingpong_multicast"),
    ],
)
def test_every_tile_at_every_shift(tmp_path, columns, configuration):
    example = operands(3600, columns)
    export(tmp_path / "m.pt2", product, example, **any_rows(2049))
    flags = tuning_flags(tmp_path, dict.fromkeys(candidates(tmp_path / "m.pt2", HOPPER), configuration))
    bundle = Bundle(tmp_path, product, example, *flags, target=HOPPER, **any_rows(2049))
    assert is_windowed(bundle) and list(bundle.path.glob(f"kernels/wgmma_gemm_{configuration}_*.cu"))
    for rows in (2049, 2304, 5403):
        check(bundle, product, operands(rows, columns))


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "flags"), [(torch.bfloat16, []), (torch.float32, ["--tf32"])])
def test_any_number_of_rows(tmp_path, dtype, flags):
    bundle = Bundle(tmp_path, product, operands(300, 9001, 40, dtype), *flags, target=HOPPER, **any_rows(1))
    assert is_windowed(bundle)
    for rows in (1, 7, 127, 129, 255, 513, 2051):
        check(bundle, product, operands(rows, 9001, 40, dtype))


@pytest.mark.gpu
def test_batches_and_columns_that_vary(tmp_path):
    def scores(queries, keys, scale):
        return [(queries @ keys.mT) * scale]

    def inputs(keys):
        return whole(torch.float16, (5, 1027, 256), (5, keys, 256), (5, 1027, 1))

    sizes = (None, {1: torch.export.Dim("keys", min=1000, max=9000)}, None)
    bundle = Bundle(tmp_path, scores, inputs(3001), target=HOPPER, dynamic_shapes=sizes)
    assert is_windowed(bundle)
    for keys in (1000, 1024, 1025, 3003):
        check(bundle, scores, inputs(keys))


CALL_OUT_OF_LINE = """
import sys
sys.path.insert(0, sys.argv[1])
import ingot, torch

def moved(x):
    return torch.empty(x.numel() + 1, dtype=x.dtype, device="cuda")[1:].view(x.shape).copy_(x)

(x, weight, *rest), expected = torch.load(sys.argv[3])
results = [moved(torch.zeros_like(each)) for each in expected]
ingot.load(sys.argv[2]).runner().run([x.cuda(), weight.cuda(), *map(moved, rest)], results)
print(all(torch.equal(got.cpu(), wanted) for got, wanted in zip(results, expected)))
"""


@pytest.mark.gpu
def test_the_callers_tensors_may_start_anywhere(tmp_path):
    inputs = operands(2100, 4001)
    bundle = Bundle(tmp_path, product, inputs, target=HOPPER)
    assert is_windowed(bundle)
    torch.save((inputs, product(*inputs)), tmp_path / "case.pt")
    assert (
        output_of(sys.executable, "-c", CALL_OUT_OF_LINE, python_package(), bundle.path, tmp_path / "case.pt")
        == "True\n"
    )


def test_windows_ask_no_more_of_the_caller_or_the_driver(tmp_path):
    bundle = Bundle(tmp_path, product, operands(3000, 1001, 256), target=HOPPER, **any_rows(1))
    assert is_windowed(bundle)
    alignments = re.findall(r"alignment=\*/(\d+)", (bundle.path / "model.cpp").read_text())
    assert list(map(int, alignments)) == [16, 16, 2, 2, 1, 2, 4]
    driver = StandIn(tmp_path)
    for rows in (1, 129, 2051):
        bundle.run(*operands(rows, 1001, 256), env=driver.environment)
        assert driver.calls()["cuTensorMapEncodeTiled"] == 2
