"""What `ingot chat` and `ingot serve` share: a language model's bundle, and the way that they fail."""

import contextlib
import importlib.util
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._errors import Error

_SAMPLING_OPTIONS = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")
_TOKENIZER_FILES = ("tokenizer.json", "tekken.json", "vocab.*", "*.model")


def report(message: str) -> None:
    print(f"ingot: {message}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def exiting_on_error() -> Iterator[None]:
    try:
        yield
    except Error as error:
        report(f"error: {error}")
        sys.exit(1)


def require_package(module: str, title: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise Error(
            f"this needs {title}, which {sys.executable} does not have: "
            f"install the wheel's `{extra}` extra, or name another Python in INGOT_PYTHON"
        )


def _read_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Error(f"cannot read {path}: {error}") from None
    if not isinstance(content, dict):
        raise Error(f"{path} is not a JSON object")
    return content


class TextBundle:
    """A bundle with a tokenizer, read without loading its library."""

    def __init__(self, path: Path) -> None:
        if not (path / "bundle.json").is_file():
            raise Error(f"{path} is not a bundle; `ingot compile` makes one from a model's folder")
        if "generation" not in _read_object(path / "bundle.json"):
            raise Error(f"{path} was not compiled from a language model's folder")
        self.path = path.resolve()
        self.text_folder = self.path / "text"
        if not any(any(self.text_folder.glob(pattern)) for pattern in _TOKENIZER_FILES):
            raise Error(f"{path} has no tokenizer: copy the model's to {path / 'text'}, or use `ingot generate`")
        config = self._settings("generation_config.json")
        self.samples_by_default = bool(config.get("do_sample"))
        self.sampling_defaults = {name: config[name] for name in _SAMPLING_OPTIONS if config.get(name) is not None}

    def has_chat_template(self) -> bool:
        in_config = self._settings("tokenizer_config.json").get("chat_template")
        return bool(in_config) or any(self.text_folder.glob("chat_template.*"))

    def _settings(self, name: str) -> dict[str, Any]:
        file = self.text_folder / name
        return _read_object(file) if file.exists() else {}
