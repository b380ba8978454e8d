"""Lets from_pretrained load tensors that have no data, to learn where it would take each weight from."""

import re
from typing import Any
from unittest import mock

import torch
import transformers
from checkpoint_files import Checkpoint
from quantised_layers import split_off_layers
from refusal import Refusal, some_of
from stored_tensor import Expression, StoredTensor
from torch._subclasses.fake_tensor import FakeTensorMode
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_utils import str_to_torch_dtype

FLOAT_TYPES = (torch.float32, torch.float16, torch.bfloat16)


def load_tensors(
    model_class: type[PreTrainedModel], config: PreTrainedConfig, tensors: dict[str, torch.Tensor], dtype: str
) -> tuple[PreTrainedModel, dict[str, Any]]:
    """The unpatched model, and transformers' account of the loading."""
    transformers.logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    return model_class.from_pretrained(
        None,
        config=config,
        state_dict=tensors,
        dtype=dtype,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )


def refuse_incomplete(model: PreTrainedModel, loading: Any, checkpoint: Checkpoint) -> None:
    if loading.conversion_errors:
        name, details = min(loading.conversion_errors.items())
        causes = re.findall(r"^[\w.]*(?:Error|Inexpressible): (.*)", details, re.MULTILINE)
        raise Refusal(f"the tensors of {checkpoint.folder} do not make up {name}: {(causes or [details])[-1]}")
    if loading.mismatched_keys:
        name, found, expected = min(loading.mismatched_keys)
        raise Refusal(f"{name} has shape {list(found)} in {checkpoint.folder}, but config.json needs {list(expected)}")
    ties = model.all_tied_weights_keys
    supplied = {ties.get(name, name) for name in model.state_dict().keys() - loading.missing_keys}
    optional = model._keys_to_ignore_on_load_missing or ()
    missing = [
        name
        for name in sorted(loading.missing_keys)
        if ties.get(name, name) not in supplied and not any(re.search(pattern, name) for pattern in optional)
    ]
    if missing:
        raise Refusal(f"{checkpoint.folder} lacks tensors that its model needs: {some_of(missing)}")


def load_without_weights(
    model_class: type[PreTrainedModel], config: PreTrainedConfig, checkpoint: Checkpoint, dtype: str | None
) -> tuple[PreTrainedModel, dict[str, Expression], list[str]]:
    """The model with a fake tensor for each stored weight, those weights' expressions, and warnings."""
    layers, plain = split_off_layers(checkpoint)
    # With no type in its config, a model takes that of its first float tensor.
    like = config.dtype or next(
        (kind for x in plain.values() if (kind := str_to_torch_dtype.get(x.dtype)) in FLOAT_TYPES), None
    )
    stored: dict[str, torch.Tensor] = {
        name: StoredTensor(recipe, torch.empty(shape, dtype=like, device="meta"))
        for name, (recipe, shape) in layers.items()
    }
    for name, header in plain.items():
        if header.dtype not in str_to_torch_dtype:
            raise Refusal(f"{name} in {checkpoint.folder} has the type {header.dtype}, which Ingot does not read")
        stored[name] = StoredTensor(
            name, torch.empty(header.shape, dtype=str_to_torch_dtype[header.dtype], device="meta")
        )
    finalize = model_class._finalize_model_loading

    def finalize_if_complete(model: PreTrainedModel, settings: Any, loading: Any) -> Any:
        # Finalising would allocate whatever is missing, at its full size, and fill it with random values.
        refuse_incomplete(model, loading, checkpoint)
        return finalize(model, settings, loading)

    with mock.patch.object(model_class, "_finalize_model_loading", staticmethod(finalize_if_complete)):
        model, loading = load_tensors(model_class, config, stored, dtype or "auto")
    if model.config.dtype not in FLOAT_TYPES:
        raise Refusal(f"{checkpoint.folder} is in {model.config.dtype}: choose f32, f16 or bf16 with --dtype")

    expressions: dict[str, Expression] = {}
    fakes: dict[int, torch.Tensor] = {}
    fake_mode = FakeTensorMode()
    for name, tensor in model.state_dict(keep_vars=True).items():
        if not isinstance(tensor, StoredTensor):
            continue
        expressions[name] = tensor.expression
        if id(tensor) not in fakes:
            with fake_mode:
                fake = torch.empty(tensor.shape, dtype=tensor.dtype)
                is_parameter = isinstance(tensor, torch.nn.Parameter)
                fakes[id(tensor)] = torch.nn.Parameter(fake, requires_grad=False) if is_parameter else fake
        owner, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(owner), attribute, fakes[id(tensor)])
    unused = sorted(loading["unexpected_keys"])
    return model, expressions, [f"the model has no use for these tensors: {some_of(unused)}"] if unused else []
