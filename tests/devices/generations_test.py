"""One library for several NVIDIA generations."""

import json
import shutil
import subprocess

import pytest
import torch
from harness import Bundle, assert_close, ingot
from stand_in import StandIn


def model_and_input():
    torch.manual_seed(0)
    return torch.nn.Linear(64, 64).half(), torch.randn(40, 64).half()


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    model, x = model_and_input()
    return Bundle(tmp_path_factory.mktemp("both"), model, [x], "--target", "cuda:sm_80", target="cuda:sm_90a")


def rebuilt_with_only(bundle, folder, suffix):
    """The library with every other form of its kernels spoilt, so that it runs only if it picks this one."""
    shutil.copytree(bundle.path, folder)
    for image in folder.glob("kernels/*"):
        if image.suffix != ".cu" and not image.name.endswith(suffix):
            image.write_text("spoilt")
    subprocess.run(["g++", "-std=c++17", "-shared", "-fPIC", "model.cpp", "-o", "libmodel.so"], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize(
    ("suffix", "gpus"),
    [(".sm_80.cubin", ["80", "86", "89"]), (".sm_90a.cubin", ["90"]), (".ptx", ["87", "100", "120"])],
)
def test_each_gpu_gets_the_best_form(bundle, tmp_path, suffix, gpus):
    library = rebuilt_with_only(bundle, tmp_path / "bundle", suffix)
    for gpu in gpus:
        driver = StandIn(tmp_path, gpu)
        ingot("bench", library, "--runs", 1, env=driver.environment)
        assert ("cuTensorMapEncodeTiled" in driver.calls()) == (gpu == "90")


def test_an_older_gpu_is_told_what_the_library_has(bundle, tmp_path):
    error = ingot("bench", bundle.path, env=StandIn(tmp_path, "75").environment, status=1).stderr
    assert "model was built for cuda:sm_90a, cuda:sm_80, cuda:compute_80, but this GPU is sm_75" in error


def test_a_driver_older_than_the_toolkit_is_named(bundle, tmp_path):
    if "release 13" not in json.loads((bundle.path / "bundle.json").read_text())["toolkit"]:
        pytest.skip("needs nvcc 13")
    error = ingot("bench", bundle.path, env=StandIn(tmp_path, STAND_IN_VERSION="12080").environment, status=1).stderr
    assert "it supports CUDA 12.8, and model was compiled with CUDA 13." in error and "driver 580" in error


def test_a_part_with_no_room_for_large_clusters_gets_another_kernel(tmp_path):
    bundle = Bundle(tmp_path, lambda x: x.softmax(-1), [torch.randn(300, 1 << 18)], target="cuda:sm_90a")
    assert "!run.can_launch(" in (bundle.path / "model.cpp").read_text()
    for blocks in ("8", "16"):
        driver = StandIn(tmp_path, STAND_IN_CLUSTER=blocks)
        ingot("bench", bundle.path, "--runs", 1, env=driver.environment)
        assert driver.calls()["cuLaunchKernelEx"] == 4


def test_the_targets_share_one_copy_of_the_weights(bundle):
    assert [file.name for file in bundle.path.glob("weights*")] == ["weights.safetensors"]
    assert (bundle.path / "weights.safetensors").stat().st_size < 1.2 * 64 * 64 * 2


def test_the_ptx_has_the_warp_level_instructions(bundle):
    (ptx,) = bundle.path.glob("kernels/warp_gemm*.ptx")
    assert all(word in ptx.read_text() for word in ("mma.sync.aligned.m16n8k16", "cp.async.cg", "ldmatrix"))


@pytest.mark.gpu
def test_hopper_picks_its_own_kernels(bundle, tmp_path):
    model, x = model_and_input()
    picky = Bundle(tmp_path, model, [x], target="cuda:sm_90a")
    picky.path = rebuilt_with_only(bundle, tmp_path / "both", ".sm_90a.cubin")
    assert_close(picky(x)["output_0"], model.float()(x.float()).detach(), 2e-3)
