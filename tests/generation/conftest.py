import os

import pytest
from language_model import LanguageModel
from text_model import TextModel


@pytest.fixture(scope="session", params=["host", pytest.param("cuda:sm_90a", marks=pytest.mark.gpu)])
def llama(request, tmp_path_factory):
    """In float32, so that tokens can be compared exactly."""
    return LanguageModel(tmp_path_factory.mktemp("llama"), "llama", target=request.param)


@pytest.fixture(scope="session")
def tiny(llama, tmp_path_factory):
    return TextModel.tiny(llama, tmp_path_factory.mktemp("text"))


@pytest.fixture(scope="session", params=["tiny", "pretrained"])
def text_model(request, llama, tiny, tmp_path_factory):
    if request.param == "tiny":
        return tiny
    if not os.environ.get("INGOT_PRETRAINED"):
        pytest.skip("downloads a model; set INGOT_PRETRAINED=1")
    return TextModel.pretrained(tmp_path_factory.mktemp("text"), llama.target)
