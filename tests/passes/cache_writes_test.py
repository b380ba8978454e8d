"""Writes to a key and value cache, and the rotation before them, run in the epilogue of their product."""

import copy

import pytest
import torch
from harness import Bundle, assert_close, export, ingot
from rotary_test import halves, neighbours
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

TARGETS = ["host", "host:mma", pytest.param("cuda:sm_90a", marks=pytest.mark.gpu)]
ROOM = 48
LENGTH = torch.export.Dim("length", max=ROOM)
SIZES = {"dynamic_shapes": ({1: LENGTH}, {0: LENGTH})}


class Cached(nn.Module):
    def __init__(self, rotate=halves, batch=1, first_keys=torch.zeros, shows=None):
        super().__init__()
        self.rotate, self.shows = rotate, shows
        self.products = nn.ModuleList(nn.Linear(256, width) for width in (128, 64, 64))
        self.register_buffer("keys", first_keys(batch, 2, ROOM, 32))
        self.register_buffer("values", torch.zeros(batch, 2, ROOM, 32))

    def forward(self, x, positions):
        q, k, v = (product(x).unflatten(2, (-1, 32)).transpose(1, 2) for product in self.products)
        angles = positions[:, None] * 0.7 ** torch.arange(16)
        q, k = self.rotate(q, angles), self.rotate(k, angles)
        shown = self.values.sum(2) if self.shows == "old values" else None
        self.keys.index_copy_(2, positions, k)
        self.values.index_copy_(2, positions, v)
        visible = torch.arange(ROOM) <= positions[:, None]
        result = functional.scaled_dot_product_attention(q, self.keys, self.values, visible, enable_gqa=True)
        shown = self.keys.sum(2) if self.shows == "keys" else shown
        return result if shown is None else torch.cat([result.flatten(), shown.flatten()])


def step(batch, first, length):
    return torch.randn(batch, length, 256).half(), torch.arange(first, first + length)


def run_in_turn(folder, bundle, steps, *flags):
    for turn, (x, positions) in enumerate(steps):
        save_file({"x": x, "positions": positions}, folder / f"in{turn}")
        flags += ("--inputs", folder / f"in{turn}", "--outputs", folder / f"out{turn}")
    ingot("run", bundle, *flags)
    return [load_file(folder / f"out{turn}")["output_0"] for turn in range(len(steps))]


CASES = {
    "halves": (lambda: Cached(), True),
    "neighbours in a batch": (lambda: Cached(neighbours, batch=3), True),
    "no rotation": (lambda: Cached(lambda x, _: x), True),
    "keys that start full": (lambda: Cached(first_keys=torch.randn), None),
    "keys that are shown": (lambda: Cached(shows="keys"), None),
    "old values that are shown": (lambda: Cached(shows="old values"), None),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CASES)
def test_steps_agree_with_pytorch(tmp_path, target, name):
    make, is_folded = CASES[name]
    model = make().half()
    batch, exact = len(model.keys), copy.deepcopy(model).float()
    bundle = Bundle(tmp_path, model, step(batch, 0, 5), target=target, **SIZES)
    steps = [step(batch, 3, 21), step(batch, 24, 1), step(batch, 25, 2), step(batch, 22, 1)]
    with torch.no_grad():
        for got, (x, positions) in zip(run_in_turn(tmp_path, bundle.path, steps), steps, strict=True):
            assert_close(got, exact(x.float(), positions), 4e-3)
    if is_folded:
        plan = ingot("inspect", bundle.model_file, "--target", "cuda:sm_90a", "--plan").stdout
        writers = [line.split()[1] for line in plan.splitlines() if line.startswith("launch") and "update @" in line]
        assert writers and all("gemm" in kernel for kernel in writers)


@pytest.mark.parametrize("target", TARGETS)
def test_a_position_past_the_cache_is_reported(tmp_path, target):
    bundle = Bundle(tmp_path, Cached().half(), step(1, 0, 5), target=target, **SIZES)
    assert "out of range" in bundle.error(*step(1, ROOM, 1))


def test_entries_agree_on_the_order_of_a_cache_that_they_share(tmp_path):
    model = Cached().half()
    exact = copy.deepcopy(model).float()
    export(tmp_path / "plain.pt2", model, step(1, 0, 5))
    model.shows = "keys"
    export(tmp_path / "showing.pt2", model, step(1, 0, 5))
    entries = [f"{name}={tmp_path / name}.pt2" for name in ("plain", "showing")]
    ingot("compile", *entries, "-o", tmp_path / "both", "--name", "both", "--target", "host")
    steps = [step(1, 0, 5), step(1, 5, 5)]
    got = run_in_turn(tmp_path, tmp_path / "both", steps, "--entry", "plain", "--entry", "showing")
    with torch.no_grad():
        exact(steps[0][0].float(), steps[0][1])
        exact.shows = "keys"
        assert_close(got[1], exact(steps[1][0].float(), steps[1][1]), 4e-3)
