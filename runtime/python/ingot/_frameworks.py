"""How each array library shares its arrays, makes new ones, and says which stream it is working on.

A library is imported only once one of its arrays has been seen.
"""

import math
from typing import Any

from . import _native
from ._array import Array, empty_numpy
from ._device import CPU, CUDA, Loaded, Shape, TensorInfo
from ._errors import InvalidArgumentError


def _capsule(array: Any, stream: int | None) -> object:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # A producer from before DLPack 1.0.
        return array.__dlpack__(stream=stream)


class Framework:
    """Any library with DLPack or the CUDA array interface."""

    # Whether the library has a current stream, on which it also frees memory. If not, a call waits for its results.
    has_streams = False

    def __init__(self, loaded: Loaded) -> None:
        self.loaded = loaded

    def stream(self) -> int:
        return 0

    def stream_owner(self) -> object:
        """What keeps the current stream alive."""
        return None

    def dense(self, array: Any, info: TensorInfo) -> Any:
        """The array, or a copy if it is strided or misaligned. What is left so, the runtime refuses by name."""
        return array

    def share(self, array: Any, info: TensorInfo, stream: int) -> Any:
        """An item for the native module's lists, ordered before later work on `stream`."""
        if not hasattr(array, "__dlpack__"):
            raise TypeError(
                f"'{info.name}' must be an array with DLPack or the CUDA array interface, not {type(array)}"
            )
        device_type = array.__dlpack_device__()[0]
        if device_type == CPU or not self.loaded.on_gpu:
            return _capsule(array, None)
        return _capsule(array, 1 if stream == 0 and self.loaded.device_type == CUDA else stream)

    def empty(self, info: TensorInfo, shape: Shape) -> Any:
        return Array(self.loaded, info, shape)

    def cut(self, array: Any, shape: Shape) -> Any:
        """The first elements of a result, in its real shape."""
        if not isinstance(array, Array):
            return array.reshape(-1)[: math.prod(shape)].reshape(shape)
        array.shape = shape
        return array

    def finish(self, array: Any) -> Any:
        """What the caller gets for a result that is complete. Not used if the library has streams."""
        return array


class CudaArrayInterface(Framework):
    def __init__(self, loaded: Loaded) -> None:
        super().__init__(loaded)
        # It runs nothing, so it can wait for any stream, from any thread, without meeting a run's flags.
        self.waiter = _native.create_runner(loaded.model)

    def share(self, array: Any, info: TensorInfo, stream: int) -> Any:
        interface = array.__cuda_array_interface__
        order, kind, width = interface["typestr"][0], interface["typestr"][1], int(interface["typestr"][2:])
        code = {"i": 0, "u": 1, "f": 2, "b": 6}.get(kind)
        strides = interface.get("strides")
        address, read_only = interface["data"]
        if code is None or order == ">" or interface.get("mask") is not None or any(s % width for s in strides or ()):
            raise InvalidArgumentError(f"'{info.name}' is masked, packed or of the unknown type {interface['typestr']}")
        if read_only and any(info is output for output in self.loaded.outputs):
            raise InvalidArgumentError(f"output '{info.name}' is read-only")
        if interface.get("stream") is not None and self.loaded.on_gpu:
            _native.synchronize(self.waiter, interface["stream"])
        strides = None if strides is None else tuple(stride // width for stride in strides)
        return (address, CUDA, self.loaded.device, code, 8 * width, tuple(interface["shape"]), strides)


class Torch(Framework):
    has_streams = True

    def __init__(self, loaded: Loaded) -> None:
        import torch

        super().__init__(loaded)
        self.torch = torch
        self.device = torch.device("cuda", loaded.device) if loaded.on_gpu else torch.device("cpu")
        self.dtypes = {info.dtype: getattr(torch, info.dtype) for info in loaded.outputs}
        self.has_table = type(getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)).__name__ == "PyCapsule"
        # The public call builds a Stream object, which takes longer than the rest of a call.
        self.raw_stream = getattr(
            torch._C, "_cuda_getCurrentRawStream", lambda device: torch.cuda.current_stream(device).cuda_stream
        )

    def stream(self) -> int:
        return self.raw_stream(self.loaded.device) if self.loaded.on_gpu else 0

    def dense(self, array: Any, info: TensorInfo) -> Any:
        if array.is_contiguous() and array.data_ptr() % info.alignment == 0 and not array.is_neg():
            return array
        return array.detach().clone(memory_format=self.torch.contiguous_format)

    def share(self, array: Any, info: TensorInfo, stream: int) -> Any:
        return array if self.has_table else self.torch.utils.dlpack.to_dlpack(array)

    def empty(self, info: TensorInfo, shape: Shape) -> Any:
        return self.torch.empty(shape, dtype=self.dtypes[info.dtype], device=self.device)


