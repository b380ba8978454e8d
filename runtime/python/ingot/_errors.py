class Error(RuntimeError):
    """The base of every error that Ingot raises."""


class InvalidArgumentError(Error, ValueError):
    """An array, a request or a path does not fit. Nothing ran, and the next call will work."""


class WeightsError(Error):
    """The weights are missing, damaged or from another model."""


class DeviceError(Error):
    """There is no usable GPU, its memory is full, or a driver call failed."""


class IndexOutOfRangeError(Error, IndexError):
    """A run met a bad index, such as a token id. It touched nothing outside its arrays."""


class ToolError(Error):
    """The `ingot` command is missing, or refused its input."""


_BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: WeightsError,
    **dict.fromkeys((3, 4, 5, 6), DeviceError),
    7: IndexOutOfRangeError,
}


def for_status(status: int, message: bytes) -> Error:
    """Called by the native module with an IngotStatus."""
    return _BY_STATUS.get(status, Error)(message.decode(errors="replace"))
