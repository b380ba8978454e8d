"""Users' kernels for AMD GPUs: retargeted CUDA, HIP, code objects and Triton. All compile with no GPU."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from harness import ROOT, export, ingot, installed, pinned
from plan_harness import EXAMPLES, KERNELS, line_of, refusal, triton_environment, unwrapped, write_plan

CDNA, RDNA = "hip:gfx942", "hip:gfx1100"
CUDA_SOURCES = KERNELS.with_name("retarget")
HIP_SOURCE = KERNELS.with_name("wavefront.hip")
FUNCTIONS = KERNELS.with_name("triton_kernels.py")


def pinned_tool(name):
    return pinned("build") / "bin" / name


def plan_of(kernel, args='"n", "x", "out"', launch="block = 256", dtype="f32"):
    tensors = f'inputs.x = "{dtype}[n]"\noutputs.out = "{dtype}[n]"\n'
    step = f'[[launch]]\nkernel = "own"\ngrid = "cdiv(n, 256)"\n{launch}\nargs = [{args}]\n'
    return f"{tensors}[kernels.own]\n{kernel}\n{step}"


def generate(folder, source, *targets, flags=()):
    """Returns the wrapper's text and the warnings."""
    source = write_plan(folder, source) if isinstance(source, str) else source
    flags = [*flags, *(f"--target={target}" for target in targets)]
    done = ingot("compile", source, "-o", folder / "out", "--name", "own", "--no-build", *flags)
    return unwrapped(folder / "out" / "own.cpp"), done.stderr


def disassembly(folder, target=CDNA, kernel="own"):
    (file,) = (folder / "out" / "kernels").glob(f"{kernel}_*{target.removeprefix('hip:')}.hsaco")
    return subprocess.check_output([pinned_tool("llvm-objdump"), "-d", file], text=True)


def warned_lines(text):
    return re.findall(r"warning: \S*/(\S+:\d+): a warp size of 32 is hard-wired", text)


def test_one_cuda_source_gives_a_library_for_two_amd_gpus(tmp_path):
    plan = plan_of('source = "KERNELS"\nentry = "scale"', '"n", 2.0, "x", "out"', "block = 128")
    done = ingot("compile", write_plan(tmp_path, plan), "-o", tmp_path / "out", "--target", CDNA, "--target", RDNA)
    assert done.stderr.count("warning") == 0
    library = (tmp_path / "out" / "libplan.so").read_bytes()
    for target in (CDNA, RDNA):
        assert "<_Z5scaleifPKfPf>" in disassembly(tmp_path, target) and "global_store" in disassembly(tmp_path, target)
        assert f"amdgcn-amd-amdhsa--{target.removeprefix('hip:')}".encode() in library
    assert "the launch bound of scale is 128" in refusal(tmp_path, plan.replace("128", "256"), CDNA)
    assert "is const float*, but the plan gives 'x', a tensor of f64" in refusal(
        tmp_path, plan.replace("f32", "f64"), CDNA
    )


def test_only_cudas_own_names_change():
    source, header = CUDA_SOURCES / "count.cu", CUDA_SOURCES / "reduce.h"
    expected = f"// ---- {source}\n{source.read_text()}\n// ---- {header}\n{header.read_text()}"
    for cuda, hip in [
        ("#include <cuda_bf16.h>", "#include <hip/hip_bf16.h>"),
        ("<cuda_runtime.h>", "<hip/hip_runtime.h>"),
        ('"cuda_fp16.h"', "<hip/hip_fp16.h>"),
        ("const __nv_bfloat16*", "const __hip_bfloat16*"),
        ("__CUDA_ARCH__", "INGOT_CUDA_ARCH"),
        ("__CUDACC__", "__HIPCC__"),
        ("__ballot_sync(", "cuda_warp::ballot_sync("),
        ("__shfl_xor_sync(", "cuda_warp::shfl_xor_sync("),
        ("warpSize / 2", "cuda_warp::size / 2"),
        ("cudaStream_t", "hipStream_t"),
        ("cudaGetLastError() != cudaSuccess", "hipGetLastError() != hipSuccess"),
    ]:
        assert cuda in expected
        expected = expected.replace(cuda, hip)
    done = ingot("inspect", source, "--retargeted", "--target", CDNA)
    assert done.stdout == expected
    mask, size = line_of(source.read_text(), "& 31"), line_of(header.read_text(), "WARP_SIZE 32")
    assert warned_lines(done.stderr) == [f"count.cu:{mask}", f"reduce.h:{size}"]


