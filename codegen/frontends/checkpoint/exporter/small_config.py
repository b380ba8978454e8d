"""A config made small. Widths and lengths shrink; every layer, the heads' sizes and all switches stay as they are."""

import re
from typing import Any

from transformers import PreTrainedConfig

VOCABULARY = 96
WINDOW = 5
CHUNK = 7
# Where a rotary embedding or a scale starts to treat positions as far.
FIRST_FAR_POSITION = 24

QUERY_HEADS = r"(\w+_)?attention_heads(_per_layer)?|n_heads?|num_heads"
KEY_HEADS = r"\w*(key_value|kv)_(n_)?heads"
WIDTH = r"hidden_size|n_embd|d_model"
# The most that a setting may be, by its name.
LIMITS = {
    QUERY_HEADS: 4,
    r"\w*vocab_size(_per_layer_input)?": VOCABULARY,
    r"(pad|bos|eos)_token_id": 0,
    r"\w*intermediate_size\w*|\w*ffn_(hidden_size|dim)|n_inner|dff|\w+_lora_rank|hidden_size_per_layer_input": 32,
    r"(moe_)?num_(local_)?experts|n_routed_experts|zero_expert_num": 8,
    r"num_experts_per_tok(en)?|top_k_experts|moe_(top_?)?k|n_group": 2,
    r"topk_group": 1,
    r"\w*window(_size)?|local_attention": WINDOW,
    r"\w*chunk_size|floor_scale|index_topk": CHUNK,
    r"original_max_position_embeddings": FIRST_FAR_POSITION,
    r"attn_logit_softcapping": 1.0,
}


def at_most(value: Any, limit: float) -> Any:
    if isinstance(value, list):
        return [at_most(item, limit) for item in value]
    return min(value, limit) if type(value) in (int, float) else value


def shrink(settings: dict[str, Any], heads: int) -> dict[str, Any]:
    small_heads = at_most(heads, LIMITS[QUERY_HEADS])
    small = dict(settings)
    for name, value in settings.items():
        if isinstance(value, dict):
            small[name] = shrink(value, heads)
        elif re.fullmatch(WIDTH, str(name)) and isinstance(value, int):
            small[name] = value // heads * small_heads
        elif re.fullmatch(KEY_HEADS, str(name)):
            small[name] = small_heads if value == heads else at_most(value, 2)
        elif limits := [limit for pattern, limit in LIMITS.items() if re.fullmatch(pattern, str(name))]:
            small[name] = at_most(value, limits[0])
    return small


def small_config(config: PreTrainedConfig) -> PreTrainedConfig:
    settings = config.to_diff_dict()
    # The parts of a multimodal model that text never reaches are not run, so their size costs nothing.
    text = settings.get("text_config") or settings
    heads = next((x for name, x in text.items() if re.fullmatch(QUERY_HEADS, name) and isinstance(x, int)), 1)
    text |= shrink(text, heads)
    return type(config).from_dict(settings)
