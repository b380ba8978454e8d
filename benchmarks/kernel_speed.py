"""Times single kernels against PyTorch's, inside CUDA graphs and on more data than L2 holds."""

import argparse
import contextlib
import functools
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ingot
import torch
from alternatives import Alternatives, compare_with_tuned, compile_alternatives
from bundles import compile_module
from kernel_bars import copy_share, print_bars, quack_speed, speed
from kernel_cases import FAMILIES, Case, Function, case_folder
from measure import (
    Job,
    Results,
    allowed_error,
    check_error,
    copy_bandwidth,
    describe_machine,
    geometric_mean,
    memory_releaser,
    run_jobs,
    time_in_graph,
)
from quack_peer import compile_quack, quack_calls
from torch import Tensor

ROTATED_BYTES = 128 * 2**20
PROCESSES = 12


class Wrapper(torch.nn.Module):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def as_list(result: Any) -> list[Tensor]:
    return [result] if isinstance(result, Tensor) else list(result)


def checker(case: Case, inputs: list[Tensor], own: list[Tensor]) -> Callable[[list[Tensor]], None]:
    last = slice(-1, None) if case.batched else slice(None)
    wide = [
        x.double() if x.is_floating_point() else x
        for x in (x[last] if i in case.batched else x for i, x in enumerate(inputs))
    ]
    exact = as_list(case.function(*wide))
    allowed = [allowed_error(same_dtype[last], expected) for same_dtype, expected in zip(own, exact, strict=True)]

    def check(outputs: list[Tensor]) -> None:
        for got, expected, most in zip(outputs, exact, allowed, strict=True):
            check_error(got[last], expected, most)

    return check


def time_quack(bundle: Path | str, sets: list[list[Tensor]], check: Callable[[list[Tensor]], None]) -> Results:
    if isinstance(bundle, str):
        return {"missing": bundle}
    calls = [functools.partial(call, given) for call, given in zip(quack_calls(bundle, len(sets)), sets, strict=True)]
    try:
        check(calls[0]())
    except (ArithmeticError, ingot.Error) as error:
        return {"missing": str(error)}
    return {"time": time_in_graph(calls)}