def test_a_users_header_is_compiled_retargeted_and_anew_when_it_changes(tmp_path):
    sources = shutil.copytree(CUDA_SOURCES, tmp_path / "sources")
    plan = plan_of('source = "sources/count.cu"', '"x", "null", "null"', dtype="bf16").replace("outputs.", "inputs.")
    plan = 'outputs.sums = "f16[n]"\n' + plan.replace('"null"', '"sums"', 1)
    assert "warning" not in generate(tmp_path, plan, RDNA)[1]
    assert disassembly(tmp_path, RDNA).count("ds_bpermute_b32") == 5
    header = sources / "reduce.h"
    header.write_text(header.read_text().replace("warpSize / 2", "warpSize / 4"))
    generate(tmp_path, plan, RDNA)
    assert disassembly(tmp_path, RDNA).count("ds_bpermute_b32") == 4


def test_pasted_and_overloaded_names_keep_their_meaning(tmp_path):
    plan = plan_of(f'source = "{CUDA_SOURCES}/kept.cu"', '"out"', dtype="bf16")
    generate(tmp_path, plan, CDNA)
    code = disassembly(tmp_path)
    assert "<shift___nv_bfloat16>" in code and code.count("ds_bpermute_b32") == 3
    assert "0x40600000" in code, "the 3.5 of the source's own overload"


LANGUAGE = plan_of(
    f'source = "{CUDA_SOURCES}/language.cu"\nflags = ["--use_fast_math", "-lineinfo"]',
    '"x", [], ["out"], "null", ["n", 1]',
    "block = 256\nshared = 4096",
)


def test_the_common_device_language_compiles(tmp_path):
    warnings = generate(tmp_path, LANGUAGE, CDNA)[1]
    assert re.findall("warning: (.*)", warnings) == ["nvcc's flag -lineinfo is left out for hip:gfx942"]
    for instruction in ("v_exp_f32", "global_atomic_cmpswap", "global_atomic_inc", "s_barrier", "s_trap"):
        assert instruction in disassembly(tmp_path)
    too_much = LANGUAGE.replace("4096", "65537")
    assert "65537 bytes of dynamic shared memory, but hip:gfx942 has room for" in refusal(tmp_path, too_much, CDNA)


def source_lane(mode, lane, b, width):
    """The PTX manual's account of shfl.sync, for a lane from 0 to 31."""
    b, segment = b & 31, 32 - width
    first = lane & segment
    bound = first | (0 if mode == "up" else 31 & ~segment)
    j = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": first | b & ~segment}[mode]
    return j if (j >= bound if mode == "up" else j <= bound) else lane


@pytest.mark.parametrize(("lanes", "flags"), [(64, ["-D__GFX9__"]), (32, [])])
def test_each_half_of_a_wavefront_is_a_cuda_warp(tmp_path, lanes, flags):
    model, header = KERNELS.with_name("cuda_warp_model.cpp"), ROOT / "device_overrides/hip/cuda_on_hip"
    subprocess.run([pinned_tool("g++"), *flags, "-I", header, model, "-o", tmp_path / "model"], check=True)
    rows = [line.split() for line in subprocess.check_output([tmp_path / "model"], text=True).splitlines()]
    assert len(rows) == 87
    for name, *numbers in rows:
        given, width, *results = map(int, numbers)
        expected = []
        for lane in range(lanes):
            start = lane // 32 * 32
            members = [start + i for i in range(32) if given >> i & 1]
            voters = [member for member in members if member % 3 == 0 or member >= 48]
            of_members = {
                "ballot": sum(1 << voter - start for voter in voters),
                "any": bool(voters),
                "all": voters == members,
                "add": sum(members),
                "max": max(members, default=0),
            }
            expected.append(of_members[name] if width == 0 else start + source_lane(name, lane % 32, given, width))
        assert results == expected, (name, given, width)


