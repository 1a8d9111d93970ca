"""`stop` says only what happened."""

import json
import os
import shutil
from pathlib import Path

import pytest

import agentcore_kernel
from agentcore_kernel import LinkError, Shell, UsageError
from agentcore_kernel.base.private_files import state_folder
from agentcore_kernel.emulator.behaviour import HARNESS_ARN, LOCAL_ARN
from support import cli


def start_vm(target=None):
    with Shell(target, stop_on_close=False) as shell:
        shell.run("true")
    return shell.session_id


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_wrong_target_is_not_taken_for_a_vm_that_has_ended(service, is_recorded):
    session = start_vm(HARNESS_ARN)
    if not is_recorded:
        (state_folder() / "sessions.json").unlink()
    said = cli("stop", session, "--target", LOCAL_ARN, exit_code=1)
    assert "already ended" not in said
    assert (HARNESS_ARN in said, len(service.emulator.vms)) == (is_recorded, 1)


def test_a_recorded_vm_that_has_expired_had_already_ended(service):
    session = start_vm()
    service.stop_vms()
    assert "had already ended" in cli("stop", session[:8], "--target", LOCAL_ARN)
    assert agentcore_kernel.list_sessions() == []


def test_a_stop_that_fails_ends_nothing(service, shell):
    shell.run("kept=yes")
    service.behaviour.refuse_stops = "denied"
    with pytest.raises(LinkError, match="not stopped"):
        agentcore_kernel.stop_session(shell.session_id)
    service.cut()
    result = shell.run("echo $kept")
    assert (result.output, result.notices) == ("yes\n", ())
    assert len(agentcore_kernel.list_sessions()) == 1
    service.behaviour.refuse_stops = ""


@pytest.mark.parametrize("damage", ["a torn record", "no folder"])
def test_a_stop_that_worked_is_reported_though_the_record_cannot_be_written(service, damage):
    session, folder = start_vm(), state_folder()
    (folder / "sessions.json").write_text("{")
    if damage == "no folder":
        shutil.rmtree(folder)
        folder.touch()
    assert "is stopped" in cli("stop", session, "--target", LOCAL_ARN)
    assert not service.emulator.vms


def test_a_stop_in_this_process_holds_though_nothing_can_be_written(service, settle):
    Path(os.environ["JUPYTER_DATA_DIR"]).touch()
    with Shell() as shell:
        assert "not recorded" in shell.run("true").notices[0]
        agentcore_kernel.stop_session(shell.session_id)
        settle()
    assert service.emulator.vms_started == 1


def test_sessions_are_listed_as_json_and_from_python(service):
    assert json.loads(cli("sessions", "--json")) == []
    session = start_vm(HARNESS_ARN)
    ((item,), (info,)) = json.loads(cli("sessions", "--json")), agentcore_kernel.list_sessions()
    assert (item["session_id"], item["target"]) == (info.session_id, info.target) == (session, HARNESS_ARN)
    agentcore_kernel.stop_session(f' "{session[:8]}"\r\n')
    assert not service.emulator.vms
    with pytest.raises(UsageError, match="No recorded session"):
        agentcore_kernel.stop_session("")


def test_stop_all_goes_on_past_a_failure_and_then_fails(service):
    kept, *others = start_vm(HARNESS_ARN), start_vm(), start_vm()
    path = state_folder() / "sessions.json"
    stored = json.loads(path.read_text())
    for record in stored["sessions"]:
        record["profile"] = "missing" if record["session_id"] == kept else None
    path.write_text(json.dumps(stored))
    said = cli("stop", "--all", exit_code=1)
    assert [f"{session} is stopped" in said for session in (kept, *others)] == [False, True, True]
    assert (kept in said, list(service.emulator.vms)) == (True, [(HARNESS_ARN, kept)])


def test_stop_needs_sessions_or_all_but_not_both(service):
    assert "--all" in cli("stop", exit_code=2)
    assert "--all" in cli("stop", "--all", "abc", exit_code=2)
    assert "No sessions" in cli("stop", "--all")
