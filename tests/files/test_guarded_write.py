"""A write that replaces only the version that its writer has seen, as an editor's save does."""

import hashlib
import os
from functools import partial
from io import BytesIO
from pathlib import Path

import pytest

from agentcore_kernel import Shell
from agentcore_kernel.base import loop
from agentcore_kernel.files import operations
from agentcore_kernel.files.conversation import ChangedError
from agentcore_kernel.files.sending import Manner
from support import eventually

OLD = hashlib.sha256(b"old").hexdigest()


def do(shell, operation, path, **keywords):
    return loop.submit(shell._client.do_chores(partial(operation, path=str(path), **keywords))).result()


def save(shell, path, data=b"new"):
    do(shell, operations.write, path, file=BytesIO(data), manner=Manner.COPY, instead_of=OLD)


@pytest.mark.parametrize("name", ["file", "link", "twin"])
def test_only_the_expected_version_is_replaced(service, image, shell, name):
    shell.run("mkdir ~/app; printf old >~/app/file")
    folder = service.home / "app"
    (file := folder / "file").chmod(0o750)
    if name != "file":
        (os.symlink if name == "link" else os.link)(file, folder / name)
    assert do(shell, operations.digest, folder / name)[1] == OLD
    locks = set(Path("/tmp").glob(".agentcore-*-lock"))
    save(shell, folder / name)
    with pytest.raises(ChangedError):
        save(shell, folder / name, b"stale")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o750)
    assert ({each.name for each in folder.iterdir()}, (folder / name).is_symlink()) == (
        {"file", name},
        name == "link",
    )
    ours = set(Path("/tmp").glob(".agentcore-*-lock")) - locks
    eventually(lambda: not any(map(Path.exists, ours)))

    folder.rename(service.home / "moved")
    with pytest.raises(ChangedError):
        save(shell, folder / name)
    assert not folder.exists()


@pytest.mark.parametrize("how", ['echo agent >"$f"', 'echo agent >>"$f"'])
@pytest.mark.parametrize("tool", ["chmod", "mv"])
def test_a_write_after_the_check_is_not_lost(service, shell, tool, how):
    """The agent writes when the VM starts one of the tools that come after the check."""
    shell.run("true")
    (file := service.home / "file").write_bytes(b"old")
    (tools := service.home / "tools").mkdir()
    (tools / tool).write_text(f'#!/bin/sh\nf={file}; {how}\nexec /bin/{tool} "$@"\n')
    (tools / tool).chmod(0o755)
    with open(service.home / ".bash_profile", "a") as profile:
        profile.write(f"\nPATH={tools}:$PATH\n")
    with Shell(session_id=shell.session_id) as editor, pytest.raises(ChangedError):
        save(editor, file)
    assert file.read_bytes().endswith(b"agent\n")
