"""Run as a script, this leaves `shift` in Triton's cache, as its launcher would have compiled it for an H100,
or for the AMD GPU that the argument names."""

import sys

import triton
import triton.language as tl


@triton.heuristics({"BLOCK": lambda arguments: 64})
@triton.jit
def shift(x, out, n, step, amount, BLOCK: tl.constexpr, TYPE: tl.constexpr = tl.float32):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at * step, tl.load(x + at * step, at < n).to(TYPE) + amount, at < n)


if __name__ == "__main__":
    types = {"x": "*fp32", "out": "*fp32", "n": "i32", "step": "constexpr", "amount": "fp32"}
    constants = {"step": 1, "BLOCK": 64, "TYPE": tl.float32}
    aligned = {(i,): [["tt.divisibility", 16]] for i in range(3)}
    target = ("cuda", 90, 32)
    if len(sys.argv) > 1:
        target = ("hip", sys.argv[1], 64)
        aligned[(0,)].append(["tt.pointer_range", 32])
    source = triton.compiler.ASTSource(shift.fn, types | dict.fromkeys(constants, "constexpr"), constants, aligned)
    triton.compile(source, target=triton.backends.compiler.GPUTarget(*target))
