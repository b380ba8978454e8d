"""Has the installed quack compile its kernel for each case of rows, and writes a plan that launches it as quack does.

It needs no GPU. A case that quack refuses gets a missing.txt with the reason instead.
"""

import argparse
import os
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernel_cases import SHORT_NAMES, RowProblem, case_folder, row_problems

IGNORED_CLASS = ("i32", -100)

# A parameter's type in a plan's signature, and its argument.
Parameter = tuple[str, Any]


@dataclass
class Call:
    """The tensors are in the order of the case's inputs and results."""

    compiled: Any
    inputs: dict[str, str]
    outputs: dict[str, str]
    # Where the kernel stays and goes from row to row: how many clusters quack starts.
    clusters: int | None = None
    parameters: list[Parameter] = field(default_factory=list)


class Tensors:
    """A problem's tensor types, and CuTe DSL's structs: a pointer, the dynamic sizes and the dynamic strides."""

    def __init__(self, problem: RowProblem) -> None:
        self.element, self.rows, self.width = SHORT_NAMES[problem.dtype], problem.rows, problem.width
        self.matrix_type = f"{self.element}[{self.rows}, {self.width}]"
        self.vector_type = f"{self.element}[{self.width}]"
        self.statistic_type = f"f32[{self.rows}, 1]"
        self.target_type = f"i64[{self.rows}]"

    def read(self, name: str) -> Parameter:
        return f"{{const {self.element}*, i32, i64}}", [name, self.rows, self.width]

    def written(self, name: str) -> Parameter:
        return f"{{{self.element}*, i32, i64}}", [name, self.rows, self.width]

    def vector(self, name: str) -> Parameter:
        return f"{{const {self.element}*}}", [name]

    def of_each_row(self, name: str, element: str = "const f32") -> Parameter:
        return f"{{{element}*, i32}}", [name, self.rows]


def softmax_forward(t: Tensors, dtype: Any) -> Call:
    from quack.softmax import Softmax

    compiled = Softmax.compile(dtype, dtype, t.width)
    return Call(compiled, {"x": t.matrix_type}, {"y": t.matrix_type}, parameters=[t.read("x"), t.written("y")])


def softmax_backward(t: Tensors, dtype: Any) -> Call:
    from quack.softmax import SoftmaxBackward

    compiled = SoftmaxBackward.compile(dtype, dtype, dtype, t.width)
    call = Call(compiled, {"dy": t.matrix_type, "y": t.matrix_type}, {"dx": t.matrix_type})
    call.parameters = [t.read("dy"), t.read("y"), t.written("dx")]
    return call


def cross_entropy_forward(t: Tensors, dtype: Any) -> Call:
    from cutlass import Int64
    from quack.cross_entropy import CrossEntropy

    compiled = CrossEntropy.compile(dtype, Int64, None, t.width, False, False, None, None)
    call = Call(compiled, {"x": t.matrix_type, "target": t.target_type}, {"loss": f"f32[{t.rows}]"})
    call.parameters = [t.read("x"), t.of_each_row("target", "const i64"), t.of_each_row("loss", "f32"), IGNORED_CLASS]
    return call


def cross_entropy_backward(t: Tensors, dtype: Any) -> Call:
    from cutlass import Int64
    from quack.cross_entropy import CrossEntropyBackward

    inputs = {"x": t.matrix_type, "target": t.target_type, "lse": t.statistic_type, "dloss": t.statistic_type}
    call = Call(CrossEntropyBackward.compile(dtype, Int64, t.width, None), inputs, {"dx": t.matrix_type})
    call.parameters = [
        t.read("x"),
        t.of_each_row("target", "const i64"),
        ("{const f32*, i32, i64}", ["dloss", t.rows, 1]),
        t.written("dx"),
        t.of_each_row("lse"),
        IGNORED_CLASS,
        ("i32", t.rows),
    ]
    return call


def norm_forward(t: Tensors, dtype: Any, centred: bool) -> Call:
    from quack.rmsnorm import _compile_rmsnorm_fwd

    vectors = ["weight", "bias"] if centred else ["weight"]
    bias = dtype if centred else None
    compiled = _compile_rmsnorm_fwd(dtype, dtype, None, dtype, bias, None, t.width, False, False, centred, False)
    call = Call(compiled, {"x": t.matrix_type} | dict.fromkeys(vectors, t.vector_type), {"y": t.matrix_type})
    call.parameters = [t.read("x"), *map(t.vector, vectors), t.written("y"), ("f32", 1e-5 if centred else 1e-6)]
    return call


