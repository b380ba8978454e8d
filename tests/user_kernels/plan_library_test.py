"""Plans as libraries of their own."""

import shutil
import subprocess
import sys
import warnings

import pytest
import torch
from harness import ROOT, ingot
from plan_harness import EXAMPLES, HOPPER, KERNELS, Library, dumped_example, nvcc, unwrapped, write_plan
from safetensors.torch import save_file

EVERYTHING = """
[sizes]
n = { max = 1000 }
[let]
blocks = "cdiv(n, 128)"

[inputs]
x = "f32[n]"
codes = "i32[n]"
cube = "i32[2, 3, 4, 24]"
[inout]
total = "f32[n]"
[scalars]
a = "f32"
new = "i64"
[weights]
table = { file = "w.safetensors", tensor = "layer.table", type = "f32[width]" }
[state]
count = "f32[width]"
[temporaries]
scaled = "f32[n]"
[outputs]
chosen = "f32[n]"
flipped = "i32[n]"
clamped = "f32[n]"
reversed = "i32[2, 3, 4, 24]"
sevens = "bf16[new]"
counted = "f32[width]"
tail = "f32[width - 2]"

[kernels.scale]
source = "KERNELS"
defines = { OFFSET = "{width * 2}" }
[kernels.negate]
source = "KERNELS"
[kernels.accumulate]
source = "KERNELS"
[kernels.clamp]
source = "KERNELS"
entry = "demo::clamp"
[kernels.reverse]
source = "KERNELS"
entry = "reverse<int>"

[[launch]]
kernel = "scale"
grid = "blocks"
block = 128
args = ["n", "a", "x", "scaled"]
[[launch]]
when = "n <= 4"
copy = "scaled"
to = "chosen"
[[launch]]
when = "n > 4"
kernel = "negate"
grid = "blocks"
block = 128
args = ["n", "scaled", "chosen"]
[[launch]]
kernel = "negate"
grid = "blocks"
block = 128
args = ["n", "codes", "flipped"]
[[launch]]
kernel = "accumulate"
grid = "blocks"
block = 128
args = ["n", "x", "null", "total"]
[[launch]]
kernel = "clamp"
grid = "blocks"
block = 128
args = [["x", "n", { struct = { high = "1 / width", unused = 0, low = -0.5 } }, "clamped"]]
[[launch]]
kernel = "reverse"
grid = [4, 3, 2]
block = [4, 3, 2]
shared = "24 * cube.itemsize"
args = ["cube", "reversed"]
[[launch]]
memset = "sevens"
value = 7.5
[[launch]]
kernel = "accumulate"
grid = 1
block = 32
args = ["width", "table", "null", "count"]
[[launch]]
copy = "count"
to = "counted"
[[launch]]
kernel = "negate"
grid = 1
block = 32
args = ["tail.numel", { tensor = "table", offset = 2 }, "tail"]
"""


def test_every_kind_of_buffer_argument_and_step(tmp_path, target):
    table = torch.randn(5)
    save_file({"layer.table": table}, tmp_path / "w.safetensors")
    library = Library(tmp_path, EVERYTHING, target)
    for n in (0, 3, 300):
        x, total, codes = torch.randn(n), torch.randn(n), torch.arange(n, dtype=torch.int32)
        cube = torch.randint(99, (2, 3, 4, 24), dtype=torch.int32)
        inputs = {"x": x, "codes": codes, "cube": cube, "total": total, "a": 1.5, "new": 9}
        expected = {
            "chosen": (1.5 * x + 10) * (1 if n <= 4 else -1),
            "flipped": ~codes,
            "total": total + x,
            "clamped": x.clamp(-0.5, 0.2),
            "reversed": cube.flip(-1),
            "sevens": torch.full((9,), 7.5, dtype=torch.bfloat16),
            "counted": table,
            "tail": -table[2:],
        }
        torch.testing.assert_close(library(**inputs), expected)
    assert "expected 0 to 1000" in library.error(**{**inputs, "x": torch.zeros(1001)})


SIZED = """
[inputs]
x = "f32[4]"
[scalars]
n = "i64"
[outputs]
out = "f32[4]"
[kernels.scale]
source = "KERNELS"
[[launch]]
when = "n != 7"
kernel = "scale"
grid = 1
block = 4
args = ["n", 2, "x", "out"]
"""


