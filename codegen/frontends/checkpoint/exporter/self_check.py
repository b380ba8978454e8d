"""Refuses a model unless a small copy of it gives transformers' own results on paged attention."""

from typing import Any

import torch
from comparison import Comparison
from random_model import random_model
from refusal import Inexpressible, one_line
from small_config import small_config
from transformers import PreTrainedConfig, PreTrainedModel

TOLERANCE = 1e-3
# Rounding can tip a router's choice between two experts. A real fault shows with any weights.
DRAWS = 3
LAYERS_WITHOUT_ATTENTION = ("mlp", "moe")
NO_INTERFACE = "it does not call transformers' attention interface, so its attention cannot be paged"


def refuse_declared_state(model_class: type[PreTrainedModel], config: PreTrainedConfig) -> None:
    """A quicker and clearer refusal than the comparison's, for the models that say what they are."""
    kinds = set(getattr(config.get_text_config(decoder=True), "layer_types", None) or ())
    if model_class._is_stateful or kinds & {"linear_attention", "conv", "hybrid"}:
        raise Inexpressible("it has layers with recurrent or convolution state, and only keys and values are cached")


def explain_mismatch(comparison: Comparison) -> str:
    if comparison.whole_sequence_error() > TOLERANCE:
        return "a small copy of it gives other results with paged attention than with its own"
    if comparison.ignores_positions():
        return "it ignores position_ids, and its results change when sequences are packed and fed in parts"
    return (
        "its results change when sequences are packed and fed in parts: outside attention, "
        "it carries state from token to token or counts tokens itself"
    )


def count_attention_layers(config: PreTrainedConfig) -> int:
    text = config.get_text_config(decoder=True)
    kinds = getattr(text, "layer_types", None) or ()
    layers: Any = getattr(text, "decoder_layers", None) or getattr(text, "num_hidden_layers", 1)
    return layers - sum(kind in LAYERS_WITHOUT_ATTENTION for kind in kinds)


@torch.no_grad()
def check_architecture(model_class: type[PreTrainedModel], config: PreTrainedConfig) -> int:
    """Returns how many times a run calls the operator, or raises Inexpressible."""
    refuse_declared_state(model_class, config)
    for seed in range(DRAWS):
        torch.manual_seed(seed)
        try:
            comparison = Comparison(random_model(model_class, small_config(config)))
        except Exception as error:
            raise Inexpressible(f"a small copy of it, for the self-check, does not run ({one_line(error)})") from error
        try:
            worst = comparison.packed_error()
        except Inexpressible:
            raise
        except Exception as error:
            # transformers' own word on whether the class uses the interface is good enough to explain a failure.
            reason = "it fails on a packed row" if model_class._can_set_attn_implementation() else NO_INTERFACE
            raise Inexpressible(f"{reason} ({one_line(error)})") from error
        calls, layers = comparison.attention.layer_count(), count_attention_layers(config)
        if calls == 0:
            raise Inexpressible(NO_INTERFACE)
        if calls < layers:
            raise Inexpressible(f"only {calls} of its {layers} layers call transformers' attention interface")
        if worst <= TOLERANCE:
            return calls
    raise Inexpressible(explain_mismatch(comparison))
