"""A VM that ended stays ended, since any dial could start a billed one."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import agentcore_kernel
from agentcore_kernel import AgentCoreError, AsyncShell, Shell, ShellLostError
from agentcore_kernel.account.sessions import recorded
from support import SESSION, cli, eventually

ENDINGS = ["evict", "1000", "1006", "killed"]


def listed():
    return [record.session_id for record in recorded()]


def open_helper(service, shell):
    with pytest.raises(TimeoutError):
        shell.run("sleep 60", timeout=0.1)
    eventually(lambda: len(service.shells) == 2)


@pytest.mark.parametrize("how", [*ENDINGS, "silence"])
def test_after_a_stop_by_another_process_nothing_dials_until_the_user_acts(service, settle, how):
    service.behaviour.stop_with = how
    with Shell() as shell:
        open_helper(service, shell)
        dials = len(service.emulator.upgrades)
        assert "is stopped" in cli("stop", shell.session_id)
        settle()
        assert (len(service.emulator.upgrades), service.emulator.vms, listed()) == (dials, {}, [])
        (notice,) = shell.run("true").notices
        assert "new VM" in notice
        assert shell.session_id in notice
        assert listed() == [shell.session_id]
    assert (service.emulator.vms_started, service.emulator.vms) == (2, {})


def test_a_stop_fails_the_running_cell_and_those_that_wait(service, settle):
    async def main():
        async with AsyncShell() as shell:
            running = shell.stream("echo on; sleep 60")
            await anext(running)
            work = asyncio.gather(anext(running), shell.run("true"), return_exceptions=True)
            await asyncio.to_thread(cli, "stop", shell.session_id)
            return await asyncio.wait_for(work, 30)

    for failure in asyncio.run(main()):
        assert isinstance(failure, ShellLostError)
        assert "stopped" in str(failure)
    settle()
    assert service.emulator.vms_started == 1


def test_a_client_that_was_offline_during_a_stop_does_not_dial_on_its_return(service, settle):
    with Shell(session_id=SESSION) as shell:
        shell.run("true")
        service.go_offline()
        cli("stop", SESSION)
        service.go_online()
        settle()
    settle()
    assert service.emulator.vms_started == 1


def test_one_users_act_does_not_wake_another_client(service, settle):
    with Shell(session_id=SESSION) as idle, Shell(session_id=SESSION) as active:
        idle.run("true")
        cli("stop", SESSION)
        active.run("true")
        active.close()
        settle()
        assert service.emulator.upgrades.count(idle.shell_id) == 1


@pytest.mark.parametrize("how", ENDINGS)
@pytest.mark.parametrize("status", ["first", "missing"])
def test_a_vm_that_ends_elsewhere_is_started_once_at_most_and_stays_listed(service, settle, how, status):
    vars(service.behaviour).update(stop_with=how, status=status)
    with Shell(session_id=SESSION) as shell:
        open_helper(service, shell)
        service.stop_vms()
        settle()
        eventually(lambda: not service.emulator.sockets)
        assert (service.emulator.vms_started <= 2, service.shells, listed()) == (True, {}, [SESSION])
        result = shell.run("echo alive")
        assert result.output == "alive\n"
        assert SESSION in result.notices[0]


def test_an_idle_client_does_not_start_an_expired_vm_for_ever(service, settle):
    with Shell() as shell:
        shell.run("true")
        (vm,) = service.emulator.vms.values()
        vm.ready_at -= service.behaviour.vm_limit
        settle()
        # A connection would keep the new VM until it expires too.
        eventually(lambda: not service.emulator.sockets)
        assert service.emulator.vms_started == 2


def test_without_a_helper_an_ended_vm_is_still_noticed(service, settle):
    vars(service.behaviour).update(max_shells=1, status="missing")
    with Shell() as shell:
        shell.run("true")
        service.stop_vms()
        settle()
        assert (service.emulator.vms_started, service.shells) == (2, {})


def test_closing_stops_the_vm_that_its_own_look_started(service, settle):
    with Shell() as shell:
        shell.run("true")
        service.stop_vms()
        settle()
    assert (service.emulator.vms, listed()) == ({}, [])


@contextmanager
def vm_started_again_by_another(service):
    """Gives a shell whose VM ended while it was detached, and the shell that then started a new one."""
    with Shell(detach_after=0.1) as first:
        first.run("true")
        eventually(lambda: not service.emulator.sockets)
        service.stop_vms()
        with Shell(session_id=first.session_id) as second:
            second.run("kept=yes")
            yield first, second


def test_a_close_after_an_idle_detach_leaves_a_vm_that_someone_else_has_used_since(service):
    with vm_started_again_by_another(service) as (first, second):
        first.close()
        assert second.run("echo $kept").output == "yes\n"


def test_a_vm_that_someone_else_started_under_the_same_id_is_not_stopped(service, caplog):
    with vm_started_again_by_another(service) as (first, second):
        with pytest.raises(ShellLostError):
            first.run("true")
        first.close()
        assert second.run("echo $kept").output == "yes\n"
    assert (service.emulator.vms_started, listed()) == (2, [first.session_id])
    assert "left to expire" in caplog.text


def test_a_vm_is_listed_while_it_starts(service):
    service.behaviour.start_delay = 60
    with ThreadPoolExecutor() as pool, Shell() as shell:
        running = pool.submit(shell.run, "true")
        eventually(lambda: service.emulator.vms)
        assert listed() == [shell.session_id]
        agentcore_kernel.stop_session(shell.session_id)
        with pytest.raises(ShellLostError, match="stopped"):
            running.result(30)
    assert (service.emulator.vms, listed()) == ({}, [])


@pytest.mark.parametrize("endpoint", [None, "http://127.0.0.1:9"], ids=["refused", "unreachable"])
def test_a_vm_that_never_started_is_not_listed(service, endpoint):
    service.behaviour.refuse = ["denied"]
    os.environ["AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"] = endpoint or service.endpoint
    with Shell(stop_on_close=False) as shell, pytest.raises(AgentCoreError):
        shell.run("true")
    assert listed() == []


def test_closing_after_an_idle_detach_frees_the_shell(service):
    with Shell(session_id=SESSION, detach_after=0.05) as shell:
        shell.run("true")
        eventually(lambda: not service.emulator.sockets)
    eventually(lambda: not service.shells)


def test_closing_after_an_idle_detach_and_a_stop_starts_nothing(service, settle):
    with Shell(session_id=SESSION, detach_after=0.05) as shell:
        shell.run("true")
        eventually(lambda: not service.emulator.sockets)
        cli("stop", SESSION)
    settle()
    assert service.emulator.vms_started == 1


@pytest.mark.parametrize("outage", ["refusals", "silence"])
def test_a_shell_that_is_closed_while_the_link_is_down_is_freed_on_its_return(service, settle, outage):
    with Shell(session_id=SESSION) as shell:
        open_helper(service, shell)
        service.behaviour.refuse = ["internal"] * 100_000
        service.cut("1006" if outage == "refusals" else outage)
    service.go_online()
    settle()
    assert (service.shells, service.emulator.vms_started) == ({}, 1)


def test_a_shell_that_its_client_could_not_free_is_freed_by_the_next(service, settle):
    service.behaviour.max_shells = 1
    with Shell(session_id=SESSION, retry_for=0.1) as first:
        first.run("true")
        service.go_offline()
    settle()
    service.go_online()
    with Shell(session_id=SESSION) as second:
        second.run("true")
        assert list(service.shells) == [second.shell_id]
