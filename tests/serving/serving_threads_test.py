"""Many threads, two models and weight swaps in one process: under ThreadSanitizer on the host, and on a GPU."""

import os
import platform

import torch
from harness import ROOT, Bundle, ingot, output_of
from safetensors.torch import save_file
from torch import nn

BATCH = ({0: torch.export.Dim("batch", max=64)},)
CXX = [os.environ.get("CXX", "g++"), "-std=c++17", "-pthread"]


def network(width):
    return nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))


def test_threads_and_swaps(tmp_path, target):
    on_host = target == "host"
    width, flags = (8, ["--no-build"]) if on_host else (256, ["--dtype", "f16"])
    options = {"target": target, "dynamic_shapes": BATCH}
    served = Bundle(tmp_path, network(width), [torch.randn(4, width)], *flags, name="served", **options)
    other = Bundle(tmp_path, nn.PReLU(), [torch.randn(4, 5)], name="other", **options)
    save_file(network(width).state_dict(), tmp_path / "checkpoint")
    ingot("pack", served.path, tmp_path / "checkpoint", "-o", tmp_path / "b.safetensors")

    compiler = [*CXX, "-fsanitize=thread"] if on_host else CXX
    if on_host:
        output_of(*compiler, "-shared", "-fPIC", "served.cpp", "-o", "libserved.so", cwd=served.path)
    program = tmp_path / "threads"
    output_of(
        *compiler, "-I", served.path / "include", ROOT / "tests/serving/serving_threads.cpp", "-o", program, "-ldl"
    )
    # Older ThreadSanitizers cannot start with the address randomisation of newer kernels.
    launcher = ["setarch", platform.machine(), "-R"] if on_host else []
    environment = os.environ | {"TSAN_OPTIONS": "halt_on_error=1"}
    assert (
        output_of(*launcher, program, served.path, tmp_path / "b.safetensors", other.path, env=environment)
        == "passed\n"
    )
