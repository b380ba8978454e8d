"""Builds the programs, and says where each file goes in a package."""

import contextlib
import subprocess
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BAZEL = ROOT / "tools/bazel"
BUILT = ROOT / ".build/bazel-bin"

# Files by their path in the package.
Files = dict[str, Path]

PROGRAMS = {"bin/ingot": "codegen/cli:ingot", "bin/ingot-clang": "codegen/user_kernels/clang:ingot-clang"}
PYTHON_EXTENSION = {"ingot/_native.abi3.so": "runtime/python:_native.abi3.so"}
# Kernels that users bring may include CUTLASS, and the helper parses them with Clang's own headers.
TOOLCHAIN_FOLDERS = ["include/cute", "include/cutlass", "include/dlpack", "lib/clang/22/include"]


def project() -> dict[str, Any]:
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@contextlib.contextmanager
def workspace() -> Iterator[None]:
    """Leaves nothing behind in a fresh clone, such as pip's, whose Bazel server would otherwise run on for hours."""
    is_fresh = not BUILT.parent.exists()
    try:
        yield
    finally:
        if is_fresh:
            subprocess.run([BAZEL, "clean", "--expunge"], cwd=ROOT, check=False)


def build(targets: dict[str, str]) -> Files:
    subprocess.run(
        [BAZEL, "build", "--show_result=0", *(f"//{label}" for label in targets.values())], cwd=ROOT, check=True
    )
    return {path: BUILT / label.replace(":", "/") for path, label in targets.items()}


def files_under(folder: Path, prefix: str = "") -> Files:
    found = (file for file in folder.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return {prefix + str(file.relative_to(folder)): file for file in found}


def mode_of(file: Path) -> int:
    return 0o755 if file.stat().st_mode & 0o100 else 0o644


def notice() -> Path:
    """The licences of the others' code that the programs and headers hold."""
    sections = sorted((ROOT / "third_party/notices").glob("*.txt"), key=lambda file: (file.stem != "preface", file))
    joined = BUILT.parent / "NOTICE"
    joined.write_bytes(b"".join(file.read_bytes() for file in sections))
    return joined


def tool_files() -> Files:
    """The tool finds the rest relative to itself, so the whole can be moved."""
    files = build(PROGRAMS)
    toolchain = Path(subprocess.check_output([ROOT / "tools/environment", "build"], text=True).strip())
    for folder in TOOLCHAIN_FOLDERS:
        files |= files_under(toolchain / folder, f"{folder}/")
    return files | {f"include/{name}": ROOT / "runtime/shipped" / name for name in ("ingot.h", "ingot_loader.h")}


def archive_files() -> Files:
    bazel = ROOT / "packaging/bazel"
    return (
        tool_files()
        | {"NOTICE": notice()}
        | {name.removesuffix(".in"): file for name, file in files_under(bazel).items()}
    )


def wheel_files() -> Files:
    tool = {f"ingot/tool/{path}": file for path, file in tool_files().items()}
    return tool | files_under(ROOT / "runtime/python/ingot", "ingot/") | build(PYTHON_EXTENSION)
