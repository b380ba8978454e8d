"""Times two layers of Qwen3-30B-A3B, exported on the GPU, in a CUDA graph."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from field import checked_call
from field_workloads import Applied, Workload, build, tokens
from measure import Job, Results, captured, describe_machine, latency, run_jobs

LENGTHS = {"experts_one_token": 1, "experts_prefill": 1024}


def two_layers(length: int) -> Workload:
    experts = {"moe_intermediate_size": 768, "num_experts": 128, "num_experts_per_tok": 8}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128}
    sizes = {"vocab_size": 32000, "hidden_size": 2048, "num_hidden_layers": 2}
    model = transformers.Qwen3MoeModel(transformers.Qwen3MoeConfig.from_dict(sizes | experts | heads))
    return Applied(model, lambda m, ids: m(input_ids=ids, use_cache=False)), (tokens(1, length),)


def prepare(folder: Path, length: int) -> Callable[[], Results]:
    call = checked_call(folder, build(functools.partial(two_layers, length), torch.bfloat16))
    return lambda: {"graph": latency(captured(call), 40)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("out/experts"), help="keeps exports, bundles and results")
    options = parser.parse_args()
    jobs: dict[str, Job] = {
        name: functools.partial(prepare, options.work / name, length) for name, length in LENGTHS.items()
    }
    results = run_jobs(jobs, options.work / "experts.json", compile_limit=600)
    print(f"{describe_machine()}.\n\n| model | µs |\n| --- | --- |")
    for name, row in results.items():
        print(f"| {name} | {row.get('error') or format(row['graph'], '.0f')} |")


if __name__ == "__main__":
    main()
