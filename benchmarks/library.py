"""Compiles a module with the command-line tool, and calls the result through its C API."""

import ctypes
import os
import subprocess
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

TOOL = os.environ.get("INGOT", str(Path(__file__).resolve().parent.parent / "ingot"))
DLPACK_CODES = {torch.bool: 6, torch.int64: 0, torch.bfloat16: 4, torch.float16: 2, torch.float32: 2}
DLPACK_CUDA = 2


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
    )


class Weights(ctypes.Structure):
    _fields_ = (("path", c_char_p), ("data", c_void_p), ("size", c_size_t))


class Api(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("description", c_void_p * 7),
        ("last_error", ctypes.CFUNCTYPE(c_char_p)),
        ("model_create", ctypes.CFUNCTYPE(c_int32, c_int32, c_void_p, c_void_p)),
        ("model_swap_weights", c_void_p),
        ("model_destroy", ctypes.CFUNCTYPE(None, c_void_p)),
        ("runner_create", ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p)),
        ("other_runner_calls", c_void_p * 2),
        ("runner_destroy", ctypes.CFUNCTYPE(None, c_void_p)),
        ("output_shapes", c_void_p),
        ("run", ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p)),
    )


def compile_module(
    folder: Path,
    module: torch.nn.Module,
    inputs: Sequence[Tensor],
    dynamic_shapes: Any = None,
    target: str = "cuda:sm_90a",
) -> Path:
    """Keeps the export, so that a second run only compiles. A tuning.txt beside it is used."""
    folder.mkdir(parents=True, exist_ok=True)
    model, tuning = folder / "model.pt2", folder / "tuning.txt"
    if not model.exists():
        program = torch.export.export(module, tuple(inputs), dynamic_shapes=dynamic_shapes)
        program.example_inputs = None
        torch.export.save(program, folder / "partial.pt2")
        (folder / "partial.pt2").rename(model)
    return compile_export(model, folder / "bundle", tuning, target)


def compile_export(model: Path, bundle: Path, tuning: Path, target: str = "cuda:sm_90a") -> Path:
    flags = ["--target", target, *(["--tuning", str(tuning)] if tuning.exists() else [])]
    subprocess.run([TOOL, "compile", model, "-o", bundle, *flags], check=True, stdout=subprocess.DEVNULL)
    return bundle


def describe(tensors: Sequence[Tensor]) -> "ctypes.Array[DLTensor]":
    described = (DLTensor * len(tensors))()
    for entry, tensor in zip(described, tensors, strict=True):
        assert tensor.is_contiguous()
        entry.data, entry.device[0], entry.ndim = tensor.data_ptr(), DLPACK_CUDA, tensor.ndim
        entry.code, entry.bits, entry.lanes = DLPACK_CODES[tensor.dtype], 8 * tensor.element_size(), 1
        entry.shape = (c_int64 * tensor.ndim)(*tensor.shape)
    return described


class Library:
    def __init__(self, bundle: Path) -> None:
        entry = ctypes.CDLL(str(bundle / "libmodel.so")).ingot_api
        entry.restype = POINTER(Api)
        self.api = entry().contents
        self.model, self.runner = c_void_p(), c_void_p()
        self.check(self.api.model_create(0, byref(Weights(bytes(bundle / "weights.safetensors"))), byref(self.model)))
        self.check(self.api.runner_create(self.model, None, byref(self.runner)))

    def close(self) -> None:
        self.api.runner_destroy(self.runner)
        self.api.model_destroy(self.model)

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.api.last_error().decode())

    def bind(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Callable[[], None]:
        """A call that enqueues one run on PyTorch's current stream."""
        given, wanted, run = describe(inputs), describe(outputs), self.api.run
        current_stream = torch._C._cuda_getCurrentRawStream
        return lambda: self.check(run(self.runner, given, len(inputs), wanted, len(outputs), current_stream(0)))
