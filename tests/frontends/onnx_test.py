"""ONNX operators and graphs, against the standard's tests and onnxruntime."""

import random

import onnx_nodes
import pytest
import torch
from harness import assert_close
from onnx_harness import OnnxBundle, graph_of, helper, model_of, node, onnx
from torch import randn, tensor

F32, I64, BOOL = torch.float32, torch.int64, torch.bool


def test_a_sample_of_the_node_tests(target):
    cases = onnx_nodes.check_tests(random.Random(0).sample(onnx_nodes.node_tests(), 160), target, jobs=2)
    assert {case.name: case.detail for case in cases if case.verdict in ("wrong", "crashed")} == {}
    assert sum(case.verdict == "passed" for case in cases) >= 125


def test_a_small_loss_keeps_its_digits(target):
    tests = [test for test in onnx_nodes.node_tests() if "small_loss" in test.name or "small_log_prob" in test.name]
    if not tests:
        pytest.skip(f"onnx {onnx.__version__} has no such node tests")
    assert {case.verdict for case in onnx_nodes.check_tests(tests, target)} == {"passed"}


def test_attention_in_16_bits_keeps_its_digits_on_the_host():
    tests = [test for test in onnx_nodes.node_tests() if "attention_4d_causal_fp16" in test.name]
    assert [case.verdict for case in onnx_nodes.check_tests(tests)] == ["passed"] * 2


def test_named_dimensions_and_shape_subgraphs(tmp_path):
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape one", "length"),
        node("Range", "zero length one", "places"),
        node("Slice", "shape start end", "leading"),
        node("Concat", "leading heads", "wanted", axis=0),
        node("Reshape", "x wanted", "split"),
        node("ReduceSum", "mask", "total", keepdims=0),
    ]
    numbers = {"zero": 0, "one": 1, "start": [0], "end": [2], "heads": [2, -1]}
    inputs = {"x": (F32, ["batch", "length", 6]), "mask": (F32, ["batch", "length"])}
    model = model_of(nodes, inputs, "places split total", numbers)
    bundle = OnnxBundle(tmp_path, model, "--size", "length=1:16")
    for batch, length in (1, 1), (3, 16):
        bundle.check(randn(batch, length, 6), randn(batch, length))
    assert "expected 1 to 16" in bundle.error(randn(1, 17, 6), randn(1, 17))
    assert "'mask'" in bundle.error(randn(2, 4, 6), randn(3, 4))
    assert "f32[2, 5, 6]" in OnnxBundle(tmp_path, model, "--size", "batch=2", "--size", "length=5").inspect()


def test_branches_and_loops(tmp_path, target):
    turn = graph_of(
        [
            node("Mul", "value two", "doubled"),
            node("ReduceSum", "doubled", "sum", keepdims=0),
            node("Less", "sum limit", "more"),
        ],
        {"i": (I64, []), "going": (BOOL, []), "value": (F32, [3])},
        "more doubled sum",
    )
    step = graph_of(
        [node("Add", "state row", "next"), node("Neg", "next", "given")],
        {"state": (F32, [3]), "row": (F32, [3])},
        "next given",
    )
    sides = {
        f"{side}_branch": graph_of([node(kind, "x", side)], {}, side)
        for side, kind in [("then", "Sin"), ("else", "Exp")]
    }
    nodes = [
        node("If", "flag", "chosen", **sides),
        node("Loop", "most yes x", "last sums", body=turn),
        node("Scan", "x rows", "final stacked", body=step, num_scan_inputs=1),
    ]
    inputs = {"flag": (BOOL, []), "x": (F32, [3]), "limit": (F32, []), "rows": (F32, ["length", 3])}
    model = model_of(nodes, inputs, "chosen last sums final stacked", {"two": tensor(2.0), "most": 20, "yes": True})
    bundle = OnnxBundle(tmp_path, model, target=target)
    for flag, limit, length in (True, 100.0, 5), (False, 1e30, 1):
        bundle.check(tensor(flag), torch.rand(3), tensor(limit), randn(length, 3))


def test_a_loop_whose_sizes_follow_its_turn(tmp_path):
    nodes = [node("Unsqueeze", "i zero", "end"), node("Slice", "x zero end", "seen")]
    nodes += [node("ReduceSum", "seen zero", "sum", keepdims=0), node("Identity", "going", "more")]
    turn = graph_of(nodes, {"i": (I64, []), "going": (BOOL, [])}, "more sum")
    nodes = [node("Shape", "x", "length", end=1), node("Loop", "length yes", "sums", body=turn)]
    bundle = OnnxBundle(tmp_path, model_of(nodes, {"x": (F32, ["rows", 3])}, "sums", {"zero": [0], "yes": True}))
    for rows in 2, 11:
        bundle.check(randn(rows, 3))


def test_suppression_with_no_limit_on_any_number_of_boxes(tmp_path):
    inputs = {"boxes": (F32, [1, "count", 4]), "scores": (F32, [1, 2, "count"])}
    nodes = [node("NonMaxSuppression", "boxes scores most overlap", "kept")]
    model = model_of(nodes, inputs, "kept", {"most": [2**63 - 1], "overlap": tensor([0.3])})
    OnnxBundle(tmp_path, model).check(torch.rand(1, 40, 4), torch.rand(1, 2, 40))


def test_functions_take_their_callers_attributes(tmp_path):
    leak = node("LeakyRelu", "a", "b")
    leak.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT, ref_attr_name="slope"))
    function = helper.make_function(
        "own",
        "Leak",
        ["a"],
        ["b"],
        [leak],
        [helper.make_opsetid("", 21)],
        attribute_protos=[helper.make_attribute("slope", 0.5)],
    )
    nodes = [node("own.Leak", "x", "usual"), node("own.Leak", "usual", "steep", slope=3.0)]
    x = randn(9)
    OnnxBundle(tmp_path, model_of(nodes, {"x": x}, "usual steep", functions=[function])).check(x)


