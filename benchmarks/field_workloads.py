"""The field: models that no kernel was tuned for, at the sizes that people serve, with seeded random weights."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache
from workloads import llama

Workload = tuple[nn.Module, tuple[Tensor, ...]]
FIELD: dict[str, tuple[Callable[[], Workload], torch.dtype]] = {}


def workload(dtype: torch.dtype = torch.float16) -> Callable[[Callable[[], Workload]], Callable[[], Workload]]:
    def register(make: Callable[[], Workload]) -> Callable[[], Workload]:
        FIELD[make.__name__] = (make, dtype)
        return make

    return register


class Applied(nn.Module):
    """A module with one tensor as its result."""

    def __init__(self, model: nn.Module, apply: Callable[..., Any] = lambda model, *xs: model(*xs)) -> None:
        super().__init__()
        self.model, self.function = model, apply

    def forward(self, *xs: Tensor) -> Tensor:
        result = self.function(self.model, *xs)
        return result if isinstance(result, Tensor) else result[0]


def build(make: Callable[[], Workload], dtype: torch.dtype, device: str = "cuda") -> Workload:
    torch.manual_seed(0)
    torch.set_default_dtype(dtype)
    with torch.device(device):
        model, inputs = make()
    torch.set_default_dtype(torch.float32)
    return model.eval().requires_grad_(False), inputs


def converted(model: nn.Module, dtype: torch.dtype) -> nn.Module:
    """As `to`, which passes over a static cache."""
    for module in model.modules():
        for layer in module.static_cache.layers if isinstance(module, TorchExportableModuleWithStaticCache) else []:
            layer.keys, layer.values = layer.keys.to(dtype), layer.values.to(dtype)
    return model.to(dtype)


def tokens(batch: int, length: int) -> Tensor:
    return torch.randint(5, 30000, (batch, length))


def on_padded_text(model: nn.Module, batch: int, length: int) -> Workload:
    lengths = torch.linspace(length // 8, length, batch, dtype=torch.float32)
    mask = (torch.arange(length) < lengths[:, None]).long()
    return Applied(model, lambda m, ids, seen: m(input_ids=ids, attention_mask=seen)), (tokens(batch, length), mask)


def on_images(model: nn.Module, batch: int, size: int = 224) -> Workload:
    return Applied(model), (torch.randn(batch, 3, size, size),)


def torchvision_model(name: str, **options: Any) -> nn.Module:
    import torchvision

    return torchvision.models.get_model(name, **options)


def timm_model(name: str) -> nn.Module:
    import timm

    return timm.create_model(name)


def llama_1b() -> Any:
    model: Any = llama(128256, 2048, 8192, 16, 32, 8, cache=True)
    model.config.max_position_embeddings = 32768
    return model


def decoding_step(capacity: int) -> Workload:
    model = llama_1b().eval()
    model.generation_config = transformers.GenerationConfig(use_cache=True, cache_implementation="static")
    cached = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=capacity, device=model.device)
    return Applied(cached, lambda m, ids, at: m(input_ids=ids, cache_position=at)), (tokens(1, 1), torch.tensor([512]))


@workload()
def retrieval() -> Workload:
    return Applied(nn.Linear(256, 1_000_000, bias=False), lambda m, x: m(x).topk(100).values), (torch.randn(64, 256),)


@workload()
def recommender() -> Workload:
    def perceptron(*widths: int) -> nn.Module:
        return nn.Sequential(*(nn.Sequential(nn.Linear(a, b), nn.GELU()) for a, b in itertools.pairwise(widths)))

    def score(m: Any, sparse: Tensor, dense: Tensor) -> Tensor:
        features = torch.stack([m.bottom(dense), *(bag(sparse[:, i]) for i, bag in enumerate(m.bags))], 1)
        rows, columns = torch.tril_indices(27, 27, -1, device=dense.device)
        return m.top(torch.cat([features[:, 0], (features @ features.mT)[:, rows, columns]], 1)).sigmoid()

    bags = nn.ModuleList(nn.EmbeddingBag(30000, 128) for _ in range(26))
    parts = {"bags": bags, "bottom": perceptron(13, 512, 256, 128), "top": perceptron(479, 1024, 1024, 512, 256, 1)}
    return Applied(nn.ModuleDict(parts), score), (torch.randint(30000, (2048, 26, 8)), torch.randn(2048, 13))


@workload()
def upscaler() -> Workload:
    def conv(inputs: int, outputs: int) -> nn.Module:
        return nn.Conv2d(inputs, outputs, 3, padding=1)

    def upscale(m: Any, x: Tensor) -> Tensor:
        x = m.first(x)
        for *growing, last in m.blocks:
            parts = [x]
            for layer in growing:
                parts.append(nn.functional.leaky_relu(layer(torch.cat(parts, 1)), 0.2))
            x = x + 0.2 * last(torch.cat(parts, 1))
        return nn.functional.pixel_shuffle(m.last(x), 4)

    blocks = nn.ModuleList(nn.ModuleList(conv(64 + 32 * i, 32 if i < 4 else 64) for i in range(5)) for _ in range(6))
    parts = nn.ModuleDict({"first": conv(3, 64), "blocks": blocks, "last": conv(64, 48)})
    return Applied(parts, upscale), (torch.randn(1, 3, 360, 640),)


@workload(torch.float32)
def resnet50_f32() -> Workload:
    return on_images(torchvision_model("resnet50"), 8)


@workload(torch.float32)
def resnet50_tf32() -> Workload:
    return resnet50_f32()


@workload()
def vae_decoder() -> Workload:
    import diffusers

    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    whole = diffusers.AutoencoderKL(block_out_channels=(128, 256, 512, 512), layers_per_block=2, **blocks)
    return Applied(whole.decoder), (torch.randn(1, 4, 64, 64),)


@workload()
def resnext() -> Workload:
    return on_images(torchvision_model("resnext50_32x4d"), 32)


@workload(torch.float32)
def graph_net() -> Workload:
    def propagate(layers: Any, x: Tensor, edges: Tensor) -> Tensor:
        for layer in layers:
            x = (layer(x) + torch.zeros_like(x).index_add(0, edges[0], x[edges[1]]) / 12).relu()
        return x

    layers = nn.ModuleList(nn.Linear(128, 128) for _ in range(3))
    return Applied(layers, propagate), (torch.randn(170_000, 128), torch.randint(170_000, (2, 2_000_000)))


@workload()
def video() -> Workload:
    return Applied(torchvision_model("r3d_18")), (torch.randn(4, 3, 16, 112, 112),)


@workload()
def unet() -> Workload:
    import diffusers

    model = diffusers.UNet2DConditionModel(sample_size=64, cross_attention_dim=768, layers_per_block=1)
    inputs = torch.randn(2, 4, 64, 64), torch.tensor([500, 500]), torch.randn(2, 77, 768)
    return Applied(model, lambda m, *xs: m(*xs, return_dict=False)), inputs


@workload(torch.bfloat16)
def modernbert() -> Workload:
    return on_padded_text(transformers.ModernBertModel(transformers.ModernBertConfig(num_hidden_layers=12)), 8, 2048)


@workload(torch.bfloat16)
def dit() -> Workload:
    import diffusers

    model = diffusers.FluxTransformer2DModel(num_layers=1, num_single_layers=2)
    latents, text, pooled = torch.randn(1, 4096, 64), torch.randn(1, 512, 4096), torch.randn(1, 768)
    places = torch.randint(64, (4096, 3)).to(torch.bfloat16), torch.zeros(512, 3)
    return Applied(model, lambda m, *xs: m(*xs, return_dict=False)), (
        latents,
        text,
        pooled,
        torch.tensor([0.5]),
        *places,
    )


@workload()
def darknet() -> Workload:
    return on_images(timm_model("cs3darknet_m"), 8, 640)


@workload()
def bge_large() -> Workload:
    config = transformers.BertConfig(
        hidden_size=1024, num_hidden_layers=24, num_attention_heads=16, intermediate_size=4096
    )
    return on_padded_text(transformers.BertModel(config), 16, 512)


@workload()
def siglip() -> Workload:
    sizes = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 9, "num_attention_heads": 16}
    config = transformers.SiglipVisionConfig(image_size=384, patch_size=14, **sizes)
    return on_images(transformers.SiglipVisionModel(config), 8, 384)


@workload(torch.bfloat16)
def prefill_1b() -> Workload:
    return Applied(llama_1b().model, lambda m, ids: m(input_ids=ids, use_cache=False)), (tokens(1, 2048),)


@workload(torch.bfloat16)
def decode_1b_tight() -> Workload:
    return decoding_step(520)


@workload(torch.bfloat16)
def decode_1b_roomy() -> Workload:
    return decoding_step(32768)
