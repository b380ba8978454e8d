"""Operators against PyTorch: a quick part of its own samples, and the forms that those leave out."""

import subprocess

import pytest
import torch
import torch.nn.functional as F
from harness import ROOT, Bundle
from torch.export import Dim

aten = torch.ops.aten


def check(bundle, function, *inputs, tolerance=2e-5):
    got = bundle(*inputs)
    with torch.no_grad():
        expected = function(*(x.clone() for x in inputs))
    assert sorted(got) == sorted(expected)
    for name, value in expected.items():
        torch.testing.assert_close(
            got[name], value, rtol=tolerance, atol=tolerance, equal_nan=True, msg=lambda m, name=name: f"{name}: {m}"
        )


def compile_and_check(folder, target, function, *inputs, **options):
    bundle = Bundle(folder, function, [x.clone() for x in inputs], target=target, **options)
    check(bundle, function, *inputs)
    return bundle


@pytest.mark.parametrize("form", ["exported", "decomposed"])
def test_quick_part_of_opinfo(form):
    import opinfo

    names = [
        "as_strided*",
        "cummax",
        "einsum",
        "erfinv",
        "index_reduce.*",
        "linalg.det",
        "linalg.svdvals",
        "masked_scatter",
        "median",
        "nonzero",
        "roll",
        "searchsorted",
        "var_mean",
    ]
    names += [
        f"nn.functional.{name}"
        for name in ("embedding_bag", "grid_sample", "interpolate.*", "max_pool2d", "nll_loss", "unfold")
    ]
    verdicts = opinfo.check_operators(names, [torch.float32], 1, form == "decomposed")
    not_passed = {
        name: opinfo.overall(of_one) for name, of_one in verdicts.items() if opinfo.overall(of_one) != "passed"
    }
    assert not_passed == {"linalg.svdvals": "refused"}
    assert len(verdicts) > 25


def test_long_rows_sort_stably_at_any_width(tmp_path, target):
    def function(x):
        return {"up": x.argsort(stable=True), "down": x.sort(stable=True, descending=True).indices}

    bundle = Bundle(tmp_path, function, [torch.randn(2, 300)], target=target, dynamic_shapes=[{1: Dim("width")}])
    for width in (0, 1, 128, 129, 256, 257, 1001, 40000):
        x = torch.randint(50, (2, width)).float()
        check(bundle, function, x.masked_fill(x == 7, torch.nan))


def test_very_long_reductions_are_split(tmp_path, target):
    def function(x):
        return {"sum": x.sum(), "max": (x - 100).amax(1), "argmin": x.argmin(1), "all": (x < 100).all()}

    x = torch.randint(-50, 51, (2, 300_001)).float()
    x[1, [299_999, 300_000]] = -60
    bundle = compile_and_check(tmp_path, target, function, x)
    assert "[2, 37]" in bundle.inspect()


def test_dynamic_sizes_down_to_zero(tmp_path, target):
    def function(x):
        return {
            "roll": x.roll(2, 1),
            "cummax": x.cummax(1).indices,
            "einsum": torch.einsum("bic,bjc->bij", x, x),
            "repeat": x.repeat_interleave(2, 1),
            "logcumsumexp": x.logcumsumexp(1),
            "mean": x.mean(1),
            "softmax": x.softmax(1),
            "log_softmax": x.log_softmax(1),
            "logsumexp": x.logsumexp(1),
            "norm": F.layer_norm(x, [4]),
            "cat": torch.cat([x, x.flip(1)], 1),
            "diagonal": torch.diag_embed(x[..., 0]),
            "attention": F.scaled_dot_product_attention(x, x, x, is_causal=True),
        }

    shapes = [{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}]
    bundle = Bundle(tmp_path, function, [torch.randn(3, 5, 4)], target=target, dynamic_shapes=shapes)
    for batch, length in [(3, 5), (1, 9), (0, 3), (2, 1), (2, 0)]:
        check(bundle, function, torch.randn(batch, length, 4))


def test_images_of_dynamic_size(tmp_path, target):
    def function(x):
        return {
            "nearest": F.interpolate(x, scale_factor=2),
            "nearest_sized": F.interpolate(x, (7, 5), mode="nearest-exact"),
            "bilinear": F.interpolate(x, scale_factor=1.5, mode="bilinear"),
            "bicubic": F.interpolate(x, (6, 9), mode="bicubic", align_corners=True),
            "antialias": F.interpolate(x, (4, 3), mode="bilinear", antialias=True),
            "max": F.max_pool2d(x, 3, 2, 1, return_indices=True)[1],
            "average": F.adaptive_avg_pool2d(x, (3, 2)),
        }

    shapes = [{2: Dim.DYNAMIC, 3: Dim.DYNAMIC}]
    bundle = Bundle(tmp_path, function, [torch.randn(1, 2, 8, 10)], target=target, dynamic_shapes=shapes)
    for size in [(8, 10), (6, 14), (22, 18)]:
        check(bundle, function, torch.randn(1, 2, *size))


