"""Files that are not what they should be are named, with what to do; files that only look different work."""

import gzip
import io
import json
import pickle
import resource
import struct
import subprocess
import zipfile

import pytest
import torch
from harness import ROOT, TOOL, export, ingot
from safetensors.torch import save

GOOD = (ROOT / "tests/compatibility/v1/frozen.pt2").read_bytes()
with zipfile.ZipFile(io.BytesIO(GOOD)) as archive:
    FILES = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
PROGRAM, WEIGHTS = "models/model.json", "data/weights/model_weights_config.json"
EXPORT = "torch.export.save("


def zipped(files, root="top/", method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in files.items():
            if data is not None:
                archive.writestr(root + name, data)
    return buffer.getvalue()


def edited(name, edit):
    document = json.loads(FILES[name])
    edit(document)
    return zipped(FILES | {name: json.dumps(document)})


def with_weight(**fields):
    return edited(WEIGHTS, lambda file: file["config"]["linear.weight"]["tensor_meta"].update(fields))


def with_module(edit):
    return edited(PROGRAM, lambda file: edit(file["graph_module"]))


def with_argument(operator, position, argument):
    def edit(module):
        node = next(node for node in module["graph"]["nodes"] if f".{operator}." in node["target"])
        node["inputs"][position]["arg"] = argument

    return with_module(edit)


def tensor(name):
    return {"as_tensor": {"name": name}}


def written(write, thing, **options):
    buffer = io.BytesIO()
    write(thing, buffer, **options)
    return buffer.getvalue()


def integers(*values):
    return [{"as_int": value} for value in values]


def with_directory_field(data, name, offset, value):
    place = data.rindex(f"top/{name}".encode()) - 46 + offset
    return data[:place] + struct.pack("<I", value) + data[place + 4 :]


WRONG = {
    "empty": (lambda: b"", "the file is empty", EXPORT),
    "checkpoint": (lambda: written(torch.save, {"w": torch.ones(2)}), "a torch.save checkpoint", EXPORT),
    "old checkpoint": (
        lambda: written(torch.save, {"w": torch.ones(2)}, _use_new_zipfile_serialization=False),
        "an old torch.save checkpoint",
        EXPORT,
    ),
    "TorchScript": (
        lambda: written(torch.jit.save, torch.jit.trace(torch.nn.ReLU(), torch.ones(2))),
        "a TorchScript module",
        EXPORT,
    ),
    "safetensors": (lambda: save({"w": torch.ones(2)}), "a safetensors file", EXPORT),
    "AOTInductor": (
        lambda: zipped({"archive_format": "pt2", "data/aotinductor/model/a.wrapper.so": ""}),
        "an AOTInductor package",
        EXPORT,
    ),
    "Git LFS": (lambda: b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "a Git LFS pointer", "git lfs pull"),
    "gzip": (lambda: gzip.compress(GOOD), "a gzip file", "gunzip"),
    "PyTorch 2.7": (
        lambda: zipped({"serialized_exported_program.json": "{}"}, ""),
        "before PyTorch 2.9",
        "export again",
    ),
    "PyTorch 2.8": (
        lambda: zipped(FILES | {WEIGHTS: None, "data/weights/model.pt": ""}),
        "the weights are pickled, as before PyTorch 2.9",
        "export again",
    ),
    "newer schema": (
        lambda: edited(PROGRAM, lambda file: file["schema_version"].update(major=9)),
        "the export has schema 9",
        "upgrade Ingot",
    ),
    "meta device": (lambda: with_weight(device={"type": "meta"}), "'linear.weight' is on the meta", "load the weights"),
    "several programs": (
        lambda: zipped(FILES | {"models/decoder.json": FILES[PROGRAM]}),
        "several programs (decoder, model)",
        "save each",
    ),
    "cut short": (lambda: GOOD[: len(GOOD) // 2], "the archive is cut short", ""),
    "damaged": (lambda: GOOD.replace(b"linear", b"lineal", 1), "fails its checksum", ""),
    "bzip2": (lambda: zipped(FILES, method=zipfile.ZIP_BZIP2), "zip method 12", "zip the archive again"),
    "no graph": (lambda: edited(PROGRAM, lambda file: file.pop("graph_module")), "malformed", "graph_module"),
    "empty input": (
        lambda: with_module(lambda m: m["signature"]["input_specs"][0].clear()),
        "input's desc",
        "malformed",
    ),
    "empty output": (lambda: with_module(lambda m: m["signature"]["output_specs"][0].clear()), "output's", "malformed"),
    "empty list for an input": (
        lambda: with_module(lambda m: m["signature"]["input_specs"][-1]["user_input"].update(arg={"as_tensors": []})),
        "malformed: a list or a shape has too few entries",
        "",
    ),
    "indices that are not integers": (
        lambda: with_argument("embedding", 1, tensor("p_linear_bias")),
        "an index must be an integer, not f32",
        "",
    ),
    "weight past its data": (lambda: with_weight(storage_offset={"as_int": 1}), "reaches outside its storage", ""),
}

PAST_A_LIMIT = {
    "nesting": (lambda: zipped(FILES | {PROGRAM: "[" * 10**6}), "nests more than 200 levels deep"),
    "size of JSON": (
        lambda: with_directory_field(zipped(FILES, method=zipfile.ZIP_DEFLATED), PROGRAM, 24, 2**31),
        "larger than the limit of 256.0 MB",
    ),
    "size of an entry": (
        lambda: with_directory_field(zipped(FILES, method=zipfile.ZIP_DEFLATED), "data/weights/weight_0", 24, 2**31),
        "claims an impossible size",
    ),
    "count of files": (
        lambda: struct.pack("<4s28xQ16x4s4xQ4x4s18x", b"PK\6\6", 2**40, b"PK\6\7", 0, b"PK\5\6"),
        "more than the limit of 1000000",
    ),
    "elements": (lambda: with_weight(sizes=integers(2**40, 2**40)), "is not a possible shape"),
    "expansion": (lambda: with_weight(sizes=integers(2**20, 2**20), strides=integers(0, 0)), "limit of 4.0 GB"),
    "expression": (
        lambda: zipped(FILES | {PROGRAM: FILES[PROGRAM].replace(b"Symbol(", b"(" * 300 + b"Symbol(")}),
        "nests more than 200 levels deep",
    ),
}

SAME = {
    "deflated": lambda: zipped(FILES, method=zipfile.ZIP_DEFLATED),
    "no top folder": lambda: zipped(FILES, ""),
    "zipped on macOS": lambda: zipped(FILES | {"models/": "", "models/._model.json": "?"}, "a copy/models/é/"),
    "zipped on Windows": lambda: zipped({name.replace("/", "\\"): data for name, data in FILES.items()}, "top\\"),
    "inside a zip": lambda: zipped({"model.pt2": GOOD}, method=zipfile.ZIP_DEFLATED),
    "program with a name": lambda: zipped({re_name(name): data for name, data in FILES.items()}),
    "exported on a GPU": lambda: zipped(
        {name: data.replace(b'"cpu", "index": null', b'"cuda", "index": 0') for name, data in FILES.items()}
    ),
}


def re_name(path):
    return path.replace("/model", "/encoder")


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_file_is_named_with_what_to_do(tmp_path, case):
    make, what, advice = WRONG[case]
    (tmp_path / "model.pt2").write_bytes(make())
    message = ingot("compile", tmp_path / "model.pt2", "-o", tmp_path / "out", status=1).stderr
    assert message.startswith(f"ingot: error: {tmp_path}/model.pt2: ") and what in message and advice in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("function", "shapes", "change", "words"),
    [
        (torch.nn.functional.linear, [(2, 3), (4, 3)], {"sizes": [], "strides": []}, "more axes than 0"),
        (torch.bmm, [(1, 2, 3), (1, 3, 4)], {"sizes": [], "strides": []}, "aten.bmm.default: "),
        (lambda x: x.sum_to_size(1, 3), [(2, 3)], {"sizes": integers(3), "strides": integers(1)}, "more axes than 1"),
        (torch.cartesian_prod, [(2,), (3,)], {"dtype": 5}, "types or shapes do not agree"),
    ],
)
def test_an_operand_that_pytorch_would_not_have_exported_is_refused(tmp_path, function, shapes, change, words):
    export(tmp_path / "good.pt2", function, [torch.ones(shape) for shape in shapes])
    with zipfile.ZipFile(tmp_path / "good.pt2") as good:
        files = {name.partition("/")[2]: good.read(name) for name in good.namelist()}
    program = json.loads(files[PROGRAM])
    program["graph_module"]["graph"]["tensor_values"]["xs_0"].update(change)
    (tmp_path / "model.pt2").write_bytes(zipped(files | {PROGRAM: json.dumps(program | {"guards_code": []})}))
    message = ingot("inspect", tmp_path / "model.pt2", status=1).stderr
    assert message.startswith("ingot: error: ") and words in message


def test_nothing_is_unpickled(tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    weights = json.loads(FILES[WEIGHTS])
    entry = weights["config"]["linear.weight"]
    entry["use_pickle"] = True
    pickles = dict.fromkeys(
        [f"data/weights/{entry['path_name']}", "data/sample_inputs/model.pt"], pickle.dumps(Marker())
    )
    (tmp_path / "model.pt2").write_bytes(zipped(FILES | pickles | {WEIGHTS: json.dumps(weights)}))
    assert "'linear.weight' is a pickled tensor subclass" in ingot("inspect", tmp_path / "model.pt2", status=1).stderr
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_past_a_limit_the_refusal_needs_little_memory_or_time(tmp_path, case):
    def restrict():
        resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    make, words = PAST_A_LIMIT[case]
    (tmp_path / "model.pt2").write_bytes(make())
    ingot("--version")
    command = [TOOL, "inspect", tmp_path / "model.pt2", "--target", "host"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=restrict)
    assert done.returncode == 1 and words in done.stderr


@pytest.mark.parametrize("case", SAME)
def test_a_repacked_and_renamed_export_gives_the_same_bundle(tmp_path, case):
    assert SAME[case]() != zipped(FILES)
    for name, data in [("frozen.pt2", GOOD), ("download (1).zip", SAME[case]())]:
        (tmp_path / name).write_bytes(data)
        flags = ["--target", "host", "--no-build", "--name", "frozen"]
        ingot("compile", tmp_path / name, "-o", (tmp_path / name).with_suffix(""), *flags)
    subprocess.run(["diff", "-r", tmp_path / "frozen", tmp_path / "download (1)"], check=True)
