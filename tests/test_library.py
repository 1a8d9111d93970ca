import asyncio
import os
import pickle
import re
import subprocess
import sys

import pytest

from agentcore_kernel import (
    AgentCoreError,
    AsyncShell,
    CellTimeoutError,
    CommandError,
    Result,
    Shell,
    UsageError,
)
from agentcore_kernel.account.sessions import recorded
from support import eventually


def test_a_shell_connects_on_first_use_and_closing_stops_its_vm(service):
    with Shell() as shell:
        assert not service.emulator.upgrades
        result = shell.run("echo a; echo b >&2; false")
        assert result == Result("a\nb\n", 1, result.duration)
        eventually(recorded)
    assert (service.emulator.vms, recorded()) == ({}, [])
    with pytest.raises(UsageError, match="closed"):
        shell.run("true")


@pytest.mark.parametrize("settings", [{"stop_on_close": False}, {"session_id": "s" * 33}])
def test_a_vm_that_is_not_ours_to_stop_keeps_running_with_no_shell_left(service, settings):
    with Shell(**settings) as shell, pytest.raises(TimeoutError):
        shell.run("trap '' INT; sleep 60", timeout=0.2)
    assert (len(service.emulator.vms), service.shells) == (1, {})


def test_a_program_that_forgets_to_close_leaves_no_vm(service):
    code = "from agentcore_kernel import Shell; print(Shell().run('echo hi').output, end='')"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (ran.stdout, service.emulator.vms) == ("hi\n", {})
    assert re.fullmatch("Started a new VM.*\n", ran.stderr)


def test_check_raises_with_the_exit_code_and_output(shell):
    with pytest.raises(CommandError, match="exit code 3") as failure:
        shell.run("echo why; exit 3", check=True)
    assert isinstance(failure.value, AgentCoreError)
    assert (failure.value.exit_code, failure.value.output) == (3, "why\n")


def test_run_returns_output_of_any_size(shell):
    assert (shell.run("seq 500000").output.split() == [str(n) for n in range(1, 500_001)]) is True


def test_leaving_a_stream_early_interrupts_its_command(shell):
    for text in shell.stream("kept=yes; printf partial; sleep 60; kept=no"):
        assert "partial".startswith(text)
        break
    assert shell.run("echo $kept").output == "yes\n"


def test_a_stream_raises_on_failure(shell):
    with pytest.raises(CommandError):
        list(shell.stream("false"))


def test_a_command_that_waits_on_the_terminal_fails_and_says_why(shell):
    with pytest.raises(AgentCoreError, match="allows no input"):
        shell.run("read -p 'Sure? ' </dev/tty")


def test_shell_works_inside_a_running_loop(shell):
    async def main():
        return shell.run("echo in").output

    assert asyncio.run(main()) == "in\n"


def test_async_shell_queues_streams_transfers_and_cancels(target):
    async def main():
        async with AsyncShell() as shell:
            results = await asyncio.gather(*(shell.run("echo $((++n))") for _ in range(5)))
            assert [result.output for result in results] == [f"{n}\n" for n in range(1, 6)]
            assert "".join([text async for text in shell.stream("cd; echo a >f; cat f")]) == "a\n"
            await shell.put(await shell.get("f", "f"), "g")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(shell.run("sleep 60; n=0"), 0.3)
            await shell.detach()
            assert (await shell.run("echo $n; cat g")).output == "5\na\n"

    asyncio.run(main())


def test_many_async_shells_run_together_each_in_its_own_vm(service, tmp_path):
    # No cell ends until all twelve have begun.
    code = (
        f"echo $HOME; mkdir {tmp_path}/$$; until set -- {tmp_path}/[0-9]*; (($# == 12)); do sleep 0.2; done"
    )

    async def one():
        async with AsyncShell() as shell:
            return (await shell.run(code, check=True)).output

    async def main():
        return await asyncio.gather(*(one() for _ in range(12)))

    assert len(set(asyncio.run(main()))) == 12
    assert not service.emulator.vms


def test_a_presigned_url_needs_no_credentials(service):
    url = subprocess.check_output(["agentcore-kernel", "presign"], text=True)
    for name in [name for name in os.environ if name.startswith(("AWS_ACCESS", "AWS_SECRET", "AGENTCORE_T"))]:
        del os.environ[name]
    os.environ["AGENTCORE_PRESIGNED_URL"] = url
    with Shell() as shell:
        shell.run("kept=yes")
        service.cut()
        assert shell.run("echo $kept").output == "yes\n"
    with Shell() as shell:
        assert shell.run("echo $kept").output == "yes\n"
    service.behaviour.refuse = ["expired"]
    with Shell() as shell, pytest.raises(AgentCoreError, match="presigned URL has expired"):
        shell.run("true")


def test_errors_carry_the_command_and_its_output(shell):
    with pytest.raises(CommandError) as failed:
        shell.run("seq 100; printf '1%%\\r\\e[31mbroken\\e[0m\\n'; (exit 3)", check=True)
    first, *rest = str(pickle.loads(pickle.dumps(failed.value))).splitlines()
    assert ("`seq 100; " in first, "exit code 3" in first) == (True, True)
    assert (rest[-2:], len(rest)) == (["100", "broken"], 10)
    with pytest.raises(CommandError, match=r"\n100\Z"):
        list(shell.stream("seq 100; false"))
    with pytest.raises(CellTimeoutError) as late:
        shell.run("echo so far; sleep 60", timeout=1)
    assert late.value.output == "so far\n"