class CuPy(Framework):
    has_streams = True

    def __init__(self, loaded: Loaded) -> None:
        import cupy

        super().__init__(loaded)
        self.cupy = cupy

    def stream(self) -> int:
        return int(self.stream_owner().ptr)

    def stream_owner(self) -> Any:
        return self.cupy.cuda.get_current_stream(self.loaded.device)

    def dense(self, array: Any, info: TensorInfo) -> Any:
        return array if array.flags.c_contiguous and array.data.ptr % info.alignment == 0 else array.copy(order="C")

    def share(self, array: Any, info: TensorInfo, stream: int) -> Any:
        return _capsule(array, -1)

    def empty(self, info: TensorInfo, shape: Shape) -> Any:
        if self.cupy.cuda.runtime.getDevice() == self.loaded.device:
            return self.cupy.empty(shape, info.dtype)
        with self.cupy.cuda.Device(self.loaded.device):
            return self.cupy.empty(shape, info.dtype)


class Jax(Framework):
    def share(self, array: Any, info: TensorInfo, stream: int) -> Any:
        if any(info is output for output in self.loaded.outputs):
            raise InvalidArgumentError(f"output '{info.name}' is a JAX array, which cannot be written")
        return array.block_until_ready().__dlpack__()

    def finish(self, array: Any) -> Any:
        import jax.dlpack

        return jax.dlpack.from_dlpack(array)


class NumPy(Framework):
    """For the host target."""

    def dense(self, array: Any, info: TensorInfo) -> Any:
        # NumPy 1 does not share a read-only array.
        flags = array.flags
        if flags.c_contiguous and flags.writeable and array.ctypes.data % info.alignment == 0:
            return array
        if array.dtype != info.dtype:
            raise InvalidArgumentError(f"input '{info.name}' has type {array.dtype}, expected {info.dtype}")
        copy = empty_numpy(info, array.shape)
        copy[...] = array
        return copy

    def empty(self, info: TensorInfo, shape: Shape) -> Any:
        return empty_numpy(info, shape)


class NumPyOnGpu(NumPy):
    """Copies to the GPU and back."""

    def dense(self, array: Any, info: TensorInfo) -> Any:
        if array.dtype != info.dtype:
            raise InvalidArgumentError(f"input '{info.name}' has type {array.dtype}, expected {info.dtype}")
        array = super().dense(array, info)
        copy = Array(self.loaded, info, array.shape)
        _native.copy_to_device(self.loaded.model, copy._address, array.ctypes.data, array.nbytes)
        return copy

    def empty(self, info: TensorInfo, shape: Shape) -> Any:
        return Array(self.loaded, info, shape)

    def finish(self, array: Any) -> Any:
        return array.numpy()


def framework_type(array: Any, loaded: Loaded) -> type[Framework]:
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in type(array).__mro__}
    if ("torch", "Tensor") in bases:
        return Torch
    if ("cupy", "ndarray") in bases:
        return CuPy
    if ("numpy", "ndarray") in bases:
        return NumPyOnGpu if loaded.on_gpu else NumPy
    if any(package in ("jax", "jaxlib") for package, _ in bases):
        return Jax
    is_only_interface = not hasattr(array, "__dlpack__") and hasattr(array, "__cuda_array_interface__")
    return CudaArrayInterface if is_only_interface else Framework


class Frameworks:
    """Finds the framework of an array, by its type."""

    def __init__(self, loaded: Loaded) -> None:
        self.loaded = loaded
        self.by_type: dict[type, Framework] = {}
        self.instances: dict[type[Framework], Framework] = {}

    def of(self, array: Any) -> Framework:
        found = self.by_type.get(type(array))
        if found is None:
            kind = framework_type(array, self.loaded)
            found = self.instances.get(kind) or self.instances.setdefault(kind, kind(self.loaded))
            # The last two kinds depend on an object's own attributes.
            if isinstance(array, Array) or kind not in (Framework, CudaArrayInterface):
                self.by_type[type(array)] = found
        return found
