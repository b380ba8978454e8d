"""Compiles PyTorch models into small C++ libraries, and calls those on PyTorch, CuPy, JAX and NumPy arrays."""

from ._array import Array
from ._device import TensorInfo
from ._errors import DeviceError, Error, IndexOutOfRangeError, InvalidArgumentError, ToolError, WeightsError
from ._generator import Answer, Generator, GeneratorStats, Token
from ._model import Model, load
from ._runner import Runner
from ._signature import Entry
from ._tool import compile, pack

__all__ = [
    "Answer",
    "Array",
    "DeviceError",
    "Entry",
    "Error",
    "Generator",
    "GeneratorStats",
    "IndexOutOfRangeError",
    "InvalidArgumentError",
    "Model",
    "Runner",
    "TensorInfo",
    "Token",
    "ToolError",
    "WeightsError",
    "compile",
    "load",
    "pack",
]
