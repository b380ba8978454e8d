"""Builds ONNX models, compiles them, and compares with onnxruntime. Importing this installs the packages."""

import importlib
import importlib.util
import sys
from pathlib import Path

import numpy
import torch
from harness import Bundle, assert_close, ingot, installed

if not all(map(importlib.util.find_spec, ["onnx", "onnxruntime"])):
    sys.path.append(str(installed("onnx")))
onnx = importlib.import_module("onnx")
onnxruntime = importlib.import_module("onnxruntime")
helper = onnx.helper


def as_torch(array):
    """Also for the types that NumPy has only through ml_dtypes."""
    array = numpy.asarray(array)
    dtype = getattr(torch, array.dtype.name)
    if array.size == 0:
        return torch.empty(array.shape, dtype=dtype)
    return torch.frombuffer(bytearray(array.tobytes()), dtype=dtype).reshape(array.shape)


def node(kind, inputs, outputs, **attributes):
    """Names are separated by spaces, and "_" is one that is left out. A domain goes before the kind, with a dot."""
    domain, _, kind = kind.rpartition(".")
    inputs, outputs = ([name.strip("_") for name in names.split()] for names in (inputs, outputs))
    return helper.make_node(kind, inputs, outputs, domain=domain, **attributes)


def graph_of(nodes, inputs, outputs, weights=None):
    """`inputs` maps a name to a tensor, or to a type and a shape that may have names in it."""
    ports = []
    for name, given in inputs.items():
        dtype, shape = given if isinstance(given, tuple) else (given.dtype, given.shape)
        code = helper.np_dtype_to_tensor_dtype(torch.empty(0, dtype=dtype).numpy().dtype)
        ports.append(helper.make_tensor_value_info(name, code, list(shape)))
    stored = [onnx.numpy_helper.from_array(numpy.asarray(x), name) for name, x in (weights or {}).items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    return helper.make_graph(nodes, "graph", ports, results, stored)


def model_of(nodes, inputs, outputs, weights=None, opset=21, **options):
    domains = {one.domain for one in nodes} - {""}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in sorted(domains))]
    return helper.make_model(graph_of(nodes, inputs, outputs, weights), opset_imports=opsets, ir_version=10, **options)


class OnnxBundle(Bundle):
    """An ONNX model, or the file of one, compiled in `folder`."""

    def __init__(self, folder, model, *flags, target="host"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.path = self.folder / "model"
        self.model_file = model if isinstance(model, Path) else self.folder / "model.onnx"
        if not isinstance(model, Path):
            onnx.save(model, self.model_file)
        graph = onnx.load(self.model_file, load_external_data=False).graph
        stored = {tensor.name for tensor in graph.initializer}
        self.input_names = [port.name for port in graph.input if port.name not in stored]
        ingot("compile", self.model_file, "-o", self.path, "--target", target, *flags)

    def reference(self, *tensors):
        session = onnxruntime.InferenceSession(self.model_file, providers=["CPUExecutionProvider"])
        results = session.run(None, {name: x.numpy() for name, x in zip(self.input_names, tensors, strict=True)})
        return {port.name: as_torch(x) for port, x in zip(session.get_outputs(), results, strict=True)}

    def check(self, *tensors, tolerance=2e-5):
        got, expected = self(*tensors), self.reference(*tensors)
        assert got.keys() == expected.keys()
        for name, x in expected.items():
            assert got[name].dtype == x.dtype, name
            assert_close(got[name], x, tolerance * x.is_floating_point(), name)
