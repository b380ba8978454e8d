"""Times whole models against PyTorch's modes, and prints a table."""

import argparse
import copy
import functools
import itertools
import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ingot
import torch
from bundles import compile_module
from measure import (
    Job,
    Results,
    captured,
    check_accuracy,
    copy_bandwidth,
    describe_machine,
    geometric_mean,
    latency,
    run_jobs,
)
from torch import Tensor, nn
from workloads import CACHED_TOKENS, MODELS, TOKENS, build, build_decoder

PEERS = ["eager", "compile", "aoti", "aoti_tuned"]
Timer = Callable[[], Results]


def time_changing_shapes(runner: ingot.Runner, x: Tensor, result: Tensor) -> Results:
    """The mean of 100 runs at lengths not seen before, and of plain launches at those lengths once they are known."""
    stream = torch.cuda.current_stream()
    first: list[float] = []
    again: list[float] = []
    for shortest in range(TOKENS - 100, TOKENS, 10):
        calls = [
            functools.partial(runner.run, [x[:, :length]], [result[:, :length]])
            for length in range(shortest, shortest + 10)
        ]
        for times, call in itertools.product((first, again), calls):
            start = time.perf_counter()
            call()
            stream.synchronize()
            times.append(time.perf_counter() - start)
    return {"new_shapes": statistics.mean(first) * 1e6, "known_shapes": statistics.mean(again) * 1e6}


def time_ingot(
    folder: Path, name: str, batch: int, dynamic: bool = False, target: str = "cuda:sm_90a", converted: bool = False
) -> Timer:
    """With `converted`, the model is exported in float32 and compiled with --dtype f16."""
    model, x = build(name, batch)
    example, sizes = x, None
    if dynamic:
        example, sizes = x.repeat(2, 1), ({0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=512)},)
    own = model(x)
    exported, options = (model.float(), {"dtype": "f16"}) if converted else (model, {})
    runner = ingot.load(compile_module(folder, exported, [example], sizes, target, **options)).runner()
    result = torch.full(own.shape, torch.nan, dtype=torch.float32 if converted else own.dtype, device="cuda")
    call = functools.partial(runner.run, [x], [result])
    exact = model.double()(x.double() if x.is_floating_point() else x)
    # The first run launches plainly, and later ones replay a graph.
    for _ in range(3):
        result.fill_(torch.nan)
        call()
        check_accuracy(result, own, exact)
    del model, own, exact
    torch.cuda.empty_cache()
    return lambda: {
        "plain": latency(call),
        **(time_changing_shapes(runner, x, result) if dynamic and batch == 1 else {}),
        "graph": latency(captured(call)),
    }


def compile_peer(folder: Path, mode: str, model: nn.Module, inputs: tuple[Tensor, ...]) -> Callable[..., Any]:
    if mode == "eager":
        return model
    if mode == "compile":
        return torch.compile(model, dynamic=False)
    package = folder / "peer.pt2"
    if not package.exists():
        folder.mkdir(parents=True, exist_ok=True)
        options = {"max_autotune": True, "freezing": True} if mode == "aoti_tuned" else {}
        program = torch.export.export(model, inputs)
        torch._inductor.aoti_compile_and_package(program, package_path=str(package), inductor_configs=options)
    return torch._inductor.aoti_load_package(str(package), run_single_threaded=True)


def time_both_ways(peer: Callable[..., Any], inputs: tuple[Tensor, ...]) -> Timer:
    call = functools.partial(peer, *inputs)
    replay = captured(call)
    return lambda: {"plain": latency(call), "graph": latency(replay)}


def time_peer(folder: Path, name: str, batch: int, mode: str) -> Timer:
    model, x = build(name, batch)
    if name == "resnet50":
        model, x = model.to(memory_format=torch.channels_last), x.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return time_both_ways(compile_peer(folder, mode, model, (x,)), (x,))


def time_decode(folder: Path, mode: str) -> Timer:
    model = build_decoder()
    prompt = (torch.randint(30000, (1, CACHED_TOKENS), device="cuda"), torch.arange(CACHED_TOKENS, device="cuda"))
    step = (torch.tensor([[7]], device="cuda"), torch.tensor([CACHED_TOKENS], device="cuda"))
    if mode != "ingot":
        model(input_ids=prompt[0], cache_position=prompt[1])
        peer = compile_peer(folder, mode, model, step)
        return time_both_ways(lambda ids, positions: peer(input_ids=ids, cache_position=positions), step)

    class Positional(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: Tensor, positions: Tensor) -> Tensor:
            return self.model(input_ids=ids, cache_position=positions)

    length = torch.export.Dim("length", max=CACHED_TOKENS)
    wrapped = Positional()
    example = (prompt[0][:, :2].clone(), prompt[1][:2].clone())
    runner = ingot.load(compile_module(folder, wrapped, example, ({1: length}, {0: length}))).runner()
    prefill, own = wrapped(*prompt), wrapped(*step)
    result = torch.empty_like(own)
    runner.run(prompt, [prefill])
    call = functools.partial(runner.run, step, [result])
    call()
    exact = copy.deepcopy(model.model).double()(torch.cat([prompt[0], step[0]], 1), use_cache=False).logits[:, -1:]
    check_accuracy(result, own, exact)
    config = model.model.config
    cache_bytes = 4 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim * CACHED_TOKENS
    read = sum(weight.nbytes for weight in model.parameters()) + cache_bytes
    return lambda: {"plain": latency(call), "graph": latency(captured(call)), "floor": read / copy_bandwidth()}


