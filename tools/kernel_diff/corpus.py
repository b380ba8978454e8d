"""Exports small models that between them reach every kernel family. Usage: corpus.py FOLDER"""

import json
import runpy
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional as f

ROOT = Path(__file__).resolve().parents[2]


class Model(nn.Module):
    def __init__(self, function: Callable, *parts: nn.Module) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs: Tensor) -> object:
        return self.function(*self.parts, *inputs)


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.norm = nn.Embedding(100, 128), nn.RMSNorm(128)
        self.q, self.k, self.gate, self.up = (nn.Linear(128, width, bias=False) for width in (128, 64, 256, 256))
        self.cache = nn.Buffer(torch.zeros(1, 1, 96, 64))

    def forward(self, tokens: Tensor, position: Tensor) -> Tensor:
        x = self.norm(self.embed(tokens))
        self.cache.index_copy_(2, position, self.k(x)[:, None])
        q = self.q(x).view(1, -1, 2, 64).transpose(1, 2)
        mask = torch.arange(96) <= position[:, None]
        x = x + f.scaled_dot_product_attention(q, self.cache, self.cache, mask, enable_gqa=True).reshape(x.shape)
        return f.silu(self.gate(x)) * self.up(x)


def convs() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 64, 7, 2, 3), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *(nn.Conv2d(64, 64, 3, 2, 2, 2), nn.Hardswish(), nn.Conv2d(64, 64, 3, padding=1, groups=64), nn.Mish()),
        *(nn.Conv2d(64, 48, 3, groups=4), nn.GroupNorm(4, 48), nn.Conv2d(48, 24, 1), nn.AvgPool2d(2, ceil_mode=True)),
        *(nn.ConvTranspose2d(24, 8, 4, 2, 1), nn.InstanceNorm2d(8), nn.AdaptiveAvgPool2d(3)),
    )


def resized(x: Tensor, grid: Tensor) -> list[Tensor]:
    sizes = [f.interpolate(x, (13, 9), mode=mode) for mode in ("nearest", "bilinear", "bicubic", "area")]
    pools = [*f.max_pool2d(x, 2, return_indices=True), f.adaptive_max_pool2d(x, 3)]
    return [*sizes, *pools, f.grid_sample(x, grid), f.interpolate(x, 4, mode="bilinear", antialias=True)]


def activations(x: Tensor) -> list[Tensor]:
    plain = [f.elu, f.selu, f.celu, f.softplus, f.leaky_relu, f.hardsigmoid, f.logsigmoid, f.softshrink, f.glu]
    return [*(function(x) for function in plain), f.gelu(x, approximate="tanh"), x.log_softmax(1), f.normalize(x)]


def rows(wide: Tensor, odd: Tensor, tall: Tensor) -> list[Tensor]:
    return [f.layer_norm(wide, wide.shape[1:]), odd.softmax(1), tall.sum(0), tall.argmax(1), wide.var()]


def ordered(x: Tensor, at: Tensor) -> list[Tensor]:
    return [*x.topk(5), x.sort().values, x.cumsum(1), x.index_add(0, at, x[:3]), torch.cat([x[at], x.flip(1)])]


def main(folder: Path) -> None:
    torch.manual_seed(0)
    r, half = torch.randn, ["--dtype", "f16"]
    lengths = {0: Dim("batch", max=64), 1: Dim("length", max=512)}
    encoder = nn.TransformerEncoderLayer(128, 2, 256, activation="gelu", batch_first=True)
    causal = Model(lambda q: f.scaled_dot_product_attention(q, q, q, is_causal=True))
    volumes = Model(lambda a, b, x, y: (a(x), b(y)), nn.Conv1d(64, 32, 5, 2), nn.Conv3d(8, 16, 3, padding=1))
    cases: dict[str, tuple] = {
        "encoder": (encoder, [r(2, 40, 128)], half, (lengths,)),
        "encoder_f32": (encoder, [r(2, 40, 128)], [], None),
        "encoder_tf32": (encoder, [r(2, 40, 128)], ["--tf32"], None),
        "decoder": (Decoder().bfloat16(), [torch.tensor([[1]]), torch.tensor([3])], [], None),
        "causal": (causal, [r(2, 4, 1024, 128).half()], [], None),
        "large_product": (Model(torch.matmul), [r(2, 2048, 1024).half(), r(1024, 1001).half()], [], None),
        "convs": (convs().half(), [r(2, 3, 96, 96).half()], [], None),
        "convs_f32": (convs(), [r(2, 3, 96, 96)], [], None),
        "volumes": (volumes, [r(2, 64, 50), r(1, 8, 6, 6, 6)], half, None),
        "resized": (Model(resized), [r(2, 3, 8, 8), r(2, 5, 5, 2)], [], None),
        "activations": (Model(activations), [r(6, 64)], [], None),
        "rows": (Model(rows), [r(8, 65536).bfloat16(), r(4, 50257).half(), r(8192, 256)], [], None),
        "ordered": (Model(ordered), [r(4, 1000), torch.tensor([0, 2, 2])], [], None),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, (model, inputs, _, dynamic) in cases.items():
        program = torch.export.export(model.eval(), tuple(inputs), dynamic_shapes=dynamic)
        torch.export.save(program, folder / f"{name}.pt2")
    embedder = runpy.run_path(str(ROOT / "examples/kernels/cuda_operator/export.py"))["Embedder"]()
    torch.export.save(torch.export.export(embedder, (r(2, 5, 64),)), folder / "operator.pt2")
    (folder / "flags.json").write_text(json.dumps({name: case[2] for name, case in cases.items()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
