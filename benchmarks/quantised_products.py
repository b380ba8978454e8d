"""Times int4 and FP8 products at an 8B model's shapes against PyTorch and Humming, on more weights than L2 holds."""

import argparse
import functools
import importlib.util
import itertools
import re
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ingot
import torch
from language_models import tool
from measure import Job, Results, check_accuracy, describe_machine, geometric_mean, run_jobs, time_in_graph
from rounding import rounded
from torch import Tensor, nn
from torch.nn import functional

SHAPES = [(4096, 4096), (28672, 4096), (4096, 14336)]
ROWS = [1, 16, 64, 256, 1024, 4096]
ROTATED_BYTES = 128 * 2**20
FP8 = torch.float8_e4m3fn


class Products(nn.Module):
    """Each weight has an input of its own, so that the products stay apart."""

    def __init__(self, kind: str, outputs: int, depth: int) -> None:
        super().__init__()
        self.kind, self.depth = kind, depth
        count = ROTATED_BYTES * (2 if kind == "int4" else 1) // (outputs * depth) + 1
        dtype = torch.bfloat16 if kind == "int4" else FP8
        weights = (torch.randn(outputs, depth, device="cuda").to(dtype) for _ in range(count))
        self.weights = nn.ParameterList(nn.Parameter(weight, requires_grad=False) for weight in weights)
        self.scales = nn.Parameter(torch.rand(1, outputs, device="cuda"), requires_grad=False)

    def inputs(self, rows: int) -> list[Tensor]:
        xs = [torch.randn(rows, self.depth, device="cuda").to(weight.dtype) for weight in self.weights]
        return xs if self.kind == "int4" else [*xs, torch.rand(rows, 1, device="cuda")]

    def forward(self, *xs: Tensor) -> list[Tensor]:
        pairs = zip(xs, self.weights, strict=False)
        if self.kind == "int4":
            return [functional.linear(x, weight) for x, weight in pairs]
        return [torch._scaled_mm(x, weight.T, xs[-1], self.scales, out_dtype=torch.bfloat16) for x, weight in pairs]

    def references(self, xs: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The first product as PyTorch gives it, and in float32."""
        if self.kind == "int4":
            weight = rounded(self.weights[0], "int4")
            return xs[0] @ weight.T, xs[0].float() @ weight.float().T
        return self(*xs)[0], xs[0].float() @ self.weights[0].float().T * xs[-1] * self.scales

    def time_peers(self, xs: list[Tensor]) -> Results:
        peers = {
            "bf16" if self.kind == "int4" else "_scaled_mm": time_in_graph([lambda: self(*xs)]) / len(self.weights)
        }
        # With more rows it takes many times as long as bf16.
        if self.kind == "int4" and len(xs[0]) <= 16:
            outputs = len(self.weights[0])
            factors = torch.rand(self.depth // 128, outputs, 2, device="cuda").bfloat16()
            nibbles = (torch.randint(256, (outputs, self.depth // 2), dtype=torch.uint8, device="cuda") for _ in xs)
            packed = [torch._convert_weight_to_int4pack(weight, 8) for weight in nibbles]
            calls = [
                functools.partial(torch._weight_int4pack_mm, x, p, 128, factors)
                for x, p in zip(xs, packed, strict=True)
            ]
            peers["int4"] = time_in_graph(calls)
        return peers


def humming_timer(outputs: int, depth: int, count: int) -> Callable[[list[Tensor]], float]:
    """Weights in the format of `--quantize int4`, with Humming's choice of kernel, in its faster kind of launch."""
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    form = {"dtype": "uint4", "group_size": 128, "has_zero_point": True}
    layers = [
        HummingLayer(shape_n=outputs, shape_k=depth, weight_config=form, torch_dtype=torch.bfloat16).cuda()
        for _ in range(count)
    ]
    for layer in layers:
        layer.load_from_unquantized(torch.randn(outputs, depth, dtype=torch.bfloat16, device="cuda"))
        layer.transform()
    # By itself it would compile its kernels for every number of rows.
    configs = {rows: get_heuristics_config(layers[0].humming_config, rows) for rows in ROWS}

    def calls(xs: list[Tensor], overlaps: bool) -> list[Callable[[], object]]:
        options = {"tuning_config": configs[len(xs[0])], "use_pdl": overlaps}
        return [functools.partial(layer, x, **options) for layer, x in zip(layers, xs, strict=False)]

    for rows, overlaps in itertools.product(ROWS, (False, True)):
        calls([torch.randn(rows, depth, dtype=torch.bfloat16, device="cuda")], overlaps)[0]()
    return lambda xs: min(time_in_graph(calls(xs, overlaps)) for overlaps in (False, True))


def compile_ranks(folder: Path, flags: list[str], ranks: int) -> dict[str, list[str]]:
    """Bundle i gives every problem the cost model's choice number i. Returns each problem's candidates."""
    arguments = [str(folder / "model.pt2"), "--target", "cuda:sm_90a", *flags]
    listing = subprocess.check_output([tool(), "inspect", *arguments, "--candidates"], text=True)
    candidates = {problem: names.split() for problem, names in (line.split(": ") for line in listing.splitlines())}

    def compile_rank(rank: int) -> None:
        lines = [f"{problem}: {names[rank % len(names)]}\n" for problem, names in candidates.items()]
        (folder / f"{rank}.txt").write_text("".join(["ingot tuning 1\n", *lines]))
        others = ["--tuning", str(folder / f"{rank}.txt"), "--no-weights"] if rank else []
        subprocess.run([tool(), "compile", *arguments, "-o", str(folder / str(rank)), *others], check=True)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(compile_rank, range(ranks)))
    return candidates