def test_hard_wired_warps_are_found_by_what_they_mean(tmp_path):
    text = """constexpr int kWarpSize = 32;  // found
constexpr int kWarpsPerBlock = 32, kTile = 32;
__global__ void own(float* x, int n) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  x[thread >> 5] = 1;  // found
  x[thread % 32] = 2;  // found
  x[n % 32 + n / kTile + thread % warpSize] = 32;
  for (int i = 16; i > 0; i /= 2) x[0] += __shfl_down_sync(~0U, x[1], i);  // found
  for (int i = 16; i > 0; i /= 2) x[i] = 0;
  x[1] = __shfl_sync(~0U, x[2], 0, 32) + __shfl_sync(~0U, x[2], 0, 8);  // found
}
"""
    (tmp_path / "own.cu").write_text(text)
    found = [f"own.cu:{number}" for number, line in enumerate(text.splitlines(), 1) if "found" in line]
    assert warned_lines(ingot("inspect", tmp_path / "own.cu", "--retargeted", "--target", CDNA).stderr) == found


def test_what_cannot_be_retargeted_is_refused_with_each_line(tmp_path):
    (tmp_path / "lane.h").write_text('\n#define LANE(out) asm("mov.u32 %0, %%laneid;" : "=r"(out))\n')
    (tmp_path / "own.cu").write_text("""#include "lane.h"
__global__ void own(int n, const float* x, float* out) {
  LANE(n);
  asm("tanh.approx.f32 %0, %1;" : "=f"(out[n]) : "f"(x[n]));
#ifndef __HIPCC__
  asm volatile("bar.sync 0;");
#endif
  out[0] = __shfl_xor(x[0], 32);
}
""")
    message = refusal(tmp_path, plan_of('source = "own.cu"'), CDNA)
    assert "plan.toml:4: the source cannot be retargeted for hip:gfx942" in message
    assert re.findall(r"\n  \S*/(\S+: \S+ \S+)", message) == [
        "lane.h:2: inline PTX",
        "own.cu:4: inline PTX",
        "own.cu:8: __shfl_xor spans",
    ]
    message = ingot("inspect", EXAMPLES / "cutlass/plan.toml", "--target", CDNA, status=1).stderr
    assert re.search(r"gemm.cu:\d+: cute/\S+ is for NVIDIA GPUs only", message)
    (tmp_path / "own.cu").write_text("#define HALVES <cuda_fp16.h>\n#include HALVES\n")
    assert "own.cu:2: cuda_fp16.h is named by a macro" in refusal(tmp_path, plan_of('source = "own.cu"'), CDNA)
    (tmp_path / "own.cu").write_text("__global__ void own() {\n  __no_such_intrinsic();\n}\n")
    assert "own.cu:2:3: error: use of undeclared identifier" in refusal(tmp_path, plan_of('source = "own.cu"'), CDNA)


def test_hip_source_spans_the_targets_wavefront(tmp_path):
    plan = plan_of(f'source = {{ cuda = "missing.cu", hip = "{HIP_SOURCE}" }}')
    generate(tmp_path, plan, CDNA, RDNA)
    assert [disassembly(tmp_path, target).count("ds_bpermute_b32") for target in (CDNA, RDNA)] == [6, 5]
    assert "the kernel 'own' has no source for host" in refusal(tmp_path, plan)
    assert "is HIP, which cuda:sm_80 cannot run" in refusal(tmp_path, plan_of(f'source = "{HIP_SOURCE}"'), "cuda:sm_80")
    listing = ingot("inspect", HIP_SOURCE).stdout
    assert "sums(long long n, const float* x, float* out)\n#     symbol sums, at most 256 threads" in listing
    shutil.copy(HIP_SOURCE, tmp_path / "already.cu")
    assert ingot("inspect", tmp_path / "already.cu", "--retargeted").stdout.startswith("// Nothing in")


