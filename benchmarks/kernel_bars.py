"""Reduces the timings of kernel_speed.py to one figure for each bar that the kernels are held to."""

import math
import re
from collections.abc import Callable

from measure import Results, geometric_mean


def copy_share(row: Results) -> float:
    return float(row["bytes"] / row["ingot"] / row["copy_bandwidth"])


def speed(row: Results, peer: str | None = None) -> float:
    """Against that peer, or else the best."""
    return float((row["peers"][peer] if peer else min(row["peers"].values())) / row["ingot"])


def quack_speed(row: Results) -> float:
    return float(row["quack"]["time"] / row["ingot"])


def quack_speeds(rows: list[Results]) -> list[float]:
    """Leaves out the cases that quack cannot run."""
    return [quack_speed(row) for row in rows if "time" in row["quack"]] or [math.nan]


def mean_against_quack(rows: list[Results]) -> float:
    return geometric_mean(quack_speeds(rows))


def lowest_against_quack(rows: list[Results]) -> float:
    return min(quack_speeds(rows))


def summed_speed(rows: list[Results]) -> float:
    best = sum(row["occurrences"] * min(row["peers"].values()) for row in rows)
    return float(best / sum(row["occurrences"] * row["ingot"] for row in rows))


def lowest_share(rows: list[Results]) -> float:
    return min(map(copy_share, rows))


def lowest_against_compile(rows: list[Results]) -> float:
    return min(speed(row, "compile") for row in rows)


def lowest_speed(rows: list[Results]) -> float:
    return min(map(speed, rows))


def mean_speed(rows: list[Results]) -> float:
    return geometric_mean(map(speed, rows))


def mean_against_tuned(rows: list[Results]) -> float:
    return geometric_mean(row["against_tuned"] for row in rows)


# A title, the names of its cases, what they must have measured, the figure, and the least that meets the bar.
BARS: list[tuple[str, str, str, Callable[[list[Results]], float], float]] = [
    ("rows forward from 1024, lowest share of a copy", r"rows_forward: .* \d{4,}", "ingot", lowest_share, 0.90),
    ("rows forward, lowest against torch.compile", "rows_forward: .*", "peers", lowest_against_compile, 0.97),
    ("rows backward to 32768, lowest share of a copy", r"rows_backward: .* (\d{4}|32768)", "ingot", lowest_share, 0.80),
    (
        "wider rows backward, lowest against torch.compile",
        r"rows_backward: .* (50257|\d{6})",
        "peers",
        lowest_against_compile,
        1,
    ),
    ("rows forward, geometric mean against quack", "rows_forward: .*", "quack", mean_against_quack, 1),
    ("rows forward, lowest against quack", "rows_forward: .*", "quack", lowest_against_quack, 0.95),
    ("rows backward, geometric mean against quack", "rows_backward: .*", "quack", mean_against_quack, 1),
    ("rows backward, lowest against quack", "rows_backward: .*", "quack", lowest_against_quack, 0.95),
    ("GEMM, geometric mean against cuBLAS", "gemm: .*", "peers", mean_speed, 1),
    ("GEMM, lowest against cuBLAS", "gemm: .*", "peers", lowest_speed, 0.85),
    ("attention, geometric mean against SDPA", "attention: .*", "peers", mean_speed, 0.9),
    ("ResNet-50's convs at batch 1, summed, against cuDNN", "conv: batch 1 .*", "peers", summed_speed, 0.9),
    ("ResNet-50's convs at batch 32, summed, against cuDNN", "conv: batch 32 .*", "peers", summed_speed, 0.9),
    ("cost model, geometric mean against the tuned choice", ".*", "against_tuned", mean_against_tuned, 1 / 1.1),
]


def print_bars(all_names: list[str], results: Results) -> None:
    """A bar is met only if every one of its cases was measured."""
    print("\n## Bars\n\n| figure | measured | bar | cases | verdict |\n| --- | --- | --- | --- | --- |")
    for title, pattern, needs, figure, bar in BARS:
        names = [name for name in all_names if re.fullmatch(pattern, name)]
        rows = [results[name] for name in names if results.get(name, {}).get(needs)]
        if not rows:
            print(f"| {title} | | {bar:.2f} | 0 of {len(names)} | not measured |")
            continue
        verdict = "incomplete" if len(rows) < len(names) else "met" if figure(rows) >= bar else "missed"
        print(f"| {title} | {figure(rows):.2f} | {bar:.2f} | {len(rows)} of {len(names)} | {verdict} |")