def prepare(folder: Path, kind: str, outputs: int, depth: int, ranks: int) -> Callable[[], Results]:
    torch.manual_seed(0)
    folder.mkdir(parents=True, exist_ok=True)
    model, rows = Products(kind, outputs, depth), torch.export.Dim("rows", max=max(ROWS))
    examples = tuple(model.inputs(16))
    program = torch.export.export(model, examples, dynamic_shapes=(tuple({0: rows} for _ in examples),))
    torch.export.save(program, folder / "model.pt2")
    candidates = compile_ranks(folder, ["--quantize", "int4"] if kind == "int4" else [], ranks)
    (folder / "model.pt2").unlink()
    runners = [
        ingot.load(folder / str(rank), weights=folder / "0/weights.safetensors").runner() for rank in range(ranks)
    ]

    has_humming = kind == "int4" and importlib.util.find_spec("humming") is not None
    humming = humming_timer(outputs, depth, len(model.weights)) if has_humming else None

    def time_rows(count: int) -> Results:
        xs = model.inputs(count)
        own, exact = model.references(xs)
        results = [torch.empty_like(own) for _ in model.weights]

        def time_runner(runner: Any) -> float:
            results[0].fill_(torch.nan)
            runner.run(xs, results)
            check_accuracy(results[0], own, exact)
            return time_in_graph([functools.partial(runner.run, xs, results)]) / len(results)

        names = next(
            names for problem, names in candidates.items() if int(re.findall(r" m=(\d+)", problem)[0]) >= count
        )
        times = dict(zip(names, map(time_runner, runners), strict=False))
        row = {"ingot": times[names[0]], "peers": model.time_peers(xs), "candidates": times}
        return row | ({"Humming": humming(xs)} if humming else {})

    return lambda: {str(count): time_rows(count) for count in ROWS}


def print_table(kind: str, results: Results) -> None:
    print(
        f"\n| {kind}: N, K | M | Ingot µs | best of PyTorch, µs | Humming µs | fastest candidate |\n"
        + "| --- " * 6
        + "|"
    )
    speeds: dict[str, list[float]] = {}
    for outputs, depth in SHAPES:
        for rows, row in results[f"{kind}_{outputs}x{depth}"].items():
            if rows == "error":
                print(f"| {outputs}, {depth} | {row} |")
                continue
            peers = {"PyTorch": min(row["peers"].values()), "Humming": row.get("Humming")}
            for name, peer in peers.items():
                speeds.setdefault(name, []).extend([peer / row["ingot"]] if peer else [])
            cells = [f"{peer:.1f} ({peer / row['ingot']:.2f})" if peer else "missing" for peer in peers.values()]
            best, time = min(row["candidates"].items(), key=lambda pair: pair[1])
            print(f"| {outputs}, {depth} | {rows} | {row['ingot']:.1f} | {' | '.join(cells)} | {best} {time:.1f} |")
    for name, ratios in speeds.items():
        if ratios:
            print(f"\nGeometric mean {geometric_mean(ratios):.2f} of {name}'s speed; lowest {min(ratios):.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="*", choices=["int4", "fp8"], default=["int4", "fp8"])
    parser.add_argument("--ranks", type=int, default=1, help="time so many of the cost model's first choices")
    parser.add_argument("--work", type=Path, default=Path("out/quantised"), help="keeps bundles and results")
    options = parser.parse_args()
    cases = {f"{kind}_{outputs}x{depth}": (kind, outputs, depth) for kind in options.kinds for outputs, depth in SHAPES}
    jobs: dict[str, Job] = {
        name: functools.partial(prepare, options.work / name, *case, options.ranks) for name, case in cases.items()
    }
    results = run_jobs(jobs, options.work / "products.json", compile_limit=600)
    print(f"{describe_machine()}.")
    for kind in options.kinds:
        print_table(kind, results)


if __name__ == "__main__":
    main()
