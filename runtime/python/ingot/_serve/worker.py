"""One worker's process: a generator behind Dynamo's engine interface. Its argument is a pipe to the supervisor."""

import asyncio
import os
import sys
from argparse import Namespace
from collections.abc import AsyncIterator
from multiprocessing.connection import Connection
from typing import Any

from dynamo.common.backend import EngineConfig, LLMEngine, LlmRegistration, WorkerConfig
from dynamo.common.backend.run import run
from dynamo.llm import ModelInput, ModelRuntimeConfig, ModelType, WorkerType, register_model
from dynamo.llm.exceptions import InvalidArgument

from .._errors import Error, InvalidArgumentError
from .._model import load
from .._text_bundle import report
from .batch import Batch, Job
from .protocol import chunk_of, options_of


class Engine(LLMEngine):
    def __init__(self, supervisor: Connection) -> None:
        """The other side of `processes.Worker`."""
        self._settings = settings = Namespace(**supervisor.recv())
        model = load(settings.bundle.path, device=settings.device)
        supervisor.send(None)
        self._generator = generator = model.generator(
            **supervisor.recv(),
            step_tokens=settings.step_tokens,
            most_running=settings.most_running,
            prefix_cache=not settings.no_prefix_cache,
        )
        self._defaults = {
            "temperature": 1,
            **settings.bundle.sampling_defaults,
            "stop_tokens": generator.stop_tokens,
            "draft_tokens": settings.draft_tokens,
        }
        # A bad default is refused now, and not in every request.
        generator.cancel(generator.add([0], **self._defaults))
        if settings.name in generator.adapters:
            raise InvalidArgumentError(
                f"the model and one of its adapters are both called {settings.name}; give --name"
            )
        supervisor.send((generator.stats().pages * generator.page_tokens, generator.adapters))
        self._batch = Batch(generator, f"worker {settings.number}" if settings.log_requests else None)
        self._stepping: asyncio.Task[None] | None = None

    @classmethod
    async def from_args(cls, argv: list[str] | None = None) -> tuple["Engine", WorkerConfig]:
        with Connection(int(sys.argv[1])) as supervisor:
            try:
                engine = cls(supervisor)
            except Error as error:
                supervisor.send(error)
                sys.exit(1)
        return engine, WorkerConfig(
            namespace=os.environ.get("DYN_NAMESPACE", "dynamo"),
            model_name=str(engine._settings.bundle.text_folder),
            served_model_name=engine._settings.name,
            endpoint_types="chat,completions" if engine._settings.bundle.has_chat_template() else "completions",
            discovery_backend=os.environ.get("DYN_DISCOVERY_BACKEND", "etcd"),
            request_plane=os.environ.get("DYN_REQUEST_PLANE", "tcp"),
            event_plane=os.environ.get("DYN_EVENT_PLANE", "zmq"),
            # Its publisher would listen on every address, whatever the settings.
            enable_kv_routing=False,
        )

    async def start(self, worker_id: int) -> EngineConfig:
        self._stepping = asyncio.create_task(self._keep_stepping())
        return EngineConfig(
            model=str(self._settings.bundle.text_folder),
            served_model_name=self._settings.name,
            llm=LlmRegistration(
                context_length=self._generator.context_length, kv_cache_block_size=self._generator.page_tokens
            ),
        )

    async def on_endpoint_ready(self, endpoint: Any) -> None:
        """Each adapter is offered as a model of its own."""
        bundle, limits = self._settings.bundle, ModelRuntimeConfig()
        limits.context_length = self._generator.context_length
        for adapter in self._generator.adapters:
            await register_model(
                ModelInput.Tokens,
                ModelType.Chat | ModelType.Completions if bundle.has_chat_template() else ModelType.Completions,
                endpoint,
                str(bundle.text_folder),
                worker_type=WorkerType.Aggregated,
                kv_cache_block_size=self._generator.page_tokens,
                runtime_config=limits,
                lora_name=adapter,
                base_model_path=str(bundle.text_folder),
            )

    async def generate(self, request: dict[str, Any], context: Any) -> AsyncIterator[dict[str, Any]]:
        try:
            adapter = request["model"] if request["model"] in self._generator.adapters else None
            job = Job(request["token_ids"], options_of(request, self._defaults) | {"adapter": adapter})
            dropped = context.async_killed_or_stopped()
            dropped.add_done_callback(lambda _: self._batch.end(job))
            self._batch.submit(job)
            try:
                while tokens := await job.read():
                    yield chunk_of(tokens, job.options["logprobs"] is not None)
                    if tokens[-1].finish is not None:
                        return
                yield {"index": 0, "token_ids": [], "finish_reason": "cancelled"}
            finally:
                dropped.cancel()
                self._batch.end(job)
        except InvalidArgumentError as error:
            raise InvalidArgument(str(error)) from None

    async def cleanup(self) -> None:
        if self._stepping is not None:
            self._stepping.cancel()
        self._generator.close()

    async def _keep_stepping(self) -> None:
        try:
            await self._batch.run()
        except Exception as error:
            # A failed generator stays failed. Dying sends its requests elsewhere, and gets this worker replaced.
            report(f"error: worker {self._settings.number}: {error}")
            os._exit(1)


if __name__ == "__main__":
    run(Engine)
