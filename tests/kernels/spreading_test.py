"""Small products keep their blocks apart in two ways, by turns, so that each can start beside the one before."""

import itertools
import os
import re

import torch
from harness import ROOT, export, ingot, output_of
from torch import nn

# Of an H100's multiprocessor. The driver keeps 1 KB of shared memory for each block.
SHARED_BYTES, SCHEDULERS, REGISTERS_OF_A_LANE = 228 * 1024, 4, 512


def fit_together(*blocks):
    schedulers = [0] * SCHEDULERS
    for _, warps, registers in sorted(blocks, key=lambda block: -block[2]):
        for _ in range(warps):
            schedulers[schedulers.index(min(schedulers))] += -(-registers // 8) * 8
    return max(schedulers) <= REGISTERS_OF_A_LANE and sum(shared + 1024 for shared, *_ in blocks) <= SHARED_BYTES


def test_a_block_leaves_room_for_its_neighbours_and_none_for_its_twin(tmp_path):
    widths = [768, 3072, 768, 2304, 384, 768]
    layers = [nn.Sequential(nn.Linear(*pair), nn.ReLU()) for pair in itertools.pairwise(widths)]
    export(tmp_path / "m.pt2", nn.Sequential(*layers).half(), [torch.zeros(128, 768).half()])
    log, real = tmp_path / "log", output_of(ROOT / "tools/find-nvcc").strip()
    nvcc = tmp_path / "nvcc"
    nvcc.write_text(f'#!/bin/sh\n[ "$1" = --version ] && exec "$REAL" "$@"\n"$REAL" -Xptxas=-v "$@" 2>"{log}.$$"\n')
    nvcc.chmod(0o755)
    flags = ["--target", "cuda:sm_90a", "--no-build", "--nvcc", nvcc]
    ingot("compile", tmp_path / "m.pt2", "-o", tmp_path / "out", *flags, env=os.environ | {"REAL": real})
    reports = "".join(file.read_text() for file in tmp_path.glob("log.*"))
    registers = dict(re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", reports, re.DOTALL))
    source = (tmp_path / "out/m.cpp").read_text()
    blocks = []
    for name, shared in re.findall(r"run\.launch\((\w+), .*shared_bytes=\*/(\d+)", source):
        threads = re.search(rf'{{"{name}",[^{{]*{{(\d+)', source)[1]
        blocks.append((int(shared), int(threads) // 32, int(registers[name])))
    assert len(blocks) == len(layers)
    assert not any(fit_together(block, block) for block in blocks)
    assert all(fit_together(*pair) for pair in itertools.pairwise(blocks))
