"""A generator on an event loop: any number of coroutines share its steps."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from .._errors import InvalidArgumentError
from .._generator import Generator, Token
from .._text_bundle import report


class Job:
    """One request, and the tokens that its reader has yet to take."""

    def __init__(self, prompt: Sequence[int], options: Mapping[str, Any]) -> None:
        self.prompt, self.options = prompt, options
        self.request: int | None = None
        self.refusal: InvalidArgumentError | None = None
        self.unread: list[Token] = []
        self.new_tokens = 0
        self.is_over = False
        self.has_news = asyncio.Event()

    async def read(self) -> list[Token]:
        """All that have come, so a slow reader gets fewer and longer chunks. None come once it is ended."""
        await self.has_news.wait()
        if self.refusal is not None:
            raise self.refusal
        if self.is_over:
            return []
        self.has_news.clear()
        tokens, self.unread = self.unread, []
        return tokens


class Batch:
    """The generator is touched only between steps, so the loop never waits for the device."""

    def __init__(self, generator: Generator, log_as: str | None) -> None:
        self._generator, self._log_as = generator, log_as
        self._unfinished: dict[int, Job] = {}
        self._changes: asyncio.Queue[tuple[Callable[[Job], None], Job]] = asyncio.Queue()

    def submit(self, job: Job) -> None:
        self._changes.put_nowait((self._add, job))

    def end(self, job: Job) -> None:
        """Cancels whatever is left of it."""
        if not job.is_over:
            job.is_over = True
            job.has_news.set()
            self._changes.put_nowait((self._remove, job))

    async def run(self) -> NoReturn:
        while True:
            while not (self._changes.empty() and self._unfinished):
                change, job = await self._changes.get()
                change(job)
            for token in await asyncio.to_thread(self._generator.step):
                job = self._unfinished.pop(token.request) if token.finish else self._unfinished[token.request]
                job.new_tokens += token.token is not None
                job.unread.append(token)
                job.has_news.set()

    def _add(self, job: Job) -> None:
        try:
            job.request = self._generator.add(job.prompt, **job.options)
            self._unfinished[job.request] = job
        except InvalidArgumentError as error:
            job.refusal = error
            job.has_news.set()

    def _remove(self, job: Job) -> None:
        outcome = "refused" if job.request is None else "finished"
        if job.request is not None and job.request in self._unfinished:
            del self._unfinished[job.request]
            self._generator.cancel(job.request)
            outcome = "cancelled"
        if self._log_as is not None:
            stats = self._generator.stats()
            report(
                f"{self._log_as}: {outcome} a request of {len(job.prompt)} + {job.new_tokens} tokens; "
                f"{stats.free_pages} of {stats.pages} pages are free"
            )
