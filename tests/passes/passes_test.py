"""What the graph passes and fusion make of a model: few launches, and PyTorch's result."""

import json
import math
import re

import pytest
import torch
import transformers
from harness import Bundle, assert_close, export, ingot
from safetensors.torch import load_file
from torch import nn

SIZES = {"vocab_size": 50, "hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}


class HiddenStates(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, *inputs):
        return self.model(*inputs)[0]


def encoder(layers, attention="sdpa"):
    config = transformers.BertConfig(num_hidden_layers=layers, attn_implementation=attention, **SIZES)
    return HiddenStates(transformers.BertModel(config, add_pooling_layer=False))


def decoder(layers):
    config = transformers.LlamaConfig(num_hidden_layers=layers, num_key_value_heads=2, use_cache=False, **SIZES)
    return HiddenStates(transformers.LlamaModel(config))


def for_hopper(folder, model, inputs, *flags, **export_options):
    export(folder / "m.pt2", model, inputs, **export_options)
    return ingot("inspect", folder / "m.pt2", "--target", "cuda:sm_90a", "--dtype", "f16", *flags).stdout


@pytest.mark.parametrize(
    ("build", "launches"), [(encoder, 5), (lambda layers: encoder(layers, "eager"), 5), (decoder, 7)]
)
def test_launches_in_a_layer_and_reuse_of_memory(tmp_path, build, launches):
    reports = [for_hopper(tmp_path, build(layers), [torch.zeros(2, 24).long()]) for layers in (2, 3)]
    fewer, more = (re.search(r"(\d+) launches and (.*) of workspace", report).groups() for report in reports)
    assert int(more[0]) - int(fewer[0]) == launches
    assert more[1] == fewer[1]
    assert "portable" not in reports[1]


@pytest.mark.parametrize("decompose", [False, True])
def test_a_causal_mask_is_proved_and_key_heads_are_not_repeated(tmp_path, decompose):
    sizes = (({0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=99)},),)
    graph = for_hopper(
        tmp_path, decoder(1), [torch.zeros(2, 24).long()], "--graph", dynamic_shapes=sizes, decompose=decompose
    )
    attention = next(line for line in graph.splitlines() if "= attention" in line)
    assert "softmax" not in graph
    if not decompose:
        operands = re.findall(r" (%\d+)", attention)
        assert " causal " in attention and len(operands) == 3
        assert f"{operands[1]}: f16[s0, 2, s1, 16]" in graph


@pytest.mark.parametrize("fill", [-math.inf, torch.finfo(torch.float32).min, -1e4])
def test_spelt_out_attention_keeps_its_rows_that_see_nothing(tmp_path, target, fill):
    def attend(q, k, v, hidden):
        return (q @ k.transpose(-1, -2) / 4).masked_fill(hidden, fill).softmax(-1) @ v

    hidden = torch.rand(2, 1, 9, 9) > 0.6
    hidden[0, 0, 3] = True
    inputs = (*(torch.randn(2, 3, 9, 16) for _ in range(3)), hidden)
    got = Bundle(tmp_path, attend, inputs, "--dtype", "f16", target=target)(*inputs)["output_0"]
    torch.testing.assert_close(got, attend(*inputs), atol=1e-2, rtol=0, equal_nan=True)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f16", 3e-3), ("bf16", 3e-2)])
def test_a_converted_model_has_half_the_weights_and_finite_masks(tmp_path, target, dtype, tolerance):
    model = encoder(1, "eager")
    inputs = (torch.randint(50, (2, 24)), torch.tensor([[1] * 20 + [0] * 4, [0] * 24]))
    bundle = Bundle(tmp_path, model, inputs, "--dtype", dtype, target=target)
    got = bundle(*inputs)["output_0"]
    assert got.dtype == torch.float32
    assert_close(got, model(*inputs), tolerance)
    matrices = [
        x for x in load_file(bundle.path / "weights.safetensors").values() if x.is_floating_point() and x.ndim == 2
    ]
    assert {x.element_size() for x in matrices} == {2}


class Gated(nn.Module):
    def __init__(self, also_returns_gate):
        super().__init__()
        self.gate, self.up, self.also_returns_gate = nn.Linear(20, 24), nn.Linear(20, 24), also_returns_gate

    def forward(self, x):
        gate = self.gate(x)
        return nn.functional.silu(gate) * self.up(x), *([gate.sum(0)] if self.also_returns_gate else [])


@pytest.mark.parametrize("also_returns_gate", [False, True])
def test_gate_and_up_are_one_product(tmp_path, also_returns_gate):
    model, x = Gated(also_returns_gate), torch.randn(7, 20)
    bundle = Bundle(tmp_path, model, [x])
    assert bundle.inspect().count("portable_gemm") == 1
    assert ("1 launches" in bundle.inspect()) != also_returns_gate
    for got, expected in zip(bundle(x).values(), model(x), strict=True):
        assert_close(got, expected, 1e-6)


