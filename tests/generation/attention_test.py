"""Paged attention on each tier, by the log-probabilities of long and short sequences that run together."""

import json
import shutil
from unittest import mock

import pytest
import torch
from harness import TOOL, ingot, output_of
from language_model import LanguageModel, prompt_of
from stand_in import StandIn
from transformers.models.llama.modeling_llama import eager_attention_forward


def heads(count, of_keys, size):
    return {"num_attention_heads": count, "num_key_value_heads": of_keys, "head_dim": size}


WINDOWS = {"sliding_window": 70}
MODELS = {
    "grouped": ("llama", heads(8, 2, 128)),
    "one_to_one": ("llama", heads(2, 2, 64)),
    "odd_group": ("qwen2", heads(7, 1, 80) | {"hidden_size": 112}),
    "large_group": ("llama", heads(32, 1, 20)),
    "capped": ("gemma2", heads(2, 1, 256) | WINDOWS | {"attn_logit_softcapping": 3.0}),
    "small_capped": ("gemma2", heads(4, 2, 16) | WINDOWS | {"attn_logit_softcapping": 1.0}),
    # With every expert chosen, a rounding cannot change the choice.
    "sinks": ("gpt_oss", heads(6, 2, 64) | WINDOWS | {"num_local_experts": 2}),
    "latent": (
        "deepseek_v3",
        {"qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "first_k_dense_replace": 2},
    ),
}
TOLERANCES = {"f32": 2e-4, "f16": 0.03, "bf16": 0.25}
ON_HOST = [
    ("host", "f32", "small_capped", "portable"),
    ("host", "f32", "sinks", "portable"),
    ("host:mma", "f16", "sinks", "warp"),
    ("host:mfma", "f16", "small_capped", "warp"),
]
ON_GPU = [
    *[("cuda:sm_90a", "f16", name, "hopper") for name in MODELS],
    *[("cuda:sm_80", "f16", name, "warp") for name in ("grouped", "capped", "sinks")],
    ("cuda:sm_90a", "bf16", "grouped", "hopper"),
    ("cuda:sm_90a", "f32", "sinks", "portable"),
    ("cuda:sm_90a", "f32", "capped", "portable"),
]


def compiled(folder, target, dtype, name):
    family, config = MODELS[name]
    return LanguageModel(folder, family, "--dtype", dtype, target=target, max_position_embeddings=2048, **config)


def mixed_requests(lengths):
    shared = prompt_of(40)
    prompts = [prompt_of(length) for length in lengths] + [shared + prompt_of(3), shared * 2]
    requests = [{"tokens": prompt, "max_new_tokens": 3 + i, "logprobs": 3} for i, prompt in enumerate(prompts)]
    return [*requests[:-1], requests[-1] | {"draft_tokens": 5}]


@pytest.mark.parametrize(
    ("target", "dtype", "name", "tier"), ON_HOST + [pytest.param(*case, marks=pytest.mark.gpu) for case in ON_GPU]
)
def test_each_tier_gives_transformers_log_probabilities(tmp_path, target, dtype, name, tier):
    model = compiled(tmp_path, target, dtype, name)
    assert f" {tier}_paged_attention" in ingot("inspect", model.path).stdout
    requests = mixed_requests([1, 15, 17, 18, 170] + ([] if target.startswith("host") else [128, 129, 517, 1500]))
    for flags in ([], ["--step-tokens", 53]):
        model.check_log_probabilities(requests, TOLERANCES[dtype], *flags)


@pytest.mark.parametrize(
    ("target", "dtype"),
    [("host", "f32"), *(pytest.param(gpu, "f16", marks=pytest.mark.gpu) for gpu in ("cuda:sm_90a", "cuda:sm_80"))],
)
def test_a_cache_of_fp8_rounds_keys_and_values_and_nothing_else(tmp_path, target, dtype):
    def attend(module, q, k, v, *rest, **options):
        return eager_attention_forward(
            module, q, *(x.to(torch.float8_e4m3fn).float() for x in (k, v)), *rest, **options
        )

    model = LanguageModel(tmp_path, "llama", "--dtype", dtype, "--kv-dtype", "fp8", target=target)
    assert json.loads((model.path / "bundle.json").read_text())["generation"]["token_bytes"] == 2 * 2 * 2 * 16
    # A last bit can tip a key's rounding, so most must agree closely, and not all.
    requests = mixed_requests([1, 17, 40])
    errors = []
    with mock.patch("transformers.models.llama.modeling_llama.eager_attention_forward", attend):
        for request, answer in zip(requests, model.generate(requests), strict=True):
            expected = model.logits(request["tokens"], answer["tokens"]).log_softmax(-1)
            errors.append(torch.tensor(answer["logprobs"]) - expected[range(len(expected)), answer["tokens"]])
    errors = torch.cat(errors).abs()
    assert errors.median() < TOLERANCES[dtype] and errors.max() < 0.25


def test_a_model_compiles_for_amd_and_keeps_its_drivers_rules(tmp_path):
    model = compiled(tmp_path, "hip:gfx942", "bf16", "grouped")
    assert " warp_paged_attention" in ingot("inspect", model.path).stdout
    driver, requests = StandIn(tmp_path, "0x942"), model.write(mixed_requests([1, 170]))
    answers = ingot("generate", model.path, "--requests", requests, "--cache-tokens", 256, env=driver.environment)
    assert answers.stdout.count("\n") == 4 and driver.calls()


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="no compute-sanitizer")
@pytest.mark.parametrize(("gpu", "dtype"), [("cuda:sm_90a", "f16"), ("cuda:sm_80", "f16"), ("cuda:sm_90a", "f32")])
def test_the_sanitizer_is_clean(tmp_path, gpu, dtype):
    model = compiled(tmp_path, gpu, dtype, "small_capped")
    requests = mixed_requests([1, 170])
    requests[0] |= {"temperature": 1, "top_k": 9, "top_p": 0.8, "repetition_penalty": 1.2}
    run = [TOOL, "generate", model.path, "--requests", model.write(requests), "--cache-tokens", 256]
    for tool in ("memcheck", "racecheck"):
        assert "SUMMARY: 0 " in output_of("compute-sanitizer", "--tool", tool, "--error-exitcode", 1, *run)
