"""Tensors and tuning files as people have them, and a standard output that fails."""

import re
import subprocess

import numpy as np
import pytest
import torch
from harness import TOOL, Bundle, export, ingot
from safetensors.numpy import load_file, save_file

IDS = np.arange(24).reshape(2, 3, 4)
SCALE = np.array([0.5, 2, -3, np.nan], np.float32)


class Scaled(torch.nn.Module):
    def forward(self, ids, scale):
        return {"y": ids * scale, "odd": ids % 2 == 1, "short": scale.bfloat16(), "sum": ids.sum(), "none": ids[:0]}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return Bundle(tmp_path_factory.mktemp("scaled"), Scaled(), [torch.tensor(IDS), torch.tensor(SCALE)]).path


@pytest.fixture(autouse=True)
def in_a_folder_with_arrays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("ids.npy", IDS)
    np.save("scale.npy", SCALE)


def assert_gives_the_product(bundle, *inputs):
    ingot("run", bundle, "--inputs", *inputs, "--outputs", "out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["y"], IDS * SCALE)


def refusal(bundle, *inputs):
    return ingot("run", bundle, "--inputs", *inputs, "--outputs", "out.npz", status=1).stderr


def test_outputs_reach_numpy_in_their_types_and_shapes(bundle):
    assert_gives_the_product(bundle, "ids=ids.npy", "scale=scale.npy")
    expected = {"odd": IDS % 2 == 1, "short": SCALE, "sum": IDS.sum(), "none": IDS[:0]}
    for name, values in expected.items():
        np.testing.assert_array_equal(np.load("out.npz")[name], values, strict=True)
    error = ingot("run", bundle, "--inputs", "ids.npy", "scale.npy", "--outputs", "out.npy", status=1).stderr
    assert "there are 5 outputs; name an .npz" in error
    assert "is a safetensors" in ingot("run", bundle, "--inputs", "ids.npy", "scale.npy", "--outputs", "o.pt").stderr


def test_each_way_to_name_the_inputs(bundle):
    np.savez("named.npz", ids=IDS, scale=SCALE, note="unused", extra=np.array([{}]))
    np.savez_compressed("in order.npz", IDS, SCALE)
    save_file({"scale": SCALE}, "lr=1.safetensors")
    for inputs in [
        ["named.npz"],
        ["in order.npz"],
        ["ids.npy", "scale.npy"],
        ["scale=scale.npy", "--inputs", "ids=ids.npy"],
        ["ids=named.npz", "lr=1.safetensors"],
    ]:
        assert_gives_the_product(bundle, *inputs)
    assert "'idz' is no input; the inputs are: ids, scale" in refusal(bundle, "idz=ids.npy", "scale.npy")
    assert "the input 'scale' is missing" in refusal(bundle, "ids.npy")
    assert "the input 'ids' is given twice" in refusal(bundle, "named.npz", "ids.npy")


def test_several_runs_each_take_the_inputs_before_their_outputs(bundle):
    np.save("ones.npy", np.ones(4))
    first = ["--inputs", "ids.npy", "scale.npy", "--outputs", "a.npz"]
    ingot("run", bundle, *first, "--inputs", "ids.npy", "scale=ones.npy", "--outputs", "b.npz")
    np.testing.assert_array_equal(np.load("a.npz")["y"], IDS * SCALE)
    np.testing.assert_array_equal(np.load("b.npz")["y"], IDS)
    assert "before its --outputs" in refusal(bundle, *first[1:], "--outputs", "c.npz")


def test_the_other_commands_take_them_too(bundle):
    inputs = ["--inputs", "ids=ids.npy", "scale=scale.npy"]
    np.save("ids.npy", IDS.astype(np.int32))
    assert "over 2 runs" in ingot("bench", *inputs[:2], bundle, inputs[2], "--runs", 2).stdout
    ingot("compare", bundle, bundle, *inputs)
    ingot("profile", bundle, *inputs, "--outputs", "out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["y"], IDS * SCALE)


def test_one_array_in_one_out_and_weights_from_numpy(tmp_path):
    bundle = Bundle(tmp_path, torch.nn.Linear(4, 2, bias=False), [torch.ones(4)]).path
    np.savez("checkpoint.npz", weight=np.eye(2, 4, dtype=np.float32))
    ingot("pack", bundle, "checkpoint.npz", "-o", bundle / "weights.safetensors")
    np.save("sample.npy", [1, 2, 3, 4])
    ingot("run", bundle, "--inputs", "sample.npy", "--outputs", "out.npy")
    ingot("run", bundle, "--inputs", "sample.npy", "--outputs", "out")
    assert np.load("out.npy").tolist() == load_file("out")["output_0"].tolist() == [1, 2]
    torch.save({"weight": torch.eye(2, 4)}, "checkpoint.pt")
    assert "safetensors.torch.save_file" in ingot("pack", bundle, "checkpoint.pt", "-o", "new", status=1).stderr


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("ids", [np.asfortranarray(IDS), IDS.astype(">i8"), np.asfortranarray(IDS.astype(">u2"))])
def test_every_layout_of_an_array(bundle, ids, version):
    with open("ids.npy", "wb") as file:
        np.lib.format.write_array(file, ids, version)
    assert_gives_the_product(bundle, "ids.npy", "scale.npy")


@pytest.mark.parametrize(("ids", "scale"), [("i4", "f8"), ("u1", "f2"), ("u8", "f4"), ("f4", "f4")])
def test_a_cast_that_changes_no_value_is_made(bundle, ids, scale):
    np.savez("in.npz", ids=IDS.astype(ids), scale=SCALE.astype(scale))
    assert_gives_the_product(bundle, "in.npz")


@pytest.mark.parametrize(
    ("name", "dtype", "value", "words"),
    [
        ("scale", "f8", 0.1, "f64, expected f32, which cannot hold its element 3 (0.1"),
        ("scale", "f8", 1e300, "save it as float32"),
        ("scale", "i8", 2**63 - 1, "(9223372036854775807)"),
        ("ids", "u8", 2**63, "u64, expected i64, which cannot hold its element 23"),
        ("ids", "f4", 1.5, "(1.5)"),
        ("ids", "f4", np.nan, "(nan)"),
        ("ids", "c8", 1, "'ids' has the unsupported type '<c8' of NumPy"),
        ("ids", "O", 1, "'ids' has the unsupported type '|O' of NumPy"),
    ],
)
def test_any_other_cast_is_refused(bundle, name, dtype, value, words):
    array = np.zeros_like({"ids": IDS, "scale": SCALE}[name], dtype)
    array.flat[-1] = value
    np.save(f"{name}.npy", array)
    assert words in refusal(bundle, "ids.npy", "scale.npy")


def test_damaged_files_are_named(bundle, tmp_path):
    np.savez("in.npz", ids=IDS, scale=SCALE)
    array, archive = (tmp_path / "ids.npy").read_bytes(), (tmp_path / "in.npz").read_bytes()
    for content, words in [
        (array[:-1], "is cut short: i64[2, 3, 4] takes 192 bytes"),
        (array[:40], "is cut short inside its header"),
        (array + array, "has more after its array"),
        (archive[:-30], "the archive is cut short"),
        (archive.replace(SCALE.tobytes(), bytes(16)), "scale.npy fails its checksum"),
        (b"1,2,3\n", "is not a safetensors file, an .npz or a .npy"),
    ]:
        (tmp_path / "broken").write_bytes(content)
        assert re.search("broken.*" + re.escape(words), refusal(bundle, "broken"))


@pytest.mark.parametrize("zipped", [True, False])
def test_the_advice_for_a_pt_file_works(bundle, zipped):
    import safetensors.torch

    torch.save({"ids": torch.tensor(IDS)}, "dict.pt", _use_new_zipfile_serialization=zipped)
    torch.save(torch.tensor(SCALE, requires_grad=True), "one.pt", _use_new_zipfile_serialization=zipped)
    advice = re.search(r"in Python with (.*) if it holds a dict of tensors, or (.*) if", refusal(bundle, "dict.pt"))
    for line, file in zip(advice.groups(), ["dict.pt", "one.pt"], strict=True):
        eval(line, {"FILE": file, "torch": torch, "numpy": np, "safetensors": safetensors})
    assert_gives_the_product(bundle, "tensors.safetensors", "scale=tensor.npy")


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_a_failed_write_to_standard_output_is_an_error(bundle, redirection):
    long = ["inspect", bundle.parent / "model.pt2", "--target", "host", "--graph", "--plan"]
    for command in [["--help"], ["inspect", bundle], ["bench", bundle, "--runs", "1"], long]:
        done = subprocess.run(["sh", "-c", f'"$@" {redirection}', "sh", TOOL, *command], capture_output=True, text=True)
        assert done.returncode == 1 and "cannot write to standard output" in done.stderr, command


def test_a_tuning_file_is_followed_or_warned_of(tmp_path):
    export("m.pt2", lambda x, y: (x.softmax(-1), y.softmax(-1)), [torch.ones(3, 2048), torch.ones(3, 4096)])
    inspect = ["inspect", "m.pt2", "--target", "host"]
    listed = [line.split(": ") for line in ingot(*inspect, "--candidates").stdout.splitlines()]
    first, second = [f"ingot tuning 1\n{problem}: {names.split()[1]}\n" for problem, names in listed]

    def tuned(text):
        (tmp_path / "tuning").write_bytes(text.encode())
        done = ingot(*inspect, "--plan", "--tuning", "tuning")
        return done.stdout, done.stderr

    both = tuned(first + second.partition("\n")[2])
    assert both[1] == "" and len({both[0], tuned(first)[0], tuned(second)[0]}) == 3
    overruled = f"ingot tuning 1\n{listed[0][0]}: {listed[0][1].split()[0]}\n"
    for text in [first + second, first.strip() + "\ufeff" + second, overruled + second + first]:
        assert tuned(text) == tuned(text.replace("\n", "\r")) == both
    assert tuned(f"# Mine\n{first}{second}".replace("\n", "\r")) == both
    assert "tuning has no effect" in tuned("ingot tuning 1\ngemm f16 m=1: 64x64\n")[1]
    assert "tuning has no effect" in tuned("ingot tuning 1\n")[1]
    assert "'9x9' is no configuration of" in tuned(f"{second}{listed[0][0]}: 9x9")[1]
    tuned(first + "gemm f16 m=1: 64x64\n")
    printed = ingot("compile", *inspect[1:], "-o", "out", "--no-build", "--tuning", "tuning").stdout
    assert "tuning: followed for 1 of its 2 problems" in printed


def test_large_weights_arrive_whole_and_are_checked(tmp_path, target):
    """They take several threads, and do not divide among them."""
    table = torch.nn.Embedding(17_000, 1031)
    ids = torch.arange(0, 17_000, 89).flip(0) + 16_999 % 89
    bundle = Bundle(tmp_path, table, [ids], target=target)
    assert torch.equal(bundle(ids)["output_0"], table(ids))
    with (bundle.path / "weights.safetensors").open("r+b") as file:
        file.seek(-5_000_000, 2)
        file.write(b"damage")
    assert "its checksum does not match" in bundle.error(ids)
