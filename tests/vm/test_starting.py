"""A container or a profile that is slow, or wrong."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from agentcore_kernel import LinkError, Shell, ShellLostError, UsageError
from support import SESSION, cli, eventually, hurried


@pytest.mark.parametrize("meanwhile", ["ignore", "echo", "queue"])
def test_a_slow_container_is_waited_for_on_one_connection(service, meanwhile):
    vars(service.behaviour).update(container_delay=2, while_starting=meanwhile)
    with hurried(Shell(), ready=0.2, heartbeat=0.3, silence=0.3) as shell:
        assert shell.run("echo in").output == "in\n"
    assert service.emulator.vms_started == 1


def test_a_container_that_never_starts_is_blamed(service):
    service.behaviour.container_delay = 300
    with hurried(Shell(), start=0.3) as shell, pytest.raises(LinkError, match="container did not start"):
        shell.run("true")


def test_a_profile_that_ends_in_another_shell_is_named(service):
    Path("login").write_text(f"#!/bin/sh\nexec {shutil.which('dash')} -i\n")
    Path("login").chmod(0o755)
    service.behaviour.bash = os.path.abspath("login")
    with Shell() as shell, pytest.raises(ShellLostError, match="another shell"):
        shell.run("true")


def test_a_split_that_buffers_is_not_used_for_the_journal(service):
    Path("split").write_text(f'#!/bin/sh\ndd bs=4096 iflag=fullblock | {shutil.which("split")} "$@"\n')
    Path("split").chmod(0o755)
    os.environ["PATH"] = f"{Path.cwd()}:{os.environ['PATH']}"
    with Shell() as shell:
        journal = Path(shell.run("printf %s $__ack_journal").output)
        shell.run("echo the $((6 * 7))nd")
        eventually(lambda: b"the 42nd" in b"".join(map(Path.read_bytes, journal.glob("0*"))))


@pytest.mark.images("full", "busybox-python")
def test_a_profile_in_strict_mode_keeps_the_journal(service, image):
    cli("start", "--session-id", SESSION)
    with open(service.home / ".bash_profile", "a") as profile:
        profile.write("set -euo pipefail; IFS=$'\\n\\t'\n")
    with Shell(session_id=SESSION) as shell:
        assert Path(shell.run('printf %s "$__ack_journal"').output).is_absolute()


def test_a_quota_over_the_whole_runtime_is_explained_and_leaves_no_vm(service):
    vars(service.behaviour).update(quota_scope="runtime", max_shells=1)
    with Shell() as first:
        first.run("true")
        with Shell() as second, pytest.raises(LinkError, match="all of this runtime's VMs"):
            second.run("true")
    assert not service.emulator.vms


def test_local_says_why_it_cannot_work_on_macos(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with Shell("local") as shell, pytest.raises(UsageError, match="needs Linux"):
        shell.run("true")
