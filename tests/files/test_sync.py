"""sync, and its reading of .gitignore files."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentcore_kernel import TransferError
from agentcore_kernel.files.entries import Kind
from agentcore_kernel.files.ignoring import IgnoreRules
from agentcore_kernel.files.local_tree import walk
from support.trees import NAMES, contents, facts, make


def test_only_what_changed_is_sent(image, service, shell):
    make("app", {f"in/{name}": "one" for name in NAMES})
    assert len(shell.sync("app", "~/deep/app").sent) == len(NAMES)
    assert str(shell.sync("app", "~/deep/app")) == f"0 sent, 0 deleted, {len(NAMES)} unchanged."
    there = service.home / "deep/app"
    for path in (Path("app/in/plain"), there / "in/new\nline"):
        before = path.stat()
        path.write_text("two")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert shell.sync("app", "~/deep/app").sent == ("in/new\nline", "in/plain")
    assert contents(there) == contents("app")


def test_a_quick_edit_is_not_hidden_by_a_cache_that_goes_by_size_and_second(service, shell):
    os.mkdir("app")
    for version in range(5):
        Path("app/version.py").write_text(f"print({version})")
        shell.sync("app", "~/app")
        ran = shell.exec(f"{sys.executable} -S -c 'import version'", cwd="~/app", check=True)
        assert ran.stdout == f"{version}\n"
    assert (service.home / "app/__pycache__").exists()


def test_it_deletes_only_when_asked_and_never_what_is_ignored(service, shell):
    make("app", {".gitignore": "\ufeff*.log\r\nbuild/\r\n", "a": "", "a.log": "", ".git/HEAD": ""})
    shell.run(
        "cd; mkdir -p app/{old/in,build,logs,.git}; cd app; : >old/in/x >build/x >logs/x.log >logs/x >gone"
    )
    synced, there = shell.sync("app", "."), service.home / "app"
    assert (synced.sent, synced.deleted) == ((".gitignore", "a"), ())
    assert shell.sync("app", ".", delete=True).deleted == ("gone", "logs/x", "old", "old/in", "old/in/x")
    assert contents(there).keys() == {".git", ".gitignore", "a", "build", "build/x", "logs", "logs/x.log"}
    shell.sync("app", ".", delete=True, ignore=False)
    assert contents(there) == contents("app")
    with pytest.raises(TransferError, match="no file or folder"):
        shell.sync("typo", ".", delete=True)


def test_kinds_and_modes_follow_and_no_link_is_written_through(service, shell):
    make("app", {"was-link/a": "1", "was-file/a": "2", "was-folder": "3", "tool": "4"})
    Path("app/link").symlink_to("tool")
    Path("app/tool").chmod(0o755)
    shell.run(
        "cd; umask 022; mkdir -p app/was-folder/x outside; cd app; printf 1 >../outside/a; : >../outside/b; "
        "ln -s ../outside was-link; : >was-file; printf 4 >tool; ln -s elsewhere link"
    )
    with pytest.raises(TransferError, match="'was-folder' is a folder on the VM"):
        shell.sync("app", ".")
    shell.sync("app", ".", delete=True)
    assert {path: fact for path, fact in facts(service.home / "app").items() if path[0] != "."} == facts(
        "app"
    )
    assert contents(service.home / "outside") == {"a": b"1", "b": b""}


def test_the_same_files_are_ignored_as_by_git(tmp_path, pytestconfig):
    names = ["a", "b", "a.log", "#c", "!d", "e f", "[a]"]
    steps = [
        "a",
        "b",
        "*",
        "**",
        "*.log",
        "?",
        "[ab]",
        "[!a]",
        "a*",
        r"\#c",
        r"\!d",
        "e f",
        "#c",
        r"\[a]",
        "**a",
    ]
    subprocess.run(["git", "init", "-q", "--template=", "repo"], check=True)
    for seed in range(2 * pytestconfig.getoption("--cells")):
        chance, top = random.Random(seed), tmp_path / "repo/top"
        shutil.rmtree(top, ignore_errors=True)
        paths = ["/".join(chance.choices(names, k=chance.randint(1, 4))) for _ in range(30)]
        make(top, {path: "" for path in paths if not any(other.startswith(f"{path}/") for other in paths)})
        for folder in [
            top,
            *(each for each in sorted(top.iterdir()) if each.is_dir() and chance.random() < 0.4),
        ]:
            rules = [
                chance.choice(["", "", "!", "/", "!/"])
                + "/".join(chance.choices(steps, k=chance.choice([1, 1, 2, 3])))
                + chance.choice(["", "", "/", " ", "\r"])
                for _ in range(4)
            ]
            (folder / ".gitignore").write_text("\n".join(rules) + "\n")
        command = ["git", "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
        theirs = subprocess.run(command, cwd=top, capture_output=True, text=True, check=True).stdout
        ours = {entry.path for entry in walk(top, IgnoreRules(top).ignores) if entry.kind is Kind.FILE}
        assert ours == set(theirs.split("\0")[:-1]), [each.read_bytes() for each in top.rglob(".gitignore")]
