"""The Python export step alone. Most tests call it in this process, to import torch and transformers only once."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from checkpoints import SCALED_LONGROPE, TINY_WINDOW, tiny_checkpoint, tiny_config, tiny_model
from harness import ROOT, assert_close
from safetensors.torch import load_file, save_file

EXPORTER = ROOT / "codegen/frontends/checkpoint/exporter"
sys.path.append(str(EXPORTER))

import self_check  # noqa: E402
from architecture import read_architecture  # noqa: E402
from checkpoint_files import open_checkpoint  # noqa: E402
from export_model import export  # noqa: E402
from reference_attention import ReferenceAttention  # noqa: E402
from refusal import Inexpressible, Refusal  # noqa: E402
from stored_tensor import StoredTensor  # noqa: E402
from weightless_model import load_without_weights  # noqa: E402


@pytest.fixture(scope="module")
def saved_llama(tmp_path_factory):
    return tiny_checkpoint(tmp_path_factory.mktemp("saved"), "llama", tie_word_embeddings=True)


@pytest.fixture
def llama(saved_llama, tmp_path):
    return shutil.copytree(saved_llama, tmp_path / "llama")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_tensors(folder, edit):
    tensors = {name: x.clone() for name, x in load_file(folder / "model.safetensors").items()}
    save_file(edit(tensors), folder / "model.safetensors", {"format": "pt"})


def stored_tensors(shards):
    return {name: tensor for shard in shards for name, tensor in load_file(shard).items()}


def evaluate(expression, tensors):
    match expression:
        case str():
            return tensors[expression]
        case {"stack": parts, "axis": axis}:
            return torch.stack([evaluate(part, tensors) for part in parts], axis)
        case {"concat": parts, "axis": axis}:
            return torch.cat([evaluate(part, tensors) for part in parts], axis)
        case {"permute": source, "order": order}:
            return evaluate(source, tensors).permute(order)
        case {"reshape": source, "shape": shape}:
            return evaluate(source, tensors).reshape(shape)
        case {"slice": source, "axis": axis, "start": start, "length": length}:
            return evaluate(source, tensors).narrow(axis, start, length)
    raise AssertionError(expression)


def assert_loads_as_transformers(folder, dtype=None):
    """Returns the warnings."""
    model_class, config, _ = read_architecture(folder)
    checkpoint = open_checkpoint(folder, str(folder))
    model, expressions, warnings = load_without_weights(model_class, config, checkpoint, dtype)
    loaded = model_class.from_pretrained(folder, dtype=dtype or "auto")
    tensors = stored_tensors(checkpoint.shards)
    got = {name: evaluate(expressions[name], tensors).to(x.dtype) for name, x in model.state_dict().items()}
    torch.testing.assert_close(got, dict(loaded.state_dict()), rtol=0, atol=0)
    torch.testing.assert_close(
        dict(model.named_non_persistent_buffers()), dict(loaded.named_non_persistent_buffers()), rtol=0, atol=0
    )
    return warnings


def run_program(out, tokens, rows):
    """Runs the saved program on one sequence, with the weights that its description names."""
    description = json.loads((out / "model.json").read_text())
    program = torch.export.load(out / "model.pt2")
    assert {name for name, x in program.state_dict.items() if x.is_meta} == description["weights"].keys()
    tensors = stored_tensors(description["shards"])
    values = dict(program.constants)
    values |= {
        name: evaluate(x, tensors).to(program.state_dict[name].dtype) for name, x in description["weights"].items()
    }
    attention = ReferenceAttention()
    attention.spans = [(0, len(tokens))]

    class Interpreter(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            return (attention if target is torch.ops.ingot.paged_attention.default else target)(*args, **kwargs)

    lifted = [values[spec.target] for spec in program.graph_signature.input_specs if spec.target]
    (logits,) = Interpreter(program.graph_module).run(*lifted, tokens, torch.arange(len(tokens)), rows)
    return logits


def refusal_of(source, out):
    with pytest.raises(Refusal) as refusal:
        export(str(source), out, None)
    assert not (out / "model.json").exists()
    return str(refusal.value)


def run_script(*arguments, python_flags=()):
    command = [sys.executable, *python_flags, EXPORTER / "export_model.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_the_script_writes_a_program_and_its_description(llama, tmp_path):
    edit_json(llama / "generation_config.json", eos_token_id=[7, 9])
    (llama / "tokenizer.json").write_text("{}")
    out = tmp_path / "out"
    done = run_script(llama, out, "--dtype", "bf16")
    assert done.returncode == 0
    assert all(line.startswith("ingot: ") for line in (done.stdout + done.stderr).splitlines())
    description = json.loads((out / "model.json").read_text())
    weights = description.pop("weights")
    assert sorted(weights.values()) == sorted(load_file(llama / "model.safetensors"))
    assert description == {
        "family": "llama",
        "context_length": 128,
        "stop_tokens": [7, 9],
        "shards": [str(llama / "model.safetensors")],
        "text_files": [str(llama / name) for name in ("config.json", "generation_config.json", "tokenizer.json")],
        "warnings": [],
    }
    program = torch.export.load(out / "model.pt2")
    assert program.graph_signature.user_inputs == ("tokens", "positions", "rows")
    assert sorted((x.lower, x.upper) for x in program.range_constraints.values()) == [(1, 2048), (1, 16384)]
    assert {(x.dtype, x.is_meta) for x in program.state_dict.values()} == {(torch.bfloat16, True)}
    assert {(x.dtype, x.is_meta) for x in program.constants.values()} == {(torch.float32, False)}


@pytest.mark.parametrize(
    ("family", "config", "context_length"),
    [
        ("gemma3", {"layer_types": ["sliding_attention", "full_attention"]}, 128),
        ("phimoe", {"sliding_window": TINY_WINDOW, "rope_parameters": SCALED_LONGROPE}, 64),
    ],
)
def test_the_saved_program_gives_transformers_logits(family, config, context_length, tmp_path):
    model = tiny_model(family, **config)
    model.save_pretrained(tmp_path)
    export(str(tmp_path), tmp_path, None)
    description = json.loads((tmp_path / "model.json").read_text())
    assert description["context_length"] == context_length
    assert any("limited to 64" in warning for warning in description["warnings"]) == (context_length == 64)
    assert not any("vision" in name for name in description["weights"])
    for length, rows in ((context_length, [context_length - 1, 2, 20]), (1, [0, 0])):
        tokens = torch.randint(3, 160, (length,))
        assert_close(run_program(tmp_path, tokens, torch.tensor(rows)), model(tokens[None]).logits[0, rows], 1e-4)


@pytest.mark.parametrize("family", ["mixtral", "qwen3_moe", "granitemoe", "gpt_oss", "gpt_neox", "mistral3"])
def test_weights_are_those_that_transformers_loads(family, tmp_path):
    experts = {"num_local_experts": 11} if family == "mixtral" else {}
    tiny_checkpoint(tmp_path, family, dtype=torch.bfloat16, max_shard_size="100KB", **experts)
    assert (tmp_path / "model.safetensors.index.json").exists()
    assert assert_loads_as_transformers(tmp_path) == []


def test_weights_that_transformers_keeps_in_float32_stay_so(tmp_path):
    assert assert_loads_as_transformers(tiny_checkpoint(tmp_path, "deepseek_v3"), "float16") == []


def test_the_weights_give_the_type_if_the_config_does_not(llama):
    edit_json(llama / "config.json", dtype=None)
    edit_tensors(llama, lambda tensors: {name: x.half() for name, x in tensors.items()})
    assert assert_loads_as_transformers(llama) == []


def test_a_checkpoint_of_the_base_model_gets_its_prefix(tmp_path):
    tiny_model("gpt2").transformer.save_pretrained(tmp_path)
    assert "wte.weight" in load_file(tmp_path / "model.safetensors")
    assert assert_loads_as_transformers(tmp_path) == []


def test_tied_weights_may_be_stored_under_the_heads_name(llama):
    edit_tensors(
        llama, lambda tensors: {name.replace("model.embed_tokens", "lm_head"): x for name, x in tensors.items()}
    )
    assert assert_loads_as_transformers(llama) == []


def test_a_stored_head_is_used_although_the_config_ties_it(llama):
    edit_tensors(llama, lambda tensors: tensors | {"lm_head.weight": torch.randn(160, 64)})
    assert assert_loads_as_transformers(llama) == []


def test_an_unused_tensor_is_a_warning(llama):
    edit_tensors(llama, lambda tensors: tensors | {"score.weight": torch.ones(3)})
    (warning,) = assert_loads_as_transformers(llama)
    assert "score.weight" in warning


@pytest.mark.parametrize(
    "rearrange",
    [
        lambda x: x.chunk(3, dim=-2)[1].contiguous(),
        lambda x: x.split([1, 3], dim=2)[1][:, -4:-1],
        lambda x: x.reshape(2, 3, 2, 4).transpose(1, -2).reshape(12, 4).t(),
        lambda x: torch.stack([x, x.permute(0, -2, -1)], -1).unsqueeze(0),
    ],
)
def test_an_expression_repeats_a_rearrangement(rearrange):
    x = torch.randn(2, 6, 4)
    expression = rearrange(StoredTensor("x", x.to("meta"))).expression
    assert torch.equal(evaluate(expression, {"x": x}), rearrange(x))


def test_arithmetic_on_a_stored_tensor_is_refused():
    with pytest.raises(Inexpressible, match=r"aten\.mul"):
        StoredTensor("x", torch.empty(2, device="meta")) * 2


def test_a_refusal_is_one_message_in_a_file(tmp_path):
    done = run_script(tmp_path / "absent", tmp_path)
    assert (done.returncode, done.stderr) == (1, "")
    assert (tmp_path / "error.txt").read_text() == f"there is no folder {tmp_path / 'absent'}\n"


def test_a_python_without_torch_is_told_what_to_install(llama, tmp_path):
    assert run_script(llama, tmp_path, python_flags=("-S", "-E")).returncode == 1
    message = (tmp_path / "error.txt").read_text()
    assert "torch and transformers" in message and "`generate` extra" in message and "INGOT_PYTHON" in message


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, "quantised with bitsandbytes"),
        ({"model_type": "novel", "auto_map": {"AutoConfig": "own.Config"}}, "novel needs the code in its own folder"),
        ({"model_type": "novel"}, "has no model of the family novel"),
        ({"model_type": None}, "has no model_type"),
        ({"model_type": "t5"}, "t5 is an encoder-decoder"),
        ({"model_type": "vit"}, "vit is not a causal language model"),
        ({"hidden_size": "wide"}, "is not a valid llama config"),
        ({"intermediate_size": 80}, "down_proj.weight has shape [64, 96]"),
        ({"num_hidden_layers": 3}, "lacks tensors that its model needs: model.layers.2."),
        ({"tie_word_embeddings": False}, "lacks tensors that its model needs: lm_head.weight"),
        ({"dtype": "float64"}, "choose f32, f16 or bf16"),
        ({"is_causal": False}, "this llama model: it is not causal"),
    ],
)
def test_a_bad_config_is_refused(changes, message, llama, tmp_path):
    (llama / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_json(llama / "config.json", **changes)
    assert message in refusal_of(llama, tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("config.json", lambda path: path.unlink(), "has no config.json"),
        ("config.json", lambda path: path.write_text("{"), "cannot read"),
        ("generation_config.json", lambda path: edit_json(path, eos_token_id="</s>"), "not a token id"),
        ("model.safetensors", lambda path: path.unlink(), "has no weights"),
        ("model.safetensors", lambda path: path.write_bytes(path.read_bytes()[:-1]), "is truncated"),
        ("model.safetensors", lambda path: path.rename(path.with_name("pytorch_model.bin")), "save_pretrained"),
    ],
)
def test_a_damaged_folder_is_refused(name, damage, message, llama, tmp_path):
    damage(llama / name)
    assert message in refusal_of(llama, tmp_path)


def test_a_missing_shard_is_named(tmp_path):
    shard = min(tiny_checkpoint(tmp_path, "llama", max_shard_size="100KB").glob("*.safetensors"))
    shard.unlink()
    assert f"has no {shard.name}" in refusal_of(tmp_path, tmp_path)


@pytest.mark.parametrize(("lost", "message"), [("1.w1.weight", "do not make up"), ("1.w2.weight", "[3, 64, 96]")])
def test_a_missing_expert_is_refused(lost, message, tmp_path):
    tiny_checkpoint(tmp_path, "mixtral")
    edit_tensors(tmp_path, lambda tensors: {name: x for name, x in tensors.items() if not name.endswith(lost)})
    assert message in refusal_of(tmp_path, tmp_path)


def check(family, model_class=None, **config):
    config = tiny_config(family, **config)
    return self_check.check_architecture(model_class or transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)], config)


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("phimoe", {"sliding_window": 100}),
        ("gemma2", {}),
        ("gpt_oss", {}),
        ("deepseek_v3", {"v_head_dim": 8}),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 2.0}}),
        ("opt", {}),
        ("gemma4_unified", {"use_bidirectional_attention": "vision"}),
    ],
)
def test_the_self_check_passes_with_a_call_for_each_layer(family, config):
    assert check(family, **config) == 2


@pytest.mark.parametrize(
    ("family", "config", "reason"),
    [
        *[
            (family, {}, "does not call transformers' attention")
            for family in ("gptj", "falcon", "bloom", "mpt", "xglm")
        ],
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, "recurrent or convolution state"),
        ("mamba", {}, "recurrent or convolution state"),
        ("llama4_text", {"attention_chunk_size": 100}, "in chunks"),
        ("bert", {}, "not causal"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "not causal"),
        ("doge", {}, "its own attention mask"),
        ("deepseek_v32", {}, "takes `indices`"),
    ],
)
def test_the_self_check_refuses(family, config, reason):
    with pytest.raises(Inexpressible, match=reason):
        check(family, **config)


def test_a_hybrid_that_does_not_declare_its_state_is_caught(monkeypatch):
    monkeypatch.setattr(self_check, "refuse_declared_state", lambda model_class, config: None)
    with pytest.raises(Inexpressible, match="only 1 of its 2 layers"):
        check("lfm2", layer_types=["conv", "full_attention"])


def altered_llama(alter):
    class Altered(transformers.LlamaForCausalLM):
        def __init__(self, config):
            super().__init__(config)
            alter(self.model)

    return Altered


def without_position_ids(model):
    model.register_forward_pre_hook(lambda _, args, kwargs: (args, kwargs | {"position_ids": None}), with_kwargs=True)


def with_a_little_of_the_last_token(model):
    model.layers[0].mlp.register_forward_hook(lambda _, inputs, y: y + 0.05 * torch.nn.functional.pad(y, (0, 0, 1, -1)))


def with_a_cap_that_eager_attention_ignores(model):
    attention = model.layers[-1].self_attn
    attention.register_forward_pre_hook(lambda _, args, kwargs: (args, kwargs | {"softcap": 2.0}), with_kwargs=True)


@pytest.mark.parametrize(
    ("alter", "reason"),
    [
        (without_position_ids, "ignores position_ids"),
        (with_a_little_of_the_last_token, "carries state from token to token"),
        (with_a_cap_that_eager_attention_ignores, "other results with paged attention"),
    ],
)
def test_the_self_check_finds_one_unlisted_fault_in_a_deep_model(alter, reason):
    with pytest.raises(Inexpressible, match=reason):
        check("llama", altered_llama(alter), num_hidden_layers=24)


def test_a_count_of_tokens_that_matters_only_far_on_is_caught(llama, tmp_path, monkeypatch):
    mlp = transformers.models.llama.modeling_llama.LlamaMLP
    forward = mlp.forward
    monkeypatch.setattr(mlp, "forward", lambda self, x: forward(self, x) + torch.arange(x.shape[1])[:, None] // 100)
    assert "counts tokens itself, where" in refusal_of(llama, tmp_path)