def norm_backward(t: Tensors, dtype: Any, centred: bool, multiprocessors: int) -> Call:
    """quack leaves it to PyTorch to add up the outputs named partial, and so does kernel_speed.py."""
    from quack.rmsnorm import _compile_rmsnorm_bwd
    from quack.rmsnorm_config import _get_sm_count_hopper

    statistics, vectors = (["mean", "rstd"], ["weight", "bias"]) if centred else (["rstd"], ["weight"])
    clusters = _get_sm_count_hopper(t.width, multiprocessors)
    compiled = _compile_rmsnorm_bwd(t.width, *[dtype] * 4, centred, None, None, True, is_layernorm=centred)
    inputs = {"dy": t.matrix_type, "x": t.matrix_type} | dict.fromkeys(statistics, t.statistic_type)
    partials = {f"partial_{name}": f"f32[{clusters}, {t.width}]" for name in vectors}
    call = Call(compiled, inputs | dict.fromkeys(vectors, t.vector_type), {"dx": t.matrix_type} | partials, clusters)
    call.parameters = [t.read("x"), t.vector("weight"), t.read("dy"), *map(t.of_each_row, reversed(statistics))]
    call.parameters += [t.written("dx"), *(("{f32*, i32, i64}", [name, clusters, t.width]) for name in partials)]
    return call


def compile_call(problem: RowProblem, multiprocessors: int) -> Call:
    from quack.cute_dsl_utils import torch2cute_dtype_map

    t, dtype, is_forward = Tensors(problem), torch2cute_dtype_map[problem.dtype], problem.direction == "forward"
    if problem.operator == "softmax":
        return (softmax_forward if is_forward else softmax_backward)(t, dtype)
    if problem.operator == "cross entropy":
        return (cross_entropy_forward if is_forward else cross_entropy_backward)(t, dtype)
    centred = problem.operator == "layer norm"
    return norm_forward(t, dtype, centred) if is_forward else norm_backward(t, dtype, centred, multiprocessors)


def number_in(text: str, pattern: str) -> int:
    (found,) = set(re.findall(pattern, text))
    return int(found)


def geometry(call: Call, rows: int) -> dict[str, Any]:
    """Reads it from quack's compiled host code. The size of shared memory is known only once that is lowered."""
    host, lowered = call.compiled.__mlir__.rpartition("func.func")[2], str(call.compiled.ir_module)
    (shared,) = re.findall(r"\[0, 2\] : .*array<3 x i32>.*\n\s*llvm.store (%\d+),", lowered)
    before_store = lowered[: lowered.index("array<3 x i32>")]
    blocks = call.clusters or -(-rows // number_in(host, r'ceil_div.*"\?">, !cute.tile<"(\d+):'))
    cluster = number_in(host, r"cluster_dim\[%\w+\] \(%c1_i32, %c(\d+)_i32") if "cluster_dim" in host else 1
    return {
        "grid": [blocks, number_in(host, r"gridDim = \(%\w+, %c(\d+)_i32, %c1_i32\)")],
        "cluster": [1, cluster, 1],
        "shared": int(re.findall(rf"{shared} = llvm.mlir.constant\((\d+) : i64\)", before_store)[-1]),
    }


def plan_text(call: Call, rows: int) -> str:
    types, arguments = zip(*call.parameters, strict=True)
    tables = {
        "[inputs]": call.inputs,
        "[outputs]": call.outputs,
        "[kernels.quack]": {"binary": "quack.cubin", "signature": ", ".join(types)},
        "[[launch]]": {"kernel": "quack", **geometry(call, rows), "args": list(arguments)},
    }
    return "\n".join(
        f"{title}\n" + "".join(f"{key} = {value!r}\n" for key, value in table.items())
        for title, table in tables.items()
    )


def write_plan(folder: Path, problem: RowProblem, multiprocessors: int) -> None:
    from cutlass._mlir.ir import MLIRError

    folder.mkdir(parents=True, exist_ok=True)
    try:
        call = compile_call(problem, multiprocessors)
    except (AssertionError, ValueError, MLIRError) as refusal:
        (folder / "missing.txt").write_text(" ".join(str(refusal).split())[:200])
        return
    (folder / "quack.cubin").write_bytes(call.compiled.__cubin__)
    (folder / "plan.toml").write_text(plan_text(call, problem.rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for kernel_speed.py's --quack")
    parser.add_argument("--match", default="", help="a regular expression that picks cases")
    parser.add_argument("--multiprocessors", type=int, default=132, help="of the GPU that will run the plans")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as dumps:
        os.environ.update(CUTE_DSL_ARCH="sm_90a", CUTE_DSL_KEEP="cubin,ir", CUTE_DSL_DUMP_DIR=dumps)
        os.environ.update(QUACK_ARCH="90", QUACK_CACHE_ENABLED="0")
        for direction in ("forward", "backward"):
            for problem in row_problems(direction):
                name = f"rows_{direction}: {problem.name}"
                if re.search(options.match, name):
                    write_plan(case_folder(options.folder, name), problem, options.multiprocessors)


if __name__ == "__main__":
    main()
