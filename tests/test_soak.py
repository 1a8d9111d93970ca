"""Cells, processes and commands under random cuts, stops, kills and expiries, counting VMs and shells."""

import logging
import os
import random
import signal
import subprocess
from collections import Counter
from contextlib import suppress

import pytest

from agentcore_kernel import Shell, ShellLostError, list_sessions, stop_session
from agentcore_kernel.account.vm_notes import VmNotes
from support import SESSION, cli, eventually, noise, program
from support.proxy import Relay

CELLS_PER_VM = 20


def run_cell(shell, choices, number):
    """`number` counts the cells that this shell has run."""
    size, code = choices.choice([1, 300, 80_000]), choices.choice([0, 0, 3])
    counted = "".join(f"{count}\n" for count in range(1, size + 1))
    command, expected = choices.choice([(f"seq {size}", counted), (f"yes | head -n {size}", "y\n" * size)])
    padding, pause = "#" + noise(choices.choice([0, 0, 50_000])), choices.choice([0, 0.05, 0.2])
    result = shell.run(f"echo $((++runs)); sleep {pause}; {command}; (exit {code}) {padding}")
    assert (result.output == f"{number}\n{expected}", result.exit_code) == (True, code), number
    return result.notices


def run_process(shell, choices, number):
    """`number` counts the processes that this VM has run."""
    data, code = choices.randbytes(choices.choice([0, 50, 300_000])), choices.choice([0, 0, 3])
    result = shell.exec(f"printf x >>~/runs; cat; cat ~/runs >&2; exit {code}", input=data, text=False)
    assert (result.stdout == data, result.stderr, result.exit_code) == (True, b"x" * number, code), number


def end_vm(service, shell, choices, how):
    def end():
        if how == "stop":
            stop_session(SESSION)
        else:
            service.stop_vms()

    service.behaviour.stop_with = choices.choice(["evict", "1000", "1006"])
    process = shell.start("sleep 600")
    if choices.random() < 0.5:
        end()
    else:
        running = shell.stream("echo on; sleep 600")
        next(running)
        end()
        with pytest.raises(ShellLostError):
            list(running)
    with pytest.raises(ShellLostError):
        process.wait()


@pytest.mark.parametrize("replay", ["transcript", "detached"])
@pytest.mark.timeout(3600)
def test_cells_run_once_and_vms_stay_ended_under_random_cuts(service, settle, request, caplog, replay):
    service.behaviour.replay = replay
    cells, choices, lives = request.config.getoption("--soak"), random.Random(1), random.Random(2)
    endings, emulator = Counter(), service.emulator
    notes = VmNotes(os.environ["AGENTCORE_TARGET"], SESSION)
    with Relay(service.endpoint, lambda: lives.uniform(0.15, 0.6)) as relay, caplog.at_level(logging.ERROR):
        os.environ["AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"] = relay.endpoint
        with Shell(session_id=SESSION) as shell:
            for index in range(cells):
                is_new_vm = index > 0 and index % CELLS_PER_VM == 0
                if is_new_vm:
                    how, started = ("stop", "expiry")[endings.total() % 2], emulator.vms_started
                    end_vm(service, shell, choices, how)
                    settle()
                    eventually(lambda: not emulator.sockets)
                    # After a stop nothing dials. After an expiry one dial finds out, and leaves no shell.
                    assert (emulator.vms_started - started, len(list_sessions())) == (how == "expiry",) * 2
                    # If a cut took the CLOSE with it, the next cell frees the shell.
                    assert set(service.shells) <= notes.leftovers()
                    endings[how] += 1
                notices = run_cell(shell, choices, index % CELLS_PER_VM + 1)
                assert [SESSION in notice for notice in notices] == [True] * is_new_vm, notices
                run_process(shell, choices, index % CELLS_PER_VM + 1)
        settle()
    assert (emulator.vms_started, service.shells, caplog.messages) == (1 + endings.total(), {}, [])
    assert relay.cuts >= cells // 10
    print(f"{cells} cells and processes, {relay.cuts} cuts, {dict(endings)}, {emulator.vms_started} VMs")


@pytest.mark.timeout(3600)
def test_clients_that_are_killed_leave_no_vm_and_none_starts_unannounced(service, request):
    """A kill can come between a dial and its notice, but then that VM is stopped."""
    choices, lives, emulator = random.Random(3), random.Random(4), service.emulator
    script = "shell = Shell(); shell.{}('sleep 0.3')"
    with Relay(service.endpoint, lambda: lives.uniform(0.3, 0.9)) as relay:
        os.environ["AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"] = relay.endpoint
        held, runs = cli("start", "--name", "held").split()[0], 0
        for _ in range(request.config.getoption("--soak") // 8):
            started, expires = emulator.vms_started, choices.random() < 0.4
            if expires:
                service.stop_vms()
                runs = 0
            said = cli("exec", "--session-id", "held", "--", "bash", "-c", "printf x >>~/runs; cat ~/runs")
            runs += 1
            assert said.partition("agentcore-kernel: ")[0] == "x" * runs
            assert (emulator.vms_started - started, "new VM" in said) == (expires, expires)
            if verb := choices.choice(["run", "exec", None]):
                client = program(script.format(verb))
            else:
                client = subprocess.Popen(
                    ["agentcore-kernel", "exec", "--", "sleep", "0.3"], stdin=subprocess.PIPE
                )
            with client:
                eventually(lambda: emulator.vms_started > started + expires)
                with suppress(subprocess.TimeoutExpired):
                    client.wait(choices.choice([0, 0.05, 0.2, 0.5]))
                client.send_signal(choices.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGHUP]))
            eventually(lambda: len(emulator.vms) == len(list_sessions()) == 1)
    assert [session for _, session in emulator.vms] == [held]
