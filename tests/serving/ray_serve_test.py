"""The Ray Serve example, with two local replicas."""

import json
import os

import torch
from harness import ROOT, Bundle
from network_namespace import WITH_ONLY_LOOPBACK, skip_without_namespaces
from serving_harness import free_port, python_package, running, serving_environment
from torch import nn


def local_only(home):
    """Ray's environment for a cluster that reaches nothing but loopback."""
    # Without a cluster file, Ray asks cloud metadata services where it is, even with usage reporting off.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {"HOME": str(home), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def test_two_replicas_batch_and_a_bad_request_fails_alone(tmp_path):
    skip_without_namespaces()
    model = nn.Embedding(20, 4)
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length")}
    bundle = Bundle(tmp_path, model, [torch.randint(20, (2, 3))], dynamic_shapes=(sizes,))
    requests = [{"input": torch.randint(20, (3 + i % 2,)).tolist()} for i in range(64)]
    faults = {5: {"input": [1, 2, 20]}, 17: {"input": [[1]]}, 29: {"tokens": [1]}, 41: {"input": [1.5]}}
    requests = [faults.get(i, request) for i, request in enumerate(requests)]
    (tmp_path / "requests.json").write_text(json.dumps(requests))

    command = [
        serving_environment() / "bin/python",
        ROOT / "tests/serving/ray_serve_cluster.py",
        tmp_path,
        bundle.path,
        free_port(),
    ]
    paths = os.pathsep.join([python_package(), str(ROOT / "examples/serving")])
    environment = os.environ | local_only(tmp_path) | {"PYTHONPATH": paths}
    with running([*WITH_ONLY_LOOPBACK, *command], tmp_path / "log", env=environment) as process:
        assert process.wait(600) == 0, (tmp_path / "log").read_text()

    replies = json.loads((tmp_path / "replies.json").read_text())
    assert [i for i, reply in enumerate(replies) if reply["status"] != 200] == list(faults)
    assert {replies[i]["status"] for i in faults} == {400}
    assert "an index was out of range" in replies[5]["body"]["error"]
    good = [(request, reply) for request, reply in zip(requests, replies, strict=True) if reply["status"] == 200]
    for request, reply in good:
        assert torch.equal(torch.tensor(reply["body"]["output_0"]), model(torch.tensor(request["input"])))
    assert len({reply["headers"]["x-replica"] for _, reply in good}) == 2
    assert max(int(reply["headers"]["x-batch-size"]) for _, reply in good) > 1
