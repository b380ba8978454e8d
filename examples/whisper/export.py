"""Exports Whisper as two entries that share their caches: `encode` hears 30 seconds, and `decode` adds a token."""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

SAMPLES, FRAME, HOP = 480_000, 400, 160


def attend(attention: Any, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None) -> Any:
    mixed = scaled_dot_product_attention(heads(attention, attention.q_proj(x)), keys, values, mask)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))


def heads(attention: Any, x: Tensor) -> Tensor:
    return x.unflatten(2, (attention.num_heads, -1)).transpose(1, 2)


class Cache(nn.Module):
    """Entries share a buffer that has the same name in both."""

    def __init__(self, attention: Any, length: int) -> None:
        super().__init__()
        weight = attention.k_proj.weight
        self.keys = nn.Buffer(weight.new_zeros(1, attention.num_heads, length, attention.head_dim))
        self.values = nn.Buffer(torch.zeros_like(self.keys))


def caches(model: Any, length: int) -> Any:
    return nn.ModuleList(Cache(layer.self_attn, length) for layer in model.model.decoder.layers)


class Encode(nn.Module):
    """From samples at 16 kHz to the keys and values that every decoding step attends to."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model.model
        self.heard = caches(model, model.config.max_source_positions)
        filters = WhisperFeatureExtractor(feature_size=model.config.num_mel_bins).mel_filters
        self.filters = nn.Buffer(torch.tensor(filters.T, dtype=torch.float32), persistent=False)
        self.window = nn.Buffer(torch.hann_window(FRAME), persistent=False)

    def forward(self, samples: Tensor) -> dict[str, Tensor]:
        samples = nn.functional.pad(samples, (0, SAMPLES - samples.shape[0]))
        power = torch.stft(samples, FRAME, HOP, window=self.window, return_complex=True)[:, :-1].abs() ** 2
        levels = (self.filters @ power).clamp(min=1e-10).log10()
        features = (torch.maximum(levels, levels.max() - 8) + 4) / 4
        encoded = self.model.encoder(features[None].to(self.heard[0].keys.dtype)).last_hidden_state
        for layer, heard in zip(self.model.decoder.layers, self.heard, strict=True):
            heard.keys.copy_(heads(layer.encoder_attn, layer.encoder_attn.k_proj(encoded)))
            heard.values.copy_(heads(layer.encoder_attn, layer.encoder_attn.v_proj(encoded)))
        return {"loudest": levels.max()}


class Decode(nn.Module):
    """Takes the token at a position, and gives the likeliest one to follow it."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model.model
        self.heard = caches(model, model.config.max_source_positions)
        self.said = caches(model, model.config.max_target_positions)
        # Whisper never says some tokens, and does not open with some others.
        banned = torch.zeros(2, model.config.vocab_size, dtype=torch.bool)
        banned[:, model.generation_config.suppress_tokens or []] = True
        banned[1, model.generation_config.begin_suppress_tokens or []] = True
        self.banned = nn.Buffer(banned, persistent=False)

    def forward(self, token: Tensor, position: Tensor, is_opening: Tensor) -> dict[str, Tensor]:
        decoder = self.model.decoder
        x = (decoder.embed_tokens(token) + decoder.embed_positions.weight[position])[None]
        visible = torch.arange(self.said[0].keys.shape[2], device=x.device)[None] <= position[:, None]
        for layer, said, heard in zip(decoder.layers, self.said, self.heard, strict=True):
            own, normed = layer.self_attn, layer.self_attn_layer_norm(x)
            said.keys.index_copy_(2, position, heads(own, own.k_proj(normed)))
            said.values.index_copy_(2, position, heads(own, own.v_proj(normed)))
            x = x + attend(own, normed, said.keys, said.values, visible)
            x = x + attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), heard.keys, heard.values)
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        logits = nn.functional.linear(decoder.layer_norm(x[0]), decoder.embed_tokens.weight)
        return {"next": logits.masked_fill(self.banned[is_opening], -torch.inf).argmax(1), "logits": logits}


def export_whisper(model: Any, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    length = torch.export.Dim("samples", max=SAMPLES)
    with torch.no_grad():
        encode = torch.export.export(Encode(model).eval(), (torch.zeros(16_000),), dynamic_shapes=({0: length},))
        decode = torch.export.export(Decode(model).eval(), tuple(torch.zeros(1, dtype=torch.long) for _ in range(3)))
    torch.export.save(encode, folder / "encode.pt2")
    torch.export.save(decode, folder / "decode.pt2")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny")
    options = parser.parse_args()
    export_whisper(WhisperForConditionalGeneration.from_pretrained(options.model, dtype=torch.float32), options.folder)
