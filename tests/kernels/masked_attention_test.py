"""Attention whose keys depend on data: masks, packed sequences, and caches."""

import itertools
import math

import pytest
import torch
from harness import Bundle, assert_close
from torch import nn
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention as attend

HOPPER = pytest.param("cuda:sm_90a", marks=pytest.mark.gpu)
TIERS = ["host:mma", "host:mfma", HOPPER, pytest.param("cuda:sm_80", marks=pytest.mark.gpu)]


def masks(queries, keys):
    query, key = torch.arange(queries)[:, None] + keys - queries, torch.arange(keys)
    window = (query - key).abs() <= 21
    yield torch.stack([window, window & (key < 150)])
    yield torch.stack([key < 3, (key > 201) & (key < 270)])[:, None].expand(-1, queries, -1)
    yield torch.stack([window | (key < 4), torch.rand(queries, keys) > 0.5])
    yield torch.stack([key <= query, torch.zeros_like(window)])


@pytest.mark.parametrize("target", TIERS)
@pytest.mark.parametrize(("queries", "keys"), [(281, 301), (2, 700), (73, 250)])
def test_any_mask(tmp_path, target, queries, keys):
    def function(q, k, v, mask):
        mask, zeros = mask[:, None], torch.zeros_like(q[0, 0, 0, 0])
        lowest, infinite = (torch.where(mask, zeros, fill) for fill in (-65504, -math.inf))
        return [attend(q, k, v, given, enable_gqa=True) for given in (mask, lowest, infinite)]

    q, k, v = torch.randn(2, 2, queries, 32).half(), *torch.randn(2, 2, 1, keys, 32).half()
    bundle = Bundle(tmp_path, function, (q, k.clone(), v.clone(), next(masks(queries, keys))), target=target)
    for mask in masks(queries, keys):
        got = bundle(q, k, v, mask)
        for position, wanted in enumerate(function(q.double(), k.double(), v.double(), mask)):
            assert_close(got[f"output_{position}"], wanted, 4e-3)


@pytest.mark.parametrize("target", TIERS)
def test_keys_far_past_a_caches_position_are_not_read(tmp_path, target):
    def function(q, k, v, position):
        return attend(q, k, v, torch.arange(k.shape[2]) <= position[:, None])

    q, k, v = (torch.randn(1, 2, length, 64).half() for length in (1, 2000, 2000))
    expected = function(q.double(), k.double(), v.double(), torch.tensor([300]))
    bundle = Bundle(tmp_path, function, (q, k, v, torch.tensor([5])), target=target)
    v[:, :, 500:] = math.nan
    assert_close(bundle(q, k, v, torch.tensor([300]))["output_0"], expected, 2e-3)


@pytest.mark.skipif(torch.__version__ < "2.12", reason="this PyTorch cannot save an export of varlen_attn")
@pytest.mark.parametrize("target", ["host", *TIERS])
def test_packed_sequences(tmp_path, target):
    windows = [(-1, -1), (-1, 0), (17, 3)]

    def function(q, k, v, starts):
        return [varlen_attn(q, k, v, starts, starts, 200, 200, window_size=window) for window in windows]

    starts = torch.tensor([0, 3, 3, 190, 333], dtype=torch.int32)
    inputs = [torch.randn(333, 2, 32).half() for _ in range(3)]
    got = Bundle(tmp_path, function, (*inputs, starts), target=target)(*inputs, starts)
    for position, (left, right) in enumerate(windows):
        parts = []
        for first, end in itertools.pairwise(starts.tolist()):
            ahead = torch.arange(end - first) - torch.arange(end - first)[:, None]
            mask = ((left < 0) | (-ahead <= left)) & ((right < 0) | (ahead <= right))
            parts.append(attend(*(x[first:end].transpose(0, 1).double() for x in inputs), mask).transpose(0, 1))
        assert_close(got[f"output_{position}"], torch.cat(parts), 2e-3)


class StackedCache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.randn(3, 2, 5, 2, 140, 32).half())

    def forward(self, x, slots, places):
        for layer in self.cache:
            layer[0][slots, :, places] = x[:, :, 0]
            layer[1][slots, :, places] = x[:, :, 0] * 2
            x = attend(x, layer[0][slots], layer[1][slots], (torch.arange(140) <= places[:, None])[:, None, None])
        return x


@pytest.mark.parametrize("target", ["host", *TIERS])
@pytest.mark.parametrize("decompose", [False, True])
def test_a_stacked_cache_is_written_and_read_in_place(tmp_path, target, decompose):
    model, inputs = StackedCache(), (torch.randn(2, 2, 1, 32).half(), torch.tensor([3, -4]), torch.tensor([7, 139]))
    bundle = Bundle(tmp_path, model, inputs, target=target, decompose=decompose)
    assert_close(bundle(*inputs)["output_0"], model.double()(inputs[0].double(), *inputs[1:]), 4e-3)
    assert "out of range" in bundle.error(inputs[0], torch.tensor([3, 5]), inputs[2])
    if target != "host" and not decompose:
        assert bundle.manifest()["plans"][0]["example_workspace_bytes"] < 2 * 2 * 140 * 32 * 2


@pytest.mark.gpu
@pytest.mark.parametrize(("size", "queries", "keys"), [(32, 70, 53), (64, 700, 700), (104, 1, 333), (128, 1100, 301)])
def test_tf32_attention(tmp_path, size, queries, keys):
    def function(q, k, v, mask):
        return attend(q, k, v), attend(q, k, v, is_causal=True), attend(q, k, v, mask)

    tensors = [torch.randn(3, 6, length, size) for length in (queries, keys, keys)]
    mask = (torch.arange(keys) > 10).expand(queries, -1).clone()
    bundle = Bundle(tmp_path, function, (*tensors, mask), "--tf32", target="cuda:sm_90a")
    assert "decomposed" not in bundle.inspect()
    got = bundle(*tensors, mask)
    for position, wanted in enumerate(function(*(x.double() for x in tensors), mask)):
        # A causal row of few keys is far larger than the typical one, and so is its error.
        assert_close(got[f"output_{position}"], wanted, 4e-3 if position == 1 else 2e-3)
