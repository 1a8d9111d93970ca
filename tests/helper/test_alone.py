"""A client that only runs processes and moves files."""

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentcore_kernel import AsyncShell, CellTimeoutError, Shell, ShellLostError
from support import SESSION, cli, eventually, is_running
from support.proxy import Relay


def test_it_holds_one_shell_with_the_profiles_exports_until_a_cell_needs_its_own(image, service):
    with Shell(session_id=SESSION) as first:
        home = first.exec("printf %s ~").stdout
        with open(f"{home}/.bash_profile", "a") as profile:
            profile.write("export given='a  b'; alias printf=false; umask 027; cd /usr; set -eu\n")
    with Shell(session_id=SESSION) as shell:
        command = 'echo "$given" $PWD $PAGER; umask; a=é; echo ${#a}'
        assert shell.exec(command).stdout == "a  b /usr cat\n0027\n1\n"
        assert (shell.files.isdir("bin"), len(service.shells)) == (True, 1)
        cat = shell.start("cat")
        shell.run("cd /etc; given=c")
        cat.close_stdin()
        assert (shell.exec("echo $given $PWD").stdout, cat.wait().exit_code) == ("c /etc\n", 0)


def test_it_keeps_its_vm_through_drops_and_gives_its_only_shell_to_the_cells(service, caplog, monkeypatch):
    monkeypatch.setattr("agentcore_kernel.helper.channel.UNUSED_SECONDS", 0)
    service.behaviour.max_shells = 1
    with Shell() as shell:
        shell.exec(": >~/f")
        service.cut()
        eventually(lambda: len(service.emulator.upgrades) == 2 and service.emulator.sockets)
        assert shell.start("ls ~").wait().stdout == shell.run("ls ~").output == "f\n"
    assert len(caplog.messages) == 1


def test_a_new_helper_is_not_taken_for_a_new_vm_and_a_new_vm_is_still_stopped(service, settle, caplog):
    with Shell(detach_after=0.1) as shell:
        shell.exec("true")
        eventually(lambda: not service.shells)
        shell.exec("true")
        assert len(caplog.messages) == 1
        eventually(lambda: not service.shells)
        service.stop_vms()
        shell.exec("true")
        assert "had ended" in caplog.messages[1]
    assert (service.emulator.vms_started, service.emulator.vms) == (2, {})


@pytest.mark.parametrize("switches", [{}, {"status": "missing"}, {"status": "late"}])
def test_a_first_command_runs_once_wherever_the_link_is_cut(service, switches):
    vars(service.behaviour).update(switches)
    cuts = [("up", size) for size in (2000, 15_000)] + [("down", size) for size in (400, 1500, 15_000)]
    with Relay(service.endpoint) as relay:
        os.environ["AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"] = relay.endpoint
        for count, (way, size) in enumerate(cuts, 1):
            relay.cut_after[way] = size
            with Shell(session_id=SESSION) as shell:
                assert (shell.exec("printf x >>~/runs; cat ~/runs").stdout, relay.cuts) == (
                    "x" * count,
                    count,
                )


def test_it_runs_once_though_only_the_reconnects_status_is_late(service):
    with Relay(service.endpoint) as relay:
        os.environ["AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"] = relay.endpoint
        relay.cut_after["up"], lives = 2000, iter(["first", "late"])
        relay.fate = lambda: setattr(service.behaviour, "status", next(lives, "late"))
        with Shell() as shell:
            assert (shell.exec("printf x >>~/runs; cat ~/runs").stdout, relay.cuts) == ("x", 1)


def test_a_first_command_does_not_run_again_on_the_next_vm(service, tmp_path):
    service.behaviour.latency = 1
    with ThreadPoolExecutor() as pool, Shell() as shell:
        running = pool.submit(shell.exec, f"printf x >>{tmp_path}/runs")
        eventually((tmp_path / "runs").exists)
        vars(service.behaviour).update(stop_with="1006", latency=0)
        service.stop_vms()
        with pytest.raises(ShellLostError):
            running.result()
    assert (tmp_path / "runs").read_text() == "x"


def test_a_first_commands_secrets_are_not_echoed(service):
    with Shell() as shell:
        shell.exec("true", env={"a": "hunter2"})
        assert b"hunter2" not in service.replay()


