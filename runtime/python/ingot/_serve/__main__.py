"""The command line of `ingot serve`."""

import argparse
import signal
import sys
from pathlib import Path

from .._errors import Error
from .._text_bundle import TextBundle, exiting_on_error, require_package
from .supervisor import serve


def device_list(text: str) -> list[int]:
    return [int(device) for device in text.split(",")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ingot serve", description="Serve a language model with OpenAI's API.")
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    parser.add_argument("--name", help="the model's name in requests (default: the bundle's folder's)")
    parser.add_argument("--devices", type=device_list, default=[0], metavar="N,N", help="the GPUs (default: 0)")
    parser.add_argument("--workers", type=int, metavar="N", help="dealt to the devices in turn (default: one each)")
    parser.add_argument("--workers-only", action="store_true", help="join a Dynamo cluster, with no front end here")
    parser.add_argument("--log-requests", action="store_true", help="print a line as each request ends")
    worker = parser.add_argument_group("each worker")
    cache = worker.add_mutually_exclusive_group()
    cache.add_argument("--cache-tokens", type=int, metavar="N", help="the cache's size")
    cache.add_argument(
        "--memory-share",
        type=float,
        default=0.9,
        metavar="F",
        help="of a GPU's free memory, for all the caches on it (default: %(default)s)",
    )
    worker.add_argument("--step-tokens", type=int, metavar="N", help="the most that one step computes")
    worker.add_argument("--most-running", type=int, metavar="N", help="the most requests in one step")
    worker.add_argument("--no-prefix-cache", action="store_true", help="keep requests from sharing pages")
    worker.add_argument("--draft-tokens", type=int, default=0, metavar="N", help="the most to guess in a step")
    arguments = parser.parse_args()
    if arguments.workers is None:
        arguments.workers = len(arguments.devices)
    if arguments.workers < len(arguments.devices):
        parser.error("--workers must be at least the number of devices")
    if not 0 < arguments.memory_share <= 1:
        parser.error("--memory-share must be above 0, and at most 1")
    if not 0 <= arguments.port <= 65535:
        parser.error("--port must be from 0 to 65535")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    with exiting_on_error():
        bundle = TextBundle(arguments.bundle)
        if not (bundle.text_folder / "tokenizer.json").exists():
            raise Error(f"Dynamo needs the tokenizer as a tokenizer.json, which {bundle.text_folder} does not have")
        require_package("dynamo", "NVIDIA Dynamo", "serve")
        serve(bundle, arguments)


main()