def test_the_headers_of_the_users_rocm_are_used(tmp_path, monkeypatch):
    """Triton's package has the real headers of HIP 7, apart from those of the 16-bit floats."""
    own = importlib.util.find_spec("triton")
    triton = Path(own.origin).parent if own else installed("triton") / "triton"
    (tmp_path / "rocm/llvm/bin").mkdir(parents=True)
    (tmp_path / "rocm/llvm/bin/clang++").symlink_to(pinned_tool("clang++"))
    (tmp_path / "rocm/include").symlink_to(triton / "backends/amd/include")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    (tmp_path / "own.cu").write_text("""static_assert(HIP_VERSION_MAJOR >= 6);
__global__ void own(int n, const float* x, float* out) {
  out[n] = __shfl_sync(0xffffffff, x[threadIdx.x], warpSize - 1);
}
""")
    generate(tmp_path, plan_of('source = "own.cu"'), CDNA)
    assert disassembly(tmp_path).count("ds_bpermute_b32") == 1


@pytest.fixture(scope="module")
def code_objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code_objects")
    generate(folder, plan_of(f'source = "{HIP_SOURCE}"'), CDNA, RDNA)
    return [next((folder / "out/kernels").glob(f"*{name}.hsaco")) for name in ("gfx942", "gfx1100")]


SIGNATURE = 'signature = "i64 n, const f32* x, f32* out"'


def test_code_objects_and_bundles_of_them_are_taken_as_they_are(tmp_path, code_objects):
    cdna, rdna = code_objects
    bundle = [f"--input={file}" for file in code_objects] + ["--type=bc", f"--output={tmp_path}/both.co"]
    names = "--targets=hipv4-amdgcn-amd-amdhsa--gfx942,hipv4-amdgcn-amd-amdhsa--gfx1100"
    subprocess.run([pinned_tool("clang-offload-bundler"), *bundle, names], check=True)
    for binary in (f'{{ gfx942 = "{cdna}", gfx1100 = "{rdna}" }}', '"both.co"'):
        generate(tmp_path, plan_of(f"binary = {binary}\n{SIGNATURE}"), CDNA, RDNA)
        taken = {file.read_bytes() for file in (tmp_path / "out/kernels").iterdir()}
        assert taken == {cdna.read_bytes(), rdna.read_bytes()}


@pytest.mark.parametrize(
    ("old", "new", "target", "message"),
    [
        ("", "", RDNA, "it has code for gfx942, which does not run on hip:gfx1100"),
        ("", "", "cuda:sm_80", "is code for an AMD GPU, which cuda:sm_80 cannot run"),
        ("i64 n", "i32 n", CDNA, "parameter 'n' of sums is i32, of 4 bytes, but it has 8 bytes in the binary"),
        ("i64 n", "f32* n", CDNA, "parameter 'n' of sums is f32*, but it is not a pointer in the binary"),
        ("f32* out", "i64 out", CDNA, "parameter 'out' of sums is i64, but it is a pointer in the binary"),
        (", f32* out", "", CDNA, "has 2 parameters, but its binary has 3, of [8, 8, 8] bytes"),
        ("block = 256", "block = 512", CDNA, "the block has 512 threads, but the launch bound of sums is 256"),
        ("args", "shared = 65536\nargs", CDNA, "hip:gfx942 has room for 64512"),
        ("args", "cluster = 2\nargs", CDNA, "hip:gfx942 has no clusters"),
        ('"x", "out"', '{ tensor_map = "x", box = [32] }, "out"', CDNA, "hip:gfx942 has no TMA"),
    ],
)
def test_a_launch_is_checked_against_the_code_object(tmp_path, code_objects, old, new, target, message):
    plan = plan_of(f'binary = "{code_objects[0]}"\n{SIGNATURE}')
    assert message in refusal(tmp_path, plan.replace(old, new), target)


