"""Fetches a model from the Hugging Face hub in two parts, so that one that is refused costs no large download."""

import os
import re
from pathlib import Path

import huggingface_hub as hub
from checkpoint_files import INDEX_FILE, SINGLE_FILE, TEXT_FILES, indexed_shards, shard_names
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
from refusal import Refusal, one_line


def download_all_but_weights(name: str) -> Path:
    if os.path.exists(name):
        raise Refusal(f"{name} is a file: give the model's folder")
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
        raise Refusal(f"there is no folder {name}")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=[*TEXT_FILES, INDEX_FILE])).absolute()
    except GatedRepoError as error:
        raise Refusal(f"{name} is gated: accept its terms on the hub, then run `hf auth login`") from error
    except (RepositoryNotFoundError, HFValidationError) as error:
        raise Refusal(
            f"there is no folder {name}, and no model of that name on the hub (a private one needs `hf auth login`)"
        ) from error
    except Exception as error:
        raise Refusal(
            f"there is no folder {name}, and the hub gave no model of that name ({one_line(error)})"
        ) from error


def download_weights(name: str, folder: Path) -> None:
    """`folder` is the snapshot that has the other files, and is named after its revision."""
    has_index = (folder / INDEX_FILE).exists()
    hub.snapshot_download(
        name, revision=folder.name, allow_patterns=indexed_shards(folder) if has_index else SINGLE_FILE
    )
    if not has_index and not (folder / SINGLE_FILE).exists():
        # Refuses, by what the hub has instead.
        shard_names(folder, hub.list_repo_files(name, revision=folder.name), name)
