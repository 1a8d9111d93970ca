"""A poor link costs no cell and no shell."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentcore_kernel import AgentCoreError, Shell
from support import eventually, hurried, noise

MEGABIT = 125_000


def test_a_stall_is_not_taken_for_a_prompt(image, service, shell):
    shell.run("cd")
    shell.exec("true")
    service.behaviour.stall_for = 3
    running = shell.stream("printf 'Working: '; until [[ -e go ]]; do sleep 0.02; done; echo done")
    first = next(running)
    (socket,) = (each for each in service.emulator.sockets if each.shell_id == shell.shell_id)
    service.call(lambda: socket.drop("stall"))
    (service.home / "go").touch()
    assert first + "".join(running) == "Working: done\n"


def test_a_stall_is_not_taken_for_an_earlier_cell(service):
    with Shell(shell_id="named", detach_after=60) as shell:
        shell.run("true")
        eventually(lambda: shell._client.shell.driver.is_idle)
        with service.link_stalled("named"):
            eventually(lambda: any(socket._up.waiting_bytes > 20 for socket in service.emulator.sockets))
            running = ThreadPoolExecutor().submit(shell.run, "echo in")
            service.cut("stall")
            eventually(lambda: not any(socket._up.waiting_bytes for socket in service.emulator.sockets))
        assert (running.result(30).output, running.result().notices) == ("in\n", ())


@pytest.mark.parametrize("shells", [10, 1], ids=["helper", "no helper"])
def test_interrupting_a_flood_on_a_slow_link_keeps_the_shell(service, shell, shells):
    service.behaviour.max_shells = shells
    shell.run("kept=yes")
    service.behaviour.bandwidth = MEGABIT
    with pytest.raises(TimeoutError, match=r"limit of 1 s\.$"):
        shell.run("yes", timeout=1)
    assert shell.run("echo $kept").output == "yes\n"


def test_an_unanswered_reconnect_is_soon_tried_again(service, shell):
    shell.run("kept=yes")
    service.behaviour.refuse = ["unanswered"]
    service.cut()
    assert shell.run("echo $kept", timeout=40).output == "yes\n"


def test_a_large_cell_gets_through_a_slow_proxy_that_buffers(service):
    with hurried(Shell(), heartbeat=2, silence=2) as shell:
        shell.run("true")
        service.behaviour.bandwidth = MEGABIT
        assert shell.run(f"# {noise(600_000)}\necho in", timeout=40).output == "in\n"
        assert service.emulator.upgrades.count(shell.shell_id) == 1


def test_a_slow_login_profile_does_not_cost_the_helper(service, shell):
    shell.run("kept=yes")
    with (service.home / ".bash_profile").open("a") as profile:
        profile.write("sleep 22\n")
    with pytest.raises(TimeoutError):
        shell.run("bash -c \"trap '' INT; sleep 600\"", timeout=0.5)
    assert shell.run("echo $kept").output == "yes\n"


def test_a_paused_stream_holds_back_its_command_and_loses_nothing(service, shell):
    service.behaviour.slow_reader_limit = 600
    running = shell.stream("echo on; head -c 90M /dev/zero; : >~/ended")
    size = len(next(running))
    (socket,) = (each for each in service.emulator.sockets if each.shell_id == shell.shell_id)
    eventually(lambda: (service.home / "ended").exists() or time.monotonic() - socket._last_drained > 2, 60)
    assert not (service.home / "ended").exists()
    assert size + sum(map(len, running)) == 3 + 90 * 2**20


def test_a_paused_stream_can_still_time_out(service, shell):
    running = shell.stream("kept=yes; cat /dev/zero", timeout=6)
    next(running)
    assert shell.run("echo $kept").output == "yes\n"
    with pytest.raises(TimeoutError):
        list(running)


FULL_DISK = """
import resource
from agentcore_kernel import Shell

with Shell() as shell:
    shell.run("cd")
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    running = shell.stream("echo on; until [[ -e go ]]; do sleep 0.02; done; head -c 12M /dev/zero; : >ended")
    print(next(running), end="", flush=True)
    input()
    print(sum(map(len, running)), shell.run("echo alive").output, end="")
"""


def test_a_full_local_disk_costs_no_output_while_catching_up(service):
    command = [sys.executable, "-c", FULL_DISK]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
        try:
            assert client.stdout.readline() == "on\n"
            service.go_offline()
            (service.home / "go").touch()
            eventually((service.home / "ended").exists)
            service.go_online()
            eventually(lambda: len(service.emulator.sockets) == 2)
            # The reader stays paused for as long as the journal is being read.
            (helper,) = (each for each in service.emulator.sockets if not each.shell_id.startswith("cells"))
            eventually(lambda: time.monotonic() - helper._last_drained > 2, 60)
            assert client.communicate("\n", 60)[0] == f"{12 * 2**20} alive\n"
        finally:
            client.kill()


def test_an_error_while_catching_up_fails_the_link_and_the_next_cell_tries_again(service, shell, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    running = shell.stream("kept=yes; echo on; until [[ -e ~/go ]]; do sleep 0.02; done", timeout=30)
    next(running)
    with monkeypatch.context() as patch, pytest.raises(AgentCoreError, match="No space left"):
        patch.setattr("agentcore_kernel.shell.recovery.transcript.Transcript.find_place", fail)
        service.cut()
        list(running)
    (service.home / "go").touch()
    assert shell.run("echo $kept").output == "yes\n"
