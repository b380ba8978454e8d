"""The rules of measurement that all benchmarks share."""

import contextlib
import ctypes
import fcntl
import functools
import gc
import json
import math
import multiprocessing
import os
import signal
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

SET_PARENT_DEATH_SIGNAL = 1
# The driver wipes the memory of a process that ends, which takes a tenth of the GPU's bandwidth for a while.
# So a job that has been timed stays until all have.
WIPING_SECONDS = 1

Results = dict[str, Any]
# A job compiles what it needs, and returns a function that times it.
Job = Callable[[], Callable[[], Results]]


def allowed_error(own_dtype: Tensor, exact: Tensor) -> float:
    """Twice PyTorch's own error against float64, plus one ulp of the largest output."""
    ulp = torch.finfo(own_dtype.dtype).eps * 2 ** math.floor(math.log2(exact.abs().max().item()))
    return float(2 * (own_dtype - exact).abs().max().item() + ulp)


def check_error(got: Tensor, exact: Tensor, allowed: float) -> None:
    error = torch.linalg.vector_norm(got - exact, math.inf).item()
    if not error <= allowed:
        raise ArithmeticError(f"wrong: the error is {error:.3g}, and {allowed:.3g} is allowed")


def check_accuracy(got: Tensor, own_dtype: Tensor, exact: Tensor) -> None:
    check_error(got, exact, allowed_error(own_dtype, exact))


@functools.cache
def capturing_place() -> tuple[torch.cuda.Stream, torch.cuda.CUDAGraph]:
    """One stream, and a graph that keeps one pool alive, so that each capture reuses the memory of the last."""
    stream, owner = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        owner.capture_begin()
        torch.zeros(1, device="cuda")
        owner.capture_end()
    return stream, owner


def captured(call: Callable[[], object]) -> Callable[[], None]:
    (stream, owner), graph = capturing_place(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        call()
        call()
        stream.synchronize()
        # torch.cuda.graph would also empty the allocator's cache, which takes longer than timing a kernel.
        graph.capture_begin(owner.pool())
        try:
            call()
        finally:
            graph.capture_end()
    return graph.replay


def latency(call: Callable[[], object], runs: int = 100) -> float:
    """Median microseconds from call to synchronised stream."""
    stream, times = torch.cuda.current_stream(), []
    for _ in range(10 + runs):
        start = time.perf_counter()
        call()
        stream.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[10:]) * 1e6


def median_on_device(call: Callable[[], object]) -> float:
    times = []
    for _ in range(9):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        call()
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times) * 1e3


def time_in_graph(calls: Sequence[Callable[[], object]]) -> float:
    """Median microseconds for one of the calls, when they are replayed together."""
    return median_on_device(captured(lambda: [call() for call in calls])) / len(calls)


def copy_bandwidth() -> float:
    """Bytes read and written per microsecond."""
    source = torch.randn(2**28, device="cuda")
    target = torch.empty_like(source)
    # Inside a graph a copy goes to the copy engine, which is slower than the kernel that a stream uses.
    return 2 * source.nbytes / median_on_device(lambda: target.copy_(source))


def memory_releaser() -> Callable[[], None]:
    """Its result gives back cached memory, and waits until the driver has wiped it and copies are as fast as now."""
    source, target = torch.randn(2, 2**26, device="cuda")
    copy = functools.partial(target.copy_, source)
    usual = median_on_device(copy)

    def release() -> None:
        capturing_place.cache_clear()
        gc.collect()
        torch.cuda.empty_cache()
        start = last_slow = time.monotonic()
        while time.monotonic() < min(last_slow + WIPING_SECONDS / 4, start + 5 * WIPING_SECONDS):
            if median_on_device(copy) > 1.03 * usual:
                last_slow = time.monotonic()

    return release


def geometric_mean(values: Iterable[float]) -> float:
    return statistics.geometric_mean(list(values) or [math.nan])


def autotune_in_turns(lock_file: Path) -> None:
    """Peers compile side by side, and would choose badly if they also timed their candidates so."""
    from torch._inductor.runtime.benchmarking import benchmarker

    alone = benchmarker.benchmark_gpu

    def in_turn(*arguments: Any, **options: Any) -> Any:
        with lock_file.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return alone(*arguments, **options)

    benchmarker.benchmark_gpu = in_turn  # type: ignore[method-assign]


def serve(job: Job, pipe: Connection, lock_file: Path) -> None:
    os.setsid()
    ctypes.CDLL(None).prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    torch.set_num_threads(1)
    try:
        autotune_in_turns(lock_file)
        with torch.no_grad():
            timer = job()
            gc.collect()
            torch.cuda.empty_cache()
            pipe.send(None)
            pipe.recv()
            pipe.send(timer())
            pipe.recv()
    except Exception as error:
        traceback.print_exc()
        pipe.send({"error": str(error)[-200:]})


def kill(process: Any) -> None:
    # One that failed may have ended by itself.
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def run_jobs(jobs: dict[str, Job], file: Path, compile_limit: float, timing_limit: float = 60) -> Results:
    """Compiles side by side, then times one job at a time on an idle GPU. Jobs already in `file` are kept."""
    results: Results = json.loads(file.read_text()) if file.exists() else {}
    file.parent.mkdir(parents=True, exist_ok=True)
    pending = [name for name in jobs if "error" in results.get(name, {"error": ""})]
    context, deadline = multiprocessing.get_context("fork"), time.monotonic() + compile_limit
    processes: dict[str, Any] = {}
    compiling: dict[Any, str] = {}
    ready: dict[Any, str] = {}

    def finish(name: str, result: Results) -> None:
        results[name] = result
        file.write_text(json.dumps(results, indent=1))
        print(name, result if len(str(result)) < 200 else "", file=sys.stderr, flush=True)
        if name in processes and "error" in result:
            kill(processes.pop(name))
            time.sleep(WIPING_SECONDS)

    def receive(pipe: Any, seconds: float) -> Results | None:
        try:
            return pipe.recv() if pipe.poll(seconds) else {"error": "it hung"}
        except EOFError:
            return {"error": "it crashed"}

    while (pending or compiling) and time.monotonic() < deadline:
        while pending and len(compiling) < len(os.sched_getaffinity(0)):
            name, (ours, theirs) = pending.pop(0), context.Pipe()
            processes[name] = context.Process(target=serve, args=(jobs[name], theirs, file.with_suffix(".lock")))
            processes[name].start()
            theirs.close()
            compiling[ours] = name
        for pipe in wait(list(compiling), 1):
            name = compiling.pop(pipe)
            if failure := receive(pipe, 0):
                finish(name, failure)
            else:
                ready[pipe] = name
    for name in [*pending, *compiling.values()]:
        finish(name, {"error": f"not compiled in {compile_limit:.0f} s"})
    time.sleep(WIPING_SECONDS)
    for pipe, name in sorted(ready.items(), key=lambda entry: entry[1]):
        pipe.send(None)
        finish(name, receive(pipe, timing_limit) or {})
    for process in processes.values():
        kill(process)
    return results


def describe_machine() -> str:
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
