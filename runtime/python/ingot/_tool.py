"""The `ingot` command, called from Python."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ._device import AnyPath
from ._errors import ToolError

_PACKAGED_TOOL = Path(__file__).parent / "tool/bin/ingot"
_WARNING = "ingot: warning: "


def _find_tool() -> str:
    tool = str(_PACKAGED_TOOL) if _PACKAGED_TOOL.exists() else os.environ.get("INGOT") or shutil.which("ingot")
    if tool is None:
        raise ToolError("the ingot command was not found; put it on PATH, or name it in INGOT")
    return tool


def _environment() -> dict[str, str]:
    """The extras for language models are installed where this package is."""
    return {**os.environ, "INGOT_OWN_PYTHON": sys.executable}


def _call(*arguments: AnyPath) -> None:
    command = [_find_tool(), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=_environment())
    if done.returncode != 0:
        from_error = done.stderr[max(done.stderr.find("ingot: error: "), 0) :]
        raise ToolError(from_error.strip() or f"ingot ended with status {done.returncode}")
    for line in done.stderr.splitlines():
        if line.startswith(_WARNING):
            warnings.warn(line.removeprefix(_WARNING), stacklevel=3)


def _flags(**options: AnyPath | Iterable[AnyPath] | None) -> list[str]:
    flags = []
    for name, given in options.items():
        values = [] if given is None else [given] if isinstance(given, str | os.PathLike) else given
        flags += [f"--{name.replace('_', '-')}={os.fspath(value)}" for value in values]
    return flags


def _as_file(model: Any, folder: Path) -> Path:
    if isinstance(model, str | os.PathLike):
        may_be_on_hub = isinstance(model, str) and re.fullmatch(r"\w[\w./-]*", model) and not os.path.exists(model)
        return Path(model) if may_be_on_hub else Path(model).absolute()

    import torch

    # Saving would pickle a subclass, such as torchao's quantised weights.
    if any(hasattr(tensor, "__tensor_flatten__") for tensor in (*model.state_dict.values(), *model.constants.values())):
        model = model.run_decompositions({})
    folder.mkdir(exist_ok=True)
    torch.export.save(model, folder / "model.pt2")
    return folder / "model.pt2"


def compile(
    model: Any,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    output: AnyPath,
    dynamic_shapes: Any = None,
    target: str | Sequence[str] | None = None,
    name: str | None = None,
    dtype: Literal["f16", "bf16", "f32"] | None = None,
    kernels: Sequence[AnyPath] = (),
    tuning: AnyPath | None = None,
    tf32: bool = False,
    keep_f32: str | Sequence[str] = (),
    sizes: Mapping[str, tuple[int, int]] | None = None,
    quantize: Literal["int4", "int8", "fp8"] | None = None,
    no_quantize: str | Sequence[str] = (),
    kv_dtype: Literal["fp8"] | None = None,
    adapters: Mapping[str, AnyPath] | None = None,
) -> Path:
    """Writes a bundle in the folder `output`, and returns that.

    `model` is the path of a .pt2, an .onnx or a plan, an ExportedProgram, or a module, which is exported on the
    examples. A dict of paths or ExportedPrograms makes an entry of each. `sizes` bounds named sizes. A language model
    is a Hugging Face folder, or a name on the hub.
    """
    flags = _flags(output=output, target=target, name=name, dtype=dtype, kernels=kernels, tuning=tuning)
    flags += ["--tf32"] if tf32 else []
    flags += _flags(keep_f32=keep_f32, quantize=quantize, no_quantize=no_quantize, kv_dtype=kv_dtype)
    flags += [f"--adapter={adapter}={os.fspath(folder)}" for adapter, folder in (adapters or {}).items()]
    flags += [f"--size={size}={low}:{high}" for size, (low, high) in (sizes or {}).items()]
    has_examples = args is not None or kwargs is not None
    is_module = hasattr(model, "forward")
    if is_module != has_examples or (dynamic_shapes is not None and not is_module):
        raise TypeError("a module needs example inputs; a path or an ExportedProgram takes none, and no dynamic_shapes")
    if is_module:
        import torch

        examples = (args,) if isinstance(args, torch.Tensor) else tuple(args or ())
        model = torch.export.export(model, examples, dict(kwargs or {}), dynamic_shapes=dynamic_shapes)
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(model, Mapping):
            files = [f"{entry}={_as_file(own, Path(folder) / str(i))}" for i, (entry, own) in enumerate(model.items())]
        else:
            files = [str(_as_file(model, Path(folder)))]
        _call("compile", *files, *flags)
    return Path(output)


def pack(bundle: AnyPath, *checkpoints: AnyPath, output: AnyPath, prefix: str | None = None) -> Path:
    """Turns a safetensors checkpoint, its shards or their folder, and any PEFT LoRA's, into weights for the bundle."""
    _call("pack", *(Path(path).absolute() for path in (bundle, *checkpoints)), *_flags(output=output, prefix=prefix))
    return Path(output)


def main() -> None:
    """The `ingot` command that the wheel installs."""
    tool = _find_tool()
    os.execve(tool, [tool, *sys.argv[1:]], _environment())
