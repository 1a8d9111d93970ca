"""A copy is whole and right, or it fails and changes nothing."""

import gzip
import os
import random
import subprocess
from contextlib import contextmanager
from pathlib import Path

import fsspec
import pytest

from agentcore_kernel import TransferError
from agentcore_kernel.files import local_tree
from support import eventually
from support.trees import before_tool, contents, facts, fake_tool, make, texts

OLD, NEW = (random.Random(seed).randbytes(300_001) for seed in (1, 2))
REWRITES = {"shorter": NEW[:1000], "as long": NEW, "longer": NEW + NEW}


def rewrite_mid_read(service, tool, file, data, times=1):
    """The tool prints the file's start, and then the rest of what is written over it, with its time kept."""
    count, new = Path("count").resolve(), Path("next").resolve()
    count.write_text("0")
    new.write_bytes(data)
    script = f"""PATH=/usr/bin:/bin
        run() {{ env -i "B=$B" "$(type -P {tool})" "$@"; }}
        [[ $* == *@({file.name}|/fd/3)* && $(<{count}) -lt {times} ]] || {{ run "$@"; exit; }}
        echo $(($(<{count}) + 1)) >{count}
        head -c 500 {file}
        cp -p {file} {new}.old; cat {new} >{file}; touch -r {new}.old {file}; mv {new}.old {new}
        run "$@" | tail -c +501"""
    fake_tool(service, tool, script)


@contextmanager
def growing(file):
    with subprocess.Popen(
        [
            "bash",
            "-c",
            f"for ((n = 0; ; n++)); do echo $n; ((n < 60000 || n % 9)) || sleep 0.001; done >>{file}",
        ]
    ) as writer:
        try:
            eventually(lambda: file.stat().st_size > len(OLD))
            yield
        finally:
            writer.kill()


@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_file_that_is_rewritten_on_the_way_comes_whole(service, shell, rewrite, subtests):
    shell.run("cd; mkdir in")
    file, new = service.home / "in/data", REWRITES[rewrite]
    for name, tool, read in [
        ("get", "head", lambda: shell.get("in/data", "got").read_bytes()),
        ("get a folder", "cat", lambda: (shell.get("in", "folder") / "data").read_bytes()),
        ("pull", "cat", lambda: shell.pull("in", "pulled") and Path("pulled/data").read_bytes()),
        ("files.get", "cat", lambda: shell.files.get("in/data", "copy") or Path("copy").read_bytes()),
        ("files.cat", "head", lambda: shell.files.cat("in/data")),
        (
            "files.cp",
            "cat",
            lambda: shell.files.cp("in/data", "copy") or (service.home / "copy").read_bytes(),
        ),
    ]:
        file.write_bytes(OLD)
        rewrite_mid_read(service, tool, file, new)
        with subtests.test(name):
            assert (read() == new, Path("count").read_text()) == (True, "1\n")


def test_one_that_never_rests_fails_and_leaves_the_good_copy(service, shell):
    shell.run("cd")
    make("out", {"data": "good"})
    (file := service.home / "data").write_bytes(OLD)
    rewrite_mid_read(service, "head", file, NEW, times=99)
    with pytest.raises(TransferError, match="kept changing"):
        shell.get("data", "out")
    assert contents("out") == {"data": b"good"}


@pytest.mark.parametrize("rewrite", REWRITES)
def test_so_it_is_for_a_local_file(service, shell, rewrite, monkeypatch):
    waiting, real = [REWRITES[rewrite]], open

    class Rewritten:
        def __init__(self, *arguments, **options):
            self.file = real(*arguments, **options)

        def __getattr__(self, name):
            return getattr(self.file, name)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.file.close()

        def read(self, size):
            data = self.file.read(min(size, 500) if waiting else size)
            if waiting:
                Path("data").write_bytes(waiting.pop())
            return data

    Path("data").write_bytes(OLD)
    monkeypatch.setattr(local_tree, "open", Rewritten, raising=False)
    shell.put("data", "~")
    assert ((service.home / "data").read_bytes() == REWRITES[rewrite], waiting) == (True, [])


