"""The backend with tensors in GPU memory, under a stand-in for the server."""

import sys

import pytest
from harness import ROOT, ingot, output_of
from plan_harness import HOPPER, Library
from stand_in import StandIn

PLAN = """
[inputs]
x = "f32[b, n, m]"
[sizes]
n = { max = 16 }
[outputs]
out = "f32[b, n, m]"
[kernels.scale]
source = "KERNELS"
[[launch]]
kernel = "scale"
grid = ["cdiv(x.numel, 128)"]
block = [128]
args = ["x.numel", 2.0, "x", "out"]
"""
# The backend's copies to the device, within it and from it, and then the client's own to and from it.
COPIES = {
    "alone_on_the_gpu": ((0, 0, 0), (1, 1)),
    "joined_on_the_gpu": ((0, 4, 0), (2, 2)),
    "joined_on_the_host": ((1, 0, 1), (0, 0)),
    "unusual_places": ((1, 5, 1), (4, 2)),
    "different_lengths": None,
    "overlapping": None,
}


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu_memory")
    ingot("triton", Library(folder, PLAN, HOPPER).path, "-o", folder, "--name", "twice", "--max-batch", 8, "--pad")
    return [sys.executable, ROOT / "tests/serving/gpu_memory_scenarios.py", folder / "twice"]


@pytest.mark.parametrize("scenario", COPIES)
def test_on_the_stand_in_driver(command, scenario, tmp_path):
    driver = StandIn(tmp_path)
    output_of(*command, scenario, env=driver.environment)
    calls = driver.calls()
    if COPIES[scenario]:
        (up, within, down), (clients_up, clients_down) = COPIES[scenario]
        counts = [calls.get(f"cuMemcpy{way}Async_v2", 0) for way in ("HtoD", "DtoD", "DtoH")]
        assert counts == [up + clients_up, within, down + clients_down]
        assert (calls.get("cuMemHostAlloc", 0) > 0) == (up > 0)


@pytest.mark.gpu
@pytest.mark.parametrize("scenario", COPIES)
def test_on_a_gpu(command, scenario):
    output_of(*command, scenario)
