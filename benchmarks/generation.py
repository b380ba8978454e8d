"""Times generation through the public API: throughput, one conversation, the first token, and paged attention."""

import argparse
import functools
import json
import random
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ingot
import torch
import transformers
from bundles import compile_module
from language_models import CONFIGS, compile_checkpoint, tool
from measure import Job, Results, copy_bandwidth, describe_machine, median_on_device, memory_releaser, run_jobs
from torch import Tensor, nn
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

Timer = Callable[[], Results]
CACHED_TOKENS = 512


def add(generator: Any, length: int, new: int, **sampling: Any) -> None:
    """Prompts are distinct, and nothing stops early."""
    generator.add(random.choices(range(256), k=length), max_new_tokens=new, stop_tokens=[], **sampling)


def step_microseconds(generator: Any, batch: int, cached: int, **sampling: Any) -> float:
    """The median time between the tokens of a batch whose sequences have about `cached` tokens."""
    steps = 32
    for _ in range(batch):
        add(generator, max(cached - steps, 1), 2 * steps, **sampling)
    times, last = [], time.perf_counter()
    while generator.busy:
        count = len(generator.step())
        now = time.perf_counter()
        times += [now - last] if count == batch else []
        last = now
    return statistics.median(times) * 1e6


def first_token_milliseconds(generator: Any, length: int) -> float:
    times = []
    for _ in range(7):
        start = time.perf_counter()
        add(generator, length, 1)
        while generator.busy:
            generator.step()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def tokens_a_second(generator: Any, length: int) -> float:
    """With as many requests as fill the pool, each of `length` tokens in and as many out."""
    requests = min(generator.stats().pages * 16 // (2 * length), 2048)
    start = time.perf_counter()
    for _ in range(requests):
        add(generator, length, length)
    tokens = 0
    while generator.busy:
        tokens += len(generator.step())
    if tokens != requests * length:
        raise ArithmeticError(f"{tokens} tokens came for {requests} requests")
    return tokens / (time.perf_counter() - start)


def process_seconds(folder: Path) -> float:
    (folder / "request").write_text(json.dumps({"tokens": list(range(128)), "max_new_tokens": 1}))
    command = [tool(), "generate", str(folder / "bundle"), "--requests", str(folder / "request")]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None and b"tokens" in process.stdout.readline()
        return time.perf_counter() - start


def paged(name: str, lengths: list[int], folder: Path, flags: tuple[str, ...] = ()) -> Timer:
    results = compile_checkpoint(folder, name, *flags)
    model = ingot.load(folder / "bundle")

    def timer() -> Results:
        release = memory_releaser()
        generator = model.generator(cache_tokens=32768)
        results["batch 1, µs a token"] = step_microseconds(generator, 1, CACHED_TOKENS)
        results["batch 1 with top-p, µs"] = step_microseconds(generator, 1, CACHED_TOKENS, temperature=1, top_p=0.9)
        results["batch 32, µs a step"] = step_microseconds(generator, 32, CACHED_TOKENS)
        for length in (128, 2048):
            results[f"first token after {length}, ms"] = first_token_milliseconds(generator, length)
        generator.close()
        results["process start to first token, s"] = process_seconds(folder)
        release()
        generator = model.generator()
        for length in lengths:
            results[f"{length} in and out, tokens a second"] = tokens_a_second(generator, length)
        generator.close()
        release()
        return results

    return timer


class StaticCache(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        with torch.device("cuda"):
            model = transformers.AutoModelForCausalLM.from_config(CONFIGS[name]()).eval()
        model.generation_config = transformers.GenerationConfig(use_cache=True, cache_implementation="static")
        self.model = TorchExportableModuleWithStaticCache(model, 1, CACHED_TOKENS + 1, torch.device("cuda"))

    def forward(self, ids: Tensor, positions: Tensor) -> Tensor:
        return self.model(input_ids=ids, cache_position=positions)


def static(name: str, folder: Path) -> Timer:
    """The same model exported with transformers' static cache, which leaves the sampling out."""
    ids, positions = torch.randint(256, (1, CACHED_TOKENS + 1), device="cuda"), torch.arange(CACHED_TOKENS + 1).cuda()
    if not (folder / "bundle").exists():
        length = torch.export.Dim("length", max=CACHED_TOKENS)
        compile_module(
            folder, StaticCache(name), (ids[:, :2].clone(), positions[:2].clone()), ({1: length}, {0: length})
        )
        (folder / "model.pt2").unlink()
    runner = ingot.load(folder / "bundle").runner()
    runner(ids[:, :-1].clone(), positions[:-1].clone())
    step = (ids[:, -1:].clone(), positions[-1:].clone())
    call = functools.partial(runner.run, step, [runner(*step)])
    return lambda: {"batch 1, µs a token": median_on_device(call)}


SEQUENCES, KEYS, HEADS, KEY_HEADS, HEAD_SIZE = 64, 2048, 32, 8, 128
LAYER_BYTES = SEQUENCES * KEYS * KEY_HEADS * HEAD_SIZE * 2 * 2


def attention(folder: Path) -> Timer:
    """A whole step's time counts, with the small projections, norms and sampling around the attention."""
    compile_checkpoint(folder, "attention")
    generator = ingot.load(folder / "bundle").generator(cache_tokens=2 * SEQUENCES * KEYS, step_tokens=16384)
    layers = CONFIGS["attention"]().num_hidden_layers

    def timer() -> Results:
        full, nearly_empty = (step_microseconds(generator, SEQUENCES, keys) / layers for keys in (KEYS, 1))
        share = LAYER_BYTES / full / copy_bandwidth()
        return {"a layer, µs": full, "with 32 keys, µs": nearly_empty, "share of copy bandwidth": share}

    return timer


def flashinfer_attention(folder: Path) -> Timer:
    """Its kernel alone, on tensor cores, with pages of 16."""
    import flashinfer

    pages, on_gpu = SEQUENCES * KEYS // 16, {"dtype": torch.int32, "device": "cuda"}
    workspace = torch.zeros(2**27, dtype=torch.uint8, device="cuda")
    decode = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace, "HND", use_tensor_cores=True)
    tables = torch.arange(0, pages + 1, KEYS // 16), torch.arange(pages), torch.full((SEQUENCES,), 16)
    decode.plan(*(table.to(**on_gpu) for table in tables), HEADS, KEY_HEADS, HEAD_SIZE, 16, q_data_type=torch.bfloat16)
    q = torch.randn(SEQUENCES, HEADS, HEAD_SIZE, device="cuda").bfloat16()
    pool = torch.randn(pages, 2, KEY_HEADS, 16, HEAD_SIZE, device="cuda").bfloat16()
    decode.run(q, pool)

    def timer() -> Results:
        each = median_on_device(lambda: [decode.run(q, pool) for _ in range(8)]) / 8
        return {"a layer, µs": each, "share of copy bandwidth": LAYER_BYTES / each / copy_bandwidth()}

    return timer


def cases(lengths: list[int]) -> dict[str, Callable[[Path], Timer]]:
    return {
        "attention": attention,
        "attention_flashinfer": flashinfer_attention,
        **{f"{name}_cache_static": functools.partial(static, name) for name in ("1b", "8b")},
        "1b_paged": functools.partial(paged, "1b", lengths[:1]),
        "8b_paged": functools.partial(paged, "8b", lengths),
        "8b_int4": functools.partial(paged, "8b", [], flags=("--quantize", "int4")),
        "8b_fp8": functools.partial(paged, "8b", lengths[:1], flags=("--quantize", "fp8")),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", choices=cases([]), default=list(cases([])))
    parser.add_argument("--lengths", nargs="*", type=int, default=[128, 1000], help="of prompts and of answers")
    parser.add_argument("--work", type=Path, default=Path("out/generation"), help="keeps bundles and results")
    options = parser.parse_args()
    known = cases(options.lengths)
    jobs: dict[str, Job] = {name: functools.partial(known[name], options.work / name) for name in options.cases}
    results = run_jobs(jobs, options.work / "generation.json", compile_limit=600, timing_limit=150)
    print(f"{describe_machine()}.\n\n| case | figure | |\n| --- | --- | --- |")
    for name in options.cases:
        for figure, value in results[name].items():
            print(f"| {name} | {figure} | {value if figure == 'error' else format(value, '.5g')} |")


if __name__ == "__main__":
    main()
