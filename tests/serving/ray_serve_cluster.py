"""Starts the Ray Serve example on a local cluster, and sends it requests. Usage: FOLDER BUNDLE PORT"""

import http.client
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ray
import ray_serve
from ray import serve

folder, bundle, port = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])


def post(body):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request("POST", "/", json.dumps(body))
    response = connection.getresponse()
    return {"status": response.status, "headers": dict(response.headers), "body": json.loads(response.read())}


# Ray's sockets need a short path.
with tempfile.TemporaryDirectory() as scratch:
    ray.init(
        address="local",
        num_cpus=1,
        object_store_memory=80 << 20,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=scratch,
    )
    try:
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        serve.run(ray_serve.build({"bundle": bundle, "replicas": 2, "gpus": 0, "cpus": 0, "wait_seconds": 0.1}))
        with ThreadPoolExecutor(16) as pool:
            replies = list(pool.map(post, json.loads((folder / "requests.json").read_text())))
        (folder / "replies.json").write_text(json.dumps(replies))
    finally:
        ray.shutdown()
