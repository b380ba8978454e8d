"""Compiles PyTorch models into small C++ libraries, and calls those on PyTorch, CuPy, JAX and NumPy arrays."""

from ._array import Array
from ._device import TensorInfo
from ._errors import DeviceError, Error, IndexOutOfRangeError, InvalidArgumentError, ToolError, WeightsError
from ._model import Model, load
from ._runner import Runner
from ._signature import Entry
from ._tool import compile, pack

__all__ = [
    "Array",
    "DeviceError",
    "Entry",
    "Error",
    "IndexOutOfRangeError",
    "InvalidArgumentError",
    "Model",
    "Runner",
    "TensorInfo",
    "ToolError",
    "WeightsError",
    "compile",
    "load",
    "pack",
]
