"""Whole ONNX models. INGOT_PRETRAINED=1 adds those that are downloaded."""

import collections
import itertools
import os
import re
from pathlib import Path

import pytest
import torch
import torchvision
import transformers
from harness import assert_close, export, ingot, relative_error
from huggingface_hub import hf_hub_download
from onnx_harness import OnnxBundle, onnxruntime

pretrained = pytest.mark.skipif(
    not os.environ.get("INGOT_PRETRAINED"), reason="downloads models; set INGOT_PRETRAINED=1"
)
SMALL = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 256}


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        result = self.model(x)
        return result if torch.is_tensor(result) else result[0]


def small_model(name):
    tokens, image = torch.randint(100, (2, 24)), torch.randn(2, 3, 64, 64)
    makers = {
        "bert": lambda: transformers.BertModel(transformers.BertConfig(vocab_size=100, **SMALL), False),
        "vit": lambda: transformers.ViTModel(transformers.ViTConfig(image_size=64, **SMALL), False),
        "llama": lambda: transformers.LlamaModel(transformers.LlamaConfig(vocab_size=100, use_cache=False, **SMALL)),
        "resnet": lambda: torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, [1, 1, 1, 1]),
    }
    return FirstOutput(makers[name]()).eval(), tokens if name in ("bert", "llama") else image


def launches_of(file):
    plan = ingot("inspect", file, "--target", "cuda:sm_90a", "--dtype", "f16", "--plan").stdout
    return collections.Counter(re.findall(r"launch (\w+)_[0-9a-f]{12}", plan))


@pytest.mark.parametrize(
    ("name", "dynamo"), [*itertools.product(["bert", "vit", "resnet"], [False, True]), ("llama", True)]
)
def test_exports_agree_with_pytorch_at_other_sizes(tmp_path, name, dynamo):
    model, x = small_model(name)
    axes = {0: "batch"} if x.is_floating_point() else {0: "batch", 1: "length"}
    sizes = {"dynamic_shapes": (axes,)} if dynamo else {"dynamic_axes": {"x": axes}}
    torch.onnx.export(model, (x,), tmp_path / "own.onnx", dynamo=dynamo, input_names=["x"], output_names=["y"], **sizes)
    bundle = OnnxBundle(tmp_path, tmp_path / "own.onnx")
    for given in x, x[:1] if x.is_floating_point() else x[:1, :7]:
        assert_close(bundle(given)["y"], model(given), 2e-5)


@pytest.mark.parametrize("name", ["bert", "vit", "resnet"])
def test_exports_get_the_launches_of_a_pt2(tmp_path, name):
    model, x = small_model(name)
    export(tmp_path / "model.pt2", model, (x,))
    expected = launches_of(tmp_path / "model.pt2")
    assert expected
    for dynamo in False, True:
        torch.onnx.export(model, (x,), tmp_path / "model.onnx", dynamo=dynamo)
        assert launches_of(tmp_path / "model.onnx") <= expected


def fetch(repository, file):
    return Path(hf_hub_download(repository, file))


@pretrained
@pytest.mark.parametrize("form", ["model", "model_quantized", "optimised"])
def test_minilm(tmp_path, form):
    file = fetch("Xenova/all-MiniLM-L6-v2", f"onnx/{'model' if form == 'optimised' else form}.onnx")
    if form == "optimised":
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
        onnxruntime.InferenceSession(file, options)
        file = tmp_path / "optimised.onnx"
    bundle = OnnxBundle(tmp_path, file)
    for batch, length in (1, 1), (1, 9), (3, 33), (2, 130):
        ids = torch.randint(1000, 20000, (batch, length))
        mask = torch.arange(length) < torch.linspace(length, length // 2 + 1, batch)[:, None]
        inputs = ids, mask.long(), torch.zeros_like(ids)
        if form != "model_quantized" or length == 1:
            bundle.check(*inputs)
            continue
        # A last bit can move an activation by a whole level, so onnxruntime's own modes differ by 0.08 too.
        assert relative_error(*(run(*inputs)["last_hidden_state"] for run in (bundle, bundle.reference))) < 0.12


@pretrained
def test_piper_without_noise(tmp_path):
    file = fetch("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    bundle = OnnxBundle(tmp_path, file, "--size", "batch_size=1", "--size", "phonemes=1:32")
    for length in 9, 20:
        bundle.check(
            torch.randint(1, 100, (1, length)), torch.tensor([length]), torch.tensor([0.0, 1, 0]), tolerance=2e-3
        )
