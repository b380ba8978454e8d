"""A bundle on its device, as the rest of the package sees it."""

import math
import os
from dataclasses import dataclass
from itertools import starmap
from typing import TypeAlias

from . import _native

Shape: TypeAlias = tuple[int, ...]
AnyPath: TypeAlias = str | os.PathLike[str]
Weights: TypeAlias = AnyPath | bytes

# DLPack's numbers for devices and for kinds of element.
CPU, CUDA = 1, 2
TYPE_NAMES = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2"}
NOT_IN_NUMPY = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """An input or an output. A size that varies is -1, and one that is `on_host` is a plain number."""

    name: str
    dtype: str
    shape: Shape
    alignment: int
    on_host: bool
    code: int
    bits: int

    def byte_count(self, shape: Shape) -> int:
        return math.prod(shape) * self.bits // 8


@dataclass(frozen=True, slots=True)
class EntryInfo:
    name: str
    position: int
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]


def _info(name: str, code: int, bits: int, shape: Shape, alignment: int, on_host: int) -> TensorInfo:
    dtype = TYPE_NAMES[code].format(bits)
    return TensorInfo(name, dtype, shape, alignment, bool(on_host), code, bits)


def weights_arguments(weights: Weights) -> tuple[bytes, bool]:
    return (weights, False) if isinstance(weights, bytes) else (os.fsencode(weights), True)


class Loaded:
    def __init__(self, path: AnyPath, device: int, weights: Weights | None) -> None:
        self.library, self.name, self.device_type, state_bytes, entries, own_weights = _native.open_library(
            os.fsencode(path)
        )
        self.device = device
        self.on_gpu = self.device_type != CPU
        self.has_state = state_bytes > 0
        self.entries = [
            EntryInfo(name, position, tuple(starmap(_info, inputs)), tuple(starmap(_info, outputs)))
            for position, (name, inputs, outputs) in enumerate(entries)
        ]
        self.outputs = [info for entry in self.entries for info in entry.outputs]
        source = (own_weights, True) if weights is None else weights_arguments(weights)
        self.model = _native.create_model(self.library, device, *source)
