"""The front end and the workers, as child processes that cannot outlive this one."""

import contextlib
import ctypes
import http.client
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import Error

_PR_SET_PDEATHSIG = 1
_MIGRATIONS = 3


def _start(arguments: Sequence[str], environment: Mapping[str, str], *files: int) -> subprocess.Popen[bytes]:
    parent, prctl = os.getpid(), ctypes.CDLL(None).prctl

    def die_with_parent() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)

    # A session of its own keeps the terminal's Ctrl-C away, so that the parent decides the order of stopping.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", *arguments],
        stdin=subprocess.DEVNULL,
        env=environment,
        pass_fds=files,
        start_new_session=True,
        preexec_fn=die_with_parent,
    )


def how_it_ended(process: subprocess.Popen[bytes]) -> str:
    status = process.wait()
    return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"


def usable_address(host: str, port: int) -> tuple[str, int]:
    """As numbers. Trying it first gives a clear error before any weights are loaded."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.create_server(address, family=family) as probe:
            return probe.getsockname()[:2]
    except OSError as error:
        reason = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise Error(f"cannot listen on {host}, port {port}: {reason}") from None


class FrontEnd:
    def __init__(self, host: str, port: int, environment: Mapping[str, str]) -> None:
        self._address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}/v1"
        # Migration lets another worker finish the requests of one that dies.
        environment = {"DYN_MIGRATION_LIMIT": str(_MIGRATIONS), **environment}
        self.process = _start(["dynamo.frontend", "--http-host", host, "--http-port", str(port)], environment)

    def is_ready(self, models: int, workers: int) -> bool:
        try:
            return len(self._get("/v1/models")["data"]) >= models and len(self._get("/health")["instances"]) >= workers
        except (OSError, http.client.HTTPException, ValueError, KeyError):
            return False

    def _get(self, path: str) -> Any:
        with contextlib.closing(http.client.HTTPConnection(*self._address, timeout=5)) as connection:
            connection.request("GET", path)
            return json.load(connection.getresponse())


class Worker:
    """It starts in two stages, so that all workers of a GPU have their weights there before any sizes its cache."""

    def __init__(self, number: int, settings: Mapping[str, Any], environment: Mapping[str, str]) -> None:
        self.number, self._settings, self._environment = number, settings, environment
        self.start()

    def start(self) -> None:
        self._pipe, its_end = multiprocessing.Pipe()
        with its_end:
            self.process = _start(["ingot._serve.worker", str(its_end.fileno())], self._environment, its_end.fileno())
        self._send(self._settings)

    def wait_for_weights(self) -> None:
        self._receive()

    def make_cache(self, cache_tokens: int | None, memory_share: float | None = None) -> None:
        self._send({"cache_tokens": cache_tokens, "memory_share": memory_share})
        self.cache_tokens, self.adapters = self._receive()

    def _send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # The next `_receive` says why.
            self._pipe.send(message)

    def _receive(self) -> Any:
        try:
            reply = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise Error(f"worker {self.number} {how_it_ended(self.process)} while starting") from None
        if isinstance(reply, Error):
            raise Error(f"worker {self.number} cannot start: {reply}")
        return reply
