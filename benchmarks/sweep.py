"""Profiles architectures that nothing was tuned for, and lists their cliffs: kernels that take 5% of a model's time at
under 35% of their roofline. Each result is checked against PyTorch first."""

import argparse
import collections
import functools
import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import torch
from field import checked_call
from field_workloads import build
from measure import Job, Results, captured, describe_machine, latency, run_jobs
from sweep_workloads import SWEEP

LEAST_SHARE, LEAST_ROOFLINE = 0.05, 0.35


def cliffs_of(folder: Path) -> list[str]:
    trace = folder / "trace.json"
    command = [
        os.environ.get("INGOT", "ingot"),
        "profile",
        folder / "bundle",
        "--inputs",
        folder / "inputs",
        "--trace",
        trace,
    ]
    (folder / "profile.txt").write_bytes(subprocess.check_output(list(map(str, command))))
    events = json.loads(trace.read_text())["traceEvents"]
    by_kernel = collections.defaultdict(list)
    for event in events:
        by_kernel[event["args"]["kernel"]].append(event)
    total, cliffs = sum(event["dur"] for event in events), []
    for kernel, own in by_kernel.items():
        time, least = sum(event["dur"] for event in own), sum(event["args"]["least_us"] for event in own)
        if time >= LEAST_SHARE * total and 0 < least < LEAST_ROOFLINE * time:
            cliffs.append(f"{kernel.rsplit('_', 1)[0]} x{len(own)}: {time / total:.0%} at {least / time:.0%}")
    return cliffs


def profile_model(folder: Path, name: str) -> Callable[[], Results]:
    call = checked_call(folder, build(SWEEP[name], torch.float16))
    return lambda: {"graph": latency(captured(call), 10), "cliffs": cliffs_of(folder)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", choices=SWEEP, default=list(SWEEP))
    parser.add_argument("--work", type=Path, default=Path("out/sweep"), help="keeps exports, bundles and profiles")
    parser.add_argument("--compile-limit", type=float, default=1800, help="seconds for all the models together")
    options = parser.parse_args()
    jobs: dict[str, Job] = {
        name: functools.partial(profile_model, options.work / name, name) for name in options.models
    }
    results = run_jobs(jobs, options.work / "sweep.json", options.compile_limit)
    print(f"{describe_machine()}, in f16.\n\n| model | microseconds | cliffs |\n| --- | --- | --- |")
    for name, result in sorted(results.items()):
        print(f"| {name} | {result.get('graph', 0):.0f} | {result.get('error') or '; '.join(result['cliffs'])} |")


if __name__ == "__main__":
    main()
