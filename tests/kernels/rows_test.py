"""Reductions, norms and their gradients, at the widths that give each layout of the row kernel."""

import math
import re
import runpy

import pytest
import torch
from harness import ROOT, Bundle, assert_close, candidates, export, ingot, tuning_flags
from row_cases import backward_inputs, forward, layer_norm_backward
from torch.export import Dim
from torch.nn import functional

aten = torch.ops.aten
TOLERANCES = {torch.float32: 2e-6, torch.float16: 5e-4, torch.bfloat16: 4e-3}


def check(got, function, inputs):
    """Against float64, to within the rounding of each output's own type."""
    expected = function(*(x.double() if x.is_floating_point() else x for x in inputs))
    assert len(got) == len(expected)
    for position, exact in enumerate(expected):
        output = got[f"output_{position}"]
        assert_close(output, exact, TOLERANCES[output.dtype], f"output_{position}")


def launches(bundle):
    return int(re.search(r"(\d+) launches", bundle.inspect())[1])


def norms(x, residual, weight):
    total = x + residual
    return total, functional.layer_norm(total, total.shape[1:], weight), x.softmax(-1), x.argmax(-1)


@pytest.mark.parametrize(("rows", "width"), [(301, 7), (5, 384), (9, 5001), (2, 40000), (1, 600000)])
def test_norms_and_softmax(tmp_path, target, rows, width):
    inputs = (torch.randn(rows, width), torch.randn(rows, width) + 50, torch.randn(width))
    got = Bundle(tmp_path, norms, inputs, target=target)(*inputs)
    for position, expected in enumerate(norms(*(x.double() for x in inputs))):
        assert_close(got[f"output_{position}"], expected, 1e-5)


def test_small_terms_survive_beside_a_large_one(tmp_path, target):
    x = torch.full((300, 256), 2.0**-25)
    x[:, :4] = torch.tensor([1, 0, 0, 0])
    got = Bundle(tmp_path, lambda x: x.sum(-1), (x,), target=target)(x)
    assert torch.equal(got["output_0"].double(), x.double().sum(-1))


def test_a_residual_and_its_norm_are_one_launch(tmp_path):
    bundle = Bundle(tmp_path, lambda *xs: norms(*xs)[:2], (torch.randn(9, 96), torch.randn(9, 96), torch.randn(96)))
    assert "host: 1 launches and 0 B of workspace" in bundle.inspect()


def test_one_library_serves_every_width(tmp_path, target):
    def function(x, weight):
        return ((x * weight).log_softmax(-1),)

    sizes = ({0: Dim("rows"), 1: Dim("width")}, {0: Dim("width")})
    examples = (torch.randn(3, 9), torch.randn(9))
    bundle = Bundle(tmp_path, function, examples, target=target, dynamic_shapes=sizes)
    for width in (2, 256, 257, 258, 259, 4096, 4097):
        inputs = (torch.randn(5, width), torch.randn(width))
        check(bundle(*inputs), function, inputs)


@pytest.mark.parametrize("shape", [(49, 70), (3000, 33)])
def test_reductions_down_columns(tmp_path, target, shape):
    x = torch.randn(shape)
    got = Bundle(tmp_path, lambda x: (x.softmax(0), x.argmin(0)), (x,), target=target)(x)
    assert_close(got["output_0"], x.double().softmax(0), 1e-6)
    assert torch.equal(got["output_1"], x.argmin(0))


# Nine rows of an odd width start at every place within a 16-byte access.
@pytest.mark.parametrize(
    ("rows", "width", "dtype"),
    [(9, 1027, torch.float16), (9, 20011, torch.bfloat16), (9, 9001, torch.float32), (2, 16392, torch.float16)],
)
def test_odd_and_wide_rows(tmp_path, target, rows, width, dtype):
    matrices = [(3 * torch.randn(rows, width) + 5).to(dtype) for _ in range(4)]
    inputs = (*matrices, torch.randn(width).to(dtype), torch.randint(width, (rows,)))
    check(Bundle(tmp_path, forward, inputs, target=target)(*inputs), forward, inputs)


