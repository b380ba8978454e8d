"""A tensor with no data that remembers how it is made from a checkpoint's tensors."""

from typing import Any

import torch
from refusal import Inexpressible
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten

# A checkpoint tensor's name, a quantised layer, or one of stack, concat, permute, reshape and slice.
Expression = str | dict[str, Any]

COPIES = {aten.clone, aten._to_copy}
RESHAPES = {aten.view, aten._unsafe_view, aten.squeeze, aten.unsqueeze}


class StoredTensor(torch.Tensor):
    expression: Expression
    layout_only: torch.Tensor

    def __new__(cls, expression: Expression, layout_only: torch.Tensor) -> "StoredTensor":
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, layout_only.shape, strides=layout_only.stride(), dtype=layout_only.dtype, device="cpu"
        )
        tensor.expression = expression
        tensor.layout_only = layout_only
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kind = operator.overloadpacket
        if kind is aten.equal:
            # Weights that a config ties but the checkpoint holds apart stay apart, which is right whatever they hold.
            return args[0].expression == args[1].expression
        if kind in (aten.alias, aten.detach):
            return cls(args[0].expression, args[0].layout_only)
        options = {name: value for name, value in (kwargs or {}).items() if name != "device"}
        result = operator(*tree_map_only(cls, lambda x: x.layout_only, args), **options)
        named = {argument.name: argument.default_value for argument in operator._schema.arguments}
        named |= dict(zip(named, args, strict=False)) | options
        if kind in (aten.split, aten.split_with_sizes):
            axis = named["dim"] % args[0].dim()
            lengths = [part.shape[axis] for part in result]
            return [cls(sliced(args[0], axis, sum(lengths[:i]), lengths[i]), part) for i, part in enumerate(result)]
        return cls(expression_of(kind, named, result), result)


def sliced(tensor: StoredTensor, axis: int, start: int, length: int) -> Expression:
    return {"slice": tensor.expression, "axis": axis, "start": start, "length": length}


def expression_of(kind: Any, arguments: dict[str, Any], result: torch.Tensor) -> Expression:
    if kind in (aten.stack, aten.cat):
        parts = [part.expression for part in arguments["tensors"]]
        return {"stack" if kind is aten.stack else "concat": parts, "axis": arguments["dim"] % result.dim()}
    source: Any = arguments.get("self")
    if kind in COPIES or (kind is aten.constant_pad_nd and not any(arguments["pad"])):
        return source.expression
    if kind in RESHAPES:
        return {"reshape": source.expression, "shape": list(result.shape)}
    if kind is aten.permute:
        return {"permute": source.expression, "order": [axis % source.dim() for axis in arguments["dims"]]}
    if kind in (aten.transpose, aten.t):
        order = list(range(source.dim()))
        first, second = arguments.get("dim0", 0), arguments.get("dim1", -1)
        order[first], order[second] = order[second], order[first]
        return {"permute": source.expression, "order": order}
    if kind is aten.slice and arguments["step"] == 1:
        axis = arguments["dim"] % source.dim()
        start, _, _ = slice(arguments["start"], None).indices(source.shape[axis])
        return sliced(source, axis, start, result.shape[axis])
    raise Inexpressible(f"transformers changes its weights as it loads them ({kind}), and Ingot only rearranges them")
