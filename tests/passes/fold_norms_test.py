"""A norm between two products goes into the second one's weights: the same result, and on Hopper no launch."""

import copy
import re

import pytest
import torch
from harness import Bundle, assert_close, candidates, export, ingot, relative_error, tuning_flags
from norm_cases import NORMS, Sandwich, SideBySide, layer_norm, rms_norm
from safetensors.torch import load_file, save_file
from torch import nn

HOPPER = "cuda:sm_90a"
ON_HOPPER = pytest.param(HOPPER, marks=pytest.mark.gpu)
TARGETS = ["host", "host:mma", ON_HOPPER]


def exact(model, *inputs):
    with torch.no_grad():
        return copy.deepcopy(model).double()(*(x.double() for x in inputs))


def check(bundle, model, inputs):
    """As near to float64 as PyTorch's own run, within a factor."""
    got, again = bundle(*inputs), bundle(*inputs)
    with torch.no_grad():
        own = model(*inputs)
    for position, (wanted, theirs) in enumerate(zip(exact(model, *inputs), own, strict=True)):
        name = f"output_{position}"
        assert_close(got[name], wanted, 2 * relative_error(theirs, wanted), name)
        assert torch.equal(got[name], again[name])


def launches_on_hopper(model_file, *flags):
    return re.findall(r"launch (\w+)_", ingot("inspect", model_file, "--plan", "--target", HOPPER, *flags).stdout)


def folded_products(*model_files):
    return len(re.findall(r"f32\[.*\] = matmul", ingot("inspect", *model_files, "--graph").stdout))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("dtype", "gated", "norm_first"), [(torch.float16, False, False), (torch.bfloat16, True, True)]
)
def test_each_spelling(tmp_path, target, dtype, gated, norm_first):
    model = SideBySide(Sandwich(norm, gated=gated, norm_first=norm_first) for norm in NORMS).to(dtype)
    inputs = [torch.randn(3, 25, 96).to(dtype) for _ in NORMS]
    check(Bundle(tmp_path, model, inputs, target=target), model, inputs)
    launches = launches_on_hopper(tmp_path / "model.pt2")
    assert len(launches) == 3 * len(NORMS) and all(name.startswith("wgmma_gemm") for name in launches)


@pytest.mark.parametrize("target", TARGETS)
def test_a_changing_number_of_rows(tmp_path, target):
    model = SideBySide([Sandwich(layer_norm, norm_first=False)]).half()
    sizes = (({0: torch.export.Dim("batch", max=4), 1: torch.export.Dim("length", max=128)},),)
    bundle = Bundle(tmp_path, model, [torch.randn(2, 5, 96).half()], target=target, dynamic_shapes=sizes)
    for shape in ((1, 1), (3, 43), (4, 128)):
        check(bundle, model, [torch.randn(*shape, 96).half()])
    assert all(name.startswith("wgmma_gemm") for name in launches_on_hopper(tmp_path / "model.pt2"))


@pytest.mark.parametrize("target", TARGETS)
def test_rows_and_gains_far_from_the_usual(tmp_path, target):
    """The first product passes its input on unchanged, so that no rounding before the norm hides the norm's own."""
    model = SideBySide(Sandwich(norm, norm_first=False) for norm in (layer_norm, layer_norm, layer_norm, rms_norm))
    with torch.no_grad():
        for one, gain, weight in zip(model, (1, 1e-3, 300, 1), (1, 1, 1e-2, 300), strict=True):
            one.first.weight.zero_(), one.first.bias.zero_(), one.gain.mul_(gain), one.offset.mul_(gain)
            one.up.weight.mul_(weight)
    x = torch.randn(40, 96)
    x[:10] += 1000
    x[10:20] *= 10000
    x[20:30] *= 1e-3
    x[30:35, 7] = 60000
    x[35:] = 0
    inputs = [x.half().clone() for _ in model]
    bundle = Bundle(tmp_path, model.half(), inputs, target=target)
    assert folded_products(tmp_path / "model.pt2") == len(model)
    for got, wanted in zip(bundle(*inputs).values(), exact(model, *inputs), strict=True):
        for row in range(len(x)):
            assert_close(got[row], wanted[row], 2e-3, f"row {row}")


