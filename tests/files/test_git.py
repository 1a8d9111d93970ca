"""Which files count in a git repository, and that .git is never merged."""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from agentcore_kernel import TransferError
from agentcore_kernel.files.entries import Kind
from agentcore_kernel.files.sync.local_side import LocalSide
from support.trees import contents, git, make, texts


@pytest.fixture
def repository():
    make("app", {".gitignore": "\ufeff*.log\r\nbuild/\r\n", "a": "1", "kept.log": "1", "build/kept": "1"})
    git("app", "init", "-q")
    git("app", "add", "-f", ".")
    git("app", "commit", "-qm", "First")
    return Path("app")


def test_the_files_that_count_are_gits(service, shell, repository, tmp_path):
    make(".", {"global": "*.mine\n"})
    git(".", "config", "--global", "core.excludesFile", str(tmp_path / "global"))
    untracked = ["b", "b.log", "build/b", "x.mine", "private", "nested/n.log", "nested/private", "nested/own"]
    make("app", dict.fromkeys(untracked, "") | {".git/info/exclude": "private\n", "nested/x.mine": ""})
    git("app/nested", "init", "-q")
    make("app/nested", {".git/info/exclude": "own\n"})
    shell.sync("app", "~/app")
    listed = [
        f"{folder}{path}"
        for folder in ("", "nested/")
        for path in git(f"app/{folder}", "ls-files", "-co", "--exclude-standard").split()
        if not path.endswith("/")
    ]
    assert sorted(texts(service.home / "app")) == sorted(listed)
    assert {"kept.log", "build/kept", "nested/n.log", "nested/private"} < set(listed)

    ignored = dict.fromkeys(["c.log", "build/c", "in/private", "y.mine", "nested/in/own", "b.log"], "theirs")
    make(service.home / "app", ignored | {"kept.log": "2", "nested/c.log": "2"})
    assert shell.pull("~/app", "app").sent == ("kept.log", "nested/c.log")
    (repository / "build/kept").unlink()
    assert shell.sync("app", "~/app", delete=True, force=True).deleted == ("build/kept",)
    assert texts(service.home / "app").items() > ignored.items()


def test_what_comes_to_be_ignored_is_not_deleted(service, shell, repository):
    make("app", {"out/b": ""})
    shell.sync("app", "~/app")
    make("app", {".gitignore": "out\n"})
    assert (
        shell.sync("app", "~/app", delete=True).deleted
        == shell.pull("~/app", "app", delete=True).deleted
        == ()
    )
    assert (service.home / "app/out/b").exists()


def test_without_git_its_rules_still_count(service, shell, repository, monkeypatch):
    make("app", {"b": "", "b.log": "", "private": "", "x.mine": "", ".git/info/exclude": "private"})
    make(os.environ["XDG_CONFIG_HOME"], {"git/ignore": "*.mine"})
    shell.run("true")
    monkeypatch.setenv("PATH", "/nowhere")
    assert shell.sync("app", "~/app").sent == (".gitignore", "a", "b")


def test_a_folder_that_is_named_counts_though_it_is_ignored(shell, repository):
    make("app", {"dist/a": "", "dist/a.log": "", ".gitignore": "dist/\n*.log"})
    assert shell.sync("app/dist", "~/dist").sent == ("a",)


def test_the_vms_rules_count_for_what_only_it_has(service, shell):
    shell.run("true")
    there = service.home / "repo"
    make(
        there, {".gitignore": "*.pyc\n", "src/a": "", "src/a.pyc": "", "src/kept.pyc": "", "src/private": ""}
    )
    make(there, {"src/.venv/.gitignore": "*", "src/.venv/lib/x": ""})
    git(there, "init", "-q")
    git(there, "add", "-f", "src/kept.pyc")
    make(there, {".git/info/exclude": "private"})
    assert shell.pull("~/repo/src", "src").sent == ("a", "kept.pyc")
    assert len(shell.pull("~/repo/src", "src", ignore=False).sent) == 4


