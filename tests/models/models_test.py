"""Whole models, exported as they come. INGOT_PRETRAINED=1 adds the checks that download real weights."""

import os
import runpy
import subprocess

import pytest
import timm
import torch
import transformers
from harness import ROOT, TOOL, Bundle, assert_close, export, ingot, relative_error

pretrained = pytest.mark.skipif(
    not os.environ.get("INGOT_PRETRAINED"), reason="downloads models; set INGOT_PRETRAINED=1"
)


def download(load, *arguments, **options):
    try:
        return load(*arguments, **options).eval()
    except OSError as error:
        pytest.skip(f"{arguments[0]} could not be downloaded: {error}")


def check_generation(folder, model, prompt, count, target="host"):
    """The C++ example against greedy decoding without a cache."""
    example = ROOT / "examples/generate"
    tokens = torch.tensor([prompt])
    with torch.no_grad():
        for _ in range(count):
            tokens = torch.cat([tokens, model(tokens).logits[:, -1:].argmax(-1)], 1)
    runpy.run_path(example / "export.py")["export_decoder"](model, folder / "decoder.pt2", context=32)
    ingot("compile", folder / "decoder.pt2", "-o", folder / "decoder", "--target", target)
    build = [
        "g++",
        "-std=c++17",
        "-I",
        folder / "decoder/include",
        example / "generate.cpp",
        "-o",
        folder / "generate",
        "-ldl",
    ]
    subprocess.run(build, check=True)
    command = [folder / "generate", folder / "decoder", *map(str, [count, *prompt])]
    assert list(map(int, subprocess.check_output(command).split())) == tokens[0, len(prompt) :].tolist()


def test_decoder_generates_through_its_cache(tmp_path):
    config = transformers.GPT2Config(n_layer=2, n_embd=32, n_head=2, vocab_size=97, initializer_range=0.5)
    check_generation(tmp_path, transformers.GPT2LMHeadModel(config).eval(), [5, 17, 3, 60], 12)


@pytest.mark.parametrize("kind", ["mixtral", "wav2vec2"])
def test_experts_and_layer_drop(tmp_path, kind):
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    if kind == "mixtral":
        sizes |= {
            "vocab_size": 50,
            "num_key_value_heads": 1,
            "num_local_experts": 4,
            "use_cache": False,
            "initializer_range": 0.5,
        }
    else:
        sizes |= {"conv_dim": [8], "conv_stride": [5], "conv_kernel": [10], "num_conv_pos_embeddings": 8}
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes)).eval()
    check_encoder(tmp_path, model, torch.randint(50, (2, 7)) if kind == "mixtral" else torch.randn(2, 100))


def test_compile_time_and_memory_grow_linearly_with_depth(tmp_path):
    """Equal layers share kernels, so depth adds only launches. The bounds catch a square law, and are not a timing."""
    seconds, kilobytes, kernels = {}, {}, {}
    for depth in (3, 30):
        layers = [torch.nn.TransformerEncoderLayer(32, 2, 64, batch_first=True) for _ in range(depth)]
        path = tmp_path / f"depth{depth}"
        export(path.with_suffix(".pt2"), torch.nn.Sequential(*layers), [torch.randn(2, 8, 32)])
        process = subprocess.Popen(
            [TOOL, "compile", path.with_suffix(".pt2"), "-o", path, "--target", "host", "--no-build"]
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert process.returncode == 0
        seconds[depth], kilobytes[depth] = usage.ru_utime + usage.ru_stime, usage.ru_maxrss
        kernels[depth] = len(list((path / "kernels").iterdir()))
    assert kernels[30] == kernels[3]
    assert seconds[30] < 25 * seconds[3]
    assert kilobytes[30] < 10 * kilobytes[3]


@pretrained
def test_distilgpt2_generates_the_same_tokens(tmp_path):
    model = download(transformers.AutoModelForCausalLM.from_pretrained, "distilbert/distilgpt2")
    check_generation(tmp_path, model, [464, 3139, 286, 4881, 318], 20)


@pretrained
def test_resnet18_gives_the_same_top_five(tmp_path):
    model = download(timm.create_model, "resnet18.a1_in1k", pretrained=True)
    image = torch.nn.functional.interpolate(torch.randn(1, 3, 14, 14), 224, mode="bicubic")
    got = Bundle(tmp_path, model, [image])(image)["output_0"]
    assert got.topk(5).indices.tolist() == model(image).topk(5).indices.tolist()
    torch.testing.assert_close(got, model(image), rtol=1e-4, atol=1e-4)


def check_encoder(folder, encoder, x):
    got = Bundle(folder, encoder, [x])(x)["last_hidden_state"]
    with torch.no_grad():
        expected = encoder(x).last_hidden_state
    print(f"relative error {relative_error(got, expected):.2g}, largest difference {(got - expected).abs().max():.2g}")
    assert_close(got, expected, 1e-4)


@pretrained
def test_whisper_encoder_agrees(tmp_path):
    model = download(transformers.WhisperModel.from_pretrained, "openai/whisper-tiny")
    check_encoder(tmp_path, model.encoder, torch.randn(1, 80, 3000) / 2)


@pretrained
def test_t5_encoder_agrees(tmp_path):
    model = download(transformers.T5EncoderModel.from_pretrained, "google-t5/t5-small")
    check_encoder(tmp_path, model, torch.randint(32000, (2, 24)))
