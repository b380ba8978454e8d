"""The PEP 517 backend that pip calls. Bazel does the building, so only the wheel's container is written here."""

import base64
import hashlib
import io
import platform
import subprocess
import tarfile
import zipfile
from pathlib import Path
from typing import Any

import layout

# The pinned toolchain links against glibc 2.28, and the extension uses Python's stable ABI.
TAG = f"cp311-abi3-manylinux_2_28_{platform.machine()}"


def _stem() -> str:
    project = layout.project()
    return f"{project['name']}-{project['version']}"


def _metadata() -> str:
    project = layout.project()
    extras = "".join(
        f"Provides-Extra: {extra}\n" + "".join(f'Requires-Dist: {one}; extra == "{extra}"\n' for one in requirements)
        for extra, requirements in project["optional-dependencies"].items()
    )
    return (
        f"Metadata-Version: 2.2\nName: {project['name']}\nVersion: {project['version']}\n"
        f"Summary: {project['description']}\nRequires-Python: {project['requires-python']}\n{extras}"
    )


def _information() -> dict[str, str]:
    scripts = "".join(f"{name} = {function}\n" for name, function in layout.project()["scripts"].items())
    return {
        "METADATA": _metadata(),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: ingot\nRoot-Is-Purelib: false\nTag: {TAG}\n",
        "entry_points.txt": f"[console_scripts]\n{scripts}",
    }


def _add(wheel: zipfile.ZipFile, path: str, data: bytes, mode: int = 0o644) -> str:
    """Returns the file's line in RECORD."""
    entry = zipfile.ZipInfo(path)
    entry.external_attr = (0o100000 | mode) << 16
    wheel.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{path},sha256={digest},{len(data)}\n"


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Any = None) -> str:
    folder = Path(metadata_directory) / f"{_stem()}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in _information().items():
        (folder / name).write_text(text)
    return folder.name


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    name, information = f"{_stem()}-{TAG}.whl", f"{_stem()}.dist-info"
    with layout.workspace():
        files = sorted((layout.wheel_files() | {f"{information}/NOTICE": layout.notice()}).items())
        with zipfile.ZipFile(Path(wheel_directory) / name, "w") as wheel:
            record = [_add(wheel, path, file.read_bytes(), layout.mode_of(file)) for path, file in files]
            record += [_add(wheel, f"{information}/{path}", text.encode()) for path, text in _information().items()]
            _add(wheel, f"{information}/RECORD", "".join([*record, f"{information}/RECORD,,\n"]).encode())
    return name


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    name = f"{_stem()}.tar.gz"
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=layout.ROOT, text=True).split("\0")[:-1]
    with tarfile.open(Path(sdist_directory) / name, "w:gz") as archive:
        for path in tracked:
            archive.add(layout.ROOT / path, f"{_stem()}/{path}", recursive=False)
        metadata = _metadata().encode()
        entry = tarfile.TarInfo(f"{_stem()}/PKG-INFO")
        entry.size = len(metadata)
        archive.addfile(entry, io.BytesIO(metadata))
    return name
