"""A few varied families, from a checkpoint to generated tokens. families.py takes the rest."""

import pytest
from families import survey


# Learned positions; windows and soft caps; sinks and experts; values narrower than keys.
@pytest.mark.parametrize("family", ["gpt2", "gemma2", "gpt_oss", "deepseek_v3"])
def test_a_family_generates_transformers_greedy_tokens(family, tmp_path, target):
    assert survey(family, tmp_path, target) == ("passes", "")
