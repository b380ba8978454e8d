"""Drives the command-line tool as a user would. INGOT names the tool, for a machine with no Bazel."""

import functools
import json
import os
import subprocess
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]
TOOL = os.environ.get("INGOT", str(ROOT / "ingot"))
# How far one element's rounding error may stray above the tolerance of the whole.
OUTLIER = 4


@functools.cache
def has_hopper():
    return torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)


def ingot(*arguments, status=0, **options):
    done = subprocess.run([TOOL, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@functools.cache
def pinned(environment):
    """The prefix of one of the toolchain's environments, which is installed on first use."""
    return Path(output_of(ROOT / "tools/environment", environment).strip())


def installed(name):
    """The folder of a pinned list of Python packages, which are installed on first use."""
    return Path(output_of(ROOT / "tools/packages", name).strip())


class Function(torch.nn.Module):
    """A function as a module, whose inputs are named xs_0, xs_1 and so on."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *xs):
        return self.function(*xs)


def export(path, model, arguments, dynamic_shapes=None, decompose=False):
    """Saves the model, and returns its inputs' names."""
    if not isinstance(model, torch.nn.Module):
        model, dynamic_shapes = Function(model), dynamic_shapes and (tuple(dynamic_shapes),)
    program = torch.export.export(model.eval(), tuple(arguments), dynamic_shapes=dynamic_shapes)
    program = program.run_decompositions() if decompose else program
    torch.export.save(program, path)
    return [name for name in program.graph_signature.user_inputs if isinstance(name, str)]


def candidates(model_file, target):
    """Each tuned problem's configurations, with the cost model's choice first."""
    lines = ingot("inspect", model_file, "--candidates", "--target", target).stdout.splitlines()
    return {problem: names.split() for problem, names in (line.split(": ") for line in lines)}


def tuning_flags(folder, chosen):
    """Writes a tuning file that gives each problem its configuration."""
    lines = [f"{problem}: {name}\n" for problem, name in chosen.items()]
    (folder / "tuning").write_text("".join(["ingot tuning 1\n", *lines]))
    return ["--tuning", folder / "tuning"]


class Bundle:
    """A model exported into `folder` and compiled there. Calling it gives the outputs by name."""

    def __init__(self, folder, model, arguments, *flags, target="host", name="model", **export_options):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.model_file = self.folder / f"{name}.pt2"
        self.path = self.folder / name
        self.input_names = export(self.model_file, model, arguments, **export_options)
        ingot("compile", self.model_file, "-o", self.path, "--target", target, *flags)

    def run(self, *tensors, **options):
        named = zip(self.input_names, tensors, strict=True)
        save_file({name: torch.as_tensor(x).contiguous().clone() for name, x in named}, self.folder / "in")
        return ingot("run", self.path, "--inputs", self.folder / "in", "--outputs", self.folder / "out", **options)

    def __call__(self, *tensors):
        self.run(*tensors)
        return {name: tensor.clone() for name, tensor in load_file(self.folder / "out").items()}

    def error(self, *tensors):
        return self.run(*tensors, status=1).stderr

    def manifest(self):
        return json.loads((self.path / "bundle.json").read_text())

    def inspect(self):
        return ingot("inspect", self.path).stdout


def relative_error(got, expected):
    assert got.shape == expected.shape
    return ((got.double() - expected.double()).norm() / expected.double().norm()).item()


def assert_close(got, expected, tolerance, what="the result"):
    """Bounds the relative error of the whole, and of each element, since a norm hides a few wrong ones.

    An element that cancels to near zero keeps the error of its terms, so its scale includes the typical magnitude.
    """
    assert got.shape == expected.shape, what
    got, expected = got.detach().double(), expected.detach().double()
    scale = expected.abs() + expected.square().mean().sqrt()
    wrong = ~((got - expected).abs() <= OUTLIER * tolerance * scale)
    if wrong.any():
        first = tuple(wrong.nonzero()[0].tolist())
        raise AssertionError(f"{what} has {wrong.sum()} wrong elements: at {first}, {got[first]} for {expected[first]}")
    assert (got - expected).norm() <= tolerance * expected.norm(), f"{what}: error {relative_error(got, expected):.2g}"
