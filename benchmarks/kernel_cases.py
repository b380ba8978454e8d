"""The kernel benchmarks: each is a function of tensors, which Ingot and every peer run alike."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Function = Callable[..., Any]
SHORT_NAMES = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}


@dataclass
class Case:
    name: str
    function: Function
    make_inputs: Callable[[], list[Tensor]]
    peers: dict[str, Callable[[Function], Function]] = field(default_factory=lambda: {"PyTorch": lambda f: f})
    # Which inputs are cut along their first axis, so that the float64 check fits in memory.
    batched: tuple[int, ...] = ()
    occurrences: int = 1


def case_folder(work: Path, name: str) -> Path:
    return work / re.sub(r"\W+", "_", name)


def random(dtype: torch.dtype, *shapes: tuple[int, ...]) -> list[Tensor]:
    return [torch.randn(shape, dtype=dtype, device="cuda") for shape in shapes]


GEMM_SIZES = [(1, 4096, 4096), (16, 8192, 2048), (128, 2304, 768), (128, 768, 3072), (197, 3072, 768)]
GEMM_SIZES += [(4096, 3072, 768), (4096, 50257, 768), (4096, 4096, 4096), (8192, 8192, 8192)]
# Their tiles fill the multiprocessors badly.
AWKWARD_SIZES = [(128, 4096, 14336), (256, 4096, 14336), (300, 5120, 5120), (512, 1024, 16384), (768, 768, 32768)]
AWKWARD_SIZES += [(1100, 4096, 4096), (1100, 4096, 14336), (2304, 4096, 8192), (4352, 1024, 4096)]


def gemm_cases(dtypes: Sequence[torch.dtype], sizes: Sequence[tuple[int, int, int]]) -> Iterator[Case]:
    for dtype, (m, n, k) in itertools.product(dtypes, sizes):
        yield Case(
            f"{SHORT_NAMES[dtype]} {m}x{n}x{k}", functional.linear, functools.partial(random, dtype, (m, k), (n, k))
        )


def with_backend(backend: SDPBackend, function: Function) -> Function:
    def call(*inputs: Tensor) -> Any:
        with sdpa_kernel(backend):
            return function(*inputs)

    return call


def attention_cases() -> Iterator[Case]:
    backends = {"flash": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}
    for causal, size, length in itertools.product((False, True), (32, 64, 128), (128, 512, 4096)):

        def attend(q: Tensor, k: Tensor, v: Tensor, causal: bool = causal) -> Tensor:
            heads_first = (x.transpose(1, 2) for x in (q, k, v))
            return functional.scaled_dot_product_attention(*heads_first, is_causal=causal).transpose(1, 2)

        yield Case(
            f"size {size} length {length}{' causal' if causal else ''}",
            attend,
            functools.partial(random, torch.bfloat16, *[(16384 // length, length, 16, size)] * 3),
            {name: functools.partial(with_backend, backend) for name, backend in backends.items()},
            batched=(0, 1, 2),
        )


def resnet50_layers() -> list[tuple[int, int, int, int, int]]:
    """Each convolution's input size, input channels, output channels, window and stride."""
    layers, size, channels = [(224, 3, 64, 7, 2)], 56, 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            layers += [
                (size, channels, width, 1, 1),
                (size, width, width, 3, stride),
                (size // stride, width, 4 * width, 1, 1),
            ]
            layers += [(size, channels, 4 * width, 1, stride)] if block == 0 else []
            size, channels = size // stride, 4 * width
    return layers


def conv_cases() -> Iterator[Case]:
    layers = resnet50_layers()
    for batch, layer in itertools.product((1, 32), dict.fromkeys(layers)):
        size, channels, filters, window, stride = layer

        def convolve(x: Tensor, w: Tensor, stride: int = stride, padding: int = window // 2) -> Tensor:
            return functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), None, stride, padding).permute(
                0, 2, 3, 1
            )

        yield Case(
            f"batch {batch} {size}x{size}x{channels} to {filters} window {window} stride {stride}",
            convolve,
            functools.partial(
                random, torch.float16, (batch, size, size, channels), (filters, window, window, channels)
            ),
            occurrences=layers.count(layer),
        )