def test_a_first_convolution_and_its_pooling(tmp_path, target):
    model = nn.Sequential(nn.Conv2d(3, 16, 7, 2, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    x = torch.randn(2, 3, 21, 30)
    got = Bundle(tmp_path, model, [x], "--dtype", "f16", target=target)(x)["output_0"]
    assert_close(got, model(x), 2e-3)
    assert "hopper_conv" in for_hopper(tmp_path, model, [x])


def test_a_norms_weights_stay_in_16_bits(tmp_path, target):
    model, x = nn.LayerNorm(96).half(), torch.randn(700, 96).half()
    for weight in model.parameters():
        nn.init.normal_(weight)
    bundle = Bundle(tmp_path, model, (x,), target=target)
    assert [weight.dtype for weight in load_file(bundle.path / "weights.safetensors").values()] == [torch.float16] * 2
    assert_close(bundle(x)["output_0"], model.double()(x.double()), 1e-3)


def test_a_few_positions_are_looked_up_by_the_kernel_that_uses_them(tmp_path, target):
    def embed(table, renumbered, tokens):
        return nn.functional.embedding(renumbered[tokens], table).softmax(-1)

    table, renumbered, tokens = torch.randn(20, 48), torch.randint(20, (90,)), torch.randint(90, (3, 11))
    bundle = Bundle(tmp_path, embed, (table, renumbered, tokens), target=target)
    assert bundle.inspect().count("fuser") == 1
    assert_close(bundle(table, renumbered, tokens)["output_0"], embed(table, renumbered, tokens), 1e-6)
    assert "out of range" in bundle.error(table, renumbered, tokens + 90)
    assert "out of range" in bundle.error(table, renumbered + 20, tokens)


def test_inspect_says_why_an_executor_declined(tmp_path):
    export(tmp_path / "m.pt2", nn.Linear(16, 8), [torch.randn(4, 16)])
    report = ingot("inspect", tmp_path / "m.pt2", "--target", "cuda:sm_90a").stdout
    assert re.search(r"warp_gemm +declined by hopper_gemm: tensor cores would round f32", report)


def test_profile_accounts_for_every_launch(tmp_path):
    bundle = Bundle(tmp_path, nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32)), [torch.randn(4, 16)])
    assert "total" in ingot("profile", bundle.path, "--trace", tmp_path / "trace.json").stdout
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(event["name"], event["args"]["flops"]) for event in events] == [("0", 2 * 4 * 16 * 32), ("1", 0)]
    assert all(event["dur"] > 0 for event in events)
    assert "-0." not in ingot("profile", bundle.path, "--overlapped").stdout


def test_a_tuning_file_is_written_and_obeyed(tmp_path):
    model, file = tmp_path / "m.pt2", tmp_path / "tuning.txt"
    export(model, lambda x: x.softmax(-1), [torch.randn(3, 2048)])
    report = ingot("tune", model, "--target", "host", "-o", file, "--candidates", 2).stdout
    problem, *timings = report.splitlines()
    candidates = [line.split()[2] for line in timings]
    assert len(candidates) == 2 and file.read_text() == f"ingot tuning 1\n{problem}: {candidates[0]}\n"
    listed = ingot("inspect", model, "--target", "host", "--candidates").stdout
    assert listed.startswith(f"{problem}: ") and set(listed.split(": ")[1].split()[:2]) == set(candidates)
    plans = set()
    for candidate in candidates:
        file.write_text(f"\ufeff# A comment\r\ningot tuning 1\r\n{problem}:\t{candidate}\r\n")
        plans.add(ingot("inspect", model, "--target", "host", "--tuning", file, "--plan").stdout)
    assert len(plans) == 2
    file.write_text("ingot tuning 1\nno colon\n")
    assert "tuning.txt:2: expected" in ingot("inspect", model, "--tuning", file, status=1).stderr


SLOPE = math.sqrt(2 / math.pi)
GELUS = {
    "cube": (lambda x: 0.5 * x * (1 + torch.tanh(SLOPE * (x + 0.044715 * x**3))), True),
    "factored": (lambda x: x * 0.5 * (torch.tanh(x * 0.7978845608 * (1 + 0.044715 * x * x)) + 1), True),
    "erf": (lambda x: x * (0.5 * (1 + torch.erf(x / math.sqrt(2)))), True),
    "other cube": (lambda x: 0.5 * x * (1 + torch.tanh(SLOPE * (x + 0.05 * x**3))), False),
    "shifted": (lambda x: 0.5 * x * (1 + torch.tanh(SLOPE * (x + 0.044715 * x**3) + 0.001)), False),
    "fourth power": (lambda x: 0.5 * x * (1 + torch.tanh(SLOPE * (x + 0.044715 * x**3) + x * x * x * x)), False),
    "other gate": (lambda x: 0.5 * x * (1 + torch.erf(x.flip(0) / math.sqrt(2))), False),
}


@pytest.mark.parametrize("name", GELUS)
def test_a_gelu_that_is_spelt_out_is_found_and_its_lookalikes_are_not(tmp_path, name):
    function, is_gelu = GELUS[name]
    x = torch.linspace(-12, 12, 481)
    bundle = Bundle(tmp_path, function, [x], target="host")
    graph = for_hopper(tmp_path, function, [x], "--graph")
    assert (re.search("= (tanh|erf)", graph) is None) == is_gelu
    torch.testing.assert_close(bundle(x)["output_0"].double(), function(x.double()), atol=2e-6, rtol=1e-6)
