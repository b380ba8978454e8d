"""Index arithmetic: it fits its type, and a chain of views does not make it grow without end."""

import pytest
import torch
from harness import Bundle
from torch.export import Dim


def transposed_and_reshaped(x, rounds, between=lambda x: x):
    for _ in range(rounds):
        x = between(x.t().reshape(x.shape))
    return x


def shifted_windows(x, rounds):
    for shift in range(1, rounds + 1):
        x = x.roll((shift, -shift), (1, 2)).reshape(2, 3, 4, 3, 4, 8).transpose(2, 3).reshape(x.shape)
    return x


def assert_same(got, expected):
    assert len(got) == len(expected)
    for position, tensor in enumerate(expected):
        assert torch.equal(got[f"output_{position}"], tensor), position


@pytest.mark.usefixtures("undefined_behaviour_stops")
def test_no_part_of_an_index_overflows(tmp_path):
    def function(x):
        far_apart = torch.arange(8) * 2**30
        # Each product fits an int, and their sum does not.
        flags = (torch.arange(8) > 2) * (2**31 - 1) + (torch.arange(8) > 4) * (2**31 - 1)
        # Most threads of these rows have no element, and positions far past the end.
        short_rows = (x[:5, :17].double() + torch.arange(17) * 2**25).sum(-1)
        return transposed_and_reshaped(x, 3) + 1, far_apart + x[0, :8].long(), flags + x[0, :8].long(), short_rows

    x = torch.randint(100, (197, 768)).half()
    assert_same(Bundle(tmp_path, function, (x,))(x), function(x))


@pytest.mark.usefixtures("undefined_behaviour_stops")
def test_sizes_that_overflow_are_refused(tmp_path):
    def function(x):
        n = x.shape[0]
        return torch.ones(n, n).cumsum(1).amax()

    bundle = Bundle(tmp_path, function, (torch.empty(5, 0),), dynamic_shapes=[{0: Dim("n")}])
    assert bundle(torch.empty(7, 0))["output_0"] == 7
    assert "elements are too many" in bundle.error(torch.empty(2**32, 0))


def test_long_chains_of_views(tmp_path, target):
    def function(x, image):
        return (
            transposed_and_reshaped(x, 24),
            transposed_and_reshaped(x, 14, torch.neg),
            transposed_and_reshaped(torch.arange(x.numel()).reshape(x.shape), 14) + x,
            shifted_windows(image, 9),
        )

    inputs = (torch.randn(19, 24), torch.randn(2, 12, 12, 8))
    assert_same(Bundle(tmp_path, function, inputs, target=target)(*inputs), function(*inputs))


def test_a_long_chain_of_views_for_any_size(tmp_path):
    def function(x):
        return (transposed_and_reshaped(x, 12),)

    bundle = Bundle(tmp_path, function, (torch.randn(5, 7),), dynamic_shapes=[{0: Dim.AUTO, 1: Dim.AUTO}])
    x = torch.randn(197, 768)
    assert_same(bundle(x), function(x))
