"""Compiles each kind of model at two sizes, ten times apart, and compares the CPU time and the peak memory.

It needs no GPU. Each is compiled with an empty code cache, and again with its kernels cached, which shows the growth
that their fixed cost would hide.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

TOOL = os.environ.get("INGOT", str(Path(__file__).resolve().parent.parent / "ingot"))
MOST_GROWTH = 12
WIDTH = 64

Example = tuple[nn.Module, tuple[Tensor, ...]]


class Function(nn.Module):
    def __init__(self, function: Callable[..., object], *layers: nn.Module) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x: Tensor) -> object:
        return self.function(x, *self.layers)


def blocks(count: int) -> nn.Module:
    return nn.Sequential(*(nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, batch_first=True) for _ in range(count)))


def transformer(layers: int) -> Example:
    return blocks(layers), (torch.randn(2, 16, WIDTH),)


def convolutions(layers: int) -> Example:
    stages = (nn.Sequential(nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()) for _ in range(layers))
    return nn.Sequential(*stages), (torch.randn(1, 16, 16, 16),)


def stacked_recurrence(steps: int) -> Example:
    """A Python loop over a cell, whose states are stacked."""

    def run(x: Tensor, cell: nn.Module) -> Tensor:
        states = [torch.zeros_like(x[0])]
        for step in range(steps):
            states.append(cell(x[step], states[-1]))
        return torch.stack(states[1:])

    return Function(run, nn.GRUCell(WIDTH, WIDTH)), (torch.randn(steps, 2, WIDTH),)


def elementwise_recurrence(steps: int) -> Example:
    """The same with no product between the steps, so that nothing stops fusion."""

    def run(x: Tensor) -> Tensor:
        states = [x[0]]
        for step in range(1, steps):
            states.append(torch.tanh(0.9 * states[-1] + x[step]))
        return torch.stack(states)

    return Function(run), (torch.randn(steps, WIDTH),)


def written_recurrence(steps: int) -> Example:
    """Each state is written into its row of the result."""

    def run(x: Tensor, cell: nn.Module) -> Tensor:
        result, state = torch.empty_like(x), x[0]
        for step in range(steps):
            result[step] = state = torch.tanh(cell(state) + x[step])
        return result

    return Function(run, nn.Linear(WIDTH, WIDTH)), (torch.randn(steps, 2, WIDTH),)


def layers_in_a_loop(layers: int) -> Example:
    def run(x: Tensor, body: nn.Module) -> Tensor:
        return torch.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, body(h)), (torch.tensor(0), x))[1]

    body = (nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)) for _ in range(layers))
    return Function(run, nn.Sequential(*body)), (torch.randn(2, WIDTH),)


def many_outputs(heads: int) -> Example:
    def run(x: Tensor, *layers: nn.Module) -> list[Tensor]:
        return [x := layer(x).relu() for layer in layers]

    return Function(run, *(nn.Linear(WIDTH, WIDTH) for _ in range(heads))), (torch.randn(2, WIDTH),)


MODELS: dict[str, tuple[Callable[[int], Example], int]] = {
    make.__name__: (make, size)
    for make, size in [
        (transformer, 12),
        (convolutions, 50),
        (stacked_recurrence, 100),
        (elementwise_recurrence, 100),
        (written_recurrence, 100),
        (layers_in_a_loop, 20),
        (many_outputs, 100),
    ]
}


def export(name: str, size: int, folder: Path) -> Path:
    file = folder / f"{name}_{size}.pt2"
    if not file.exists():
        model, inputs = MODELS[name][0](size)
        torch.export.save(torch.export.export(model.eval().requires_grad_(False), inputs), file)
    return file


def cost(model: Path, target: str, name: str, cache: str) -> tuple[float, float]:
    """CPU seconds of the tool and its compilers, and the megabytes of the largest of them."""
    command = [TOOL, "compile", model, "-o", model.with_suffix(""), "--target", target, "--name", name, "--dtype=f16"]
    # A child of this process would inherit its peak, which has PyTorch in it.
    meter = "import os, sys; _, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0);"
    meter += "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3); sys.exit(status != 0)"
    metered = [sys.executable, "-Sc", meter, *map(str, command)]
    seconds, megabytes = subprocess.check_output(metered, env=os.environ | {"INGOT_CACHE_DIR": cache}).split()[-2:]
    return float(seconds), float(megabytes)


def figures(model: Path, target: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        # A new name keeps the library itself out of the code cache.
        (cold, _), (warm, megabytes) = (cost(model, target, name, cache) for name in ("first", "second"))
    return [cold, warm, megabytes]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=f"any of {', '.join(MODELS)}")
    parser.add_argument("--target", default="cuda:sm_90a")
    parser.add_argument("--folder", type=Path, help="keeps the exports, so that a second run only compiles")
    arguments = parser.parse_args()
    print("| model | sizes | CPU seconds | with kernels cached | and its peak MB |\n" + "| --- " * 5 + "|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.models:
            sizes = MODELS[name][1], 10 * MODELS[name][1]
            pairs = list(zip(*(figures(export(name, size, folder), arguments.target) for size in sizes), strict=True))
            cells = [f"{small:.3g}, {large:.3g} ({large / small:.1f}x)" for small, large in pairs]
            print(f"| {name.replace('_', ' ')} | {sizes[0]}, {sizes[1]} | {' | '.join(cells)} |", flush=True)
            worst = max(worst, *(large / small for small, large in pairs))
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
