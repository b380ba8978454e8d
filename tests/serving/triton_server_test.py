"""The backend inside the real Triton Inference Server, on loopback."""

import contextlib
import http.client
import json
import os
import runpy
import site
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from harness import ROOT, Bundle, ingot
from safetensors.torch import load_file, save_file
from serving_harness import Memory, free_port, running, serving_environment
from torch import nn

TYPES = {torch.int64: "INT64", torch.float32: "FP32"}


def site_packages():
    return next(serving_environment().glob("lib/python*/site-packages"))


class Server:
    def __init__(self, port):
        self.port = port

    def ask(self, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "{}")

    def is_ready(self):
        with contextlib.suppress(ConnectionRefusedError):
            return self.ask("/v2/health/ready")[0] == 200
        return False

    def infer(self, model, inputs, outputs=(), **parameters):
        """The outputs by name, or the error's text."""
        body = {"parameters": parameters, "outputs": [{"name": name} for name in outputs], "inputs": []}
        for name, x in inputs.items():
            body["inputs"].append(
                {"name": name, "shape": x.shape, "datatype": TYPES[x.dtype], "data": x.flatten().tolist()}
            )
        status, reply = self.ask(f"/v2/models/{model}/infer", body)
        if status != 200:
            return reply["error"]
        return {output["name"]: torch.tensor(output["data"]).view(output["shape"]) for output in reply["outputs"]}

    def largest_batch(self, model):
        statistics = self.ask(f"/v2/models/{model}/stats")[1]["model_stats"]
        return max(int(batch["batch_size"]) for version in statistics for batch in version["batch_stats"])


@contextlib.contextmanager
def triton(repository):
    # INGOT_TRITON_WHEEL names an unpacked nvidia-pytriton, for a machine with no network.
    wheel = Path(os.environ.get("INGOT_TRITON_WHEEL") or site_packages())
    server, log = Server(free_port()), repository.parent / "server.log"
    command = [wheel / "pytriton/tritonserver/bin/tritonserver", f"--model-repository={repository}"]
    command += ["--http-address=127.0.0.1", f"--http-port={server.port}", "--allow-grpc=false", "--allow-metrics=false"]
    command += ["--model-control-mode=explicit", "--load-model=*", "--exit-timeout-secs=1"]
    libraries = os.pathsep.join(filter(None, [str(wheel / "nvidia_pytriton.libs"), os.environ.get("LD_LIBRARY_PATH")]))
    with running(command, log, env=os.environ | {"LD_LIBRARY_PATH": libraries}) as process:
        deadline = time.monotonic() + 120
        # The server writes this line a moment before it listens.
        while "Started HTTPService" not in log.read_text() or not server.is_ready():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield server
        assert process.poll() is None, log.read_text()


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(20, 8, padding_idx=19)

    def forward(self, tokens, bias):
        rows = self.table(tokens)
        return {"rows": rows, "score": rows.sum((1, 2)) + bias}


class Total(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))

    def forward(self, x):
        return self.total.add_(x).sum()


class Served:
    def __init__(self, folder, target):
        torch.manual_seed(0)
        self.repository = folder / "repository"
        self.scorer = Scorer().requires_grad_(False)
        batch, length = torch.export.Dim("batch", max=32), torch.export.Dim("length", max=16)
        shapes = ({0: batch, 1: length}, {0: batch})
        self.bundle = Bundle(
            folder, self.scorer, self.inputs(2, 4).values(), target=target, name="scorer", dynamic_shapes=shapes
        )
        self.total = Bundle(folder, Total(), [torch.ones(3)], target=target, name="total")
        self.batching = ["--max-batch", 32, "--queue-microseconds", 30000, "--instances", 2]
        ingot("triton", self.bundle.path, "-o", self.repository, *self.batching)
        ingot("triton", self.bundle.path, "-o", self.repository, "--name", "unbatched")
        ingot("triton", self.bundle.path, "-o", self.repository, "--name", "updated", *self.batching)
        ingot(
            "triton",
            self.bundle.path,
            "-o",
            self.repository,
            "--name",
            "padded",
            *self.batching,
            "--pad-value=tokens=19",
        )
        ingot("triton", self.total.path, "-o", self.repository, "--instances", 2, "--sequences", 2)
        ingot("triton", self.total.path, "-o", self.repository, "--name", "impatient", "--sequences", 1)
        self.memory = Memory()
        for name, program in self.memory.programs().items():
            torch.export.save(program, folder / f"{name}.pt2")
        entries = [f"{name}={folder / name}.pt2" for name in ("write", "recall")]
        ingot("compile", *entries, "-o", folder / "memory", "--name", "memory", "--target", target)
        ingot("triton", folder / "memory", "-o", self.repository)
        config = self.repository / "impatient/config.pbtxt"
        config.write_text(config.read_text().partition("\n")[2].replace("60000000", "200000"))
        ingot("triton", self.total.path, "-o", self.repository, "--name", "impatient", "--model-version", 2)

    @staticmethod
    def inputs(batch, length):
        return {"tokens": torch.randint(20, (batch, length)), "bias": torch.randn(batch)}


