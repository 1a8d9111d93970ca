"""Processes across drops, without a second shell, and at the end of their client or VM."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from agentcore_kernel import CellTimeoutError, LinkError, Shell, ShellLostError, stop_session
from support import cli, eventually, is_running
from support.proxy import Relay

SLEEPER = "echo $$; exec sleep 600"


@pytest.fixture
def relay(service):
    with Relay(service.endpoint) as relay:
        os.environ["AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"] = relay.endpoint
        yield relay


def start_sleeper(shell):
    process = shell.start(SLEEPER)
    return process, int(next(process.stream()))


@pytest.mark.parametrize("shells", [10, 1], ids=["helper", "borrowed"])
@pytest.mark.parametrize("replay", ["transcript", "detached"])
def test_a_cut_at_any_point_costs_no_byte_and_repeats_no_start(service, relay, replay, shells):
    vars(service.behaviour).update(replay=replay, max_shells=shells, replay_bytes=20_000)
    data = random.Random(1).randbytes(300_000)
    cuts = [(way, size) for way in ("up", "down") for size in (20, 300, 30_000, 350_000)]
    with Shell(journal=False) as shell:
        shell.exec("true")
        for count, (way, size) in enumerate(cuts, 1):
            relay.cut_after[way] = size
            result = shell.exec("printf x >>~/runs; cat; cat ~/runs >&2", input=data, text=False)
            assert (result.stdout == data, result.stderr, relay.cuts) == (True, b"x" * count, count)
    assert service.emulator.vms_started == 1


def test_a_start_that_timed_out_offline_never_runs_late(service, relay, shell):
    _, survivor = start_sleeper(shell)
    service.behaviour.refuse = ["internal"] * 100_000
    relay.cut_after["up"] = 30
    with pytest.raises(CellTimeoutError, match="killed on reconnect"):
        shell.exec(": >~/ran", timeout=0.3)
    service.go_offline()
    with pytest.raises(CellTimeoutError, match="did not run"):
        shell.exec(": >~/ran", timeout=0.3)
    service.go_online()
    assert (shell.exec("ls ~").stdout, is_running(survivor)) == ("", True)


def test_a_kill_made_offline_arrives_on_reconnect(service, shell):
    process, pid = start_sleeper(shell)
    service.go_offline()
    with pytest.raises(LinkError, match="killed on reconnect"):
        process.kill()
    service.go_online()
    eventually(lambda: not is_running(pid))


@pytest.mark.parametrize("ending", ["evict", "1000", "1006", "killed", "stop"])
def test_a_process_fails_with_its_vm_and_starts_no_other(service, settle, ending):
    service.behaviour.stop_with = "evict" if ending == "stop" else ending
    with Shell() as shell:
        process = shell.start("echo on; echo unread >&2; sleep 600")
        next(process.stream())
        shell.exec("true")
        stop_session(shell.session_id) if ending == "stop" else service.stop_vms()
        with pytest.raises(ShellLostError, match="not started again") as lost:
            process.wait()
        assert lost.value.stderr == "unread\n"
        with pytest.raises(ShellLostError):
            list(process.stream())
        settle()
        # Only a dial can tell a cut from the end of the VM.
        assert service.emulator.vms_started == 1 + (ending in ("evict", "1000", "1006"))
        assert not service.shells
        assert shell.exec("echo new").stdout == "new\n"


def test_a_process_fails_with_its_helper_and_outlives_the_cells_shell(service, shell):
    process, pid = start_sleeper(shell)
    psutil.Process(pid).parents()[1].terminate()
    with pytest.raises(ShellLostError):
        process.wait()
    eventually(lambda: not is_running(pid))

    cat = shell.start("cat")
    with pytest.raises(ShellLostError):
        shell.run("kill -KILL $$")
    cat.send("still here")
    cat.close_stdin()
    assert cat.wait().stdout == "still here"
    eventually(lambda: not service.shells)


@pytest.mark.parametrize("leave", [Shell.close, Shell.detach])
def test_processes_end_with_their_client_and_daemons_stay(service, leave):
    with Shell(session_id="s" * 33) as shell:
        process, pid = start_sleeper(shell)
        daemon = int(shell.exec("sleep 600 &>/dev/null & echo $!").stdout)
        leave(shell)
        with pytest.raises(LinkError, match="ends processes"):
            process.wait()
        eventually(lambda: not is_running(pid) and not service.emulator.sockets)
        assert is_running(daemon)
        psutil.Process(daemon).kill()


def test_processes_end_once_a_killed_client_could_no_longer_be_retrying(service):
    program = f"""if True:
        import os
        from agentcore_kernel import Shell
        from agentcore_kernel.helper import exchange
        exchange.SPARE_PATIENCE = 1
        print(next(Shell(retry_for=1, stop_on_close=False).start({SLEEPER!r}).stream()), flush=True)
        os._exit(0)"""
    pid = subprocess.check_output([sys.executable, "-c", program])
    eventually(lambda: not is_running(pid) and not service.shells)


def test_a_quiet_process_is_kept_and_keeps_an_idle_shell_attached(service, monkeypatch):
    monkeypatch.setattr("agentcore_kernel.helper.exchange.PATROL_SECONDS", 0.2)
    monkeypatch.setattr("agentcore_kernel.helper.exchange.SPARE_PATIENCE", 2)
    # The helper takes longer to open than the shell may idle.
    service.behaviour.profile_delay = 1
    with Shell(retry_for=1, detach_after=0.2) as shell:
        assert shell.start("sleep 4; echo done").wait().stdout == "done\n"
        eventually(lambda: not service.emulator.sockets)


@pytest.mark.parametrize("cause", ["quota", "presigned"])
def test_without_a_second_shell_exec_borrows_the_cells(image, service, monkeypatch, cause):
    monkeypatch.setattr("agentcore_kernel.client.launcher.WAITING_SECONDS", 2)
    service.behaviour.max_shells = 1 if cause == "quota" else 10
    url = cli("presign").strip() if cause == "presigned" else None
    data = random.Random(1).randbytes(200_000)
    with Shell(presigned_url=url) as shell:
        shell.run("cd /usr; export a=1; while sleep 0.01; do echo chatter; done & (exit 7)")
        assert shell.exec("cat; echo $a $PWD >&2", input=data, text=False).stdout == data
        with pytest.raises(CellTimeoutError) as late:
            shell.exec(SLEEPER, timeout=1)
        assert not is_running(late.value.stdout)
        both = ThreadPoolExecutor().map(shell.exec, ["echo $a", "pwd"])
        assert [each.stdout for each in both] == ["1\n", "/usr\n"]
        with pytest.raises(LinkError, match="needs a second shell"):
            shell.start("true")
        assert shell.run("echo $?; kill $!").output.replace("chatter\n", "").startswith("7\n")
        assert "7770" not in shell.run("echo").output
