"""A language model's perplexity for each --quantize, beside the same rounding done in PyTorch. It needs no GPU."""

import argparse
import copy
import tempfile
from pathlib import Path

import ingot
import torch
import transformers
from rounding import rounded
from torch import Tensor, nn
from torch.nn import functional

# Abraham Lincoln's Gettysburg Address of 1863, which is in the public domain.
TEXT = Path(__file__).with_name("gettysburg.txt")


class Losses(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor) -> Tensor:
        logits = self.model(input_ids=ids[None, :-1], use_cache=False).logits[0]
        return functional.cross_entropy(logits, ids[1:], reduction="none")


def with_rounding(model: nn.Module, kind: str) -> nn.Module:
    model = copy.deepcopy(model)
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Linear) and not name.endswith("lm_head"):
            layer.weight.data = rounded(layer.weight.data, kind)
    return model


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--target", default="host")
    options = parser.parse_args()
    ids = torch.tensor(transformers.AutoTokenizer.from_pretrained(options.model).encode(TEXT.read_text()))
    model = Losses(transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)).eval()
    print(f"{len(ids)} tokens.\n\n| weights | MB | Ingot | PyTorch |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        torch.export.save(torch.export.export(model, (ids,)), file := Path(folder) / "model.pt2")
        for kind in (None, "int8", "fp8", "int4"):
            exempt = ["*lm_head"] if kind else []
            bundle = ingot.compile(
                file, output=Path(folder) / "bundle", target=options.target, quantize=kind, no_quantize=exempt
            )
            own = torch.from_numpy(ingot.load(bundle)(ids.numpy())).mean().exp()
            peer = (with_rounding(model, kind) if kind else model)(ids).mean().exp()
            megabytes = (bundle / "weights.safetensors").stat().st_size / 1e6
            print(f"| {kind or 'float32'} | {megabytes:.0f} | {own:.4f} | {peer:.4f} |", flush=True)


if __name__ == "__main__":
    main()