def test_sizes_that_a_run_cannot_serve_are_errors(tmp_path):
    library = Library(tmp_path, SIZED)
    x = torch.randn(4)
    assert torch.equal(library(x=x, n=2**31 - 1)["out"], 2 * x)
    assert "2147483648 does not fit a 32-bit kernel parameter in plan.toml:10" in library.error(x=x, n=2**31)
    assert "no launch writes the output 'out'" in library.error(x=x, n=7)


def test_a_changed_header_is_noticed_and_bundles_repeat(tmp_path):
    sources = shutil.copytree(KERNELS.parent, tmp_path / "a folder")
    plan = write_plan(sources, SIZED.replace("KERNELS", "kernels.cu"))

    def cubin():
        ingot("compile", plan, "-o", tmp_path / "out", "--target", HOPPER, "--no-build")
        return next((tmp_path / "out").glob("kernels/*.cubin")).read_bytes()

    first = cubin()
    assert cubin() == first
    (sources / "helpers.h").write_text((sources / "helpers.h").read_text() + "#define OFFSET 3\n")
    assert cubin() != first


@pytest.mark.parametrize("kind", ["cu", "cubin"])
def test_the_starter_plan_compiles(tmp_path, kind):
    shutil.copy(EXAMPLES / "cubin" / "axpy.cu", tmp_path)
    nvcc("-cubin", "-arch=sm_90a", tmp_path / "axpy.cu", "-o", tmp_path / "axpy.cubin")
    starter = ingot("inspect", tmp_path / f"axpy.{kind}").stdout
    assert "symbol axpy, at most 256 threads" in starter
    assert ("axpy(int n, float a, const float* x, const float* y, float* out)" in starter) == (kind == "cu")
    assert starter.count("[outputs]") == 1
    assert "1 launches" in ingot("inspect", write_plan(tmp_path, starter), "--target", HOPPER).stdout


def test_inspect_lists_overloads_and_templates():
    listing = ingot("inspect", KERNELS, "--target", "host").stdout
    assert "demo::negate(int n, const int* x, int* out)" in listing
    assert "demo::negate(int n, const float* x, float* out)" in listing
    assert "reverse<T>, a template" in listing


FORMS = {
    "cubin": ["-cubin", "-arch=sm_90"],
    "ptx": ["-ptx", "-arch=sm_80"],
    "fatbin": ["-fatbin", "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90a,code=sm_90a"],
    "zstd": ["-fatbin", "-arch=sm_90a", "-Xfatbin=-compress-all", "--compress-mode=size"],
    "lz4": ["-fatbin", "-arch=sm_90a", "-Xfatbin=-compress-all", "--compress-mode=speed"],
}


def bare_binary(folder, form):
    nvcc(*FORMS[form], EXAMPLES / "cubin" / "axpy.cu", "-o", folder / "axpy.cubin")
    return shutil.copy(EXAMPLES / "cubin" / "plan.toml", folder / "plan.toml")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_binary_becomes_a_cubin_for_the_target(tmp_path, form):
    ingot("compile", bare_binary(tmp_path, form), "-o", tmp_path / "out", "--target", HOPPER, "--no-build")
    listing = ingot("inspect", next((tmp_path / "out").glob("kernels/*.cubin"))).stdout
    assert "for cuda:sm_90" in listing and "axpy(<4 bytes>, <4 bytes>, <8 bytes>, <8 bytes>, <8 bytes>)" in listing


def test_each_target_takes_its_own_binary(tmp_path):
    for architecture in ("sm_80", "sm_90a"):
        nvcc("-cubin", f"-arch={architecture}", KERNELS, "-o", tmp_path / f"{architecture}.cubin")
    binaries = 'binary = { sm_80 = "sm_80.cubin", "cuda:sm_90a" = "sm_90a.cubin" }'
    plan = write_plan(tmp_path, SIZED.replace('source = "KERNELS"', binaries))
    ingot("compile", plan, "-o", tmp_path / "out", "--target", HOPPER, "--target", "cuda:sm_80", "--no-build")
    for architecture in ("sm_80", "sm_90a"):
        shipped = next((tmp_path / "out").glob(f"kernels/*.{architecture}.cubin"))
        assert shipped.read_bytes() == (tmp_path / f"{architecture}.cubin").read_bytes()
    assert "has no binary for cuda:sm_89" in ingot("inspect", plan, "--target", "cuda:sm_89", status=1).stderr


