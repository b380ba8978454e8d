"""The walk-through in examples/minilm, on the pretrained model."""

import os
import runpy
import subprocess
from pathlib import Path

import pytest
import torch
from harness import ROOT, assert_close, ingot
from safetensors.torch import load_file, save_file

EXAMPLE = ROOT / "examples/minilm"


def exported_and_compiled(folder, *flags):
    script = runpy.run_path(str(EXAMPLE / "export.py"))
    try:
        script["AutoTokenizer"].from_pretrained(script["MODEL"])
        script["AutoModel"].from_pretrained(script["MODEL"])
    except OSError as error:
        pytest.skip(f"{script['MODEL']} cannot be downloaded: {error}")
    script["main"](folder)
    ingot("compile", folder / "minilm.pt2", "-o", folder / "bundle", *flags)
    return folder


@pytest.fixture(scope="module")
def on_host(tmp_path_factory):
    return exported_and_compiled(tmp_path_factory.mktemp("minilm"), "--target", "host")


@pytest.fixture(scope="module")
def on_gpu(tmp_path_factory):
    """INGOT_MINILM names a folder that the walk-through's first two steps filled, for a machine with no network."""
    if "INGOT_MINILM" in os.environ:
        return Path(os.environ["INGOT_MINILM"]).resolve()
    return exported_and_compiled(tmp_path_factory.mktemp("minilm"), "--target", "cuda:sm_90a", "--dtype", "f16")


def embeddings(folder, scratch, rows):
    """Gives the library's and PyTorch's embeddings of some of the sentences, padded only to the longest of those."""
    inputs = load_file(folder / "inputs.safetensors")
    length = inputs["attention_mask"][rows].sum(1).max()
    save_file({name: tensor[rows, :length].contiguous() for name, tensor in inputs.items()}, scratch / "in")
    ingot("run", folder / "bundle", "--inputs", scratch / "in", "--outputs", scratch / "out")
    return load_file(scratch / "out")["embeddings"].clone(), load_file(folder / "expected.safetensors")["embeddings"][
        rows
    ]


def check_program(folder, scratch, tolerance):
    bundle, program = folder / "bundle", scratch / "similarity"
    link = [f"-I{bundle}", f"-L{bundle}", "-lminilm", f"-Wl,-rpath,{bundle}"]
    subprocess.run(
        ["g++", "-std=c++17", "-Wall", "-Werror", EXAMPLE / "similarity.cpp", "-o", program, *link], check=True
    )
    sentences = (folder / "sentences.txt").read_text().splitlines()
    command = [program, bundle / "weights.safetensors", folder / "vocab.txt", *sentences]
    lines = subprocess.check_output(command, text=True).splitlines()
    got = torch.tensor([[float(word) for word in line.split()[: len(sentences)]] for line in lines])
    expected = load_file(folder / "expected.safetensors")["embeddings"]
    torch.testing.assert_close(got, expected @ expected.T, atol=tolerance, rtol=0)


@pytest.mark.parametrize("rows", [[0, 1, 2, 3], [3]])
def test_float32_on_the_host_matches_pytorch(on_host, tmp_path, rows):
    assert_close(*embeddings(on_host, tmp_path, rows), 1e-4)


def test_the_program_on_the_host(on_host, tmp_path):
    check_program(on_host, tmp_path, 2e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [[0, 1, 2, 3], [3], [0, 1, 2, 3] * 64])
def test_f16_on_the_gpu_matches_pytorch(on_gpu, tmp_path, rows):
    assert torch.cosine_similarity(*embeddings(on_gpu, tmp_path, rows)).min() > 0.999


@pytest.mark.gpu
def test_the_program_on_the_gpu(on_gpu, tmp_path):
    check_program(on_gpu, tmp_path, 5e-3)
