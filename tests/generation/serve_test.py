"""`ingot serve` and the real `openai` client. Dynamo runs only in a network namespace of its own."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from harness import TOOL, ingot, installed
from lora import write_adapter
from network_namespace import Network
from serving_harness import python_package, running
from text_model import TextModel, said, tiny_tokenizer, users_environment

pytestmark = pytest.mark.parametrize("llama", ["host"], indirect=True, scope="session")

PORT = 8000
QUESTION = [said("system", "Be brief."), said("user", "Name three colours.")]
COUNT = 8


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def is_alive(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


class Server:
    def __init__(self, process, log, network):
        self.process, self.log, self.network = process, log, network

    def logged(self, pattern, count=1):
        """Waits for so many matches."""

        def matches():
            has_ended = self.process.poll() is not None
            found = re.findall(pattern, self.log.read_text())
            assert len(found) >= count or not has_ended, self.log.read_text()
            return found if len(found) >= count else None

        return until(matches)

    def children(self):
        pid = self.process.pid
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    def workers(self):
        return {int(number): int(pid) for number, pid in self.logged(r"worker (\d+) is (?:now )?process (\d+)")}

    def ended_requests(self):
        """The worker, the outcome, the new tokens, and whether every page was then free."""
        pattern = r"worker (\d+): (\w+) a request of \d+ \+ (\d+) tokens; (\d+) of (\d+)"
        rows = re.findall(pattern, self.log.read_text())
        return [(int(worker), outcome, int(new), free == pages) for worker, outcome, new, free, pages in rows]


@pytest.fixture(scope="module")
def openai():
    sys.path += [str(installed("openai")), str(installed("dynamo"))]
    import openai

    return openai


@contextlib.contextmanager
def serving(folder, bundle, *flags, network=None, **variables):
    with contextlib.ExitStack() as stack:
        network = network or stack.enter_context(contextlib.closing(Network(folder / "door", PORT)))
        environment = users_environment(installed("dynamo")) | {"TMPDIR": str(folder)} | variables
        command = [*network.enter, TOOL, "serve", bundle, *flags]
        yield Server(stack.enter_context(running(command, folder / "log", env=environment)), folder / "log", network)


def client_of(openai, network):
    import httpx2

    http_client = httpx2.Client(transport=httpx2.HTTPTransport(uds=network.door), trust_env=False)
    url = f"http://127.0.0.1:{PORT}/v1"
    return openai.OpenAI(base_url=url, api_key="none", http_client=http_client, max_retries=0, timeout=600)


@pytest.fixture(scope="module")
def server(text_model, tmp_path_factory):
    flags = ["--workers", 2, "--name", "model", "--cache-tokens", 112, "--log-requests"]
    with serving(tmp_path_factory.mktemp("serve"), text_model.path, *flags) as server:
        server.logged(f"ready: serving model at http://127.0.0.1:{PORT}/v1")
        yield server


@pytest.fixture
def client(openai, server):
    with client_of(openai, server.network) as client:
        yield client


def ask(client, **options):
    defaults = {"model": "model", "messages": QUESTION, "max_tokens": COUNT, "temperature": 0}
    return client.chat.completions.create(**defaults | options)


def text_of(stream):
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)


def test_both_workers_give_the_greedy_text_of_transformers(text_model, server, client):
    assert [model.id for model in client.models.list()] == ["model"]
    expected, tokens = text_model.greedy(QUESTION, COUNT), text_model.greedy_tokens(QUESTION, COUNT)
    with ThreadPoolExecutor() as threads:
        whole = threads.submit(ask, client, logprobs=True, top_logprobs=2)
        streamed = threads.submit(lambda: text_of(ask(client, stream=True)))
    (choice,) = whole.result().choices
    assert choice.message.content == streamed.result() == expected
    assert (choice.finish_reason, whole.result().usage.completion_tokens) == ("length", COUNT)
    with torch.no_grad():
        logits = text_model.reference(torch.tensor([text_model.prompt(QUESTION) + tokens[:-1]])).logits[0, -COUNT:]
    top = logits.log_softmax(-1).topk(2).values
    torch.testing.assert_close(
        torch.tensor([one.logprob for one in choice.logprobs.content]), top[:, 0], atol=2e-3, rtol=0
    )
    seconds = torch.tensor([one.top_logprobs[1].logprob for one in choice.logprobs.content])
    torch.testing.assert_close(seconds, top[:, 1], atol=2e-3, rtol=0)
    until(lambda: {worker for worker, *_ in server.ended_requests()} == {0, 1}, 10)
    assert server.network.listening_addresses() == {"127.0.0.1"}


def test_a_bad_request_fails_alone(openai, text_model, client):
    good = ask(client, stream=True)
    for options, message in [
        ({"max_tokens": 100}, "never fit|exceed"),
        ({"max_tokens": 100, "stream": True}, "never fit|exceed"),
        ({"n": 2, "temperature": 1}, "n above 1 is not supported"),
        ({"response_format": {"type": "json_object"}}, "guided decoding"),
    ]:
        with pytest.raises(openai.APIError, match=message):
            list(ask(client, **options))
    with pytest.raises(openai.BadRequestError):
        client.completions.create(model="model", prompt=[1, 10**6])
    assert text_of(good) == text_model.greedy(QUESTION, COUNT)


def test_a_disconnect_frees_the_pages(server, client):
    before = len(server.ended_requests())
    with ask(client, stream=True, max_tokens=70, extra_body={"ignore_eos": True}) as stream:
        next(iter(stream))
    cancelled = until(lambda: [row for row in server.ended_requests()[before:] if row[1] == "cancelled"])
    ((_, _, new_tokens, all_free),) = cancelled
    assert 0 < new_tokens < 70 and all_free


def test_answers_outlive_a_killed_worker_which_is_replaced(text_model, server, client):
    expected = text_model.greedy(QUESTION, COUNT)
    # The router takes the workers in turn, so each has one of these.
    streams = [iter(ask(client, stream=True)) for _ in range(2)]
    victim = server.workers()[0]
    before = len(server.ended_requests())
    os.kill(victim, signal.SIGKILL)
    assert list(map(text_of, streams)) == [expected] * 2
    assert until(lambda: [row[0] for row in server.ended_requests()[before:]].count(1) == 2, 10)
    server.logged("worker 0 was killed by signal 9")
    server.logged("worker 0 is now process")

    def reaches_the_new_worker():
        assert ask(client, max_tokens=1).choices[0].message.content == text_model.greedy(QUESTION, 1)
        return any(row[0] == 0 for row in server.ended_requests()[before:])

    until(reaches_the_new_worker)


def test_request_options_reach_the_generator(openai, llama, tiny, tmp_path):
    """With no chat template, too: such a model answers completions."""
    prompt = tiny.prompt("Once upon a time")
    plain = {"max_new_tokens": 12, "stop_tokens": [2], "temperature": 1.5, "top_k": 40, "seed": 7}
    (unchanged,) = llama.tokens([{"tokens": prompt} | plain])
    changes = [
        {},
        {"seed": 8},
        {"temperature": 0},
        {"top_k": 2},
        {"top_p": 0.3},
        {"min_p": 0.6},
        {"repetition_penalty": 0.1},
        {"frequency_penalty": -2},
        {"presence_penalty": -2},
        {"stop_tokens": [2, unchanged[2]]},
        {"stop_tokens": [2, unchanged[2]], "min_new_tokens": 9},
    ]
    expected = llama.generate([{"tokens": prompt} | plain | change for change in changes])
    names = {"stop_tokens": "stop_token_ids", "min_new_tokens": "min_tokens"}

    def complete(change):
        body = {"seed": 7} | {names.get(name, name): value for name, value in change.items()}
        return client.completions.create(model="tiny", prompt=prompt, max_tokens=12, extra_body=body)

    bundle = tiny.copy(tmp_path, ["chat_template.jinja"], temperature=1.5, top_k=40)
    with serving(tmp_path, bundle, "--draft-tokens", 2) as server, ThreadPoolExecutor(len(changes)) as threads:
        server.logged("ready")
        client = client_of(openai, server.network)
        for change, answer, reply in zip(changes, expected, threads.map(complete, changes), strict=True):
            shown = answer["tokens"][: -1 if answer["finish"] == "stop" else None]
            assert reply.choices[0].text == tiny.tokenizer.decode(shown, skip_special_tokens=True), change
            assert reply.choices[0].finish_reason == answer["finish"], change
            assert not change or answer != expected[0], change


def test_a_request_chooses_an_adapter_by_the_models_name(openai, llama, tmp_path):
    bundle, ranks = tmp_path / "base", {"q_proj": 4, "v_proj": 4, "down_proj": 4}
    references = {name: write_adapter(tmp_path / name, llama.reference, ranks) for name in ("poet", "law")}
    flags = [f"--adapter={tmp_path / name}" for name in references]
    ingot("compile", llama.checkpoint, "-o", bundle, "--target", "host", *flags)
    tiny_tokenizer().save_pretrained(bundle / "text")
    references["base"] = llama.reference
    expected = {name: TextModel(bundle, model).greedy(QUESTION, COUNT) for name, model in references.items()}
    assert len(set(expected.values())) == 3
    with serving(tmp_path, bundle, "--workers", 2) as server, ThreadPoolExecutor(6) as threads:
        server.logged("ready")
        client = client_of(openai, server.network)
        assert {model.id for model in client.models.list()} == set(expected)
        names = [*expected] * 2
        for name, reply in zip(names, threads.map(lambda name: ask(client, model=name), names), strict=True):
            assert reply.choices[0].message.content == expected[name]
        with pytest.raises(openai.NotFoundError):
            ask(client, model="cook")
    with serving(tmp_path, bundle, "--name", "law") as server:
        assert server.process.wait() == 1
        server.logged("both called law")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_is_left_behind(tiny, tmp_path, number):
    with serving(tmp_path, tiny.path) as server:
        server.logged("ready")
        children = server.children()
        server.process.send_signal(number)
        assert server.process.wait(30) == (-number if number == signal.SIGKILL else 0)
        assert len(children) == 2 and until(lambda: not any(map(is_alive, children)), 10)
        assert "Traceback" not in server.log.read_text()
        assert number == signal.SIGKILL or not list(tmp_path.glob("ingot-serve-*"))


def test_workers_alone_join_another_front_end(openai, tiny, tmp_path):
    cluster = {"DYN_DISCOVERY_BACKEND": "file", "DYN_FILE_KV": str(tmp_path / "cluster"), "DYN_EVENT_PLANE": "zmq"}
    cluster |= {f"DYN_{name}_HOST": "127.0.0.1" for name in ("TCP_RPC", "TCP_RESPONSE_STREAM", "EVENT_PLANE")}
    cluster |= {"DYN_GRACEFUL_SHUTDOWN_GRACE_PERIOD_SECS": "0"}
    with serving(tmp_path, tiny.path, "--workers-only", "--name", "model", **cluster) as server:
        command = [*server.network.enter, sys.executable, "-m", "dynamo.frontend", "--http-host", "127.0.0.1"]
        environment = os.environ | cluster | {"PYTHONPATH": str(installed("dynamo"))}
        with running(command, tmp_path / "front_end.log", env=environment), client_of(openai, server.network) as client:

            def has_the_model():
                with contextlib.suppress(openai.APIError):
                    return client.models.list().data

            until(has_the_model, 60)
            assert ask(client).choices[0].message.content == tiny.greedy(QUESTION, COUNT)
            assert server.children() == list(server.workers().values())


def test_it_fails_clearly(tiny, tmp_path):
    def failure(bundle, *flags, **options):
        with serving(tmp_path, bundle, *flags, network=network, **options) as server:
            assert server.process.wait(60) == 1
        assert "Traceback" not in server.log.read_text()
        return server.log.read_text()

    other_model = tiny.copy(tmp_path / "other")
    manifest = json.loads((other_model / "bundle.json").read_text())
    del manifest["generation"]
    (other_model / "bundle.json").write_text(json.dumps(manifest))
    bare_python = tmp_path / "bare/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    with contextlib.closing(Network(tmp_path / "door", PORT)) as network:
        assert "is not a bundle" in failure(tmp_path)
        assert "was not compiled from a language model" in failure(other_model)
        assert "has no tokenizer" in failure(tiny.copy(tmp_path / "mute", ["tokenizer*"]))
        assert "`serve` extra" in failure(tiny.path, INGOT_PYTHON=str(bare_python), PYTHONPATH=python_package())
        assert "cannot start: step_tokens must be" in failure(tiny.path, "--step-tokens", -1)
        assert "weights" in failure(tiny.copy(tmp_path / "light", ["weights.safetensors"]))
        (tmp_path / "first").mkdir()
        with serving(tmp_path / "first", tiny.path, network=network) as first:
            first.logged("ready")
            assert f"port {PORT}: Address already in use" in failure(tiny.path)
            front_end, worker = first.children()
            os.kill(front_end, signal.SIGKILL)
            assert first.process.wait(30) == 1 and not is_alive(worker)
            first.logged("front end was killed")


def test_workers_that_share_a_device_get_equal_caches(llama):
    sys.path.insert(0, python_package())
    from ingot._serve.supervisor import cache_shares

    devices, free, caches = [0, 1, 0, 2, 0, 1], [100.0] * 3, []
    for device, share in zip(devices, cache_shares(devices, 0.9), strict=True):
        caches.append(share * free[device])
        free[device] -= caches[-1]
    assert caches == pytest.approx([30, 45, 30, 90, 30, 45])