def make_jobs(options: argparse.Namespace) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    # AOTInductor takes longest to compile, so it starts first.
    for mode in sorted(["ingot", *options.peers], key=lambda mode: not mode.startswith("aoti")):
        if "decode" in options.models and not mode.startswith("aoti"):
            jobs[f"decode 1 {mode}"] = functools.partial(time_decode, options.work / f"decode_1_{mode}", mode)
        for name in [name for name in options.models if name in MODELS]:
            for batch in options.batches:
                folder = options.work / f"{name}_{batch}_{mode}"
                if mode != "ingot":
                    jobs[f"{name} {batch} {mode}"] = functools.partial(time_peer, folder, name, batch, mode)
                    continue
                jobs[f"{name} {batch} ingot"] = functools.partial(time_ingot, folder, name, batch)
                if name == "bert":
                    folder = options.work / f"bert_{batch}_dynamic"
                    jobs[f"bert {batch} dynamic"] = functools.partial(time_ingot, folder, name, batch, True)
                    folder = options.work / f"bert_{batch}_converted"
                    jobs[f"bert {batch} converted"] = functools.partial(time_ingot, folder, name, batch, converted=True)
                    folder = options.work / f"bert_{batch}_sm_80"
                    jobs[f"bert {batch} sm_80"] = functools.partial(
                        time_ingot, folder, name, batch, False, "cuda:sm_80"
                    )
    return {name: job for name, job in jobs.items() if re.search(options.match, name)}


def print_table(results: Results) -> None:
    def cell(result: Results | None, key: str) -> str:
        return f"{result[key]:.0f}" if result and key in result else "missing"

    print(f"{describe_machine()}. Microseconds; each plainly / replayed in a CUDA graph.\n")
    print(
        "| model, batch | Ingot | " + " | ".join(PEERS) + " | Ingot / best peer |\n" + "| --- " * (len(PEERS) + 3) + "|"
    )
    ratios: dict[int, list[float]] = {}
    for name, batch in [(name, batch) for batch in (1, 32) for name in [*MODELS, "decode"]]:
        if not (own := results.get(f"{name} {batch} ingot")):
            continue
        peers = [results.get(f"{name} {batch} {mode}") for mode in PEERS]
        times = [peer[key] for peer in peers if peer for key in ("plain", "graph") if key in peer]
        ratio = min(own["plain"], own["graph"]) / min(times) if times and "graph" in own else None
        cells = [f"{cell(peer, 'plain')} / {cell(peer, 'graph')}".replace("missing / ", "") for peer in [own, *peers]]
        cells = [f"{name} {batch}", own.get("error") or cells[0], *cells[1:], f"{ratio:.2f}" if ratio else ""]
        print(f"| {' | '.join(cells)} |")
        if ratio and name in MODELS:
            ratios.setdefault(batch, []).append(ratio)
    print()
    for batch, values in ratios.items():
        print(f"- Batch {batch}: geometric mean {geometric_mean(values):.2f}, worst {max(values):.2f}.")
    for batch in (1, 32):
        static, dynamic = (results.get(f"bert {batch} {mode}", {}).get("graph") for mode in ("ingot", "dynamic"))
        if static and dynamic:
            print(f"- bert with dynamic batch and length, at batch {batch}: {dynamic / static:.2f} of its static time.")
        if static and (converted := results.get(f"bert {batch} converted", {}).get("graph")):
            share = f"{converted:.0f} µs, {converted / static:.2f} of the f16 export's time"
            print(f"- bert exported in float32 and compiled with `--dtype f16`, at batch {batch}: {share}.")
        own, peer = results.get(f"bert {batch} sm_80", {}), results.get(f"bert {batch} aoti", {})
        if own:
            ratio = f"{own['graph'] / peer['graph']:.2f}" if "graph" in own and "graph" in peer else "an unknown share"
            time_or_error = own.get("error") or f"{cell(own, 'graph')} µs, {ratio} of aoti's time in a graph"
            print(f"- bert through sm_80's PTX, at batch {batch}: {time_or_error}.")
    if "new_shapes" in (changing := results.get("bert 1 dynamic", {})):
        new, known = changing["new_shapes"], changing["known_shapes"]
        print(f"- 100 runs of it at new lengths average {new:.0f} µs, against {known:.0f} µs for plain launches.")
    if "floor" in (decode := results.get("decode 1 ingot", {})):
        print(f"- decode reads its weights and cache at {decode['floor'] / decode['graph']:.2f} of copy bandwidth.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", choices=[*MODELS, "decode"], default=[*MODELS, "decode"])
    parser.add_argument("--batches", nargs="*", type=int, default=[1, 32])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--match", default="", help='a regular expression that picks jobs, such as "bert 1 aoti"')
    parser.add_argument("--work", type=Path, default=Path("out/benchmarks"), help="keeps exports, peers and results")
    parser.add_argument(
        "--compile-limit", type=float, default=1800, help="seconds; what is not compiled by then is missing"
    )
    options = parser.parse_args()
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(options.work.resolve() / "inductor"))
    jobs = make_jobs(options)
    # Jobs compile side by side, and share the cores.
    threads = max(len(os.sched_getaffinity(0)) // max(len(jobs), 1), 1)
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(threads))
    print_table(run_jobs(jobs, options.work / "models.json", options.compile_limit))


if __name__ == "__main__":
    main()
