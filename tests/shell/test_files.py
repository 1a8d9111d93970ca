"""put and get."""

import base64
import os
import random
from pathlib import Path

import pytest

from agentcore_kernel import Shell, TransferError
from support.proxy import Relay

NAMES = ["plain", "-rf", "a b", "$(touch ran)", "q'\"\\", "new\nline", "é日本", ".hidden", "*", "~", "\udcff"]


def tree(root):
    return {
        str(path.relative_to(root)): path.is_file() and path.read_bytes() for path in Path(root).rglob("*")
    }


def test_a_folder_of_any_names_and_bytes_goes_there_and_back(image, shell):
    Path("sent/empty").mkdir(parents=True)
    for size, name in enumerate(NAMES):
        Path("sent", name).write_bytes(bytes(range(256)) * size + b"\x04" * size)
    shell.run("cd; set -euC; IFS=1")
    assert shell.put("sent", "~/copy") == "~/copy"
    assert shell.get("copy", "back") == Path("back")
    assert tree("back") == tree("sent")
    assert shell.run("ls -A | cat").output.split().count("ran") == 0


def test_paths_work_as_for_cp(shell):
    Path("tool").write_text("#!/bin/sh\necho ran\n")
    Path("tool").chmod(0o755)
    Path("into").mkdir()
    shell.run("cd; mkdir folder; (exit 3)")
    assert shell.put("tool", "folder") == "folder/tool"
    assert shell.put("tool", "new/deep/") == "new/deep/tool"
    assert shell.run("echo $?; folder/tool").output == "3\nran\n"
    assert os.access(shell.get("new/deep/tool", "into"), os.X_OK)
    assert os.listdir("into") == ["tool"]


@pytest.mark.parametrize(
    "switches", [{}, {"bare_image": True}, {"bare_image": True, "replay": "detached"}], ids=str
)
def test_dropped_links_do_not_fail_a_transfer(service, switches):
    vars(service.behaviour).update(switches)
    data = random.Random(1).randbytes(4_000_000)
    Path("big").write_bytes(data)
    with Relay(service.endpoint) as relay:
        os.environ["AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"] = relay.endpoint
        with Shell() as shell:
            shell.run("cd")
            relay.cut_after["up"] = 1_000_000
            shell.put("big", "big")
            assert ((service.home / "big").read_bytes() == data, relay.cuts) == (True, 1)
            relay.cut_after["down"] = 1_000_000
            assert (shell.get("big", "back").read_bytes() == data, relay.cuts) == (True, 2)


def test_a_failed_put_leaves_the_old_file(service, shell):
    Path("big").write_bytes(bytes(200_000))
    shell.run("cd; echo good >kept; ulimit -f 100")
    with pytest.raises(TransferError, match="can't be written"):
        shell.put("big", "kept")
    assert tree(service.home).keys() == {".bash_profile", "kept"}
    assert shell.run("cat kept").output == "good\n"


def test_a_failed_get_leaves_the_old_file(shell):
    Path("out").mkdir()
    Path("out/kept").write_text("good")
    with pytest.raises(TransferError, match="can't be read"):
        shell.get("/proc/self/mem", "out/kept")
    assert tree("out") == {"kept": b"good"}


def test_a_missing_source_is_named(shell):
    with pytest.raises(TransferError, match=r"This machine has no file.*absent"):
        shell.put("absent", "~")
    with pytest.raises(TransferError, match="The VM has no file or folder absent"):
        shell.get("absent", ".")


@pytest.mark.parametrize("path", ["/../escaped", "//escaped", "/link/escaped"])
def test_a_download_cannot_write_outside_its_destination(service, shell, tmp_path, path):
    Path("out/folder").mkdir(parents=True)
    Path("out/folder/link").symlink_to(tmp_path)
    listing = base64.b64encode(f"folder 0 \0file 0 {path}\0".encode()).decode()
    shell.run("cd; mkdir folder")
    lying = service.home.parent / "bin/base64"
    lying.write_text(f"#!/bin/sh\nprintf {listing}\n")
    lying.chmod(0o755)
    with pytest.raises(TransferError, match="outside"):
        shell.get("folder", "out")
    assert not list(tmp_path.rglob("escaped"))


def test_a_chatty_background_job_never_damages_a_transfer(service, shell):
    data = random.Random(1).randbytes(3_000_000)
    Path("big").write_bytes(data)
    shell.run("cd; while :; do echo tick; printf AAAA; sleep 0.01; done &")
    shell.put("big", "big")
    assert (shell.get("big", "back").read_bytes() == data) is True
