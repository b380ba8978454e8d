"""Triton functions and entries of Triton's cache. All compile with no GPU."""

import json
import subprocess
import sys

import pytest
import torch
from harness import Bundle, export, ingot
from plan_harness import EXAMPLES, HOPPER, KERNELS, Library, refusal, triton_environment, unwrapped, write_plan

FUNCTIONS = KERNELS.with_name("triton_kernels.py")
SHIFT = f"""
inputs.x = "f32[n]"
outputs.out = "f32[n]"
[kernels.shift]
triton = "{FUNCTIONS}"
constants = {{ BLOCK = 1024, TYPE = "f32" }}
[[launch]]
kernel = "shift"
grid = "cdiv(n, 1024)"
args = ["x", "out", "n", 1, 0.5]
"""
CLUSTERED = SHIFT.replace("[[launch]]", "options = { num_ctas = 2 }\n[[launch]]")


@pytest.fixture(autouse=True)
def with_triton(monkeypatch):
    for name in ("INGOT_PYTHON", "PYTHONPATH"):
        monkeypatch.setenv(name, triton_environment()[name])


def generated(folder, source, *flags, target=HOPPER):
    ingot("compile", source, "-o", folder / "out", "--name", "own", "--target", target, "--no-build", *flags)
    return unwrapped(folder / "out" / "own.cpp")


@pytest.fixture(scope="module")
def cached_plan(tmp_path_factory):
    cache = tmp_path_factory.mktemp("triton")
    subprocess.run([sys.executable, FUNCTIONS], check=True, env={**triton_environment(), "TRITON_CACHE_DIR": cache})
    kernel = SHIFT[SHIFT.index("triton =") : SHIFT.index("[[launch]]")]
    plan = SHIFT.replace(kernel, f'triton_cache = "{next(cache.glob("*/shift.cubin")).parent}"\n')
    return plan.replace("1024", "64").replace('"n", 1,', '"n",')


def test_constants_are_dropped_and_both_scratch_pointers_added(tmp_path):
    source = generated(tmp_path, write_plan(tmp_path, CLUSTERED))
    assert "{x_in, out_out, int32(n), scalar(float(0.5)), int64(0), int64(0)}" in source
    assert "{128, 1, 1}, {2, 1, 1}" in source
    assert "{2 * Index((n + 1023) / 1024)}" in source


@pytest.mark.parametrize("architecture", ["sm_90", "sm_100", "sm_120"])
def test_a_target_takes_the_specific_variant_that_triton_emits(tmp_path, architecture):
    generated(tmp_path, write_plan(tmp_path, SHIFT), target=f"cuda:{architecture}")
    (cubin,) = (tmp_path / "out").rglob("*.cubin")
    image = cubin.read_bytes()
    assert cubin.name.endswith(f".{architecture}.cubin") and image.startswith(b"\x7fELF")
    # The generation is a byte of e_flags: the second from ABI version 8 on, else the first.
    assert f"sm_{image[49 if image[8] >= 8 else 48]}" == architecture


def test_host_descriptors_with_and_without_tma(tmp_path):
    source = generated(tmp_path, EXAMPLES / "triton_matmul/plan.toml")
    assert "TensorMap{a_in, kF16, 2, {k, m}, {2 * k}, {64, 128}, 128}, int32(m), int32(k), int64(k), " in source
    # Triton halves a box that is wider than the swizzle.
    assert "TensorMap{c_out, kF16, 2, {n, m}, {2 * n}, {64, 128}, 128}" in source
    source = generated(tmp_path, EXAMPLES / "triton_matmul/plan.toml", target="cuda:sm_80")
    assert "a_in, int64(m), int64(k), int64(k), int64(1), unsigned_integer(0, 1), int32(m), int32(k)" in source


def test_global_scratch_is_real_memory(tmp_path):
    source = generated(tmp_path, EXAMPLES / "triton_scratch/plan.toml")
    assert "transpose_scratch_tmp, int64(0)}" in source
    manifest = json.loads((tmp_path / "out" / "bundle.json").read_text())
    assert manifest["plans"][0]["example_workspace_bytes"] == 8 * 8 * 2 * 128


