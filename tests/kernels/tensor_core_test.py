"""The tensor-core kernels against float64, at sizes that do not divide their tiles.

The warp-level tier also runs without a GPU, on the host's models of its instructions.
"""

import copy
import itertools
import math
import re

import pytest
import torch
from harness import Bundle, assert_close, candidates, export, ingot, relative_error, tuning_flags
from torch import nn
from torch.nn import functional

HOPPER = "cuda:sm_90a"
GPUS = [pytest.param(name, marks=pytest.mark.gpu) for name in (HOPPER, "cuda:sm_80")]
MODELS = ["host:mma", "host:mfma"]
WARP_LEVEL = [*MODELS, GPUS[1]]
TOLERANCE = {torch.float16: 2e-3, torch.bfloat16: 1.5e-2, torch.float32: 1e-3}


def executor(target, family):
    return f"hopper_{family}" if target == HOPPER else f"warp_{family.replace('conv', 'gemm')}"


def check(bundle, model, inputs, taker):
    assert taker in bundle.inspect().replace(f"{taker}:", "")
    exact = copy.deepcopy(model).double() if isinstance(model, nn.Module) else model
    with torch.no_grad():
        expected = exact(*(x.double() if x.is_floating_point() else x for x in inputs))
    got, again = bundle(*inputs), bundle(*inputs)
    for position, wanted in enumerate(expected if isinstance(expected, list) else [expected]):
        name = f"output_{position}"
        assert_close(got[name], wanted, TOLERANCE[got[name].dtype], name)
        assert torch.equal(got[name], again[name])


class Dense(nn.Module):
    def __init__(self, depth, width, activation=functional.gelu):
        super().__init__()
        self.linear, self.activation = nn.Linear(depth, width), activation

    def forward(self, x, residual):
        return self.activation(self.linear(x)) + residual


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up = nn.Linear(200, 328), nn.Linear(200, 328)

    def forward(self, x):
        return functional.silu(self.gate(x)) * self.up(x)


def check_dense(folder, target, m, n, k):
    model, inputs = Dense(k, n).bfloat16(), (torch.randn(m, k).bfloat16(), torch.randn(m, n).bfloat16())
    taker = "streamed_gemm" if m <= 4 and n * k >= 2**16 and "mfma" not in target else executor(target, "gemm")
    check(Bundle(folder, model, inputs, target=target), model, inputs, taker)


@pytest.mark.parametrize("target", GPUS + MODELS)
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1000, 2056), (77, 203, 147)])
def test_gemm_with_bias_activation_and_residual(tmp_path, target, m, n, k):
    check_dense(tmp_path, target, m, n, k)


@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize(("m", "n", "k"), [(130, 776, 3080), (2500, 1001, 328)])
def test_large_gemm(tmp_path, target, m, n, k):
    check_dense(tmp_path, target, m, n, k)


@pytest.mark.parametrize("target", GPUS + MODELS)
def test_gated_gemm_at_every_range_of_rows(tmp_path, target):
    model = Gated().half()
    bundle = Bundle(
        tmp_path, model, (torch.randn(5, 200).half(),), target=target, dynamic_shapes=({0: torch.export.Dim("rows")},)
    )
    assert "fuser" not in bundle.inspect()
    for rows in (1, 129, 1100) if target in MODELS else (1, 129, 700, 5001):
        check(bundle, model, (torch.randn(rows, 200).half(),), executor(target, "gemm"))


@pytest.mark.parametrize("target", GPUS + MODELS)
def test_batched_gemm(tmp_path, target):
    inputs = (torch.randn(3, 5, 70, 96).half(), torch.randn(3, 5, 96, 40).half())
    check(Bundle(tmp_path, torch.matmul, inputs, target=target), torch.matmul, inputs, executor(target, "gemm"))


