"""The pipelines in examples/, on their pretrained models and on small random ones."""

import runpy

import pytest
import torch
import transformers
from harness import ROOT, ingot, output_of
from safetensors.torch import load_file, save_file

WHISPER = ROOT / "examples/whisper"


def download(kind, name):
    try:
        return kind.from_pretrained(name).eval()
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")


def warble():
    time = torch.arange(40_000) / 16_000
    pitch = (120 + 30 * (7 * time).sin()).cumsum(0) * (2 * torch.pi / 16_000)
    return sum((k * pitch).sin() * (3 * k * time).cos() / k for k in range(1, 20)) * (9 * time).sin() / 4


def transcribed(folder, model, end, prompt, target):
    runpy.run_path(WHISPER / "export.py")["export_whisper"](model, folder)
    bundle, program = folder / "whisper", folder / "transcribe"
    ingot("compile", f"encode={folder}/encode.pt2", f"decode={folder}/decode.pt2", "-o", bundle, "--target", target)
    output_of("g++", "-std=c++17", f"-I{bundle}/include", WHISPER / "transcribe.cpp", "-o", program, "-ldl")
    warble().numpy().tofile(folder / "samples")
    return list(map(int, output_of(program, bundle, folder / "samples", end, *prompt).split()))


def features():
    return transformers.WhisperFeatureExtractor()(
        warble().numpy(), sampling_rate=16_000, return_tensors="pt"
    ).input_features


def test_whisper_tiny_gives_transformers_tokens(tmp_path):
    model = download(transformers.WhisperForConditionalGeneration, "openai/whisper-tiny")
    expected = model.generate(features(), language="en", task="transcribe")[0].tolist()
    assert expected
    assert transcribed(tmp_path, model, 50257, [50258, 50259, 50359, 50363], "host") == expected


@pytest.mark.gpu
def test_a_random_whisper_on_the_gpu(tmp_path):
    sizes = {"encoder_layers": 1, "decoder_layers": 2, "d_model": 192, "vocab_size": 300, "init_std": 0.2}
    config = transformers.WhisperConfig(pad_token_id=0, begin_suppress_tokens=None, **sizes)
    model = transformers.WhisperForConditionalGeneration(config).eval()
    tokens = torch.tensor([[1, 2, *transcribed(tmp_path, model, -1, [1, 2], "cuda:sm_90a")]])
    logits = model(features(), decoder_input_ids=tokens[:, :-1]).logits[0, 1:]
    assert len(logits) == 446
    assert (logits.amax(1) - logits.gather(1, tokens[0, 2:, None])[:, 0]).max() < 1e-2


def test_detr_returns_its_boxes_from_one_run(tmp_path):
    example = runpy.run_path(ROOT / "examples/detect/export.py")
    detector = example["Detect"](download(transformers.DetrForObjectDetection, "facebook/detr-resnet-50"), 0.002)
    example["export_detector"](detector, tmp_path / "detector.pt2", 96, 128)
    ingot("compile", tmp_path / "detector.pt2", "-o", tmp_path / "detector", "--target", "host")
    image = torch.randint(256, (6, 8, 3), dtype=torch.uint8).repeat_interleave(16, 0).repeat_interleave(16, 1)
    save_file({"image": image}, tmp_path / "in")
    ingot("run", tmp_path / "detector", "--inputs", tmp_path / "in", "--outputs", tmp_path / "out")
    with torch.no_grad():
        expected = detector(image)
    assert 0 < len(expected["boxes"]) < 100
    torch.testing.assert_close(load_file(tmp_path / "out"), expected, rtol=1e-3, atol=1e-2)
