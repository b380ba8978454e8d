"""--quantize, and the models that torchao has quantised."""

import copy
import os
import sys

import pytest
import torch
from harness import ROOT, Bundle, assert_close, export, ingot, installed
from safetensors.torch import load_file, save_file
from serving_harness import python_package
from torch import nn

sys.path.append(str(ROOT / "benchmarks"))
from rounding import rounded


class Layers(nn.Module):
    """A gated pair, depths that groups do not divide, and a router."""

    def __init__(self):
        super().__init__()
        self.gate, self.up, self.down = nn.Linear(256, 200), nn.Linear(256, 200), nn.Linear(200, 96)
        self.last, self.odd, self.router = nn.Linear(96, 75), nn.Linear(75, 40), nn.Linear(256, 8)

    def forward(self, x):
        return self.odd(self.last(self.down(self.gate(x).relu() * self.up(x)))), self.router(x).topk(2).values


def with_rounding(model, kind, names):
    model = copy.deepcopy(model)
    for name in names:
        weight = model.get_submodule(name).weight
        weight.data = rounded(weight.data, kind)
    return model


@pytest.mark.parametrize(("kind", "share"), [("int4", 0.3), ("int8", 0.4), ("fp8", 0.4)])
def test_it_rounds_as_pytorch_does_and_so_does_pack(tmp_path, target, kind, share):
    model, x, names = Layers(), torch.randn(7, 256), ["gate", "up", "down", "odd"]
    bundle = Bundle(tmp_path, model, [x], "--quantize", kind, "--keep-f32", "la*", target=target)
    assert (bundle.path / "weights.safetensors").stat().st_size < share * sum(p.nbytes for p in model.parameters())
    for _ in range(2):
        for got, expected in zip(bundle(x).values(), with_rounding(model, kind, names)(x), strict=True):
            assert_close(got, expected, 1e-5)
        model = Layers()
        save_file(model.state_dict(), tmp_path / "checkpoint")
        ingot("pack", bundle.path, tmp_path / "checkpoint", "-o", bundle.path / "weights.safetensors")


def test_mistakes_are_named(tmp_path):
    def message(*flags, status=1):
        return ingot(
            "compile",
            tmp_path / "model.pt2",
            "-o",
            tmp_path / "out",
            "--target",
            "host",
            "--no-build",
            *flags,
            status=status,
        ).stderr

    model = nn.Sequential(nn.Linear(64, 64))
    model[0].weight.data[3, 5] = torch.inf
    export(tmp_path / "model.pt2", model, [torch.randn(2, 64)])
    assert "NaN or an infinity" in message("--quantize", "int8")
    assert "matches no layer" in message("--quantize", "int8", "--no-quantize", "head")
    assert "--quantize, which is not given" in message("--no-quantize", "0")
    assert "for a language model's folder" in message("--kv-dtype", "fp8")
    assert "found nothing to round" in message("--quantize", "int8", "--no-quantize", "0", status=0)


def test_torchao_models(tmp_path, target):
    sys.path[:0] = [python_package(), os.environ.get("INGOT_TORCHAO") or str(installed("torchao"))]
    import ingot as package
    from torchao import quantization as ao

    class Model(nn.ModuleList):
        def forward(self, x):
            return [layer(x) for layer in self]

    configs = [
        ao.Int8WeightOnlyConfig(),
        ao.Float8WeightOnlyConfig(),
        ao.IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=ao.PerGroup(32)),
        ao.Int8DynamicActivationInt8WeightConfig(),
        ao.Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4),
    ]
    model, x = Model(nn.Sequential(nn.Linear(256, 128)) for _ in configs).bfloat16(), torch.randn(2, 20, 256).bfloat16()
    for layer, config in zip(model, configs, strict=True):
        ao.quantize_(layer, config)
    bundle = package.compile(model, (x,), output=tmp_path / "bundle", target=target)
    assert (bundle / "weights.safetensors").stat().st_size < 4.6 * 256 * 128
    save_file({"x": x}, tmp_path / "in")
    ingot("run", bundle, "--inputs", tmp_path / "in", "--outputs", tmp_path / "out")
    for got, expected in zip(load_file(tmp_path / "out").values(), model(x), strict=True):
        assert_close(got, expected, 8e-3)
    export(tmp_path / "pickled.pt2", model[0], [x])
    assert "run_decompositions({})" in ingot("inspect", tmp_path / "pickled.pt2", status=1).stderr
