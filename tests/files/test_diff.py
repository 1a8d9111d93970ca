"""diff, against `git apply`."""

import os
import pty
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from agentcore_kernel import TransferError
from agentcore_kernel.base.private_files import state_path
from agentcore_kernel.files.sync import patching
from agentcore_kernel.files.sync.patch import Blob, spell_change
from support import cli
from support.trees import NAMES, facts, git, make, texts

LINES = [b"a\n", b"b\n", b"c\r\n", b"\n", b"-- x\n", b"\x0c\x1c\n", "é\u2028\n".encode(), b"@@ -1 +1 @@\n"]


def change(chance, root, count):
    for _ in range(count):
        path = root.joinpath(*chance.sample(NAMES[:3], chance.randint(0, 1)), chance.choice(NAMES))
        lines = path.read_bytes().splitlines(True) if path.is_file() else chance.choices(LINES, k=30)
        shutil.rmtree(path, ignore_errors=True)
        for old in (path.parent, path):
            if old.is_symlink() or old.is_file():
                old.unlink()
        path.parent.mkdir(exist_ok=True)
        del lines[(start := chance.randint(0, 30)) : start + 2]
        lines.insert(chance.randint(0, 30), chance.choice([*LINES, *LINES, b"\0\1", b"\xff\n", b"no end"]))
        if (kind := chance.random()) < 0.1:
            path.symlink_to(chance.choice(["nowhere", "else where"]))
        elif kind < 0.85:
            path.write_bytes(b"".join(lines[: chance.choice([0, 20, 99, 99, 99])]))
            path.chmod(chance.choice([0o644, 0o644, 0o755]))


def files_in(root):
    return {path: fact for path, fact in facts(root).items() if fact[1] is not False}


def test_git_applies_the_patch_and_the_result_is_the_vms(service, shell, pytestconfig):
    chance, umask = random.Random(1), os.umask(0o022)
    shell.run("umask 022")
    for number in range(pytestconfig.getoption("--cells")):
        here, there = Path(f"app{number}"), service.home / f"app{number}"
        make(here, {"anchor": ""})
        change(chance, here, 12)
        shell.sync(here, str(there))
        change(chance, there, 8)
        git(here, "apply", input=shell.diff(here, str(there)).encode())
        assert files_in(here) == files_in(there), number
        assert shell.diff(here, str(there)) == ""
    os.umask(umask)


@pytest.mark.images("bare")
def test_it_has_only_the_vms_changes_and_needs_no_tools(image, shell, pair, caplog):
    here, there = pair
    make(here, {"a": "ours", "new": "ours"})
    make(there, {"b": "theirs\n"})
    assert shell.diff("app", "~/app") == (
        "diff --git a/b b/b\n--- a/b\n+++ b/b\n@@ -1 +1 @@\n-b0\n\\ No newline at end of file\n+theirs\n"
    )
    make(there, {"a": "theirs"})
    assert "-ours" in shell.diff("app", "~/app")
    assert "Only comments in the patch, since both sides have changed them: 'a'" in caplog.text


def test_it_applies_from_anywhere_in_a_repository(shell, pair):
    git(".", "init", "-q")
    for folder in (".", "app"):
        make(pair[1], {"a": folder})
        git(folder, "apply", input=cli("diff", "--session-id", shell.session_id, "app", "~/app").encode())
        assert Path("app/a").read_text() == folder


def test_a_terminal_gets_colours_and_nothing_else_to_act_on(shell, pair):
    make(pair[1], {"a": "\x1b]52;c;eA==\a\x9b2J\rhidden\n", "\x1b]52;c;eA==\a": "", "b": "\0" * 99})
    screen, terminal = pty.openpty()
    command = ["agentcore-kernel", "diff", "--session-id", shell.session_id, "app", "~/app"]
    subprocess.run(command, stdout=terminal, check=True)
    shown = os.read(screen, 9999).decode().replace("\r\n", "")
    assert "\x1b[32m+\\x1b]52;c;eA==\\x07\\x9b2J\\rhidden\x1b[0m" in shown
    assert "The file is binary." in shown
    assert re.sub(r"\x1b\[\d+m", "", shown).isprintable()


def test_too_much_is_refused_by_name(shell, pair, monkeypatch):
    monkeypatch.setattr(patching, "MOST_BYTES", 1000)
    make(pair[1], {"large": "x" * 2000})
    with pytest.raises(TransferError, match=r"too much for a patch.*'large'"):
        shell.diff("app", "~/app")


@pytest.mark.parametrize("own", ["own", ".git/ignored"])
def test_what_git_could_not_apply_is_left_out_and_an_applied_patch_is_agreed(shell, pair, caplog, own):
    here, there = pair
    make(here, {f"in/deep/{own}": ""})
    shutil.rmtree(there / "in/deep")
    make(there, {"in/deep": "a file now", "b": "theirs"})
    git(here, "apply", input=shell.diff("app", "~/app").encode())
    assert re.search("Only comments in the patch.*'in/deep'", caplog.text)
    shutil.rmtree(here / "in/deep")
    make(here, {"in/deep": "a file now"})
    assert shell.diff("app", "~/app") == ""
    make(here, {"b": "ours"})
    assert shell.sync("app", "~/app").sent == ("b",)


@pytest.mark.parametrize("kinds", [100, 10**9], ids=["few kinds of line", "unique lines"])
def test_a_long_file_with_many_changes_gets_a_patch_of_just_those(kinds):
    chance = random.Random(1)
    old = [b"%d\n" % chance.randrange(kinds) for _ in range(60_000)]
    new = [b"changed\n" if number % 4 == 1 else line for number, line in enumerate(old)]
    Path("file").write_bytes(b"".join(old))
    patch = spell_change("file", *(Blob("100644", b"".join(lines)) for lines in (old, new)))
    git(".", "apply", input=patch.encode())
    assert (Path("file").read_bytes() == b"".join(new), patch.count("\n-") < 30_000) == (True, True)


@pytest.mark.parametrize("has_base", [True, False], ids=["a conflict", "no base"])
def test_applying_a_patch_destroys_none_of_our_own_work(shell, pair, has_base):
    here, there = pair
    ours = {"own": "ours\n"} | ({"a": "ours\n", "both": "ours\n", "in/c": "\0ours"} if has_base else {})
    make(here, ours)
    make(there, {"b": "theirs\n"} | ({"a": "theirs\n", "both/x": "", "in/c": "\0"} if has_base else {}))
    if not has_base:
        shutil.rmtree(state_path("bases"))
    patch = shell.diff("app", "~/app")
    git(here, "apply", input=patch.encode())
    assert texts(here).items() >= (ours | {"b": "theirs\n"}).items()
    assert "# -ours\n" in patch


def test_a_version_that_was_shown_counts_only_until_the_next_is_agreed(shell, pair):
    here, there = pair
    make(there, {"in/c": "shown"})
    git(here / "in", "apply", input=shell.diff("app/in", "~/app/in").encode())
    make(there, {"in/c": "later"})
    assert shell.pull("~/app", "app").sent == ("in/c",)
    make(here, {"in/c": "shown"})
    assert shell.pull("~/app", "app").kept == ("in/c",)
