"""sync and pull, while both the user and the agent change the files."""

import os
import random
import shutil
import sys
from pathlib import Path

import pytest

from agentcore_kernel import Shell, TransferError, stop_session
from agentcore_kernel.base.private_files import state_path
from support import SESSION, cli
from support.trees import NAMES, contents, facts, make, texts


@pytest.fixture(params=["sync", "pull"])
def way(request, shell, pair):
    """The source, the destination, and the call that goes from one to the other."""
    here, there = pair
    if request.param == "sync":
        return here, there, lambda **options: shell.sync("app", "~/app", **options)
    return there, here, lambda **options: shell.pull("~/app", "app", **options)


@pytest.mark.every_image
def test_each_side_gets_only_the_others_changes(image, service, shell):
    make("app", {f"in/{name}": "one" for name in NAMES} | {"tool": ""})
    Path("app/tool").chmod(0o755)
    assert len(shell.sync("app", "~/deep/app").sent) == len(NAMES) + 1
    assert str(shell.sync("app", "~/deep/app")) == f"0 sent, 0 deleted, {len(NAMES) + 1} unchanged."
    there = service.home / "deep/app"
    for path in (Path("app/in/plain"), Path("app/in/new\nline"), there / "in/*", there / "tool"):
        before = path.stat()
        path.write_text("two")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    Path("app/in/-rf").unlink()
    synced = shell.sync("app", "~/deep/app", delete=True)
    assert (synced.sent, synced.deleted) == (("in/new\nline", "in/plain"), ("in/-rf",))
    assert (synced.kept, synced.backup) == (("in/*", "tool"), None)
    assert shell.pull("~/deep/app", "app").sent == ("in/*", "tool")
    assert (contents(there), os.access("app/tool", os.X_OK)) == (contents("app"), True)
    Path("app/in/plain").write_text("three")
    assert Path(shell.sync("app", "~/deep/app", force=True).backup, "in/plain").read_text() == "two"


def test_the_destinations_own_work_is_left_alone_and_reported(way):
    source, destination, go = way
    make(destination, {"b": "theirs", "new/deep/file": "theirs", "in/deep/more": "theirs"})
    (destination / "in/c").unlink()
    make(source, {"a": "ours"})
    shutil.rmtree(source / "in/deep")
    assert go().deleted == ()
    result = go(delete=True)
    assert (result.deleted, result.kept) == (("in/deep/d",), ("b", "in/c", "in/deep/more", "new/deep/file"))
    assert "'new/deep/file'" in str(result)
    assert texts(destination) == {"a": "ours"} | dict.fromkeys(
        ["b", "new/deep/file", "in/deep/more"], "theirs"
    )


def test_a_conflict_changes_nothing_and_names_each_path(way):
    source, destination, go = way
    many = [f"both{number}" for number in range(8)]
    make(source, dict.fromkeys(["a", "b", "fine", "same", *many], "ours"))
    make(destination, dict.fromkeys(["a", "in/c", *many], "theirs") | {"same": "ours"})
    for path in (source / "in/c", destination / "b"):
        path.unlink()
    before = facts(destination)
    for options in ({}, {"delete": True}, {"dry_run": True}):
        with pytest.raises(TransferError, match=r"(?s)diff.*pull --force.*sync --force") as caught:
            go(**options)
        assert [line[2:] for line in str(caught.value).split("\n") if line[0] == " "] == [
            "a",
            "b",
            *many,
            "in/c",
        ]
    assert facts(destination) == before
    forced = go(force=True)
    assert texts(forced.backup) == dict.fromkeys(["a", *many], "theirs")
    assert forced.backup in str(forced)
    assert (go(delete=True).kept, texts(destination)) == (("in/c",), texts(source) | {"in/c": "theirs"})