@pytest.mark.images("full", "busybox", "bare")
def test_a_log_that_only_grows_is_copied(image, service, shell):
    make(".", {"here/log": "", "here/other": "other"})
    shell.put("here", "~/there")
    log, copies = service.home / "there/log", []
    with growing(log):
        copies += [
            shell.get("~/there/log", "got").read_bytes(),
            (shell.get("~/there", "tree") / "log").read_bytes(),
        ]
        copies += [shell.files.cat("~/there/log"), shell.files.cat_file("~/there/log", 0, 200_000)]
        copies.append(shell.files.open("~/there/log").read())
    with growing(Path("here/log")):
        shell.put("here/log", "~/sent")
    assert all(len(copy) >= 200_000 and log.read_bytes().startswith(copy) for copy in copies)
    sent = (service.home / "sent").read_bytes()
    assert (len(sent) > len(OLD), Path("here/log").read_bytes().startswith(sent)) == (True, True)


def test_files_that_come_and_go_do_not_fail_a_transfer(service, shell, pair):
    churn = "while :; do for n in {1..20}; do echo x >tmp$((++count)); done; rm tmp*; done"
    with subprocess.Popen(["bash", "-c", churn], cwd=pair[1] / "in") as writer:
        try:
            for number in range(3):
                make("app", {"a": str(number)})
                assert shell.sync("app", "~/app").sent == ("a",)
                assert texts(shell.get("~/app", f"got{number}")).items() >= texts("app").items()
                shell.pull("~/app", f"pulled{number}")
        finally:
            writer.kill()


@pytest.mark.images("full", "bare")
def test_an_open_file_never_mixes_two_versions(image, service, shell):
    shell.run("cd")
    path = service.home / "data"
    for new in [*REWRITES.values(), OLD[:200_000] + NEW, OLD + NEW]:
        path.write_bytes(OLD)
        with shell.files.open("data", block_size=1000) as file:
            start = file.read(140_000)
            path.write_bytes(new)
            if new.startswith(OLD):
                assert start + file.read() == OLD
            else:
                with pytest.raises(OSError, match="has changed on the VM"):
                    file.read()


def test_an_error_in_a_with_block_writes_nothing(service, shell):
    shell.run("cd; printf good >file")
    url = shell.files.unstrip_protocol("file")
    for opening, data in [
        (lambda: shell.files.open("file", "wb"), b"half"),
        (lambda: shell.files.open("file", "w"), "half"),
        (lambda: shell.files.open("file", "a"), "half"),
        (lambda: shell.files.open("file", "wt", compression="gzip"), "half"),
        (lambda: fsspec.core.OpenFile(shell.files, url, "w"), "half"),
    ]:
        with pytest.raises(ZeroDivisionError), opening() as file:
            file.write(data * 2_000_000)
            file.write(1 / 0)
        assert (service.home / "file").read_text() == "good"
    file = shell.files.open("file", "w", compression="gzip")
    try:
        file.write(1 / 0)
    except ZeroDivisionError:
        file.write("handled")
        file.close()
    assert gzip.decompress((service.home / "file").read_bytes()) == b"handled"


@pytest.mark.images("full", "bare")
def test_a_full_disk_leaves_no_part(image, service, shell, subtests):
    shell.run(
        "cd; mkdir -p on/in; cd on; printf old >old; printf old >linked; printf new >in/a; printf new >in/b"
    )
    root, files = service.home / "on", shell.files
    os.link(root / "linked", root / "other")
    before = facts(root)
    fake_tool(service, "mv", "exit 1")
    for name, when, call in [
        ("cp", "*/in/b", lambda: files.cp("in/b", "old")),
        ("cp -r", "*/in/b", lambda: files.cp("in", "new/deep", recursive=True)),
        ("mv", "*/in/b", lambda: files.mv("in/b", "old")),
        ("append", "*/.agentcore-*/old", lambda: append(files)),
        ("in place", "*/.agentcore-*/linked", lambda: files.pipe("linked", b"\0new")),
    ]:
        full = "printf n; echo 'cat: write error: No space left on device' >&2; exit 1"
        fake_tool(
            service, "cat", f'[[ $* != {when} || -p /dev/stdout ]] || {{ {full}; }}; exec /bin/cat "$@"'
        )
        with subtests.test(name):
            with pytest.raises(OSError, match="No space"):
                call()
            assert facts(root) == before


