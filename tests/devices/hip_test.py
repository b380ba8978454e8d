"""All that can be checked of a HIP bundle with no AMD GPU."""

import os
import re

import pytest
import torch
from harness import ROOT, export, ingot, installed, output_of, pinned
from stand_in import StandIn, files_in

DEMO = ROOT / "examples/demo/demo.pt2"
NO_AMD_GPU = pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="needs a machine with no AMD GPU")


def llvm(tool, *arguments):
    return output_of(pinned("build") / f"bin/llvm-{tool}", *arguments)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hip") / "bundle"
    ingot("compile", DEMO, "-o", folder, "--dtype", "f16", "--target", "hip:gfx942", "--target", "hip:gfx1100")
    return folder


@pytest.mark.parametrize(("architecture", "wavefront"), [("gfx942", 64), ("gfx1100", 32)])
def test_kernels_are_code_objects_of_the_targets_wavefront_that_do_not_spill(bundle, architecture, wavefront):
    objects = list(bundle.glob(f"kernels/*.{architecture}.hsaco"))
    assert objects
    for file in objects:
        notes = dict(re.findall(r"(\S+): +(\S+)", llvm("readelf", "--notes", file)))
        assert notes["amdhsa.target"].endswith(architecture)
        assert notes[".wavefront_size"] == str(wavefront)
        assert notes[".vgpr_spill_count"] == "0"


@pytest.mark.parametrize("kernel", ["warp_gemm", "warp_attention"])
def test_cdna_multiplies_with_mfma(bundle, kernel):
    file = next(bundle.glob(f"kernels/{kernel}*.gfx942.hsaco"))
    assert "v_mfma_f32_16x16x16_f16" in llvm("objdump", "--disassemble", file)


def test_the_wrapper_builds_with_and_agrees_with_the_real_headers(bundle):
    compiler = [pinned("build") / "bin/g++", "-std=c++20", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__"]
    headers = installed("triton") / "triton/backends/amd/include"  # HIP 7.1's; conda-forge's runtime has none.
    compiler += ["-I", bundle / "include", "-I", ROOT, "-isystem", headers]
    assert output_of(*compiler, ROOT / "tests/devices/hip_abi.cpp") == ""
    assert output_of(*compiler, "-include", "hip/hip_runtime_api.h", bundle / "demo.cpp") == ""


@NO_AMD_GPU
def test_the_real_runtime_has_every_call_and_finds_no_gpu(bundle):
    error = ingot("bench", bundle, env=os.environ | {"ROCM_PATH": pinned("hip")}, status=1).stderr
    assert "the HIP runtime finds no GPU" in error


@pytest.mark.parametrize("gpu", ["0x942", "0x1100"])
def test_each_gpu_gets_its_code_objects_within_the_runtimes_rules(bundle, tmp_path, gpu):
    driver = StandIn(tmp_path, f"0x908 {gpu}")
    ingot("bench", bundle, "--runs", 10, "--device", 1, env=driver.environment)
    calls = driver.calls()
    assert calls["hipModuleLoadData"] == len(list(bundle.glob(f"kernels/*.gfx{gpu[2:]}.hsaco")))
    assert calls["hipModuleLaunchKernel"] == calls["hipGraphAddKernelNode"] and calls["hipGraphLaunch"] == 12


@pytest.mark.parametrize(
    ("gpus", "variables", "words"),
    [
        ("none", {}, "the HIP runtime finds no GPU"),
        ("0x942", {"STAND_IN_VERSION": "60032830"}, "the HIP runtime is too old: it is version 6.0, and 6.1 is needed"),
        ("0x90a", {}, "demo was built for hip:gfx942, hip:gfx1100, but this GPU is gfx90a"),
    ],
)
def test_a_machine_that_cannot_run_the_bundle(bundle, tmp_path, gpus, variables, words):
    assert words in ingot("bench", bundle, env=StandIn(tmp_path, gpus, **variables).environment, status=1).stderr


@pytest.mark.skipif(os.path.exists("/opt/rocm"), reason="needs a machine with no ROCm")
def test_a_machine_with_no_runtime(bundle, tmp_path):
    error = ingot("bench", bundle, env=os.environ | {"ROCM_PATH": tmp_path}, status=1).stderr
    assert "no HIP runtime is installed" in error


def test_one_library_serves_one_vendor(tmp_path):
    error = ingot("compile", DEMO, "-o", tmp_path, "--target", "hip:gfx942", "--target", "cuda:sm_90a", status=1).stderr
    assert "hip:gfx942 and cuda:sm_90a cannot share a library" in error


def test_cuda_and_hip_bundles_differ_only_in_what_the_overrides_and_the_kernel_choice_supply(tmp_path):
    """Without a product these two targets choose the same kernels, so nothing else may differ."""
    model = torch.nn.Sequential(
        torch.nn.Embedding(96, 64), torch.nn.LayerNorm(64), torch.nn.GELU(), torch.nn.Softmax(2)
    )
    export(tmp_path / "model.pt2", model, [torch.randint(96, (2, 8))], [{1: torch.export.Dim.DYNAMIC}])

    def neutral_files(target, words):
        device = target.partition(":")[0]
        ingot("compile", tmp_path / "model.pt2", "-o", tmp_path / device, "--target", target, "--no-build")
        own = {file.name for file in (ROOT / "device_overrides" / device / "shipped").iterdir()}
        own |= {"mma_tile.h", "mfma_tile.h", "bundle.json"}  # What the preludes include, and the record of choices.

        def neutral(text):
            text = re.sub(r"_[0-9a-f]{12}", "", text)
            text = "\n".join(line for line in text.splitlines() if not any(name in line for name in own))
            for position, word in enumerate(words):
                text = text.replace(word, f"<{position}>")
            return text

        files = files_in(tmp_path / device).items()
        kept = [(str(path), data) for path, data in files if path.name not in own and path.suffix != words[-1]]
        return sorted((neutral(path), neutral(data.decode("latin-1"))) for path, data in kept)

    cuda = neutral_files("cuda:sm_86", ["cuda:sm_86", "cuda_sm_86", "sm_86", "kDLCUDA,", ".cubin"])
    hip = neutral_files("hip:gfx1100", ["hip:gfx1100", "hip_gfx1100", "gfx1100", "kDLROCM,", ".hsaco"])
    assert len(cuda) > 30 and cuda == hip
