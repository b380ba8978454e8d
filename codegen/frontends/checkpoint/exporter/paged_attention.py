"""The operator ingot::paged_attention, and the attention and mask functions that make transformers call it."""

from collections.abc import Callable
from typing import Any

import torch
from refusal import Inexpressible
from torch.utils._python_dispatch import _disable_current_modes
from transformers import AttentionInterface, AttentionMaskInterface

IMPLEMENTATION = "ingot"
# Arguments of the whole model, which reach its attention only because every layer hands on what it was given.
PASSED_THROUGH = ("position_ids", "cache_position", "logits_to_keep")

torch.library.define(
    "ingot::paged_attention",
    "(Tensor q, Tensor k, Tensor v, int layer, float scale, int window, float softcap, Tensor? sinks) -> Tensor",
)


@torch.library.register_fake("ingot::paged_attention")
def result_like(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *settings: Any) -> torch.Tensor:
    return q.new_empty(q.shape[0], q.shape[1], v.shape[2])


# What a mask would hold, as a function of batch, head, query and key.
MaskRule = Callable[..., torch.Tensor]


def window_of(sees: MaskRule, context_length: int) -> int:
    """0 if there is none. Tries the rule on real numbers, at the model's real lengths, even during a trace."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        first, keys = torch.tensor(0), torch.arange(context_length)

        def seen_by(query: int) -> torch.Tensor:
            return sees(first, first, torch.tensor(query), keys).expand(context_length)

        window = int(seen_by(context_length - 1).sum())
        for query in sorted(
            {min(x, context_length - 1) for x in (0, 1, window, window + 1, context_length // 2, context_length)}
        ):
            seen = seen_by(query)
            if seen[query + 1 :].any():
                raise Inexpressible("it is not causal, since its tokens attend to later ones")
            if not seen.equal((keys <= query) & (query - keys < window)):
                raise Inexpressible("it attends in chunks or another pattern, not to a window of the last tokens")
    return 0 if window == context_length else window


class PagedAttention:
    """Serves one run of a model. Calls are numbered in order, so a layer that attends twice has two caches."""

    def __init__(self, context_length: int, operator: Callable[..., torch.Tensor]) -> None:
        self.context_length = context_length
        self.operator = operator
        self.calls = 0
        self.windows: dict[MaskRule, int] = {}
        AttentionInterface.register(IMPLEMENTATION, self.attend)
        AttentionMaskInterface.register(IMPLEMENTATION, self.mask)

    def mask(self, mask_function: MaskRule, **_: Any) -> torch.Tensor:
        """A token that carries the rule to the layers. Whatever a model computes from it loses the rule."""
        token = torch.zeros(1, 1, 1, 1)
        token.rule = mask_function
        return token

    def attend(
        self,
        module: torch.nn.Module,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        attention_mask: torch.Tensor | None,
        scaling: float | None = None,
        softcap: float | None = None,
        s_aux: torch.Tensor | None = None,
        **rest: Any,
    ) -> tuple[torch.Tensor, None]:
        # The window is the mask's, as in eager attention. Some models pass no `sliding_window`, or one they never use.
        rule = getattr(attention_mask, "rule", None)
        if attention_mask is None:
            raise Inexpressible("its attention has no causal mask")
        if rule is None:
            raise Inexpressible("it computes its own attention mask or bias")
        if rule not in self.windows:
            self.windows[rule] = window_of(rule, self.context_length)
        for name, argument in rest.items():
            if isinstance(argument, torch.Tensor) and name not in PASSED_THROUGH:
                raise Inexpressible(f"its attention takes `{name}`, which paged attention does not have")
        q, k, v = (x.squeeze(0).transpose(0, 1) for x in (query, key.to(query.dtype), value.to(query.dtype)))
        scale = q.shape[-1] ** -0.5 if scaling is None else scaling
        result = self.operator(q, k, v, self.calls, float(scale), self.windows[rule], float(softcap or 0), s_aux)
        self.calls += 1
        return result.unsqueeze(0), None
