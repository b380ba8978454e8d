"""Reads a quantization_config, and refuses by name whatever the tool would misread."""

import dataclasses
from collections.abc import Callable
from typing import Any

from refusal import Refusal

Settings = dict[str, Any]


class Unsupported(Exception):
    """Its message names the variant."""


@dataclasses.dataclass(frozen=True)
class Scheme:
    bits: int
    # The rows and columns that share a scale. 0 stands for all.
    block: tuple[int, int]
    is_float: bool = False
    is_symmetric: bool = True
    rounds_input: bool = False


@dataclasses.dataclass
class Quantisation:
    format: str
    schemes: list[Scheme]


def choice(settings: Settings, key: str, *known: Any) -> Any:
    """The first of `known` is the default."""
    value = settings.get(key)
    value = known[0] if value is None else value.lower() if isinstance(value, str) else value
    if value not in known:
        raise Unsupported(f"{key} {settings[key]}")
    return value


def refuse_set(settings: Settings, *keys: str) -> None:
    for key in keys:
        if settings.get(key):
            raise Unsupported(key)


def size(value: Any, what: str) -> int:
    if type(value) is not int or value < -1:
        raise Unsupported(f"{what} {value}")
    return max(value, 0)


def block_of(value: Any, what: str) -> tuple[int, int]:
    if not isinstance(value, list) or len(value) != 2:
        raise Unsupported(f"{what} {value}")
    return size(value[0], what), size(value[1], what)


def gptq(settings: Settings) -> Quantisation:
    refuse_set(settings, "is_marlin_format", "rotation", "adapter")
    choice(settings, "pack_dtype", "int32")
    if any((settings.get("dynamic") or {}).values()):
        raise Unsupported("dynamic, which gives layers settings of their own")
    layout = choice(settings, "checkpoint_format" if "checkpoint_format" in settings else "format", "gptq", "gptq_v2")
    group = size(settings.get("group_size", 128), "group_size")
    return Quantisation(layout, [Scheme(choice(settings, "bits", 4, 8), (1, group))])


def awq(settings: Settings) -> Quantisation:
    choice(settings, "version", "gemm")
    choice(settings, "format", "gemm")
    choice(settings, "zero_point", True)
    if settings.get("backend") == "llm-awq":
        raise Unsupported("backend llm-awq")
    group = size(settings.get("group_size", 128), "group_size")
    return Quantisation("awq", [Scheme(choice(settings, "bits", 4), (1, group))])


def compressed_scheme(weights: Settings, inputs: Settings) -> Scheme:
    is_float = choice(weights, "type", "int", "float") == "float"
    bits = choice(weights, "num_bits", *((8,) if is_float else (8, 4)))
    strategy = choice(
        weights, "strategy", "group" if weights.get("group_size") else "tensor", "tensor", "channel", "group", "block"
    )
    if strategy == "block":
        block = block_of(weights.get("block_structure"), "block_structure")
    else:
        block = (int(strategy != "tensor"), size(weights.get("group_size"), "group_size") if strategy == "group" else 0)
    is_alike = inputs.get("num_bits") == bits == 8 and inputs.get("type", "int") == weights.get("type", "int")
    # Integers cannot stand in for a finer scale, or for a zero point, as floats can.
    is_by_token = inputs.get("symmetric", True) and inputs.get("strategy") in ("token", "tensor")
    return Scheme(bits, block, is_float, weights.get("symmetric", True), is_alike and (is_float or is_by_token))


def compressed_tensors(settings: Settings) -> Quantisation:
    refuse_set(settings, "transform_config", "sparsity_config")
    formats = ("pack-quantized", "float-quantized", "int-quantized", "naive-quantized")
    choice(settings, "format", *formats, "mixed-precision", "dense")
    schemes = []
    for group in (settings.get("config_groups") or {}).values():
        choice(group, "format", *formats)
        if group.get("weights"):
            schemes.append(compressed_scheme(group["weights"], group.get("input_activations") or {}))
    return Quantisation("compressed-tensors", schemes)


def fp8(settings: Settings) -> Quantisation:
    choice(settings, "fmt", "e4m3")
    choice(settings, "scale_fmt", "float", "ue8m0")
    given = settings.get("weight_block_size")
    blocks = [block_of(given, "weight_block_size")] if given else [(0, 0), (1, 0)]
    return Quantisation("fp8", [Scheme(8, block, is_float=True, rounds_input=True) for block in blocks])


METHODS: dict[str, Callable[[Settings], Quantisation]] = {
    "gptq": gptq,
    "awq": awq,
    "compressed-tensors": compressed_tensors,
    "fp8": fp8,
    "mxfp4": lambda settings: Quantisation("mxfp4", [Scheme(4, (1, 32), is_float=True)]),
}


def read_quantisation(config: Settings, source: str) -> Quantisation | None:
    parts = (config, config.get("text_config") or {})
    given = [
        settings
        for part in parts
        for key in ("quantization_config", "compression_config")
        if (settings := part.get(key))
    ]
    if not given:
        return None
    method = str(given[0].get("quant_method", "an unnamed method")).lower()
    if method not in METHODS:
        raise Refusal(f"{source} is quantised with {method}, and Ingot reads only {', '.join(METHODS)}")
    try:
        return METHODS[method](given[0])
    except Unsupported as variant:
        raise Refusal(f"{source} is quantised with {method} and {variant}, which Ingot does not read") from None
