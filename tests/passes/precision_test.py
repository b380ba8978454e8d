"""--dtype keeps float32 wherever autocast would, and says so. `compare` finds where two bundles part."""

import pytest
import torch
import torch.nn.functional as F
from harness import Bundle, assert_close, ingot
from safetensors.torch import load_file, save_file
from torch import nn


class Built(nn.Module):
    def __init__(self, function, buffers=None, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            self.add_module(name, layer)
        for name, tensor in (buffers or {}).items():
            self.register_buffer(name, tensor)

    def forward(self, *xs):
        return self.function(self, *xs)


def flow_field():
    def warp(m, image):
        across = (torch.arange(1500) + m.flow(image)[:, 0]) / 749.5 - 1
        return F.grid_sample(image, torch.stack([across, torch.zeros_like(across)], -1), align_corners=True)

    return Built(warp, flow=nn.Conv2d(1, 1, 1)), [torch.randn(1, 1, 1, 1500)]


def box_widths():
    def widths(m, x):
        sides = F.softplus(m.head(x))
        boxes = torch.cat([m.anchors - sides[:, :1], m.anchors + sides[:, 1:]], 1)
        return boxes[:, 1] - boxes[:, 0], m.next(boxes).tanh() * 0

    anchors = torch.arange(40.0)[:, None] * 100
    return Built(widths, {"anchors": anchors}, head=nn.Linear(24, 2), next=nn.Linear(2, 2)), [torch.randn(40, 24)]


def fourier_features():
    model = Built(lambda m, x: m.out((x @ m.waves).sin()), {"waves": torch.randn(3, 32) * 300}, out=nn.Linear(32, 8))
    return model, [torch.rand(20, 3)]


def timestep_table():
    table = nn.Embedding.from_pretrained(torch.rand(9, 32) * 3000, freeze=False)
    return Built(lambda m, t: m.out(m.table(t).cos()), table=table, out=nn.Linear(32, 8)), [torch.arange(9)]


def float_mask():
    def weights(m, x, mask):
        scores = (m.q(x) @ x.mT + mask).softmax(-1)
        return scores @ x, scores

    mask = torch.zeros(6, 6)
    mask[2] = mask[:, 4] = torch.finfo(torch.float32).min
    return Built(weights, q=nn.Linear(8, 8)), [torch.randn(6, 8) / 2, mask]


def growing_residual():
    def stream(m, x):
        for _ in range(5):
            x = x + m.layer(F.rms_norm(x, [8]))
        return m.out(F.rms_norm(x, [8]))

    layer = nn.Linear(8, 8)
    layer.bias.data *= 100_000
    return Built(stream, layer=layer, out=nn.Linear(8, 4)), [torch.randn(5, 8)]


def large_squares():
    def norm(m, x):
        y = m.up(x * 500)
        return y / y.pow(2).sum(-1, keepdim=True).sqrt()

    return Built(norm, up=nn.Linear(8, 8)), [torch.randn(5, 8)]


def large_embedding():
    table = nn.Embedding.from_pretrained(torch.randn(9, 8) * 1e6, freeze=False)
    return Built(lambda m, t: m.out(F.layer_norm(m.table(t), [8])), table=table, out=nn.Linear(8, 8)), [torch.arange(9)]


def large_matrix():
    layer = nn.Linear(8, 8)
    layer.weight.data *= 1e6
    return layer, [torch.randn(5, 8)]


def explicit_float():
    def gram(m, x):
        y = m.up(x).float() + 3000
        with torch.autocast("cpu", enabled=False):
            return (y.T @ y) / 1e8, y - 3000

    return Built(gram, up=nn.Linear(8, 8)), [torch.randn(32, 8)]


CASES = [flow_field, box_widths, fourier_features, timestep_table, float_mask, growing_residual, large_squares]
CASES += [large_embedding, large_matrix, explicit_float]


@pytest.mark.parametrize("case", CASES)
def test_a_converted_model_keeps_the_digits_that_it_needs(tmp_path, target, case):
    model, inputs = case()
    got = Bundle(tmp_path, model, inputs, "--dtype", "f16", target=target)(*inputs)
    expected = model(*inputs)
    for position, tensor in enumerate(expected if isinstance(expected, tuple) else [expected]):
        assert_close(got[f"output_{position}"], tensor, 4e-3)


def two_blocks():
    return nn.Sequential(*(nn.Sequential(nn.Linear(32, 32), nn.ReLU()) for _ in range(2))), [torch.randn(4, 32)]


def test_named_layers_are_exempt_and_inspect_says_why(tmp_path):
    bundle = Bundle(tmp_path, *two_blocks(), "--dtype", "f16", "--keep-f32", "[1-9]")
    weights = load_file(bundle.path / "weights.safetensors")
    assert (weights["0.0.weight"].dtype, weights["1.0.weight"].dtype) == (torch.float16, torch.float32)
    kept = bundle.inspect().split("kept in float32\n")[1]
    assert "1.0 --keep-f32 names it" in " ".join(kept.split())
    assert (
        "matches no layer" in ingot("inspect", bundle.model_file, "--dtype", "f16", "--keep-f32", "x*", status=1).stderr
    )
    assert "not given" in ingot("inspect", bundle.model_file, "--keep-f32", "1", status=1).stderr


def test_pack_announces_values_that_do_not_fit_and_ignores_other_types(tmp_path):
    model, inputs = two_blocks()
    bundle = Bundle(tmp_path, model, inputs, "--dtype", "f16")
    unused = {str(t): torch.zeros(4).to(t) for t in (torch.uint16, torch.uint32, torch.float8_e4m3fn)}
    state = model.state_dict()
    save_file(state | unused | {"1.0.weight": state["1.0.weight"] * 1e7}, tmp_path / "checkpoint")
    packing = ["pack", bundle.path, tmp_path / "checkpoint", "-o", tmp_path / "weights"]
    assert "'1.0.weight' has values too large for f16" in ingot(*packing).stderr
    save_file(state | {"1.0.weight": state["1.0.weight"].to(torch.float8_e5m2)}, tmp_path / "checkpoint")
    assert "'1.0.weight' has the unsupported type F8_E5M2" in ingot(*packing, status=1).stderr
    save_file(unused | {bundle.input_names[0]: inputs[0]}, tmp_path / "in")
    ingot("run", bundle.path, "--inputs", tmp_path / "in", "--outputs", tmp_path / "out")
    assert_close(load_file(tmp_path / "out")["output_0"], model(*inputs), 2e-3)


def test_only_a_cache_that_products_read_becomes_16_bit(tmp_path):
    def step(m, x, at):
        m.cache.index_copy_(0, at, m.key(x))
        m.total += x.sum(0, keepdim=True).expand(4, 8)
        return x @ m.cache.T, m.total + 0

    model = Built(step, {"cache": torch.zeros(4, 8), "total": torch.zeros(4, 8)}, key=nn.Linear(8, 8))
    with torch.no_grad():
        report = " ".join(
            Bundle(tmp_path, model, [torch.randn(1, 8), torch.tensor([1])], "--dtype", "f16").inspect().split()
        )
    assert "cache f16[4, 8]" in report and "total f32[4, 8]" in report


def test_compare_names_the_first_layer_that_parts(tmp_path):
    model = nn.Sequential(*(nn.Linear(16, 16, bias=False) for _ in range(4)))
    model[1].weight.data *= 1e4
    model[2].weight.data *= 1e2
    x = torch.randn(4, 16)
    exact = Bundle(tmp_path / "exact", model, [x], "--no-fusion")
    exact.run(x)

    def compared(*flags, status):
        other = Bundle(tmp_path / "other", model, [x], *flags)
        return ingot("compare", exact.path, other.path, "--inputs", exact.folder / "in", status=status).stdout

    assert "They first part in the layer 2:" in compared("--dtype", "f16", status=1)
    assert "The outputs agree" in compared("--dtype", "f16", "--keep-f32", "[23]", status=0)
    assert "The outputs agree" in compared(status=0)