def row_inputs(kinds: str, dtype: torch.dtype, rows: int, width: int) -> list[Tensor]:
    """One letter for each input: a Matrix, a Vector, a float32 Statistic of each row, or a Target class."""
    makers = {
        "M": lambda: random(dtype, (rows, width))[0],
        "V": lambda: random(dtype, (width,))[0],
        "S": lambda: torch.rand(rows, 1, device="cuda") + 0.5,
        "T": lambda: torch.randint(width, (rows,), device="cuda"),
    }
    return [makers[kind]() for kind in kinds]


def layer_norm_backward(grad: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Tensor, bias: Tensor) -> Any:
    return torch.ops.aten.native_layer_norm_backward(grad, x, x.shape[1:], mean, scale, weight, bias, [True] * 3)


def rms_norm_backward(grad: Tensor, x: Tensor, scale: Tensor, weight: Tensor) -> Any:
    return torch.ops.aten._fused_rms_norm_backward(grad, x, x.shape[1:], scale, weight, [True] * 2)


def cross_entropy_backward(x: Tensor, target: Tensor, log_sum: Tensor, grad: Tensor) -> Tensor:
    is_target = torch.arange(x.shape[1], device=x.device) == target[:, None]
    return (((x - log_sum).exp() - is_target.to(log_sum.dtype)) * grad).to(x.dtype)


ROW_FUNCTIONS: dict[str, dict[str, tuple[Function, str]]] = {
    "forward": {
        "softmax": (lambda x: x.softmax(-1), "M"),
        "cross entropy": (lambda x, target: functional.cross_entropy(x, target, reduction="none"), "MT"),
        "layer norm": (lambda x, w, b: functional.layer_norm(x, x.shape[1:], w, b), "MVV"),
        "RMS norm": (lambda x, w: functional.rms_norm(x, x.shape[1:], w, 1e-6), "MV"),
    },
    "backward": {
        "softmax": (lambda grad, y: torch._softmax_backward_data(grad, y, -1, y.dtype), "MM"),
        "cross entropy": (cross_entropy_backward, "MTSS"),
        "layer norm": (layer_norm_backward, "MMSSVV"),
        "RMS norm": (rms_norm_backward, "MMSV"),
    },
}


@dataclass
class RowProblem:
    direction: str
    operator: str
    dtype: torch.dtype
    rows: int
    width: int

    @property
    def name(self) -> str:
        return f"{self.operator} {SHORT_NAMES[self.dtype]} {self.width}"


def row_problems(direction: str) -> Iterator[RowProblem]:
    widths = (256, 384, 1024, 4096, 8192, 32768, 50257, 131072, 262144)
    for operator, dtype, width in itertools.product(ROW_FUNCTIONS[direction], (torch.bfloat16, torch.float32), widths):
        yield RowProblem(direction, operator, dtype, 2**30 // dtype.itemsize // width, width)


def row_cases(direction: str, few_rows: bool) -> Iterator[Case]:
    for problem in row_problems(direction):
        function, kinds = ROW_FUNCTIONS[direction][problem.operator]
        yield Case(
            problem.name,
            function,
            functools.partial(row_inputs, kinds, problem.dtype, 8 if few_rows else problem.rows, problem.width),
            {"eager": lambda f: f, "compile": functools.partial(torch.compile, dynamic=False)},
        )


FAMILIES: dict[str, Callable[[], Iterator[Case]]] = {
    "gemm": functools.partial(gemm_cases, (torch.bfloat16, torch.float16), GEMM_SIZES),
    "awkward_gemm": functools.partial(gemm_cases, (torch.bfloat16,), AWKWARD_SIZES),
    "attention": attention_cases,
    "conv": conv_cases,
    "rows_forward": functools.partial(row_cases, "forward", False),
    "rows_backward": functools.partial(row_cases, "backward", False),
    "few_rows_forward": functools.partial(row_cases, "forward", True),
    "few_rows_backward": functools.partial(row_cases, "backward", True),
}