def time_case(
    case: Case, bundle: Path, peers: dict[str, Function], alternatives: Alternatives | None, quack: Path | str | None
) -> Results:
    inputs = case.make_inputs()
    own = as_list(case.function(*inputs))
    check = checker(case, inputs, own)
    moved = sum(x.nbytes for x in inputs + own)
    sets = [inputs] + [case.make_inputs() for _ in range(min(ROTATED_BYTES // moved + 1, 200))]
    outputs = [[torch.empty(x.shape, dtype=x.dtype, device="cuda") for x in own] for _ in sets]

    def check_and_time(bundle: Path) -> float:
        runner = ingot.load(bundle).runner()
        calls = [functools.partial(runner.run, given, wanted) for given, wanted in zip(sets, outputs, strict=True)]
        for output in outputs[0]:
            output.fill_(torch.nan)
        calls[0]()
        check(outputs[0])
        first = [output.clone() for output in outputs[0]]
        microseconds = time_in_graph(calls)
        if not all(map(torch.equal, first, outputs[0])):
            raise ArithmeticError("wrong: the same inputs gave other bits")
        return microseconds

    row: Results = {"ingot": check_and_time(bundle), "bytes": moved, "occurrences": case.occurrences}
    row["peers"] = {
        name: time_in_graph([functools.partial(peer, *given) for given in sets]) for name, peer in peers.items()
    }
    if quack is not None:
        row["quack"] = time_quack(quack, sets, check)
    if alternatives is not None:
        row |= compare_with_tuned(row["ingot"], alternatives, check_and_time)
    return row


def has_quack(plans: Path | None, name: str) -> bool:
    return plans is not None and case_folder(plans, name).exists()


def prepare(
    work: Path, cases: dict[str, Case], with_peers: bool, tune: bool, quack_plans: Path | None = None
) -> Callable[[], Results]:
    torch._dynamo.config.recompile_limit = 1000
    torch.backends.cudnn.benchmark = True
    timers = {}
    for name, case in cases.items():
        inputs = case.make_inputs()
        peers = {peer: wrap(case.function) for peer, wrap in case.peers.items() if with_peers}
        if "compile" in peers:
            peers["compile"](*inputs)
        folder = case_folder(work, name)
        bundle = compile_module(folder, Wrapper(case.function), inputs)
        del inputs
        torch.cuda.empty_cache()
        alternatives = compile_alternatives(folder) if tune else None
        quack = None
        if quack_plans and has_quack(quack_plans, name):
            quack = compile_quack(case_folder(quack_plans, name), folder / "quack")
        timers[name] = functools.partial(time_case, case, bundle, peers, alternatives, quack)

    def time_all() -> Results:
        results: Results = {}
        release_memory, bandwidth = memory_releaser(), copy_bandwidth()

        def time_with_room(timer: Callable[[], Results]) -> Results:
            # The allocator gives back its cache when it must, but not inside a capture.
            with contextlib.suppress(torch.OutOfMemoryError):
                return timer()
            release_memory()
            return timer()

        for name, timer in timers.items():
            free, total = torch.cuda.mem_get_info()
            if free < total / 4:
                release_memory()
            try:
                results[name] = {**time_with_room(timer), "copy_bandwidth": bandwidth}
            except ArithmeticError as error:
                results[name] = {"wrong": str(error)}
        release_memory()
        return results

    return time_all


def print_quack(rows: Results) -> None:
    rows = {name: row for name, row in rows.items() if "quack" in row}
    if not rows:
        return
    print("\n| case | Ingot µs | quack µs | speed against quack |\n| --- | --- | --- | --- |")
    speeds = {name: quack_speed(row) for name, row in rows.items() if "time" in row["quack"]}
    for name, row in rows.items():
        quack = row["quack"]
        cells = f"{quack['time']:.1f} | {speeds[name]:.2f}" if name in speeds else f"missing | {quack['missing']}"
        print(f"| {name} | {row['ingot']:.1f} | {cells} |")
    if speeds:
        mean, lowest = geometric_mean(speeds.values()), min(speeds.values())
        print(
            f"\nGeometric mean {mean:.2f} of quack's speed in {len(speeds)} of {len(rows)} cases; lowest {lowest:.2f}."
        )


def print_family(family: str, rows: Results) -> None:
    timed = {name: row for name, row in rows.items() if "ingot" in row}
    peers = list(dict.fromkeys(peer for row in timed.values() for peer in row["peers"]))
    print(
        f"\n## {family}\n\n| case | Ingot µs | "
        + "".join(f"{peer} µs | " for peer in peers)
        + "speed against the best | share of copy bandwidth | speed against tuned |"
    )
    print("| --- " * (len(peers) + 5) + "|")
    speeds = {name: speed(row) for name, row in timed.items() if row["peers"]}
    for name, row in rows.items():
        if name not in timed:
            print(f"| {name} | {row['wrong']} |")
            continue
        cells = [f"{row['peers'][peer]:.1f}" if peer in row["peers"] else "missing" for peer in peers]
        cells += [
            f"{speeds[name]:.2f}" if name in speeds else "",
            f"{copy_share(row):.2f}",
            f"{row['against_tuned']:.2f}" if row.get("against_tuned") else "",
        ]
        print(f"| {name} | {row['ingot']:.1f} | {' | '.join(cells)} |")
        for configuration, reason in row.get("dropped", {}).items():
            print(f"| {name} | dropped {configuration}: {reason} |")
    if speeds:
        mean, lowest = geometric_mean(speeds.values()), min(speeds.values())
        print(f"\nGeometric mean {mean:.2f} of the best peer's speed; lowest {lowest:.2f}.")
    print_quack(timed)


def measure(cases: dict[str, Case], options: argparse.Namespace) -> Results:
    """Adds to kernels.json the cases that it does not yet have in full."""
    file, unfinished = options.work / "kernels.json", options.work / "kernel_jobs.json"
    rows: Results = json.loads(file.read_text()) if file.exists() else {}
    needs = ["ingot", *([] if options.no_peers else ["peers"]), *(["against_tuned"] if options.tune else [])]

    def is_complete(name: str) -> bool:
        keys = [*needs, *(["quack"] if has_quack(options.quack, name) else [])]
        return all(rows.get(name, {}).get(key) for key in keys)

    names = [name for name in cases if not is_complete(name)]
    # Cases share processes, since each takes seconds to start.
    shares = {"; ".join(share): share for first in range(PROCESSES) if (share := names[first::PROCESSES])}
    jobs: dict[str, Job] = {
        job: functools.partial(
            prepare,
            options.work,
            {name: cases[name] for name in share},
            not options.no_peers,
            options.tune,
            options.quack,
        )
        for job, share in shares.items()
    }
    found = run_jobs(jobs, unfinished, options.compile_limit, 60 + 2 * len(names))
    for job, share in shares.items():
        rows |= {name: found[job].get(name, {"wrong": found[job].get("error")}) for name in share}
    file.write_text(json.dumps(rows, indent=1))
    unfinished.unlink(missing_ok=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="*", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--match", default="", help="a regular expression that picks cases")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--quack", type=Path, help="also time quack, from the folder that quack_plans.py wrote")
    parser.add_argument("--tune", action="store_true", help="also compare the cost model's choices with tuned ones")
    parser.add_argument("--work", type=Path, default=Path("out/benchmarks"), help="keeps exports, peers and results")
    parser.add_argument(
        "--compile-limit", type=float, default=1800, help="seconds; what is not compiled by then is missing"
    )
    options = parser.parse_args()
    if options.quack and not options.quack.is_dir():
        parser.error(f"--quack: {options.quack} is no folder")
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(options.work.resolve() / "inductor"))

    cases = {f"{family}: {case.name}": case for family in FAMILIES for case in FAMILIES[family]()}
    names = [name for name in cases if name.split(":")[0] in options.families and re.search(options.match, name)]
    rows = measure({name: cases[name] for name in names}, options)
    print(f"{describe_machine()}.")
    for family in options.families:
        print_family(family, {name.split(": ")[1]: rows[name] for name in names if name.startswith(family + ":")})
    print_bars(list(cases), rows)


if __name__ == "__main__":
    main()
