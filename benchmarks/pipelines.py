"""Times the parts of whole pipelines against their usual implementations: an LSTM, NMS, and a Whisper decoding step."""

import argparse
import copy
import functools
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ingot
import torch
import transformers
from bundles import compile_module
from measure import Job, Results, captured, check_accuracy, describe_machine, latency, run_jobs
from safetensors.torch import save_file
from torch import Tensor, nn

Timer = Callable[[], Results]


class Outputs(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Any:
        return self.layer(x)[0]


class Suppress(nn.Module):
    def forward(self, boxes: Tensor, scores: Tensor) -> Any:
        import torchvision

        return torchvision.ops.nms(boxes, scores, 0.5)


def compiled(folder: Path, model: nn.Module, *inputs: Tensor) -> ingot.Model:
    """The inputs are left in the folder, for `ingot profile`."""
    loaded = ingot.load(compile_module(folder, model, inputs))
    save_file({info.name: x for info, x in zip(loaded.inputs, inputs, strict=True)}, folder / "inputs")
    return loaded


def best_of(call: Callable[[], object]) -> float:
    return min(latency(call, 20), latency(captured(call), 20))


def lstm(folder: Path, batch: int, dtype: torch.dtype) -> Timer:
    torch.backends.cudnn.allow_tf32 = False
    layer = nn.LSTM(512, 512, 2, bidirectional=True).to("cuda", dtype).eval()
    model, x = Outputs(layer), torch.randn(256, batch, 512, device="cuda", dtype=dtype)
    own, exact = model(x), copy.deepcopy(model).double()(x.double())
    result = torch.empty_like(own)
    call = functools.partial(compiled(folder, copy.deepcopy(model), x).runner().run, [x], [result])
    call()
    check_accuracy(result, own, exact)
    layer.flatten_parameters()
    return lambda: {"ingot": best_of(call), "peer": best_of(lambda: model(x)), "of": "cuDNN"}


def suppression(folder: Path) -> Timer:
    corners = torch.rand(5000, 2, device="cuda") * 800
    inputs = torch.cat([corners, corners + 20 + torch.rand_like(corners) * 100], 1), torch.rand(5000, device="cuda")
    model = Suppress()
    runner = compiled(folder, model, *inputs).runner()
    if not torch.equal(runner(*inputs), model(*inputs)):
        raise ArithmeticError("wrong: other boxes are kept")
    return lambda: {
        "ingot": latency(lambda: runner(*inputs)),
        "peer": latency(lambda: model(*inputs)),
        "of": "torchvision",
    }


def whisper_step(folder: Path) -> Timer:
    sizes = {"d_model": 768, "decoder_layers": 12, "decoder_attention_heads": 12, "decoder_ffn_dim": 3072}
    config = transformers.WhisperConfig(encoder_layers=0, encoder_attention_heads=12, **sizes)
    whisper = transformers.WhisperForConditionalGeneration(config).to("cuda", torch.float16)  # type: ignore[arg-type]
    model = (
        runpy.run_path(str(Path(__file__).parents[1] / "examples/whisper/export.py"))["Decode"](whisper).cuda().eval()
    )
    for cache in [*model.heard.buffers(), *model.said.buffers()]:
        cache.normal_()
    inputs = [torch.tensor([number], device="cuda") for number in (440, 100, 0)]
    own, exact = model(*inputs), copy.deepcopy(model).float()(*inputs)
    results = [torch.empty_like(x) for x in own.values()]
    call = functools.partial(compiled(folder, model, *inputs).runner().run, inputs, results)
    call()
    check_accuracy(results[1], own["logits"], exact["logits"])
    peer = functools.partial(torch.compile(model, dynamic=False), *inputs)
    peer()
    return lambda: {"ingot": latency(captured(call)), "peer": latency(captured(peer)), "of": "torch.compile"}


CASES: dict[str, Callable[[Path], Timer]] = {
    **{
        f"lstm_{name}_batch_{batch}": functools.partial(lstm, batch=batch, dtype=dtype)
        for name, dtype in [("f16", torch.float16), ("f32", torch.float32)]
        for batch in (1, 64)
    },
    "nms_5000": suppression,
    "whisper_small_step": whisper_step,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--work", type=Path, default=Path("out/pipelines"), help="keeps exports, bundles and results")
    options = parser.parse_args()
    jobs: dict[str, Job] = {name: functools.partial(CASES[name], options.work / name) for name in options.cases}
    results = run_jobs(jobs, options.work / "pipelines.json", 600)
    print(f"{describe_machine()}. Microseconds.\n\n| case | Ingot | peer | | Ingot / peer |\n" + "| --- " * 5 + "|")
    for name in options.cases:
        row = results[name]
        cells = (
            row.get("error")
            or f"{row['ingot']:.0f} | {row['peer']:.0f} | {row['of']} | {row['ingot'] / row['peer']:.2f}"
        )
        print(f"| {name} | {cells} |")


if __name__ == "__main__":
    main()
