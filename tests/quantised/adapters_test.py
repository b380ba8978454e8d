"""PEFT's LoRA folders, against transformers with each adapter merged by hand."""

import pytest
import quantised_checkpoints as formats
import torch
from harness import Bundle, assert_close, ingot
from language_model import LanguageModel, prompt_of
from lora import write_adapter
from safetensors.torch import save_file
from torch import nn


def test_one_batch_serves_several_adapters_over_a_quantised_base(tmp_path, target):
    references = {}

    def stored_as(source, folder):
        import transformers

        formats.quantise(source, folder, formats.gptq())
        references[None] = base = transformers.AutoModelForCausalLM.from_pretrained(source, attn_implementation="eager")
        references["poet"] = write_adapter(tmp_path / "poet", base, {"q_proj": 3, "v_proj": 8, "1.mlp.up_proj": 4})
        ranks = {"q_proj": 4, "k_proj": 4, "down_proj": 2, "lm_head": 5}
        references["law"] = write_adapter(tmp_path / "other", base, ranks, use_rslora=True, alpha_pattern={"k_proj": 2})
        return folder

    flags = ["--adapter", tmp_path / "poet", "--adapter", f"law={tmp_path / 'other'}"]
    model = LanguageModel(tmp_path, "llama", *flags, target=target, stored_as=stored_as)
    # The same prompt must not share its pages between adapters.
    shared = {"tokens": prompt_of(37), "max_new_tokens": 4, "logprobs": 3}
    requests = [shared | {"adapter": name} for name in [*references, "poet", "cook"]]
    *answers, refused = model.generate(requests)
    for request, answer in zip(requests, answers, strict=False):
        model.reference = references[request["adapter"]]
        model.check_answer(request, answer, 1e-3)
    assert model.stats["reused_tokens"] == 32
    assert refused == {"error": "the model has no adapter 'cook'; it was compiled with poet, law"}
    merging = ingot("pack", model.path, model.source, tmp_path / "poet", "-o", tmp_path / "merged", status=1)
    assert "compile with --adapter" in merging.stderr


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    model = nn.Sequential(nn.Linear(24, 40), nn.ReLU(), nn.Linear(40, 8))
    bundle = Bundle(tmp_path_factory.mktemp("plain"), model, [torch.randn(3, 24)])
    save_file(model.state_dict(), bundle.folder / "base")
    return model, bundle


def test_pack_merges_an_adapter_into_its_base(plain, tmp_path):
    model, bundle = plain
    merged, x = write_adapter(tmp_path / "lora", model, {"0": 1, "2": 4}), torch.randn(3, 24)
    ingot("pack", bundle.path, bundle.folder / "base", tmp_path / "lora", "-o", bundle.path / "weights.safetensors")
    assert_close(bundle(x)["output_0"], merged(x), 1e-5)
    assert "give the base" in ingot("pack", bundle.path, tmp_path / "lora", "-o", tmp_path / "out", status=1).stderr


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"peft_type": "IA3"}, "IA3"),
        ({"bias": "all"}, "bias"),
        ({"init_lora_weights": "pissa_niter_4"}, "pissa"),
        ({"lora_alpha": "much"}, "malformed"),
        ({"fan_in_fan_out": True}, "as [40, 24], and the model as [24, 40]"),
    ],
)
def test_another_kind_of_adapter_is_refused_by_name(plain, tmp_path, config, named):
    model, bundle = plain
    write_adapter(tmp_path / "lora", model, {"0": 2}, **config)
    assert (
        named
        in ingot(
            "pack", bundle.path, bundle.folder / "base", tmp_path / "lora", "-o", tmp_path / "out", status=1
        ).stderr
    )