@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize(("m", "n", "k"), [(100, 200, 1032), (4300, 1032, 200)])
def test_tune_finds_that_every_gemm_configuration_agrees(tmp_path, target, m, n, k):
    model, tuning = tmp_path / "m.pt2", tmp_path / "tuning.txt"
    export(model, Dense(k, n).half(), (torch.randn(m, k).half(), torch.randn(m, n).half()))
    report = ingot("tune", model, "-o", tuning, "--target", target, "--candidates", 99, "--time-limit", 15).stdout
    assert "dropped" not in report, report
    assert report.count(" us ") > (10 if target == HOPPER else 8)
    chosen = tuning.read_text().split(": ")[1].strip()
    assert f"_gemm_{chosen}_" in ingot("inspect", model, "--target", target, "--tuning", tuning).stdout


def check_configuration(folder, model, configuration):
    n, k = model.linear.weight.shape
    rows = torch.export.Dim("rows", min=2049)
    sizes = {"dynamic_shapes": ({0: rows}, {0: rows})}
    example = [torch.zeros(3600, width).half() for width in (k, n)]
    export(folder / "m.pt2", model, example, **sizes)
    problem = next(iter(candidates(folder / "m.pt2", HOPPER)))
    bundle = Bundle(folder, model, example, *tuning_flags(folder, {problem: configuration}), target=HOPPER, **sizes)
    assert list(bundle.path.glob(f"kernels/wgmma_gemm_{configuration}_*.cu"))
    for count in (2049, 3400, 3600, 4100):
        check(bundle, model, [torch.randn(count, width).half() for width in (k, n)], "hopper_gemm")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("n", "configuration"),
    [(1032, "128x256_parts"), (1032, "256x64_multicast_parts"), (1001, "128x192_multicast_parts")],
)
def test_the_last_waves_tiles_are_cut_along_their_depth(tmp_path, n, configuration):
    check_configuration(tmp_path, Dense(2120, n).half(), configuration)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("n", "configuration"), [(1032, "192x192"), (1032, "192x128_multicast_parts"), (1001, "192x160_multicast")]
)
def test_three_warpgroups_share_a_deep_tile(tmp_path, n, configuration):
    check_configuration(tmp_path, Dense(4104, n, functional.relu).half(), configuration)


# Depths of less than a ring, a little more and several laps, which split depth shares evenly or not.
SHORT_PRODUCTS = [
    ("64x32_half", 64),
    ("64x32_half", 704),
    ("64x64_half", 576),
    ("64x64_half", 1536),
    ("64x64_half", 1600),
    ("64x96_split2_half", 192),
    ("64x64_split2_half", 2984),
    ("128x32_split4_half", 1408),
    ("64x32_split8_half", 576),
]


@pytest.mark.gpu
@pytest.mark.parametrize("is_ragged", [False, True])
def test_a_chain_of_products_that_take_one_tile_each(tmp_path, is_ragged):
    """Each reads the one before, so one that started too soon would show."""
    rows, less = (100, 8) if is_ragged else (128, 0)
    widths = [depth - less for _, depth in SHORT_PRODUCTS] + [192 - less]
    model = nn.Sequential(*(nn.Sequential(nn.Linear(*pair), nn.Tanh()) for pair in itertools.pairwise(widths))).half()
    for layer, _ in model:
        nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
    inputs = [torch.randn(rows, widths[0]).half()]
    export(tmp_path / "m.pt2", model, inputs)
    names = [name for name, _ in SHORT_PRODUCTS]
    tuning = tuning_flags(tmp_path, dict(zip(candidates(tmp_path / "m.pt2", HOPPER), names, strict=True)))
    plan = ingot("inspect", tmp_path / "m.pt2", "--plan", "--target", HOPPER, *tuning).stdout
    assert re.findall(r"launch wgmma_gemm_(\w+)_", plan) == names
    check(Bundle(tmp_path, model, inputs, *tuning, target=HOPPER), model, inputs, "hopper_gemm")


