"""A model's inputs, outputs, stored tensors and state, in each form that an export gives them."""

import pytest
import torch
from harness import Bundle, ingot
from safetensors.torch import load_file, save_file
from torch.export import Dim


def run_in_turn(path, *calls):
    """Runs one runner on each set of inputs."""
    arguments = []
    for i, inputs in enumerate(calls):
        save_file(inputs, path.parent / f"in{i}")
        arguments += ["--inputs", path.parent / f"in{i}", "--outputs", path.parent / f"out{i}"]
    ingot("run", path, *arguments)
    return [load_file(path.parent / f"out{i}") for i in range(len(calls))]


class Stateful(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(4096, 64))
        self.register_buffer("step", torch.tensor([1]), persistent=False)
        self.register_buffer("left", torch.ones(64))
        self.register_buffer("right", torch.full((64,), 2.0))

    def forward(self, x):
        self.cache.to(x.dtype).index_copy_(0, self.step, x)
        self.step.add_(1)
        old = self.left.clone()
        self.left.copy_(self.right)
        self.right[::2].add_(old[1::2])
        return self.cache[:5] * self.left + self.right


@pytest.mark.parametrize("form", ["plain", "strict", "decomposed"])
def test_state_carries_over_and_zeros_take_no_room(tmp_path, target, form):
    with torch.no_grad():
        program = torch.export.export(Stateful(), (torch.randn(1, 64),), strict=form == "strict")
    torch.export.save(program.run_decompositions() if form == "decomposed" else program, tmp_path / "model.pt2")
    ingot("compile", tmp_path / "model.pt2", "-o", tmp_path / "model", "--target", target)
    reference, calls = Stateful(), [{"x": torch.randn(1, 64)} for _ in range(3)]
    for inputs, outputs in zip(calls, run_in_turn(tmp_path / "model", *calls), strict=True):
        torch.testing.assert_close(outputs["output_0"], reference(**inputs))
    assert (tmp_path / "model" / "weights.safetensors").stat().st_size < 4096


def test_a_plain_attribute_that_is_written_is_state(tmp_path):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.count = torch.tensor(5.0)

        def forward(self, x):
            self.count.add_(x)
            return self.count * 1

    bundle = Bundle(tmp_path, Counter(), [torch.tensor(0.0)])
    assert [out["output_0"].item() for out in run_in_turn(bundle.path, *[{"x": torch.tensor(2.0)}] * 2)] == [7, 9]


def test_tied_and_strided_weights_under_wrappers(tmp_path):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = torch.nn.Embedding(512, 16)
            self.head = torch.nn.Linear(16, 512, bias=False)
            self.head.weight = self.embed.weight
            storage = torch.randn(16, 32)
            self.even = torch.nn.Parameter(storage[:, ::2])
            self.odd = torch.nn.Parameter(storage[:, 1::2].t())

        def forward(self, ids):
            with torch.no_grad():
                x = self.embed(ids) @ self.even
            with torch.autocast("cpu", torch.bfloat16):
                narrow = x @ self.odd
            return self.head(x), narrow

    model, ids = Model(), torch.tensor([3, 511])
    bundle = Bundle(tmp_path, model, [ids])
    torch.testing.assert_close(list(bundle(ids).values()), list(model(ids)), rtol=1e-2, atol=1e-2)
    assert (bundle.path / "weights.safetensors").stat().st_size < 1.5 * 512 * 16 * 4
    assert "out of range in embed" in bundle.error(torch.tensor([3, 512]))


def test_integer_inputs_derived_sizes_and_guards(tmp_path):
    def function(x, y, count):
        return (x * 2 if x.shape[0] % 2 == 0 else x) + y[1::2], torch.arange(count) * count

    shapes = [{0: Dim.DYNAMIC}, {0: Dim.DYNAMIC}, Dim.DYNAMIC]
    bundle = Bundle(tmp_path, function, [torch.randn(4), torch.randn(8), 3], dynamic_shapes=shapes)
    inputs = torch.randn(6), torch.randn(12), 5
    torch.testing.assert_close(tuple(bundle(*inputs).values()), function(*inputs))
    assert "the export assumes" in bundle.error(torch.randn(3), torch.randn(6), 5)


@pytest.mark.gpu
def test_tensor_of_more_than_2_to_the_31_elements(tmp_path):
    def function(rows, columns, places):
        # The scatter keeps the whole tensor in memory.
        large = (rows[:, None] + columns).index_put((places, places), rows[:3])
        return large[-1], large.sum(), large.amax(1), large.flatten().argmax()

    size = 46400
    rows, columns = (torch.randint(40, (size,), dtype=torch.uint8) for _ in range(2))
    rows[2] = 100
    inputs = rows, columns, torch.tensor([0, 5, size - 1])
    inputs[0][-2] = 200
    bundle = Bundle(tmp_path, function, inputs, target="cuda:sm_90a")
    assert size * size > 2**31
    expected = [x.cpu() for x in function(*(x.cuda() for x in inputs))]
    assert expected[3] > 2**31
    torch.testing.assert_close(list(bundle(*inputs).values()), expected)
