"""put and get."""

import os
import pty
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agentcore_kernel import CellTimeoutError, Shell, TransferError, list_sessions
from support import cli, eventually
from support.proxy import Relay
from support.trees import NAMES, contents, facts, fake_tool, make, texts


@pytest.mark.every_image
def test_a_folder_of_any_names_and_bytes_goes_there_and_back(image, shell):
    Path("sent/empty").mkdir(parents=True)
    for size, name in enumerate(NAMES):
        Path("sent", name).write_bytes(bytes(range(256)) * size + b"\x04" * size)
    Path("sent/large").write_bytes(bytes(70_000) + random.Random(1).randbytes(200_000))
    shell.run("cd; set -euC; IFS=1; readonly child=1 path=2; export QUOTING_STYLE=c; PATH=/nowhere")
    assert shell.put("sent", "~/copy") == "~/copy"
    assert shell.get("copy", "back") == Path("back")
    assert contents("back") == contents("sent")
    assert shell.run("[[ ! -e ran && ! -e copy/ran ]]").exit_code == 0


def test_paths_work_as_for_cp(shell):
    make(".", {"tool": "#!/bin/sh\necho ran\n", "folder/a": ""})
    Path("tool").chmod(0o755)
    Path("into").mkdir()
    shell.run("cd; mkdir folder; (exit 3)")
    assert shell.put("tool", "folder") == "folder/tool"
    assert shell.put("tool", "new/deep/") == "new/deep/tool"
    assert shell.run("echo $?; folder/tool").output == "3\nran\n"
    assert os.access(shell.get("new/deep/tool", "into"), os.X_OK)
    assert os.listdir("into") == ["tool"]


@pytest.mark.parametrize(
    "switches", [{}, {"bare_image": True, "replay": "detached"}, {"max_shells": 1}], ids=str
)
def test_dropped_links_do_not_fail_a_transfer(service, switches):
    vars(service.behaviour).update(switches)
    data = random.Random(1).randbytes(1_500_000)
    Path("big").write_bytes(data)
    with Relay(service.endpoint) as relay:
        os.environ["AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"] = relay.endpoint
        with Shell() as shell:
            shell.run("cd")
            relay.cut_after["up"] = 700_000
            shell.put("big", "big")
            assert ((service.home / "big").read_bytes() == data, relay.cuts) == (True, 1)
            relay.cut_after["down"] = 700_000
            assert (shell.get("big", "back").read_bytes() == data, relay.cuts) == (True, 2)


def test_a_presigned_url_is_enough(service):
    make("sent", {"a": "1", "b/c": "2"})
    with Shell(presigned_url=cli("presign").strip()) as shell:
        shell.sync("sent", "~/copy")
        assert contents(shell.get("~/copy", "back")) == contents("sent")


def test_transfers_go_on_beside_a_cell_that_prints_and_moves(service, shell):
    data = random.Random(1).randbytes(500_000)
    Path("big").write_bytes(data)
    shell.run("cd")
    with ThreadPoolExecutor() as pool:
        cell = pool.submit(shell.run, ": >on; cd /; until [[ -e ~/go ]]; do echo AAAA; sleep 0.02; done")
        eventually((service.home / "on").exists)
        shell.put("big", "big")
        assert (shell.get("big", "back").read_bytes() == data, cell.done()) == (True, False)
        (service.home / "go").touch()
    assert (service.home / "big").exists()


def test_a_damaged_or_late_put_leaves_the_old_files_and_no_drafts(service, shell):
    make("sent", {"kept": "new", "deep/more": "new"})
    shell.run("cd; mkdir sent; echo good >sent/kept")
    before = contents(service.home)
    fake_tool(service, "sha256sum", "cat >/dev/null; echo 0")
    with pytest.raises(TransferError, match="damaged"):
        shell.put("sent", ".")
    eventually(lambda: contents(service.home) == before)
    fake_tool(service, "sha256sum", "sleep 60")
    with pytest.raises(CellTimeoutError, match=r"limit of 0\.5 s"):
        shell.put("sent", ".", timeout=0.5)
    eventually(lambda: contents(service.home) == before)


def test_a_failed_get_leaves_the_old_file(shell):
    make("out", {"kept": "good"})
    with pytest.raises(TransferError, match="can't be read"):
        shell.get("/proc/self/mem", "out/kept")
    assert contents("out") == {"kept": b"good"}


def test_a_missing_source_is_named_and_a_local_one_starts_no_vm(service, shell):
    with pytest.raises(TransferError, match=r"This machine has no file.*absent"):
        shell.put("absent", "~")
    assert not service.emulator.vms
    with pytest.raises(TransferError, match="The VM has no file or folder absent"):
        shell.get("absent", ".")


def test_no_setuid_bit_and_no_link_that_leaves_arrives(service, shell, caplog):
    shell.run(
        "cd; mkdir -p tree/in; cd tree; echo 1 >tool; chmod 6755 tool; mkfifo pipe; ln -s ../tool in/good; "
        "ln -s /etc/passwd absolute; ln -s ../../x in/up; ln -s .. in/top; ln -s top/.. in/climbs; cd"
    )
    assert facts(shell.get("tree", "back")) == {
        "tool": ("-rwxr-xr-x", b"1\n"),
        "in": ("drwxr-xr-x", False),
        "in/good": ("lrwxrwxrwx", "../tool"),
        "in/top": ("lrwxrwxrwx", ".."),
    }
    assert "lead out of the folder: 'absolute', 'in/climbs', 'in/up'" in caplog.text
    assert "not files, folders or links: 'pipe'" in caplog.text

    shell.run("rm tree/in/top tree/in/climbs; mkdir tree/in/top; echo 2 >tree/in/top/planted")
    with pytest.raises(TransferError, match="is a link"):
        shell.get("tree/.", "back")
    assert not Path("back/planted").exists()

    Path("back/out").symlink_to("/etc/passwd")
    shell.put("back", "again")
    assert os.readlink(service.home / "again/out") == "/etc/passwd"
    assert "though they lead out of the folder: 'out'" in caplog.text