WARP_TILES = [
    "16x16x256",
    "16x32x256",
    "32x32x256",
    "32x64x128",
    "64x32x128",
    "64x64x128",
    "64x128x128",
    "128x64x128",
    "128x128x64",
    "128x128x128",
    "256x128x64",
]


@pytest.mark.parametrize("target", WARP_LEVEL)
def test_every_warp_level_tile(tmp_path, target):
    """Each product has a width of its own, by which the tuning file gives it a tile. Every third width is odd."""
    widths = [136 + 8 * i + (i % 3 == 0) for i in range(len(WARP_TILES))]
    problems = [f"warp_gemm f16 batch=1 m=261 n={n} k=576 epilogue=1" for n in widths]
    tuning = tuning_flags(tmp_path, dict(zip(problems, WARP_TILES, strict=True)))

    def products(x, *weights):
        return [(x @ weight.T).relu() for weight in weights]

    inputs = [torch.randn(rows, 520).half() for rows in (261, *widths)]
    bundle = Bundle(tmp_path, products, inputs, *tuning, target=target)
    assert set(re.findall(r"warp_gemm_(\w+)_", bundle.inspect())) == set(WARP_TILES)
    check(bundle, products, inputs, "warp_gemm")


@pytest.mark.parametrize("target", ["host:mma", *GPUS])
def test_f32_is_exact_unless_tf32_is_asked_for(tmp_path, target):
    model, inputs = Dense(148, 72), (torch.randn(50, 148), torch.zeros(50, 72))
    rounded = Bundle(tmp_path / "rounded", model, inputs, "--tf32", target=target)
    check(rounded, model, inputs, executor(target, "gemm"))
    exact = Bundle(tmp_path / "exact", model, inputs, target=target)
    assert "fma_gemm" in exact.inspect()
    expected = model(*inputs).detach()
    assert_close(exact(*inputs)["output_0"], expected, 1e-6)
    assert relative_error(rounded(*inputs)["output_0"], expected) > 1e-5


def check_attention(folder, target, cases, batches, heads):
    def attend(*tensors):
        results, rest = [], iter(tensors)
        for *_, mask in cases:
            operands = [next(rest) for _ in range(4 if mask in ("bool", "float") else 3)]
            results += [functional.scaled_dot_product_attention(*operands, is_causal=mask == "causal", enable_gqa=True)]
        return results

    inputs = []
    for size, queries, keys, mask in cases:
        for count, length in ((3 * heads, queries), (heads, keys), (heads, keys)):
            inputs.append(torch.randn(batches, count, length, size).half())
        if mask == "bool":
            inputs.append(torch.rand(batches, 1, queries, keys) > 0.3)
        if mask == "float":
            inputs.append(torch.randn(3 * heads, queries, keys).half())
    check(Bundle(folder, attend, inputs, target=target), attend, inputs, executor(target, "attention"))


@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize(
    "case",
    [
        (32, 70, 70, None),
        (64, 1100, 1100, "causal"),
        (64, 1, 513, "bool"),
        (128, 5, 2000, None),
        (80, 200, 333, "float"),
        (36, 197, 197, "float"),
        (128, 600, 600, "causal"),
        (256, 130, 190, None),
    ],
)
def test_attention_with_grouped_heads(tmp_path, target, case):
    check_attention(tmp_path, target, [case], batches=3, heads=4)


@pytest.mark.gpu
def test_causal_tiles_that_are_taken_in_pairs_and_those_left_over(tmp_path):
    check_attention(tmp_path, "cuda:sm_90a", [(128, 600, 600, "causal"), (32, 1100, 700, "causal")], batches=7, heads=5)


@pytest.mark.gpu
def test_many_short_triangles_take_small_tiles(tmp_path):
    cases = [(64, 128, 128, "causal"), (32, 333, 333, "causal"), (40, 70, 512, "causal"), (64, 500, 200, "causal")]
    check_attention(tmp_path, HOPPER, cases, batches=13, heads=4)
    assert len(list(tmp_path.glob("*/kernels/wgmma_attention_64x64_by3_*.cu"))) == len(cases)


