"""Starts the processes, replaces workers that die, and stops them all."""

import argparse
import collections
import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence

from .._errors import Error
from .._text_bundle import TextBundle, report
from .processes import FrontEnd, Worker, how_it_ended, usable_address

_POLL_SECONDS = 0.1
_SECONDS_TO_REGISTER = 120
_SECONDS_TO_STOP = 10
# A worker that dies more often than this is given up.
_MOST_RESTARTS, _IN_SECONDS = 3, 300
# These parts of Dynamo log errors for everyday events, such as a client that leaves or a stop string.
_NOISY = (
    "request_span",
    "dynamo_llm::http::service::metrics",
    "dynamo_llm::http::service::service_v2",
    "dynamo_runtime::component::client",
    "dynamo_runtime::pipeline::network",
)
_QUIET_LOG = ",".join(["error", *(f"{part}=off" for part in _NOISY)])


def _one_machine(discovery_folder: str) -> dict[str, str]:
    """Dynamo's own defaults are etcd, and addresses that other machines can reach."""
    listeners = ("TCP_RPC", "TCP_RESPONSE_STREAM", "EVENT_PLANE", "SYSTEM")
    return {
        "DYN_DISCOVERY_BACKEND": "file",
        "DYN_FILE_KV": discovery_folder,
        "DYN_REQUEST_PLANE": "tcp",
        "DYN_EVENT_PLANE": "zmq",
        "DYN_SELF_HOST_METADATA": "0",
        # There is no other front end that has to hear of a worker's leaving.
        "DYN_GRACEFUL_SHUTDOWN_GRACE_PERIOD_SECS": "0",
        **{f"DYN_{listener}_HOST": "127.0.0.1" for listener in listeners},
    }


def cache_shares(devices: Sequence[int], total: float) -> Iterator[float]:
    """For each worker in turn, the share of what is then free that splits `total` of a device equally."""
    for position, device in enumerate(devices):
        each = total / devices.count(device)
        yield each / (1 - each * devices[:position].count(device))


class Supervisor:
    def __init__(self) -> None:
        self.front_end: FrontEnd | None = None
        self.workers: list[Worker] = []
        self._deaths: dict[int, list[float]] = collections.defaultdict(list)

    def start_workers(self, bundle: TextBundle, arguments: argparse.Namespace, environment: dict[str, str]) -> None:
        devices = [arguments.devices[number % len(arguments.devices)] for number in range(arguments.workers)]
        for number, device in enumerate(devices):
            settings = vars(arguments) | {"bundle": bundle, "number": number, "device": device}
            self.workers.append(Worker(number, settings, environment))
        for worker in self.workers:
            worker.wait_for_weights()
        for worker, device, share in zip(
            self.workers, devices, cache_shares(devices, arguments.memory_share), strict=True
        ):
            worker.make_cache(arguments.cache_tokens, min(share, 1))
            report(
                f"worker {worker.number} is process {worker.process.pid} on device {device}, "
                f"with a cache of {worker.cache_tokens} tokens"
            )

    def wait_until_ready(self, front_end: FrontEnd) -> None:
        deadline = time.monotonic() + _SECONDS_TO_REGISTER
        while not front_end.is_ready(1 + len(self.workers[0].adapters), len(self.workers)):
            self._check_front_end()
            for worker in self.workers:
                if worker.process.poll() is not None:
                    raise Error(f"worker {worker.number} {how_it_ended(worker.process)} while starting")
            if time.monotonic() > deadline:
                raise Error(f"Dynamo did not accept the model in {_SECONDS_TO_REGISTER} s; its log is above")
            time.sleep(_POLL_SECONDS)

    def watch(self) -> None:
        while self.workers:
            time.sleep(_POLL_SECONDS)
            self._check_front_end()
            for worker in [worker for worker in self.workers if worker.process.poll() is not None]:
                try:
                    self._restart(worker)
                except Error as error:
                    report(f"warning: {error}; going on without it")
                    worker.process.kill()
                    worker.process.wait()
                    self.workers.remove(worker)
        raise Error("no worker is left")

    def stop(self) -> None:
        """Answers under way get a while to finish. A second signal cuts that short."""
        processes = [child.process for child in (self.front_end, *self.workers) if child is not None]
        deadline = time.monotonic() + _SECONDS_TO_STOP
        try:
            for stage in (processes[:1], processes[1:]) if self.front_end else (processes,):
                for process in stage:
                    process.terminate()
                for process in stage:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(deadline - time.monotonic())
        finally:
            for process in processes:
                process.kill()
                process.wait()

    def _check_front_end(self) -> None:
        if self.front_end is not None and self.front_end.process.poll() is not None:
            raise Error(f"Dynamo's front end {how_it_ended(self.front_end.process)}")

    def _restart(self, worker: Worker) -> None:
        report(f"warning: worker {worker.number} {how_it_ended(worker.process)}")
        deaths = self._deaths[worker.number]
        deaths[:] = [moment for moment in deaths if time.monotonic() - moment < _IN_SECONDS] + [time.monotonic()]
        if len(deaths) > _MOST_RESTARTS:
            raise Error(f"worker {worker.number} died {len(deaths)} times in {_IN_SECONDS} s")
        worker.start()
        worker.wait_for_weights()
        worker.make_cache(worker.cache_tokens)
        report(f"worker {worker.number} is now process {worker.process.pid}")


def serve(bundle: TextBundle, arguments: argparse.Namespace) -> None:
    """Ends only by an exception: an error, or the exit that a signal raises."""
    arguments.name = arguments.name or bundle.path.name
    environment = {"DYN_LOG": _QUIET_LOG, **os.environ}
    supervisor = Supervisor()
    with tempfile.TemporaryDirectory(prefix="ingot-serve-") as discovery_folder:
        try:
            if not arguments.workers_only:
                environment |= _one_machine(discovery_folder)
                supervisor.front_end = FrontEnd(*usable_address(arguments.host, arguments.port), environment)
            supervisor.start_workers(bundle, arguments, environment)
            if supervisor.front_end is not None:
                supervisor.wait_until_ready(supervisor.front_end)
                report(f"ready: serving {arguments.name} at {supervisor.front_end.url}")
            supervisor.watch()
        finally:
            supervisor.stop()
