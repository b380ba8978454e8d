"""The search for nvcc, failed compiles, and the code cache under faults."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import torch
from harness import ROOT, TOOL, export, ingot
from stand_in import ScriptedCompiler, files_in


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.pt2"
    export(path, lambda x: (x @ x).softmax(0), [torch.ones(4, 4)])
    return path


@pytest.fixture
def nvcc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return ScriptedCompiler(tmp_path / "tool kit")


def command(model, nvcc, output="out", target="cuda:sm_89"):
    return ["compile", model, "-o", output, "--target", target, "--no-build", "--nvcc", nvcc]


def compiles(model, nvcc, **options):
    """Whether anything had to be compiled."""
    return "nothing to compile" not in ingot(*command(model, nvcc, **options)).stdout


def test_the_order_in_which_nvcc_is_found(tmp_path):
    ingot("--version")
    tool = ROOT / ".build/ingot" if str(ROOT / "ingot") == TOOL else TOOL  # The launcher would add an nvcc of its own.
    flag, cudacxx, home, path = (ScriptedCompiler(tmp_path / name).path for name in ("flag", "cudacxx", "home", "path"))
    variables = {"CUDACXX": cudacxx, "CUDA_HOME": home.parent.parent, "PATH": path.parent}

    def found(*flags):
        report = subprocess.check_output([tool, "doctor", *flags], env=variables, text=True)
        return re.search(r"cuda compiler +(.*)", report)[1]

    assert found("--nvcc", flag) == f"{flag} (Scripted, release 1)"
    assert found("--nvcc", "absent") == "--nvcc names 'absent', which is not a program"
    for name, expected in [("CUDACXX", cudacxx), ("CUDA_HOME", home), ("PATH", path)]:
        assert found().startswith(f"{expected} ")
        variables[name] = ""
    variables["PATH"] = tmp_path
    usual = "/usr/local/cuda/bin/nvcc"
    assert found().startswith(
        usual if Path(usual).exists() else "nvcc was not found by --nvcc, CUDACXX, CUDA_HOME, PATH"
    )


def test_a_failed_compile_shows_the_command_the_source_and_the_words_and_is_not_stored(model, nvcc):
    nvcc.then("echo 'line 3: no such thing' >&2; exit 1")
    message = ingot(*command(model, nvcc), status=1).stderr
    assert Path(re.search(r"compiling (.*\.cu) failed", message)[1]).is_file()
    assert "line 3: no such thing" in message
    repeated = subprocess.run(re.search(r"command: (.*)", message)[1], shell=True, capture_output=True, text=True)
    assert repeated.stderr == "line 3: no such thing\n"
    assert not Path("out").exists()
    nvcc.then("")
    assert compiles(model, nvcc)
    assert not compiles(model, nvcc, output="another")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ('echo half > "$output"; kill -9 $$', "was killed by signal 9"),
        (': > "$output"', "the compiler wrote no kernels/"),
    ],
)
def test_a_compiler_that_leaves_part_of_its_output(model, nvcc, script, words):
    nvcc.then(script)
    assert words in ingot(*command(model, nvcc), status=1).stderr
    assert ": 0 entries" in ingot("cache").stdout


def test_a_changed_flag_target_or_compiler_is_noticed(model, nvcc, monkeypatch):
    assert compiles(model, nvcc)
    assert compiles(model, nvcc, target="cuda:sm_86")
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-DFAST")
    assert compiles(model, nvcc)
    (nvcc.path.parent / "version").write_text("Scripted, release 2")
    assert compiles(model, nvcc)
    nvcc.path.write_text(nvcc.path.read_text() + "# patched\n")
    assert compiles(model, nvcc)
    assert not compiles(model, nvcc)


@pytest.mark.parametrize("source", ["model.pt2", ROOT / "tests/compatibility/v1/plan.toml"], ids=["model", "plan"])
def test_a_changed_header_outside_the_bundle_is_noticed_even_when_a_macro_names_it(nvcc, tmp_path, monkeypatch, source):
    export("model.pt2", torch.relu, [torch.ones(4)])
    inner = tmp_path / "my headers/inner.h"
    inner.parent.mkdir()
    inner.write_text("#define VALUE 1\n")
    (tmp_path / "outer.h").write_text(f'#define INNER "{inner}"\n#include INNER\n__device__ int value = VALUE;\n')
    monkeypatch.setenv("NVCC_APPEND_FLAGS", f"-include {tmp_path}/outer.h")
    real = subprocess.check_output(ROOT / "tools/find-nvcc", text=True).strip()
    compiles(source, real)
    before = files_in("out")
    inner.touch()
    assert not compiles(source, real)
    inner.write_text("#define VALUE 2\n")
    compiles(source, real)
    assert files_in("out") != before


def test_a_header_that_changes_under_the_compiler_is_not_trusted(model, nvcc, tmp_path):
    nvcc.then(f'sleep 0.05; echo new > {tmp_path}/h; echo "$output: {tmp_path}/h" > "$rule"')
    assert compiles(model, nvcc)
    assert ": 0 entries" in ingot("cache").stdout


def test_sixteen_processes_share_a_cold_cache_and_some_an_output_folder(model, nvcc):
    nvcc.then("sleep 0.1")
    processes = [subprocess.Popen([TOOL, *command(model, nvcc, f"out{i % 8}")]) for i in range(16)]
    assert [process.wait() for process in processes] == [0] * 16
    assert not compiles(model, nvcc)
    assert all(files_in(f"out{i}") == files_in("out") for i in range(8))
    assert len(os.listdir("cache")) == len(list(Path("out").glob("kernels/*.cubin")))


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_compiled_again(model, nvcc, damage):
    compiles(model, nvcc, output="expected")
    entry = min(Path("cache").iterdir())
    entry.write_bytes(damage(entry.read_bytes()))
    assert "compiled 1 file" in ingot(*command(model, nvcc)).stdout
    assert files_in("out") == files_in("expected")
    assert not compiles(model, nvcc)


def with_small_disk(folder, options, script):
    """Runs a shell script that sees a private file system at `folder`."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("needs user namespaces, to mount a small file system")
    Path(folder).mkdir(exist_ok=True)
    return ["unshare", "-rm", "sh", "-c", f"mount -t tmpfs -o {options} none {folder} && {script}", "sh"]


