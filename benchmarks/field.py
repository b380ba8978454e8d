"""Times the field's models against eager PyTorch and torch.compile, each in a CUDA graph, and prints a table."""

import argparse
import functools
import os
from collections.abc import Callable
from pathlib import Path

import ingot
import torch
from bundles import compile_module
from field_workloads import FIELD, Workload, build, converted
from measure import Job, Results, captured, check_accuracy, describe_machine, geometric_mean, latency, run_jobs
from safetensors.torch import save_file

PEERS = ["eager", "compile"]


def allow_tf32(allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def checked_call(folder: Path, workload: Workload, tf32: bool = False) -> Callable[[], object]:
    """Compiles the model and checks its result. The inputs are left in the folder, for `ingot profile`."""
    model, inputs = workload
    loaded = ingot.load(compile_module(folder, model, inputs, tf32=tf32))
    save_file({info.name: x.contiguous() for info, x in zip(loaded.inputs, inputs, strict=True)}, folder / "inputs")
    allow_tf32(tf32)
    own = model(*inputs)
    allow_tf32(False)
    wide = torch.float64 if own.dtype == torch.float32 else torch.float32
    exact = converted(model, wide)(*(x.to(wide) if x.is_floating_point() else x for x in inputs))
    result = torch.full(own.shape, torch.nan, dtype=own.dtype, device="cuda")
    call = functools.partial(loaded.runner().run, inputs, [result])
    call()
    check_accuracy(result, own, exact)
    return call


def time_ingot(folder: Path, name: str) -> Callable[[], Results]:
    call = checked_call(folder, build(*FIELD[name]), name.endswith("tf32"))
    return lambda: {"graph": latency(captured(call), 40)}


def time_peer(name: str, mode: str) -> Callable[[], Results]:
    model, inputs = build(*FIELD[name])
    allow_tf32(name.endswith("tf32"))
    if inputs[0].ndim == 4:
        model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        inputs = (inputs[0].to(memory_format=torch.channels_last), *inputs[1:])
    peer = torch.compile(model, dynamic=False) if mode == "compile" else model
    call = functools.partial(peer, *inputs)
    call()
    # The call keeps the weights alive, which a graph does not.
    return lambda: {"graph": latency(captured(call), 40)}


def print_table(results: Results) -> None:
    print(f"{describe_machine()}. Microseconds, replayed in a CUDA graph.\n")
    print("| model | Ingot | " + " | ".join(PEERS) + " | Ingot / best peer |\n" + "| --- " * (len(PEERS) + 3) + "|")
    ratios = []
    for name in [name for name in FIELD if f"{name} ingot" in results]:
        own, *peers = (results.get(f"{name} {mode}", {}).get("graph") for mode in ["ingot", *PEERS])
        ratio = own / min(filter(None, peers)) if own and any(peers) else None
        cells = [f"{time:.0f}" if time else "missing" for time in (own, *peers)]
        cells[0] = results[f"{name} ingot"].get("error", cells[0])
        print(f"| {name} | {' | '.join(cells)} | {f'{ratio:.2f}' if ratio else ''} |")
        ratios += [ratio] if ratio and not name.startswith("decode") else []
    if ratios:
        print(f"\n- Geometric mean {geometric_mean(ratios):.2f}, worst {max(ratios):.2f}.")
    tight, roomy = (results.get(f"decode_1b_{cache} ingot", {}).get("graph") for cache in ("tight", "roomy"))
    if tight and roomy:
        print(f"- A token after 512 takes {roomy / tight:.2f} times as long in a cache of 32768 as in one of 520.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", choices=FIELD, default=list(FIELD))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--work", type=Path, default=Path("out/field"), help="keeps exports, bundles and results")
    parser.add_argument("--compile-limit", type=float, default=1800, help="seconds for all the models together")
    options = parser.parse_args()
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(options.work.resolve() / "inductor"))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")
    jobs: dict[str, Job] = {}
    for name in options.models:
        jobs[f"{name} ingot"] = functools.partial(time_ingot, options.work / name, name)
        for mode in options.peers if not name.startswith("decode") else []:
            jobs[f"{name} {mode}"] = functools.partial(time_peer, name, mode)
    print_table(run_jobs(jobs, options.work / "field.json", options.compile_limit))


if __name__ == "__main__":
    main()
