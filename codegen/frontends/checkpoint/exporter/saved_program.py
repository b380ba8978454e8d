"""Traces a packed model and saves it as a .pt2 whose stored weights have no data."""

import contextlib
import io
from pathlib import Path
from unittest import mock

import torch
from packed_model import PackedModel
from refusal import Inexpressible, one_line
from torch._subclasses.fake_tensor import FakeTensor
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind

MOST_TOKENS = 16384
MOST_ROWS = 2048


def trace(model: PackedModel) -> ExportedProgram:
    tokens, rows = Dim("T", min=1, max=MOST_TOKENS), Dim("R", min=1, max=MOST_ROWS)
    examples = tuple(torch.zeros(size, dtype=torch.int64) for size in (2048, 2048, 256))
    torch.fx.config.do_not_emit_stack_traces = True
    try:
        with (
            torch.no_grad(),
            # It takes long to split the graph at a model's own no_grad, which changes nothing here.
            mock.patch.object(torch._C, "_set_grad_enabled", lambda is_enabled: None),
            # A trace that fails prints its graph.
            contextlib.redirect_stderr(io.StringIO()),
        ):
            return torch.export.export(model, examples, dynamic_shapes=({0: tokens}, {0: tokens}, {0: rows}))
    except Inexpressible:
        raise
    except Exception as error:
        raise Inexpressible(f"torch.export cannot trace it for every length ({one_line(error)})") from error


def drop_unused(program: ExportedProgram) -> None:
    """Removes dead code, a tied weight's second name, and the weights that text never reaches."""
    graph = program.graph
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten._assert_tensor_metadata.default):
        graph.erase_node(node)
    graph.eliminate_dead_code()
    specs = program.graph_signature.input_specs
    for node, spec in list(zip(graph.find_nodes(op="placeholder"), specs, strict=True)):
        if spec.kind != InputKind.USER_INPUT and not node.users:
            graph.erase_node(node)
            specs.remove(spec)
    used = {spec.target for spec in specs}
    for tensors in (program.state_dict, program.constants):
        for name in tensors.keys() - used:
            del tensors[name]


def check_graph(program: ExportedProgram, attention_calls: int) -> None:
    """Looks at full size for what the small copy could miss, such as a scale that starts at a far position."""
    graphs = [module.graph for module in program.graph_module.modules() if isinstance(module, torch.fx.GraphModule)]
    nodes = [node for graph in graphs for node in graph.nodes]
    calls = sum(node.target is torch.ops.ingot.paged_attention.default for node in nodes)
    if calls != attention_calls:
        raise Inexpressible(f"it attends {calls} times, but the small copy that was checked does {attention_calls}")
    for node in nodes:
        # A mixture of experts counts its rows only to undo their sorting.
        undoes_sort = all("index_put" in str(user.target) for user in node.users)
        if (
            getattr(node.target, "overloadpacket", None) is torch.ops.aten.arange
            and node.all_input_nodes
            and not undoes_sort
        ):
            raise Inexpressible("it counts tokens itself, where it should use position_ids")


def save_program(model: PackedModel, attention_calls: int, path: Path) -> list[str]:
    """Returns the names of the weights that were left without data."""
    program = trace(model)
    drop_unused(program)
    check_graph(program, attention_calls)
    stored = [name for name, tensor in program.state_dict.items() if isinstance(tensor, FakeTensor)]
    for name in stored:
        fake = program.state_dict[name]
        empty = torch.empty(fake.shape, dtype=fake.dtype, device="meta")
        is_parameter = isinstance(fake, torch.nn.Parameter)
        program.state_dict[name] = torch.nn.Parameter(empty, requires_grad=False) if is_parameter else empty
    # Saving would spend most of its time on a sorted copy of the graph, which it then discards.
    with mock.patch("torch._export.serde.serialize.canonicalize", lambda serialized, *rest: serialized):
        torch.export.save(program, path)
    return stored