@pytest.mark.parametrize("options", ["size=4k", "ro"])
def test_a_full_or_read_only_cache_only_costs_time(model, nvcc, options):
    nvcc.then('head -c 10000 /dev/zero >> "$output"')
    shell = with_small_disk("cache", options, '"$@" && test -z "$(ls -A cache)"')
    subprocess.run([*shell, TOOL, *command(model, nvcc)], check=True)
    compiles(model, nvcc, output="expected")
    assert files_in("out") == files_in("expected")


def test_a_full_disk_leaves_the_previous_bundle(model, nvcc):
    compiles(model, nvcc, output="expected")
    size = sum(len(data) + 4096 for data in files_in("expected").values())
    shell = with_small_disk("out", f"size={size}", 'cp -r expected/. out && ! "$@" && diff -r expected out')
    done = subprocess.run([*shell, TOOL, *command(model, nvcc, target="cuda:sm_86")], capture_output=True, text=True)
    assert done.returncode == 0 and "No space left on device" in done.stderr


def test_the_cache_keeps_within_its_bound_by_dropping_what_was_used_longest_ago(model, nvcc, monkeypatch):
    compiles(model, nvcc, target="cuda:sm_89")
    size = sum(map(len, files_in("cache").values()))
    monkeypatch.setenv("INGOT_CACHE_LIMIT", str(2 * size + 100))
    for target, expected in [("86", True), ("89", False), ("90", True), ("89", False), ("86", True)]:
        time.sleep(0.02)
        assert compiles(model, nvcc, target=f"cuda:sm_{target}") == expected
        assert sum(map(len, files_in("cache").values())) <= 2 * size + 100


def test_the_cache_command_shows_and_prunes_only_its_own_files(model, nvcc, tmp_path):
    compiles(model, nvcc)
    count = len(os.listdir("cache"))
    Path("cache/notes.txt").write_text("mine")
    Path("cache/.ingot-killed").mkdir()
    os.utime("cache/.ingot-killed", (0, 0))
    assert re.fullmatch(rf"{tmp_path}/cache: {count} entries, .*B of at most 2.0 GB\n", ingot("cache").stdout)
    assert f"{count} entries" in ingot("cache", "--prune", "1 MB").stdout
    assert ": 0 entries, 0 B" in ingot("cache", "--prune", "0").stdout
    assert os.listdir("cache") == ["notes.txt"]
    assert "--prune is 'lots', expected a size such as" in ingot("cache", "--prune", "lots", status=1).stderr