def levels(*shape, dtype=torch.uint8):
    return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max, shape, dtype=dtype)


def counts(*values):
    return tensor(values, dtype=torch.int32)


# For each of onnxruntime's operators: its inputs, its number of outputs, and its attributes.
CONTRIBUTED = {
    "BiasGelu": lambda: ([randn(2, 3, 8), randn(8)], 1, {}),
    "FastGelu": lambda: ([randn(2, 3, 8), randn(8)], 1, {}),
    "QuickGelu": lambda: ([randn(2, 8)], 1, {"alpha": 1.5}),
    "FusedMatMul": lambda: ([randn(2, 4, 3), randn(5, 4)], 1, {"transA": 1, "transB": 1, "alpha": 0.5}),
    "FusedGemm": lambda: ([randn(3, 4), randn(4, 5), randn(5)], 1, {"activation": "Relu"}),
    "FusedConv": lambda: ([randn(1, 2, 5, 5), randn(3, 2, 3, 3), randn(3)], 1, {"activation": "Relu"}),
    "SkipLayerNormalization": lambda: ([randn(2, 3, 8), randn(2, 3, 8), *randn(3, 8)], 1, {}),
    "SkipSimplifiedLayerNormalization": lambda: ([randn(2, 3, 8), randn(2, 3, 8), randn(8)], 1, {}),
    "EmbedLayerNormalization": lambda: (
        [counts([1, 4, 2]), counts([0, 1, 1]), randn(5, 8), randn(4, 8), randn(2, 8), *randn(2, 8), counts([1, 1, 0])],
        2,
        {},
    ),
    "Attention": lambda: ([randn(2, 3, 8), randn(8, 24) / 3, randn(24), counts(3, 2)], 1, {"num_heads": 2}),
    "MultiHeadAttention": lambda: (
        [*randn(3, 2, 3, 8), randn(24), counts([1, 1, 1], [1, 0, 1]), randn(1, 2, 3, 3)],
        1,
        {"num_heads": 2},
    ),
    "GroupQueryAttention prompt": lambda: (
        [randn(1, 4, 64), *randn(2, 1, 4, 32), None, None, counts(3), counts(4)[0]],
        3,
        {"num_heads": 4, "kv_num_heads": 2, "local_window_size": 2},
    ),
    "GroupQueryAttention token": lambda: (
        [randn(2, 1, 128), None, None, *randn(2, 2, 2, 5, 16), counts(5, 5), counts(6)[0], *randn(2, 9, 8)],
        3,
        {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1},
    ),
    "RotaryEmbedding": lambda: ([randn(2, 3, 16), torch.randint(6, (2, 3)), *randn(2, 6, 4)], 1, {"interleaved": 1}),
    "MatMulNBits": lambda: (
        [randn(3, 96), levels(5, 3, 16), randn(5, 3), levels(5, 2)],
        1,
        {"K": 96, "N": 5, "bits": 4, "block_size": 32},
    ),
    "MatMulNBits symmetric": lambda: (
        [randn(3, 40), levels(5, 3, 8), randn(15)],
        1,
        {"K": 40, "N": 5, "bits": 4, "block_size": 16},
    ),
    "DynamicQuantizeMatMul": lambda: ([randn(3, 8), levels(8, 5), randn(5), levels(5), randn(5)], 1, {}),
    "GatherBlockQuantized": lambda: ([levels(6, 32), tensor([[5, 0, 2]]), randn(6, 4)], 1, {"block_size": 16}),
}


@pytest.mark.parametrize("case", CONTRIBUTED)
def test_onnxruntimes_own_operators(tmp_path, case):
    given, outputs, attributes = CONTRIBUTED[case]()
    names = ["_" if x is None else f"x{i}" for i, x in enumerate(given)]
    results = " ".join(f"y{i}" for i in range(outputs))
    inputs = {name: x for name, x in zip(names, given, strict=True) if x is not None}
    nodes = [node(f"com.microsoft.{case.split()[0]}", " ".join(names), results, **attributes)]
    OnnxBundle(tmp_path, model_of(nodes, inputs, results)).check(*inputs.values())


def test_quantised_weights_stay_small(tmp_path, target):
    nodes = [
        node("DequantizeLinear", "bytes scales zeros", "weight", axis=1),
        node("MatMul", "x weight", "hidden"),
        node("com.microsoft.MatMulNBits", "hidden nibbles by_block", "y", K=256, N=512, bits=4, block_size=128),
    ]
    weights = {"bytes": levels(256, 256), "scales": torch.rand(256), "zeros": levels(256)}
    weights |= {"nibbles": levels(512, 2, 64), "by_block": torch.rand(512, 2)}
    x = randn(3, 256)
    bundle = OnnxBundle(tmp_path, model_of(nodes, {"x": x}, "y", weights), target=target)
    got = bundle(x)["y"]
    hidden = x @ ((weights["bytes"].float() - weights["zeros"].float()) * weights["scales"])
    unpacked = torch.stack([weights["nibbles"] & 15, weights["nibbles"] >> 4], -1).flatten(2) - 8.0
    assert_close(got, hidden @ (unpacked * weights["by_block"][..., None]).flatten(1).T, 1e-5)
    assert (bundle.path / "weights.safetensors").stat().st_size < 1.1 * sum(w.nbytes for w in weights.values())
