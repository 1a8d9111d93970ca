"""No VM starts unannounced, and no work moves to another folder unnoticed."""

import os
from pathlib import Path

import fsspec
import pytest

from agentcore_kernel import AgentCoreError, Shell, ShellLostError, list_sessions
from agentcore_kernel.account import sessions
from agentcore_kernel.base import loop
from agentcore_kernel.emulator.behaviour import HARNESS_ARN, LOCAL_ARN
from agentcore_kernel.files.operations import resolve
from support import SESSION, cli, eventually

ACTS = {
    "run": lambda shell: shell.run("true"),
    "exec": lambda shell: shell.exec("true"),
    "files": lambda shell: shell.files.ls("/"),
    "invoke": lambda shell: shell.invoke("true"),
}


@pytest.mark.parametrize("act", ACTS)
def test_the_library_says_once_that_it_started_a_vm_or_found_another(service, caplog, act):
    with Shell(stop_on_close=False) as first:
        ACTS[act](first)
        ACTS[act](first)
        first.run("true")
    (said,) = caplog.messages
    assert "Started a new VM" in said and first.session_id in said
    service.stop_vms()
    with Shell(session_id=first.session_id) as second:
        ACTS[act](second)
    assert caplog.messages[1:] == [
        f"The VM of session {first.session_id} had ended. This is a new VM, without its files."
    ]


def test_a_command_and_a_url_are_quiet_only_on_the_vm_that_was_there(service, caplog):
    session = cli("start", "--name", "box").split()[0]
    assert cli("exec", "--session-id", "box", "--", "echo", "hi") == "hi\n"
    service.stop_vms()
    assert f"{session} had ended" in cli("exec", "--session-id", "box", "--", "true")
    service.stop_vms()
    assert fsspec.filesystem("agentcore").isdir("agentcore://box/")
    assert f"{session} had ended" in caplog.text


def test_a_vm_that_was_still_starting_is_named_when_it_is_left(service, caplog):
    service.behaviour.start_delay = 60
    with Shell(stop_on_close=False, protocol="http") as shell, pytest.raises(TimeoutError):
        shell.invoke("true", timeout=0.5)
    assert f"may have been started, as session {shell.session_id}" in caplog.text


@pytest.mark.parametrize("target", [LOCAL_ARN, HARNESS_ARN])
def test_past_the_targets_own_idle_limit_nothing_dials_to_free_a_shell(service, settle, target):
    service.behaviour.vm_idle_limit = 1
    with Shell(target, session_id=SESSION, detach_after=0.05) as shell:
        shell.run("true")
        eventually(lambda: not service.emulator.vms and shell._client.lifetime.is_overdue)
    settle()
    assert (service.emulator.vms_started, sessions.recorded()[0].idle_limit) == (1, 1)


def test_a_limit_that_may_not_be_read_is_taken_to_be_the_usual(service):
    service.behaviour.unlistable = ["runtime"]
    assert "denied" not in cli("start")
    assert sessions.recorded()[0].idle_limit == 900


def test_the_command_line_refuses_a_stopped_session_until_it_is_started(service):
    Path("src").mkdir()
    session = cli("start", HARNESS_ARN).split()[0]
    cli("stop", session)
    for words in (["put", "src", "/tmp"], ["get", "/tmp", "."], ["invoke", "true"], ["presign"], ["doctor"]):
        assert f"start --session-id {session}" in cli(*words, "--session-id", session, exit_code=1)
    assert "was stopped" in cli("exec", "--session-id", session, "--", "true", exit_code=255)
    assert service.emulator.vms_started == 1
    cli("start", "--session-id", session)
    cli("exec", "--session-id", session, "--", "true")
    assert list(service.emulator.vms) == [(HARNESS_ARN, session)]


@pytest.mark.parametrize("verb", ["put", "sync"])
def test_files_go_to_a_passing_vm_only_if_that_is_meant(service, tmp_path, verb):
    Path("src").mkdir()
    Path("src/a").touch()
    assert "--stop-on-close on" in cli(verb, "src", f"{tmp_path}/mount", exit_code=1)
    assert service.emulator.vms_started == 0
    cli(verb, "src", f"{tmp_path}/mount", "--stop-on-close", "on")
    assert (os.listdir("mount"), service.emulator.vms) == (["a"], {})


