import pytest
from language_model import LanguageModel


@pytest.fixture(scope="session", params=["host", pytest.param("cuda:sm_90a", marks=pytest.mark.gpu)])
def llama(request, tmp_path_factory):
    """In float32, so that tokens can be compared exactly."""
    return LanguageModel(tmp_path_factory.mktemp("llama"), "llama", target=request.param)
