"""Throughput and latency of a bundle in Triton Inference Server under concurrent clients, beside the C API's.

Each client is a process that sends one row at a time over loopback HTTP, with binary tensors, and waits for the answer.
The C API's figure is `ingot bench` on one batch of the server's mean size, with the tensors already on the device.
"""

import argparse
import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

TOOL = os.environ.get("INGOT", str(Path(__file__).resolve().parent.parent / "ingot"))
MODEL = "/v2/models/model"
TYPES = {"bool": ("?", "BOOL"), "u8": ("u1", "UINT8"), "i32": ("i4", "INT32"), "i64": ("i8", "INT64")}
TYPES |= {"f16": ("f2", "FP16"), "f32": ("f4", "FP32"), "f64": ("f8", "FP64")}

Inputs = list[dict[str, Any]]


def tensors(inputs: Inputs, rows: int, length: int | None) -> dict[str, np.ndarray]:
    """Ones, which suit ids and masks alike. `length` sets each axis that varies, other than the batch."""
    made = {}
    for each in inputs:
        axes = zip(each["shape"][1:], each["example_shape"][1:], strict=True)
        shape = [length if length and isinstance(size, str) else example for size, example in axes]
        made[each["name"]] = np.ones([rows, *shape], TYPES[each["dtype"]][0])
    return made


def encoded(inputs: Inputs, length: int | None) -> tuple[bytes, dict[str, str]]:
    arrays = list(tensors(inputs, 1, length).values())
    described = [
        {
            "name": each["name"],
            "shape": x.shape if x.ndim > 1 else (1, 1),
            "datatype": TYPES[each["dtype"]][1],
            "parameters": {"binary_data_size": x.nbytes},
        }
        for each, x in zip(inputs, arrays, strict=True)
    ]
    header = json.dumps({"inputs": described, "parameters": {"binary_data_output": True}}).encode()
    return header + b"".join(x.tobytes() for x in arrays), {"Inference-Header-Content-Length": str(len(header))}


def ask(connection: http.client.HTTPConnection, path: str, body: bytes | None = None, headers: Any = None) -> bytes:
    connection.request("GET" if body is None else "POST", path, body, headers or {})
    response = connection.getresponse()
    answer = response.read()
    assert response.status == 200, answer
    return answer


def client(port: int, inputs: Inputs, lengths: list[int | None], seed: int, start: float, end: float) -> list[float]:
    """The seconds of each request that is answered between `start` and `end`. Those before warm the server up."""
    requests, random, latencies = [encoded(inputs, length) for length in lengths], np.random.default_rng(seed), []
    connection = http.client.HTTPConnection("127.0.0.1", port)
    while (sent := time.monotonic()) < end:
        ask(connection, f"{MODEL}/infer", *requests[random.integers(len(requests))])
        if start <= (answered := time.monotonic()) < end:
            latencies.append(answered - sent)
    return latencies


def rows_and_batches(port: int) -> np.ndarray:
    (statistics,) = json.loads(ask(http.client.HTTPConnection("127.0.0.1", port), f"{MODEL}/stats"))["model_stats"]
    return np.array([statistics["inference_count"], statistics["execution_count"]])


@contextlib.contextmanager
def serving(server: str, repository: Path) -> Iterator[int]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [server, f"--model-repository={repository}", "--http-address=127.0.0.1", f"--http-port={port}"]
    command += ["--allow-grpc=false", "--allow-metrics=false", "--exit-timeout-secs=1"]
    log = repository.parent / "server.log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            while "Started HTTPService" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            time.sleep(1)  # The server writes that line a moment before it listens.
            yield port
        finally:
            process.terminate()


def c_api_seconds(bundle: Path, arrays: dict[str, Any], folder: Path) -> float:
    np.savez(folder / "batch.npz", **arrays)
    printed = subprocess.check_output([TOOL, "bench", bundle, "--inputs", folder / "batch.npz", "--runs", "30"])
    return float(re.findall(rb"[\d.]+", printed)[0]) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags, such as --pad, go to `ingot triton`.")
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--server", default="tritonserver")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 8, 32])
    parser.add_argument("--lengths", type=int, nargs="+", default=[None], help="each request has one of these")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--max-batch", default="32")
    options, flags = parser.parse_known_args()
    inputs = json.loads((options.bundle / "bundle.json").read_text())["inputs"]
    print("| Clients | Requests/s | Median ms | 99th percentile ms | Mean batch | C API rows/s | C API ms |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        repository = Path(scratch) / "repository"
        command = [TOOL, "triton", options.bundle, "-o", repository, "--name=model", "--max-batch", options.max_batch]
        subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)
        with serving(options.server, repository) as port:
            for count in options.clients:
                start = time.monotonic() + 2
                with ProcessPoolExecutor(count) as pool:
                    window = start, start + options.seconds
                    jobs = [pool.submit(client, port, inputs, options.lengths, i, *window) for i in range(count)]
                    time.sleep(max(start - time.monotonic(), 0))
                    before = rows_and_batches(port)
                    latencies = np.concatenate([job.result() for job in jobs])
                rows, batches = rows_and_batches(port) - before
                batch = round(rows / batches)
                alone = c_api_seconds(options.bundle, tensors(inputs, batch, max(options.lengths)), Path(scratch))
                median, slow = np.percentile(latencies, [50, 99]) * 1e3
                served = f"{len(latencies) / options.seconds:.0f} | {median:.2f} | {slow:.2f} | {rows / batches:.1f}"
                print(f"| {count} | {served} | {batch / alone:.0f} | {alone * 1e3:.2f} |", flush=True)


if __name__ == "__main__":
    main()
