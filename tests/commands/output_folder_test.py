"""What `compile -o` does to a folder, and to names that come from a model."""

import json
import os
import re
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
import torch
from harness import ROOT, TOOL, export, ingot
from safetensors.torch import load_file, save_file
from stand_in import ScriptedCompiler, files_in

MODEL = ROOT / "tests/compatibility/v1/frozen.pt2"


@pytest.fixture
def nvcc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return ScriptedCompiler(tmp_path / "toolkit")


def command(nvcc, name, output="out"):
    target = {"old": "cuda:sm_80", "new": "cuda:sm_86"}[name]
    return ["compile", MODEL, "-o", output, "--name", name, "--target", target, "--no-build", "--nvcc", nvcc]


def test_a_new_bundle_replaces_only_what_ingot_wrote(nvcc):
    ingot(*command(nvcc, "old"))
    mine = {Path("notes.txt"): b"mine", Path("kernels/mine.cubin"): b"mine", Path("../outside"): b"mine"}
    for file, data in mine.items():
        ("out" / file).write_bytes(data)
    manifest = json.loads(Path("out/bundle.json").read_text())
    manifest["files"] += ["../outside", str(Path("outside").resolve()), "kernels", ".", ""]
    Path("out/bundle.json").write_text(json.dumps(manifest))
    ingot(*command(nvcc, "new", "."), cwd="out")
    ingot(*command(nvcc, "new", "fresh"))
    assert Path("outside").read_bytes() == mine.pop(Path("../outside"))
    assert files_in("out") == files_in("fresh") | mine


@pytest.mark.parametrize(("file", "words"), [("BUILD", "was not written by Ingot"), ("bundle.json", "is not Ingot's")])
def test_a_users_file_is_never_overwritten(nvcc, file, words):
    Path("out").mkdir()
    Path("out", file).write_text("{}")
    assert words in ingot(*command(nvcc, "new"), status=1).stderr
    assert os.listdir("out") == [file] and Path("out", file).read_text() == "{}"


def test_a_move_that_fails_is_undone(nvcc):
    Path("out").mkdir()
    Path("out/kernels").write_text("in the way")
    assert "cannot move" in ingot(*command(nvcc, "new"), status=1).stderr
    assert files_in("out") == {Path("kernels"): b"in the way"}


@pytest.mark.parametrize(
    ("script", "status"), [("exit 1", 1), ("kill -TERM $PPID", -signal.SIGTERM), ("kill -KILL $PPID", -signal.SIGKILL)]
)
def test_a_failed_or_killed_compile_leaves_the_previous_bundle_whole(nvcc, script, status):
    ingot(*command(nvcc, "old"))
    before = files_in("out")
    nvcc.then(f"mkdir ../once && {script}; exit 1")
    ingot(*command(nvcc, "new"), status=status)
    assert {file: data for file, data in files_in("out").items() if file.parts[0] != ".ingot-staging"} == before
    nvcc.then("")
    ingot(*command(nvcc, "old"))
    assert files_in("out") == before


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, to stop the tool while it moves files")
@pytest.mark.parametrize("fault", ["signal=INT", "signal=KILL", "error=EIO"])
def test_a_compile_that_is_stopped_while_it_moves_files(nvcc, fault):
    for name in ("new", "old"):
        ingot(*command(nvcc, name, name))
    shutil.copytree("old", "out")
    calls = "rename,renameat,renameat2"
    injection = ["-e", f"trace={calls}", "-e", f"inject={calls}:{fault}:when={len(files_in('old')) + 5}"]
    # A shell's background job inherits SIGINT as ignored.
    traced = ["env", "--default-signal=INT", "strace", "-o", "trace", *injection, TOOL, *command(nvcc, "new")]
    assert subprocess.run(traced).returncode != 0
    left = {file: data for file, data in files_in("out").items() if not file.parts[0].startswith(".ingot-")}
    if fault == "signal=KILL":
        assert left.items() < files_in("new").items()
    else:
        assert left == files_in("new" if fault == "signal=INT" else "old")
    ingot(*command(nvcc, "old"))
    assert files_in("out") == files_in("old")


def test_names_from_a_model_stay_text_and_paths_need_no_quoting(tmp_path):
    hostile = '../../x" */ /* \\\n#error ??/ @NAME@ $(touch made) {0} %s é'

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.zzlayer = torch.nn.Embedding(4, 2)

        def forward(self, zzinput, keyword):
            return {hostile: self.zzlayer(zzinput), "class": keyword + 1}

    model, ids, number = Model(), torch.tensor([3, 1]), torch.ones(1)
    export(tmp_path / "plain.pt2", model, [ids, number])
    folder = tmp_path / "a b; $(touch made) 'é日本'"
    folder.mkdir()
    path, escaped = folder / '1 "int" *é.pt2', json.dumps(hostile)[1:-1].encode()
    with zipfile.ZipFile(tmp_path / "plain.pt2") as plain, zipfile.ZipFile(path, "w") as renamed:
        for name in plain.namelist():
            data = plain.read(name)
            if name.endswith(".json"):
                data = re.sub(rb'(?<=")zzinput(?=")|zzlayer', lambda _: escaped, data).replace(b'"keyword"', b'"while"')
            renamed.writestr(name, data)

    bundle = folder / "the bündle"
    ingot("compile", path, "-o", bundle, "--target", "host", cwd=folder)
    assert sorted(os.listdir(folder)) == [path.name, bundle.name]
    assert all(re.fullmatch(r"(\w+/)*\w[\w.]*", str(file), re.ASCII) for file in files_in(bundle))
    subprocess.run(["gcc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", "-xc", *bundle.glob("*.h")], check=True)
    assert "\n#error" not in ingot("inspect", bundle).stdout
    save_file({hostile: ids, "while": number}, folder / "in")
    ingot("run", bundle, "--inputs", folder / "in", "--outputs", folder / "out")
    torch.testing.assert_close(load_file(folder / "out"), model(ids, number))
