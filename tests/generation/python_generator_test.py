"""The Python package's generator, on the host target and on a GPU."""

import array
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from harness import Bundle
from language_model import prompt_of
from serving_harness import python_package

VOCABULARY = 160


@pytest.fixture(scope="module")
def ingot():
    sys.path.insert(0, python_package())
    import ingot

    return ingot


@pytest.fixture(scope="module")
def model(ingot, llama):
    return ingot.load(llama.path)


@pytest.fixture
def generator(model):
    with model.generator(cache_tokens=1024) as generator:
        yield generator


def mask_of(tokens):
    return np.packbits(np.isin(np.arange(VOCABULARY), list(tokens)), bitorder="little").view(np.int32)


def drain(generator):
    tokens = []
    while generator.busy:
        tokens += generator.step()
    return tokens


def is_idle(generator):
    stats = generator.stats()
    return (stats.free_pages, stats.running, stats.waiting) == (stats.pages, 0, 0)


def test_answers_and_log_probabilities_are_those_of_transformers(llama, generator):
    prompts = [prompt_of(5), np.array(prompt_of(40)), torch.tensor(prompt_of(1))]
    answers = generator.generate(prompts, max_new_tokens=12, stop_tokens=[], logprobs=3)
    for prompt, answer in zip(prompts, answers, strict=True):
        top = llama.logits(list(map(int, prompt)), answer.tokens).log_softmax(-1).topk(3)
        assert (answer.tokens, answer.finish) == (top.indices[:, 0].tolist(), "length")
        assert answer.logprobs == pytest.approx(top.values[:, 0].tolist(), abs=1e-3)
        alternatives = torch.tensor(answer.top_logprobs)
        assert torch.equal(alternatives[..., 0].long(), top.indices)
        torch.testing.assert_close(alternatives[..., 1], top.values, atol=1e-3, rtol=0)
    assert (generator.vocabulary_size, generator.context_length, generator.stop_tokens) == (VOCABULARY, 128, (2,))


def test_each_option_means_what_it_does_to_the_command(llama, generator):
    prompt = prompt_of(6) * 3
    plain = {"max_new_tokens": 40, "stop_tokens": [], "temperature": 1.5, "seed": 7}
    (unchanged,) = llama.tokens([{"tokens": prompt} | plain])
    changes = [
        {"seed": 2**40},
        {"temperature": 0.5},
        {"top_k": 3},
        {"top_p": 0.4},
        {"min_p": 0.4},
        {"repetition_penalty": 3.0},
        {"frequency_penalty": -1.0},
        {"presence_penalty": -2.0},
        {"stop_tokens": unchanged[2:3]},
        {"stop_tokens": unchanged[2:3], "min_new_tokens": 9},
    ]
    expected = llama.tokens([{"tokens": prompt} | plain | change for change in changes])
    assert [generator.generate([prompt], **plain | change)[0].tokens for change in changes] == expected
    assert len(set(map(tuple, [unchanged, *expected]))) == 1 + len(changes)
    assert generator.generate([prompt], **plain, draft_tokens=4)[0].tokens == unchanged
    assert generator.stats().drafted_tokens > 0


