"""Times models from both of PyTorch's ONNX exporters against the same model from a .pt2, and prints a table.

All are exported in float32 and compiled with --dtype f16."""

import argparse
import functools
import itertools
import statistics
from collections.abc import Callable
from pathlib import Path

import ingot
import torch
from bundles import compile_module
from measure import Job, Results, captured, check_accuracy, describe_machine, latency, run_jobs
from workloads import MODELS, build

FORMS = ["pt2", "torchscript", "dynamo"]


def checked_call(folder: Path, name: str, batch: int, form: str) -> Callable[[], object]:
    model, x = build(name, batch)
    own = model(x)
    model, x = model.float(), x.float() if x.is_floating_point() else x
    if form == "pt2":
        bundle = compile_module(folder, model, [x], dtype="f16")
    else:
        folder.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(model.cpu(), (x.cpu(),), folder / "model.onnx", dynamo=form == "dynamo", verbose=False)
        bundle = ingot.compile(folder / "model.onnx", output=folder / "bundle", target="cuda:sm_90a", dtype="f16")
    result = torch.full(own.shape, torch.nan, device="cuda")
    call = functools.partial(ingot.load(bundle).runner().run, [x], [result])
    call()
    check_accuracy(result, own, model.cuda().double()(x.double() if x.is_floating_point() else x))
    return call


def time_forms(folder: Path, name: str, batch: int) -> Callable[[], Results]:
    calls = {form: checked_call(folder / form, name, batch, form) for form in FORMS}

    def in_turns() -> Results:
        """So that a drift of the GPU's clock falls on all forms alike."""
        replays = {form: captured(call) for form, call in calls.items()}
        turns = [{form: latency(replay, 20) for form, replay in replays.items()} for _ in range(9)]
        return {form: statistics.median(turn[form] for turn in turns) for form in FORMS}

    return in_turns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", choices=MODELS, default=["bert", "vit", "resnet50"])
    parser.add_argument("--batches", nargs="*", type=int, default=[1, 32])
    parser.add_argument("--work", type=Path, default=Path("out/onnx"), help="keeps exports, bundles and results")
    parser.add_argument("--compile-limit", type=float, default=1800, help="seconds for all the models together")
    options = parser.parse_args()
    rows = list(itertools.product(options.models, options.batches))
    jobs: dict[str, Job] = {}
    for name, batch in rows:
        jobs[f"{name} {batch}"] = functools.partial(time_forms, options.work / f"{name}_{batch}", name, batch)
    results = run_jobs(jobs, options.work / "onnx.json", options.compile_limit)
    print(f"{describe_machine()}. Microseconds in a CUDA graph, and the ratio to the .pt2.\n")
    print("| model, batch | " + " | ".join(FORMS) + " |\n" + "| --- " * (len(FORMS) + 1) + "|")
    for name, batch in rows:
        base, *others = (results[f"{name} {batch}"].get(form, torch.nan) for form in FORMS)
        cells = [f"{base:.0f}", *(f"{time:.0f} ({time / base:.2f})" for time in others)]
        print(f"| {name} {batch} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
