import subprocess

import torch
from harness import ROOT, Bundle


def test_a_thousand_cycles_of_load_run_and_destroy_leave_nothing_behind(tmp_path, target):
    model = torch.nn.Sequential(torch.nn.Embedding(1024, 256), torch.nn.Linear(256, 256))
    bundle = Bundle(tmp_path, model, [torch.tensor([7])], target=target)
    source, program = ROOT / "tests/bundle/cycles.cpp", tmp_path / "cycles"
    subprocess.run(["g++", "-std=c++17", f"-I{bundle.path}/include", source, "-o", program, "-ldl"], check=True)
    addresses_kb, resident_kb = map(int, subprocess.check_output([program, bundle.path]).split())
    # The weights of one cycle are 1.3 MB.
    assert addresses_kb < 200_000 and resident_kb < 8_000