def test_the_generators_options_shape_its_steps(model):
    prompt = prompt_of(40)
    with model.generator(cache_tokens=100, step_tokens=8, most_running=1, prefix_cache=False) as generator:
        first, _ = generator.add(prompt, 2, []), generator.add(prompt, 2, [])
        assert [generator.step() for _ in range(4)] == [[]] * 4
        assert [token.request for token in generator.step()] == [first]
        drain(generator)
        assert generator.stats().pages == -(-100 // generator.page_tokens) and generator.stats().reused_tokens == 0
    with model.generator(memory_share=1e-3, most_running=2) as generator:
        generator.generate([prompt, prompt], max_new_tokens=1)
        assert generator.stats().reused_tokens == 32


@pytest.mark.parametrize(
    "convert", [lambda words: words, torch.from_numpy, bytes, lambda words: array.array("I", bytes(words))]
)
def test_a_grammar_drives_a_request_beside_a_free_one(llama, generator, convert):
    def may_follow(answer):
        """Ten tokens that each depend on the one before, and then the end."""
        return [2] if len(answer) == 10 else range(3 + (answer[-1] if answer else 0) % 7, VOCABULARY, 7)

    prompt = prompt_of(9)
    free = generator.add(prompt, 20, [])
    bound = generator.add(prompt, allowed=convert(mask_of(may_follow([]))))
    answers, finishes = {free: [], bound: []}, {}
    while generator.busy:
        for token in generator.step():
            answers[token.request].append(token.token)
            finishes[token.request] = token.finish
            if token.request == bound and token.finish is None:
                generator.allow(bound, convert(mask_of(may_follow(answers[bound]))))
    assert finishes == {free: "length", bound: "stop"}
    assert answers[free] == llama.logits(prompt, answers[free]).argmax(-1).tolist()
    rows = enumerate(llama.logits(prompt, answers[bound]))
    assert answers[bound] == [max(may_follow(answers[bound][:i]), key=row.__getitem__) for i, row in rows]


def test_a_cancelled_request_gives_no_more_tokens_and_frees_its_pages(generator):
    kept, running = generator.add(prompt_of(4), 9, []), generator.add(prompt_of(50), None, [])
    assert {token.request for token in generator.step()} == {kept, running}
    waiting, empty = generator.add(prompt_of(4)), generator.add(prompt_of(4), 0)
    for request in (running, waiting, running, 10**6):
        generator.cancel(request)
    tokens = drain(generator)
    assert [token[:3] for token in tokens if token.request != kept] == [(empty, None, "length")]
    assert len(tokens) == 9 and is_idle(generator)


def test_a_bad_request_is_refused_and_harms_no_other(ingot, model, generator):
    good = generator.add([5, 6], 4, [])
    for arguments, message in [
        ({"tokens": []}, "the prompt is empty"),
        ({"tokens": [VOCABULARY]}, "outside the vocabulary"),
        ({"tokens": [2**32 + 5]}, "out of range"),
        ({"max_new_tokens": 2**32 + 5}, "out of range"),
        ({"max_new_tokens": 128}, "exceed the model's context"),
        ({"temperature": float("nan")}, "temperature"),
        ({"allowed": mask_of([])}, "allows no token"),
        ({"allowed": mask_of([3])[:4]}, "5 32-bit integers"),
        ({"allowed": np.ones(5, np.float32)}, "5 32-bit integers"),
        ({"allowed": np.ones(VOCABULARY, bool)}, "5 32-bit integers"),
    ]:
        with pytest.raises(ingot.InvalidArgumentError, match=message):
            generator.add(**{"tokens": [5]} | arguments)
    for tokens in ("text", [1.5], [[1]], 7):
        with pytest.raises(TypeError):
            generator.add(tokens)
    with pytest.raises(ingot.InvalidArgumentError, match="without a mask"):
        generator.allow(good, mask_of([3]))
    with pytest.raises(ingot.InvalidArgumentError, match="idle"):
        generator.generate([[5]])
    assert [token.request for token in drain(generator)] == [good] * 4
    with pytest.raises(ingot.InvalidArgumentError, match="prompt 1: the prompt is empty"):
        generator.generate([[5], []])
    assert is_idle(generator)
    for name, value in [("cache_tokens", 0), ("memory_share", 1.5), ("step_tokens", -1), ("most_running", 10**6)]:
        with pytest.raises(ingot.InvalidArgumentError, match=name):
            model.generator(**{name: value})


def test_only_a_language_model_generates(ingot, tmp_path):
    with pytest.raises(ingot.InvalidArgumentError, match="language model"):
        ingot.load(Bundle(tmp_path, torch.relu, [torch.ones(2)]).path).generator()


def test_threads_add_and_close_while_another_steps(ingot, llama):
    generator = ingot.load(llama.path).generator(cache_tokens=1024)  # It keeps the model alive.
    prompts = [prompt_of(3 + i) for i in range(24)]
    expected = [answer.tokens for answer in generator.generate(prompts, max_new_tokens=8, stop_tokens=[])]
    tokens, all_came = [], threading.Event()

    def step_until_closed():
        while True:
            tokens.extend(generator.step())
            if len(tokens) == 8 * len(prompts):
                all_came.set()

    with ThreadPoolExecutor(4) as threads, generator:
        stepping = threads.submit(step_until_closed)
        requests = list(threads.map(lambda prompt: generator.add(prompt, 8, []), prompts))
        assert all_came.wait(120)
    assert "closed" in str(stepping.exception())
    assert [[token.token for token in tokens if token.request == request] for request in requests] == expected
    for call in (generator.stats, lambda: generator.add([5]), lambda: generator.cancel(1)):
        with pytest.raises(ingot.InvalidArgumentError, match="closed"):
            call()
    generator.close()


def test_a_soak_with_cancellations_ends_with_every_page_free(request, model):
    total = 10_000 if request.node.get_closest_marker("gpu") else 60
    rng = random.Random(0)
    starts = [prompt_of(length) for length in (0, 16, 33, 48)]
    kinds = [
        {},
        {"temperature": 0.8, "top_p": 0.9, "seed": 1},
        {"repetition_penalty": 1.2, "presence_penalty": 0.5},
        {"draft_tokens": 4},
        {"logprobs": 2, "stop_tokens": range(20)},
        {"allowed": mask_of(range(0, VOCABULARY, 2))},
    ]
    room, added, finished, cancelled = {}, 0, 0, 0
    with model.generator(cache_tokens=160, step_tokens=48) as generator:
        while added < total or generator.busy:
            for _ in range(min(rng.randrange(3), total - added, 40 - len(room))):
                length = rng.randrange(1, 50)
                prompt = rng.choice(starts) + prompt_of(rng.randrange(1, 10)) * 2
                room[generator.add(prompt, length, **rng.choice(kinds))] = length
                added += 1
            if room and rng.random() < 0.05:
                victim = rng.choice(list(room))
                generator.cancel(victim)
                del room[victim]
                cancelled += 1
            for token in generator.step():
                room[token.request] -= 1
                assert token.finish == "stop" or token.finish == (None if room[token.request] else "length")
                if token.finish:
                    del room[token.request]
                    finished += 1
        stats = generator.stats()
        assert is_idle(generator) and finished + cancelled == total
    assert min(cancelled, finished, stats.preemptions, stats.reused_tokens, stats.drafted_tokens) > 0
