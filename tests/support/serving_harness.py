"""What the tests of the Python package, the servers and the packages share."""

import contextlib
import copy
import fcntl
import functools
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from harness import ROOT, TOOL, output_of, pinned

# The tests import the package from a copy, which finds the tool through this.
os.environ.setdefault("INGOT", TOOL)


@functools.cache
def _package_folder():
    folder = tempfile.TemporaryDirectory()
    native = os.environ.get("INGOT_PYTHON_NATIVE")  # For a machine with no Bazel.
    if native is None:
        output_of(ROOT / "tools/bazel", "build", "//runtime/python:_native.abi3.so", cwd=ROOT)
        native = ROOT / ".build/bazel-bin/runtime/python/_native.abi3.so"
    shutil.copytree(ROOT / "runtime/python/ingot", Path(folder.name) / "ingot")
    shutil.copy(native, Path(folder.name) / "ingot/_native.abi3.so")
    return folder


def python_package():
    """A folder from which `ingot` can be imported."""
    return _package_folder().name


@functools.cache
def serving_environment():
    """A virtual environment with Triton Inference Server, its client and Ray Serve, made on first use."""
    pins = ROOT / "third_party/environments/serving.pip.txt"
    home = pinned("test").parent
    prefix = home / f"serving-{hashlib.sha256(pins.read_bytes()).hexdigest()[:12]}"
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            output_of(sys.executable, "-m", "venv", "--clear", "--without-pip", prefix)
            pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
            output_of(*pip, "install", "--no-deps", "--no-compile", "-r", pins)
            (prefix / ".complete").touch()
    return prefix


class Memory(torch.nn.Module):
    """Two entries with one weight and one state. The second's result has a size that depends on data."""

    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Linear(64, 64).requires_grad_(False)
        self.total = torch.nn.Buffer(torch.zeros(64))

    def write(self, x):
        return {"sum": self.total.add_(self.mix(x)).sum()}

    def recall(self, least):
        mixed = self.mix(self.total)
        return {"large": mixed[mixed > least]}

    def programs(self):
        programs = {}
        for name, example in [("write", torch.ones(64)), ("recall", torch.tensor(0.0))]:
            own = copy.deepcopy(self)
            own.forward = getattr(own, name)
            programs[name] = torch.export.export(own, (example,))
        return programs


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(command, log, **options):
    """A server in a process group of its own, which ends with the block."""
    with open(log, "w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, start_new_session=True, **options)
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(20)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
