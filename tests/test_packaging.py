"""Installs outside the checkout. Dependencies come from this environment, so no index is needed."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support import ROOT

BUILT = ["agentcore_kernel/labextension", "agentcore_kernel/jupyter/static"]
RUN_A_CELL = """
import agentcore_kernel, sys
from jupyter_client import KernelManager
assert agentcore_kernel.__file__.startswith(sys.prefix)
manager = KernelManager(kernel_name="agentcore-bash", transport="ipc")
manager.start_kernel()
try:
    client = manager.client()
    client.wait_for_ready(60)
    client.execute_interactive("%agentcore connect local\\necho $((6 * 7))", timeout=60)
finally:
    manager.shutdown_kernel()
"""


def call(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def commit_copy(folder, *extra):
    """A repository of the working tree."""
    ignored = ["node_modules", "__pycache__", "lib", *(() if extra else ("static",))]
    for name in ("agentcore_kernel", "labextension"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns(*ignored))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (
        ["init"],
        ["add", "."],
        ["add", "--force", "LICENSE", *extra],
        ["commit", "-m", "Copy"],
    ):
        call(*git, *arguments, check=True)
    return f"git+{folder.as_uri()}"


def install(source, folder):
    """With no Node on PATH."""
    venv.create(folder, symlinks=True)
    (folder / "bin/git").symlink_to(shutil.which("git"))
    packages = sysconfig.get_path("purelib", vars={"base": folder})
    Path(packages, "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    env = os.environ | {"PATH": str(folder / "bin")}
    return call(folder / "bin/python", "-m", "pip", "install", *options, source, env=env)


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_copy_runs_a_cell(tmp_path, kind):
    # The JavaScript comes along ready built, since building it needs the npm registry.
    source = commit_copy(tmp_path / "source", *BUILT)
    if kind == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "source", check=True)
        (source,) = Path("dist").glob("*.whl")
    installed = install(source, folder := tmp_path / "env")
    assert installed.returncode == 0, installed.stderr
    assert list(folder.glob("share/jupyter/labextensions/agentcore-kernel/static/remoteEntry*.js"))
    assert (folder / "etc/jupyter/jupyter_server_config.d/agentcore-kernel.json").exists()
    ran = call(folder / "bin/python", "-c", RUN_A_CELL)
    assert ran.stdout.endswith("42\n"), ran.stderr


def test_a_source_install_without_node_says_what_it_needs(tmp_path):
    installed = install(commit_copy(tmp_path / "source"), tmp_path / "env")
    assert installed.returncode != 0
    assert "needs Node.js 20" in installed.stderr
