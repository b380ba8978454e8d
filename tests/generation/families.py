"""Checks that tiny random checkpoints of transformers' families generate transformers' own greedy tokens.

    PYTHONPATH=tests/support python tests/generation/families.py [--target T] [FAMILY...]

With no names, it takes the families that docs/families.md lists. Exits with 1 if any is wrong or fails.
"""

import argparse
import collections
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from checkpoints import LONGROPE, SCALED_LONGROPE, TINY, TINY_WINDOW, tiny_model
from harness import ROOT, TOOL

# The longer ones pass the windows and fill more than one page.
PROMPT_LENGTHS = (1, 6, 19, 41)
NEW_TOKENS = 12

WINDOW = {"sliding_window": TINY_WINDOW}
MIXED = {"layer_types": ["sliding_attention", "full_attention"]}
QWEN_WINDOW = {"use_sliding_window": True, "max_window_layers": 1, **WINDOW}
# What released checkpoints use but a family's defaults, or its first two layers, leave out.
FEATURES = {
    "afmoe": MIXED,
    "cohere2": MIXED,
    "exaone4": MIXED,
    "gemma2": {"attn_logit_softcapping": 2.0},
    "gemma3": MIXED,
    "gemma3_text": MIXED,
    "gemma3n_text": {"num_hidden_layers": 4, "num_kv_shared_layers": 2, "layer_types": MIXED["layer_types"] * 2},
    "gemma4": {"use_bidirectional_attention": "vision"},
    "hunyuan_v1_dense": {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 1.0, "alpha": 1e3}},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "llama4_text": {"attention_chunk_size": TINY_WINDOW},
    "olmo3": MIXED,
    "phi3": {"original_max_position_embeddings": 64, "rope_parameters": LONGROPE},
    "phimoe": {"rope_parameters": SCALED_LONGROPE, **WINDOW},
    "qwen2": QWEN_WINDOW,
    "qwen3": QWEN_WINDOW,
    "smollm3": {"no_rope_layer_interval": 2},
    "starcoder2": WINDOW,
}


@torch.no_grad()
def greedy_tokens(model, prompt):
    tokens = list(prompt)
    for _ in range(NEW_TOKENS):
        tokens.append(int(model(input_ids=torch.tensor([tokens]), use_cache=False).logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def survey(family, folder, target="host"):
    """Returns "passes", "refused", "failed" or "wrong", and the details."""
    checkpoint, bundle, requests = folder / "checkpoint", folder / "bundle", folder / "requests.jsonl"
    saved = tiny_model(family, **FEATURES.get(family, {}))
    saved.save_pretrained(checkpoint)
    prompts = [torch.randint(3, TINY["vocab_size"], (length,)).tolist() for length in PROMPT_LENGTHS]
    lines = [json.dumps({"tokens": prompt, "max_new_tokens": NEW_TOKENS, "stop_tokens": []}) for prompt in prompts]
    requests.write_text("\n".join(lines) + "\n")
    for command in (
        ("compile", checkpoint, "-o", bundle, "--target", target),
        ("generate", bundle, "--requests", requests),
    ):
        done = subprocess.run([TOOL, *command], capture_output=True, text=True, timeout=900)
        if done.returncode != 0:
            if refusal := re.search(f"cannot generate with this {family} model: (.*)", done.stderr):
                return "refused", refusal[1]
            return "failed", done.stderr.strip()[-400:]
    model = type(saved).from_pretrained(checkpoint, attn_implementation="eager", experts_implementation="eager")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    for prompt, result in zip(prompts, results, strict=True):
        if result.get("tokens") != (expected := greedy_tokens(model, prompt)):
            return "wrong", f"after {len(prompt)} tokens, {result} for {expected}"
    return "passes", ""


def documented_families():
    rows = re.findall(r"^\|[^|]*\|(.*)\|$", (ROOT / "docs/families.md").read_text(), re.MULTILINE)
    return [name for name in re.findall(r"`([\w-]+)`", " ".join(rows)) if name in transformers.CONFIG_MAPPING]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--target", default="host")
    arguments = parser.parse_args()
    for family in arguments.families:
        if family not in transformers.CONFIG_MAPPING:
            parser.error(f"transformers has no family {family}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    counts = collections.Counter()
    for family in arguments.families or documented_families():
        with tempfile.TemporaryDirectory() as folder:
            outcome, details = survey(family, Path(folder), arguments.target)
        counts[outcome] += 1
        print(f"{family:20} {outcome:8} {details}", flush=True)
    print(dict(counts))
    return 1 if counts["wrong"] or counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
