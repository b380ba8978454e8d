"""Several entries in one library, forked state, seeds and counted outputs, from Python."""

import sys

import pytest
import torch
from harness import assert_close
from serving_harness import Memory, python_package

sys.path.insert(0, python_package())
import ingot


def device_of(target):
    return "cpu" if target == "host" else "cuda"


def test_entries_share_weights_and_state_and_a_runner_forks(tmp_path, target):
    memory = Memory()
    model = ingot.load(ingot.compile(memory.programs(), output=tmp_path / "memory", target=target))
    assert model.entries == ("write", "recall") and model.entry("recall").inputs[0].name == "least"
    assert (tmp_path / "memory/weights.safetensors").stat().st_size < 1.5 * memory.mix.weight.nbytes
    x, least = torch.randn(64), torch.tensor(0.1)
    given, limit = x.to(device_of(target)), least.to(device_of(target))
    first, fork, restored = model.runner(), model.runner(), model.runner()
    first(given)
    fork.copy_state(first)
    restored.restore_state(first.save_state())
    first.entry("write")(given)
    memory.write(x)
    once = memory.recall(least)["large"]
    memory.write(x)
    for runner, expected in [(fork, once), (restored, once), (first, memory.recall(least)["large"])]:
        assert_close(runner.entry("recall")(limit)["large"].cpu(), expected, 1e-5)
    room = torch.empty(64, device=given.device)
    assert fork.run([limit], [room], entry="recall") == (once.shape,)
    assert model.entry("recall")(limit * 99)["large"].shape == (0,)
    with pytest.raises(ingot.InvalidArgumentError, match="write, recall"):
        model.entry("forget")
    with pytest.raises(ingot.InvalidArgumentError, match="bytes"):
        fork.restore_state(b"short")


class Noisy(torch.nn.Module):
    def forward(self, x):
        return x + torch.randn_like(x)


def test_a_seed_repeats_its_draws_and_runners_differ(tmp_path, target):
    x = torch.zeros(32, device=device_of(target))
    model = ingot.load(ingot.compile(Noisy(), (x.cpu(),), output=tmp_path / "noisy", target=target))
    one, other = model.runner(), model.runner()
    assert not torch.equal(one(x), other(x))
    one.seed(7)
    model.seed(7)
    draws = [one(x), one(x)]
    assert not torch.equal(*draws) and torch.equal(model(x), draws[0]) and torch.equal(model(x), draws[1])


class Halving(torch.nn.Module):
    def forward(self, x):
        return torch.while_loop(lambda y: y.max() > 1, lambda y: (y / 2,), (x,))[0]


@pytest.mark.gpu
def test_a_loop_follows_its_data_across_buffers_and_inside_a_captured_graph(tmp_path):
    runner = ingot.load(ingot.compile(Halving(), (torch.ones(4),), output=tmp_path / "loop")).runner()
    inputs = [torch.full((4,), 0.75 * 2**turns, device="cuda") for turns in range(12)]
    assert all((y == 0.75).all() for y in [runner(x) for x in inputs * 2])
    x, y, graph = torch.ones(4, device="cuda"), torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        runner.run([x], [y])
    stream.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        runner.run([x], [y])
    for start, end in [(5.0, 0.625), (0.25, 0.25), (96.0, 0.75)]:
        x.fill_(start)
        graph.replay()
        assert (y == end).all()
