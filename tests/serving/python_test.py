"""The Python package, on the host target and on a GPU."""

import gc
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from harness import ROOT, output_of
from serving_harness import python_package
from torch import nn

BATCH = {0: torch.export.Dim("batch", max=4096)}


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(20, 16)
        self.linear = nn.Linear(16, 8)

    def forward(self, x, tokens):
        hidden = x + self.table(tokens)
        return {"scores": self.linear(hidden), "hidden": hidden}


class Total(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(4))

    def forward(self, x, n):
        return self.total.add_(x) * 2, x + n


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnlyInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


@pytest.fixture(scope="module")
def ingot():
    sys.path.insert(0, python_package())
    import ingot

    return ingot


class Case:
    def __init__(self, ingot, folder, target):
        torch.manual_seed(0)
        self.module, self.device = Tagger().eval().requires_grad_(False), "cpu" if target == "host" else "cuda"
        self.path = ingot.compile(
            self.module, self.inputs(3, "cpu"), output=folder, dynamic_shapes=(BATCH, BATCH), target=target
        )
        self.model = ingot.load(self.path)

    def inputs(self, batch, device=None):
        return torch.randn(batch, 16).to(device or self.device), torch.randint(20, (batch,)).to(device or self.device)

    def check(self, got, x, tokens, convert=lambda array: array):
        expected = self.module(x.cpu(), tokens.cpu())
        assert list(got) == list(expected)
        for name in expected:
            torch.testing.assert_close(convert(got[name]).cpu(), expected[name], atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def cases(ingot, tmp_path_factory):
    made = {}
    return lambda target: made.get(target) or made.setdefault(target, Case(ingot, tmp_path_factory.mktemp("b"), target))


@pytest.fixture
def case(cases, target):
    return cases(target)


@pytest.fixture
def gpu_case(cases):
    return cases("cuda:sm_90a")


def test_torch_by_position_and_by_name(case):
    assert [(info.name, info.dtype, info.shape) for info in case.model.inputs] == [
        ("x", "float32", (-1, 16)),
        ("tokens", "int64", (-1,)),
    ]
    for batch in (1, 5, 5, 5, 64):
        x, tokens = case.inputs(batch)
        case.check(case.model(x, tokens), x, tokens)
        case.check(case.model(tokens=tokens, x=x.clone().requires_grad_()), x, tokens)


def test_numpy(case):
    x, tokens = case.inputs(6, "cpu")
    frozen = x.numpy().copy()
    frozen.flags.writeable = False
    for array in (x.numpy(), np.asfortranarray(x.numpy()), frozen):
        case.check(case.model(array, tokens.numpy()), x, tokens, torch.from_numpy)


def test_strided_misaligned_and_negated_tensors(case):
    x, tokens = case.inputs(6)
    misaligned = torch.empty(97, device=case.device)[1:].view(6, 16).copy_(x)
    for same in (x.t().contiguous().t(), misaligned, torch._neg_view(-x)):
        case.check(case.model(same, tokens.repeat_interleave(2)[::2]), x, tokens)


def test_any_dlpack_array_and_mixed_libraries(ingot, case):
    x, tokens = case.inputs(4)
    got = case.model(OnlyDLPack(x), tokens)
    assert isinstance(got["scores"], ingot.Array)
    case.check(got, x, tokens, lambda array: torch.from_numpy(array.numpy()))
    case.check(case.model(got["hidden"], tokens), torch.from_dlpack(got["hidden"]), tokens, torch.from_dlpack)
    kept = {name: torch.from_dlpack(array) for name, array in got.items()}
    del got
    gc.collect()
    case.check(kept, x, tokens)
    case.check(case.model(x, tokens.cpu().numpy()), x, tokens)
    with pytest.raises(ingot.InvalidArgumentError, match="input 'x' has strides"):
        case.model(OnlyDLPack(x.t().contiguous().t()), tokens)


def test_outputs_that_the_caller_owns(ingot, case):
    x, tokens = case.inputs(4)
    outputs = {"scores": x.new_empty(4, 8), "hidden": x.new_empty(4, 16)}
    runner = case.model.runner()
    runner.run((x, tokens), list(outputs.values()))
    case.check(outputs, x, tokens)
    with pytest.raises(ingot.InvalidArgumentError, match="output 'scores' has strides"):
        runner.run((x, tokens), (x.new_empty(8, 4).t(), outputs["hidden"]))


def test_bad_calls_are_named_and_harmless(ingot, case, tmp_path):
    x, tokens = case.inputs(4)
    with pytest.raises(ValueError, match="input 'x' has type f64, expected f32"):
        case.model(x.double(), tokens)
    with pytest.raises(ValueError, match="input 'tokens' has shape"):
        case.model(x, tokens[:3])
    with pytest.raises(TypeError, match="the model takes"):
        case.model(x, token=tokens)
    with pytest.raises(TypeError, match="'tokens' must be an array"):
        case.model(x, [1, 2, 3, 4])
    with pytest.raises(IndexError, match="an index was out of range"):
        case.model(x, tokens + 20)
        case.model.synchronize()
    with pytest.raises(ingot.WeightsError, match="not a safetensors file"):
        case.model.swap_weights(b"not weights")
    with pytest.raises(ingot.InvalidArgumentError, match="must hold one built model library"):
        ingot.load(tmp_path)
    with pytest.raises(ingot.ToolError, match=r"missing\.pt2"):
        ingot.compile(tmp_path / "missing.pt2", output=tmp_path / "out")
    case.check(case.model(x, tokens), x, tokens)
    case.model.synchronize()


def test_threads_share_a_model(case):
    batches = [case.inputs(1 + i % 5) for i in range(40)]
    with ThreadPoolExecutor(8) as pool:
        for got, inputs in zip(pool.map(lambda inputs: case.model(*inputs), batches), batches, strict=True):
            case.check(got, *inputs)


def test_a_run_releases_the_gil(cases):
    """With switching off, the other thread can only run while this one has let go of the GIL."""
    case = cases("host")
    inputs = [array.numpy() for array in case.inputs(4096)]
    outputs = [np.asarray(array) for array in case.model(*inputs).values()]
    runner, go, seen = case.model.runner(), threading.Event(), []
    runner.run(inputs, outputs)
    other = threading.Thread(target=lambda: seen.append(go.wait()))
    interval = sys.getswitchinterval()
    other.start()
    sys.setswitchinterval(1000)
    try:
        go.set()
        for _ in range(200):
            if not seen:
                runner.run(inputs, outputs)
        ran_meanwhile = bool(seen)
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert ran_meanwhile


def test_state_numbers_and_a_bundle_compiled_over_a_loaded_one(ingot, cases, tmp_path):
    case = cases("host")
    inputs = case.inputs(3)
    shapes = (BATCH, BATCH)
    first = ingot.load(ingot.compile(case.module, inputs, output=tmp_path, dynamic_shapes=shapes, target="host"))
    x = torch.arange(4.0)
    program = torch.export.export(Total(), (x, 3), dynamic_shapes=(None, torch.export.Dim.DYNAMIC))
    model = ingot.load(ingot.compile(program, output=tmp_path, target="host"))
    case.check(first(*inputs), *inputs)

    other, eager = model.runner(), Total()
    for n in (3, 5):
        torch.testing.assert_close(model(x, n), eager(x, n))
    torch.testing.assert_close(other(x, 2), Total()(x, 2))
    model.reset()
    torch.testing.assert_close(model(x, 2), Total()(x, 2))
    with pytest.raises(ValueError, match="'n' must be one int64 number"):
        model(x, 2.5)


def test_torch_is_not_imported(cases):
    script = f"""
import sys, numpy, ingot
result = ingot.load({str(cases("host").path)!r})(numpy.zeros((2, 16), "float32"), numpy.zeros(2, "int64"))
assert result["scores"].shape == (2, 8) and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=python_package(), check=True)


@pytest.mark.gpu
def test_each_thread_has_a_default_stream_of_its_own(ingot, tmp_path):
    class Count(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x):
            return self.total.mul_(2).add_(x) + 0

    bundle = ingot.compile(Count(), (torch.ones(4),), output=tmp_path / "count", target="cuda:sm_90a")
    runner, x, results = ingot.load(bundle).runner(), torch.ones(4, device="cuda"), []
    outputs = [torch.empty_like(x) for _ in range(2)]
    torch.cuda.synchronize()

    def step(output, delay):
        with torch.cuda.stream(torch.cuda.ExternalStream(2)):
            torch.cuda._sleep(delay)
            runner.run([x], [output])
        results.append(output)

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(step, outputs[0], 400_000_000).result()
        second.submit(step, outputs[1], 0).result()
        runner.synchronize()
    assert [result.tolist() for result in results] == [[1] * 4, [3] * 4]


@pytest.mark.gpu
def test_torch_side_streams(gpu_case):
    for stream in [torch.cuda.Stream() for _ in range(3)] * 2:
        x, tokens = gpu_case.inputs(256)
        late = torch.zeros_like(x)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)
            got = gpu_case.model(late.copy_(x), tokens)
            gpu_case.check(got, x, tokens)


@pytest.mark.gpu
def test_cupy_side_streams_and_the_array_interface(gpu_case):
    cupy = pytest.importorskip("cupy")
    for wrap, is_mixed in [(None, False), (OnlyInterface, False), (OnlyDLPack, False), (None, True)] * 2:
        x, tokens = gpu_case.inputs(256)
        source, positions = cupy.from_dlpack(x), cupy.from_dlpack(tokens)
        late, late_positions = cupy.zeros_like(source), cupy.zeros_like(positions)
        torch.cuda.synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                torch.cuda._sleep(20_000_000)
            late[...], late_positions[...] = source, positions
            got = gpu_case.model(x if is_mixed else wrap(late) if wrap else late, late_positions)
            assert isinstance(got["scores"], cupy.ndarray) == (wrap is None and not is_mixed)
            gpu_case.check(got, x, tokens, lambda array: torch.from_numpy(cupy.asarray(array).get()))
    got = gpu_case.model(cupy.asfortranarray(source), positions)
    gpu_case.check(got, x, tokens, torch.from_dlpack)


@pytest.mark.gpu
def test_jax(gpu_case, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU support here")
    x, tokens = gpu_case.inputs(5)
    got = gpu_case.model(jax.numpy.asarray(x.cpu().numpy()), tokens)
    assert isinstance(got["scores"], jax.Array)
    gpu_case.check(got, x, tokens, lambda array: torch.tensor(np.asarray(array)))


@pytest.mark.gpu
def test_inside_a_cuda_graph(gpu_case):
    x, tokens = gpu_case.inputs(8)
    runner, graph = gpu_case.model.runner(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = runner(x, tokens)
    x.normal_()
    graph.replay()
    gpu_case.check(got, x, tokens)
    del graph
    runner.release_captures()


@pytest.mark.gpu
def test_the_overhead_benchmark_runs():
    script = (ROOT / "runtime/python/call_overhead.py").read_text()
    report = output_of(sys.executable, "-c", script, "cuda:sm_90a", cwd=python_package())
    assert [line.partition(":")[0] for line in report.splitlines()] == ["C API", "PyTorch", "CuPy"]
    warnings.warn(report, stacklevel=1)  # Shown in the summary.
