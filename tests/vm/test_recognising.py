"""Telling our shell and VM from new ones of the same ids, where the service is of little help."""

import asyncio
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest

from agentcore_kernel import LinkError, Shell, ShellLostError, stop_session
from agentcore_kernel.base import loop
from agentcore_kernel.emulator.shell_socket import ShellSocket
from agentcore_kernel.vm import dialler, vm
from agentcore_kernel.wire.link_state import Phase
from support import ROOT, SESSION, eventually, hurried

unhelpful = pytest.mark.parametrize("switches", [{"deny_reconnected": True}, {"status": "missing"}], ids=str)


def open_terminal(shell):
    terminal, shown = loop.submit(shell._client.open_terminal()).result(), bytearray()
    loop.call(terminal.screen.attach, shown.extend)
    eventually(lambda: b"@local" in shown)
    return terminal, shown


def test_a_cell_after_a_stop_that_is_slow_to_act_does_not_meet_the_old_shell(service, monkeypatch):
    with Shell() as shell:
        shell.run("old=yes")
        for _ in range(6):
            shell.run("printf 'old%.0s' {1..6000}")
        with monkeypatch.context() as patch:
            patch.setattr(service.emulator, "stop_vm", lambda key: True)
            stop_session(shell.session_id)
        service.behaviour.bandwidth = 1_000_000
        result = shell.run("echo [$old]; false")
        assert (result.output, result.exit_code, shell.shell_id in service.shells) == ("[]\n", 1, True)


def test_a_stop_waits_for_a_dial_that_is_on_its_way(service, settle, monkeypatch):
    open_socket, dialling = dialler.open_socket, threading.Event()

    async def open_slowly(*arguments):
        dialling.set()
        await asyncio.sleep(0.2)
        return await open_socket(*arguments)

    with Shell(bearer_token=service.keys.token) as warm_up:
        warm_up.run("true")
    monkeypatch.setattr(vm, "LOOK_EVERY", 2)
    with Shell(session_id=SESSION) as shell:
        shell.run("true")
        monkeypatch.setattr(dialler, "open_socket", open_slowly)
        service.cut()
        dialling.wait()
        stop_session(SESSION)
        settle()
    assert not service.emulator.vms


def test_a_terminal_does_not_adopt_the_shell_that_its_own_cut_dial_made(service, settle, monkeypatch):
    greet = ShellSocket._greet

    def cut_if_new(socket, shell, reconnected):
        if not reconnected and socket.shell_id.startswith("terminal"):
            socket.drop("1006")
        else:
            greet(socket, shell, reconnected)

    with Shell() as shell:
        terminal, _ = open_terminal(shell)
        monkeypatch.setattr(ShellSocket, "_greet", cut_if_new)
        service.stop_vms()
        settle()
        assert (terminal.link.phase, service.emulator.vms_started) == (Phase.ENDED, 2)


def cut_lives_short(service, **switches):
    """From now on each VM ends while its login profile still runs, so no shell can say whose it is."""
    vars(service.behaviour).update(profile_delay=60, vm_limit=1, **switches)


@pytest.mark.parametrize("switches", [{}, {"stop_with": "1006", "status": "missing"}], ids=str)
def test_vms_that_end_before_they_are_recognised_are_not_started_for_ever(service, settle, switches):
    with hurried(Shell(), unproven=0) as shell:
        running = shell.stream("echo on; sleep 600", timeout=30)
        next(running)
        usual = vars(service.behaviour).copy()
        cut_lives_short(service, **switches)
        with pytest.raises(LinkError, match="may have started a new VM"):
            list(running)
        settle()
        assert service.emulator.vms_started <= 3
        vars(service.behaviour).update(usual)
        with pytest.raises(ShellLostError):
            shell.run("true")
        assert shell.run("echo alive").output == "alive\n"


def test_a_terminal_does_not_start_vms_for_ever_that_end_while_it_opens(service, settle):
    cut_lives_short(service)
    with hurried(Shell(), unproven=0) as shell:
        terminal = loop.submit(shell._client.open_terminal()).result()
        settle()
        assert (terminal.link.phase, service.emulator.vms_started <= 3) == (Phase.FAILED, True)


@unhelpful
def test_drops_are_not_held_against_a_shell_that_is_recognised_after_each(service, switches):
    vars(service.behaviour).update(switches)
    with hurried(Shell(), unproven=0) as shell:
        for number in range(1, 5):
            assert shell.run("echo $((++runs))").output == f"{number}\n"
            generation = shell._client.shell.driver.link.generation
            service.cut()
            eventually(lambda before=generation: shell._client.shell.driver.link.generation > before)