def test_with_no_base_all_that_goes_is_set_aside(way):
    source, destination, go = way
    make(source, {"was-file/x": "1", "was-link/x": "2", "was-folder": "3"})
    make(destination, {"a": "theirs", "was-file": "file", "was-folder/x": "inside", "only/theirs": "only"})
    (destination / "was-link").symlink_to("in")
    shutil.rmtree(state_path("bases"))
    with pytest.raises(TransferError, match="'was-folder' is a folder"):
        go()
    before, result = facts(destination), go(delete=True)
    assert facts(destination) == facts(source)
    saved = {path: fact for path, fact in facts(result.backup).items() if fact[1] is not False}
    assert saved == {
        path: before[path] for path in ("a", "was-file", "was-link", "was-folder/x", "only/theirs")
    }


def test_backups_are_bounded(way):
    _, destination, go = way
    for number in range(13):
        make(destination, {"a": str(number)})
        backup = Path(go(force=True).backup)
    assert sorted(int((each / "a").read_text()) for each in backup.parent.iterdir()) == list(range(3, 13))


def test_a_dry_run_has_the_plan_and_changes_nothing(way):
    source, destination, go = way
    make(source, {f"new{number}": "" for number in range(9)})
    make(destination, {"b": "theirs"})
    (source / "a").unlink()
    before = facts(destination), facts(state_path("bases"))
    planned = go(delete=True, dry_run=True)
    assert (facts(destination), facts(state_path("bases"))) == before
    assert all(line in str(planned) for line in ("dry run", " new8\n", "delete a\n", "keep   b"))
    assert "set aside" in str(go(force=True, dry_run=True))
    assert go(delete=True) == planned


def test_an_emptied_source_deletes_nothing_and_an_emptied_destination_is_filled(way):
    source, destination, go = way
    for is_missing in (True, False):
        shutil.rmtree(destination)
        if not is_missing:
            destination.mkdir()
        assert (len(go().sent), facts(destination)) == (4, facts(source))
    shutil.rmtree(source)
    source.mkdir()
    with pytest.raises(TransferError, match="has been emptied"):
        go(delete=True)
    assert len(texts(go(delete=True, force=True).backup)) == 4


def test_modes_follow_a_change_and_not_a_umask(service, shell):
    make("app", {"shared": "0", "tool": "0", "key": "0"})
    Path("app/shared").chmod(0o666)
    shell.run("umask 022")
    shell.sync("app", "~/app")
    shell.run("cd ~/app; echo 1 >shared; chmod +x tool")
    Path("app/key").chmod(0o600)
    assert (shell.pull(".", "app").sent, shell.sync("app", ".").sent) == (("shared", "tool"), ("key",))
    assert [facts("app")[name][0] for name in ("shared", "tool")] == ["-rw-rw-rw-", "-rwxr-xr-x"]
    assert facts(service.home / "app")["key"][0] == "-rw-------"


def test_pull_takes_some_paths_only(shell, pair):
    here, there = pair
    make(there, dict.fromkeys(["a", "b", "in/c", "in/deep/d", "new/x", "new/y"], "theirs"))
    make(here, {"a": "ours", "b": "ours"})
    assert shell.pull("~/app", "app", ["in/deep/", f"{there}/new/x"]).sent == ("in/deep/d", "new/x")
    assert texts(shell.pull("~/app", "app", "./a", force=True).backup) == {"a": "ours"}
    with pytest.raises(TransferError, match="Neither folder has 'typo'"):
        shell.pull("~/app", "app", "typo")
    with pytest.raises(TransferError, match=r"changed:\n  b\n`"):
        shell.pull("~/app", "app")
    make(here, {"b": "theirs"})
    assert shell.pull("~/app", "app").sent == ("in/c", "new/y")


def test_pull_makes_no_link_that_leaves_and_writes_through_none(shell, pair, caplog):
    here, there = pair
    make("outside", {"c": "c0"})
    (there / "out").symlink_to("/etc")
    (there / "good").symlink_to("in/c")
    assert shell.pull("~/app", "app").sent == ("good",)
    assert "lead out of the folder: 'out'" in caplog.text
    shutil.rmtree(here / "in")
    (here / "in").symlink_to("../outside")
    make(there, {"in/new": "planted"})
    with pytest.raises(TransferError, match="Both sides"):
        shell.pull("~/app", "app")
    shell.pull("~/app", "app", force=True)
    assert (texts("outside"), texts(here / "in")) == ({"c": "c0"}, texts(there / "in"))