def test_inspect_gives_a_plan_for_a_code_object(tmp_path, code_objects):
    shutil.copy(code_objects[0], tmp_path / "sums.hsaco")
    plan = ingot("inspect", tmp_path / "sums.hsaco").stdout
    assert "for hip:gfx942" in plan and "at most 256 threads, 1024 bytes of shared memory, wavefronts of 64" in plan
    assert 'signature = "i64, const f32*, f32*"' in plan
    assert '"sums"' in generate(tmp_path, plan, CDNA)[0]
    (tmp_path / "sums.hsaco").write_bytes(code_objects[0].read_bytes()[:1000])
    assert "sums.hsaco: it is cut off" in ingot("inspect", tmp_path / "sums.hsaco", status=1).stderr


@pytest.fixture
def with_triton(monkeypatch):
    for name in ("INGOT_PYTHON", "PYTHONPATH"):
        monkeypatch.setenv(name, triton_environment()[name])


def test_a_triton_functions_block_follows_the_wavefront(tmp_path, with_triton):
    kernel = f'triton = "{FUNCTIONS}"\nentry = "shift"\nconstants.BLOCK = 256\n'
    kernel += "options = { waves_per_eu = 1, maxnreg = 64 }"
    plan = plan_of(kernel, '"x", "out", "n", 1, 0.5', "")
    wrapper = generate(tmp_path, plan, CDNA, RDNA)[0]
    assert re.findall(r'"shift".*?\{(\d+), 1, 1\}', wrapper) == ["256", "128"]
    assert wrapper.count("{x_in, out_out, int32(n), scalar(float(0.5)), int64(0), int64(0)}") == 2
    assert "hip:gfx942 has no clusters" in refusal(tmp_path, plan.replace("maxnreg = 64", "num_ctas = 2"), CDNA)


def test_an_entry_of_tritons_cache_keeps_its_assumptions(tmp_path):
    environment = {**triton_environment(), "TRITON_CACHE_DIR": tmp_path / "cache"}
    subprocess.run([sys.executable, FUNCTIONS, "gfx942"], check=True, env=environment)
    entry = next(tmp_path.glob("cache/*/shift.hsaco")).parent
    plan = plan_of(f'triton_cache = "{entry}"', '"x", "out", "n", 0.5', "")
    wrapper = generate(tmp_path, plan, CDNA)[0]
    assert "{256, 1, 1}" in wrapper and "parameter 'x' of shift needs a tensor of less than 2 GiB" in wrapper
    assert "it has code for gfx942, which does not run on hip:gfx90a" in refusal(tmp_path, plan, "hip:gfx90a")
    assert "is code for an AMD GPU, which cuda:sm_90a cannot run" in refusal(tmp_path, plan, "cuda:sm_90a")


def test_operators_are_retargeted_or_declined(tmp_path):
    @torch.library.custom_op("hip_plans::l2_normalize", mutates_args=())
    def l2_normalize(x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(x, dim=-1)

    l2_normalize.register_fake(torch.empty_like)
    export(tmp_path / "model.pt2", lambda x: l2_normalize(x).relu(), [torch.randn(4, 64).bfloat16()])
    example = shutil.copytree(EXAMPLES / "cuda_operator", tmp_path / "example") / "plan.toml"
    example.write_text(example.read_text().replace('implements = "demo', 'implements = "hip_plans'))
    (tmp_path / "relu.cubin").touch()
    relu = 'implements = "aten::relu"\n' + plan_of('binary = "relu.cubin"', dtype="bf16").replace("[n]", "[*n]")
    flags = ["--kernels", example, "--kernels", write_plan(tmp_path, relu, "relu")]
    warnings = generate(tmp_path, tmp_path / "model.pt2", CDNA, flags=flags)[1]
    assert "l2_normalizeI14__hip_bfloat16Li128E" in disassembly(tmp_path, kernel="l2_normalize")
    assert warned_lines(warnings) == ["l2_normalize.cu:13", "l2_normalize.cu:14"]
    assert "the kernel 'own' is code for an NVIDIA GPU, which hip:gfx942 cannot run" in warnings
