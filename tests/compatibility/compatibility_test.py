"""What a release wrote, or was written for, must keep working. Fix the product, never the files in v1, v2 or v3."""

import subprocess
import tarfile

import pytest
import torch
from harness import ROOT, ingot
from safetensors.torch import load_file, save_file

V1 = ROOT / "tests/compatibility/v1"
V2 = ROOT / "tests/compatibility/v2"
V3 = ROOT / "tests/compatibility/v3"
BUILD = "g++ -std=c++17 -shared -fPIC frozen.cpp -o libfrozen.so -ldl -pthread"
EXPECTED = load_file(V1 / "expected.safetensors")


@pytest.fixture
def old_bundle(tmp_path):
    with tarfile.open(V1 / "bundle.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "bundle"


def outputs(bundle, inputs):
    ingot("run", bundle, "--inputs", inputs, "--outputs", bundle / "outputs")
    return load_file(bundle / "outputs")


def test_a_c99_program_with_the_old_header_runs_a_new_library(old_bundle, tmp_path):
    new, client = tmp_path / "new", tmp_path / "client"
    ingot("compile", V1 / "frozen.pt2", "-o", new, "--target", "host")
    flags = ["-std=c99", "-pedantic-errors", "-Wall", "-Werror", f"-I{old_bundle}/include"]
    subprocess.run(["gcc", *flags, V1 / "client.c", "-o", client, "-ldl"], check=True)
    printed = subprocess.check_output([client, new / "libfrozen.so", new / "weights.safetensors"])
    assert list(map(float, printed.split())) == pytest.approx(EXPECTED["scores"].flatten().tolist(), abs=1e-5)


def test_an_old_bundle_builds_and_the_tool_packs_inspects_and_runs_it(old_bundle):
    subprocess.run(BUILD.split(), cwd=old_bundle, check=True)
    ingot("pack", old_bundle, V1 / "checkpoint.safetensors", "-o", old_bundle / "packed")
    assert (old_bundle / "packed").read_bytes() == (old_bundle / "weights.safetensors").read_bytes()
    assert "scores  f32[s0, 4]" in ingot("inspect", old_bundle).stdout
    assert "over 1 runs" in ingot("bench", old_bundle, "--runs", 1).stdout
    torch.testing.assert_close(outputs(old_bundle, V1 / "inputs.safetensors"), EXPECTED)


def test_a_version_2_program_runs_its_own_bundle_and_a_new_one(tmp_path):
    with tarfile.open(V2 / "bundle.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    old, new, client = tmp_path / "bundle", tmp_path / "new", tmp_path / "client"
    subprocess.run(BUILD.split(), cwd=old, check=True)
    ingot("compile", f"add={V2}/add.pt2", f"large={V2}/large.pt2", "-o", new, "--name", "frozen", "--target", "host")
    flags = ["-std=c99", "-pedantic-errors", "-Wall", "-Werror", f"-I{old}/include"]
    subprocess.run(["gcc", *flags, V2 / "client.c", "-o", client, "-ldl"], check=True)
    for bundle in old, new:
        printed = subprocess.check_output([client, bundle / "libfrozen.so", bundle / "weights.safetensors"], text=True)
        assert printed == "3 \n4 6 \n"
        assert "large" in ingot("inspect", bundle).stdout
        assert "over 1 runs" in ingot("bench", bundle, "--entry", "large", "--runs", 1).stdout


def test_a_version_3_program_generates_with_its_own_bundle_and_a_new_one(tmp_path):
    with tarfile.open(V3 / "bundle.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    old, new, client = tmp_path / "bundle", tmp_path / "new", tmp_path / "client"
    subprocess.run(BUILD.split(), cwd=old, check=True)
    ingot("compile", V3 / "checkpoint", "-o", new, "--name", "frozen", "--target", "host")
    flags = ["-std=c99", "-pedantic-errors", "-Wall", "-Werror", f"-I{old}/include"]
    subprocess.run(["gcc", *flags, V3 / "client.c", "-o", client, "-ldl"], check=True)
    for bundle in old, new:
        printed = subprocess.check_output([client, bundle / "libfrozen.so", bundle / "weights.safetensors"], text=True)
        assert printed == (V3 / "expected.txt").read_text()
    ingot("pack", old, V3 / "checkpoint", "-o", tmp_path / "packed")
    assert (tmp_path / "packed").read_bytes() == (old / "weights.safetensors").read_bytes()


def test_an_old_tuning_file_is_followed():
    flags = [ROOT / "examples/demo/demo.pt2", "--target", "cuda:sm_90a", "--dtype", "f16"]
    assert "gemm_64x96_half" not in ingot("inspect", *flags).stdout
    assert "gemm_64x96_half" in ingot("inspect", *flags, "--tuning", V1 / "tuning.txt").stdout


def test_an_old_plan(tmp_path):
    ingot("compile", V1 / "plan.toml", "-o", tmp_path / "plan", "--target", "host")
    x = torch.randn(3, 70)
    save_file({"x": x}, tmp_path / "inputs")
    torch.testing.assert_close(outputs(tmp_path / "plan", tmp_path / "inputs")["y"], (x * 2 + 70) * 0.5 + 3)
