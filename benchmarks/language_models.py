"""Language models at published shapes, as Hugging Face folders with seeded random weights in bf16."""

import fcntl
import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from measure import Results
from safetensors.torch import save_file

SHARD_BYTES = 2 * 10**9


def llama_config(width: int, inner: int, layers: int, **rest: Any) -> transformers.PreTrainedConfig:
    usual = {"vocab_size": 128256, "num_attention_heads": 32, "num_key_value_heads": 8, "dtype": "bfloat16"}
    return transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        max_position_embeddings=131072,
        **usual | rest,
    )


CONFIGS = {
    "1b": lambda: llama_config(2048, 8192, 16, tie_word_embeddings=True),
    "8b": lambda: llama_config(4096, 14336, 32),
    # The 8B model's attention, with almost nothing around it.
    "attention": lambda: llama_config(64, 64, 8, head_dim=128, vocab_size=256),
}


def write_checkpoint(folder: Path, config: transformers.PreTrainedConfig) -> None:
    config.save_pretrained(folder)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    torch.manual_seed(0)
    files: dict[str, str] = {}
    shard: dict[str, torch.Tensor] = {}
    parameters = list(model.named_parameters())
    for name, like in parameters:
        values = torch.randn(like.shape, dtype=like.dtype, device="cuda") * 0.02
        shard[name] = (values + 1 if like.ndim == 1 else values).cpu()
        if sum(tensor.nbytes for tensor in shard.values()) >= SHARD_BYTES or name == parameters[-1][0]:
            file = f"model-{len(files)}.safetensors"
            save_file(shard, folder / file, {"format": "pt"})
            files |= dict.fromkeys(shard, file)
            shard = {}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))


def tool() -> str:
    return os.environ.get("INGOT", "ingot")


def shared_checkpoint(work: Path, name: str) -> Path:
    folder = work / f"{name}_checkpoint"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "model.safetensors.index.json").exists():
            write_checkpoint(folder, CONFIGS[name]())
    return folder


def compile_checkpoint(folder: Path, name: str, *flags: str) -> Results:
    """Leaves `folder`/bundle, and gives the compiler's time and the peak memory of its largest process."""
    if not (folder / "compiled.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        command = [tool(), "compile", str(shared_checkpoint(folder.parent, name)), "-o", str(folder / "bundle"), *flags]
        # A child of this process would start with its memory.
        report = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        report += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        start = time.perf_counter()
        kilobytes = int(subprocess.check_output(["python3", "-c", report, *command]))
        figures = {"compile, s": time.perf_counter() - start, "compile, GB": kilobytes * 1024 / 1e9}
        (folder / "compiled.json").write_text(json.dumps(figures))
    return dict(json.loads((folder / "compiled.json").read_text()))
