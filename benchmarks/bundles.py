"""Compiles the benchmarks' modules with the Python package, and keeps their exports."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ingot
import torch
from torch import Tensor


def compile_module(
    folder: Path,
    module: torch.nn.Module,
    inputs: Sequence[Tensor],
    dynamic_shapes: Any = None,
    target: str = "cuda:sm_90a",
    **options: Any,
) -> Path:
    """Keeps the export, so that a second run only compiles. A tuning.txt beside it is used."""
    folder.mkdir(parents=True, exist_ok=True)
    model, tuning = folder / "model.pt2", folder / "tuning.txt"
    if not model.exists():
        program = torch.export.export(module, tuple(inputs), dynamic_shapes=dynamic_shapes)
        program.example_inputs = None
        torch.export.save(program, folder / "partial.pt2")
        (folder / "partial.pt2").rename(model)
    return ingot.compile(
        model, output=folder / "bundle", target=target, tuning=tuning if tuning.exists() else None, **options
    )
