"""What the clients on one machine know of each other."""

import subprocess
import sys

import pytest

from agentcore_kernel import LinkError, Shell, list_sessions
from agentcore_kernel.account import sessions
from agentcore_kernel.base import loop
from agentcore_kernel.vm.presence import Life, Standing
from agentcore_kernel.wire.link_state import Phase
from support import SESSION, eventually

AWAIT_GO = "echo on; until [[ -e ~/go ]]; do sleep 0.02; done; echo whole"


def standing():
    return Standing.of(sessions.recorded()[0])


def test_a_vm_runs_while_a_client_is_connected_however_that_ends(service):
    code = (
        f"from agentcore_kernel import Shell; s = Shell(session_id='{SESSION}'); s.run(':'); print(); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-uc", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        assert (standing().life, [use.pid for use in standing().uses]) == (Life.RUNNING, [other.pid])
        # As when a kernel has been connected for long, and has run nothing.
        sessions.amend(sessions.recorded()[0], {"last_used": sessions.recorded()[0].last_used - 3600})
        other.kill()
    assert (standing().life, standing().uses) == (Life.IDLE, [])
    sessions.amend(sessions.recorded()[0], {"idle_limit": 1e-9})
    assert standing().life is Life.EXPIRED


@pytest.mark.parametrize("act", ["cell", "exec", "terminal"])
def test_a_sessions_age_is_that_of_its_present_vm(service, act):
    with Shell(session_id=SESSION) as first:
        first.run("true")
    started = list_sessions()[0].started
    for is_new in (False, True):
        if is_new:
            service.stop_vms()
        with Shell(session_id=SESSION) as shell:
            if act == "terminal":
                terminal, shown = loop.submit(shell._client.open_terminal()).result(), bytearray()
                loop.call(terminal.screen.attach, shown.extend)
                eventually(lambda shown=shown: b"@local" in shown)
                assert (b"had ended. This is a new VM" in shown) == is_new
            else:
                (shell.run if act == "cell" else shell.exec)("true")
        assert (list_sessions()[0].started > started) == is_new


@pytest.mark.parametrize("act", ["run", "exec"])
def test_a_detached_client_leaves_the_shell_to_one_that_uses_it(service, act):
    with Shell() as first:
        first.run("kept=yes")
        first.detach()
        with Shell(session_id=first.session_id, shell_id=first.shell_id) as second:
            running = second.stream(AWAIT_GO)
            next(running)
            with pytest.raises(LinkError, match="Another client on this machine"):
                getattr(first, act)("true")
            (service.home / "go").touch()
            assert "".join(running).strip() == "whole"
        assert first.run("echo $kept").output == "yes\n"


def test_a_redial_does_not_take_back_a_shell_that_was_claimed_meanwhile(service):
    with Shell(session_id=SESSION, shell_id="named", retry_delays="600") as first:
        first.run("true")
        link = first._client.shell.driver.link
        service.go_offline()
        eventually(lambda: link.state.value.attempt > 1 and link.state.value.next_try)
        service.go_online()
        with Shell(session_id=SESSION, shell_id="named") as second:
            second.run("kept=yes")
            loop.call(link.start)
            eventually(lambda: link.phase is Phase.FAILED)
            assert second.run("echo $kept").output == "yes\n"


def test_a_client_that_closes_does_not_end_a_shell_that_another_has_taken_up(service):
    with Shell(session_id=SESSION, detach_after=0.1) as first:
        first.run("kept=yes")
        eventually(lambda: first._client.state.value.phase is Phase.DETACHED)
        with Shell(session_id=SESSION, shell_id=first.shell_id) as second:
            second.run("true")
            first.close()
            assert second.run("echo $kept").output == "yes\n"
