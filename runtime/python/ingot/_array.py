from typing import Any

from . import _native
from ._device import CUDA, NOT_IN_NUMPY, Loaded, Shape, TensorInfo


def empty_numpy(info: TensorInfo, shape: Shape) -> Any:
    import numpy

    if info.dtype in NOT_IN_NUMPY:
        raise TypeError(f"'{info.name}' is {info.dtype}, which NumPy does not have; call with PyTorch or JAX arrays")
    size = info.byte_count(shape)
    spacious = numpy.empty(size + info.alignment, numpy.uint8)
    start = -spacious.ctypes.data % info.alignment
    return spacious[start : start + size].view(info.dtype).reshape(shape)


class Array:
    """A finished result in the model's device memory, which any library takes with its `from_dlpack`."""

    def __init__(self, loaded: Loaded, info: TensorInfo, shape: Shape) -> None:
        self._loaded = loaded
        self._info = info
        self._memory, self._address = _native.allocate(loaded.model, info.byte_count(shape))
        self.shape = shape
        self.dtype = info.dtype

    def numpy(self) -> Any:
        """A copy in host memory."""
        result = empty_numpy(self._info, self.shape)
        _native.copy_to_host(self._loaded.model, result.ctypes.data, self._address, result.nbytes)
        return result

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._loaded.device_type, self._loaded.device

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> object:
        device = self.__dlpack_device__()
        if copy or (dl_device is not None and tuple(dl_device) != device):
            raise BufferError("an ingot.Array is shared where it is, and not copied")
        description = (self._address, *device, self._info.code, self._info.bits, self.shape, None)
        return _native.to_dlpack(description, self._memory)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._loaded.device_type != CUDA or self.dtype in NOT_IN_NUMPY:
            raise AttributeError("only an array on an NVIDIA GPU, of a type that NumPy has, has this interface")
        typestr = f"<{self.dtype[0]}{self._info.bits // 8}"
        return {"version": 3, "shape": self.shape, "typestr": typestr, "data": (self._address, False), "stream": None}
