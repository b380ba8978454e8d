"""Draws the results that models.py, field.py and kernel_speed.py left in their work folders."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def model_speeds(file: Path) -> dict[str, float]:
    own: dict[str, float] = {}
    best: dict[str, float] = {}
    for job, result in sorted(json.loads(file.read_text()).items()):
        row, mode = job.rsplit(" ", 1)
        if "plain" in result and mode == "ingot":
            own[row] = min(result["plain"], result["graph"])
        elif "graph" in result:
            best[row] = min(best.get(row, result["graph"]), result["plain"], result["graph"])
    return {row.replace(" ", ", batch "): best[row] / time for row, time in own.items() if row in best}


def field_speeds(file: Path) -> dict[str, float]:
    times: dict[str, dict[str, float]] = {}
    for job, result in sorted(json.loads(file.read_text()).items()):
        name, mode = job.split()
        if "graph" in result:
            times.setdefault(name, {})[mode] = result["graph"]
    own = {name: modes.pop("ingot") for name, modes in times.items() if "ingot" in modes}
    return {name: min(times[name].values()) / time for name, time in own.items() if times[name]}


def timed_cases(file: Path, family: str) -> dict[str, Any]:
    rows = json.loads(file.read_text())
    return {
        name.split(": ")[1]: row for name, row in sorted(rows.items()) if name.startswith(family) and "ingot" in row
    }


def kernel_speeds(file: Path, family: str) -> dict[str, float]:
    cases = timed_cases(file, family).items()
    return {name: min(row["peers"].values()) / row["ingot"] for name, row in cases if row["peers"]}


def draw_rows(results: Path, file: Path) -> None:
    """Share of a copy's bandwidth against width: a panel for each operator and direction."""
    figure = Figure(figsize=(14, 6), layout="constrained")
    for line, direction in enumerate(("forward", "backward")):
        curves: dict[str, dict[tuple[str, str], dict[int, float]]] = {}
        for name, row in timed_cases(results, f"rows_{direction}").items():
            operator, dtype, width = name.rsplit(" ", 2)
            for who, time in (("Ingot", row["ingot"]), ("torch.compile", row["peers"].get("compile", math.nan))):
                curve = curves.setdefault(operator, {}).setdefault((who, dtype), {})
                curve[int(width)] = row["bytes"] / time / row["copy_bandwidth"]
        for column, (operator, of_operator) in enumerate(curves.items()):
            axes = figure.add_subplot(2, 4, 4 * line + column + 1, title=f"{operator}, {direction}", ylim=(0, 1.1))
            for (who, dtype), curve in of_operator.items():
                style = ("C0" if who == "Ingot" else "C1") + ("o-" if dtype == "bf16" else "s--")
                axes.semilogx(sorted(curve), [curve[width] for width in sorted(curve)], style, label=f"{who} {dtype}")
    if figure.axes:
        figure.axes[0].legend()
        figure.supxlabel("width")
        figure.supylabel("share of copy bandwidth")
        figure.savefig(file, dpi=80, metadata={"Software": None})


def draw(panels: dict[str, dict[str, float]], file: Path) -> None:
    figure = Figure(figsize=(5.5 * len(panels), 4.5), layout="constrained")
    for position, (title, speeds) in enumerate(panels.items()):
        axes = figure.add_subplot(1, len(panels), position + 1, title=title, xlabel="speed against the best peer")
        axes.bar_label(axes.barh(list(speeds), list(speeds.values())), fmt="%.2f", padding=2, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.margins(x=0.1)
        axes.invert_yaxis()
    figure.savefig(file, dpi=80, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("out/benchmarks"))
    parser.add_argument("--field", type=Path, default=Path("out/field"))
    parser.add_argument("--output", type=Path, default=Path("docs"))
    options = parser.parse_args()
    if (file := options.work / "models.json").exists():
        draw({"whole models": model_speeds(file)}, options.output / "models.png")
    if (file := options.field / "field.json").exists():
        draw({"the field": field_speeds(file)}, options.output / "field.png")
    if (file := options.work / "kernels.json").exists():
        draw({family: kernel_speeds(file, family) for family in ("gemm", "attention")}, options.output / "kernels.png")
        draw_rows(file, options.output / "rows.png")


if __name__ == "__main__":
    main()