@pytest.mark.parametrize(
    ("tool", "script", "refusal"),
    [
        ("stat", '/usr/bin/stat "$@" | sed s,/file$,/../../escaped,', "outside"),
        ("stat", '/usr/bin/stat "$@" | sed s,/file$,/link/escaped,', "changed|outside"),
        ("cat", "yes", "more than it had listed"),
    ],
)
def test_a_lying_vm_writes_nothing(service, shell, tmp_path, tool, script, refusal):
    Path("out/folder").mkdir(parents=True)
    Path("out/folder/link").symlink_to(tmp_path)
    shell.run("cd; mkdir folder; echo 1 >folder/file")
    fake_tool(service, tool, script)
    with pytest.raises(TransferError, match=refusal):
        shell.get("folder", "out")
    assert (os.listdir("out/folder"), list(tmp_path.glob("escaped"))) == (["link"], [])


def test_the_command_line_copies_and_syncs_in_a_recorded_session(service, shell):
    make("sent", {"a": "1"})
    shell.run("true")
    target, session = os.environ.pop("AGENTCORE_TARGET"), f"--session-id={shell.session_id}"
    assert cli("put", target, session, "sent", "~/copy") == "Copied sent to ~/copy on the VM.\n"
    Path("sent/a").rename("sent/b")
    assert "1 sent, 1 deleted" in cli("sync", "sent", "--delete", "~/copy", session)
    assert "no file or folder" in cli("get", session, "--", "~/copy/a", "back", exit_code=1)
    assert (contents(service.home / "copy"), len(list_sessions())) == ({"b": b"1"}, 1)


def test_a_terminal_shows_progress(service):
    Path("big").write_bytes(random.Random(1).randbytes(600_000))
    code = (
        "from agentcore_kernel.client import progress; progress.PATIENCE_SECONDS = 0\n"
        "from agentcore_kernel import Shell; Shell().put('big', '~')"
    )
    screen, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", code],
        stderr=terminal,
        check=True,
        env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"},
    )
    assert b"600k/600k" in os.read(screen, 9999)


def test_several_sources_and_patterns_go_into_a_folder(image, service, shell):
    files = {
        "a.txt": "a",
        "b.txt": "b",
        ".c.txt": "c",
        "row[1].csv": "name",
        "row1.csv": "match",
        "in/d": "d",
    }
    make("here", files)
    shell.put("here", "~/there")
    expected = {path: files[path] for path in ("a.txt", "b.txt", "row[1].csv", "in/d")}
    for call, start, root in ((shell.put, "here", service.home), (shell.get, "~/there", Path.cwd())):
        assert (
            str(call([f"{start}/*.txt", f"{start}/row[1].csv", f"{start}/i?"], f"{root}/new"))
            == f"{root}/new"
        )
        assert texts(root / "new") == expected
        assert Path(call(f"{start}/row[0-9].*", f"{root}/new")).read_text() == "match"
        for sources, error in (
            (["a.txt", "*.none"], r"no file.*none"),
            (["in/d", "in/../in/d"], "Several sources"),
        ):
            with pytest.raises(TransferError, match=error):
                call([f"{start}/{each}" for each in sources], f"{root}/failed")
        assert not (root / "failed").exists()


def test_the_command_line_takes_several_sources_and_its_own_streams(service, shell):
    make(".", {"a": "1", "b": "2", "local_harness": "3"})
    shell.run("true")
    target, session = os.environ.pop("AGENTCORE_TARGET"), f"--session-id={shell.session_id}"
    cli("put", session, "local_harness", "a", "~/in")
    cli("put", target, session, "b", "~/in")
    cli("get", session, "~/in/a", "~/in/[bl]*", "back")
    assert texts("back") == {"a": "1", "b": "2", "local_harness": "3"}
    data = random.Random(1).randbytes(300_000)
    subprocess.run(["agentcore-kernel", "put", session, "-", "~/in/c"], input=data, check=True)
    assert subprocess.check_output(["agentcore-kernel", "get", session, "~/in/[a-c]", "-"]) == b"12" + data
    assert "Is a directory" in cli("get", session, "~/in", "-", exit_code=1)
    assert not Path("-").exists()


def test_a_name_from_the_vm_is_escaped_wherever_it_is_printed(shell, pair):
    name, session = "x\x1b]52;c;eA==\a\x9b2J\u202e\ny", f"--session-id={shell.session_id}"
    make(pair[1], {name: "theirs"})
    make(".", {f"taken/{name}/a": ""})
    said = [
        cli("get", session, "~/app/.", "taken", exit_code=1),
        cli("get", session, "~/app/x*", "taken/" + name),
    ]
    said += [cli("pull", session, "~/app", "app", *flags) for flags in (["--dry-run"], [])]
    for side in pair:
        make(side, {name: str(side)})
    said.append(cli("sync", session, "app", "~/app", exit_code=1))
    for text in said:
        assert (r"x\x1b]52;c;eA==\x07\x9b2J\u202e\ny" in text, text.replace("\n", "").isprintable()) == (
            True,
            True,
        )
