"""Stand-ins for the CUDA and HIP drivers, which tests/support/stand_in_driver/stand_in.h describes, and for nvcc."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from harness import ROOT


@functools.cache
def driver_folder():
    subprocess.run([ROOT / "tools/bazel", "build", "//tests/support/stand_in_driver:all"], cwd=ROOT, check=True)
    return ROOT / ".build/bazel-bin/tests/support/stand_in_driver"


class StandIn:
    def __init__(self, folder, gpus="90", **variables):
        self.report = folder / "driver-report"
        self.environment = os.environ | variables
        self.environment |= {"LD_LIBRARY_PATH": driver_folder(), "STAND_IN_GPUS": gpus, "STAND_IN_REPORT": self.report}

    def calls(self):
        """How often the last program made each call. It must have broken no rule and leaked nothing."""
        lines = self.report.read_text().splitlines()
        assert [line for line in lines if line.startswith(("violation ", "leak "))] == []
        return {name: int(count) for name, count in map(str.split, lines)}


class ScriptedCompiler(os.PathLike):
    """An nvcc that answers at once, with its arguments and source as the binary."""

    def __init__(self, home):
        self.path = home / "bin/nvcc"
        self.path.parent.mkdir(parents=True)
        shutil.copy(ROOT / "tests/support/scripted_nvcc.sh", self.path)
        (self.path.parent / "version").write_text("Scripted, release 1")
        self.then("")

    def then(self, script):
        """What it does after writing $output; $rule is the file for the list of headers."""
        (self.path.parent / "then").write_text(script)

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__


def files_in(folder):
    return {file.relative_to(folder): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}
