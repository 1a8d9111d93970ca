"""VMs that people name, paste and hold."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from agentcore_kernel import Shell, UsageError, current_shell, list_sessions, stop_session
from agentcore_kernel.emulator.behaviour import HARNESS_ARN, LOCAL_ARN
from support import SESSION, cli, eventually


def start(name):
    with Shell(name=name, stop_on_close=False) as shell:
        shell.exec("true")
    return shell.session_id


def test_a_name_an_id_or_its_start_needs_no_target(service, kernel):
    session = cli("start", HARNESS_ARN, "--name", "eval-7").split()[0]
    assert (service.shells, cli("start", "--name", "eval-7")) == ({}, f"{session}\n")
    (service.home / "f").write_text("here")
    del os.environ["AGENTCORE_TARGET"]
    for word in (
        "eval-7",
        session[:8],
        f"{session}.",
        f"**{session}**!",
        f"`{session}`,",
        f" ({session}).\r\n",
        "`eval-7`",
    ):
        with Shell(session_id=word) as shell:
            assert (shell.exec("cat ~/f").stdout, shell.session_id) == ("here", session)
            assert shell.files.cat("agentcore://eval-7/~/f") == b"here"
        assert fsspec.filesystem("agentcore").cat(f"agentcore://{word}/~/f") == b"here"
    assert cli("get", "--session-id", "eval-7", "~/f", "-") == "here"
    kernel.out("%agentcore connect --session-id eval-7")
    assert kernel.out("cat ~/f") == "here"
    assert f"{session}  eval-7" in cli("sessions")
    assert json.loads(cli("sessions", "--json"))[0]["name"] == list_sessions()[0].name == "eval-7"
    assert service.emulator.vms_started == 1


def test_a_pasted_id_that_is_not_recorded_is_that_id(service):
    with Shell(session_id=f"`{SESSION}`.") as shell:
        shell.exec("true")
    assert list(service.emulator.vms) == [(LOCAL_ARN, SESSION)]


def test_an_id_that_begins_another_is_its_own_session(service):
    for session in (f"{SESSION}-10", f"{SESSION}-1"):
        with Shell(session_id=session) as shell:
            shell.exec("true")
    assert len(service.emulator.vms) == 2


def test_a_wrong_name_starts_nothing(service):
    start("box")
    assert "No recorded session has the name 'boxx'" in cli(
        "exec", "--session-id", "boxx", "--", "true", exit_code=255
    )
    assert "--session-id box" in cli("exec", "box", "--", "true", exit_code=255)
    assert "belongs to session" in cli("start", HARNESS_ARN, "--name", "box", exit_code=1)
    with pytest.raises(FileNotFoundError, match="boxx"):
        fsspec.open("agentcore://boxx/f").open()
    with pytest.raises(UsageError, match="up to 32"):
        Shell(name="two words")
    assert service.emulator.vms_started == 1


def test_two_that_take_a_name_at_once_never_both_have_it(service):
    with ThreadPoolExecutor() as pool:
        tries = [pool.submit(start, "same") for _ in range(4)]
    assert {each.result() for each in tries if not each.exception()} == {list_sessions()[0].session_id}
    assert service.emulator.vms_started == 1


def test_stop_takes_a_pattern_of_names(service):
    for name in ("eval-1", "eval-2", "other-1", "keep", None):
        start(name)
    assert cli("stop", "eval-*").count("is stopped") == 2
    assert "eval-*" in cli("stop", "eval-*", exit_code=1)
    stop_session("[!k]*")
    assert ({each.name for each in list_sessions()}, len(service.emulator.vms)) == ({"keep", None}, 2)


def test_a_notebook_names_its_session_and_keeps_it(service, kernel):
    kernel.out("kept=yes")
    for _ in range(2):
        kernel.out("%agentcore connect --name mine")
    assert (kernel.out("echo $kept"), "mine" in kernel.out("%agentcore sessions")) == ("yes\n", True)
    assert "belongs to" in kernel.run("%agentcore connect --new --name mine").error
    kernel.out("%agentcore connect --new\n%agentcore stop mine")
    assert (service.emulator.vms_started, [each.name for each in list_sessions()]) == (2, [None])


def test_a_shell_stops_its_vm_whoever_started_it(service, tmp_path):
    Shell().stop()
    Shell(session_id=start("unused")).stop()
    with Shell(session_id=start("used")) as shell:
        shell.run(f"trap ': >{tmp_path}/trapped' EXIT")
        shell.stop()
        shell.stop()
    assert (service.emulator.vms_started, service.emulator.vms, os.path.exists("trapped")) == (2, {}, True)


def test_current_shell_is_the_magics_own_and_follows_it(service, python):
    with pytest.raises(UsageError, match="load_ext"):
        current_shell()
    python.out("%agentshell cd /usr; export a=1")
    code = "from agentcore_kernel import current_shell\nwith current_shell() as s: s.run('b=2')"
    assert python.out(f"{code}\nprint(s.exec('echo $a $PWD').stdout)\n%agentshell echo $b") == "1 /usr\n\n2\n"
    python.out("s.stop()\n%agentcore connect --new")
    assert python.out("print(s.session_id)").strip() == eventually(list_sessions)[0].session_id


def test_a_name_is_never_moved_or_taken_for_another_session(service, kernel):
    with Shell(session_id="c" * 33, name="prod") as important:
        important.exec("true")
    start("c")
    cli("stop", "c")
    assert "was stopped" in cli("stop", "c", exit_code=1)
    assert "start --name typo" in cli("exec", "--name", "typo", "--", "true", exit_code=255)
    kernel.out("%agentcore connect --name prod\n%agentcore connect --name scratch\nkept=yes")
    assert kernel.run("%agentcore connect --new --name prod").status == "error"
    assert kernel.out("echo $kept") == "yes\n"
    os.environ["AGENTCORE_NAME"] = "standing"
    cli("exec", "--session-id", "prod", "--", "true")
    assert ({each.name for each in list_sessions()}, service.emulator.vms_started) == ({"prod", "scratch"}, 3)


def test_a_client_whose_name_was_given_away_after_a_stop_goes_on(service):
    with Shell(name="box") as shell:
        shell.exec("true")
        shell.stop()
        other = start("box")
        shell.exec("true")
    assert [(each.session_id, each.name) for each in list_sessions()] == [(other, "box")]
