"""Sorts, scans, column reductions, transposes, scatters and concatenations against PyTorch in float64."""

import math

import pytest
import torch
from family_cases import PORTABLE, ties
from harness import Bundle, assert_close, export, ingot
from torch import nn
from torch.nn import functional

ANY = torch.export.Dim.DYNAMIC


def check(bundle, function, inputs, tolerance=3e-5):
    got = bundle(*inputs)
    for position, wanted in enumerate(function(*(x.double() if x.dtype == torch.float32 else x for x in inputs))):
        name = f"output_{position}"
        if wanted.is_floating_point():
            assert_close(got[name], wanted, tolerance, name)
        else:
            assert torch.equal(got[name], wanted), name


def launches(bundle):
    return bundle.manifest()["plans"][0]["launches"]


@pytest.mark.parametrize("name", PORTABLE)
def test_family(tmp_path, target, name):
    function, inputs = PORTABLE[name]()
    check(Bundle(tmp_path, function, inputs, target=target), function, inputs)


@pytest.mark.parametrize("name", PORTABLE)
def test_family_with_wavefronts_of_64(tmp_path, name):
    function, inputs = PORTABLE[name]()
    check(Bundle(tmp_path, function, inputs, target="host:mfma"), function, inputs)


def test_sizes_far_from_the_example(tmp_path, target):
    def function(x):
        return x.argsort(stable=True), x.cumsum(1), x.var(0), x.T + 1, torch.cat([x, x * 2], 1), x.topk(3).values

    bundle = Bundle(tmp_path, function, [torch.rand(20, 40000)], target=target, dynamic_shapes=({0: ANY, 1: ANY},))
    for shape in ((2, 3), (70, 200), (3, 4099), (2, 50001)):
        check(bundle, function, [torch.rand(shape)])


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", [torch.float16, torch.int32])
def test_topk_takes_the_first_of_equal_elements_and_sorts_little(tmp_path, target, dtype, largest):
    x = ties(4, 50003, dtype=dtype)
    x[1] = x[1, 0]
    if dtype.is_floating_point:
        x[2], x[3] = math.nan, -math.inf
        x[2, -7:-2] = math.inf
    bundle = Bundle(tmp_path, lambda x: x.topk(20, largest=largest).indices, [x], target=target)
    assert torch.equal(bundle(x)["output_0"], x.sort(stable=True, descending=largest).indices[:, :20])
    assert "sort_moves" not in bundle.inspect()


def test_the_variance_of_a_few_huge_rows_does_not_cancel(tmp_path, target):
    def function(x):
        return [x.var(1), functional.group_norm(x.view(1, 2, -1), 2)]

    x = torch.randn(2, 300_000) + 100
    check(Bundle(tmp_path, function, [x], target=target), function, [x])


def test_many_embedding_bags_are_one_launch(tmp_path, target):
    def function(ids, *tables):
        return [torch.stack([functional.embedding_bag(ids[:, i], table) for i, table in enumerate(tables)], 1)]

    inputs = [torch.randint(30, (21, 12, 5)), *(torch.randn(30, 16) for _ in range(12))]
    bundle = Bundle(tmp_path, function, inputs, target=target)
    check(bundle, function, inputs)
    assert len(launches(bundle)) == 1


def test_bags_that_are_read_transposed_are_still_one_launch(tmp_path, target):
    def function(ids, *tables):
        bags = torch.stack([functional.embedding_bag(ids[:, i], table) for i, table in enumerate(tables)], 1)
        return [bags @ bags.mT]

    inputs = [torch.randint(30, (21, 12, 8)), *(torch.randn(30, 128) for _ in range(12))]
    bundle = Bundle(tmp_path, function, inputs, target=target)
    check(bundle, function, inputs)
    assert len(launches(bundle)) == 2


class Growing(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(32 + 16 * i, 16, 3, padding=1) for i in range(4))
        self.first, self.last = nn.Conv2d(32, 32, 1), nn.Conv2d(96, 8, 1)

    def forward(self, x):
        parts = [self.first(x.permute(0, 3, 1, 2))]
        for layer in self.layers:
            parts.append(layer(torch.cat(parts, 1)).relu())
        return self.last(torch.cat(parts, 1)).permute(0, 2, 3, 1)


def test_convolutions_write_into_their_slices_of_a_concatenation(tmp_path):
    model, x = Growing().half(), torch.randn(2, 9, 11, 32).half()
    bundle = Bundle(tmp_path, model, [x], target="host:mma")
    assert_close(bundle(x)["output_0"], model.float()(x.float()), 3e-3)
    assert len(launches(bundle)) == 6


class Shifting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("past", torch.arange(48.0).view(3, 16))

    def forward(self, x):
        self.past.copy_(torch.cat([x, self.past[:2]]))
        return self.past * 2


def test_state_that_is_a_concatenation_of_itself(tmp_path, target):
    x = torch.randn(1, 16)
    assert torch.equal(Bundle(tmp_path, Shifting(), [x], target=target)(x)["output_0"], Shifting()(x))


def test_heavy_work_on_a_portable_kernel_is_warned_of(tmp_path):
    for size, warns in ((1024, True), (64, False)):
        export(tmp_path / "m.pt2", nn.Sequential(nn.Linear(size, size)).double(), [torch.randn(size, size).double()])
        report = ingot("inspect", tmp_path / "m.pt2", "--target", "cuda:sm_90a")
        assert ("in 0 falls to portable kernels" in report.stderr) == warns