def test_start_waits_for_a_free_shell(service):
    service.behaviour.max_shells = 2
    with ThreadPoolExecutor() as pool, Shell(session_id=SESSION) as shell:
        with Shell(session_id=SESSION) as other:
            shell.run("true")
            other.run("true")
            starting = pool.submit(shell.start, "echo in")
            eventually(lambda: len(service.emulator.upgrades) > 2)
        assert starting.result().wait().stdout == "in\n"


def test_a_wait_that_times_out_leaves_the_process_and_its_output(shell):
    process = shell.start("echo $$; read -r; echo done")

    def output_so_far(timeout=0.05):
        with pytest.raises(CellTimeoutError, match="still runs") as late:
            process.wait(timeout)
        return late.value.stdout

    assert eventually(output_so_far) == output_so_far(0) == f"{process.pid}\n"
    assert (process.poll(), is_running(process.pid)) == (None, True)
    assert next(process.stream()) == f"{process.pid}\n"
    process.send("\n")
    assert eventually(lambda: process.poll() == 0)
    assert process.wait().stdout == "done\n"


def test_exec_takes_a_directory_and_variables(service):
    os.environ["MINE"] = "from here"
    flags = ["--cwd", "/usr", "--env", "a=b=c", "--env", "MINE", "--env", "queue.depth=3"]
    said = cli("exec", *flags, "--", "printenv", "PWD", "a", "MINE", "queue.depth")
    assert said.startswith("/usr\nb=c\nfrom here\n3\n")
    assert "NAME=VALUE" in cli("exec", "--env", "unset", "--", "true", exit_code=255)


def test_exec_imports_only_what_it_uses(service):
    cli("start", "--name", "box")
    code = "import sys; from agentcore_kernel.cli import main; main(); print(*sys.modules)"
    ran = subprocess.check_output([sys.executable, "-c", code, "exec", "--session-id", "box", "--", "true"])
    unused = ("jupyter_client", "tornado", "zmq", "fsspec", "IPython", "tqdm")
    unused += tuple(f"agentcore_kernel.{name}" for name in ("shell", "files", "agent", "jupyter"))
    assert [name for name in ran.decode().split() if name.startswith(unused)] == []
    assert len(service.emulator.upgrades) == 2


def test_a_first_command_that_is_cancelled_never_runs_late(service, tmp_path):
    cli("start", "--session-id", SESSION)
    with open(service.home / ".bash_profile", "a") as profile:
        profile.write(f"until [[ -e {tmp_path}/go ]]; do sleep 0.01; done\n")

    async def main():
        async with AsyncShell(session_id=SESSION) as shell:
            running = asyncio.create_task(shell.exec(f": >{tmp_path}/ran"))
            await asyncio.to_thread(
                eventually, lambda: service.shells and shell._client.helper._line.exchange.processes
            )
            running.cancel()
            await asyncio.wait([running])
            await asyncio.to_thread(eventually, lambda: not service.shells)
            (tmp_path / "go").touch()
            await shell.exec("true")

    asyncio.run(main())
    assert not (tmp_path / "ran").exists()


def test_a_timeout_counts_while_the_helper_cannot_be_opened_again(service):
    with Shell(detach_after=0.05, retry_delays=[30]) as shell:
        shell.exec("true")
        eventually(lambda: not service.shells)
        service.go_offline()
        for act in (
            lambda: shell.exec("true", timeout=0.2),
            lambda: shell.get("/etc/passwd", ".", timeout=0.2),
        ):
            with pytest.raises(CellTimeoutError):
                act()


@pytest.mark.parametrize("first", ["exec", "run"])
def test_a_process_and_a_cell_share_the_only_free_shell(service, first):
    service.behaviour.max_shells = 1

    async def main():
        async with AsyncShell() as shell:
            verbs = sorted([shell.exec, shell.run], key=lambda verb: verb.__name__ != first)
            return await asyncio.gather(*(verb("sleep 0.2") for verb in verbs))

    assert [each.exit_code for each in asyncio.run(main())] == [0, 0]


def test_polling_lets_a_process_with_much_output_end(shell):
    process = shell.start("head -c 9000000 /dev/zero")
    eventually(lambda: process.poll() == 0)
    assert len(process.wait().stdout) == 9_000_000