@pytest.mark.parametrize("decompose", [False, True])
def test_writes_through_views(tmp_path, decompose):
    def function(x, mask):
        y = x.clone()
        row = y[1]
        y[:, ::2].mul_(2)
        y.diagonal().zero_()
        y.t()[3].add_(x[:, 0])
        (y if decompose else y[1:]).as_strided((2, 2), (4, 1), 1).neg_()
        z = x.clone()
        z[:, mask] = 3
        w = torch.empty_like(x)
        torch.add(x, z, out=w)
        return {"y": y, "row": row + 0, "z": z, "w": w, "scaled": x * x[0, 0].item()}

    compile_and_check(
        tmp_path, "host", function, torch.randn(4, 4), torch.tensor([True, False, False, True]), decompose=decompose
    )


def test_bags_of_fixed_and_varying_length(tmp_path, target):
    def function(table, ids, offsets):
        modes = ("sum", "mean", "max")
        fixed = {f"fixed_{mode}": F.embedding_bag(ids, table, mode=mode, padding_idx=1) for mode in modes}
        return fixed | {mode: F.embedding_bag(ids.flatten(), table, offsets, mode=mode) for mode in modes}

    inputs = torch.randn(6, 3), torch.tensor([[1, 1], [0, 5], [2, 1]]), torch.tensor([0, 0, 4, 6])
    bundle = compile_and_check(tmp_path, target, function, *inputs)
    assert "out of range" in bundle.error(*inputs[:2], torch.tensor([0, 0, 4, 7]))


def test_integers_are_cut_and_wrap_where_pytorch_does_so(tmp_path):
    def function(x, y):
        return {
            "arange": torch.arange(2.1, -2.9, -1.0, dtype=torch.int64),
            "distance": F.pairwise_distance(x, y),
            "ranking": F.margin_ranking_loss(x, y, x),
            "triplet": F.triplet_margin_loss(x, y, x),
        }

    compile_and_check(tmp_path, "host", function, *torch.tensor([[1, 9], [4, 2]], dtype=torch.uint8))


def test_backward_operators(tmp_path, target):
    def function(gradient, x, weight, target):
        _, centre, scale = aten.native_layer_norm(x, [5], weight, weight, 1e-5)
        layer = aten.native_layer_norm_backward(gradient, x, [5], centre, scale, weight, weight, [True] * 3)
        total = aten.nll_loss_forward(x, target, weight, 1, 2)[1]
        return {
            **{f"layer_{i}": value for i, value in enumerate(layer)},
            "softmax": aten._softmax_backward_data(gradient, x.softmax(0), 0, x.dtype),
            "log_softmax": aten._log_softmax_backward_data(gradient, x.log_softmax(1), 1, x.dtype),
            "nll": aten.nll_loss_backward(gradient[0, 0], x, target, weight, 1, 2, total),
            "nll_each": aten.nll_loss_backward(gradient[:, 0], x, target, None, 0, -100, total),
            "gelu": aten.gelu_backward(gradient, x),
            "gelu_tanh": aten.gelu_backward(gradient, x, approximate="tanh"),
            "silu": aten.silu_backward(gradient, x),
            "sigmoid": aten.sigmoid_backward(gradient, x),
            "tanh": aten.tanh_backward(gradient, x),
            "relu": aten.threshold_backward(gradient, x, 0),
        }

    compile_and_check(
        tmp_path, target, function, torch.randn(3, 5), torch.randn(3, 5), torch.rand(5), torch.tensor([4, 2, 0])
    )


def test_operators_that_only_cuda_has_kernels_for(tmp_path):
    def function(q, k, v, bias):
        scale = (k.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
        return (
            aten._scaled_dot_product_efficient_attention(q, k, v, bias, False, scale=0.3)[0],
            aten._scaled_dot_product_cudnn_attention(q, k, v, bias, False, scale=0.3)[0],
            aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True)[0],
            *aten._fused_rms_norm_backward(q, k, [8], scale, v[0, 0, 0], [True, True]),
        )

    q, k, v, bias = inputs = [torch.randn(1, 2, 8, 8) for _ in range(4)]
    got = Bundle(tmp_path, function, inputs)(*inputs)
    x, weight = k.clone().requires_grad_(), v[0, 0, 0].clone().requires_grad_()
    expected = [F.scaled_dot_product_attention(q, k, v, bias, scale=0.3)] * 2
    expected += [F.scaled_dot_product_attention(q, k, v, is_causal=True)]
    expected += torch.autograd.grad(F.rms_norm(x, [8], weight, 1e-5), [x, weight], q)
    torch.testing.assert_close([got[f"output_{i}"] for i in range(5)], expected)


def test_fused_transformer_operators(tmp_path):
    def function(x, padding, qkv, qkv_bias, square, vector):
        shared = (8, 2, qkv, qkv_bias, square, vector)
        mixed, weights = aten._native_multi_head_attention(x, x, x, *shared, padding, True, True, 1)
        results = {"mixed": mixed, "weights": weights}
        for first in (False, True):
            rest = (first, first, 1e-5, *[vector] * 4, square, vector, square, vector, padding, 1)
            results[f"layer_{first}"] = aten._transformer_encoder_layer_fwd(x, *shared, *rest)
        return results

    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    weights = [torch.randn(shape) / 3 for shape in [(24, 8), (24,), (8, 8), (8,)]]
    compile_and_check(tmp_path, "host", function, torch.randn(2, 5, 8), padding, *weights)


def test_operator_table_in_the_docs_is_current():
    command = [ROOT / "tools/bazel", "run", "//tests/frontends/operator_docs"]
    generated = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert (ROOT / "docs/operators.md").read_text() == generated
