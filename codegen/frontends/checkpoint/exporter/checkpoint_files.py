"""Finds a checkpoint's files in its folder, and reads their headers."""

import dataclasses
import fnmatch
import json
from pathlib import Path
from typing import Any

from quantisation import Quantisation, read_quantisation
from refusal import Refusal
from safetensors import SafetensorError, safe_open

SINGLE_FILE = "model.safetensors"
INDEX_FILE = "model.safetensors.index.json"
TEXT_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "tokenizer.model",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "spiece.model",
    "sentencepiece.bpe.model",
    "tekken.json",
    "chat_template.jinja",
    "chat_template.json",
)


@dataclasses.dataclass
class TensorHeader:
    dtype: str
    shape: list[int]
    values: list[int] | None = None  # Only where they are another tensor's shape.


@dataclasses.dataclass
class Checkpoint:
    folder: Path
    stop_tokens: list[int]
    shards: list[Path]
    text_files: list[Path]
    tensors: dict[str, TensorHeader]
    quantisation: Quantisation | None


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Refusal(f"cannot read {path}: {error}") from error
    if not isinstance(value, dict):
        raise Refusal(f"cannot read {path}: it is not a JSON object")
    return value


def read_config(folder: Path, source: str) -> dict[str, Any]:
    if not (folder / "config.json").is_file():
        raise Refusal(f"{source} has no config.json, so it is not a Hugging Face model")
    config = read_json(folder / "config.json")
    family = config.get("model_type")
    if not isinstance(family, str):
        raise Refusal(f"{folder / 'config.json'} has no model_type")
    read_quantisation(config, source)
    if config.get("is_encoder_decoder"):
        raise Refusal(f"{family} is an encoder-decoder, and only causal language models can generate")
    return config


def indexed_shards(folder: Path) -> list[str]:
    shard_of = read_json(folder / INDEX_FILE).get("weight_map")
    if not isinstance(shard_of, dict) or not shard_of or not all(isinstance(x, str) for x in shard_of.values()):
        raise Refusal(f"{folder / INDEX_FILE} has no weight_map from tensors to files")
    return sorted(set(shard_of.values()))


def shard_names(folder: Path, files: list[str], source: str) -> list[str]:
    # from_pretrained prefers the single file too.
    if SINGLE_FILE in files:
        return [SINGLE_FILE]
    if INDEX_FILE in files:
        names = indexed_shards(folder)
        for name in names:
            if name not in files:
                raise Refusal(f"{source} has no {name}, which {INDEX_FILE} lists")
        return names
    if fnmatch.filter(files, "pytorch_model*.bin"):
        raise Refusal(
            f"{source} has its weights only as pickles (.bin), which Ingot never loads. If you trust them, convert "
            f"them with transformers: AutoModelForCausalLM.from_pretrained({source!r}).save_pretrained(NEW_FOLDER)"
        )
    raise Refusal(f"{source} has no weights: neither {SINGLE_FILE} nor {INDEX_FILE}")


def read_headers(shards: list[Path]) -> dict[str, TensorHeader]:
    tensors: dict[str, TensorHeader] = {}
    for shard in shards:
        try:
            with safe_open(shard, framework="numpy") as file:
                parts = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
                headers = {name: TensorHeader(part.get_dtype(), part.get_shape()) for name, part in parts.items()}
                for name in fnmatch.filter(headers, "*.weight_shape"):
                    headers[name].values = file.get_tensor(name).tolist()
        except (SafetensorError, OSError) as error:
            raise Refusal(f"{shard} is truncated or is not a safetensors file ({error})") from error
        if repeated := tensors.keys() & headers.keys():
            raise Refusal(f"{shard} has {min(repeated)}, and so does another shard")
        tensors |= headers
    return tensors


def read_stop_tokens(folder: Path, config: dict[str, Any]) -> list[int]:
    generation = folder / "generation_config.json"
    for settings in (read_json(generation) if generation.is_file() else {}, config, config.get("text_config") or {}):
        if (stop := settings.get("eos_token_id")) is not None:
            tokens = stop if isinstance(stop, list) else [stop]
            if not all(type(token) is int for token in tokens):
                raise Refusal(f"the eos_token_id of {folder} is {stop!r}, not a token id or a list of them")
            return tokens
    return []


def open_checkpoint(folder: Path, source: str) -> Checkpoint:
    config = read_config(folder, source)
    files = [path.name for path in folder.iterdir() if path.is_file()]
    shards = [folder / name for name in shard_names(folder, files, source)]
    return Checkpoint(
        folder=folder,
        stop_tokens=read_stop_tokens(folder, config),
        shards=shards,
        text_files=[folder / name for name in TEXT_FILES if name in files],
        tensors=read_headers(shards),
        quantisation=read_quantisation(config, source),
    )
