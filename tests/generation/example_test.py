"""examples/language_model, built as its README says."""

import subprocess

from harness import ROOT, output_of


def test_the_example_generates_with_no_python(text_model, tmp_path):
    source, program = ROOT / "examples/language_model/language_model.cpp", tmp_path / "language_model"
    output_of("g++", "-std=c++17", "-I", text_model.path / "include", source, "-o", program, "-ldl")
    texts = ["The capital of France is", "One, two,"]
    prompts = "".join(" ".join(map(str, text_model.prompt(text))) + " \n" for text in texts)
    lines = output_of(program, text_model.path, 6, input=prompts).splitlines()
    assert [list(map(int, line.split())) for line in lines] == [text_model.greedy_tokens(text, 6) for text in texts]
    for bad, message in [("1 x", "not a list of token ids"), ("1 -5", "outside the vocabulary")]:
        done = subprocess.run([program, text_model.path, "6"], input=bad, capture_output=True, text=True)
        assert done.returncode == 1 and message in done.stderr
