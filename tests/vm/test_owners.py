"""No VM outlives the program that owns it, and one that was kept stays."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

from agentcore_kernel import CommandError, Shell, list_sessions
from support import SESSION, cli, eventually, is_running, program, watchdogs

WAIT = "print('ready', flush=True); input()"


@contextmanager
def waiting_program(code, **options):
    with program(f"{code}\n{WAIT}", **options) as running:
        assert running.stdout.readline() == "ready\n"
        yield running


def kill(running, number=signal.SIGKILL):
    """Returns once its watchdog has done all that it will."""
    guards = watchdogs(running.pid)
    os.killpg(running.pid, number)
    eventually(lambda: not any(is_running(each.pid) for each in guards))
    return guards


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_one_watchdog_stops_all_that_a_killed_script_would_have(service, number):
    code = f"""
        owned = [Shell(), Shell(name="named"), Shell(session_id={SESSION!r}, stop_on_close=True)]
        kept = [Shell(stop_on_close=False, name="kept"), Shell(name="detached")]
        for shell in owned + kept:
            shell.exec("true")
        kept[1].detach()"""
    with waiting_program(code) as running:
        assert len(kill(running, number)) == 1
    assert (len(service.emulator.vms), {each.name for each in list_sessions()}) == (2, {"kept", "detached"})


def test_it_has_what_the_script_knew(service):
    """A token that was a keyword, and an endpoint that was set after the watchdog began."""
    endpoint = os.environ.pop("AWS_ENDPOINT_URL_BEDROCK_AGENTCORE")
    del os.environ["AWS_ACCESS_KEY_ID"]
    code = f"""
        Shell("local").exec("true")
        os.environ["AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"] = {endpoint!r}
        Shell(bearer_token=os.environ["EMULATOR_BEARER_TOKEN"]).exec("true")"""
    with waiting_program(code) as running:
        assert service.keys.token not in " ".join(watchdogs(running.pid)[0].cmdline())
        kill(running)
    assert (service.emulator.vms_started, service.emulator.vms, list_sessions()) == (1, {}, [])


def test_a_pools_workers_just_exit_and_spare_their_parents_vm(service):
    code = """
        import multiprocessing
        (parent := Shell()).run("kept=yes")
        def work(_):
            try:
                parent.run("true")
            except UsageError as error:
                parent.close()
                return parent.session_id in str(error) and Shell().run("true").exit_code == 0
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(work, range(3)) == [True] * 3
        assert parent.run("echo $kept").output == "yes\\n"
        if not os.fork():
            os.setsid()
            os.read(0, 1)
            os._exit(0)"""
    with waiting_program(code) as running:
        eventually(lambda: len(service.emulator.vms) == 1)
        # The child that lives on must not keep the watchdog waiting.
        kill(running)
        assert (service.emulator.vms_started, service.emulator.vms) == (4, {})


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_watchdog_that_dies_is_replaced(service, number):
    with waiting_program("Shell().exec('true')") as running:
        (first,) = watchdogs(running.pid)
        first.send_signal(number)
        eventually(lambda: set(watchdogs(running.pid)) - {first})
        kill(running)
    assert not service.emulator.vms


def test_a_kernel_goes_on_when_its_watchdog_is_killed(service, kernel):
    kernel.out("%agentcore connect --stop-on-close on")
    watchdogs(kernel.manager.provisioner.pid)[0].kill()
    kernel.out("%agentcore connect --new\n%agentcore stop\ntrue")
    kernel.manager.shutdown_kernel(now=True)
    eventually(lambda: not service.emulator.vms)


@pytest.mark.parametrize("words", [["exec", "--", "sleep", "600"], ["start"], ["doctor", "--probe"]])
def test_a_command_that_is_killed_leaves_no_vm(service, words):
    service.behaviour.start_delay = 0 if words[0] == "exec" else 60
    with subprocess.Popen(["agentcore-kernel", *words], stdin=PIPE, start_new_session=True) as running:
        eventually(lambda: service.emulator.vms)
        kill(running)
    assert (service.emulator.vms, list_sessions()) == ({}, [])


def test_stop_on_close_stops_a_new_id_and_spares_a_vm_that_was_joined(service):
    with Shell(session_id=SESSION, stop_on_close=True) as shell:
        shell.run("true")
    cli("exec", "--session-id", f"{SESSION}-2", "--stop-on-close", "on", "--", "true")
    assert (service.emulator.vms_started, service.emulator.vms) == (2, {})
    cli("start", "--name", "held")
    cli("exec", "--session-id", "held", "--stop-on-close", "on", "--", "true")
    assert len(service.emulator.vms) == 1


def test_success_keeps_only_the_vm_of_a_run_that_failed(service, capsys):
    with Shell(stop_on_close="success") as shell:
        shell.run("false")
    with pytest.raises(SystemExit), Shell(stop_on_close="success") as shell:
        shell.run("true")
        sys.exit(0)
    assert not service.emulator.vms
    with pytest.raises(CommandError), Shell(stop_on_close="success") as shell:
        shell.exec("echo clue >~/f")
        shell.run("false", check=True)
    assert service.shells == {}
    (line,) = (line for line in capsys.readouterr().err.splitlines() if " exec " in line)
    assert cli(*line.replace("COMMAND", f"cat {service.home}/f").split()[1:]) == "clue\n"


def test_success_keeps_it_for_a_command_a_script_and_a_notebook(service, start_kernel):
    os.environ["AGENTCORE_STOP_ON_CLOSE"] = "success"
    cli("exec", "--", "true")
    assert "is kept" in cli("exec", "--", "false", exit_code=1)
    with program("Shell().run('false', check=True)", stderr=PIPE) as running:
        assert "is kept" in running.stderr.read()
    for name, last in [("agentcore-bash", "true"), ("agentcore-bash", "false"), ("python3", "1 / 0")]:
        kernel = start_kernel(name)
        assert (
            "is kept"
            in kernel.run("%load_ext agentcore_kernel\n%agentshell " * (name == "python3") + "false").stderr
        )
        kernel.run(last)
        kernel.close()
    assert (service.emulator.vms_started, len(service.emulator.vms), service.shells) == (6, 4, {})


def test_a_vm_that_cannot_be_recorded_is_stopped_or_named(service):
    Path(os.environ["JUPYTER_DATA_DIR"]).touch()
    with waiting_program("Shell().exec('true')") as running:
        kill(running)
    assert not service.emulator.vms
    said = cli("exec", "--stop-on-close", "off", "--", "true")
    ((_, session),) = service.emulator.vms
    assert f"Session {session} is not recorded" in said


def test_the_emulator_ends_every_process_of_a_vm_and_no_other(service):
    jobs = "for way in nohup 'setsid env -i'; do $way sleep 600 &>/dev/null & echo $!; done"
    with Shell() as other:
        others = other.exec(jobs).stdout.split()
        with Shell() as shell:
            pids = shell.exec(jobs).stdout.split() + shell.run(f"({jobs})").output.split()
            assert [psutil.pid_exists(int(pid)) for pid in pids] == [True] * 4
        eventually(lambda: not any(map(is_running, pids)))
        assert all(map(is_running, others))


def test_success_knows_how_a_script_or_a_notebook_ended(service, start_kernel, tmp_path):
    os.environ["AGENTCORE_STOP_ON_CLOSE"] = "success"
    for code, kept in [(0, 0), (3, 1)]:
        assert program(f"Shell().exec('true'); import sys; sys.exit({code})").wait() == code
        assert len(service.emulator.vms) == kept
    with open("log", "w") as log:
        kernel = start_kernel(stderr=log)
    kernel.start(f": >{tmp_path}/on; sleep 600")
    eventually((tmp_path / "on").exists)
    kernel.close()
    assert (len(service.emulator.vms), "is kept" in Path("log").read_text()) == (2, True)


def test_the_watchdog_spares_a_vm_that_was_started_again_while_its_owner_slept(service):
    Path("gone").mkdir()
    with waiting_program(
        "os.rmdir(os.getcwd()); Shell(name='first').exec('true'); Shell().exec('true')", cwd="gone"
    ) as running:
        running.send_signal(signal.SIGSTOP)
        session = next(each.session_id for each in list_sessions() if each.name)
        cli("stop", session)
        cli("start", "--session-id", session)
        kill(running)
    assert [each for _, each in service.emulator.vms] == [session]


def test_a_client_without_cells_spares_a_vm_that_another_started(service, caplog, monkeypatch):
    monkeypatch.setattr("agentcore_kernel.vm.record.REFRESH_SECONDS", 0)
    with Shell(detach_after=0.05) as away:
        away.exec("true")
        eventually(lambda: not service.shells)
        service.stop_vms()
        cli("start", "--session-id", away.session_id)
        away.exec("true")
    assert (len(service.emulator.vms), "had ended" in caplog.text) == (1, True)
    with Shell() as offline:
        offline.exec("true")
        service.go_offline()
        eventually(lambda: offline._client.lifetime.is_out_of_sight)
        service.stop_vms()
        service.go_online()
        eventually(lambda: offline._client.lifetime.why_ended)
    assert f"{offline.session_id} is left to expire" in caplog.text