def test_one_pass_statistics_keep_infinities_and_nans(tmp_path, target):
    def function(a, b, c):
        return a.softmax(-1), b.logsumexp(-1), c.var(-1)

    x = torch.randn(9, 9001)
    x[0], x[1], x[2, :-1], x[3, 1:] = -math.inf, torch.finfo(x.dtype).min, -math.inf, -math.inf
    x[4, 5000], x[5, 0], x[6, -1], x[7] = math.inf, math.nan, math.nan, x[7] * 1000
    offset = torch.cat([x[2:], 1000 + torch.randn(2, 9001)])
    got = Bundle(tmp_path, function, (x, x.clone(), offset), target=target)(x, x, offset)
    for position, exact in enumerate(function(x.double(), x.double(), offset.double())):
        torch.testing.assert_close(got[f"output_{position}"], exact.float(), rtol=2e-5, atol=1e-9, equal_nan=True)


@pytest.mark.parametrize(
    ("rows", "width", "dtype"),
    [
        ((7, 43), 200, torch.float32),
        ((203,), 1029, torch.bfloat16),
        ((19,), 4104, torch.float16),
        ((35,), 9001, torch.float32),
    ],
)
def test_a_norms_gradients_take_one_read(tmp_path, target, rows, width, dtype):
    inputs = backward_inputs(rows, width, dtype)
    bundle = Bundle(tmp_path, layer_norm_backward, inputs, target=target)
    check(bundle(*inputs), layer_norm_backward, inputs)
    # The second only adds up what the blocks of the first have summed.
    assert launches(bundle) == 2


def test_a_norms_gradients_for_any_number_of_rows(tmp_path, target):
    sizes = [{0: Dim("rows")}] * 4 + [None]
    examples = backward_inputs((50,), 1025, torch.float32)
    bundle = Bundle(tmp_path, layer_norm_backward, examples, target=target, dynamic_shapes=sizes)
    for rows in (1, 33, 150):
        inputs = backward_inputs((rows,), 1025, torch.float32)
        check(bundle(*inputs), layer_norm_backward, inputs)
    assert not bundle(*(x[:0] for x in examples[:4]), examples[4])["output_1"].any()


def test_long_rows_with_no_reduction_along_them(tmp_path, target):
    def function(logits, classes, log_sum, table):
        is_target = torch.arange(logits.shape[1]) == classes[:, None]
        return ((logits - log_sum).exp() - is_target.float()).to(logits.dtype), table.mean(0)

    inputs = (torch.randn(9, 4099).bfloat16(), torch.randint(4099, (9,)), torch.rand(9, 1), torch.randn(210, 5003))
    check(Bundle(tmp_path, function, inputs, target=target)(*inputs), function, inputs)


def wide_softmax_and_gradients(logits, *others):
    return logits.softmax(-1), *layer_norm_backward(*others)


def test_64_lanes_and_no_clusters(tmp_path):
    inputs = (torch.randn(9, 9001).half(), *backward_inputs((70,), 1033, torch.float16))
    bundle = Bundle(tmp_path, wide_softmax_and_gradients, inputs, target="host:wave64")
    check(bundle(*inputs), wide_softmax_and_gradients, inputs)


def test_tune_finds_that_the_layouts_agree(tmp_path, target):
    inputs = (torch.randn(9, 20011).half(), *backward_inputs((40,), 2051, torch.float16))
    export(tmp_path / "m.pt2", wide_softmax_and_gradients, inputs)
    most = 3 if target == "host" else 99
    report = ingot("tune", tmp_path / "m.pt2", "--target", target, "-o", tmp_path / "t", "--candidates", most)
    assert report.stdout.count("dropped") == report.stdout.count("spills registers"), report.stdout
    assert "_cluster" in report.stdout and "_prefetch" in report.stdout


