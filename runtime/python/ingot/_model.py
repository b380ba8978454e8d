import contextlib
import threading
from collections.abc import Sequence
from typing import Any

from . import _native
from ._device import AnyPath, Loaded, TensorInfo, Weights, weights_arguments
from ._errors import IndexOutOfRangeError
from ._frameworks import Frameworks
from ._generator import Generator
from ._runner import Runner
from ._signature import Entry, Signature, find_signature

_PER_THREAD_STREAM = 2
_MOST_STREAMS = 32


class Model:
    """A bundle's kernels and weights on one device. Any number of threads may call it."""

    def __init__(self, path: AnyPath, device: int = 0, weights: Weights | None = None) -> None:
        self._loaded = Loaded(path, device, weights)
        frameworks = Frameworks(self._loaded)
        self._signatures = {entry.name: Signature(entry, frameworks) for entry in self._loaded.entries}
        self._signature = next(iter(self._signatures.values()))
        self._seed: int | None = None
        self._runners: list[Runner] = []
        self._idle: dict[object, list[Runner]] = {}
        self._with_state = self._add_runner() if self._loaded.has_state else None
        self.name: str = self._loaded.name
        self.inputs: tuple[TensorInfo, ...] = self._signature.entry.inputs
        self.outputs: tuple[TensorInfo, ...] = self._signature.entry.outputs
        self.entries: tuple[str, ...] = tuple(self._signatures)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Runs the first entry. The results are arrays of the first array's library."""
        return self._call(self._signature, self._signature.bind(arguments, named))

    def entry(self, name: str) -> Entry:
        """One of `entries`, to call like the model."""
        return Entry(find_signature(self._signatures, name), self._call)

    def seed(self, seed: int) -> None:
        """Restarts the random numbers of the model's own calls. Calls that overlap in time take the following seeds."""
        self._seed = seed
        for position, runner in enumerate(self._runners):
            runner.seed(seed + position)

    def _call(self, signature: Signature, inputs: Sequence[Any]) -> Any:
        if self._with_state is not None:
            return self._with_state._call(signature, inputs)
        leader = signature.leader(inputs)
        stream = leader.stream()
        # A stream keeps its runners, so a call never has to wait for another stream's work.
        key = (stream, threading.get_ident()) if stream == _PER_THREAD_STREAM else stream
        try:
            runner = self._idle[key].pop()
        except LookupError:
            runner = self._spare_runner()
        try:
            return signature.result(runner._run(signature, leader, stream, inputs, None)[0])
        finally:
            self._idle.setdefault(key, []).append(runner)

    def runner(self) -> Runner:
        """A new runner, with its own state and workspace, that shares these weights."""
        return Runner(self._loaded, self._signatures)

    def generator(
        self,
        *,
        cache_tokens: int | None = None,
        memory_share: float | None = None,
        step_tokens: int | None = None,
        most_running: int | None = None,
        prefix_cache: bool = True,
        stream: int = 0,
    ) -> Generator:
        """A new generator, with its own cache, for a bundle that was compiled from a language model's folder."""
        sizes = {
            "cache_tokens": cache_tokens,
            "memory_share": memory_share,
            "step_tokens": step_tokens,
            "most_running": most_running,
        }
        return Generator(self._loaded, sizes, prefix_cache, stream)

    def synchronize(self) -> None:
        """Waits for every call so far, and raises IndexOutOfRangeError if one of them met a bad index."""
        errors = []
        for runner in list(self._runners):
            try:
                runner.synchronize()
            except IndexOutOfRangeError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def reset(self) -> None:
        """Restores the state of the model's own calls to its exported value."""
        if self._with_state is not None:
            self._with_state.reset()

    def swap_weights(self, weights: Weights) -> None:
        """Moves later calls to a file that `pack` wrote, or to its bytes. If it is refused, the old weights stay."""
        _native.swap_weights(self._loaded.model, *weights_arguments(weights))

    def _spare_runner(self) -> Runner:
        """A new runner or, where streams come and go, the oldest stream's."""
        if len(self._idle) >= _MOST_STREAMS:
            for key, idle in self._idle.copy().items():
                if len(idle) <= 1:
                    self._idle.pop(key, None)
                with contextlib.suppress(IndexError):
                    return idle.pop()
        return self._add_runner()

    def _add_runner(self) -> Runner:
        runner = self.runner()
        if self._seed is not None:
            runner.seed(self._seed + len(self._runners))
        self._runners.append(runner)
        return runner


def load(path: AnyPath, *, device: int = 0, weights: Weights | None = None) -> Model:
    """Opens a bundle on a device, with its own weights unless others are given."""
    return Model(path, device, weights)