CONFIGURATIONS = [
    "64x32_split2_half",
    "64x96_split4_half",
    "64x128_split8_half",
    "128x64_split4_half",
    "128x32_half",
    "128x160_multicast",
    "256x128",
    "128x96_pingpong_multicast",
    "64x256_pingpong",
]


@pytest.mark.gpu
def test_each_kind_of_tile_gives_and_takes_moments(tmp_path):
    """Each model has a number of rows of its own, by which the tuning file gives its products a configuration."""
    model = SideBySide(Sandwich(layer_norm, 544, 520, norm_first=False) for _ in CONFIGURATIONS).half()
    inputs = [torch.randn(70 + 230 * ("half" not in name) + i, 544).half() for i, name in enumerate(CONFIGURATIONS)]
    export(tmp_path / "m.pt2", model, inputs)
    chosen = {str(len(x)): name for x, name in zip(inputs, CONFIGURATIONS, strict=True)}
    problems = candidates(tmp_path / "m.pt2", HOPPER)
    tuning = tuning_flags(tmp_path, {problem: chosen[re.search(r" m=(\d+) ", problem)[1]] for problem in problems})
    launches = launches_on_hopper(tmp_path / "m.pt2", *tuning)
    assert launches == [f"wgmma_gemm_{name}" for name in CONFIGURATIONS for _ in range(3)]
    check(Bundle(tmp_path, model, inputs, *tuning, target=HOPPER), model, inputs)


def test_pack_folds_new_weights(tmp_path):
    inputs = [torch.randn(20, 96).half()]
    model, trained = (SideBySide([Sandwich(layer_norm, gated=True)]).half() for _ in range(2))
    trained[0].gain.data *= 50
    bundle = Bundle(tmp_path, model, inputs)
    save_file(trained.state_dict(), tmp_path / "trained.safetensors")
    ingot("pack", bundle.path, tmp_path / "trained.safetensors", "-o", bundle.path / "weights.safetensors")
    assert folded_products(tmp_path / "model.pt2") == 1
    check(bundle, trained, inputs)


class Unfoldable(Sandwich):
    def __init__(self, ending):
        super().__init__(layer_norm, inner=96)
        self.ending = ending

    def forward(self, x):
        return self.ending(self, self.first(x), lambda rows: layer_norm(rows, self.gain, self.offset))


ENDINGS = {
    "the norm is an output": lambda m, x, norm: [m.up(norm(x)), norm(x)],
    "the weight is tied": lambda m, x, norm: [m.up(norm(x)), m.up(x)],
    "the mean is another row's": lambda m, x, norm: [
        m.up(((x.float() - x.float().mean(-1, keepdim=True).flip(0)) * x.float().var(-1, keepdim=True)).to(x.dtype))
    ],
    "the norm is down the columns": lambda m, x, norm: [m.up(norm(x.T).T)],
    "an activation comes between": lambda m, x, norm: [m.up(norm(x).relu())],
    "the gain varies by row": lambda m, x, norm: [m.up(norm(x) * m.gain[:, None])],
}


@pytest.mark.parametrize("case", ENDINGS)
def test_what_must_stay_a_norm(tmp_path, case):
    model, x = Unfoldable(ENDINGS[case]).half(), torch.randn(96, 96).half()
    check(Bundle(tmp_path, model, [x]), model, [x])
    assert folded_products(tmp_path / "model.pt2") == 0


def test_entries_still_store_a_weight_once(tmp_path):
    model = nn.Sequential(Sandwich(layer_norm)).half()
    for name, rows in (("many", 64), ("few", 2)):
        export(tmp_path / f"{name}.pt2", model, [torch.randn(rows, 96).half()])
    ingot(
        "compile",
        *(f"{name}={tmp_path / name}.pt2" for name in ("many", "few")),
        "-o",
        tmp_path / "out",
        "--target",
        "host",
    )
    stored = load_file(tmp_path / "out" / "weights.safetensors")
    assert sum(x.dim() == 2 for x in stored.values()) == 3