@pytest.fixture(scope="module", params=["host", pytest.param("cuda:sm_90a", marks=pytest.mark.gpu)])
def served(request, tmp_path_factory):
    served = Served(tmp_path_factory.mktemp("triton"), request.param)
    with triton(served.repository) as served.server:
        yield served


def as_rows(tensors):
    """A batched tensor with no other axis has one of size 1 in the server."""
    return {name: x[:, None] if x.ndim == 1 else x for name, x in tensors.items()}


def test_a_sequence_calls_several_entries_and_gets_real_shapes(served):
    x, least = torch.randn(64), torch.tensor([0.1])
    written = served.server.infer("memory", {"write.x": x}, sequence_id=5, sequence_start=True)
    torch.testing.assert_close(written, {"write.sum": served.memory.write(x)["sum"][None]})
    assert "one entry" in served.server.infer("memory", {"write.x": x, "recall.least": least}, sequence_id=5)
    recalled = served.server.infer("memory", {"recall.least": least}, sequence_id=5, sequence_end=True)
    torch.testing.assert_close(recalled, {"recall.large": served.memory.recall(least)["large"]})


def test_requests_are_batched_and_a_bad_one_fails_alone(served):
    requests = [served.inputs(1 + i % 3, 4 if i < 36 else 7) for i in range(48)]
    for bad in requests[3::7]:
        bad["tokens"][-1, -1] = 20
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda inputs: served.server.infer("scorer", as_rows(inputs)), requests))
        list(pool.map(lambda _: served.server.infer("scorer", as_rows(requests[0])), range(12)))
    for inputs, reply in zip(requests, replies, strict=True):
        if inputs["tokens"].max() == 20:
            assert "an index was out of range" in reply
        else:
            torch.testing.assert_close(reply, as_rows(served.scorer(**inputs)))
    assert served.server.largest_batch("scorer") > 3


def test_requests_of_different_lengths_share_a_batch(served):
    requests = [served.inputs(1, length) for length in range(1, 17)]
    requests[5]["tokens"][0, 0] = 20
    with ThreadPoolExecutor(16) as pool:
        for chosen in (requests, requests[6:], requests[:5]):
            replies = pool.map(lambda inputs: served.server.infer("padded", as_rows(inputs)), chosen)
            for inputs, reply in zip(chosen, replies, strict=True):
                if inputs is requests[5]:
                    assert "an index was out of range" in reply
                else:
                    torch.testing.assert_close(reply, as_rows(served.scorer(**inputs)))
    assert served.server.largest_batch("padded") > 1


def test_without_batching_and_with_chosen_outputs(served):
    inputs = served.inputs(3, 5)
    reply = served.server.infer("unbatched", inputs, outputs=["score"])
    torch.testing.assert_close(reply, {"score": served.scorer(**inputs)["score"]})
    assert "has size 17 on axis 1" in served.server.infer("unbatched", served.inputs(3, 17))


def test_each_sequence_has_its_own_state(served):
    for first in (1, 11):  # The second round takes over the first's runners.
        eager = {sequence: Total() for sequence in range(first, first + 4)}
        for step in range(3):
            for sequence, model in eager.items():
                x = torch.randn(3)
                flags = {"sequence_start": step == 0, "sequence_end": step == 2}
                reply = served.server.infer("total", {"x": x}, sequence_id=sequence, **flags)
                torch.testing.assert_close(reply, {"output_0": model(x)[None]})