def append(files):
    with files.open("old", "a") as file:
        file.write("more")


@pytest.mark.images("user")
def test_a_failed_files_get_leaves_nothing(image, shell):
    shell.run("cd; mkdir in; echo new >in/a; echo new >in/b; chmod 0 in/b")
    make("out", {"a": "good"})
    with pytest.raises(PermissionError):
        shell.files.get("in/", "out", recursive=True)
    assert contents("out") == {"a": b"good"}


@pytest.mark.images("full", "bare")
def test_a_write_keeps_hard_links(image, service, shell, pair):
    here, there = pair
    for side in pair:
        os.link(side / "a", side / "../link")
    for text, side, write in [
        ("put", there, lambda: shell.put("app/a", "~/app")),
        ("sync", there, lambda: shell.sync("app", "~/app", force=True)),
        ("pipe", there, lambda: shell.files.pipe("~/app/a", b"pipe")),
        ("get", here, lambda: shell.get("~/app/a", "app")),
        ("pull", here, lambda: shell.pull("~/app", "app", force=True)),
    ]:
        make(here if side is there else there, {"a": text})
        write()
        assert ((side / "../link").read_text(), (side / "a").stat().st_nlink) == (text, 2)


@pytest.mark.images("user")
def test_a_writable_file_in_a_read_only_folder_is_written(image, service, shell, pair):
    shell.run("chmod 555 ~/app/in")
    make("app", {"in/c": "synced"})
    assert (shell.sync("app", "~/app").sent, texts(pair[1])["in/c"]) == (("in/c",), "synced")
    shell.files.write_text("~/app/in/c", "written")
    make("app", {"a": "not sent", "in/new": ""})
    with pytest.raises(TransferError, match="in/new: Permission denied"):
        shell.put("app/.", "~/app")
    assert texts(pair[1]) == {"a": "a0", "b": "b0", "in/c": "written", "in/deep/d": "d0"}


@pytest.mark.parametrize("lacking", [["mv"], ["chmod"], ["mv", "chmod"]], ids=" ".join)
def test_a_mount_needs_no_rename_or_chmod(service, shell, pair, lacking):
    here, there = pair
    for tool in lacking:
        fake_tool(service, tool, f"echo '{tool}: Function not implemented' >&2; exit 1")
    for text in ("one", "two"):
        make(here, {"a": text, "new/deep/tool": text})
        (here / "new/deep/tool").chmod(0o755)
        assert shell.sync("app", "~/app").sent == ("a", "new/deep/tool")
    shell.files.write_text("~/app/b", "written")
    shell.files.mv("~/app/in", "~/app/moved", recursive=True)
    assert shell.pull("~/app", "app", delete=True).sent == ("b", "moved/c", "moved/deep/d")
    assert (contents(here), facts(there)["b"]) == (contents(there), ("-rw-r--r--", b"written"))


def test_the_umask_holds_when_the_shell_can_write_no_file(service, shell):
    make(".", {"key": ""})
    shell.run("cd; trap '' XFSZ; ulimit -f 0; umask 077; export LARGE=$(printf %70000s)")
    for name in "abc":
        shell.put("key", name)
        assert facts(service.home)[name][0] == "-rw-------"
    assert shell.exec("echo ${#LARGE}").stdout == "70000\n"


def test_a_file_that_its_writer_has_just_emptied_is_waited_for(service, shell):
    shell.run("cd; : >data")
    fill = f"printf whole >{service.home}/data"
    before_tool(service, "sleep", fill)
    data = service.home / "data"
    fake_tool(service, "stat", f'[[ -s {data} || -e {data}.seen ]] || touch {data}; exec /usr/bin/stat "$@"')
    before_tool(service, "cat", f": >{data}.seen", when="*/data")
    shell.files.cp("data", "copy")
    assert (service.home / "copy").read_text() == "whole"
