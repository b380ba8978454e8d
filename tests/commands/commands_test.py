"""doctor, demo, bench, inspect and run, and a real bundle on the stand-in driver."""

import os
import re

import pytest
import torch
from harness import ROOT, Bundle, ingot
from stand_in import StandIn

DEMO = ROOT / "examples/demo"
NO_DRIVER = pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="needs a machine with no driver")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The bundle that `ingot demo` keeps, and what it printed, on a machine with no GPU."""
    folder = tmp_path_factory.mktemp("demo")
    return folder / "bundle", ingot("demo", "-o", folder / "bundle", env=StandIn(folder, "none").environment).stdout


def test_demo_without_a_gpu_shows_the_cuda_bundle_and_runs_on_the_host(demo):
    _, printed = demo
    assert "for cuda:sm_90a in f16" in printed and "libdemo.so" in printed and "runs on the host target" in printed
    assert float(re.search(r"matches PyTorch's: relative error (.*)\.", printed)[1]) < 1e-5


@pytest.mark.gpu
def test_demo_on_a_gpu():
    printed = ingot("demo").stdout
    assert "Running it on the GPU." in printed and "The result matches PyTorch's" in printed


def test_bench_replays_the_hopper_kernels_as_one_graph_within_the_drivers_rules(demo, tmp_path):
    driver = StandIn(tmp_path, "80 90")
    printed = ingot("bench", demo[0], "--runs", 10, "--device", 1, env=driver.environment).stdout
    median, fastest, slow = map(float, re.findall(r"([\d.]+) us", printed))
    assert 0 < fastest <= median <= slow and "over 10 runs" in printed
    calls = driver.calls()
    launches = int(re.search(r"(\d+) launches", ingot("inspect", demo[0]).stdout)[1])
    assert calls["cuLaunchKernelEx"] == 2 * launches  # The first run, and the capture.
    assert calls["cuGraphInstantiateWithFlags"] == 1 and calls["cuGraphLaunch"] == 12
    assert calls["cuTensorMapEncodeTiled"] > 0
    assert calls["cuModuleLoadData"] == calls["cuModuleUnload"] == len(list(demo[0].glob("kernels/*.cubin")))


@pytest.mark.parametrize(
    ("gpus", "variables", "words"),
    [
        ("none", {}, "the NVIDIA driver finds no GPU"),
        (
            "90",
            {"STAND_IN_VERSION": "11080"},
            "the NVIDIA driver is too old: it supports CUDA 11.8, and 12.3 is needed",
        ),
        ("80", {}, "demo was built for cuda:sm_90a, but this GPU is sm_80"),
    ],
)
def test_a_machine_that_cannot_run_the_bundle(demo, tmp_path, gpus, variables, words):
    assert words in ingot("bench", demo[0], env=StandIn(tmp_path, gpus, **variables).environment, status=1).stderr


@NO_DRIVER
def test_a_machine_with_no_driver(demo):
    assert "no NVIDIA driver is installed" in ingot("bench", demo[0], status=1).stderr


def test_doctor_says_what_is_found_and_what_is_missing(tmp_path):
    printed = ingot("doctor", env=StandIn(tmp_path, "87").environment).stdout
    for subject in ["C\\+\\+ compiler +/", "cuda compiler +/.*release", "cuda GPU +sm_87", "code cache +/"]:
        assert re.search(f"^found +{subject}", printed, re.MULTILINE)
    assert "The default target is cuda:sm_87." in printed

    (tmp_path / "file").touch()
    bare = StandIn(tmp_path, "none", CXX="absent++", INGOT_CACHE_DIR=tmp_path / "file/cache")
    printed = ingot("doctor", env=bare.environment).stdout
    for subject in ["C\\+\\+ compiler +CXX names 'absent", "cuda GPU +no driver or no", "code cache +cannot create"]:
        assert re.search(f"^missing +{subject}", printed, re.MULTILINE)
    assert "The default target is cuda:sm_90a." in printed


def test_inspect_gives_the_same_account_of_a_model_and_of_its_bundle(demo):
    printed = ingot("inspect", demo[0]).stdout
    assert printed == ingot("inspect", DEMO / "demo.pt2", "--target", "cuda:sm_90a", "--dtype", "f16").stdout
    assert re.search(r"inputs\n +tokens +i64\[(\w+), (\w+)\]\noutputs\n +logits +f32\[\1, \2, 96\]", printed)
    assert " to 64, exported at 12" in printed and " of workspace" in printed
    assert all(cubin.name.split(".")[0] in printed for cubin in demo[0].glob("kernels/*.cubin"))
    assert re.search(r"blocks\.0\.qkv +matmul f16.* hopper_gemm", printed)


def test_inspect_says_why_an_executor_declined():
    printed = ingot("inspect", DEMO / "demo.pt2", "--target", "cuda:sm_80").stdout
    assert re.search(r"blocks\.0\.qkv +matmul f32.* declined by hopper_gemm: \w", printed)


def test_usage_errors_and_folders_that_are_no_bundle(tmp_path):
    assert "--output is required" in ingot("compile", "model.pt2", status=2).stderr
    assert "is not a bundle" in ingot("inspect", tmp_path, status=1).stderr
    (tmp_path / "bundle.json").write_text('{"format_version": 99}')
    assert "has format version 99" in ingot("bench", tmp_path, status=1).stderr


def test_a_compiled_model_checks_its_inputs_and_weights(tmp_path):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Embedding(5, 3)

        def forward(self, ids, scale):
            return self.table(ids) * scale[:, None]

    sizes = {0: 2 * torch.export.Dim("half", min=1, max=4)}
    ids, scale = torch.tensor([1, 2, 3, 4]), torch.ones(4)
    bundle = Bundle(tmp_path, Model(), [ids, scale], dynamic_shapes=(sizes, sizes))
    assert "input 'ids' has type f32, expected i64" in bundle.error(ids / 2, scale)
    assert "input 'ids' has size 10 on axis 0, expected 0 to 8" in bundle.error(torch.zeros(10).long(), torch.ones(10))
    assert "input 'ids' has size 3 on axis 0, expected 0 to 8 in steps of 2" in bundle.error(ids[:3], scale[:3])
    assert "input 'scale' has shape [2], expected [4]" in bundle.error(ids, scale[:2])
    assert "an index was out of range in table" in bundle.error(ids + 1, scale)
    weights = bundle.path / "weights.safetensors"
    os.truncate(weights, weights.stat().st_size - 1)
    assert "weights.safetensors is cut short" in bundle.error(ids, scale)