def test_an_abandoned_sequence_leaves_no_state_behind(served):
    """The second sequence has to wait for the only runner, until the edited config's short timeout ends the first."""
    x = torch.randn(3)
    for sequence in (1, 2):
        reply = served.server.infer("impatient", {"x": x}, sequence_id=sequence, sequence_start=True)
        torch.testing.assert_close(reply, {"output_0": Total()(x)[None]})
    assert "START flag" in served.server.infer("impatient", {"x": x}, sequence_id=1)


def test_a_new_version_takes_over_under_load(served, tmp_path):
    newer, inputs = Scorer().requires_grad_(False), served.inputs(2, 4)
    newer.table.weight += 1
    save_file(newer.state_dict(), tmp_path / "checkpoint")
    ingot("pack", served.bundle.path, tmp_path / "checkpoint", "-o", tmp_path / "weights")
    flags = ["--name", "updated", "--model-version", 2, "--weights", tmp_path / "weights", *served.batching]
    ingot("triton", served.bundle.path, "-o", served.repository, *flags)
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(served.server.ask, "/v2/repository/models/updated/load", {})
        while not loading.done():
            rows = served.server.infer("updated", as_rows(inputs))["rows"]
            assert any(torch.equal(rows, model(**inputs)["rows"]) for model in (served.scorer, newer))
    assert loading.result()[0] == 200
    torch.testing.assert_close(served.server.infer("updated", as_rows(inputs)), as_rows(newer(**inputs)))


def test_the_command_refuses_what_cannot_work(served):
    def refusal(bundle, *flags):
        return ingot("triton", bundle.path, "-o", served.repository, *flags, status=1).stderr

    assert "it has state" in refusal(served.total, "--max-batch", 4)
    assert "batches of up to 32" in refusal(served.bundle, "--max-batch", 33)
    assert "needs --max-batch" in refusal(served.bundle, "--pad")
    assert "for one of tokens, and not 'bias=1'" in refusal(served.bundle, "--max-batch", 4, "--pad-value", "bias=1")
    assert "of i64, which cannot hold 0.5" in refusal(served.bundle, "--max-batch", 4, "--pad-value", "tokens=0.5")
    assert "give another --model-version" in refusal(served.bundle)


def test_minilm_answers_tritonclient_among_malformed_requests(tmp_path):
    site.addsitedir(site_packages())
    import tritonclient.http as client

    runpy.run_path(str(ROOT / "examples/minilm/export.py"))["main"](tmp_path)
    ingot("compile", tmp_path / "minilm.pt2", "-o", tmp_path / "minilm", "--target", "host")
    ingot(
        "triton",
        tmp_path / "minilm",
        "-o",
        tmp_path / "repository",
        "--max-batch",
        8,
        "--instances",
        2,
        "--queue-microseconds",
        50000,
        "--pad",
    )
    inputs, expected = load_file(tmp_path / "inputs.safetensors"), load_file(tmp_path / "expected.safetensors")
    faults = {
        "an index was out of range": lambda x: x | {"input_ids": x["input_ids"] + 40000},
        "input 'attention_mask' has shape": lambda x: x | {"attention_mask": x["attention_mask"][:, 1:]},
        "has size 600 on axis 1": lambda x: {name: torch.ones(1, 600, dtype=torch.int64) for name in x},
        "expected 2 inputs": lambda x: {"input_ids": x["input_ids"]},
    }

    def embed(job):
        row, fault = job
        length = int(inputs["attention_mask"][row].sum())
        sentence = {name: x[row : row + 1, :length] for name, x in inputs.items()}
        tensors = []
        for name, x in (faults[fault](sentence) if fault else sentence).items():
            tensors.append(client.InferInput(name, list(x.shape), "INT64"))
            tensors[-1].set_data_from_numpy(x.contiguous().numpy())
        with client.InferenceServerClient(f"127.0.0.1:{server.port}", network_timeout=300) as connection:
            if fault:
                with pytest.raises(client.InferenceServerException, match=fault):
                    connection.infer("minilm", tensors)
            else:
                got = torch.tensor(connection.infer("minilm", tensors).as_numpy("embeddings"))
                torch.testing.assert_close(got[0], expected["embeddings"][row], atol=1e-5, rtol=1e-4)

    short = [row for row, mask in enumerate(inputs["attention_mask"]) if mask.sum() <= 12]
    jobs = [job for fault in faults for job in [*((row, None) for row in short), (0, fault)]]
    assert len(short) >= 2
    with triton(tmp_path / "repository") as server, ThreadPoolExecutor(6) as pool:
        list(pool.map(embed, jobs))
