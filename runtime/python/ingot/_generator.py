"""A language model's requests, as one continuous batch."""

import array
import contextlib
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from . import _native
from ._device import Loaded
from ._errors import InvalidArgumentError

Finish: TypeAlias = Literal["stop", "length", "error"]
# Tokens with their log-probabilities, the likeliest first.
Alternatives: TypeAlias = tuple[tuple[int, float], ...]


class Token(NamedTuple):
    """One token of a request. `finish` is set on its last, whose `token` is None if it ends without one."""

    request: int
    token: int | None
    finish: Finish | None
    logprob: float
    top_logprobs: Alternatives


class GeneratorStats(NamedTuple):
    """From `steps` on, they count from the generator's start."""

    pages: int
    free_pages: int
    running: int
    waiting: int
    steps: int
    preemptions: int
    reused_tokens: int
    drafted_tokens: int
    accepted_drafts: int


@dataclass(slots=True)
class Answer:
    """A request's new tokens. The last two lists are empty unless `logprobs` was given."""

    tokens: list[int] = field(default_factory=list)
    finish: Finish | None = None
    logprobs: list[float] = field(default_factory=list)
    top_logprobs: list[Alternatives] = field(default_factory=list)


def _packed(tokens: Iterable[int]) -> bytes:
    return array.array("i", tokens.tolist() if hasattr(tokens, "tolist") else list(tokens)).tobytes()


@contextlib.contextmanager
def _refusing_overflow() -> Iterator[None]:
    try:
        yield
    except OverflowError as error:
        raise InvalidArgumentError(f"a token or an option is far out of range: {error}") from None


class Generator:
    """Made by `Model.generator`. Any thread may call it, and calls take turns."""

    def __init__(self, loaded: Loaded, sizes: Mapping[str, Any], prefix_cache: bool, stream: int) -> None:
        for name, size in sizes.items():
            if size == 0:  # The C API would take it for the default.
                raise InvalidArgumentError(f"{name} must be above 0")
        cache_tokens, memory_share, step_tokens, most_running = (size or 0 for size in sizes.values())
        with _refusing_overflow():
            made = _native.create_generator(
                loaded.model, cache_tokens, memory_share, step_tokens, most_running, not prefix_cache, stream
            )
        self._handle: object | None = made[0]
        self.vocabulary_size, self.context_length, self.page_tokens, self.page_bytes = made[1:5]
        self.stop_tokens, self.adapters = made[5:]
        self._in_use = threading.Lock()
        self._next_in_line = threading.Lock()
        self._holder: int | None = None

    def add(
        self,
        tokens: Iterable[int],
        max_new_tokens: int | None = None,
        stop_tokens: Iterable[int] | None = None,
        temperature: float = 0,
        *,
        min_new_tokens: int = 0,
        top_k: int = 0,
        top_p: float = 1,
        min_p: float = 0,
        seed: int | None = None,
        repetition_penalty: float = 1,
        frequency_penalty: float = 0,
        presence_penalty: float = 0,
        allowed: Any = None,
        logprobs: int | None = None,
        draft_tokens: int = 0,
        adapter: str | None = None,
    ) -> int:
        """Queues a request, and returns its id. One that is wrong, or could never fit, is refused here."""
        with _refusing_overflow():
            request = (
                _packed(tokens),
                -1 if max_new_tokens is None else max_new_tokens,
                min_new_tokens,
                None if stop_tokens is None else _packed(stop_tokens),
                None if allowed is None else self._mask(allowed),
                repetition_penalty,
                frequency_penalty,
                presence_penalty,
                temperature,
                top_k,
                top_p,
                min_p,
                seed is not None,
                seed or 0,
                -1 if logprobs is None else logprobs,
                draft_tokens,
                adapter,
            )
            with self._turn():
                return _native.generator_add(self._open(), *request)

    def step(self) -> list[Token]:
        """Waits for one step, without the GIL. It may give no token, or several for one request."""
        with self._turn():
            rows = _native.generator_step(self._open())
        return list(map(Token._make, rows))

    def cancel(self, request: int) -> None:
        """Frees its pages, and no later step gives its tokens. A request that is over is ignored."""
        with self._turn():
            _native.generator_cancel(self._open(), request)

    def allow(self, request: int, allowed: Any) -> None:
        """Replaces the mask of a request that was added with one, from its next token on."""
        mask = self._mask(allowed)
        with self._turn():
            _native.generator_allow(self._open(), request, mask)

    def stats(self) -> GeneratorStats:
        with self._turn():
            return GeneratorStats._make(_native.generator_stats(self._open()))

    @property
    def busy(self) -> bool:
        """Whether any request is still to finish."""
        now = self.stats()
        return now.running + now.waiting > 0

    def generate(self, prompts: Iterable[Iterable[int]], **options: Any) -> list[Answer]:
        """Runs the prompts to their ends as one batch, each with these options of `add`."""
        answers: dict[int, Answer] = {}
        has_logprobs = options.get("logprobs") is not None
        with self._turn():
            if self.busy:
                raise InvalidArgumentError("generate needs an idle generator, or it would take other requests' tokens")
            try:
                for position, prompt in enumerate(prompts):
                    try:
                        answers[self.add(prompt, **options)] = Answer()
                    except InvalidArgumentError as error:
                        raise InvalidArgumentError(f"prompt {position}: {error}") from None
                while self.busy:
                    for request, token, finish, logprob, top_logprobs in self.step():
                        answer = answers[request]
                        answer.finish = finish
                        if token is None:
                            continue
                        answer.tokens.append(token)
                        if has_logprobs:
                            answer.logprobs.append(logprob)
                            answer.top_logprobs.append(top_logprobs)
            except BaseException:
                for request in answers:
                    self.cancel(request)
                raise
        return list(answers.values())

    def close(self) -> None:
        """Drops every request, and frees the cache."""
        with self._turn():
            self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        if self._holder == threading.get_ident():
            yield
            return
        with contextlib.ExitStack() as held:
            # With one lock, a thread that steps in a loop could take it again before a waiting one wakes.
            with self._next_in_line:
                held.enter_context(self._in_use)
            try:
                self._holder = threading.get_ident()
                yield
            finally:
                self._holder = None

    def _open(self) -> object:
        if self._handle is None:
            raise InvalidArgumentError("the generator is closed")
        return self._handle

    def _mask(self, allowed: Any) -> bytes:
        # A PyTorch tensor, which xgrammar fills, has no buffer of its own.
        view = memoryview(allowed.numpy() if hasattr(allowed, "numpy") else allowed)
        words = (self.vocabulary_size + 31) // 32
        if view.format.lstrip("@=<") not in ("i", "I", "l", "L", "B") or view.itemsize > 4 or view.nbytes != 4 * words:
            raise InvalidArgumentError(
                f"a mask must be {words} 32-bit integers, with a bit for each of {self.vocabulary_size} tokens; "
                f"this is {view.nbytes // view.itemsize} of format '{view.format}'"
            )
        return view.tobytes()
