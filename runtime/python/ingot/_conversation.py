"""Text in and out of a generator, one turn at a time."""

import os
from collections.abc import Generator as Closable
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._errors import Error, InvalidArgumentError
from ._generator import Generator
from ._text_bundle import report

# Old turns make way until the answer has room for this many tokens, or for a quarter of the context.
_ROOM_FOR_AN_ANSWER = 1024


def load_tokenizer(folder: Path) -> Any:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # Each format's reader has errors of its own.
        raise Error(f"cannot load the tokenizer in {folder}: {error}") from None
    if not tokenizer.is_fast:
        raise Error(f"{type(tokenizer).__name__} cannot stream text: {folder} needs a tokenizer.json")
    return tokenizer


class Conversation:
    """With no chat template, each message is a text to continue, and none is remembered."""

    def __init__(self, generator: Generator, tokenizer: Any, system: str | None, options: Mapping[str, Any]) -> None:
        self._generator, self._tokenizer = generator, tokenizer
        self._has_template = tokenizer.chat_template is not None
        if system is not None and not self._has_template:
            raise Error("--system needs a chat template, and this model has none")
        self._opening = [] if system is None else [{"role": "system", "content": system}]
        self._turns: list[dict[str, str]] = []
        self.is_cut_short = False  # Whether the last answer ran into the context's end.
        self._capacity = min(generator.context_length, generator.stats().pages * generator.page_tokens)
        self._options = dict(options)
        self._most_new_tokens = self._options.pop("max_new_tokens", self._capacity)
        # A chat model's config may not list the token that ends a turn.
        self._options["stop_tokens"] = {*generator.stop_tokens, tokenizer.eos_token_id} - {None}
        # A bad option is refused now, before anyone has typed a message.
        generator.cancel(generator.add([0], min(self._most_new_tokens, 1), **self._options))

    def answer(self, message: str) -> Closable[str, None, None]:
        """The answer in pieces. If it is closed early, the conversation keeps what was said so far."""
        from tokenizers.decoders import DecodeStream

        self.is_cut_short = False
        question = {"role": "user", "content": message}
        prompt = self._fitting_prompt(question)
        room = self._capacity - len(prompt)
        request = self._generator.add(prompt, min(self._most_new_tokens, room), **self._options)
        # Whether a continuation starts with a space depends on the text before it.
        context = [] if self._has_template else prompt
        stream = DecodeStream(context, skip_special_tokens=True)
        backend = self._tokenizer.backend_tokenizer
        tokens, said, finish = [], "", None
        try:
            while finish is None:
                for token in self._generator.step():
                    finish = token.finish
                    if token.token is not None and finish != "stop":
                        tokens.append(token.token)
                        piece = stream.step(backend, token.token) or ""
                        said += piece
                        yield piece
            # The stream holds back whatever ends in part of a character.
            rest = backend.decode(context + tokens)[len(backend.decode(context)) + len(said) :]
            said += rest
            yield rest
        finally:
            self._generator.cancel(request)
            if self._has_template:
                self._turns += [question, {"role": "assistant", "content": said}]
        if finish == "error":
            raise InvalidArgumentError("no token could be chosen: the model's logits are not finite")
        self.is_cut_short = finish == "length" and room < self._most_new_tokens

    def _fitting_prompt(self, question: dict[str, str]) -> list[int]:
        wanted = min(self._most_new_tokens, _ROOM_FOR_AN_ANSWER, self._capacity // 4)
        for dropped in range(0, len(self._turns) + 1, 2):
            prompt = self._prompt([*self._opening, *self._turns[dropped:], question])
            if len(prompt) + wanted <= self._capacity:
                break
        if len(prompt) >= self._capacity:
            raise InvalidArgumentError(
                f"a message of {len(prompt)} tokens does not fit the context of {self._capacity}"
            )
        if dropped:
            report(f"the context of {self._capacity} tokens is full; forgot the oldest {dropped} messages")
            del self._turns[:dropped]
        return prompt

    def _prompt(self, messages: list[dict[str, str]]) -> list[int]:
        if not self._has_template:
            return self._tokenizer.encode(messages[-1]["content"])
        import jinja2

        try:
            return self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        except jinja2.TemplateError as error:
            raise Error(f"the model's chat template refuses this conversation: {error}") from None
