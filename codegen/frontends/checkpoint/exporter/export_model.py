"""Exports a Hugging Face causal language model, without its weights, as OUT/model.pt2 and OUT/model.json.

On failure, OUT/error.txt has the message and the exit status is 1.
"""

import argparse
import gc
import importlib.metadata
import importlib.util
import json
import logging
import os
import sys
import warnings
from pathlib import Path

from refusal import Inexpressible, Refusal, one_line

DTYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}


def report(progress: str) -> None:
    print(f"ingot: {progress}", file=sys.stderr, flush=True)


def require_packages() -> None:
    missing = [name for name in ("torch", "transformers") if importlib.util.find_spec(name) is None]
    if not missing and int(importlib.metadata.version("transformers").split(".")[0]) < 5:
        missing = ["transformers 5"]
    if missing:
        raise Refusal(
            f"compiling a Hugging Face model needs {' and '.join(missing)}, which {sys.executable} does not have: "
            "install the wheel's `generate` extra, or name another Python in INGOT_PYTHON"
        )


def export(source: str, out: Path, dtype: str | None) -> None:
    # Imports wait until they are needed, so that a missing package is a message and a bad folder is refused at once.
    require_packages()
    from checkpoint_files import open_checkpoint, read_config
    from hub_download import download_all_but_weights, download_weights

    is_local = os.path.isdir(source)
    folder = Path(source).absolute() if is_local else download_all_but_weights(source)
    family = read_config(folder, source)["model_type"]
    checkpoint = open_checkpoint(folder, source) if is_local else None
    report(f"checking a small {family} model against transformers")
    from architecture import read_architecture
    from packed_model import PackedModel
    from saved_program import save_program
    from self_check import check_architecture
    from weightless_model import load_without_weights

    model_class, config, config_warnings = read_architecture(folder)
    try:
        attention_calls = check_architecture(model_class, config)
        if checkpoint is None:
            download_weights(source, folder)
            checkpoint = open_checkpoint(folder, source)
        report("exporting the model")
        model, expressions, weight_warnings = load_without_weights(model_class, config, checkpoint, dtype)
        packed = PackedModel(model)
        weights = save_program(packed, attention_calls, out / "model.pt2")
    except Inexpressible as reason:
        raise Refusal(f"cannot generate with this {family} model: {reason}") from reason
    description = {
        "family": family,
        "context_length": packed.context_length,
        "stop_tokens": checkpoint.stop_tokens,
        "shards": [str(path) for path in checkpoint.shards],
        "text_files": [str(path) for path in checkpoint.text_files],
        "warnings": config_warnings + weight_warnings + packed.warnings,
        "weights": {name: expressions[name.removeprefix("model.")] for name in weights},
    }
    (out / "model.json").write_text(json.dumps(description))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a folder, or a model's name on the hub")
    parser.add_argument("out", type=Path)
    parser.add_argument("--dtype", choices=DTYPES)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    logging.disable()
    # No weights are read, so threads would only slow the loading.
    os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"
    try:
        export(arguments.source, arguments.out, DTYPES.get(arguments.dtype))
    except Refusal as refusal:
        message = str(refusal)
    except KeyboardInterrupt:
        message = "interrupted"
    except Exception as error:
        message = f"could not export {arguments.source}: {one_line(error)}"
    else:
        return 0
    (arguments.out / "error.txt").write_text(message + "\n")
    return 1


if __name__ == "__main__":
    # Collecting and tearing down millions of objects would take a good part of this short process's time.
    gc.disable()
    os._exit(main())
