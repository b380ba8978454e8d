"""Checks Ingot against the onnx package's node tests.

    PYTHONPATH=tests/support python tests/frontends/onnx_nodes.py [--target T] [--jobs N] [PATTERN...]

Many tests share one model, so that one compile serves them all. Exits with 1 if any is wrong or crashes.
A result is inexact if it misses its test's tolerance, but by less than its largest element's last bit or two.
"""

import argparse
import collections
import concurrent.futures
import copy
import dataclasses
import fnmatch
import functools
import importlib
import itertools
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy
import torch
from harness import TOOL
from onnx_harness import as_torch, onnx
from safetensors.torch import load_file, save_file

TESTS_PER_MODEL = 40
# Their expected values come from one particular generator.
RANDOM = {"Bernoulli", "RandomUniformLike"}


@functools.cache
def node_tests():
    with warnings.catch_warnings(action="ignore"):
        return importlib.import_module("onnx.backend.test.loader").load_model_tests(kind="node")


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else numpy.asarray(value)


def run_tool(folder, *arguments):
    return subprocess.run([TOOL, *arguments], cwd=folder, capture_output=True, text=True, timeout=900)


@dataclasses.dataclass
class Case:
    name: str
    model: object
    inputs: dict
    expected: list
    rtol: float
    atol: float
    verdict: str = ""
    detail: str = ""

    def store_inputs(self, is_chosen):
        for name, value in list(self.inputs.items())[len(self.inputs) > 1 :]:
            if isinstance(value, numpy.ndarray | numpy.generic) and is_chosen(value):
                self.model.graph.initializer.append(onnx.numpy_helper.from_array(as_array(self.inputs.pop(name)), name))

    def try_import(self, folder):
        """The tests pass shapes and axes as inputs, where a real model stores them. They are stored if need be."""
        for is_chosen in (lambda x: False, lambda x: x.ndim < 2 and x.dtype.kind in "ib", lambda x: x.ndim < 2):
            self.store_inputs(is_chosen)
            onnx.save(self.model, folder / "one.onnx")
            done = run_tool(folder, "inspect", "one.onnx", "--target", "host")
            if done.returncode == 0:
                return
        is_refusal = done.returncode == 1 and "internal error" not in done.stderr
        self.verdict, self.detail = "refused" if is_refusal else "crashed", done.stderr

    def judge(self, results):
        is_random = RANDOM & {node.op_type for node in self.model.graph.node}
        verdicts = set()
        for got, value in zip(results, self.expected, strict=True):
            expected = as_torch(as_array(value))
            verdict = "wrong"
            if (got.dtype, got.shape) == (expected.dtype, expected.shape):
                verdict = "passed" if is_random else self.compare(got, expected)
            verdicts.add(verdict)
            self.detail += f"{got} for {expected}" if verdict != "passed" else ""
        self.verdict = min(verdicts, key=["wrong", "inexact", "passed"].index)

    def compare(self, got, expected):
        if not got.is_floating_point():
            return "passed" if got.tolist() == expected.tolist() else "wrong"
        close = functools.partial(torch.allclose, got.double(), expected.double(), equal_nan=True)
        if close(rtol=max(self.rtol, 2**-6 * (got.dtype == torch.bfloat16)), atol=self.atol):
            return "passed"
        largest = expected.double().nan_to_num(0, 0, 0).abs().max().item()
        return "inexact" if close(rtol=0, atol=torch.finfo(got.dtype).eps * largest) else "wrong"


def case_of(test):
    inputs, expected = test.data_sets[0]
    names = [port.name for port in test.model.graph.input]
    return Case(
        test.name, copy.deepcopy(test.model), dict(zip(names, inputs, strict=False)), expected, test.rtol, test.atol
    )


def opsets_of(case):
    return sorted((entry.domain, entry.version) for entry in case.model.opset_import)


def check_together(cases, folder, target):
    pack = onnx.helper.make_model(onnx.GraphProto(), opset_imports=cases[0].model.opset_import)
    inputs = {}
    for i, case in enumerate(cases):
        pack.graph.MergeFrom(onnx.compose.add_prefix_graph(case.model.graph, f"t{i}_") if i else case.model.graph)
        pack.functions.extend(case.model.functions)
        inputs |= {f"t{i}_" * (i > 0) + name: as_torch(as_array(x)) for name, x in case.inputs.items()}
    onnx.save(pack, folder / "pack.onnx")
    save_file(inputs, folder / "in")
    done = run_tool(folder, "compile", "pack.onnx", "-o", "pack", "--target", target)
    if done.returncode == 0:
        done = run_tool(folder, "run", "pack", "--inputs", "in", "--outputs", "out")
    if done.returncode == 0:
        results, ports = load_file(folder / "out"), iter(pack.graph.output)
        for case in cases:
            case.judge([results[next(ports).name] for _ in case.model.graph.output])
    elif len(cases) == 1:
        cases[0].verdict, cases[0].detail = "crashed", done.stderr
    else:
        check_together(cases[: len(cases) // 2], folder, target)
        check_together(cases[len(cases) // 2 :], folder, target)


def check_tests(tests, target="host", jobs=1):
    """Returns the cases, each with its verdict: passed, refused, inexact, wrong or crashed."""

    def in_folder(step):
        with tempfile.TemporaryDirectory() as folder:
            step(Path(folder))

    cases = sorted(map(case_of, tests), key=opsets_of)
    with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
        list(pool.map(in_folder, [case.try_import for case in cases]))
        groups = itertools.groupby((case for case in cases if not case.verdict), opsets_of)
        packs = [pack for _, group in groups for pack in itertools.batched(group, TESTS_PER_MODEL)]
        list(pool.map(in_folder, [functools.partial(check_together, pack, target=target) for pack in packs]))
    return cases


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="test names, such as 'test_resize_*'")
    parser.add_argument("--target", default="host")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    chosen = [test for test in node_tests() if any(fnmatch.fnmatch(test.name, p) for p in options.patterns)]
    cases = check_tests(chosen, options.target, options.jobs)
    for case in sorted(cases, key=lambda case: (case.verdict, case.name)):
        if case.verdict != "passed":
            print(f"{case.verdict}: {case.name}: {' '.join(case.detail.split())[:400]}")
    counts = collections.Counter(case.verdict for case in cases)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    sys.exit(bool(counts["wrong"] or counts["crashed"]))


if __name__ == "__main__":
    main()