def test_a_burst_of_drops_is_not_taken_for_vms_that_end(service, shell, monkeypatch):
    greet, cuts = ShellSocket._greet, iter(range(8))

    def greet_and_cut(socket, shell, reconnected):
        greet(socket, shell, reconnected)
        if next(cuts, None) is not None:
            socket.drop("1000")

    running = shell.stream("echo on; until [[ -e ~/go ]]; do sleep 0.1; done; echo done")
    seen = next(running)
    vars(service.behaviour).update(replay="detached", deny_reconnected=True)
    monkeypatch.setattr(ShellSocket, "_greet", greet_and_cut)
    service.cut()
    (service.home / "go").touch()
    assert (seen + "".join(running), list(cuts)) == ("on\ndone\n", [])


@unhelpful
def test_without_a_helper_a_quiet_terminal_survives_a_cut(service, switches):
    vars(service.behaviour).update(max_shells=1, replay="detached", **switches)
    with Shell() as shell:
        terminal, shown = open_terminal(shell)
        service.cut()
        eventually(lambda: terminal.link.generation == 2)
        loop.call(terminal.type, b"echo $((6 * 7))-up\n")
        eventually(lambda: b"42-up" in shown, 20)


@unhelpful
def test_without_a_helper_a_running_cell_outlives_a_cut_and_not_its_vm(service, settle, switches):
    vars(service.behaviour).update(max_shells=1, replay="detached", **switches)
    with Shell() as shell:
        running = shell.stream("echo on; sleep 1; echo more; sleep 8; echo done; sleep 600", timeout=60)
        seen = next(running)
        service.cut()
        while "done" not in seen:
            seen += next(running)
        service.stop_vms()
        with pytest.raises(ShellLostError):
            list(running)
        settle()
        assert service.emulator.vms_started == 2


def test_a_named_shell_that_someone_else_made_again_is_not_ended(service):
    service.behaviour.deny_reconnected = True
    with Shell(session_id=SESSION, shell_id="work") as first:
        first.run("true")
        first.detach()
        service.stop_vms()
        with Shell(session_id=SESSION, shell_id="work") as second:
            second.run("kept=yes")
        with suppress(ShellLostError):
            first.run("true")
        assert first.run("echo $kept").output == "yes\n"


def test_a_named_shell_starts_afresh_straight_after_a_stop(service):
    with Shell(shell_id="work", session_id=SESSION) as shell:
        shell.run("old=yes")
        stop_session(SESSION)
        assert shell.run("echo [$old]").output == "[]\n"


def test_a_shell_that_dies_while_the_helper_looks_at_it_is_no_survivor():
    script = f"""
source {ROOT}/agentcore_kernel/helper/bash/questions.bash
sleep 60 &
__ack_inspect $! && identity=$!:$born
__ack_survivors "$identity"
eval "really$(declare -f __ack_alive)"
__ack_alive() {{ really__ack_alive "$1" && kill -KILL $! && ! wait $!; }}
__ack_survivors "$identity"
"""
    ran = subprocess.run(["bash", "-c", script], capture_output=True, text=True, start_new_session=True)
    assert len(ran.stdout.split()) == 1


def test_a_dial_that_hangs_does_not_hold_up_the_other_links(service):
    with hurried(Shell(detach_after=0.1), redial=1) as shell:
        shell.run("kept=yes")
        eventually(lambda: not service.emulator.sockets)
        service.behaviour.refuse = ["unanswered"]
        loop.submit(shell._client.open_terminal()).result()
        eventually(lambda: not service.behaviour.refuse)
        assert shell.run("echo $kept", timeout=20).output == "yes\n"


def test_a_program_that_exits_after_an_idle_detach_waits_for_a_slow_dial_to_free_its_shell(service):
    code = f"""
from agentcore_kernel import Shell
Shell(session_id="{SESSION}", detach_after=0.1).run(":")
input()
"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as program:
        eventually(lambda: service.shells and not service.emulator.sockets)
        (vm,) = service.emulator.vms.values()
        vm.ready_at = time.monotonic() + 3
        program.communicate(b"\n")
    assert service.shells == {}


def test_a_detach_while_the_backlog_is_full_does_not_block_the_next_connection(service, shell, monkeypatch):
    monkeypatch.setattr("agentcore_kernel.shell.recovery.replay.MAX_BACKLOG", 100_000)
    running = shell.stream("echo on; until [[ -e ~/go ]]; do printf %020000d 1; sleep 0.01; done")
    next(running)
    vars(service.behaviour).update(replay="detached", latency=0.1)
    service.cut()
    eventually(lambda: shell._client.shell.driver.link.is_held)
    shell.detach()
    (service.home / "go").touch()
    assert shell.run("echo in", timeout=30).output == "in\n"
