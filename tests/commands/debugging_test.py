"""`ingot run --dump` and `--check-nan`."""

import pytest
import torch
from harness import Bundle, ingot
from safetensors.torch import load_file


class Apply(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Stages(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Linear(4, 4, bias=False)
        self.grow = Apply(lambda x: x.cumprod(-1))
        self.cancel = Apply(lambda x: torch.cat([x, -x], -1).cumsum(-1))
        torch.nn.init.eye_(self.mix.weight)

    def forward(self, x):
        return self.cancel(self.grow(self.mix(x)))


@pytest.fixture
def bundle(tmp_path, target):
    return Bundle(tmp_path, Stages(), [torch.randn(3, 4)], target=target, dynamic_shapes=[{0: torch.export.Dim.AUTO}])


def run_with(bundle, x, *flags, status=0):
    bundle.run(x)
    folder = bundle.folder
    return ingot("run", bundle.path, "--inputs", folder / "in", "--outputs", folder / "watched", *flags, status=status)


def test_dump_holds_each_layers_result_in_order(bundle, tmp_path):
    x = torch.randn(5, 4)
    run_with(bundle, x, "--dump", tmp_path / "dump", "--check-nan")
    files = sorted((tmp_path / "dump").iterdir())
    assert [file.stem for file in files] == ["0000_mix", "0001_grow", "0002_cancel"]
    for file, expected in zip(files, [x, x.cumprod(-1), Stages()(x)], strict=True):
        (got,) = load_file(file).values()
        torch.testing.assert_close(got, expected)
    assert (tmp_path / "watched").read_bytes() == (tmp_path / "out").read_bytes()


def test_check_nan_names_the_first_layer_of_each_kind(bundle):
    x = torch.ones(2, 4)
    x[1] = 1e20
    infinity, nan = run_with(bundle, x, "--check-nan", status=1).stderr.split(";")
    assert "first infinity" in infinity and "layer grow, at element 5 " in infinity
    assert "first NaN" in nan and "layer cancel" in nan
    x[0, 2] = torch.nan
    assert "NaN is in the input 'x', at element 2 " in run_with(bundle, x, "--check-nan", status=1).stderr