DEPENDENT = {
    "sync": lambda shell: shell.sync("src", ".", delete=True, force=True),
    "put": lambda shell: shell.put("src", "."),
    "exec": lambda shell: shell.exec("rm -f precious"),
    "start": lambda shell: shell.start("rm -f precious", cwd="."),
    "exists": lambda shell: shell.files.exists("precious"),
}


@pytest.mark.parametrize("act", DEPENDENT)
def test_the_first_act_that_needs_a_lost_folder_fails(service, shell, act):
    service.behaviour.start_at_home = True
    Path("src").mkdir()
    Path("src/a").touch()
    shell.run(": >precious; mkdir work; cd work")
    with pytest.raises(ShellLostError):
        shell.run("kill -KILL $$")
    assert (shell.run("true").exit_code, shell.exec("true", cwd="~").exit_code) == (0, 0)
    with pytest.raises(ShellLostError, match=r"was in .*/work is gone"):
        DEPENDENT[act](shell)
    assert shell.exec("ls").stdout == "precious\nwork\n"


def test_a_cd_in_the_new_shell_settles_it(shell):
    shell.run("cd /usr")
    with pytest.raises(ShellLostError):
        shell.run("kill -KILL $$")
    shell.run("cd /etc")
    assert shell.exec("pwd").stdout == "/etc\n"


def test_a_named_shells_lost_folder_is_known_to_the_next_client(service):
    with Shell(session_id=SESSION, shell_id="work") as shell:
        shell.run("cd /usr")
    command = ["exec", "--session-id", SESSION, "--shell-id", "work", "--", "pwd"]
    assert cli(*command).startswith("/usr\n")
    service.call(service.shells["work"].kill)
    said = cli(*command, exit_code=255)
    assert "No shell was called work" in said and "was in /usr is gone" in said


def test_a_cd_in_a_cell_does_not_move_an_act_that_is_under_way(service, shell):
    async def look_twice(chores):
        first = await resolve(chores, ".")
        await chores.locally(lambda: shell.run("cd /etc"))
        return first.path, (await resolve(chores, ".")).path

    shell.run("cd /usr")
    assert loop.submit(shell._client.do_chores(look_twice)).result() == ("/usr", "/usr")


def test_a_shell_that_an_earlier_release_began_is_refused_and_left_alone(service, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("agentcore_kernel.shell.protocol.marks.VERSION", "0")
        with Shell(session_id=SESSION, shell_id="old") as shell:
            shell.run("true")
    for act in ACTS.values():
        with (
            Shell(session_id=SESSION, shell_id="old") as shell,
            pytest.raises(AgentCoreError, match="earlier release"),
        ):
            act(shell)
    assert (list(service.shells), len(list_sessions())) == (["old"], 1)


def test_a_restart_loses_the_folder_unless_the_notebook_starts_from_the_top(service, kernel):
    Path("src").mkdir()
    Path("src/a").touch()
    service.behaviour.start_at_home = True
    for first_line, status in [("", "error"), ("%agentcore connect\n", "ok")]:
        kernel.out("mkdir -p ~/work; cd ~/work")
        kernel.restart()
        reply = kernel.run(f"{first_line}%agentcore put src")
        assert (reply.status, (service.home / "src").exists(), "new shell" in reply.shown) == (
            status,
            status == "ok",
            True,
        )


def test_the_folder_of_a_shell_that_was_joined_can_be_lost_too(service):
    with Shell() as first:
        first.run("cd /usr")
        first.detach()
    with Shell(session_id=first.session_id, shell_id=first.shell_id) as second:
        second.run("true")
        with pytest.raises(ShellLostError):
            second.run("kill -KILL $$")
        assert "the old one was in /usr" in second.run("true").notices[0]
        with pytest.raises(ShellLostError, match="was in /usr"):
            second.exec("true")


def test_a_vm_that_an_idle_client_started_by_looking_is_news_to_the_next(service, settle):
    cli("start", "--name", "box")
    with Shell(session_id="box") as idle:
        idle.exec("true")
        service.stop_vms()
        eventually(lambda: service.emulator.vms_started == 2 and idle._client.lifetime.why_ended)
        assert "had ended" in cli("exec", "--session-id", "box", "--", "true")
