"""The sweep's architectures, with seeded random weights. Transformers have few layers, since theirs are all alike."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import transformers
from field_workloads import Applied, Workload, on_images, on_padded_text, timm_model, torchvision_model

TIMM = [
    "convnext_tiny",
    "convnextv2_tiny",
    "efficientnet_b0",
    "tf_efficientnetv2_s",
    "mobilenetv3_large_100",
    "regnety_032",
    "resnest50d",
    "res2net50_26w_4s",
    "ghostnet_100",
    "repvgg_b0",
    "swin_tiny_patch4_window7_224",
    "beit_base_patch16_224",
    "resmlp_12_224",
    "poolformer_s12",
    "pvt_v2_b1",
    "levit_128",
    "mobilevit_s",
    "xcit_tiny_12_p16_224",
    "dla34",
    "resnetv2_50d_gn",
    "edgenext_small",
]
TORCHVISION = ["vgg16", "densenet121", "googlenet", "shufflenet_v2_x1_0", "squeezenet1_1"]
TEXT: dict[str, dict[str, Any]] = {
    "distilbert": {},
    "albert": {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 256},
    "mpnet": {"max_position_embeddings": 514},
    "roformer": {},
    "convbert": {},
    "gpt_neox": {"hidden_size": 2048, "num_attention_heads": 16, "intermediate_size": 8192, "use_cache": False},
    "gemma2": {"vocab_size": 32000, "use_cache": False},
    "bloom": {"vocab_size": 32000, "hidden_size": 1024, "n_head": 16, "use_cache": False},
}


def classifier(source: Callable[[str], torch.nn.Module], name: str) -> Workload:
    return on_images(source(name), 32)


def segmenter(name: str) -> Workload:
    model = torchvision_model(name, weights_backbone=None)
    return Applied(model, lambda m, x: m(x)["out"]), (torch.randn(4, 3, 512, 512),)


def transformer(name: str, **options: Any) -> Any:
    return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **options))


def text_model(name: str) -> Workload:
    return on_padded_text(transformer(name, num_hidden_layers=3, **TEXT[name]), 16, 512)


def unet_2d() -> Workload:
    import diffusers

    model = diffusers.UNet2DModel(sample_size=64, block_out_channels=(128, 256, 384, 512), layers_per_block=1)
    return Applied(model, lambda m, *xs: m(*xs, return_dict=False)), (torch.randn(8, 3, 64, 64), torch.full((8,), 500))


SWEEP: dict[str, Callable[[], Workload]] = {
    **{name: functools.partial(classifier, timm_model, name) for name in TIMM},
    **{name: functools.partial(classifier, torchvision_model, name) for name in TORCHVISION},
    **{name: functools.partial(segmenter, name) for name in ("deeplabv3_resnet50", "lraspp_mobilenet_v3_large")},
    **{name: functools.partial(text_model, name) for name in TEXT},
    "r2plus1d": lambda: (Applied(torchvision_model("r2plus1d_18")), (torch.randn(4, 3, 16, 112, 112),)),
    "whisper_encoder": lambda: (Applied(transformer("whisper").encoder), (torch.randn(8, 80, 3000),)),
    "wav2vec2": lambda: (Applied(transformer("wav2vec2", num_hidden_layers=3)), (torch.randn(4, 160000),)),
    "segformer": lambda: on_images(transformer("segformer"), 8, 512),
    "unet_2d": unet_2d,
}
