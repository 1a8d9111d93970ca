"""An interrupt ends the whole cell, whatever the command or the shell does with Ctrl-C."""

import asyncio
from pathlib import Path

import pytest

from agentcore_kernel import AsyncShell
from agentcore_kernel.shell.cells import interrupting
from support import eventually

# Exits with 0 on Ctrl-C, as ping and most servers do.
POLITE = "bash -c 'trap \"exit 0\" INT; echo on; sleep 60 & wait'"
# Says "on" only once it can no longer miss a Ctrl-C.
SLEEPER = "bash -c 'echo on; exec sleep 60'"
# The first step of the escalation arrives in the middle of this handler.
TIDY = "trap 'log+=a; kill -URG $$; sleep 0.01; log+=b' INT"

# Each is a cell, and what it has added to $log once it has been interrupted.
INTERRUPTED = [
    (POLITE, ""),
    (f"{POLITE} | cat", ""),
    (f"f() {{ {POLITE}; log+=no; }}; for i in 1 2; do f; done", ""),
    (f"{TIDY}; {SLEEPER}", "ab"),
    (f"{TIDY}; f() {{ {SLEEPER}; log+=no; }}; f", "ab"),
    (f"{TIDY}; {SLEEPER} & wait $!", "ab"),
    (f"{TIDY}; echo on; while :; do :; done", "ab"),
    (f"trap 'log+=a; exit 7' INT; {SLEEPER}", "a"),
    (f"trap 'log+=a; kill -URG $$; while :; do :; done' INT; {SLEEPER}", "a"),
]


def test_the_rest_of_the_cell_never_runs_and_its_handler_runs_whole(image, shell, subtests, monkeypatch):
    monkeypatch.setattr(interrupting, "WARNING_SECONDS", 30)
    monkeypatch.setattr(interrupting, "ESCALATION", ((2, ""), *interrupting.ESCALATION[1:]))
    for code, log in INTERRUPTED:
        with subtests.test(code):
            shell.run("trap - INT; log=")
            for _ in shell.stream(f"{code}; log+=no\nlog+=no"):
                break
            assert shell.run('echo "[$log]"').output == f"[{log}]\n"


@pytest.mark.parametrize(
    "code",
    [
        "sleep 60",
        "sleep 60 & wait",
        "while :; do :; done",
        "trap '' INT; while :; do :; done",
        "bash -c \"trap '' INT TERM; sleep 60\"",
        "trap 'echo caught' INT; for i in 1 2 3; do sleep 60; done",
        "x=$(trap '' INT; sleep 60)",
    ],
)
def test_a_timeout_stops_the_whole_cell_and_keeps_the_state(image, shell, code):
    shell.run("kept=yes")
    with pytest.raises(TimeoutError):
        shell.run(f"{code}\nkept=no", timeout=0.5)
    assert shell.run("echo $kept").output == "yes\n"


def test_a_cell_that_is_cancelled_just_before_a_detach_still_stops(service):
    async def main():
        async with AsyncShell(shell_id="named") as shell:
            running = shell.stream("bash -c 'echo $$ >~/pid; echo on; exec sleep 600'")
            await anext(running)
            await running.aclose()

    asyncio.run(main())
    process = Path("/proc", (service.home / "pid").read_text().strip())
    eventually(lambda: not process.exists())


def test_a_stop_does_not_disturb_the_tidying_up_after_an_interrupt(shell):
    # The shell runs stty at that point, which times the stop.
    shell.run("echo 'kill -URG $PPID' >~/stty; chmod +x ~/stty; __ack_path=~:$__ack_path")
    result = shell.run("PS1=prompt; : stty; kill -INT $$; echo no")
    assert (result.output.strip(), result.exit_code) == ("", 130)


def test_a_cell_may_signal_itself_and_go_on(image, shell):
    result = shell.run("trap 'echo int' INT; kill -INT $$; echo on")
    assert (result.output, result.exit_code) == ("int\non\n", 0)


def test_ctrl_c_is_not_ignored_for_good_in_a_restarted_bash(image, shell):
    shell.run("trap '' INT; builtin exit 1")
    assert shell.run("trap - INT; bash -c 'trap \"echo int\" INT; kill -INT $$'").output == "int\n"
