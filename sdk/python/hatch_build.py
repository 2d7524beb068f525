"""Builds the brink binary into the wheel, for the platform that GOOS and GOARCH name or else for this one."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The binary is static, so one build serves glibc and musl.
PLATFORMS = {
    "linux/amd64": "manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
}
GO_SOURCE = ("go.mod", "go.sum", "cmd", "internal", "pkg", "services")


class Binary(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._out = tempfile.TemporaryDirectory()
        packed = Path(self.root, "go")  # where a source archive holds the Go code
        source = packed if packed.is_dir() else Path(self.root, "..", "..").resolve()
        if self.target_name == "sdist":
            build_data["force_include"] |= {str(source / name): f"go/{name}" for name in GO_SOURCE}
            return
        platform = PLATFORMS.get(self._target(source))
        if platform is None:  # recorders, the client and forecasts' files work without it
            self.app.display_warning("brink.fit and brink.serve need the binary, which Go builds for Linux and macOS")
            return
        binary, environment = str(Path(self._out.name, "brink")), os.environ | {"CGO_ENABLED": "0"}
        build = ["go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./cmd/brink"]
        subprocess.run(build, cwd=source, env=environment, check=True)
        build_data["shared_scripts"][binary] = "brink"
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._out.cleanup()

    @staticmethod
    def _target(source: Path) -> str:
        if not (shutil.which("go") and (source / "go.mod").is_file()):
            return ""
        return "/".join(subprocess.check_output(["go", "env", "GOOS", "GOARCH"], cwd=source, text=True).split())
