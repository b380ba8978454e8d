"""Checks Ingot against PyTorch's own operator samples (OpInfo), as exported and after run_decompositions().

    PYTHONPATH=tests/support python tests/frontends/opinfo.py [--samples N] [--dtypes LIST] [--target T] [PATTERN...]

Many samples share one model, so that one compile serves them all. Exits with 1 if any is wrong or crashes.
"""

import argparse
import collections
import dataclasses
import fnmatch
import logging
import random
import re
import subprocess
import sys
import tempfile
import warnings
from itertools import islice
from pathlib import Path

import torch
from harness import ROOT, TOOL
from safetensors.torch import load_file, save_file
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

SAMPLES_PER_MODEL = 80
TOLERANCE = {torch.float64: 1e-7, torch.float32: 2e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}
# Which of several equal elements these point to is not specified, and narrow types have many.
UNSPECIFIED_TIES = {"sort", "topk", "kthvalue", "median", "nanmedian", "mode"}


def operator_database():
    """PyTorch's test package imports a helper that PyTorch does not depend on."""
    folder = ROOT / ".build" / "opinfo"
    if not (folder / "expecttest").exists():
        pins = ROOT / "third_party" / "environments" / "opinfo.pip.txt"
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", folder, "-r", pins], check=True)
    sys.path.append(str(folder))
    from torch.testing._internal.common_methods_invocations import op_db

    return op_db


def is_tensor(x):
    return isinstance(x, torch.Tensor)


class DrawWatcher(TorchDispatchMode):
    """Watches each operator, since PyTorch's samples put the generator's state back afterwards."""

    has_drawn = False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        before = torch.get_rng_state()
        result = operator(*args, **(kwargs or {}))
        self.has_drawn |= not torch.equal(before, torch.get_rng_state())
        return result


def is_random_like(sample, results):
    """Ingot's generator is not PyTorch's, so only the shapes and types of random results can be compared."""
    with DrawWatcher() as watcher:
        sample(*(x.clone() for x in sample.inputs))
    return watcher.has_drawn and [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in sample.expected]


