"""Runs one model as transformers does, on whole sequences, and then on paged attention, packed and in parts."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from context_length import read_context_length
from packed_model import PackedModel
from reference_attention import ReferenceAttention
from small_config import VOCABULARY
from transformers import PreTrainedModel

# How many tokens each of three sequences adds in each step. All pass the small window and chunk, and one goes far.
STEPS = ((11, 3, 0), (15, 7, 6), (1, 1, 3), (1, 1, 1), (0, 0, 1))

# A sequence's number, and the positions that it adds.
Span = tuple[int, range]


def spans_by_step(lengths: list[int]) -> Iterator[list[Span]]:
    done = [0] * len(lengths)
    for counts in STEPS:
        ends = [min(start + count, length) for start, count, length in zip(done, counts, lengths, strict=True)]
        if spans := [(i, range(done[i], end)) for i, end in enumerate(ends) if end > done[i]]:
            yield spans
        done = ends


def worst_row_error(got: torch.Tensor, expected: torch.Tensor) -> float:
    errors = (got - expected).norm(dim=-1) / expected.norm(dim=-1).clamp(min=1e-20)
    return float(errors.nan_to_num(math.inf).max())


class Comparison:
    """Compares the logits, and also each attention module's result, which it then replaces with the expected one.

    Otherwise a deep random network would magnify rounding until it looked like a fault, or forget a real one.
    """

    def __init__(self, model: PreTrainedModel) -> None:
        context_length, _ = read_context_length(model.config)
        lengths = [min(sum(counts), context_length) for counts in zip(*STEPS, strict=True)]
        vocabulary = min(VOCABULARY, model.get_input_embeddings().weight.shape[0])
        self.sequences = [torch.randint(1, vocabulary, (length,)) for length in lengths]
        self.attention = ReferenceAttention()
        self.token_count = 0
        self.results: list[torch.Tensor] = []
        self.replacements: Iterator[torch.Tensor] = iter(())
        for module in model.modules():
            if type(module).__name__.endswith("Attention"):
                module.register_forward_hook(self.watch)
        # For each sequence, the attention modules' results and then the logits, with a row for each token.
        self.expected: list[list[torch.Tensor]] = []
        for tokens in self.sequences:
            self.token_count, self.results = len(tokens), []
            logits = model(input_ids=tokens[None], use_cache=False, return_dict=True).logits[0]
            self.expected.append([*self.results, logits])
        self.model = PackedModel(model)

    def watch(self, module: torch.nn.Module, inputs: Any, output: Any) -> Any:
        if not isinstance(output, tuple) or output[0].shape[:-1] != (1, self.token_count):
            return output
        self.results.append(output[0][0].clone())
        return (next(self.replacements, output[0][0])[None], *output[1:])

    def forget_sequences(self) -> None:
        self.model.operator = self.attention = ReferenceAttention()

    def step_error(self, spans: list[Span]) -> float:
        tokens = torch.cat([self.sequences[sequence][span] for sequence, span in spans])
        positions = torch.tensor([position for _, span in spans for position in span])
        rows = torch.randperm(len(tokens))
        *attended, logits = (
            torch.cat([results[sequence][span.start : span.stop] for sequence, span in spans])
            for results in zip(*self.expected, strict=True)
        )
        self.attention.spans = [(sequence, len(span)) for sequence, span in spans]
        self.token_count, self.results = len(tokens), []
        self.replacements = (result.clone() for result in attended)
        got = self.model(tokens, positions, rows)
        return max(worst_row_error(*pair) for pair in zip([*self.results, got], [*attended, logits[rows]], strict=True))

    def packed_error(self) -> float:
        self.forget_sequences()
        return max(self.step_error(spans) for spans in spans_by_step([len(x) for x in self.sequences]))

    def whole_sequence_error(self) -> float:
        self.forget_sequences()
        return self.step_error([(0, range(len(self.sequences[0])))])

    def ignores_positions(self) -> bool:
        tokens = self.sequences[0]
        rows = torch.arange(len(tokens))
        logits = []
        for positions in (rows, rows // 2):
            self.forget_sequences()
            self.attention.spans = [(0, len(tokens))]
            logits.append(self.model(tokens, positions, rows))
        return torch.equal(*logits)
