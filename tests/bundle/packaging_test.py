"""The archive, the wheel, `pip install git+URL` and the Bazel macro, from a clone that is then removed."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from checkpoints import tiny_model
from harness import ROOT, export, output_of
from onnx_harness import model_of, node, onnx
from safetensors.torch import load_file, save_file

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]


def users_environment():
    """Nothing that leads back to the checkout."""
    kept = {name: value for name, value in os.environ.items() if name not in ("INGOT", "INGOT_CLANG", "INGOT_PREFIX")}
    return kept | {"CUDACXX": output_of(ROOT / "tools/find-nvcc").strip()}


def pip_install(environment, requirement):
    output_of(sys.executable, "-m", "venv", "--without-pip", environment)
    output_of(*PIP, "--python", environment / "bin/python", "install", "--no-index", "--no-compile", requirement)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    clone = folder / "clone"
    for name in output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    for command in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        output_of(*GIT, *command, cwd=clone)
    pip_install(folder / "git", f"git+{clone.as_uri()}")
    shutil.rmtree(clone)

    archive, wheel = output_of(sys.executable, ROOT / "packaging/build_packages.py", "-o", folder).split()
    pip_install(folder / "wheel", wheel)
    output_of("tar", "-xf", archive, "-C", folder)
    (folder / "ingot-0.1.0").rename(folder / "archive")
    return folder


def without_the_checkout(*command):
    """Hides the checkout and the toolchain from a command, where the system allows a mount namespace."""
    hidden = [ROOT, output_of(ROOT / "tools/environment", "build").strip() if shutil.which("g++") else ROOT]
    script = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'
    hiding = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *hidden]
    return [*hiding, *command] if subprocess.run(["env", *hiding, "true"]).returncode == 0 else command


@pytest.mark.parametrize("way", ["archive", "wheel", "git"])
def test_the_demo_runs(installed, way):
    command = without_the_checkout(installed / way / "bin/ingot", "demo")
    assert "The result matches PyTorch's" in output_of(*command, cwd=installed, env=users_environment())


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_python_compiles_and_loads(installed, way, tmp_path):
    shutil.copy(ROOT / "examples/demo/demo.pt2", tmp_path)
    script = "import ingot; print(ingot.load(ingot.compile('demo.pt2', output='demo', target='host')).inputs[0].name)"
    command = without_the_checkout(installed / way / "bin/python", "-c", script)
    assert output_of(*command, cwd=tmp_path, env=users_environment()) == "tokens\n"


@pytest.mark.parametrize("way", ["archive", "wheel"])
def test_an_onnx_file_and_a_hugging_face_folder(installed, way, tmp_path):
    def tool(*arguments):
        command = without_the_checkout(installed / way / "bin/ingot", *arguments)
        return output_of(*command, cwd=tmp_path, env=users_environment() | {"INGOT_PYTHON": sys.executable})

    x = torch.randn(5)
    onnx.save(model_of([node("Relu", "x", "y")], {"x": x}, "y"), tmp_path / "relu.onnx")
    save_file({"x": x}, tmp_path / "in")
    tool("compile", "relu.onnx", "-o", "relu", "--target", "host")
    tool("run", "relu", "--inputs", "in", "--outputs", "out")
    assert torch.equal(load_file(tmp_path / "out")["y"], x.relu())

    model = tiny_model("llama")
    model.save_pretrained(tmp_path / "folder")
    (tmp_path / "requests").write_text('{"tokens": [5, 6, 7], "max_new_tokens": 1}')
    tool("compile", "folder", "-o", "llama", "--target", "host")
    expected = int(model(torch.tensor([[5, 6, 7]])).logits[0, -1].argmax())
    assert json.loads(tool("generate", "llama", "--requests", "requests"))["tokens"] == [expected]


@pytest.mark.parametrize("way", ["archive", "wheel", "git"])
def test_the_notice_covers_every_pinned_library(installed, way):
    (notice,) = (installed / way).rglob("NOTICE")
    pinned = {line.split("=")[0] for line in (ROOT / "third_party/environments/build.txt").read_text().split()}
    not_shipped = {"bazel", "openjdk", "gcc", "gxx", "sysroot_linux-64", "lld", "doctest", "rocm-device-libs"}
    for package in pinned - not_shipped:
        project = {"clangdev": "llvm", "llvmdev": "llvm", "zstd-static": "zstd"}.get(package, package)
        assert (ROOT / f"third_party/notices/{project}.txt").read_text() in notice.read_text()


def test_a_second_workspace_builds_with_the_macro(installed, tmp_path):
    workspace = shutil.copytree(ROOT / "tests/bundle/second_workspace", tmp_path / "workspace")
    (workspace / "app/BUILD.in").rename(workspace / "app/BUILD")
    shutil.copy(ROOT / ".bazelrc", workspace)
    # The stubs stand in for what Bazel would download.
    repositories = {"ingot": installed / "archive"} | {
        stub.name: stub for stub in (ROOT / "third_party/bazel_stubs").iterdir()
    }
    lines = [f'local_repository(name = "{name}", path = "{path}")\n' for name, path in repositories.items()]
    (workspace / "WORKSPACE").write_text("".join(lines))
    model = torch.nn.PReLU(init=0.5)
    export(workspace / "app/leaky.pt2", model, [torch.randn(4)])

    export(workspace / "app/steep.pt2", torch.nn.PReLU(init=2.0), [torch.randn(4)])

    def bazel(*arguments):
        return output_of(ROOT / "tools/bazel", *arguments, cwd=workspace, env=users_environment())

    try:
        assert bazel("run", "--action_env=CUDACXX", "//app:main").split() == ["-2", "-1", "4", "8", "twice", "second"]
    finally:
        bazel("clean", "--expunge")
