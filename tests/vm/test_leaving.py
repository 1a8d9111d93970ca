"""A shell that is closed or detached holds no connection, since any would keep a VM billed."""

import asyncio
import threading
from contextlib import suppress

import pytest

from agentcore_kernel import AgentCoreError, AsyncShell, CellInterruptedError, LinkError, Shell
from agentcore_kernel.client.job import Job
from agentcore_kernel.vm.destination import Destination
from support import eventually


def test_a_detached_shell_is_attached_by_the_next_use(service, shell):
    shell.run("kept=yes")
    shell.detach()
    eventually(lambda: not service.emulator.sockets)
    assert shell.run("echo $kept").output == "yes\n"


def test_an_idle_shell_is_detached_so_that_its_vm_can_expire(service):
    with Shell(detach_after=0.1) as shell:
        shell.run("kept=yes")
        eventually(lambda: not service.emulator.sockets)
        result = shell.run("echo $kept")
    assert result.output == "yes\n"
    assert "detached" in result.notices[0]


@pytest.mark.parametrize("leave", ["detach", "close"])
def test_a_shell_that_is_left_keeps_no_task_waiting(service, settle, leave):
    with Shell(detach_after=3600) as shell:
        shell.run("true")
        service.cut()
        shell.run("true")
        getattr(shell, leave)()
        settle()


def test_a_slow_exit_trap_does_not_start_the_vm_again(service, settle):
    with Shell() as shell:
        shell.run("trap 'sleep 60' EXIT")
        service.behaviour.latency = 0.4
    settle()
    assert not service.emulator.vms


@pytest.mark.parametrize("name", [None, "named"])
def test_work_that_is_queued_at_close_fails_and_never_runs(service, settle, tmp_path, name):
    (tmp_path / "file").touch()

    async def main():
        async with AsyncShell(shell_id=name) as shell:
            running = shell.stream("echo on; sleep 60")
            await anext(running)
            work = [shell.run(f": >{tmp_path}/ran"), shell.put("file", f"{tmp_path}/ran")]
            queued = asyncio.gather(*work, return_exceptions=True)
            await asyncio.sleep(0)
        return await asyncio.wait_for(queued, 30)

    for failure in asyncio.run(main()):
        assert isinstance(failure, AgentCoreError)
        assert "closed" in str(failure)
    settle()
    assert len(service.emulator.vms) == bool(name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("stage", ["finding its target", "starting its VM"])
def test_a_shell_that_is_closed_while_it_connects_leaves_no_vm(service, settle, monkeypatch, stage):
    found, find = threading.Event(), Destination.find
    monkeypatch.setattr(Destination, "find", lambda *given: found.wait() and find(*given))

    async def main():
        async with AsyncShell() as shell:
            running = asyncio.create_task(shell.run("true"))
            await asyncio.sleep(0)
            if stage == "starting its VM":
                service.behaviour.start_delay = 60
                found.set()
                eventually(lambda: service.emulator.vms)
        found.set()
        with pytest.raises(AgentCoreError, match="closed"):
            await running

    try:
        asyncio.run(main())
    finally:
        found.set()
    settle()
    assert not service.emulator.vms


def test_detaching_from_a_quiet_cell_leaves_no_helper_open(service, settle, shell):
    running = shell.stream("printf 'Sure? '; sleep 60")
    next(running)
    # The look for a prompt falls due while the link is closing.
    with service.stalled():
        shell.detach()
    settle()
    eventually(lambda: not service.emulator.sockets)


def test_a_takeover_during_a_cell_frees_the_helper(service, settle, shell):
    running = shell.stream("echo on; sleep 60")
    next(running)
    shell.exec("true")
    assert len(service.emulator.sockets) == 2
    (main,) = (socket for socket in service.emulator.sockets if socket.shell_id == shell.shell_id)
    service.call(lambda: main.drop("4000"))
    with pytest.raises(LinkError, match="took over"):
        list(running)
    settle()
    eventually(lambda: not service.emulator.sockets)


def test_an_interrupt_that_meets_a_timeout_of_the_works_own_is_not_lost():
    async def work(job):
        with suppress(TimeoutError):
            async with asyncio.timeout(0):
                # The timeout's cancel comes first, and the task has yet to see it.
                job.interrupt()
                await asyncio.Event().wait()
        await asyncio.Event().wait()

    with pytest.raises(CellInterruptedError):
        Job(work).outcome.result(10)
