"""Sweeps PyTorch's operator samples for results that share an argument's memory, and checks that Ingot's do too."""

import tempfile
import warnings
from pathlib import Path

import opinfo
import torch


def shares_memory(sample):
    inputs = [x.clone() for x in sample.inputs]
    addresses = {x.untyped_storage().data_ptr() for x in inputs if x.numel()}
    return any(y.untyped_storage().data_ptr() in addresses for y in sample(*inputs))


class WrittenAfterwards(torch.nn.Module):
    """The operator's results as they are once its arguments have been overwritten."""

    difference = opinfo.Sample.difference
    difference_from = opinfo.Sample.difference_from

    def __init__(self, sample):
        super().__init__()
        self.sample, self.op, self.summary, self.inputs = sample, sample.op, sample.summary, sample.inputs
        self.expected = self(*self.inputs)

    def forward(self, *tensors):
        own = [x.clone() for x in tensors]
        results = self.sample(*own)
        for x in own:
            if x.is_floating_point():
                x.add_(100)
        return [y.clone() for y in results]


def test_results_alias_their_arguments_just_where_pytorchs_do():
    chosen = []
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        for op in opinfo.operator_database():
            samples = list(opinfo.draw_samples(op, torch.float32, 24, 0))
            views = [sample for sample in samples if shares_memory(sample)]
            # Where some calls give a view, a call that gives a copy is as easy to get wrong.
            copies = [sample for sample in samples if views and sample not in views]
            if not op.name.startswith(("resize", "as_strided")):
                chosen += map(WrittenAfterwards, filter(opinfo.traces_without_data, views[:3] + copies[:2]))
        checker = opinfo.Checker("host", Path(folder), decompose=False)
        for first in range(0, len(chosen), opinfo.SAMPLES_PER_MODEL):
            checker.check(chosen[first : first + opinfo.SAMPLES_PER_MODEL])
    verdicts = {name: opinfo.overall(found) for name, found in checker.verdicts.items()}
    assert [name for name, verdict in verdicts.items() if verdict in ("wrong", "crashed")] == []
    assert all(verdicts[name] == "passed" for name in ("broadcast_tensors", "reshape", "atleast_2d"))
