"""compute-sanitizer's memcheck and racecheck over each family of kernels, at sizes that do not divide their tiles."""

import shutil

import pytest
import torch
import torchvision
from family_cases import PORTABLE
from harness import TOOL, Bundle, output_of
from norm_cases import Sandwich, layer_norm
from packed_cases import SpeltOut
from row_cases import backward_inputs, forward, layer_norm_backward
from torch.nn import functional

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="no compute-sanitizer")]


def halves(*shapes):
    return [torch.randn(shape).half() for shape in shapes]


def rows_forward(rows, width):
    return forward, [*halves(*[(rows, width)] * 4, (width,)), torch.randint(width, (rows,))]


def gemms(weight, *xs):
    return [functional.gelu(x @ weight.mT) for x in xs]


def biased(x, weight, bias, residual):
    return functional.linear(x, weight, bias) + residual


class FewRows(SpeltOut):
    def forward(self, x, weight):
        return functional.rms_norm(x, x.shape[1:]) @ weight.mT, super().forward(x)


def attention(q, k, v):
    attend = functional.scaled_dot_product_attention
    return attend(q, k, v, is_causal=True, enable_gqa=True), attend(q[:, :, :1], k, v, enable_gqa=True)


def masked_attention(q, k, v):
    mask = (torch.arange(301)[:, None] - torch.arange(301)).abs() < 40
    return [functional.scaled_dot_product_attention(q[:, :, -count:], k, v, mask[-count:]) for count in (301, 1)]


def convolutions(x, dense, depthwise):
    return functional.conv2d(functional.conv2d(x, dense, padding=1).relu(), depthwise, stride=2, groups=72)


def recurrent(dtype, batch):
    return torch.nn.LSTM(8, 72, bidirectional=True).to(dtype), [torch.randn(5, batch, 8).to(dtype)]


def routines(boxes, scores, images, matrices):
    kept = torch.ops.torchvision.nms(boxes.cumsum(1), scores, 0.4)
    pooled = torchvision.ops.roi_align(images, functional.pad(boxes.cumsum(1)[kept] * 5, (1, 0)), 3)
    return pooled, torch.linalg.inv(matrices), torch.linalg.cholesky(matrices @ matrices.mT + torch.eye(37))


TENSOR_CORES = {
    "recurrence": lambda: recurrent(torch.float16, 19),
    "exact_recurrence": lambda: recurrent(torch.float32, 19),
    "routines": lambda: (routines, [torch.rand(shape) for shape in ((131, 4), (131,), (1, 5, 9, 11), (3, 37, 37))]),
    "gemm": lambda: (gemms, halves((203, 1096), (1, 1096), (77, 1096), (1100, 1096))),
    "windowed_gemm": lambda: (biased, halves((1101, 264), (4103, 264), (4103,), (1101, 4103))),
    "deep_gemm": lambda: (gemms, halves((520, 32776), (700, 32776))),
    "folded_norm": lambda: (Sandwich(layer_norm, 544, 520, norm_first=False).half(), halves((77, 544))),
    "few_rows": lambda: (FewRows(80, 2336), halves((2, 2336), (4301, 2336))),
    "attention": lambda: (attention, halves((1, 4, 301, 64), (1, 2, 301, 64), (1, 2, 301, 64))),
    "thin_attention": lambda: (attention, halves((1, 4, 137, 64), (1, 2, 137, 64), (1, 2, 137, 64))),
    "masked_attention": lambda: (masked_attention, halves(*[(1, 2, 301, 64)] * 3)),
    "exact_gemm": lambda: (gemms, [torch.randn(shape) for shape in ((203, 148), (301, 148))]),
    "volume": lambda: (functional.conv3d, halves((1, 24, 5, 9, 11), (40, 24, 3, 3, 3))),
    "conv": lambda: (convolutions, halves((2, 40, 13, 19), (72, 40, 3, 3), (72, 1, 3, 3))),
}
ROWS = {
    "narrow_rows": lambda: rows_forward(35, 1027),
    "few_wide_rows": lambda: rows_forward(3, 20011),
    "many_wide_rows": lambda: rows_forward(270, 40009),
    "narrow_backward": lambda: (layer_norm_backward, backward_inputs((2003,), 1029, torch.float16)),
    "wide_backward": lambda: (layer_norm_backward, backward_inputs((611,), 20011, torch.float16)),
    "aligned_backward": lambda: (layer_norm_backward, backward_inputs((801,), 16384, torch.float16)),
}
CASES = [("cuda:sm_90a", name) for name in TENSOR_CORES | ROWS | PORTABLE] + [
    ("cuda:sm_80", name) for name in TENSOR_CORES
]


@pytest.mark.parametrize(("gpu", "name"), CASES)
def test_the_sanitizer_is_clean(tmp_path, gpu, name):
    function, inputs = (TENSOR_CORES | ROWS | PORTABLE)[name]()
    bundle = Bundle(tmp_path, function, inputs, target=gpu)
    bundle.run(*inputs)
    run = [TOOL, "run", bundle.path, "--inputs", tmp_path / "in", "--outputs", tmp_path / "out"]
    for tool in ("memcheck", "racecheck"):
        assert "SUMMARY: 0 " in output_of("compute-sanitizer", "--tool", tool, "--error-exitcode", 1, *run)
