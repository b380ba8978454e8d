"""Corners of PyTorch's semantics where a plausible answer is a wrong one."""

import pytest
import torch
from harness import Bundle

LENGTH = [{0: torch.export.Dim("length", max=5000)}]


def check(folder, function, *runs, target="host", **export_options):
    bundle = Bundle(folder, function, runs[0], target=target, **export_options)
    for inputs in runs:
        got, expected = bundle(*inputs), function(*inputs)
        torch.testing.assert_close([got[f"output_{i}"] for i in range(len(expected))], list(expected), rtol=0, atol=0)


def test_writes_pass_through_the_views_of_a_list(tmp_path):
    def function(x, y):
        square, first, second = x[:, None] * x, x + 0, y + 0
        torch.einsum("ii->i", square).add_(1)
        torch.einsum("ij->ji", square)[0].zero_()
        torch.einsum("ij->j", square[:1]).add_(5)
        grids, spread = torch.meshgrid(first, second, indexing="xy"), torch.broadcast_tensors(first[:, None], second)
        torch.atleast_2d(first, second)[1].mul_(2)
        first.neg_()
        return square, grids[0] + grids[1], spread[0] * spread[1]

    check(tmp_path, function, [torch.arange(3.0), torch.arange(4.0)])


def test_a_move_to_another_device_is_a_copy(tmp_path):
    def function(x):
        y = x + 1
        return y, y.to("cpu:0").mul_(2), y.to("cpu").add_(3)

    check(tmp_path, function, [torch.arange(3.0)])


def test_bitwise_operators_on_sizes(tmp_path, target):
    def function(x):
        n = x.shape[0]
        return [x[:1] + value for value in (n & 11, n | 9, n + 7 & -8, -n & 6, n & 3 * n, 2 - n | n, n << 3, n >> 1)]

    check(
        tmp_path, function, *([torch.zeros(n).long()] for n in (6, 3, 21, 4097)), target=target, dynamic_shapes=LENGTH
    )


def test_integers_at_the_ends_of_their_range(tmp_path, target):
    top, bottom = 2**63 - 1, -(2**63)

    def function(x):
        ranges = [(2**62 + 50, 2**62 + 46, -1), (top - 4, top, 1), (bottom, bottom + 8, 2), (-(2**62) - 9, -(2**62), 4)]
        return [*(torch.arange(*ends) + x[0] for ends in ranges), x + (bottom + x.shape[0]), x + (top - x.shape[0])]

    check(tmp_path, function, *([torch.zeros(n).long()] for n in (4, 9)), target=target, dynamic_shapes=LENGTH)


def test_the_sign_of_zero(tmp_path, target):
    def function(x):
        padded = torch.nn.functional.pad(x, (1, 1), value=-0.0)
        return [y.signbit() for y in (x + 0, x + -0.0, x - 0.0, x - -0.0, 0 + x, x * 1, padded)]

    check(tmp_path, function, [torch.tensor([0.0, -0.0, 1.0])], target=target)


def test_out_and_in_place_forms_compute_in_their_operands_type(tmp_path):
    def function(small, count, half, fine):
        wide = [torch.zeros(3, dtype=t) for t in (torch.int32, torch.float32, torch.float64, torch.int64)]
        torch.mul(small, small, out=wide[0])
        torch.add(small, small, out=wide[1])
        torch.div(count, 3, out=wide[2])
        torch.sum(small[None].expand(9, 3), 0, out=wide[3])
        return *wide, (half + 1).sub_(fine)

    small = torch.tensor([171, 3, 255], dtype=torch.uint8)
    check(tmp_path, function, [small, torch.arange(3), torch.zeros(3).half(), torch.tensor([1.0001, 0.9999, 1.0002])])


@pytest.mark.parametrize("squeeze", [torch.squeeze, lambda x: x.squeeze(0)])
def test_a_run_that_squeeze_would_change_is_refused(tmp_path, squeeze):
    bundle = Bundle(tmp_path, lambda x: squeeze(x).softmax(0), [torch.randn(3, 4)], dynamic_shapes=LENGTH)
    x = torch.randn(2, 4)
    torch.testing.assert_close(bundle(x)["output_0"], x.softmax(0))
    assert "squeeze" in bundle.error(x[:1])


@pytest.mark.parametrize("cut", [lambda x: x[5:9], lambda x: x[2:6, 1:4], lambda x: x[::3, 2]])
def test_an_example_may_be_a_slice(tmp_path, cut):
    example = cut(torch.randn(12, 8))
    runs = [example], [torch.randn(7, *example.shape[1:])]
    check(tmp_path, lambda x: [x[1:] * 2], *runs, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])


def test_searching_an_empty_sequence(tmp_path):
    def function(ends, x):
        return torch.searchsorted(ends, x), torch.bucketize(x, ends[:0]), torch.searchsorted(ends, x, right=True)

    runs = ([torch.arange(float(n)), torch.tensor([-1.0, 1.0, 9.0])] for n in (4, 0, 1))
    check(tmp_path, function, *runs, dynamic_shapes=[*LENGTH, None])