def test_a_cache_entrys_assumptions_are_checked(tmp_path, cached_plan):
    source = generated(tmp_path, write_plan(tmp_path, cached_plan))
    assert "parameter 'n' of shift needs a multiple of 16" in source
    assert '{"x", kF32, 1, kInputShape0, 16, false}' in source
    for old, new, message in [
        ('"n", 0.5', "17, 0.5", "parameter 'n' of shift needs a multiple of 16"),
        (
            'inputs.x = "f32',
            'inputs.x = "f16',
            "parameter 'x' of shift is f32*, but the plan gives 'x', a tensor of f16",
        ),
        ('["x", "out"', '["out", "x"', "that is an input, and the kernel can write through that parameter"),
        ('"n", 0.5', '"n", 1, 0.5', "takes 4 arguments, but the plan gives 5"),
        ("args", "block = 64\nargs", "the block is [64, 1, 1], but shift was compiled for [128, 1, 1]"),
    ]:
        assert message in refusal(tmp_path, cached_plan.replace(old, new), HOPPER)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BLOCK =", "BLOKC =", "plan.toml:5: shift has no parameter 'BLOKC'; did you mean 'BLOCK'?"),
        (", 0.5]", "]", "shift(x, out, n, step, amount) takes 5 arguments, but the plan gives 4"),
        ("BLOCK = 1024", "BLOCK = 1000", "must be a power of 2"),
    ],
)
def test_mistakes_with_a_function(tmp_path, old, new, message):
    assert message in refusal(tmp_path, SHIFT.replace(old, new), HOPPER)


def normed_model():
    norms = torch.nn.RMSNorm(200, eps=1e-3), torch.nn.RMSNorm(200, elementwise_affine=False)
    torch.nn.init.normal_(norms[0].weight)
    return torch.nn.Sequential(torch.nn.Linear(32, 200), norms[0], torch.nn.ReLU(), norms[1]).requires_grad_(False)


def test_ligers_rms_norm_is_claimed_only_where_it_can_run(tmp_path):
    export(tmp_path / "model.pt2", normed_model(), [torch.randn(2, 3, 32)])
    flags = ["--kernels", EXAMPLES / "liger/plan.toml"]
    assert ingot("inspect", tmp_path / "model.pt2", *flags, "--target", HOPPER).stdout.count("  rms_norm_") == 2
    on_host = ingot("inspect", tmp_path / "model.pt2", *flags, "--target", "host")
    assert "plan.toml is not used" in on_host.stderr and "which host cannot run" in on_host.stdout


@pytest.mark.gpu
def test_ligers_rms_norm_replaces_the_built_in(tmp_path):
    # One norm only: each variant starts a Python that imports Liger, and with it most of PyTorch.
    model, x = normed_model()[:3], torch.randn(5, 3, 32)
    flags = ["--kernels", EXAMPLES / "liger/plan.toml"]
    bundle = Bundle(tmp_path, model, [x[:2]], *flags, target=HOPPER, dynamic_shapes=({0: torch.export.Dim("batch")},))
    assert bundle.inspect().count("  rms_norm_") == 1
    torch.testing.assert_close(bundle(x)["output_0"], model(x), atol=1e-4, rtol=1e-4)


@pytest.mark.gpu
def test_the_matmul_example(tmp_path):
    a, b = torch.randn(200, 136).half(), torch.randn(264, 136).half()
    c = Library(tmp_path, EXAMPLES / "triton_matmul/plan.toml", HOPPER)(a=a, b=b)["c"]
    torch.testing.assert_close(c.float(), a.float() @ b.float().T, atol=1e-2, rtol=1e-3)


@pytest.mark.gpu
def test_the_scratch_example(tmp_path):
    x = torch.randn(100, 260)
    assert torch.equal(Library(tmp_path, EXAMPLES / "triton_scratch/plan.toml", HOPPER)(x=x)["out"], x.T)


@pytest.mark.gpu
def test_clusters_and_cache_entries_run(tmp_path, cached_plan):
    x = torch.randn(4000)
    assert torch.equal(Library(tmp_path, CLUSTERED, HOPPER)(x=x)["out"], x + 0.5)
    library = Library(tmp_path, cached_plan, HOPPER)
    assert torch.equal(library(x=x)["out"], x + 0.5)
    assert "needs a multiple of 16" in library.error(x=x[:17])


def triton_op_model(folder):
    subprocess.run([sys.executable, "-B", KERNELS.with_name("export_triton_op.py"), folder / "model.pt2"], check=True)
    return folder / "model.pt2", "--kernels", write_plan(folder, 'implements = "plans::shift"' + SHIFT)


def test_a_triton_op_is_claimed(tmp_path):
    assert "int32(3000), scalar(float(0.5))" in generated(tmp_path, *triton_op_model(tmp_path))


@pytest.mark.gpu
def test_a_triton_op_runs_inside_its_model(tmp_path):
    x = torch.randn(3000)
    model, *flags = triton_op_model(tmp_path)
    assert torch.equal(Library(tmp_path, model, HOPPER, *flags)(x=x)["output_0"], (x * 2 + 0.5).relu())
