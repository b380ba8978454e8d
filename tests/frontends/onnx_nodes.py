"""Checks Ingot against the onnx package's node tests.

    PYTHONPATH=tests/support python tests/frontends/onnx_nodes.py [--target T] [--jobs N] [PATTERN...]

Many tests share one model, so that one compile serves them all. Exits with 1 if any is wrong or crashes.
A test is `noisy` if its stored result misses onnx's own evaluation in float64 by more than the test's tolerance,
and Ingot's is within that tolerance of it.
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

    def agrees(self, got, value):
        expected = as_torch(as_array(value))
        if not got.is_floating_point():
            return got.tolist() == expected.tolist()
        rtol = max(self.rtol, 2**-6 * (got.dtype == torch.bfloat16))
        return torch.allclose(got.double(), expected.double(), rtol, self.atol, equal_nan=True)

    def has_noisy_expectations(self, results):
        if any(as_array(value).dtype != numpy.float32 for value in self.expected):
            return False
        inputs = {name: x.astype(float) if x.dtype == numpy.float32 else x for name, x in self.inputs.items()}
        exact = importlib.import_module("onnx.reference").ReferenceEvaluator(self.model).run(None, inputs)
        stored = [as_torch(as_array(value)) for value in self.expected]
        return all(map(self.agrees, results, exact)) and not all(map(self.agrees, stored, exact))

    def judge(self, results):
        pairs = [(got, as_torch(as_array(value))) for got, value in zip(results, self.expected, strict=True)]
        is_random = RANDOM & {node.op_type for node in self.model.graph.node}
        self.detail = " ".join(f"{got} for {expected}" for got, expected in pairs)
        if any((got.dtype, got.shape) != (expected.dtype, expected.shape) for got, expected in pairs):
            self.verdict = "wrong"
        elif is_random or all(map(self.agrees, results, self.expected)):
            self.verdict = "passed"
        else:
            self.verdict = "noisy" if self.has_noisy_expectations(results) else "wrong"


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
    """Returns the cases, each with its verdict: passed, refused, noisy, wrong or crashed."""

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
