"""Seeded random graphs give the same results fused, unfused and in PyTorch. INGOT_GRAPH_SEEDS asks for more of them."""

import json
import os
import random

import pytest
import torch
import torch.nn.functional as F
from harness import Bundle
from torch.export import Dim

GRAPHS_PER_MODEL = 4
STEPS = 14


def axis(x, pick):
    return pick % x.dim()


def write_slice(x, y, pick):
    x = x.clone()
    x.transpose(0, axis(x, pick))[::2] *= 0.5
    return x


def spread(x, pick):
    return x.unsqueeze(axis(x, pick)).repeat_interleave(2, axis(x, pick)).flatten(0, 1)


# Each takes two tensors of one shape and a random number. All are continuous, so rounding cannot flip a choice.
OPERATIONS = [
    lambda x, y, pick: x + y,
    lambda x, y, pick: x * y.tanh(),
    lambda x, y, pick: torch.maximum(x, -y),
    lambda x, y, pick: torch.where(x > y, x - y, 0),
    lambda x, y, pick: F.gelu(x),
    lambda x, y, pick: x - y.mean(axis(x, pick), keepdim=True),
    lambda x, y, pick: x.amax(axis(x, pick), keepdim=True),
    lambda x, y, pick: x.sum(-1, keepdim=True).sin() * y,
    lambda x, y, pick: x.softmax(axis(x, pick)),
    lambda x, y, pick: x * (y.square().mean(-1, keepdim=True) + 1).rsqrt(),
    lambda x, y, pick: x.cumsum(axis(x, pick)).sin(),
    lambda x, y, pick: x.sort(axis(x, pick)).values,
    lambda x, y, pick: x.transpose(axis(x, pick), axis(x, pick // 3)),
    lambda x, y, pick: x.reshape(x.shape[::-1]),
    lambda x, y, pick: x.flip(axis(x, pick)) + y,
    lambda x, y, pick: x.roll(1, axis(x, pick)),
    lambda x, y, pick: x[..., ::2],
    lambda x, y, pick: F.pad(x, (pick % 3, 1), value=0.5),
    lambda x, y, pick: torch.cat([x, y], axis(x, pick)),
    lambda x, y, pick: (x @ y.mT).tanh(),
    lambda x, y, pick: x.index_select(-1, (torch.arange(4) * 3 + pick) % x.shape[-1]),
    lambda x, y, pick: spread(x, pick),
    write_slice,
]


class RandomGraph:
    """Steps name their operands by position, so that tracing with symbolic sizes takes the same path."""

    def __init__(self, seed):
        draw = random.Random(seed)
        self.sizes = [draw.choice([1, 2, 3, 4, 8, 12, 33]) for _ in range(2)]
        self.steps = []
        values = [self.example(5), self.example(5)]
        shapes = [[(5, *self.sizes), (7, *self.sizes)]] * 2
        others = [self.example(7), self.example(7)]
        while len(self.steps) < STEPS:
            first = draw.randrange(max(0, len(values) - 4), len(values))
            second = draw.choice([i for i, shape in enumerate(shapes) if shape == shapes[first]])
            step = operation, _, _, pick = draw.choice(OPERATIONS), first, second, draw.randrange(100)
            value, other = (operation(known[first], known[second], pick) for known in (values, others))
            if other.numel() < 20000:
                self.steps.append(step)
                values.append(value)
                others.append(other)
                shapes.append([tuple(value.shape), tuple(other.shape)])
        self.results = [-1, -2, *draw.sample(range(2, STEPS), 2)]

    def example(self, batch):
        return torch.randn(batch, *self.sizes)

    def __call__(self, *inputs):
        values = list(inputs)
        for operation, first, second, pick in self.steps:
            values.append(operation(values[first], values[second], pick))
        return [values[position] for position in self.results]


@pytest.mark.parametrize("seed", range(int(os.environ.get("INGOT_GRAPH_SEEDS", 2))))
def test_fused_equals_unfused(request, tmp_path, target, seed):
    if target == "host":
        request.getfixturevalue("undefined_behaviour_stops")
    graphs = [RandomGraph(seed * GRAPHS_PER_MODEL + i) for i in range(GRAPHS_PER_MODEL)]

    def model(*inputs):
        results = [result for i, graph in enumerate(graphs) for result in graph(*inputs[2 * i : 2 * i + 2])]
        return {f"result_{i}": result for i, result in enumerate(results)}

    examples = [graph.example(5) for graph in graphs for _ in range(2)]
    dynamic = seed % 2 == 1
    options = {"target": target, "dynamic_shapes": [{0: Dim.AUTO}] * 2 * len(graphs) if dynamic else None}
    fused = Bundle(tmp_path / "fused", model, examples, **options)
    unfused = Bundle(tmp_path / "unfused", model, examples, "--no-fusion", **options)
    # PyTorch may have fixed a graph's batch, though it was free to leave it dynamic.
    shapes = [entry["shape"] for entry in json.loads((fused.path / "bundle.json").read_text())["inputs"]]
    inputs = [torch.randn([size if isinstance(size, int) else 7 for size in shape]) for shape in shapes]
    got = fused(*inputs)
    torch.testing.assert_close(got, unfused(*inputs), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(got, model(*inputs), rtol=1e-4, atol=1e-4)
