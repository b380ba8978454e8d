"""`ingot chat`: the terminal's side of a conversation."""

import argparse
import contextlib
import io
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from ._conversation import Conversation, load_tokenizer
from ._errors import Error, InvalidArgumentError
from ._model import load
from ._text_bundle import TextBundle, exiting_on_error, report, require_package

_REQUEST_FLAGS = {
    "max_new_tokens": (int, "the longest answer; by default, whatever fits"),
    "temperature": (float, "0 takes the likeliest token"),
    "top_k": (int, "sample among this many tokens; 0 for no limit"),
    "top_p": (float, "sample among the likeliest tokens that have this much probability"),
    "min_p": (float, "leave out tokens that have less than this share of the highest probability"),
    "repetition_penalty": (float, "above 1, discourages tokens of the prompt or the answer"),
    "frequency_penalty": (float, "taken from a logit for each time that the answer has its token"),
    "presence_penalty": (float, "taken from a logit if the answer has its token"),
    "seed": (int, "makes sampling repeatable"),
    "adapter": (str, "one that the model was compiled with"),
    "draft_tokens": (int, "guess up to this many tokens a step from the conversation so far"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="ingot chat", description="Talk to a language model. Each line of standard input is one message."
    )
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--system", metavar="TEXT", help="the system prompt")
    parser.add_argument("--one-message", action="store_true", help="take all of standard input as one message")
    parser.add_argument("--device", type=int, default=0, metavar="N", help="the GPU's number")
    parser.add_argument("--cache-tokens", type=int, metavar="N", help="the cache's size; by default, one context")
    sampling = parser.add_argument_group("sampling", "The defaults are those of the model's generation_config.json.")
    for name, (kind, meaning) in _REQUEST_FLAGS.items():
        sampling.add_argument(
            f"--{name.replace('_', '-')}", type=kind, metavar="NAME" if kind is str else "N", help=meaning
        )
    arguments = parser.parse_args()
    if arguments.max_new_tokens is not None and arguments.max_new_tokens < 1:
        parser.error("--max-new-tokens must be 1 or more")
    return arguments


def request_options(arguments: argparse.Namespace, bundle: TextBundle) -> dict[str, Any]:
    given = {name: value for name in _REQUEST_FLAGS if (value := getattr(arguments, name)) is not None}
    samples = bundle.samples_by_default or given.keys() & {"top_k", "top_p", "min_p"}
    defaults = {"temperature": 1} | bundle.sampling_defaults
    return defaults | ({} if samples else {"temperature": 0}) | given


def typed_lines() -> Iterator[str]:
    import readline  # noqa: F401  (It gives `input` line editing and a history.)

    report("Ctrl-C stops an answer, and Ctrl-D leaves")
    with contextlib.suppress(EOFError):
        while True:
            yield input("> ")
    print()


def messages(as_one: bool) -> Iterator[str]:
    stdin = cast(io.TextIOWrapper, sys.stdin)
    stdin.reconfigure(encoding="utf-8-sig", errors="strict", newline=None)
    try:
        for text in [stdin.read()] if as_one else typed_lines() if stdin.isatty() else stdin:
            if text.strip():
                yield text.removesuffix("\n")
    except UnicodeDecodeError as error:
        raise Error(f"standard input is not UTF-8: {error}") from None


def print_answer(conversation: Conversation, message: str) -> None:
    with contextlib.closing(conversation.answer(message)) as pieces:
        try:
            for piece in pieces:
                print(piece, end="", flush=True)
        finally:
            print(flush=True)
    if conversation.is_cut_short:
        report("the answer was cut short at the end of the context")


def chat(arguments: argparse.Namespace) -> int:
    bundle = TextBundle(arguments.bundle)
    require_package("transformers", "transformers", "generate")
    model = load(bundle.path, device=arguments.device)
    generator = model.generator(cache_tokens=arguments.cache_tokens, most_running=1)
    tokenizer = load_tokenizer(bundle.text_folder)
    conversation = Conversation(generator, tokenizer, arguments.system, request_options(arguments, bundle))
    if tokenizer.chat_template is None:
        report("the model has no chat template, so it continues each message as plain text")
    is_interactive, status = sys.stdin.isatty(), 0
    for message in messages(arguments.one_message):
        try:
            print_answer(conversation, message)
        except InvalidArgumentError as error:
            report(f"error: {error}")
            status = 0 if is_interactive else 1
        except KeyboardInterrupt:
            if not is_interactive:
                raise
    return status


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    try:
        with exiting_on_error():
            return chat(parse_arguments())
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