def test_no_transfer_merges_two_repositories(service, shell, repository, caplog):
    shell.sync("app", "~/my app", ignore=False)
    there = service.home / "my app"
    assert git(there, "status", "--porcelain") == ""
    for side in (there, repository):
        make(side, {"b" if side is there else "c": ""})
        git(side, "add", ".")
        git(side, "commit", "-qm", "Second")
    make(
        there, {".git/hooks/post-checkout": "planted", "sub/.GIT/config": "planted", "file/.git": "gitdir: x"}
    )
    ours, theirs = contents("app/.git"), contents(there / ".git")

    shell.get("~/my app/.", "app")
    (fetch,) = re.findall(r"git -c .* fetch .*", caplog.text)
    shell.get(["~/my app/.*", "~/my app/a"], "app")
    shell.pull("~/my app", "app", ignore=False, force=True)
    shell.files.get("~/my app/", "app", recursive=True)
    shell.sync("app", "~/my app", ignore=False, delete=True, force=True)
    shell.put("app/.", "~/my app")
    names = shell.files.find("~/my app/.git")
    shell.files.get(names, [name.replace("~/my ", "") for name in names])
    for call, *paths in [
        (shell.get, "~/my app/.git", "app"),
        (shell.get, "~/my app/.g*/*", "app/.git"),
        (shell.put, "app/.git", "~/my app"),
    ]:
        with pytest.raises(TransferError, match="never merged"):
            call(*paths)
    with pytest.raises(TransferError, match="never merged"):
        shell.pull("~/my app/.git", "app/.git")
    assert (contents("app/.git"), contents(there / ".git")) == (ours, theirs)
    assert (os.listdir("app/sub"), os.listdir("app/file"), Path("app/b").exists()) == ([], [], True)
    assert "the VM has its own" in caplog.text

    subprocess.run(fetch, shell=True, cwd="app", check=True)
    assert git("app", "rev-parse", "FETCH_HEAD") == git(there, "rev-parse", "HEAD")
    assert contents(shell.get("~/my app/.git", "named.git")) == theirs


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
    git(".", "init", "-q", "repo")
    for seed in range(2 * pytestconfig.getoption("--cells")):
        chance, top = random.Random(seed), tmp_path / "repo/top"
        shutil.rmtree(top, ignore_errors=True)
        paths = ["/".join(chance.choices(names, k=chance.randint(1, 4))) for _ in range(30)]
        make(top, {path: "" for path in paths if not any(other.startswith(f"{path}/") for other in paths)})
        folders = [top, *(each for each in sorted(top.iterdir()) if each.is_dir() and chance.random() < 0.4)]
        for file in [*(folder / ".gitignore" for folder in folders), top / "../.git/info/exclude"]:
            rules = [
                chance.choice(["", "", "!", "/", "!/"])
                + "/".join(chance.choices(steps, k=chance.choice([1, 1, 2, 3])))
                + chance.choice(["", "", "/", " ", "\r"])
                for _ in range(4 if file.name == ".gitignore" else 1)
            ]
            file.write_text("\n".join([*rules, "!/top"]) + "\n")
        theirs = set(git(top, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1])
        (side := LocalSide(top, ignore=True)).list()
        assert {path for path, entry in side.entries.items() if entry.kind is Kind.FILE} == theirs, seed
        # As for paths that only the VM has, about which git can't be asked.
        rules_only = LocalSide(top, ignore=True)
        assert {path for path in texts(top) if not rules_only.would_ignore(path, Kind.FILE)} == theirs, seed


def test_what_counts_for_the_vms_git_comes_home_and_goes_on_counting(service, shell):
    make("app", {".gitignore": "*.json\nlib/\n[z-a]\n", "a": "", "secret.json": "private"})
    shell.sync("app", "~/app")
    there, names = service.home / "app", ("cloned/x.json", "conf.json", "lib/new.py")
    make(there, dict.fromkeys([*names, "other.json"], "1") | {".gitignore": "*.json\n[z-a]\n"})
    for folder in (there, there / "cloned"):
        git(folder, "init", "-q")
    git(there, "add", "-f", "conf.json")
    assert all(f"+++ b/{name}" in shell.diff("app", "~/app") for name in names)
    assert shell.pull("~/app", "app").sent == (".gitignore", *names)
    make(there, dict.fromkeys(names, "2"))
    assert shell.pull("~/app", "app").sent == names
    make(there, {"secret.json": "asked for"})
    git(there, "add", "-f", "secret.json")
    make("app", dict.fromkeys(names, "3"))
    assert shell.sync("app", "~/app", force=True).sent == names
