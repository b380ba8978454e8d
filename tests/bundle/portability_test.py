"""A library brings its own C++ runtime, and can be built for an older glibc."""

import os
import shutil

import pytest
import torch
from harness import ROOT, Bundle, ingot, output_of, pinned

X = torch.tensor([[1.0, 2, 3, 4]])


def pinned_compiler():
    return pinned("build") / "bin/g++"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Bundles from the usual compiler and for glibc 2.28, each with its outputs, and a program to open them."""
    folder = tmp_path_factory.mktemp("portable")
    bundles = {}
    for name in ("native", "old"):
        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Softmax(-1), torch.nn.Linear(4, 4))
        with pytest.MonkeyPatch.context() as patch:
            if name == "old":
                patch.setenv("CXX", str(pinned_compiler()))
            bundles[Bundle(folder / name, model, [X]).path] = model(X)[0].tolist()
    source = ROOT / "tests/bundle/side_by_side.cpp"
    output_of(pinned_compiler(), f"-I{folder}/old/model/include", source, "-o", folder / "program", "-ldl", "-pthread")
    return bundles, folder / "program"


def glibc_that_runs(command, bundles):
    *rows, last = map(str.split, output_of(*command, *bundles).splitlines())
    for row, expected in zip(rows, bundles.values(), strict=True):
        assert list(map(float, row)) == pytest.approx(expected, abs=1e-5)
    version, leaked_bytes, still_loaded = last
    assert int(leaked_bytes) < 1000 and still_loaded == "0"
    return version


def test_libraries_of_two_compilers_run_and_unload_beside_a_programs_own_libstdcxx(built):
    bundles, program = built
    assert "libstdc++.so" in output_of("ldd", program)
    glibc_that_runs([program], bundles)


def test_a_library_runs_on_glibc_2_28(built):
    bundles, program = built
    glibc = pinned("build") / "x86_64-conda-linux-gnu/sysroot/lib64"
    loader = [glibc / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", glibc]
    old = list(bundles)[1]
    found = output_of(*loader, "--list", old / "libmodel.so").splitlines()
    assert all(str(glibc) in line for line in found if "vdso" not in line), found
    assert glibc_that_runs([*loader, program], {old: bundles[old]}) == "2.28"


def test_a_compiler_without_the_archive_still_builds_and_says_so(built, tmp_path):
    compiler = tmp_path / "g++"
    real = shutil.which("g++") or pinned_compiler()
    compiler.write_text(
        f'#!/bin/sh\ncase $1 in -print-file-name=*) echo "${{1#*=}}";; *) exec {real} "$@" -O0;; esac\n'
    )
    compiler.chmod(0o755)
    model = built[1].parent / "old/model.pt2"
    done = ingot("compile", model, "-o", tmp_path, "--target", "host", env=os.environ | {"CXX": compiler})
    assert "install libstdc++-static" in done.stderr and "libstdc++.so" in output_of("ldd", tmp_path / "libmodel.so")
