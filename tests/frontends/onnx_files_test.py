"""ONNX files: external data, damage, refusals, custom operators and new weights."""

import pytest
import torch
from harness import ROOT, assert_close, ingot
from onnx_harness import OnnxBundle, model_of, node, onnx


def layer(seed=0, gain=2.0):
    torch.manual_seed(seed)
    nodes = [node("MatMul", "x weight", "product"), node("Mul", "product gain", "y")]
    return model_of(nodes, {"x": torch.ones(2, 32)}, "y", {"weight": torch.randn(32, 16), "gain": torch.tensor(gain)})


def error_of(path):
    error = ingot("compile", path, "-o", path.parent / "bundle", "--target", "host", status=1).stderr
    assert "internal error" not in error
    return error


@pytest.fixture
def split(tmp_path):
    onnx.save(layer(), tmp_path / "split.onnx", save_as_external_data=True, location="split.data")
    return tmp_path / "split.onnx"


def test_external_data_behind_links(split, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for name in "split.onnx", "split.data":
        (snapshot / name).symlink_to((tmp_path / name).rename(tmp_path / f"blob{hash(name)}"))
    x = torch.randn(2, 32)
    assert_close(
        OnnxBundle(tmp_path, snapshot / "split.onnx")(x)["y"], OnnxBundle(tmp_path, layer()).reference(x)["y"], 1e-5
    )


def test_external_data_that_is_cut_or_missing(split):
    data = split.with_suffix(".data")
    data.write_bytes(data.read_bytes()[:-1])
    assert "split.data, is cut short" in error_of(split)
    data.unlink()
    assert "split.data, is missing" in error_of(split)


@pytest.mark.parametrize("location", ["../split.data", "{folder}/split.data", "inner/../../split.data"])
def test_external_data_outside_the_folder(split, tmp_path, location):
    model = onnx.load(split, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(folder=tmp_path)
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/model.onnx").write_bytes(model.SerializeToString())
    assert "outside the model's folder" in error_of(tmp_path / "inner/model.onnx")


@pytest.mark.parametrize("kept", [0, 1, 40, 1000, -7, -1])
def test_a_cut_file(tmp_path, kept):
    (tmp_path / "cut.onnx").write_bytes(layer().SerializeToString()[:kept])
    assert "cut" in error_of(tmp_path / "cut.onnx").partition("cut.onnx")[2]


def test_one_error_lists_every_unsupported_node(tmp_path):
    nodes = [node("own.Blur", "x", "a", name="first"), node("Relu", "x", "b", name="second", slope=2)]
    nodes += [node("Add", "a b", "c", name="fine"), node("ImageDecoder", "c", "y", name="third")]
    onnx.save(model_of(nodes, {"x": torch.ones(2)}, "y"), tmp_path / "model.onnx")
    lines = error_of(tmp_path / "model.onnx").splitlines()[1:]
    assert [(line.partition(":")[0].strip(), line.split()[-1]) for line in lines] == [
        ("ImageDecoder (opset 21)", "third)"),
        ("Relu (opset 21)", "second)"),
        ("own.Blur (opset 1)", "first)"),
    ]


def test_a_plan_implements_a_custom_operator(tmp_path, target):
    nodes = [node("demo.l2_normalize", "x", "unit", eps=0.5), node("Neg", "unit", "y")]
    model = model_of(nodes, {"x": (torch.float32, ["batch", 3, 40])}, "y")
    bundle = OnnxBundle(tmp_path, model, "--kernels", ROOT / "examples/kernels/cuda_operator/plan.toml", target=target)
    x = torch.randn(2, 3, 40)
    assert_close(bundle(x)["y"], -x * (x.square().sum(-1, keepdim=True) + 0.5).rsqrt(), 1e-5)


def test_new_weights_from_another_file(tmp_path):
    old, new = (OnnxBundle(tmp_path / str(seed), layer(seed)) for seed in (0, 1))
    ingot("pack", old.path, new.model_file, "-o", tmp_path / "packed")
    assert (tmp_path / "packed").read_bytes() == (new.path / "weights.safetensors").read_bytes()
    onnx.save(layer(gain=3.0), tmp_path / "other.onnx")
    assert (
        "'gain' differs" in ingot("pack", old.path, tmp_path / "other.onnx", "-o", tmp_path / "packed", status=1).stderr
    )