@pytest.mark.gpu
def test_attention_too_small_to_fill_the_gpu_takes_thin_tiles(tmp_path):
    cases = [(64, 128, 128, None), (64, 197, 197, "causal"), (32, 70, 53, "bool"), (64, 9, 256, "float")]
    cases += [(128, 73, 128, "causal"), (24, 200, 130, "causal"), (256, 40, 64, None), (64, 72, 192, "bool")]
    cases += [(128, 90, 90, None), (32, 33, 161, "float"), (40, 210, 224, None), (96, 65, 65, "causal")]
    check_attention(tmp_path, HOPPER, cases, batches=2, heads=1)
    assert len(list(tmp_path.glob("*/kernels/wgmma_attention_32x*.cu"))) == len(cases)


@pytest.mark.parametrize("target", WARP_LEVEL)
def test_short_attention_with_grouped_heads(tmp_path, target):
    cases = [(32, 70, 70, None), (64, 150, 150, "causal"), (8, 70, 30, "causal"), (64, 1, 133, "bool")]
    cases += [(80, 20, 77, "float"), (168, 33, 65, "causal"), (256, 17, 40, None)]
    check_attention(tmp_path, target, cases, batches=2, heads=2)


@pytest.mark.parametrize("target", WARP_LEVEL)
def test_attention_reads_packed_heads_in_place_and_gives_zeros_to_a_query_that_sees_nothing(tmp_path, target):
    def attend(packed, mask):
        q, k, v = packed.unflatten(2, (3, 2, 24)).permute(2, 0, 3, 1, 4)
        return functional.scaled_dot_product_attention(q, k, v, mask[:, None]).transpose(1, 2)

    def inputs(length):
        mask = torch.zeros(2, length, length).bfloat16()
        mask[0, 1], mask[1, 0], mask[1, 1, 1:] = -math.inf, -30000, torch.finfo(torch.bfloat16).min
        return torch.randn(2, length, 144).bfloat16(), mask

    length = torch.export.Dim("length")
    bundle = Bundle(tmp_path, attend, inputs(5), target=target, dynamic_shapes=({1: length}, {1: length, 2: length}))
    assert not re.search(r"\bmap .* fuser", bundle.inspect())
    for count in (2, 131):
        check(bundle, attend, inputs(count), "warp_attention")
    assert not bundle(*inputs(9))["output_0"][0, 1].any()


WINDOWS = [(3, 1, 1, 1), (3, 2, 1, 1), (1, 2, 0, 1), ((3, 5), (2, 1), (0, 3), (2, 1))]


@pytest.mark.parametrize("target", GPUS)
@pytest.mark.parametrize("window", WINDOWS)
def test_conv_with_batch_norm_and_relu(tmp_path, target, window):
    model = nn.Sequential(nn.Conv2d(128, 72, *window), nn.BatchNorm2d(72), nn.ReLU()).half().eval()
    inputs = (torch.randn(3, 128, 13, 18).half(),)
    check(Bundle(tmp_path, model, inputs, target=target), model, inputs, executor(target, "conv"))


