"""A small checkpoint compiled for generation, beside transformers' own model of it."""

import json

import torch
import transformers
from checkpoints import tiny_checkpoint
from harness import ingot


def prompt_of(length, vocabulary=160):
    return torch.randint(3, vocabulary, (length,)).tolist()


class LanguageModel:
    def __init__(self, folder, family, *flags, target="host", **config):
        self.folder, self.target = folder, target
        self.checkpoint = tiny_checkpoint(folder / "checkpoint", family, **config)
        self.path = folder / "bundle"
        ingot("compile", self.checkpoint, "-o", self.path, "--target", target, *flags)
        self.reference = transformers.AutoModelForCausalLM.from_pretrained(
            self.checkpoint, dtype=torch.float32, attn_implementation="eager"
        )

    def write(self, requests):
        (self.folder / "requests").write_text("".join(json.dumps({"stop_tokens": []} | one) + "\n" for one in requests))
        return self.folder / "requests"

    def generate(self, requests, *flags):
        """The answers. The scheduler's counts are left in `stats`."""
        done = ingot("generate", self.path, "--requests", self.write(requests), "--stats", *flags)
        self.stats = json.loads(done.stderr)
        assert self.stats["free_pages"] == self.stats["pages"]
        return [json.loads(line) for line in done.stdout.splitlines()]

    def tokens(self, requests, *flags):
        return [answer["tokens"] for answer in self.generate(requests, *flags)]

    @torch.no_grad()
    def logits(self, prompt, answer=(0,)):
        """Those from which each token of the answer is chosen."""
        return self.reference(torch.tensor([[*prompt, *answer[:-1]]])).logits[0, len(prompt) - 1 :]