def all_of_one_kind(kind, rows, width, dtype):
    if kind == "backward":
        return layer_norm_backward, backward_inputs((rows,), width, dtype)
    x, weight = (3 * torch.randn(rows, width) + 5).to(dtype), torch.randn(width).to(dtype)
    functions = {
        "norm": lambda x, weight: (functional.layer_norm(x, [width], weight, weight.flip(0)),),
        "one pass": lambda x, weight: (x.logsumexp(-1),),
        "unreduced": lambda x, weight: (x * x[:, :1],),
    }
    return functions[kind], (x, weight)


# The exported size picks the layout, so a few rows can check what is chosen for more than a cache holds.
@pytest.mark.parametrize(
    ("kind", "rows", "width", "dtype", "layout"),
    [
        ("norm", 270, 2304, torch.float16, "256x16_prefetch"),
        ("norm", 66, 12300, torch.float32, "512x28_prefetch"),
        ("norm", 67, 30011, torch.bfloat16, "512x64_prefetch"),
        ("norm", 67, 40009, torch.bfloat16, "1024x40_cluster4_block256_prefetch_early_shared"),
        ("one pass", 37, 1500, torch.float32, "32x48"),
        ("unreduced", 33, 2051, torch.float32, "512x4"),
        ("backward", 4500, 512, torch.bfloat16, "32x16_block256_prefetch_early"),
        ("backward", 250, 16384, torch.float16, "1024x16_cluster4_block256_prefetch_early"),
        ("backward", 41, 20011, torch.bfloat16, "1024x24_cluster4_block256_prefetch_early_shared"),
        ("backward", 37, 70000, torch.bfloat16, "4096x24_cluster8_block512_prefetch_early_shared"),
    ],
)
def test_layouts_for_rows_that_come_from_memory(tmp_path, target, kind, rows, width, dtype, layout):
    function, inputs = all_of_one_kind(kind, rows, width, dtype)
    many = [torch.empty(2**25 // width, *x.shape[1:], dtype=x.dtype) if x.ndim == 2 else x for x in inputs]
    sizes = [{0: Dim("rows")} if x.ndim == 2 else None for x in inputs]
    bundle = Bundle(tmp_path, function, many, target=target, dynamic_shapes=sizes)
    assert next(iter(candidates(bundle.model_file, target).values()))[0] == layout
    check(bundle(*inputs), function, inputs)


def with_layout(folder, function, inputs, layout, target):
    """Compiled for any number of rows, as if there were many, and with that layout."""
    many = [torch.empty(512, *x.shape[1:], dtype=x.dtype) if x.ndim == 2 else x for x in inputs]
    sizes = [{0: Dim("rows")} if x.ndim == 2 else None for x in inputs]
    bundle = Bundle(folder, function, many, "--no-build", target=target, dynamic_shapes=sizes)
    [(problem, layouts)] = candidates(bundle.model_file, target).items()
    assert layout in layouts
    ingot("compile", bundle.model_file, "-o", bundle.path, "--target", target, *tuning_flags(folder, {problem: layout}))
    return bundle


# There are rows for several turns of each slot, and then too few for every slot to have one.
@pytest.mark.parametrize(
    ("kind", "rows", "width", "dtype", "layout"),
    [
        ("backward", 90, 70001, torch.bfloat16, "4096x24_cluster16_block256_prefetch_early_shared"),
        ("backward", 70, 70001, torch.float32, "4096x20_cluster8_block512_shared"),
        ("backward", 33, 131072, torch.float16, "8192x16_cluster16_block512_prefetch_early"),
        ("backward", 33, 151936, torch.float16, "8192x24_cluster16_block512_early_shared"),
        ("backward", 31, 262144, torch.float32, "8192x32_cluster16_block512_prefetch_shared"),
        ("backward", 90, 70001, torch.float16, "4096x16_cluster8_passes_block512"),
        ("backward", 70, 70000, torch.float32, "4096x8_cluster8_passes_block512"),
        ("norm", 140, 60013, torch.bfloat16, "1024x64_cluster4_block256_early_shared"),
        ("norm", 23, 262144, torch.float32, "8192x32_cluster16_block512_prefetch_early_shared"),
    ],
)
def test_wide_rows_take_turns_in_a_cluster(tmp_path, target, kind, rows, width, dtype, layout):
    function, inputs = all_of_one_kind(kind, rows, width, dtype)
    bundle = with_layout(tmp_path, function, inputs, layout, target)
    for count in (3, rows):
        first_rows = [x[:count] if x.ndim == 2 else x for x in inputs]
        check(bundle(*first_rows), function, first_rows)


def test_shared_memory_keeps_weights_that_are_padded_or_of_other_types(tmp_path, target):
    def function(x, short, table, mask):
        centred = x - (x * table.flip(0)).mean(-1, keepdim=True)
        result = torch.where(mask, centred, functional.pad(short, (3, 4)))
        return result, result.sum(0)

    width = 66000
    inputs = (torch.randn(35, width).bfloat16(), torch.randn(width - 7).half(), torch.randn(width))
    inputs = (*inputs, torch.rand(width) < 0.5)
    bundle = with_layout(tmp_path, function, inputs, "4096x24_cluster16_block256_early_shared", target)
    assert any("kept1" in file.read_text() for file in (bundle.path / "kernels").glob("rows_*.cu"))
    check(bundle(*inputs), function, inputs)


def test_a_large_map_prefetches_only_what_it_reads_once(tmp_path, target):
    def function(x, per_row, per_column):
        return (x * per_row + per_column,)

    examples = (torch.empty(2**14, 1024), torch.empty(2**14, 1), torch.empty(1024))
    bundle = Bundle(tmp_path, function, examples, target=target, dynamic_shapes=[{0: Dim("rows")}] * 2 + [None])
    inputs = (torch.randn(601, 1024), torch.randn(601, 1), torch.randn(1024))
    check(bundle(*inputs), function, inputs)
    assert {file.read_text().count("prefetch(") for file in bundle.path.glob("kernels/map_*.cu")} == {1}


@pytest.mark.parametrize("gpu", ["cuda:sm_90a", "cuda:sm_80"])
def test_wide_rows_compile_for_gpus(tmp_path, gpu):
    inputs = (torch.randn(300, 40009).bfloat16(), *backward_inputs((40,), 9001, torch.bfloat16))
    bundle = Bundle(tmp_path, wide_softmax_and_gradients, inputs, "--no-build", target=gpu)
    sources = "".join(file.read_text() for file in (bundle.path / "kernels").rglob("*.cu"))
    assert sources.count("reduce_cluster") == (2 if gpu == "cuda:sm_90a" else 0)
    assert len(list((bundle.path / "kernels").rglob("*.cubin"))) == launches(bundle)


def test_the_example_agrees_with_autograd(tmp_path, target):
    inputs, outputs = tmp_path / "inputs.safetensors", tmp_path / "outputs.safetensors"
    runpy.run_path(str(ROOT / "examples/rows/export.py"))["main"](tmp_path, rows=20)
    ingot("compile", tmp_path / "rows.pt2", "-o", tmp_path / "out", "--target", target)
    ingot("run", tmp_path / "out", "--inputs", inputs, "--outputs", outputs)
    assert runpy.run_path(str(ROOT / "examples/rows/check.py"))["main"](inputs, outputs)


def test_a_norm_with_no_weight_has_its_gradient_in_one_launch(tmp_path):
    def function(gradient, x, mean, scale):
        return aten.native_layer_norm_backward(gradient, x, [96], mean, scale, None, None, [True, False, False])[:1]

    inputs = backward_inputs((9,), 96, torch.float32)[:4]
    bundle = Bundle(tmp_path, function, inputs)
    check(bundle(*inputs), function, inputs)
    assert launches(bundle) == 1
