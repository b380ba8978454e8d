"""What cannot be compiled is refused by name, with advice."""

import pytest
import torch
from harness import Function, export, ingot

CASES = {
    "random": (lambda x: torch.poisson(x), "aten.poisson", "rand"),
    "complex": (lambda x: torch.fft.rfft(x), "output", "view_as_real"),
    "factorisation": (lambda x: torch.linalg.svdvals(x), "aten.linalg_svdvals", "cholesky"),
    "dropout": (lambda x: torch.dropout(x, 0.5, True), "aten.dropout", "model.eval()"),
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
            self.noise = Function(torch.poisson)

        def forward(self, x):
            return self.norm(x) + self.noise(x)

    program = torch.export.export(Model().train(), (torch.randn(4, 4),))
    torch.export.save(program.run_decompositions() if decompose else program, tmp_path / "model.pt2")
    message = refusal_of(tmp_path / "model.pt2")
    assert "call model.eval() before exporting (in norm)" in message
    assert "(in noise)" in message
