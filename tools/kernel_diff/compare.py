"""Compiles the corpus with two revisions of the tool, and prints how their generated sources differ."""

import argparse
import difflib
import fnmatch
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
HOME = Path(os.environ["INGOT_PREFIX"]).parent / "kernel-diff"
TARGETS = ["cuda:sm_90a", "cuda:sm_80", "hip:gfx942", "host"]
PLANS = {
    "plan": [ROOT / "tests/compatibility/v1/plan.toml"],
    "operator": [Path("operator.pt2"), "--kernels", ROOT / "examples/kernels/cuda_operator/plan.toml"],
}


def tool_at(revision: str) -> Path:
    commit = subprocess.check_output(["git", "rev-parse", f"{revision}^{{commit}}"], cwd=ROOT, text=True).strip()
    folder = HOME / commit
    if not (folder / "ingot").exists():
        print(f"building {revision}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as checkout:
            archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
            subprocess.run(["tar", "-x"], input=archive, cwd=checkout, check=True)
            subprocess.run(["./ingot", "--version"], cwd=checkout, check=True, stdout=subprocess.DEVNULL)
            folder.mkdir(parents=True, exist_ok=True)
            for name in ("ingot-clang", "ingot"):
                shutil.copy2(Path(checkout, ".build", name), folder)
            subprocess.run(["tools/bazel", "clean", "--expunge"], cwd=checkout, check=True, capture_output=True)
    return folder / "ingot"


def exported_corpus() -> Path:
    script = HERE / "corpus.py"
    folder = HOME / f"corpus-{hashlib.sha256(script.read_bytes()).hexdigest()[:12]}"
    if not (folder / "flags.json").exists():
        subprocess.run([sys.executable, "-W", "ignore", script, folder], check=True)
    return folder


def generated_sources(tool: Path, corpus: Path, arguments: list, target: str, is_plan: bool) -> dict[str, str]:
    """By path. A kernel's hash becomes its number within its family, so that changed kernels still pair up."""
    placeholder = str(HERE / "placeholder_compiler.sh")
    # A plan's kernels are checked against their binaries, so they need the real compilers.
    environment = os.environ | ({} if is_plan else {"CUDACXX": placeholder, "HIPCXX": placeholder})
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "bundle")
        command = [tool, "compile", *arguments, "--target", target, "-o", bundle, "--name", "model", "--no-build"]
        done = subprocess.run(command, cwd=corpus, env=environment, capture_output=True, text=True)
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        paths = [*bundle.glob("model.*"), *bundle.glob("kernels/*.cu")]
        files = {str(path.relative_to(bundle)): path.read_text() for path in paths}
        files["weights"] = hashlib.sha256((bundle / "weights.safetensors").read_bytes()).hexdigest() + "\n"
        kernels = json.loads((bundle / "bundle.json").read_text())["plans"][0]["kernels"]
    families: Counter[str] = Counter()
    numbers = {}
    for family, _, digest in (kernel["name"].rpartition("_") for kernel in kernels):
        families[family] += 1
        numbers[digest] = str(families[family])

    def numbered(text: str) -> str:
        return re.sub(r"(?<=_)[0-9a-f]{12}(?![0-9a-f])", lambda found: numbers.get(found[0], found[0]), text)

    return {numbered(path): numbered(text) for path, text in files.items()}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/kernel-diff", description=__doc__)
    parser.add_argument("revision")
    parser.add_argument("--stat", action="store_true", help="name the files that differ, and no more")
    parser.add_argument("--kernels-only", action="store_true", help="leave out NAME.cpp and NAME.h")
    parser.add_argument("--match", default="*", metavar="GLOB", help="only these cases, such as 'encoder/cuda:*'")
    options = parser.parse_args()
    tools = [tool_at(options.revision), ROOT / ".build/ingot"]
    corpus = exported_corpus()
    flags = json.loads((corpus / "flags.json").read_text())
    inputs: dict[str, Any] = {name: [f"{name}.pt2", *own] for name, own in flags.items()} | PLANS
    cases = [(name, on) for name in inputs for on in TARGETS if fnmatch.fnmatch(f"{name}/{on}", options.match)]

    def differences(case: tuple[str, str]) -> tuple[int, list[str]]:
        name, target = case
        old, new = (generated_sources(tool, corpus, inputs[name], target, name in PLANS) for tool in tools)
        paths = [path for path in sorted(old | new) if not (options.kernels_only and path.startswith("model."))]
        reports = []
        for path in paths:
            if old.get(path) != new.get(path):
                label = f"{name}/{target}/{path}"
                before, after = (side.get(path, "").splitlines(keepends=True) for side in (old, new))
                lines = difflib.unified_diff(before, after, f"{options.revision}/{label}", label)
                reports.append(f"{label}\n" if options.stat else "".join(lines))
        return len(paths), reports

    compared = differing = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for count, reports in pool.map(differences, cases):
            print("".join(reports), end="")
            compared, differing = compared + count, differing + len(reports)
    print(f"{differing} of {compared} files differ, in {len(cases)} bundles")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
