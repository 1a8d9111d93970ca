"""`agentcore-kernel exec`, with the programs that people put around it."""

import os
import random
import signal
import subprocess
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

from support import SESSION, cli, eventually, is_running

EXEC = ["agentcore-kernel", "exec"]


def run(*arguments, **options):
    ran = subprocess.run([*EXEC, *arguments], capture_output=True, **{"input": b""} | options)
    return ran.stdout, ran.stderr, ran.returncode


def test_words_and_streams_pass_as_they_are_and_the_vm_is_stopped(service):
    words = [b"", b"a b", b"$(x) '\"", b"*", b"--", b"--help", b"\xff\r\n"]
    script, data = 'cat; printf "<%s>" "$@" >&2; exit 42', random.Random(1).randbytes(3_000_000)
    expected = b"".join(b"<%b>" % word for word in words)
    stdout, stderr, exit_code = run("--", "bash", "-c", script, "-", *words, input=data)
    notice, _, stderr = stderr.partition(b"\n")
    assert (stdout, stderr, exit_code, b"Started a new VM" in notice) == (data, expected, 42, True)
    assert not service.emulator.vms
    assert run("--session-id", SESSION, "--", "no-such-program")[2] == 127
    assert (len(service.emulator.vms), service.shells) == (1, {})


def test_our_own_failures_are_255(service):
    for arguments, cause in [
        (["ls", "-l"], "-l. Give the command after `--`"),
        (["ls"], "after `--`"),
        (["missing", "--", "true"], "missing"),
        (["--timeout", "0.5", "--", "sleep", "600"], "limit of 0.5 s"),
    ]:
        stdout, stderr, exit_code = run(*arguments)
        assert (stdout, cause in stderr.decode(), exit_code) == (b"", True, 255)
    with open("/dev/full", "wb") as full:
        assert subprocess.run([*EXEC, "--", "echo"], stdin=DEVNULL, stdout=full).returncode == 255
    with subprocess.Popen([*EXEC, "--", "bash", "-c", "echo on; sleep 600"], stdin=PIPE, stdout=PIPE) as ours:
        ours.stdout.readline()
        service.stop_vms()
        assert ours.wait() == 255


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_command(service, number):
    script = f"trap 'echo tidied; exit 9' {number:d}; echo on; while :; do sleep 0.05; done 2>/dev/null"
    reset = lambda: signal.signal(number, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        [*EXEC, "--", "bash", "-c", script], stdin=PIPE, stdout=PIPE, preexec_fn=reset
    ) as ours:
        ours.stdout.readline()
        ours.send_signal(number)
        assert (ours.stdout.read(), ours.wait(), service.emulator.vms) == (b"tidied\n", 9, {})


def test_a_reader_that_leaves_ends_the_command(service):
    cli("start", "--session-id", SESSION)
    command = [*EXEC, "--session-id", SESSION, "--", "bash", "-c", "echo $$; exec yes"]
    with subprocess.Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE) as ours:
        pid = ours.stdout.readline()
        ours.stdout.close()
        assert (ours.stderr.read(), ours.wait()) == (b"", 141)
    eventually(lambda: not is_running(pid))


def test_a_failed_stop_is_reported(service):
    service.behaviour.refuse_stops = "denied"
    assert "left to expire" in cli("exec", "--", "true")


def test_tar_goes_both_ways_and_git_clones(service):
    Path("project").mkdir()
    Path("project/blob").write_bytes(data := os.urandom(500_000))
    remote = f"agentcore-kernel exec --session-id {SESSION} --"
    script = f"""set -e -o pipefail
        (cd project; git init -q; git add .; git -c user.name=test -c user.email=test commit -qm one)
        tar c project | {remote} bash -c 'tar x -C ~'
        home=$({remote} printenv HOME </dev/null)
        mkdir back; {remote} tar cz -C "$home" project </dev/null | tar xz -C back
        git -c protocol.ext.allow=always clone -q "ext::{remote} git %s $home/project" clone"""
    subprocess.run(["bash", "-c", script], check=True)
    assert Path("back/project/blob").read_bytes() == Path("clone/blob").read_bytes() == data
