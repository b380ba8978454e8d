"""ingot::paged_attention in plain PyTorch, with lists for pages."""

import torch


class ReferenceAttention:
    """Before each step, `spans` is set to the row's contents: a sequence's number and its count of new tokens."""

    def __init__(self) -> None:
        self.spans: list[tuple[int, int]] = []
        self.caches: dict[tuple[int, int], tuple[torch.Tensor, torch.Tensor]] = {}

    def layer_count(self) -> int:
        return len({layer for layer, _ in self.caches})

    def __call__(
        self,
        q: torch.Tensor,
        k: torch.Tensor,
        v: torch.Tensor,
        layer: int,
        scale: float,
        window: int,
        softcap: float,
        sinks: torch.Tensor | None,
    ) -> torch.Tensor:
        counts = [count for _, count in self.spans]
        results = []
        for (sequence, count), queries, keys, values in zip(
            self.spans, q.split(counts), k.split(counts), v.split(counts), strict=True
        ):
            if past := self.caches.get((layer, sequence)):
                keys, values = torch.cat([past[0], keys]), torch.cat([past[1], values])
            self.caches[layer, sequence] = keys, values
            length, key_heads, _ = keys.shape
            scores = torch.einsum("qhgd,khd->qhgk", queries.unflatten(1, (key_heads, -1)), keys) * scale
            if softcap:
                scores = softcap * torch.tanh(scores / softcap)
            distance = torch.arange(length - count, length).view(-1, 1, 1, 1) - torch.arange(length)
            scores = scores.masked_fill((distance < 0) | (distance >= (window or length)), -torch.inf)
            total = scores.logsumexp(-1, keepdim=True)
            if sinks is not None:
                total = total.logaddexp(sinks.view(key_heads, -1, 1))
            results.append(torch.einsum("qhgk,khd->qhgd", (scores - total).exp(), values).flatten(1, 2))
        return torch.cat(results)
