import os
import sys

import pytest

from agentcore_kernel import Shell, cli
from agentcore_kernel.emulator.behaviour import HARNESS_ARN


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments, exit_code=0):
        monkeypatch.setattr(sys, "argv", ["agentcore-kernel", *arguments])
        code, said = cli.main(), "".join(capsys.readouterr())
        assert code == exit_code, said
        return said

    return run


def test_sessions_are_listed_and_stopped(service, run):
    with Shell(HARNESS_ARN, stop_on_close=False) as shell:
        shell.run("true")
    assert f"{shell.session_id}  " in run("sessions")
    assert "is stopped" in run("stop", shell.session_id[:8])
    assert (service.emulator.vms, run("sessions")) == ({}, "No sessions are recorded.\n")
    assert "had already ended" in run("stop", shell.session_id)
    assert "No recorded session" in run("stop", shell.session_id[:8], exit_code=1)


def test_targets_are_listed(service, run):
    assert f"local_harness  harness  READY   {HARNESS_ARN}" in run("targets")


def test_doctor_reports_what_the_service_does_and_leaves_nothing(service, run):
    report = run("doctor")
    assert "the whole recent transcript" in report
    assert "all optional tools are present" in report
    assert service.keys.secret_key not in report
    assert not service.emulator.vms


def test_doctor_gives_the_fix_for_a_failure(service, run):
    service.behaviour.refuse = ["denied"]
    assert "FAIL  Permission   Access denied" in run("doctor", exit_code=1)


def test_doctor_fails_if_it_leaves_its_vm_running(service, run):
    service.behaviour.refuse_stops = "denied"
    assert "FAIL  Stop" in run("doctor", exit_code=1)


def test_presign_refuses_a_long_life(service, run):
    assert "1 to 300" in run("presign", "--expires", "301", exit_code=1)


def test_an_installed_kernelspec_is_bound_to_its_target(service, run, start_kernel):
    del os.environ["AGENTCORE_TARGET"]
    run("install", "--target", HARNESS_ARN, "--name", "bound")
    reply = start_kernel("bound").run("echo hi")
    assert (reply.stdout, reply.metadata["agentcore"]["target"]) == ("hi\n", HARNESS_ARN)


def test_an_empty_session_id_starts_no_vm(service, run):
    assert "is empty" in run("invoke", "--session-id", "", "Hello", exit_code=1)
    assert not service.emulator.vms_started