def test_the_cutlass_example_passes_its_struct_by_clangs_layout(tmp_path):
    ingot("compile", EXAMPLES / "cutlass/plan.toml", "-o", tmp_path, "--target", HOPPER, "--no-build")
    fields = "{{0, a_in}, {8, b_in}, {16, c_out}, {24, int32(m)}, {28, int32(n)}, {32, int32(k)}}"
    assert f"structure(40, {fields})" in unwrapped(tmp_path / "plan.cpp")


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["cubin", "ptx", "zstd"])
def test_the_bare_binary_example(tmp_path, form):
    x, y = torch.randn(2, 1000)
    out = Library(tmp_path, bare_binary(tmp_path, form), HOPPER)(x=x, y=y, a=0.25)["out"]
    torch.testing.assert_close(out, 0.25 * x + y)


@pytest.mark.gpu
def test_the_cutlass_example(tmp_path):
    a, b = torch.randn(128, 48).half(), torch.randn(192, 48).half()
    c = Library(tmp_path, EXAMPLES / "cutlass/plan.toml", HOPPER)(a=a, b=b)["c"]
    torch.testing.assert_close(c, a.float() @ b.float().T, atol=1e-4, rtol=1e-4)


@pytest.mark.gpu
def test_the_cute_dsl_example(tmp_path):
    x, y = torch.randn(2, 1000)
    out = Library(tmp_path, dumped_example("cute_dsl", tmp_path), HOPPER)(x=x, y=y, scale=3.0)["out"]
    torch.testing.assert_close(out, (x - y).square() * 3)


HOPPER_FEATURES = f"""
inputs.x = "f32[4, 32]"
temporaries.sum = "f32[1]"
outputs = {{ swapped = "f32[4, 32]", centred = "f32[4, 32]", canvas = "f32[6, 16]" }}
kernels.swap_in_cluster.source = "{KERNELS.with_name("hopper.cu")}"
kernels.subtract_sum.source = "{KERNELS.with_name("hopper.cu")}"
kernels.store_tile.source = "{KERNELS.with_name("hopper.cu")}"
launch = [
  {{ kernel = "swap_in_cluster", grid = 4, block = 32, cluster = 2, args = ["x", "swapped"] }},
  {{ memset = "sum" }},
  {{ kernel = "subtract_sum", grid = 4, block = 32, cooperative = true, args = ["x", "sum", "centred"] }},
  {{ memset = "canvas", value = -1 }},
  {{ kernel = "store_tile", grid = 1, block = 32, args = [{{ tensor_map = "canvas", box = [4, 8] }}] }},
]
"""


@pytest.mark.gpu
def test_clusters_cooperative_launch_and_tensor_maps(tmp_path):
    x = torch.randint(9, (4, 32)).float()
    canvas = torch.full((6, 16), -1.0)
    canvas[1:5, 8:] = torch.arange(32).view(4, 8)
    expected = {"swapped": x[[1, 0, 3, 2]], "centred": x - x.sum(), "canvas": canvas}
    torch.testing.assert_close(Library(tmp_path, HOPPER_FEATURES, HOPPER)(x=x), expected)


def test_hopper_features_reach_the_generated_source(tmp_path):
    ingot("compile", write_plan(tmp_path, HOPPER_FEATURES), "-o", tmp_path / "out", "--target", HOPPER, "--no-build")
    source = unwrapped(tmp_path / "out" / "plan.cpp")
    assert "{32, 1, 1}, {2, 1, 1}, false, false" in source and "{32, 1, 1}, {1, 1, 1}, false, true" in source
    assert "TensorMap{canvas_out, kF32, 2, {16, 6}, {64}, {8, 4}, 0}" in source


def test_a_caller_may_update_a_tensor_in_place(tmp_path):
    plan = """
        inputs.x = "f32[n]"
        inout.total = "f32[n]"
        kernels.accumulate.source = "KERNELS"
        launch = [{ kernel = "accumulate", grid = 1, block = 32, args = ["n", "x", "null", "total"] }]
    """
    bundle, program = Library(tmp_path, plan).path, tmp_path / "in_place"
    source = KERNELS.with_name("in_place.cpp")
    subprocess.run(["g++", "-std=c++17", f"-I{bundle}/include", source, "-o", program, "-ldl"], check=True)
    assert subprocess.check_output([program, bundle], text=True) == "11 22 30\noutput 'total' overlaps input 'total'\n"


@pytest.mark.gpu
def test_the_launch_cost_benchmark_reports_each_launcher():
    report = subprocess.check_output([sys.executable, ROOT / "benchmarks" / "launch_cost.py"], text=True)
    assert report.count(" us\n") == 4
    warnings.warn(report, stacklevel=1)  # This puts the figures in the log.
