"""Shells that outlive their kernel, or belong to someone else."""

import os
import shutil
from urllib.parse import quote

import pytest
from websockets.sync.client import connect

from agentcore_kernel import LinkError, Shell
from agentcore_kernel.base.private_files import state_path
from agentcore_kernel.wire.address import SESSION_HEADER
from support import SESSION, eventually, is_running


def test_the_reattach_line_moves_a_shell_between_kernels(start_kernel):
    first, second = start_kernel(), start_kernel()
    first.out("kept=yes; echo old")
    line = first.out("%agentcore detach").splitlines()[-1]
    reply = second.run(f"{line}\necho $kept")
    assert (reply.stdout, reply.stderr) == ("yes\n", "")
    second.restart()
    assert second.out("echo $kept") == "yes\n"
    assert first.out("%agentcore reconnect\nkept=back") == ""
    for _ in range(2):
        assert "%agentcore reconnect" in second.run("echo $kept").error
    assert second.out("%agentcore reconnect\necho $kept") == "back\n"


def test_a_new_kernel_follows_or_interrupts_a_cell_that_still_runs(service, start_kernel):
    os.environ.update(AGENTCORE_SESSION_ID=SESSION, AGENTCORE_SHELL_ID="named")
    first, second = start_kernel(), start_kernel()
    reply = first.start("kept=yes; echo old; until [[ -e ~/go ]]; do sleep 0.02; done; echo new; sleep 60")
    first.until(reply, lambda: reply.stdout)
    # Jupyter's own way would first interrupt the cell.
    first.manager.provisioner.process.kill()
    reply = second.start("kept=no")
    second.until(reply, lambda: "still running" in reply.stderr)
    (service.home / "go").touch()
    second.until(reply, lambda: "new\n" in reply.stderr)
    second.interrupt()
    assert "did not run" in second.finish(reply).error
    assert "old" not in reply.shown
    assert second.out("echo $kept") == "yes\n"


def test_nothing_is_typed_into_someones_busy_terminal(service, kernel):
    def type_as_person(keys):
        path = f"/runtimes/{quote(os.environ['AGENTCORE_TARGET'], safe='')}/ws/shells?shellId=theirs"
        headers = {"Authorization": f"Bearer {service.keys.token}", SESSION_HEADER: SESSION}
        with connect(service.endpoint.replace("http", "ws") + path, additional_headers=headers) as socket:
            socket.send(b"\0" + keys)

    service.behaviour.deny_reconnected = True
    type_as_person(b"kept=yes; cat >~/typed; : >~/done\n")
    eventually((service.home / "typed").exists)
    line = f"%agentcore connect --session-id {SESSION} --shell-id theirs\necho $kept"
    assert "nothing was typed" in kernel.run(line).error
    type_as_person(b"\x04")
    eventually((service.home / "done").exists)
    assert (service.home / "typed").read_bytes() == b""
    assert kernel.out(line) == "yes\n"


@pytest.mark.parametrize("replay", ["transcript", "detached"])
@pytest.mark.parametrize("machine", ["same", "another"])
def test_a_new_client_is_shown_what_it_missed_of_a_cell(service, start_kernel, tmp_path, replay, machine):
    service.behaviour.replay = replay
    os.environ.update(AGENTCORE_SESSION_ID=SESSION, AGENTCORE_SHELL_ID="named")
    first = start_kernel()
    reply = first.start("echo old; until [[ -e ~/go ]]; do sleep 0.02; done; echo new; : >~/done; (exit 3)")
    first.until(reply, lambda: reply.stdout)
    first.manager.provisioner.process.kill()
    first.manager.provisioner.process.wait()
    (service.home / "go").touch()
    eventually((service.home / "done").exists)
    if machine == "another":
        shutil.rmtree(state_path("vms"))
    second = start_kernel()
    reply = second.run("echo now")
    assert (reply.stdout, reply.stderr.count("new\n"), reply.stderr.count("exit code 3")) == ("now\n", 1, 1)
    assert ("old" in reply.stderr) == (machine == "another")

    second.manager.provisioner.process.kill()
    with Shell() as third:
        assert [notice for notice in third.run(":").notices if "earlier cell" in notice] == []


def test_a_cell_that_outlives_a_detach_reports_to_its_own_client(service, shell):
    code = "echo old; until [[ -e ~/go ]]; do sleep 0.02; done; echo new; : >~/done; exit 3"
    with pytest.raises(LinkError):
        for _ in shell.stream(code):
            shell.detach()
    (service.home / "go").touch()
    eventually((service.home / "done").exists)
    result = shell.run(":")
    assert result.notices[-2:] == ("new", "The earlier cell ended with exit code 3.")


def test_a_client_that_runs_no_cell_does_not_swallow_a_missed_one(service, caplog):
    os.environ.update(AGENTCORE_SESSION_ID=SESSION, AGENTCORE_SHELL_ID="named")
    with Shell() as first, pytest.raises(LinkError):
        for _ in first.stream(
            "echo old; until [[ -e ~/go ]]; do sleep 0.02; done; echo new; : >~/done; exit 3"
        ):
            first.detach()
    (service.home / "go").touch()
    eventually((service.home / "done").exists)
    with Shell() as passing:
        passing.exec("true")
        eventually(lambda: passing._client.shell.driver.is_idle)
    with Shell() as last:
        last.run(":")
    told = [message for message in caplog.messages if message in ("old", "new") or "exit code" in message]
    assert told == ["new", "The earlier cell ended with exit code 3."]


def test_a_restart_does_not_ask_for_a_shell_that_another_client_has(service, kernel):
    kernel.out(f"%agentcore connect --session-id {SESSION} --shell-id named")
    job = "%%agentcore background\necho $$ >~/pid; sleep 600"
    kernel.out(job)
    pid = eventually(lambda: (path := service.home / "pid").exists() and path.read_text().strip())
    with Shell(session_id=SESSION, shell_id="named") as other:
        other.run("kept=yes")
        kernel.await_status("Taken over")
        assert (kernel.run(job).status, is_running(pid)) == ("error", True)
        assert kernel.run("%agentcore terminal").status == "ok"
        kernel.restart()
        assert "Another client on this machine" in kernel.run("kept=no").error
        assert other.run("echo $kept").output == "yes\n"
