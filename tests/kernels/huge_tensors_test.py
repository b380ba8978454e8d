"""Each family of kernels on tensors of more than 2^31 elements. The data is made and checked on the GPU."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
from harness import Function, ingot
from serving_harness import python_package
from torch.nn import functional

pytestmark = pytest.mark.gpu


@dataclass
class Case:
    function: Callable
    shape: tuple
    others: Callable = tuple
    dtype: torch.dtype = torch.float16
    # Each item of the first axis gives its own item of the result, so that some of them can stand for all.
    by_item: bool = True
    # Small integers add up exactly in any order.
    integers: bool = False


def weights(*shape, dtype=torch.float16):
    return lambda: (torch.randn(shape, dtype=dtype, device="cuda") / shape[-1] ** 0.5,)


def far_rows():
    return (torch.tensor([2**21 + 8, 0, 2**21, 2**21 - 1, 2**20], device="cuda"),)


def channels_last(function):
    return lambda x, *others: function(x.permute(0, 3, 1, 2), *others).permute(0, 2, 3, 1)


def three_transposes(x):
    for _ in range(3):
        x = x.t().reshape(x.shape)
    return x + 1


MATRIX = (2**21 + 9, 1024)
IMAGES = (130, 512, 512, 64)
CASES = {
    "far_apart": Case(lambda x: x[:, 0, 0] + 1, (8, 81920, 4096)),
    "three_transposes": Case(three_transposes, (197, 768), by_item=False),
    "map": Case(lambda x: x.flip(1) * x[:, :1], MATRIX),
    "transpose": Case(lambda x: x.mT + 1, (130, 4104, 4096)),
    "short_rows": Case(lambda x: x.amax(-1), (2**27 + 5, 17)),
    "rows": Case(lambda x: functional.layer_norm(x, [1024]), MATRIX),
    "odd_rows": Case(lambda x: x.log_softmax(-1), (42800, 50257)),
    "one_row": Case(lambda x: x.sum(dtype=torch.float32), (2**31 + 77,), by_item=False, integers=True),
    "columns": Case(lambda x: x.sum(0, dtype=torch.float32) + x.amax(0), MATRIX, by_item=False, integers=True),
    "middle_axis": Case(lambda x: x.log_softmax(1), (1030, 32, 65536)),
    "group_norm": Case(channels_last(lambda x: functional.group_norm(x, 16)), IMAGES),
    "gather_from": Case(lambda x, rows: x[rows], MATRIX, far_rows, by_item=False),
    "gather_into": Case(lambda x, table: table[x.long() + 1], MATRIX[:1], weights(3, 1024), integers=True),
    "scatter": Case(lambda x, rows: x.index_copy(0, rows, x[1:6])[-10:], MATRIX, far_rows, by_item=False),
    "scatter_add": Case(lambda x, rows: x.index_add(0, rows, x[1:6])[-10:], MATRIX, far_rows, by_item=False),
    "concat": Case(lambda x: torch.cat([x[:, 8:], x[:, :24] + 1], 1), MATRIX),
    "scan": Case(lambda x: x.cumsum(1), MATRIX, integers=True),
    "sort": Case(lambda x: x.argsort(dim=1, stable=True), (2**24 + 3, 128), dtype=torch.int8, integers=True),
    "portable_gemm": Case(functional.linear, MATRIX, weights(5, 1024, dtype=torch.float32), torch.float32),
    "depthwise": Case(channels_last(lambda x, w: functional.conv2d(x, w, groups=64)), IMAGES, weights(64, 1, 3, 3)),
}
TENSOR_CORES = {
    "gemm_from": Case(functional.linear, MATRIX, weights(72, 1024)),
    "gemm_into": Case(lambda x, w: functional.linear(x, w).relu(), (MATRIX[0], 64), weights(1024, 64)),
    "gemm_into_odd_rows": Case(functional.linear, (MATRIX[0], 256), weights(1027, 256)),
    "conv": Case(channels_last(lambda x, w: functional.conv2d(x, w / 8, padding=1)), IMAGES, weights(64, 64, 3, 3)),
    "attention": Case(lambda x: functional.scaled_dot_product_attention(x, x, x), (8200, 16, 128, 128)),
}


def compile_for_shapes(folder, function, inputs, gpu):
    program = torch.export.export(Function(function), inputs)
    program.example_inputs = None
    torch.export.save(program, folder / "model.pt2")
    ingot("compile", folder / "model.pt2", "-o", folder / "model", "--target", gpu)
    return folder / "model"


def items_to_check(case, result):
    """Those at both ends, and where the input or the result passes 2^30 and 2^31 elements."""
    count = case.shape[0]
    sizes = (torch.Size(case.shape[1:]).numel(), result[0].numel())
    borders = [0, count, *(2**bits // size for bits in (30, 31) for size in sizes)]
    return sorted({item for border in borders for item in (border - 1, border, border + 1) if 0 <= item < count})


@pytest.mark.parametrize(
    ("gpu", "name"),
    [("cuda:sm_90a", name) for name in CASES | TENSOR_CORES] + [("cuda:sm_80", name) for name in TENSOR_CORES],
)
def test_past_two_to_the_31(monkeypatch, tmp_path, gpu, name):
    monkeypatch.syspath_prepend(python_package())
    case = (CASES | TENSOR_CORES)[name]
    x = torch.empty(case.shape, dtype=case.dtype, device="cuda")
    x = x.random_(-1, 2) if case.integers else x.normal_()
    others = case.others()
    model = importlib.import_module("ingot").load(compile_for_shapes(tmp_path, case.function, (x, *others), gpu))
    got = model(x, *others)
    model.synchronize()
    if case.by_item:
        items = items_to_check(case, got)
        x, got = (torch.stack([tensor[item] for item in items]) for tensor in (x, got))
    expected = case.function(x, *others).cpu()
    got = got.cpu()
    del model, x
    torch.cuda.empty_cache()
    tolerance = 0 if case.integers else 2e-2
    torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance)
