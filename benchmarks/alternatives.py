"""Compares the cost model's choices with the other configurations that `ingot tune` tries."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import ingot
from measure import Results

TRIED_BY_TUNE = 12

# For each problem, the bundle of each configuration but the cost model's.
Alternatives = dict[str, dict[str, Path]]


def compile_alternatives(folder: Path) -> Alternatives:
    model = folder / "model.pt2"
    listing = subprocess.check_output([sys.executable, "-m", "ingot", "inspect", model, "--candidates"], text=True)
    alternatives: Alternatives = {}
    for number, line in enumerate(listing.splitlines()):
        problem, configurations = line.split(": ")
        for configuration in configurations.split()[1:TRIED_BY_TUNE]:
            name = f"{number}_{configuration}"
            tuning = folder / f"{name}.txt"
            tuning.write_text(f"ingot tuning 1\n{problem}: {configuration}\n")
            bundle = ingot.compile(model, output=folder / name, target="cuda:sm_90a", tuning=tuning)
            alternatives.setdefault(problem, {})[configuration] = bundle
    return alternatives


def compare_with_tuned(chosen: float, alternatives: Alternatives, check_and_time: Callable[[Path], float]) -> Results:
    """The tuned time takes off what the best configuration of each problem saves."""
    times: dict[str, dict[str, float]] = {}
    dropped: dict[str, str] = {}
    for problem, bundles in alternatives.items():
        for configuration, bundle in bundles.items():
            try:
                microseconds = check_and_time(bundle)
                times.setdefault(problem, {})[configuration] = microseconds
            except (ArithmeticError, RuntimeError) as error:
                dropped[configuration] = str(error)
    saved = sum(max(chosen - min(of_problem.values()), 0) for of_problem in times.values())
    return {"alternatives": times, "dropped": dropped, "against_tuned": 1 - saved / chosen}
