"""Writes, compiles and runs plans, and installs the Python packages that some kernels need."""

import functools
import importlib.util
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch
from harness import ROOT, ingot, installed
from safetensors.torch import load_file, save_file

EXAMPLES = ROOT / "examples" / "kernels"
KERNELS = ROOT / "tests/user_kernels/sources/kernels.cu"
HOPPER = "cuda:sm_90a"


@functools.cache
def triton_environment():
    """The environment in which the tool finds Triton and Liger."""
    own = [] if all(map(importlib.util.find_spec, ["triton", "liger_kernel"])) else [str(installed("triton"))]
    path = os.pathsep.join(filter(None, [*own, os.environ.get("PYTHONPATH")]))
    return {**os.environ, "INGOT_PYTHON": sys.executable, "PYTHONPATH": path}


def dumped_example(name, folder):
    """Copies a CuTe DSL example, and makes its cubin unless the example has one already."""
    copy = shutil.copytree(EXAMPLES / name, folder / name)
    if not list(copy.glob("*.cubin")):
        if not any(map(shutil.which, ("micromamba", "mamba", "conda"))):
            pytest.skip(
                f"CuTe DSL cannot be installed here; bring the cubin that examples/kernels/{name}/dump.py makes"
            )
        packages = installed("cute_dsl")
        paths = [packages, packages / "nvidia_cutlass_dsl" / "dsl_packages", triton_environment()["PYTHONPATH"]]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}
        subprocess.run([sys.executable, "-W", "ignore", copy / "dump.py"], check=True, env=environment)
    return copy / "plan.toml"


def nvcc(*arguments):
    program = subprocess.check_output([ROOT / "tools/find-nvcc"], text=True).strip()
    subprocess.run([program, *arguments], check=True)


def unwrapped(source_file):
    """A generated file's text on one line, without the names of its values."""
    return re.sub(r"/\*\w+=\*/", "", " ".join(source_file.read_text().split()))


def write_plan(folder, text, name="plan"):
    """In the text, KERNELS stands for the path of the tests' CUDA source."""
    path = folder / f"{name}.toml"
    path.write_text(text.replace("KERNELS", str(KERNELS)))
    return path


def refusal(folder, text, target="host", **options):
    return ingot("inspect", write_plan(folder, text), "--target", target, status=1, **options).stderr


def line_of(text, part):
    return next(number for number, line in enumerate(text.splitlines(), 1) if part in line)


class Library:
    """A plan compiled into `folder`. Calling it with the inputs by name gives the outputs by name."""

    def __init__(self, folder, plan, target="host", *flags):
        self.folder = folder
        self.path = folder / "library"
        plan = write_plan(folder, plan) if isinstance(plan, str) else plan
        ingot("compile", plan, "-o", self.path, "--target", target, *flags)

    def run(self, inputs, status=0):
        save_file({name: torch.as_tensor(x).clone() for name, x in inputs.items()}, self.folder / "in")
        return ingot("run", self.path, "--inputs", self.folder / "in", "--outputs", self.folder / "out", status=status)

    def __call__(self, **inputs):
        self.run(inputs)
        return {name: tensor.clone() for name, tensor in load_file(self.folder / "out").items()}

    def error(self, **inputs):
        return self.run(inputs, status=1).stderr