@pytest.mark.parametrize("target", WARP_LEVEL)
def test_convs_read_their_windows_in_place(tmp_path, target):
    layers = [nn.Conv2d(64, 24, *WINDOWS[0]), nn.Conv2d(24, 48, *WINDOWS[1]), nn.Conv2d(48, 32, *WINDOWS[3], groups=2)]
    model = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU()))).half()
    sizes = {0: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    bundle = Bundle(tmp_path, model, (torch.randn(2, 64, 13, 18).half(),), target=target, dynamic_shapes=(sizes,))
    # Only the changes of layout at the two ends are kernels of their own.
    assert bundle.inspect().count("fuser") <= 2
    check(bundle, model, (torch.randn(3, 64, 13, 11).half(),), "warp_gemm")


class Halved(nn.Module):
    def __init__(self):
        super().__init__()
        self.both = nn.Linear(72, 2 * 40)

    def forward(self, x):
        value, gate = self.both(x).chunk(2, -1)
        return value * functional.gelu(gate)


@pytest.mark.parametrize("target", GPUS + MODELS)
def test_a_product_that_is_split_into_gate_and_value_is_one_launch(tmp_path, target):
    model, inputs = Halved().half(), (torch.randn(3, 21, 72).half(),)
    bundle = Bundle(tmp_path, model, inputs, target=target)
    assert "fuser" not in bundle.inspect()
    check(bundle, model, inputs, executor(target, "gemm"))


CONVOLUTIONS = {
    "odd channels": lambda: (
        [nn.Conv2d(3, 20, 7, 2, 3), nn.Conv2d(20, 96, 3, 1, 1), nn.Conv2d(96, 33, 3, 1, 2, 2)],
        (2, 3, 37, 45),
    ),
    "wide image": lambda: ([nn.Conv2d(160, 32, 3, 1, 1), nn.Conv2d(32, 64, (1, 5), 1, (0, 2))], (1, 160, 21, 150)),
    "groups": lambda: (
        [
            nn.Conv2d(128, 128, 3, 1, 1, groups=32),
            nn.Conv2d(128, 72, 3, 2, 1, groups=2),
            nn.Conv2d(72, 48, 3, groups=3),
        ],
        (2, 128, 11, 14),
    ),
    "one axis": lambda: (
        [nn.Conv1d(40, 72, 5, 1, 6, 3), nn.Conv1d(72, 24, 4, 2), nn.ConvTranspose1d(24, 16, 8, 4, 2)],
        (2, 40, 131),
    ),
    "three axes": lambda: (
        [nn.Conv3d(3, 24, (3, 7, 7), (1, 2, 2), (1, 3, 3)), nn.Conv3d(24, 40, 3, 2, 1)],
        (2, 3, 5, 18, 21),
    ),
    "transposed": lambda: (
        [nn.ConvTranspose2d(32, 24, 3, 2, 1, 1), nn.ConvTranspose2d(24, 16, 2, 2, groups=2)],
        (2, 32, 7, 9),
    ),
    "upsampled": lambda: (
        [
            nn.Conv2d(32, 32, 1),
            nn.Upsample(scale_factor=2),
            nn.Conv2d(32, 24, 3, 1, 1),
            nn.ZeroPad2d((0, 1, 0, 1)),
            nn.Conv2d(24, 16, 3, 2),
        ],
        (2, 32, 7, 9),
    ),
}


@pytest.mark.parametrize(
    ("target", "precision"),
    [
        ("host:mma", "f16"),
        ("host:mfma", "f32"),
        *(pytest.param(HOPPER, name, marks=pytest.mark.gpu) for name in ("f16", "tf32", "f32")),
    ],
)
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions_of_every_kind(tmp_path, target, precision, name):
    layers, shape = CONVOLUTIONS[name]()
    dtype = torch.float16 if precision == "f16" else torch.float32
    model, x = nn.Sequential(*layers).to(dtype), torch.randn(shape).to(dtype)
    bundle = Bundle(tmp_path, model, (x,), *(["--tf32"] if precision == "tf32" else []), target=target)
    assert_close(bundle(x)["output_0"], model.double()(x.double()), 3e-6 if precision == "f32" else 2e-3)


@pytest.mark.gpu
def test_tune_finds_that_every_convolution_configuration_agrees(tmp_path):
    export(tmp_path / "m.pt2", nn.Conv2d(96, 72, 3, padding=1).half(), (torch.randn(2, 96, 70, 90).half(),))
    report = ingot("tune", tmp_path / "m.pt2", "-o", tmp_path / "tuning", "--candidates", 16, "--time-limit", 15).stdout
    assert "dropped" not in report and "_halo" in report, report
