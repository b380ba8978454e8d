"""A small checkpoint compiled for generation, beside transformers' own model of it."""

import json

import torch
import transformers
from checkpoints import tiny_checkpoint
from harness import ingot


def prompt_of(length, vocabulary=160):
    return torch.randint(3, vocabulary, (length,)).tolist()


class LanguageModel:
    def __init__(self, folder, family, *flags, target="host", stored_as=None, **config):
        """`stored_as` writes the checkpoint again in another folder, which is what is then compiled."""
        self.folder, self.target = folder, target
        self.checkpoint = tiny_checkpoint(folder / "checkpoint", family, **config)
        self.path = folder / "bundle"
        self.source = stored_as(self.checkpoint, folder / "stored") if stored_as else self.checkpoint
        ingot("compile", self.source, "-o", self.path, "--target", target, *flags)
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

    def check_log_probabilities(self, requests, tolerance, *flags):
        requests = [request | {"logprobs": 3} for request in requests]
        for request, answer in zip(requests, self.generate(requests, *flags), strict=True):
            self.check_answer(request, answer, tolerance)

    def check_answer(self, request, answer, tolerance):
        expected = self.logits(request["tokens"], answer["tokens"]).log_softmax(-1)
        tokens, values = torch.tensor(answer["top_logprobs"]).unbind(-1)
        assert answer["tokens"] == tokens[:, 0].tolist()
        torch.testing.assert_close(values, expected.gather(1, tokens.long()), atol=tolerance, rtol=0)
        torch.testing.assert_close(values, expected.topk(3).values, atol=tolerance, rtol=0)
