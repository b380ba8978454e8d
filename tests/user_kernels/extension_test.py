"""The kernels of a PyTorch extension, as they are, and starter plans for templates."""

import shutil

import pytest
import torch
from harness import ROOT, ingot
from plan_harness import HOPPER, Library, line_of, refusal, write_plan

FOLDER = ROOT / "tests/user_kernels/sources/extension"
SOURCE = (FOLDER / "extension.cu").read_text()
PLAN = """
[inputs]
x = "f16[n]"
y = "f16[n]"
matrix = "f32[rows, columns]"
[outputs]
gated = "f16[n]"
turned = "f32[columns, rows]"
total = "f32[1]"
[kernels]
gate = { source = "extension.cu", entry = "demo::gate_kernel<at::Half>" }
transpose = { source = "extension.cu", entry = "demo::transpose_kernel<float>" }
sum = { source = "extension.cu", entry = "demo::sum_kernel<float>" }
[[launch]]
kernel = "gate"
grid = [2]
block = [64]
args = ["x", "y", "gated", "n"]
[[launch]]
kernel = "transpose"
grid = ["rows"]
block = [32]
args = ["matrix", "turned"]
[[launch]]
memset = "total"
[[launch]]
kernel = "sum"
grid = [1]
block = [32]
args = [["matrix.numel", 0.5], "matrix", "total"]
"""


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "an extension")


def test_its_kernels_run_with_pytorchs_types_accessors_and_helpers(folder, target):
    (folder / "extension.cu").write_bytes(("\ufeff" + SOURCE.replace("\n", "\r\n")).encode())
    x, y, matrix = torch.randn(300).half(), torch.randn(300).half(), torch.randn(5, 70)
    got = Library(folder, PLAN, target)(x=x, y=y, matrix=matrix)
    gated = ((x.relu() * 2 + y).float() / 4 - x).half()
    torch.testing.assert_close(got, {"gated": gated, "turned": matrix.T, "total": matrix.sum()[None] / 2})


@pytest.mark.parametrize("gpu", [HOPPER, "hip:gfx942"])
def test_its_kernels_compile_for_gpus(folder, gpu):
    plan = write_plan(folder, PLAN.replace("f16", "bf16").replace("at::Half", "c10::BFloat16"))
    assert "4 launches" in ingot("inspect", plan, "--target", gpu).stdout


def test_what_cannot_be_taken_is_named_by_its_line(folder):
    error = refusal(folder, PLAN.replace("demo::gate_kernel<at::Half>", "dropout_kernel"))
    assert f"extension.cu:{line_of(SOURCE, 'float draw')}: draw is left out, since it uses at::PhiloxCudaState" in error
    assert (
        f"extension.cu:{line_of(SOURCE, 'void dropout_kernel')}: dropout_kernel is left out, since it uses draw"
        in error
    )
    assert "it takes a whole tensor of rank 2" in refusal(
        folder, PLAN.replace('"matrix", "turned"', '"matrix", "total"')
    )

    (folder / "extension.cu").write_text(SOURCE.replace("gpuAtomicAdd(total", "gpuAtomicMul(total"))
    error = refusal(folder, PLAN)
    assert f"extension.cu:{line_of(SOURCE, 'gpuAtomicAdd')}:" in error and "Cut or rewrite the lines above" in error


def test_an_extensions_starter_plan_runs(folder):
    starter = ingot("inspect", folder / "extension.cu").stdout
    assert 'entry = "demo::gate_kernel<float>"' in starter and "dropout_kernel is left out" in starter
    x, y = torch.randn(2, 100)
    torch.testing.assert_close(Library(folder, starter)(x=x, y=y)["out"], (x.relu() * 2 + y) / 4 - x)


@pytest.mark.parametrize(
    ("head", "body", "entry"),
    [
        ("class T, class index_t, int THREADS, bool B, Mode M", "", "k<float, int, 256, false, Mode::kFast>"),
        ("class T, int N, class... Rest", "static_assert(sizeof(T) == 2 && N % 32 == 0);", "k<__half, 32>"),
        ("class T, class Op", "out[0] = Op::apply(x[0]);", "k<T, Op>"),
    ],
)
def test_a_starter_plan_for_a_template(tmp_path, head, body, entry):
    kernel = f"template <{head}> __global__ void k(const T* x, T* out, int n) {{ {body} }}"
    op = "struct Same { static __device__ float apply(float x) { return x; } };"
    (tmp_path / "k.cu").write_text(f"#include <cuda_fp16.h>\nenum class Mode {{ kFast }};\n{op}\n{kernel}\n")
    starter = ingot("inspect", tmp_path / "k.cu", "--target", "host").stdout
    assert f'entry = "{entry}"' in starter
    plan = write_plan(tmp_path, starter.replace('"k<T, Op>"', '"k<float, Same>"'))
    assert "1 launches" in ingot("inspect", plan, "--target", "host").stdout
