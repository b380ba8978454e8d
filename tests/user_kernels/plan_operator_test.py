"""Plans as operators inside a model."""

import importlib.util

import pytest
import torch
from harness import Bundle, export, ingot
from plan_harness import EXAMPLES, HOPPER, dumped_example, write_plan
from safetensors.torch import load_file, save_file


@torch.library.custom_op("plans::scale", mutates_args=())
def scale(x: torch.Tensor, a: float = 3.0) -> torch.Tensor:
    return (a * x).contiguous()


@torch.library.custom_op("plans::accumulate", mutates_args=["total"])
def accumulate(total: torch.Tensor, x: torch.Tensor, bias: torch.Tensor | None = None) -> None:
    total += x if bias is None else x + bias


@torch.library.custom_op("plans::both_ends", mutates_args=())
def both_ends(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x - 1, x + 1


@torch.library.custom_op("plans::positives", mutates_args=())
def positives(x: torch.Tensor) -> torch.Tensor:
    return x[x > 0]


positives.register_fake(lambda x: x.new_empty(torch.library.get_ctx().new_dynamic_size()))
scale.register_fake(lambda x, a=3.0: x.new_empty(x.shape))
both_ends.register_fake(lambda x: (torch.empty_like(x), torch.empty_like(x)))

PLANS = {
    "scale": """
        implements = "plans::scale"
        when = "cols % 2 == 0"
        inputs.x = "f32[*rows, cols]"
        scalars.a = { type = "f32", default = 3 }
        outputs.out = "f32[*rows, cols]"
        kernels.scale.source = "KERNELS"
        launch = [{ kernel = "scale", grid = "cdiv(x.numel, 64)", block = 64, args = ["x.numel", "a", "x", "out"] }]
    """,
    "accumulate": """
        implements = "plans::accumulate"
        inputs = { x = "f32[*n]", bias = { type = "f32[*n]", optional = true } }
        inout.total = "f32[*n]"
        kernels.accumulate.source = "KERNELS"
        launch = [{ kernel = "accumulate", grid = "cdiv(n, 64)", block = 64, args = ["n", "x", "bias", "total"] }]
    """,
    "both_ends": """
        implements = "plans::both_ends"
        inputs.x = "f32[*n]"
        outputs = { low = "f32[*n]", high = "f32[*n]" }
        kernels.both_ends.source = "KERNELS"
        launch = [{ kernel = "both_ends", grid = "cdiv(n, 64)", block = 64, args = ["n", "x", "low", "high"] }]
    """,
    "positives": """
        implements = "plans::positives"
        inputs.x = "f32[n]"
        outputs = { kept = { type = "f32[n]", count = "found" }, found = "i32[]" }
        kernels.positives.source = "KERNELS"
        launch = [{ kernel = "positives", grid = 1, block = 1, args = ["n", "x", "kept", "found"] }]
    """,
    "neg": """
        implements = "aten::neg"
        when = "n % 4 == 0"
        inputs.self = "f32[n]"
        outputs.out = "f32[n]"
        kernels.negate.source = "KERNELS"
        launch = [{ kernel = "negate", grid = "cdiv(n, 64)", block = 64, args = ["n", "self", "out"] }]
    """,
}


def kernels(folder, *names):
    return [word for name in names for word in ("--kernels", write_plan(folder, PLANS[name], name))]


def check(bundle, model, *inputs):
    got = bundle(*inputs)
    torch.testing.assert_close([got[name] for name in sorted(got)], list(model(*inputs)))


def test_the_cuda_operator_example(tmp_path, target):
    spec = importlib.util.spec_from_file_location("embedder", EXAMPLES / "cuda_operator" / "export.py")
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    model = example.Embedder().requires_grad_(False)
    flags = ["--kernels", EXAMPLES / "cuda_operator" / "plan.toml"]
    shapes = ({0: torch.export.Dim("batch")},)
    bundle = Bundle(tmp_path, model, [torch.randn(2, 5, 64)], *flags, target=target, dynamic_shapes=shapes)
    x = torch.randn(3, 5, 64)
    torch.testing.assert_close(bundle(x)["output_0"], model(x))
    halves = Bundle(tmp_path / "half", lambda x: example.l2_normalize(x, 0.5), [x.bfloat16()], *flags, target=target)
    torch.testing.assert_close(halves(x.bfloat16())["output_0"], example.l2_normalize(x.bfloat16(), 0.5))


def test_an_operator_whose_size_depends_on_data(tmp_path, target):
    def model(x):
        kept = positives(x)
        return kept * 2, kept.sum()

    flags = kernels(tmp_path, "positives")
    bundle = Bundle(
        tmp_path, model, [torch.randn(9)], *flags, target=target, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    for x in torch.randn(30), -torch.rand(3):
        check(bundle, model, x)
    uncounted = write_plan(
        tmp_path, PLANS["scale"].replace("plans::scale", "plans::positives").replace("when =", "# "), "uncounted"
    )
    assert "`count`" in ingot("inspect", bundle.model_file, "--target", target, "--kernels", uncounted, status=1).stderr


def test_ranks_strides_defaults_and_several_results(tmp_path, target):
    def model(x):
        low, high = both_ends(x.sin())
        return scale(x.transpose(0, 2), 0.5), scale(x[0, 1]), scale(low.flatten(0, 1)), high, both_ends(x)[1]

    shapes = [{2: torch.export.Dim.DYNAMIC}]
    flags = kernels(tmp_path, "scale", "both_ends")
    bundle = Bundle(tmp_path, model, [torch.randn(2, 3, 4)], *flags, target=target, dynamic_shapes=shapes)
    check(bundle, model, torch.randn(2, 3, 10))
    assert 'for plans::scale, "cols % 2 == 0" does not hold' in bundle.error(torch.randn(2, 3, 5))


@pytest.mark.parametrize("decompose", [False, True])
def test_an_operator_that_writes_its_argument(tmp_path, target, decompose):
    def model(x, y):
        total = x * 2
        before = total + 0
        accumulate(total, y)
        accumulate(total[1:3], y[:2], x[2:])
        accumulate(total[:, 1], y[:, 0])
        copy = y.clone()
        accumulate(copy, x)
        return before, total, copy, y + 1

    inputs = [torch.randn(4, 6), torch.randn(4, 6)]
    flags = kernels(tmp_path, "accumulate")
    check(Bundle(tmp_path, model, inputs, *flags, target=target, decompose=decompose), model, *inputs)


class RunningTotal(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(8))

    def forward(self, x):
        accumulate(self.total, x)
        return self.total * 2


@pytest.mark.parametrize("decompose", [False, True])
def test_state_is_written_in_place(tmp_path, decompose):
    x = torch.randn(8)
    bundle = Bundle(tmp_path, RunningTotal(), [x], *kernels(tmp_path, "accumulate"), decompose=decompose)
    save_file({"x": x}, tmp_path / "in")
    ingot("run", bundle.path, *["--inputs", tmp_path / "in", "--outputs", tmp_path / "out"] * 2)
    torch.testing.assert_close(load_file(tmp_path / "out")["output_0"], (1 + 2 * x) * 2)
    assert "copy_buffer" not in bundle.inspect()


def test_a_declined_built_in_falls_to_the_next_executor(tmp_path):
    def model(x, y):
        return -x, -x[:3], -x.view(2, 4), -x.double(), -y

    inputs = [torch.randn(8), torch.randn(8)]
    shapes = [None, {0: torch.export.Dim.DYNAMIC}]
    bundle = Bundle(tmp_path, model, inputs, *kernels(tmp_path, "neg"), dynamic_shapes=shapes)
    check(bundle, model, inputs[0], torch.randn(5))
    rows = [row for row in bundle.inspect().splitlines() if "aten::neg" in row]
    assert "declined" not in rows[0] and "neg.toml" in rows[0]
    assert 'neg.toml:3: "n % 4 == 0" does not hold, with n = 3' in rows[1]
    assert "'self' is f32[2, 4], but the plan has f32[n]" in rows[2]
    assert "'self' is f64[8]" in rows[3]
    assert "at some of the model's sizes" in rows[4]


def test_a_declined_custom_operator_is_an_error(tmp_path):
    def error(plan, decompose=False, function=scale):
        export(tmp_path / "model.pt2", function, [torch.randn(2, 3)], decompose=decompose)
        flags = ["--kernels", write_plan(tmp_path, plan)] if plan else []
        return ingot("inspect", tmp_path / "model.pt2", "--target", "host", *flags, status=1).stderr

    def writes(x):
        accumulate(total := x + 1, x)
        return total

    assert "pass --kernels with a plan that implements it" in error(None)
    assert 'plan.toml:3: "cols % 2 == 0" does not hold, with a = 3, cols = 3, rows = 2' in error(PLANS["scale"])
    assert "the plan gives no `default`" in error(PLANS["scale"].replace(", default = 3", ""))
    assert "passes 'x', which the plan neither declares" in error(PLANS["scale"].replace("inputs.x", "inputs.z"))
    assert "an in-place built-in cannot be replaced" in error(PLANS["neg"].replace("aten::neg", "aten::neg_"))
    required = PLANS["accumulate"].replace(", optional = true", "")
    assert "the model passes no 'bias'" in error(required, True, writes)


def test_a_narrowed_model_gives_the_plan_its_own_types(tmp_path):
    linear = torch.nn.Linear(8, 8).requires_grad_(False)
    model = torch.nn.Sequential(linear, linear)
    linear.register_forward_hook(lambda module, inputs, output: scale(output))
    x = torch.randn(3, 8)
    bundle = Bundle(tmp_path, model, [x], "--dtype", "f16", *kernels(tmp_path, "scale"))
    torch.testing.assert_close(bundle(x)["output_0"], model(x), atol=1e-2, rtol=1e-2)


@pytest.mark.gpu
def test_quacks_softmax_replaces_the_built_in(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(32, 1024), torch.nn.Softmax(2)).requires_grad_(False)
    x = torch.randn(3, 7, 32)
    bundle = Bundle(tmp_path, model, [x], "--kernels", dumped_example("quack", tmp_path), target=HOPPER)
    assert "aten::softmax" in bundle.inspect() and "declined by plan.toml" not in bundle.inspect()
    torch.testing.assert_close(bundle(x)["output_0"], model(x), atol=1e-7, rtol=1e-4)
