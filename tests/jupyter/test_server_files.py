"""The server's routes to a VM's files."""

import asyncio
import base64
import hashlib
import json
import urllib.request
from contextlib import closing

import pytest

from agentcore_kernel import Shell, stop_session
from agentcore_kernel.account import sessions
from agentcore_kernel.client import visit
from agentcore_kernel.files import operations
from agentcore_kernel.jupyter.server.contents import with_line_ends_of
from agentcore_kernel.jupyter.server.vms import NotConnectedError, Vm, presence_of
from support import eventually
from support.lab import TOKEN, Lab


def test_files_are_reached_only_when_asked_and_stay_with_their_vm(service, shell):
    shell.run(r"cd; printf '\xef\xbb\xbfa\r\nb\nc\r\n' >text; chmod 750 text; printf '\xff' >bytes")
    shell.run("truncate -s 10000001 large")
    shell.detach()
    with closing(Lab()) as lab:

        def listed():
            return json.loads(lab.call("GET", "agentcore/api/sessions")[1])["sessions"][0]

        vm, home = f"agentcore/api/vms/{listed()['vm']}", service.home

        def call(method, name, body=None):
            status, text = lab.call(method, f"{vm}/contents{home}/{name}", body)
            return status, json.loads(text or "null")

        assert (call("GET", "")[0], len(service.shells)) == (428, 1)
        assert lab.call("POST", f"{vm}/connection", {}) == (200, '{"directory": "/", "news": ""}')
        assert call("GET", "text?type=file&format=text")[1]["content"] == "\ufeffa\r\nb\nc\r\n"
        saved = call("PUT", "text", {"format": "text", "content": "\ufeffa\r\nb\r\nnew\r\nc\r\n"})[1]
        assert (home / "text").read_bytes() == b"\xef\xbb\xbfa\r\nb\nnew\r\nc\r\n"
        assert (home / "text").stat().st_mode & 0o777 == 0o750
        assert call("GET", "text?content=0&hash=1")[1]["hash"] == saved["hash"]
        assert [call("GET", name)[0] for name in ("bytes?format=text", "large", "absent")] == [413, 413, 404]
        large = hashlib.sha256(bytes(10_000_001)).hexdigest()
        assert call("GET", "large?content=0&hash=1")[1]["hash"] == large

        def save(name, text, base):
            return call("PUT", name, {"format": "text", "content": text, "base_hash": base})

        status, conflict = save("large", "small", saved["hash"])
        assert (status, conflict["hash"], "too large" in conflict["difference"]) == (412, large, True)
        assert "not text" in save("bytes", "text", "")[1]["difference"]
        assert (save("absent", "text", large)[1]["hash"], (home / "absent").exists()) == ("", False)
        # The second is as if the first one's answer had been lost.
        assert [save("new", "text", "")[0] for _ in range(2)] == [200, 200]
        assert call("PATCH", "text", {"path": f"{home}/bytes"})[0] == 409
        assert call("POST", "", {"copy_from": f"{home}/text"})[1]["name"] == "text-Copy1"

        def send_chunk(chunk):
            content = base64.b64encode(b"%d," % chunk).decode()
            return call("PUT", "text", {"format": "base64", "content": content, "chunk": chunk})[0]

        assert [send_chunk(1), send_chunk(3), send_chunk(-1)] == [200, 400, 400]
        assert [send_chunk(1), send_chunk(2), b"new" in (home / "text").read_bytes()] == [200, 200, True]
        assert (send_chunk(-1), (home / "text").read_text()) == (200, "1,2,-1,")
        with urllib.request.urlopen(f"{lab.url}{vm}/download{home}/large?token={TOKEN}") as download:
            assert download.read() == bytes(10_000_001)

        service.stop_vms()
        eventually(lambda: listed()["files"] == "lost")
        assert (call("GET", "")[0], service.emulator.vms_started) == (428, 1)
        stop_session(shell.session_id)
        with Shell(session_id=shell.session_id) as again:
            again.run("true")
            assert (call("GET", "")[0], lab.call("POST", f"{vm}/connection", {})[0]) == (410, 410)


def test_an_idle_visit_lets_go_and_dials_unasked_only_for_a_while(service, shell, monkeypatch):
    shell.run("true")
    monkeypatch.setattr(visit, "IDLE_SECONDS", 0.05)
    vm = Vm(sessions.recorded()[0])
    for is_asked in (True, False):
        asyncio.run(vm.do(operations.describe, "/", is_asked=is_asked))
        eventually(lambda: presence_of(vm._client) == "resting" and len(service.shells) == 1)
    vm._client.lifetime.idle_limit = 0
    dials = len(service.emulator.upgrades)
    with pytest.raises(NotConnectedError):
        asyncio.run(vm.do(operations.describe, "/"))
    assert len(service.emulator.upgrades) == dials


@pytest.mark.parametrize(
    ("old", "new", "saved"),
    [
        ("a\r\nb\r\n", "a\r\nc\r\n", "a\r\nc\r\n"),
        ("a\n1%\r2%\nb\n", "a\r1%\r2%\rchanged\radded", "a\n1%\r2%\nchanged\nadded"),
        ("a\r\nb\nc\nd", "b\r\nc\r\nd\r\n", "b\nc\nd\n"),
    ],
)
def test_mixed_line_ends_are_kept(old, new, saved):
    assert with_line_ends_of(old, new) == saved
