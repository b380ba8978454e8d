"""The checkout's `ingot` script, with a Bazel that only prints what the real one does."""

import shutil

from harness import ROOT, output_of

BAZEL = """
echo "$@" >>builds
echo "Loading: 0 packages loaded" >&2
echo "[57 / 1,393] Compiling codegen/graph/build.cc; 2s linux-sandbox" >&2
install -D /bin/echo .build/bazel-bin/codegen/cli/ingot
"""


def test_a_first_demo_says_how_far_it_is_in_a_log_and_builds_the_tool_alone(tmp_path):
    shutil.copy(ROOT / "ingot", tmp_path)
    (tmp_path / "tools").mkdir()
    for name, body in {"bazel": BAZEL, "find-nvcc": "echo /bin/nvcc", "environment": "echo /"}.items():
        (tmp_path / "tools" / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "tools" / name).chmod(0o755)
    announcement, *rest = output_of("sh", "-c", "./ingot demo 2>&1", cwd=tmp_path).splitlines()
    assert announcement.startswith("ingot: building the tool")
    assert rest == ["ingot: building, step 57 of 1,393", "demo"]
    assert [word for word in (tmp_path / "builds").read_text().split() if word.startswith("//")] == ["//:tool"]
