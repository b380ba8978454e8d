"""Runs the plans that quack_plans.py writes, as a peer of kernel_speed.py."""

from collections.abc import Callable
from pathlib import Path

import ingot
import torch
from torch import Tensor

# Runs on the inputs, and gives the case's results.
Call = Callable[[list[Tensor]], list[Tensor]]


def compile_quack(plans: Path, output: Path) -> Path | str:
    """The bundle, or why quack has none."""
    if (plans / "missing.txt").exists():
        return (plans / "missing.txt").read_text()
    return ingot.compile(plans / "plan.toml", output=output, target="cuda:sm_90a")


def quack_calls(bundle: Path, count: int) -> list[Call]:
    """Each has outputs of its own, which start as NaN."""
    model = ingot.load(bundle)
    runner = model.runner()

    def with_new_outputs() -> Call:
        outputs = {
            info.name: torch.full(info.shape, torch.nan, dtype=getattr(torch, info.dtype), device="cuda")
            for info in model.outputs
        }

        def call(inputs: list[Tensor]) -> list[Tensor]:
            runner.run(inputs, list(outputs.values()))
            # This is quack's own last step for a norm's gradients.
            return [x.sum(0).to(inputs[-1].dtype) if name.startswith("partial") else x for name, x in outputs.items()]

        return call

    return [with_new_outputs() for _ in range(count)]
