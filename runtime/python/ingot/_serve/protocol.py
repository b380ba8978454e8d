"""Dynamo's requests as the generator's options, and the generator's tokens as Dynamo's chunks."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import InvalidArgumentError
from .._generator import Token

_SAME_NAMES = (
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "repetition_penalty",
    "frequency_penalty",
    "presence_penalty",
    "seed",
)
_STOP_LISTS = ("stop_token_ids", "stop_token_ids_hidden", "stop_token_ids_visible")


def _set_in(request: Mapping[str, Any], group: str) -> dict[str, Any]:
    return {name: value for name, value in (request.get(group) or {}).items() if value is not None}


def _refuse_unsupported(request: Mapping[str, Any]) -> None:
    """Ignoring one of these would give an answer to another question."""
    sampling = _set_in(request, "sampling_options")
    asked_for = {
        "guided decoding (response_format, or a forced tool call)": sampling.get("guided_decoding"),
        "beam search": sampling.get("use_beam_search") or sampling.get("length_penalty", 1) != 1,
        # Dynamo ends a worker's stream with the first answer that finishes.
        "n above 1": sampling.get("n", 1) > 1,
        "best_of": sampling.get("best_of", 1) > 1,
        "bad_words": sampling.get("bad_words"),
        "a budget of thinking tokens": "max_thinking_tokens" in _set_in(request, "stop_conditions"),
        "prompt_logprobs": "prompt_logprobs" in _set_in(request, "output_options"),
        "input other than text": request.get("multi_modal_data") or request.get("prompt_embeds"),
    }
    for feature, is_asked_for in asked_for.items():
        if is_asked_for:
            raise InvalidArgumentError(f"{feature} is not supported")


def options_of(request: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Generator.add`."""
    _refuse_unsupported(request)
    sampling, stopping = _set_in(request, "sampling_options"), _set_in(request, "stop_conditions")
    stop_tokens = [token for name in _STOP_LISTS for token in stopping.get(name, ())]
    if not stopping.get("ignore_eos"):
        stop_tokens += [*defaults["stop_tokens"], *(request.get("eos_token_ids") or ())]
    return {
        **defaults,
        **{name: sampling[name] for name in _SAME_NAMES if name in sampling},
        "max_new_tokens": stopping.get("max_tokens"),
        "min_new_tokens": stopping.get("min_tokens", 0),
        "stop_tokens": stop_tokens,
        "logprobs": _set_in(request, "output_options").get("logprobs"),
    }


def chunk_of(tokens: Sequence[Token], has_logprobs: bool) -> dict[str, Any]:
    chosen = [token for token in tokens if token.token is not None]
    chunk: dict[str, Any] = {"index": 0, "token_ids": [token.token for token in chosen]}
    if has_logprobs:
        chunk["log_probs"] = [token.logprob for token in chosen]
        chunk["top_logprobs"] = [
            [
                {"rank": rank, "token_id": other, "token": None, "logprob": logprob}
                for rank, (other, logprob) in enumerate(token.top_logprobs, 1)
            ]
            for token in chosen
        ]
    if tokens[-1].finish == "error":
        chunk["finish_reason"] = {"error": "no token could be chosen: the model's logits are not finite"}
    elif tokens[-1].finish is not None:
        chunk["finish_reason"] = tokens[-1].finish
    return chunk
