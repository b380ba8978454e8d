"""Small Hugging Face checkpoints with seeded random weights."""

import torch
import transformers

# Each is given only to the configs that have it, under this name or an alias.
TINY = {
    "vocab_size": 160,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 128,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "ffn_dim": 96,
    "word_embed_proj_dim": 64,
    "rotary_dim": 8,
    "num_experts": 4,
    "num_local_experts": 4,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "n_group": 1,
    "topk_group": 1,
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 32,
    "n_shared_experts": 1,
    "first_k_dense_replace": 1,
    "vocab_size_per_layer_input": 160,
    "hidden_size_per_layer_input": 16,
}
# Latent attention has a key for each head, and derives head_dim.
TINY_LATENT = {
    "num_key_value_heads": 4,
    "kv_lora_rank": 16,
    "q_lora_rank": 24,
    "qk_nope_head_dim": 16,
    "qk_rope_head_dim": 8,
    "v_head_dim": 16,
}
TINY_WINDOW = 8
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1.5] * 8,
    "long_factor": [4.0] * 8,
    "original_max_position_embeddings": 64,
}
SCALED_LONGROPE = LONGROPE | {"short_mscale": 1.2, "long_mscale": 1.3}


def tiny_config(family, **config):
    config_class = transformers.CONFIG_MAPPING[family]
    default = config_class()
    if "text_config" in default.sub_configs:
        parts = {name: getattr(default, name) for name in default.sub_configs}
        parts = {name: tiny_config(part.model_type) for name, part in parts.items() if part and name != "text_config"}
        return config_class(text_config=tiny_config(default.text_config.model_type, **config), **parts)
    fields = default.to_dict()
    sizes = dict(TINY)
    if "kv_lora_rank" in fields:
        del sizes["head_dim"]
        sizes |= TINY_LATENT
    if fields.get("sliding_window"):
        sizes["sliding_window"] = TINY_WINDOW
    named = {default.attribute_map.get(name, name): value for name, value in (sizes | config).items()}
    given = {default.attribute_map.get(name, name) for name in config}
    return config_class(**{name: value for name, value in named.items() if name in fields or name in given})


def tiny_model(family, **config):
    """Its weights are large enough that every part moves the logits, and that greedy text does not just repeat."""
    torch.manual_seed(0)
    config = tiny_config(family, **config)
    is_multimodal = "text_config" in config.sub_configs
    auto_class = transformers.AutoModelForImageTextToText if is_multimodal else transformers.AutoModelForCausalLM
    model = auto_class.from_config(config, dtype=torch.float32)
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(torch.randn_like(weight), alpha=0.15)
    return model.eval()


def tiny_checkpoint(folder, family, dtype=torch.float32, max_shard_size="1GB", **config):
    """Saves a model of the family, whose `config` overrides its text model's small sizes. Returns the folder."""
    tiny_model(family, **config).to(dtype).save_pretrained(folder, max_shard_size=max_shard_size)
    return folder
