"""What cannot be compiled is refused by name, with advice."""

import pytest
import torch
from harness import Function, export, ingot

CASES = {
    "nonzero": (lambda x: x.nonzero(), "aten.nonzero", "depends on data"),
    "mask": (lambda x: x[x > 0], "aten.index", "depends on data"),
    "item": (lambda x: x.new_zeros(x.argmax().item()), "aten.new_zeros", "depends on data"),
    "cond": (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), "cond", "torch.where"),
    "random": (lambda x: x + torch.rand_like(x), "aten.rand_like", "random numbers"),
    "fft": (lambda x: torch.fft.rfft(x).abs(), "aten.fft_rfft", "complex numbers"),
    "solver": (lambda x: torch.linalg.inv(x), "aten.linalg_inv", "solvers"),
    "dropout": (lambda x: torch.dropout(x, 0.5, True), "aten.dropout", "model.eval()"),
    "recurrent": (torch.nn.LSTM(4, 4), "aten.lstm", "recurrent layers"),
}


def refusal_of(path):
    return ingot("compile", path, "-o", path.parent / "bundle", "--target", "host", status=1).stderr


@pytest.mark.parametrize("case", CASES)
def test_refusal_names_the_operator_and_gives_advice(tmp_path, case):
    model, operator, advice = CASES[case]
    export(tmp_path / "model.pt2", model, [torch.randn(4, 4)])
    assert any(operator in line and advice in line for line in refusal_of(tmp_path / "model.pt2").splitlines())
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize("decompose", [False, True])
def test_one_error_lists_every_reason_with_its_layer(tmp_path, decompose):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.BatchNorm1d(4)
            self.noise = Function(torch.randn_like)

        def forward(self, x):
            return self.norm(x) + self.noise(x)

    program = torch.export.export(Model().train(), (torch.randn(4, 4),))
    torch.export.save(program.run_decompositions() if decompose else program, tmp_path / "model.pt2")
    message = refusal_of(tmp_path / "model.pt2")
    assert "call model.eval() before exporting (in norm)" in message
    assert "(in noise)" in message
