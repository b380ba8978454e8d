import pytest
import torch
from harness import ROOT, has_hopper


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_hopper():
        pytest.skip("needs a Hopper GPU")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["host", pytest.param("cuda:sm_90a", marks=pytest.mark.gpu)])
def target(request):
    return request.param


@pytest.fixture
def undefined_behaviour_stops(monkeypatch):
    monkeypatch.setenv("CXX", str(ROOT / "tests/support/checked_cxx.sh"))
