"""`ingot generate`: scheduling, sampling and bad requests, against transformers."""

import json
import random
from collections import Counter

import pytest
import torch
import transformers
from harness import ingot
from language_model import LanguageModel, prompt_of


def greedy(model, prompt, count, change=lambda logits, answer: logits):
    answer = []
    while len(answer) < count:
        answer.append(change(model.logits(prompt + answer)[0], answer).argmax().item())
    return answer


def test_scheduling_changes_no_token(llama):
    start = prompt_of(50)
    prompts = [prompt_of(1), prompt_of(16), prompt_of(9), start, start + prompt_of(7), start[:32], prompt_of(3)]
    requests = [{"tokens": prompt, "max_new_tokens": 60} for prompt in prompts]
    expected = [greedy(llama, prompt, 60) for prompt in prompts]
    assert llama.tokens(requests) == expected
    assert llama.stats["reused_tokens"] == 48 + 16 and llama.stats["steps"] == 60
    assert llama.tokens(requests, "--step-tokens", 5, "--no-prefix-cache") == expected
    assert llama.stats["reused_tokens"] == 0
    assert llama.tokens(requests, "--cache-tokens", 160) == expected
    assert llama.stats["preemptions"] > 0


def test_a_request_ends_at_a_stop_token_or_at_its_length(llama):
    prompt = prompt_of(5)
    tokens = greedy(llama, prompt, 12)
    stop = tokens[4]

    def without_early_stop(logits, answer):
        return logits.index_fill(0, torch.tensor(stop), -torch.inf) if len(answer) < 9 else logits

    answers = llama.generate(
        [
            {"tokens": prompt, "max_new_tokens": 12, "stop_tokens": [stop]},
            {"tokens": prompt, "max_new_tokens": 9, "stop_tokens": [stop], "min_new_tokens": 9},
            {"tokens": prompt, "max_new_tokens": 0},
            {"tokens": prompt, "stop_tokens": None, "allowed_tokens": [2]},
            {"tokens": prompt_of(125)},
        ]
    )
    assert answers[0] == {"tokens": tokens[: tokens.index(stop) + 1], "finish": "stop"}
    assert answers[1] == {"tokens": greedy(llama, prompt, 9, without_early_stop), "finish": "length"}
    assert answers[2] == {"tokens": [], "finish": "length"}
    assert answers[3] == {"tokens": [2], "finish": "stop"}
    assert len(answers[4]["tokens"]) == 3


@pytest.mark.parametrize("allowed", [None, list(range(3, 160, 13))])
def test_penalties_and_masks_apply_to_every_token(llama, allowed):
    prompt = prompt_of(20)

    def changed(logits, answer):
        logits = transformers.RepetitionPenaltyLogitsProcessor(1.3)(torch.tensor([prompt + answer]), logits[None])[0]
        counts = torch.bincount(torch.tensor(answer, dtype=torch.long), minlength=160)
        logits = logits + 0.4 * counts - 0.7 * (counts > 0)
        return logits.where(torch.isin(torch.arange(160), torch.tensor(allowed or range(160))), -torch.inf)

    penalties = {"repetition_penalty": 1.3, "frequency_penalty": -0.4, "presence_penalty": 0.7}
    request = {"tokens": prompt, "max_new_tokens": 60, "allowed_tokens": allowed} | penalties
    assert llama.tokens([request]) == [greedy(llama, prompt, 60, changed)]


def assert_follows(model, prompt, settings, draws=3000):
    warpers = {
        "temperature": transformers.TemperatureLogitsWarper,
        "top_k": transformers.TopKLogitsWarper,
        "top_p": transformers.TopPLogitsWarper,
        "min_p": transformers.MinPLogitsWarper,
    }
    scores = model.logits(prompt)
    for name, value in settings.items():
        scores = warpers[name](value)(None, scores)
    expected = scores[0].softmax(-1).double() * draws
    answers = model.tokens([{"tokens": prompt, "max_new_tokens": 1, "seed": seed} | settings for seed in range(draws)])
    counts = torch.bincount(torch.tensor(answers)[:, 0], minlength=len(expected))
    assert counts[expected == 0].sum() == 0
    assert ((counts - expected).abs() <= 4.5 * expected.sqrt() + 2).all()
    # Tokens in order of likelihood, in ten bins of equal mass, so that the tail counts too.
    order = expected.argsort(descending=True)
    bins = (expected[order].cumsum(0) / draws * 9.999).long()
    seen, due = (torch.bincount(bins, weights=each[order].double()) for each in (counts, expected))
    assert ((seen - due).abs() <= 4.5 * due.sqrt()).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 1.5},
        {"temperature": 0.8, "top_k": 7},
        {"temperature": 1.0, "top_p": 0.4},
        {"temperature": 1.0, "min_p": 0.3},
        {"temperature": 2.0, "top_k": 30, "top_p": 0.6, "min_p": 0.1},
        {"temperature": 1.0, "top_p": 0.0},
    ],
    ids=str,
)
def test_samples_follow_transformers_distribution(llama, settings):
    assert_follows(llama, prompt_of(1), settings)


