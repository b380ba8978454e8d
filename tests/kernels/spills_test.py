"""Kernels keep their values in registers. INGOT_ALL_CANDIDATES=1 checks all that `tune` may pick."""

import functools
import os
import re
import subprocess

import pytest
import torch
from harness import TOOL, candidates, export, ingot, tuning_flags
from row_cases import layer_norm_backward
from stand_in import StandIn
from torch.nn import functional

HOPPER = "cuda:sm_90a"
FLAGS = ["--target", HOPPER]


def convolve(x, w):
    return functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1).relu().permute(0, 2, 3, 1)


def attention(size, queries, keys, causal):
    function = functools.partial(functional.scaled_dot_product_attention, is_causal=causal)
    return function, [(2, 8, queries, size), (2, 8, keys, size), (2, 8, keys, size)]


def layer_norm(rows, width):
    return lambda x, w, b: functional.layer_norm(x, [width], w, b), [(rows, width), (width,), (width,)]


def layer_norm_gradients(rows, width):
    def function(gradient, x, mean, scale, weight):
        return layer_norm_backward(gradient, x, mean.float(), scale.float(), weight)

    return function, [(rows, width), (rows, width), (rows, 1), (rows, 1), (width,)]


CASES = {
    "few rows": (functional.linear, [(128, 3072), (768, 3072)]),
    "split in two": (functional.linear, [(128, 768), (768, 768)]),
    "epilogue": (
        lambda x, w, b, r: functional.gelu(functional.linear(x, w, b)) + r,
        [(4096, 768), (3072, 768), (3072,), (4096, 3072)],
    ),
    "unaligned": (
        lambda x, w, b, r: functional.gelu(functional.linear(x, w, b)) + r,
        [(4096, 768), (30523, 768), (30523,), (4096, 30523)],
    ),
    "deep": (functional.linear, [(768, 32768), (768, 32768)]),
    "three warpgroups": (
        lambda x, w, b, r: functional.linear(x, w, b) + r,
        [(1100, 4096), (4096, 4096), (4096,), (1100, 4096)],
    ),
    "conv": (convolve, [(32, 28, 28, 128), (128, 3, 3, 128)]),
    "attention 64": attention(64, 1024, 1024, False),
    "attention 128": attention(128, 1024, 1024, True),
    "attention 256": attention(256, 1024, 1024, True),
    "thin attention 64": attention(64, 197, 256, True),
    "thin attention 128": attention(128, 100, 128, False),
    "thin attention 256": attention(256, 64, 64, False),
    "decode": attention(128, 1, 1024, False),
    "rows odd": layer_norm(600, 50257),
    "rows wide": layer_norm(300, 131072),
    "rows gradients ragged": layer_norm_gradients(40000, 384),
    "rows gradients wide": layer_norm_gradients(500, 32768),
    "rows gradients odd": layer_norm_gradients(600, 50257),
    "rows gradients widest": layer_norm_gradients(300, 262144),
}


@pytest.fixture
def strict(tmp_path):
    """An environment in which local memory fails the compile. The cache does not see these flags, so it has its own."""
    flags = "-Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error"
    return os.environ | {"NVCC_APPEND_FLAGS": flags, "INGOT_CACHE_DIR": tmp_path / "cache"}


@pytest.mark.parametrize("case", CASES)
def test_no_configuration_spills(tmp_path, strict, case):
    function, shapes = CASES[case]
    model = tmp_path / "model.pt2"
    export(model, function, [torch.empty(shape, dtype=torch.bfloat16) for shape in shapes])
    # Decoding has one configuration, which is not tuned.
    choices = [{problem: name} for problem, names in candidates(model, HOPPER).items() for name in names] or [{}]
    spilling = []
    for choice in choices[: None if os.environ.get("INGOT_ALL_CANDIDATES") else 1]:
        tuning = tuning_flags(tmp_path, choice)
        command = [TOOL, "compile", model, "-o", tmp_path / "out", *tuning, "--no-build", *FLAGS]
        done = subprocess.run(command, env=strict, capture_output=True, text=True)
        if done.returncode != 0:
            spilling.append((choice, re.findall(r"\d+ bytes spill stores", done.stderr) or done.stderr))
    assert spilling == []
    assert list(tmp_path.glob(f"out/kernels/{'rows' if case.startswith('rows') else 'wgmma'}_*.cubin"))


def test_a_spill_would_be_noticed(tmp_path, strict):
    export(tmp_path / "model.pt2", torch.matmul, [torch.empty(128, 128), torch.empty(128, 128)])
    strict["NVCC_APPEND_FLAGS"] += " -Xptxas=--override-directive-values,--maxrregcount=24"
    error = ingot("compile", tmp_path / "model.pt2", "-o", tmp_path / "out", "--no-build", *FLAGS, env=strict, status=1)
    assert "bytes spill stores" in error.stderr


def test_tune_drops_a_configuration_that_spills(tmp_path):
    def function(gradient, y):
        return torch._softmax_backward_data(gradient, y, -1, y.dtype)

    export(tmp_path / "model.pt2", function, [torch.zeros(8, 50257, dtype=torch.bfloat16) for _ in range(2)])
    driver = StandIn(tmp_path).environment
    report = ingot("tune", tmp_path / "model.pt2", "-o", tmp_path / "tuning.txt", *FLAGS, env=driver).stdout
    assert re.findall("dropped (.*)", report) == ["1024x32_passes: it spills registers"]
