import threading
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from ._device import Loaded, Shape, TensorInfo
from ._frameworks import Framework
from ._signature import Entry, Signature, find_signature, number_bytes

# This handle names another stream in each thread. Waiting for the legacy stream, 0, waits for all of those.
_PER_THREAD_STREAM = 2


class Runner:
    """A workspace, state and cached graphs. Its runs are ordered, whichever threads and streams they come from."""

    def __init__(self, loaded: Loaded, signatures: Mapping[str, Signature]) -> None:
        self._loaded = loaded
        self._signatures = signatures
        self._signature = next(iter(signatures.values()))
        self._handle = _native.create_runner(loaded.model)
        self._lock = threading.Lock()
        self._stream: int | None = None  # Where runs may still be waiting.
        self._stream_owner: object = None
        self._thread = threading.current_thread()

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Runs the first entry. The results are arrays of the first array's library."""
        return self._call(self._signature, self._signature.bind(arguments, named))

    def entry(self, name: str) -> Entry:
        """One of the model's entries, to call like the runner."""
        return Entry(find_signature(self._signatures, name), self._call)

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any], entry: str | None = None) -> tuple[Shape, ...] | None:
        """Runs into the caller's contiguous arrays. If a size depends on data, it waits and gives the real shapes."""
        signature = self._signature if entry is None else find_signature(self._signatures, entry)
        if len(outputs) != len(signature.output_names):
            raise TypeError(f"the model gives {signature.output_names}, and got {len(outputs)} outputs")
        leader = signature.leader(signature.bind(inputs, {}))
        return self._run(signature, leader, leader.stream(), inputs, outputs)[1]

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

    def copy_state(self, source: "Runner") -> None:
        """Takes the state of another runner of the same model, once the runs of both are done."""
        with source._lock:
            source._wait()
        with self._lock:
            self._wait()
            _native.copy_state(self._handle, source._handle, 0)
            _native.synchronize(self._handle, 0)

    def save_state(self) -> bytes:
        with self._lock:
            self._wait()
            return _native.save_state(self._handle)

    def restore_state(self, state: bytes) -> None:
        """Takes what `save_state` gave, for any runner of the same bundle."""
        with self._lock:
            self._wait()
            _native.restore_state(self._handle, state)

    def seed(self, seed: int) -> None:
        """Restarts its random numbers."""
        with self._lock:
            self._wait()
            _native.seed(self._handle, seed)

    def _call(self, signature: Signature, inputs: Sequence[Any]) -> Any:
        leader = signature.leader(inputs)
        return signature.result(self._run(signature, leader, leader.stream(), inputs, None)[0])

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
        self, signature: Signature, leader: Framework, stream: int, inputs: Sequence[Any], outputs: Sequence[Any] | None
    ) -> tuple[Sequence[Any], tuple[Shape, ...] | None]:
        loaded, entry = self._loaded, signature.entry
        framework_of = self._signature.frameworks.of
        must_wait = not (leader.has_streams and loaded.on_gpu)
        held, shared_inputs, shared_outputs = [], [], []
        with self._lock:
            for info, array in zip(entry.inputs, inputs, strict=True):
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
                shapes = _native.output_shapes(loaded.library, entry.position, shared_inputs)
                outputs = list(map(leader.empty, entry.outputs, shapes))
            for info, array in zip(entry.outputs, outputs, strict=True):
                if framework_of(array) is leader:
                    shared_outputs.append(leader.share(array, info, stream))
                else:
                    shared_outputs.append(self._share_foreign(array, info, stream, False)[1])
                    must_wait = True

            if stream != self._stream or self._is_on_another_threads_stream():
                self._wait()
                self._thread = threading.current_thread()
                self._stream, self._stream_owner = stream, leader.stream_owner()
            real_shapes = _native.run(self._handle, entry.position, shared_inputs, shared_outputs, stream)
            if must_wait:
                self._wait()
        if is_fresh and real_shapes is not None:
            outputs = list(map(leader.cut, outputs, real_shapes))
        return list(map(leader.finish, outputs)) if is_fresh and must_wait else outputs, real_shapes