def test_every_client_shares_the_base_however_the_folders_are_spelled(shell, pair):
    here, there = pair
    make(there, {"a": "theirs"})
    Path("alias").symlink_to("app")
    shell.run("cd; ln -s app other")
    session = f"--session-id={shell.session_id}"
    assert "1 kept" in cli("sync", session, "alias/", "~/other/in/..")
    assert "  pull   a\n" in cli("pull", session, "--dry-run", str(there), "app")
    assert "1 pulled" in cli("pull", session, str(there), "app", "a", "b")
    assert texts(here) == texts(there)


def test_a_new_vm_has_no_base(service, tmp_path):
    """The folder is the same and outlives the VM, as on a mount or in an image."""
    make("app", {"a": "ours", "b": "ours"})
    for _ in range(2):
        make("image", {"a": "from the image"})
        with Shell(session_id=SESSION) as shell:
            assert texts(shell.sync("app", str(tmp_path / "image")).backup) == {"a": "from the image"}
        stop_session(SESSION)


@pytest.mark.parametrize("damage", ["", "[]", '{"version": 2}', '{"version": 1, "paths": {"a": 1}}'])
def test_a_damaged_base_is_none(shell, pair, damage):
    make(pair[1], {"a": "theirs"})
    (base,) = state_path("bases").glob("*.json")
    base.write_text(damage)
    assert texts(shell.sync("app", "~/app").backup) == {"a": "theirs"}


def test_version_1_of_the_base_opens(shell, pair):
    make(pair[0], {"a": "a1"})
    make(pair[1], {"a": "a1", "b": "theirs"})
    for path in (*pair[0].glob("[ab]"), *pair[1].glob("[ab]")):
        path.chmod(0o644)
    (base,) = state_path("bases").glob("*.json")
    base.write_text(
        '{"version":1,"saved":1798761600.0,"folders":["in"],"paths":{"in":["folder","",0,0],'
        '"a":["file","4b380598f6cfd114",420,-1],"b":["file","a6f16e2d41a449b3",420,420]}}'
    )
    make(pair[0], {"a": "a2"})
    synced = shell.sync("app", "~/app")
    assert (synced.sent, synced.kept, synced.backup) == (("a",), ("b",), None)


def test_a_quick_edit_is_not_hidden_by_a_cache_that_goes_by_size_and_second(way, shell):
    source, destination, go = way
    for version in range(5):
        make(source, {"version.py": f"print({version})"})
        go()
        ran = shell.exec(f"{sys.executable} -S -c 'import version'", cwd=destination.resolve(), check=True)
        assert ran.stdout == f"{version}\n"
    assert (destination / "__pycache__").exists()


def test_mistakes_are_named(service, shell):
    make(".", {"file": "", "app/a": ""})
    for message, call, *paths in [
        ("no file or folder", shell.sync, "typo", "~"),
        ("takes a folder. Use `put`", shell.sync, "file", "~"),
        ("takes a folder. Use `get`", shell.pull, "~", "file"),
        ("no file or folder", shell.diff, "typo", "~"),
    ]:
        with pytest.raises(TransferError, match=message):
            call(*paths)
    assert not service.emulator.vms
    with pytest.raises(TransferError, match="The VM has no folder typo"):
        shell.pull("typo", "app", delete=True)
    with pytest.raises(TransferError, match="root folder"):
        shell.sync("app", "/", delete=True, dry_run=True)


