"""Ingot's own declarations of CUDA's device functions give the binary that cuda_runtime.h gives."""

import re

import pytest
from harness import ROOT, output_of

TYPES = {"kFloat": ["float", "double"], "kInteger": ["u8", "i32", "i64"]}
TYPES["kAny"] = TYPES["kFloat"] + TYPES["kInteger"]
ATOMICS = """
  add_atomically(reinterpret_cast<float*>(x), {1.F});
  add_atomically(reinterpret_cast<double*>(x + 8), {1.0});
  add_atomically(reinterpret_cast<i32*>(x + 16), {1});
  add_atomically(reinterpret_cast<i64*>(x + 24), {i64{1}});
  x[0] = compare_and_swap(reinterpret_cast<uint64_t*>(x + 32), 1, 2);
  x[1] = shuffle_xor(compare_and_swap(reinterpret_cast<uint32_t*>(x + 40), 1, 2), 4);
  fence_for_device();
  set_graph_condition(x[2], x[3]);
"""


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90a"])
def test_every_operation_compiles_to_the_same_bytes(tmp_path, architecture):
    listed = re.findall(r"X\((\w+), (\d), (k\w+),", (ROOT / "codegen/graph/scalar_op.h").read_text())
    assert len(listed) > 60
    source = '#include "cuda_prelude.cuh"\n#include "scalar_ops.h"\nnamespace ingot_device {\n'
    for name, arity, domain in listed:
        operands = ", ".join(["x[0] != 0" if name == "where" else "x[0]", "x[1]", "x[2]"][: int(arity)])
        for kind in TYPES[domain]:
            source += f"INGOT_KERNEL(32) {name}_{kind}({kind}* x) {{ x[3] = op::{name}({operands}); }}\n"
    (tmp_path / "all.cu").write_text(f"{source}INGOT_KERNEL(32) atomics(u8* x) {{{ATOMICS}}}\n}}\n")
    command = [output_of(ROOT / "tools/find-nvcc").strip(), "-std=c++17", "-cubin", f"-arch={architecture}", "all.cu"]
    command += [f"-I{ROOT / folder}" for folder in ("runtime/shipped/kernels", "device_overrides/cuda/shipped")]
    output_of(*command, "-o", "with.cubin", cwd=tmp_path)
    output_of(*command, "-o", "without.cubin", "-D__CUDA_RUNTIME_H__", cwd=tmp_path)
    assert (tmp_path / "with.cubin").read_bytes() == (tmp_path / "without.cubin").read_bytes()