class Sample(torch.nn.Module):
    """One call of an operator. Its tensors are the inputs, and everything else is baked in."""

    def __init__(self, op, given):
        super().__init__()
        self.op = op
        self.summary = given.summary()
        self.leaves, self.structure = pytree.tree_flatten((given.input, given.args, given.kwargs))
        self.inputs = [x.detach().clone(memory_format=torch.contiguous_format) for x in filter(is_tensor, self.leaves)]
        self.expected = self(*(x.clone() for x in self.inputs))

    def forward(self, *tensors):
        tensors = iter(tensors)
        leaves = [next(tensors) if is_tensor(x) else x for x in self.leaves]
        first, rest, named = pytree.tree_unflatten(leaves, self.structure)
        return list(filter(is_tensor, pytree.tree_leaves(self.op(first, *rest, **named))))

    def is_plain(self):
        tensors = self.inputs + self.expected
        return self.expected and all(x.layout == torch.strided and not x.is_complex() for x in tensors)

    def difference(self, results):
        """PyTorch rounds 16-bit floats at each step and Ingot does not, so its float32 answer is right too."""
        found = self.difference_from(results, self.expected)
        halves = (torch.float16, torch.bfloat16)
        if not found or not any(x.dtype in halves for x in self.inputs):
            return found
        wide = self(*(x.float() if x.dtype in halves else x.clone() for x in self.inputs))
        return self.difference_from(results, [x.to(like.dtype) for x, like in zip(wide, self.expected, strict=True)])

    def difference_from(self, results, reference):
        for position, (got, expected) in enumerate(zip(results, reference, strict=True)):
            tied = position > 0 and self.op.name in UNSPECIFIED_TIES and self.inputs[0].dtype != torch.float32
            if tied or self.op.has_nondeterministic_output or "empty" in self.op.name:
                continue
            tolerance = TOLERANCE.get(expected.dtype, 0)
            sizes = expected[expected.isfinite()].double().abs().sort().values
            typical = max(sizes[len(sizes) * 3 // 4].item(), 1e-2) if len(sizes) else 0
            try:
                torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance * typical, equal_nan=True)
            except AssertionError as error:
                return f"result {position}: {' '.join(str(error).split())}"
        return None


class Pack(torch.nn.Module):
    def __init__(self, samples):
        super().__init__()
        self.samples = torch.nn.ModuleList(samples)

    def forward(self, xs):
        return {f"s{i}": sample(*xs[i]) for i, sample in enumerate(self.samples)}


@dataclasses.dataclass
class Checker:
    target: str
    folder: Path
    decompose: bool
    # For each operator, what became of its samples: passed, random, refused, unexportable, wrong or crashed.
    verdicts: dict = dataclasses.field(default_factory=lambda: collections.defaultdict(set))

    def note(self, sample, verdict, detail=""):
        first = verdict not in self.verdicts[sample.op.full_name]
        self.verdicts[sample.op.full_name].add(verdict)
        if verdict in ("wrong", "crashed") or (verdict == "refused" and first):
            print(
                f"{verdict}: {sample.op.full_name}{' decomposed' * self.decompose}: {detail} {sample.summary}",
                flush=True,
            )

    def check(self, samples):
        while samples:
            samples = self.attempt(samples)

    def narrow_down(self, samples, verdict, detail):
        if len(samples) == 1:
            self.note(samples[0], verdict, " ".join(detail.split())[-300:])
            return []
        self.check(samples[: len(samples) // 2])
        return samples[len(samples) // 2 :]

    def without_refused(self, samples, message):
        named = {int(i): line.strip() for line in message.splitlines() for i in re.findall(r"samples\.(\d+)", line)}
        if not named:
            return self.narrow_down(samples, "crashed" if "internal error" in message else "refused", message)
        for position, reason in named.items():
            self.note(samples[position], "refused", reason)
        # The message names only a few layers for each reason, and finding the rest would take an export for each few.
        more = {samples[position].op.full_name for position, reason in named.items() if reason.endswith(" more)")}
        return [
            sample
            for position, sample in enumerate(samples)
            if position not in named and sample.op.full_name not in more
        ]

    def export(self, samples):
        program = torch.export.export(Pack(samples), ([[x.clone() for x in sample.inputs] for sample in samples],))
        program = program.run_decompositions() if self.decompose else program
        program.example_inputs = None
        torch.export.save(program, self.folder / "pack.pt2")
        return program

    def exportable(self, samples):
        """Those that PyTorch can export, given that it cannot export them all together."""
        if len(samples) == 1:
            self.note(samples[0], "unexportable")
            return []
        kept = []
        for half in samples[: len(samples) // 2], samples[len(samples) // 2 :]:
            try:
                self.export(half)
                kept += half
            except Exception:
                kept += self.exportable(half)
        return kept

    def ingot(self, *arguments):
        return subprocess.run([TOOL, *arguments], cwd=self.folder, capture_output=True, text=True, timeout=900)

    def attempt(self, samples):
        """Settles at least one sample, and returns those that are left."""
        try:
            program = self.export(samples)
        except Exception as error:
            kept = self.exportable(samples)
            return kept if len(kept) < len(samples) else self.narrow_down(samples, "unexportable", str(error))
        done = self.ingot("compile", "pack.pt2", "-o", "pack", "--target", self.target)
        if done.returncode == 1:
            return self.without_refused(samples, done.stderr)
        inputs = [x for sample in samples for x in sample.inputs]
        save_file(dict(zip(program.graph_signature.user_inputs, inputs, strict=True)), self.folder / "in")
        if done.returncode == 0:
            done = self.ingot("run", "pack", "--inputs", "in", "--outputs", "out")
        if done.returncode != 0:
            return self.narrow_down(samples, "crashed", done.stderr)
        results = load_file(self.folder / "out")
        for i, sample in enumerate(samples):
            own = [results[f"s{i}.{k}"] for k in range(len(sample.expected))]
            if difference := sample.difference(own):
                self.note(sample, "random" if is_random_like(sample, own) else "wrong", difference)
            else:
                self.note(sample, "passed")
        return []


def draw_samples(op, dtype, count, seed):
    """Samples that PyTorch itself can run, on dense real tensors."""
    torch.manual_seed(seed)
    given = list(islice(op.sample_inputs("cpu", dtype), 200)) if op.supports_dtype(dtype, "cpu") else []
    for one in random.Random(f"{seed}{dtype}").sample(given, min(count, len(given))):
        try:
            sample = Sample(op, one)
        except Exception:
            continue
        if sample.is_plain():
            yield sample


def traces_without_data(sample):
    try:
        with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True) as mode:
            sample(*map(mode.from_tensor, sample.inputs))
    except Exception:
        return False
    return True


def check_operators(patterns, dtypes, count, decompose, target="host", seed=0):
    """Returns each operator's verdicts."""
    chosen = [op for op in operator_database() if any(fnmatch.fnmatch(op.full_name, p) for p in patterns)]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        checker = Checker(target, Path(folder), decompose)
        pending = []
        for op in sorted(chosen, key=lambda op: op.full_name):
            samples = [sample for dtype in dtypes for sample in draw_samples(op, dtype, count, seed)]
            packable = list(filter(traces_without_data, samples))
            # One that may not export goes alone, since finding it in a pack takes many exports.
            checker.check([sample for sample in samples if sample not in packable][:1])
            pending += packable
            if len(pending) >= SAMPLES_PER_MODEL:
                checker.check(pending)
                print(f"{len(checker.verdicts)} operators checked, up to {op.full_name}", file=sys.stderr, flush=True)
                pending = []
        checker.check(pending)
    return checker.verdicts


def overall(verdicts):
    if "passed" in verdicts and "refused" in verdicts and not {"wrong", "crashed"} & set(verdicts):
        return "partly refused"
    worst_first = ("crashed", "wrong", "refused", "random", "passed", "unexportable")
    return next(verdict for verdict in worst_first if verdict in verdicts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="operator names, such as 'nn.functional.*'")
    parser.add_argument("--samples", type=int, default=4, help="for each operator and type")
    parser.add_argument("--dtypes", default="float32")
    parser.add_argument("--forms", default="exported,decomposed")
    parser.add_argument("--target", default="host")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable()
    dtypes = [getattr(torch, name) for name in options.dtypes.split(",")]
    failed = False
    for form in options.forms.split(","):
        results = check_operators(
            options.patterns, dtypes, options.samples, form == "decomposed", options.target, options.seed
        )
        counts = collections.Counter(map(overall, results.values()))
        print(f"{form}: " + ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()), flush=True)
        failed |= bool(counts["wrong"] or counts["crashed"])
    sys.exit(failed)


if __name__ == "__main__":
    main()