@pytest.mark.gpu
@pytest.mark.parametrize("vocabulary", [50257, 131072])
def test_a_large_vocabulary_is_sampled_by_a_whole_block(tmp_path, vocabulary):
    model = LanguageModel(tmp_path, "llama", target="cuda:sm_90a", vocab_size=vocabulary)
    prompt = prompt_of(4, vocabulary)
    assert model.tokens([{"tokens": prompt, "max_new_tokens": 8}]) == [greedy(model, prompt, 8)]
    assert_follows(model, prompt, {"temperature": 0.7})
    assert_follows(model, prompt, {"temperature": 0.7, "top_k": 500, "top_p": 0.5})


def test_a_seed_gives_the_same_tokens_in_any_batch_and_with_drafts(llama):
    prompt = prompt_of(6)
    seeded = [{"tokens": prompt, "max_new_tokens": 100, "temperature": 0.3, "top_k": 2, "seed": i} for i in (1, 2)]
    alone = [llama.tokens([request])[0] for request in seeded]
    assert alone[0] != alone[1]
    unseeded = [{"tokens": prompt, "max_new_tokens": 30, "temperature": 1}] * 3
    together = llama.tokens(unseeded + seeded[::-1], "--cache-tokens", 128)
    assert together[3:] == alone[::-1] and len(set(map(tuple, together[:3]))) == 3
    assert llama.tokens([request | {"draft_tokens": 4} for request in seeded]) == alone
    assert 0 < llama.stats["accepted_drafts"] < llama.stats["drafted_tokens"]


BAD_LINES = {
    '{"tokens": []}': "the prompt is empty",
    '{"tokens": [5, 160]}': "the token 160 at position 1 is outside the vocabulary of 160",
    '{"tokens": [-1]}': "outside the vocabulary",
    '{"tokens": [4294967301]}': "out of range",
    '{"tokens": [1.5]}': "whole number",
    '{"tokens": "hello"}': "list of token ids",
    '{"tokens": [5], "max_new_tokens": 128}': "exceed the model's context of 128",
    '{"tokens": [5], "max_new_tokens": 65}': "can never fit the cache of 64 tokens",
    '{"tokens": [5], "max_new_tokens": -3}': "0 or more",
    '{"tokens": [5], "temperature": -1}': "temperature",
    '{"tokens": [5], "top_p": 1.5}': "top_p must be from 0 to 1",
    '{"tokens": [5], "stop_tokens": [999]}': "stop token 999",
    '{"tokens": [5], "allowed_tokens": []}': "allows no token",
    '{"tokens": [5], "allowed_tokens": [2], "min_new_tokens": 2}': "all were ruled out",
    '{"tokens": [5], "max_tokens": 3}': 'no field "max_tokens"',
    '{"tokens": [5': "the request",
    "[5]": "must be an object",
}


def test_a_bad_request_gets_its_own_error_and_harms_no_other(llama, tmp_path):
    good = json.dumps({"tokens": [5], "max_new_tokens": 64, "stop_tokens": []})
    (tmp_path / "requests").write_text("\ufeff" + "\r\n".join([good, "", *BAD_LINES, good]))
    done = ingot("generate", llama.path, "--requests", tmp_path / "requests", "--cache-tokens", 64)
    first, *errors, last = map(json.loads, done.stdout.splitlines())
    assert first == last == {"tokens": greedy(llama, [5], 64), "finish": "length"}
    for answer, complaint in zip(errors, BAD_LINES.values(), strict=True):
        assert complaint in answer["error"]


def test_many_mixed_requests_all_finish_in_a_small_pool(llama):
    rng = random.Random(0)
    requests = [{"tokens": prompt_of(rng.randint(1, 40)), "max_new_tokens": rng.randint(1, 20)} for _ in range(20)]
    answers = llama.tokens(requests * 10, "--cache-tokens", 256, "--step-tokens", 48)
    assert Counter(map(tuple, answers)) == Counter(map(tuple, llama.tokens(requests) * 10))