@pytest.mark.images("full", "bare")
def test_no_edit_is_ever_lost(image, service, shell, pytestconfig):
    """Each edit has its own text, which only its author, or a later edit of it, may destroy."""
    chance, paths = random.Random(image), ["a", "b", "a/a", "a/b", "b/a", "c/c/c"]
    make("app", {"anchor": ""})
    shell.sync("app", "~/app")
    sides, agreed = (Path("app"), service.home / "app"), {"anchor": ""}
    for step in range(4 * pytestconfig.getoption("--cells")):
        side, path = chance.choice(sides), chance.choice(paths)
        shutil.rmtree(side / path, ignore_errors=True)
        for old in filter(Path.is_file, (side / path, *(side / path).parents)):
            old.unlink()
        make(side, {path: str(step)} if chance.random() < 0.7 else {})
        if chance.random() < 0.4:
            continue
        source, destination = sides if (is_sync := chance.random() < 0.5) else sides[::-1]
        call, names = (shell.sync, ("app", "~/app")) if is_sync else (shell.pull, ("~/app", "app"))
        before, saved = texts(destination), {}
        try:
            call(*names, delete=True)
        except TransferError as error:
            assert ("Both sides" in str(error), texts(destination)) == (True, before)
            backup = call(*names, delete=True, force=True).backup
            saved = texts(backup) if backup else {}
        ours, after = texts(source), texts(destination)
        for path, text in before.items():
            assert text in (after.get(path), saved.get(path), agreed.get(path)), step
        assert all(after.get(path) == text for path, text in ours.items() if text != agreed.get(path)), step
        agreed |= {path: text for path, text in ours.items() if after.get(path) == text}


def test_a_folder_within_a_synced_pair_has_its_base(shell, pair):
    here, there = pair
    make(here, {"in/c": "ours"})
    make(there, {"in/deep/d": "theirs"})
    pulled = shell.pull("~/app/in", "app/in")
    assert (pulled.sent, pulled.kept, pulled.backup) == (("deep/d",), ("c",), None)
    make(here, {"in/deep/d": "ours", "a": "ours"})
    assert shell.sync("app", "~/app").sent == ("a", "in/c", "in/deep/d")


def test_a_source_that_has_lost_all_its_files_loses_us_none(way):
    source, destination, go = way
    make(source, {".hidden": ""})
    go()
    for path in texts(source).keys() - {".hidden"}:
        (source / path).unlink()
    assert "since `delete` is off: 'a'" in str(go())
    with pytest.raises(TransferError, match="has been emptied"):
        go(delete=True)
    (source / ".hidden").rename(source / "stranger")
    before = texts(destination)
    assert texts(go(delete=True).backup) == before


def test_two_names_of_one_file_are_both_updated(way):
    source, destination, go = way
    make(source, {"b": "a0"})
    go()
    (destination / "b").unlink()
    os.link(destination / "a", destination / "b")
    for one, other, links in (("same", "same", 2), ("one", "other", 1)):
        make(source, {"a": one, "b": other})
        assert (go().sent, texts(destination), (destination / "a").stat().st_nlink) == (
            ("a", "b"),
            texts(source),
            links,
        )


def test_the_vm_makes_no_file_here_less_private_and_no_pipe(shell, pair, caplog):
    here, there = pair
    (here / "a").chmod(0o600)
    shell.sync("app", "~/app")
    make(here, {"in/c": "same"})
    shell.run(
        "cd ~/app; umask 022; rm a b; echo new >a; chmod +x a; mkfifo b; printf same >in/c; chmod +x in/c"
    )
    assert [shell.pull(".", "app").sent for _ in range(2)] == [("a",), ("in/c",)]
    assert (facts(here)["a"][0], texts(here)["b"], os.access(here / "in/c", os.X_OK)) == (
        "-rwx------",
        "b0",
        True,
    )
    assert ("not files, folders or links: 'b'" in caplog.text, (there / "b").is_fifo()) == (True, True)


@pytest.mark.images("user")
def test_a_file_of_the_images_is_replaced_if_its_folder_is_ours(image, service, shell):
    shell.run("mkdir ~/app")
    make(service.home / "app", {"a": "root's"})
    make("app", {"a": "ours"})
    assert (texts(shell.sync("app", "~/app").backup), texts(service.home / "app")) == (
        {"a": "root's"},
        {"a": "ours"},
    )
