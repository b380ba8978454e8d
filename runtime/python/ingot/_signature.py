"""From a call's arguments to the model's inputs, and from its outputs to the call's result."""

import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._device import EntryInfo, TensorInfo
from ._errors import InvalidArgumentError
from ._frameworks import Framework, Frameworks

_NUMBER_FORMATS = {
    "bool": "?",
    "uint8": "B",
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "float16": "e",
    "float32": "f",
    "float64": "d",
}


def number_bytes(value: Any, info: TensorInfo) -> bytes:
    try:
        return struct.pack(_NUMBER_FORMATS[info.dtype], value if "float" in info.dtype else operator.index(value))
    except (struct.error, TypeError, OverflowError) as error:
        raise InvalidArgumentError(f"input '{info.name}' must be one {info.dtype} number: {error}") from None


class Signature:
    def __init__(self, entry: EntryInfo, frameworks: Frameworks) -> None:
        self.entry = entry
        self.frameworks = frameworks
        self.input_names = [info.name for info in entry.inputs]
        self.output_names = [info.name for info in entry.outputs]
        self.first_array = next((i for i, info in enumerate(entry.inputs) if not info.on_host), None)
        self.returns_names = not all(name.removeprefix("output_").isdigit() for name in self.output_names)

    def bind(self, arguments: Sequence[Any], named: dict[str, Any]) -> Sequence[Any]:
        names = self.input_names
        if len(arguments) == len(names) and not named:
            return arguments
        rest = names[len(arguments) :]
        if len(arguments) > len(names) or named.keys() != set(rest):
            raise TypeError(f"the model takes {names}, and got {len(arguments)} by position and {list(named)} by name")
        return [*arguments, *(named[name] for name in rest)]

    def leader(self, inputs: Sequence[Any]) -> Framework:
        """The library that gives a call its stream and its results."""
        return self.frameworks.of(None if self.first_array is None else inputs[self.first_array])

    def result(self, outputs: Sequence[Any]) -> Any:
        if self.returns_names:
            return dict(zip(self.output_names, outputs, strict=True))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


class Entry:
    """One way to call a model or a runner. All entries share the weights and the state."""

    def __init__(self, signature: Signature, call: Callable[[Signature, Sequence[Any]], Any]) -> None:
        self._signature = signature
        self._call = call
        self.name: str = signature.entry.name
        self.inputs: tuple[TensorInfo, ...] = signature.entry.inputs
        self.outputs: tuple[TensorInfo, ...] = signature.entry.outputs

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        return self._call(self._signature, self._signature.bind(arguments, named))


def find_signature(signatures: Mapping[str, Signature], name: str) -> Signature:
    if name not in signatures:
        raise InvalidArgumentError(f"there is no entry '{name}'; the model has: {', '.join(signatures)}")
    return signatures[name]
