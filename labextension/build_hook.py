"""Builds the JavaScript for a wheel, unless it has been built from these very sources."""

import hashlib
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NEEDS_NODE = (
    "Building agentcore-kernel from source needs Node.js 20 or later, with npm, on PATH. "
    "Install it from https://nodejs.org, or install a built wheel, which needs no Node."
)


class JavaScriptHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        project, package = Path(self.root, "labextension"), Path(self.root, "agentcore_kernel")
        sources = [*project.glob("*.json"), *project.glob("src/**/*.ts"), *project.glob("style/*")]
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()
        stamp = package / "jupyter/static/sources.sha256"
        if stamp.exists() and stamp.read_text() == digest and (package / "labextension").exists():
            return
        npm = shutil.which("npm")
        if not npm:
            raise SystemExit(NEEDS_NODE)
        subprocess.run([npm, "ci", "--no-audit", "--no-fund"], cwd=project, check=True)
        subprocess.run([npm, "run", "build"], cwd=project, check=True)
        stamp.write_text(digest)
