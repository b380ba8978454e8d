import threading
from collections.abc import Sequence
from typing import Any

from . import _native
from ._device import Loaded, TensorInfo
from ._frameworks import Framework
from ._signature import Signature, number_bytes

# This handle names another stream in each thread. Waiting for the legacy stream, 0, waits for all of those.
_PER_THREAD_STREAM = 2


class Runner:
    """A workspace, state and cached graphs. Its runs are ordered, whichever threads and streams they come from."""

    def __init__(self, loaded: Loaded, signature: Signature) -> None:
        self._loaded = loaded
        self._signature = signature
        self._handle = _native.create_runner(loaded.model)
        self._lock = threading.Lock()
        self._stream: int | None = None  # Where runs may still be waiting.
        self._stream_owner: object = None
        self._thread = threading.current_thread()

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Runs the model. The results are arrays of the first array's library."""
        inputs = self._signature.bind(arguments, named)
        leader = self._signature.leader(inputs)
        return self._signature.result(self._run(leader, leader.stream(), inputs, None))

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Runs the model into contiguous arrays that the caller owns."""
        if len(outputs) != len(self._loaded.outputs):
            raise TypeError(f"the model gives {self._signature.output_names}, and got {len(outputs)} outputs")
        leader = self._signature.leader(self._signature.bind(inputs, {}))
        self._run(leader, leader.stream(), inputs, outputs)

    def synchronize(self) -> None:
        """Waits for its runs, and raises IndexOutOfRangeError if one of them met a bad index."""
        with self._lock:
            self._wait()

    def reset(self) -> None:
        """Restores the state to its exported value, and moves to the model's newest weights."""
        with self._lock:
            if self._is_on_another_threads_stream():
                self._wait()
            self._stream = self._stream or 0
            _native.reset(self._handle, self._stream)

    def release_captures(self) -> None:
        """Lets go of the weights and workspace that CUDA graphs captured from its runs were using."""
        with self._lock:
            _native.release_captures(self._handle)

    def _is_on_another_threads_stream(self) -> bool:
        return self._stream == _PER_THREAD_STREAM and self._thread is not threading.current_thread()

    def _wait(self) -> None:
        stream, self._stream = 0 if self._is_on_another_threads_stream() else self._stream, None
        if stream is not None:
            _native.synchronize(self._handle, stream)

    def _share_foreign(self, array: Any, info: TensorInfo, stream: int, is_input: bool) -> tuple[Any, Any]:
        """Shares an array of another library than the leader, once that library's stream has made it."""
        framework = self._signature.frameworks.of(array)
        array = framework.dense(array, info) if is_input else array
        if framework.has_streams and framework.stream() != stream:
            _native.synchronize(self._handle, framework.stream())
        return array, framework.share(array, info, stream)

    def _run(
        self, leader: Framework, stream: int, inputs: Sequence[Any], outputs: Sequence[Any] | None
    ) -> Sequence[Any]:
        loaded = self._loaded
        framework_of = self._signature.frameworks.of
        must_wait = not (leader.has_streams and loaded.on_gpu)
        held, shared_inputs, shared_outputs = [], [], []
        with self._lock:
            for info, array in zip(loaded.inputs, inputs, strict=True):
                if info.on_host:
                    shared = number_bytes(array, info)
                elif framework_of(array) is leader:
                    array = leader.dense(array, info)
                    shared = leader.share(array, info, stream)
                else:
                    array, shared = self._share_foreign(array, info, stream, True)
                    must_wait = True
                held.append(array)
                shared_inputs.append(shared)

            is_fresh = outputs is None
            if outputs is None:
                shapes = _native.output_shapes(loaded.library, shared_inputs)
                outputs = list(map(leader.empty, loaded.outputs, shapes))
            for info, array in zip(loaded.outputs, outputs, strict=True):
                if framework_of(array) is leader:
                    shared_outputs.append(leader.share(array, info, stream))
                else:
                    shared_outputs.append(self._share_foreign(array, info, stream, False)[1])
                    must_wait = True

            if stream != self._stream or self._is_on_another_threads_stream():
                self._wait()
                self._thread = threading.current_thread()
                self._stream, self._stream_owner = stream, leader.stream_owner()
            _native.run(self._handle, shared_inputs, shared_outputs, stream)
            if must_wait:
                self._wait()
        return list(map(leader.finish, outputs)) if is_fresh and must_wait else outputs
