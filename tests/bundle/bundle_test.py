"""A bundle stands alone: it can be copied, built by other means, and linked with others."""

import os
import re
import shutil
import subprocess

import pytest
import torch
from harness import ROOT, Bundle, ingot
from stand_in import StandIn

WARNINGS = ["-Wall", "-Wextra", "-Werror"]
MARK = b"a replaced kernel"


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def two_layers(activation):
    return torch.nn.Sequential(torch.nn.Linear(4, 4), activation, torch.nn.LayerNorm(4))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    return Bundle(folder, two_layers(torch.nn.ReLU()), [torch.ones(1, 4)], target="cuda:sm_90a", name="third")


def copy_sources(original, place):
    return shutil.copytree(original.path, place, ignore=shutil.ignore_patterns("*.so"))


def replace_a_cubin(bundle):
    cubin = min(bundle.glob("kernels/*.cubin"))
    cubin.write_bytes(cubin.read_bytes() + MARK)
    return cubin.read_bytes()


def check_library(bundle, library):
    """It needs only glibc, exports only its API, and launches its kernels."""
    needed = set(re.findall(r"^\s*(?:\S*/)?([\w+-]+)\.so", run(bundle, "ldd", library), re.MULTILINE))
    assert "libc" in needed and needed <= {"libc", "libm", "libdl", "libpthread", "linux-vdso", "ld-linux-x86-64"}
    assert run(bundle, "nm", "-D", "--defined-only", library).split()[2::3] == ["ingot_api", "third_api"]
    if library != bundle / "libthird.so":
        shutil.copy(library, bundle / "libthird.so")
    driver = StandIn(bundle.parent)
    ingot("bench", bundle, "--runs", 2, env=driver.environment)
    assert driver.calls()["cuGraphLaunch"] == 4


def test_the_library_that_ingot_builds(original):
    check_library(original.path, original.path / "libthird.so")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_copy_builds_with_the_command_in_its_source(original, tmp_path, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    bundle = copy_sources(original, tmp_path / "a cöpy")
    cubin = replace_a_cubin(bundle)
    flags = " ".join(re.findall(r"^//   (?:g\+\+ )?(-.*)", (bundle / "third.cpp").read_text(), re.MULTILINE)).split()
    run(bundle, compiler, *flags, "-O0", *WARNINGS)
    assert cubin in (bundle / "libthird.so").read_bytes()
    check_library(bundle, bundle / "libthird.so")


def test_a_copy_builds_with_cmake_and_again_after_a_cubin_is_replaced(original, tmp_path):
    bundle = copy_sources(original, tmp_path / "a cöpy")
    run(tmp_path, "cmake", "-S", bundle, "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    assert run(tmp_path, "cmake", "--build", "build").count("Building CXX object") == 1
    assert (tmp_path / "build/libthird.a").exists()
    cubin = replace_a_cubin(bundle)
    run(tmp_path, "cmake", "--build", "build", "--target", "third_shared")
    assert cubin in (tmp_path / "build/libthird.so").read_bytes()
    check_library(bundle, tmp_path / "build/libthird.so")


def test_a_copy_builds_with_bazel_and_again_after_a_cubin_is_replaced(original, tmp_path):
    bundle = shutil.copytree(original.path, tmp_path / "models/third")
    stubs = shutil.copytree(ROOT / "third_party/bazel_stubs", tmp_path / "stubs")
    rules = [f'local_repository(name = "{name}", path = "stubs/{name}")\n' for name in os.listdir(stubs)]
    (tmp_path / "WORKSPACE").write_text("".join(rules))
    (tmp_path / ".bazelrc").write_text("common --noenable_bzlmod\nbuild --incompatible_strict_action_env\n")
    build = [ROOT / "tools/bazel", "build", "//models/third:shared/libthird.so"]
    library = tmp_path / "bazel-bin/models/third/shared/libthird.so"
    try:
        run(tmp_path, *build)
        assert MARK not in library.read_bytes()
        cubin = replace_a_cubin(bundle)
        run(tmp_path, *build)
        assert cubin in library.read_bytes()
        check_library(bundle, library)
    finally:
        run(tmp_path, ROOT / "tools/bazel", "clean", "--expunge")


def test_models_link_into_one_c99_program(original, tmp_path):
    x = torch.tensor([[1.0, 2, 3, 4]])
    models = {"first": two_layers(torch.nn.Tanh()), "second": two_layers(torch.nn.Sigmoid())}
    for name, model in models.items():
        Bundle(tmp_path, model, [x], "--no-build", name=name)
    copy_sources(original, tmp_path / "third")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(program C CXX)
        add_executable(program "{ROOT}/tests/bundle/two_models.c")
        target_compile_options(program PRIVATE -std=c99 -pedantic-errors {" ".join(WARNINGS)})
        foreach(name first second third)
          add_subdirectory(${{name}})
        endforeach()
        target_link_libraries(program PRIVATE first::static second::shared third::static)""")
    run(tmp_path, "cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    run(tmp_path, "cmake", "--build", "build", "--target", "program")
    printed = {name: values for name, *values in map(str.split, run(tmp_path, "build/program").splitlines())}
    assert list(printed) == ["first", "second", "third"]
    for name, model in models.items():
        assert list(map(float, printed[name])) == pytest.approx(model(x)[0].tolist(), abs=1e-4)


def test_the_same_input_gives_the_same_bytes_from_a_cold_cache(original, tmp_path):
    shutil.copy(original.model_file, tmp_path)
    cold = os.environ | {"INGOT_CACHE_DIR": tmp_path / "cache"}
    ingot("compile", "third.pt2", "-o", "elsewhere", "--target", "cuda:sm_90a", cwd=tmp_path, env=cold)
    run(tmp_path, "diff", "-r", "elsewhere", original.path)


def test_the_notice_has_the_licence_of_each_project_in_the_bundle(tmp_path):
    for model, projects in [("kernels/cutlass/plan.toml", {"cutlass", "dlpack"}), ("demo/demo.pt2", {"dlpack"})]:
        ingot("compile", ROOT / "examples" / model, "-o", tmp_path, "--target", "cuda:sm_90a", "--no-build")
        notice = (tmp_path / "NOTICE").read_text()
        sections = (ROOT / "third_party/notices").glob("*.txt")
        assert {file.stem for file in sections if file.read_text() in notice} == {"preface", *projects}


def test_the_generated_source_is_wrapped_and_names_its_values(tmp_path):
    ingot("compile", ROOT / "examples/demo/demo.pt2", "-o", tmp_path, "--target", "cuda:sm_90a", "--no-build")
    source = (tmp_path / "demo.cpp").read_text()
    assert max(map(len, source.splitlines())) <= 120
    assert "/*overlaps=*/true" in source and not re.search(r"(true|false), (true|false)|\{2, 16, 1\}", source)
