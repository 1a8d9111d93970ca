"""Taking on the variables and the folder of the agent's process."""

import asyncio
import os
import socket
import subprocess
from contextlib import contextmanager

import pytest

from agentcore_kernel import AsyncShell, Shell, UsageError
from support import cli

SECRET = "s3cret 'it' $(touch ran)\n\udcff"


@contextmanager
def app(folder, **variables):
    """Yields its pid and its port. A child of it has the socket too, and other variables."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = "env -i MODE=child /bin/cat <&0 & echo; wait"
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [listener.fileno()]}
        process = subprocess.Popen(
            ["/bin/bash", "-c", f"PATH=/bin; {code}"], cwd=folder, env=variables, **options
        )
        port = listener.getsockname()[1]
    with process:
        process.stdout.readline()
        yield process.pid, port


def test_a_shell_lacks_the_agents_variables_until_it_takes_them(service, image, shell):
    assert shell.run("cd /; echo ${AGENT_NAME-none}").output == "none\n"
    assert shell.load_agent_env() == ["AGENT_NAME", "HOME", "PATH"]
    wanted = f"scripted {service.home}\n"
    assert shell.run("echo $AGENT_NAME $PWD").output == shell.exec("echo $AGENT_NAME $PWD").stdout == wanted
    assert cli("exec", "--agent-env", "--", "sh", "-c", "echo $AGENT_NAME").startswith("scripted\n")


def test_values_arrive_exactly_and_stay_on_the_vm(service, tmp_path, caplog):
    (folder := tmp_path / "my $app").mkdir()
    variables = {
        "KEY": SECRET,
        "MODE": "app",
        "PATH": "/opt/venv/bin",
        "COUNT": "a[$(touch ran)]",
        "FIXED": "1",
    }
    variables |= {
        "odd.name": "1",
        "IFS": "x",
        "FUNCNAME": "a",
        "BASH_TOOL_TIMEOUT": "1",
        "PROMPT_COMMAND": "exit",
        "__ack_token": "0",
    }
    with app(folder, **variables) as (_, port), Shell(agent_url=port) as shell:
        shell.run("declare -i COUNT; readonly FIXED=0; cd() { :; }; alias export=false; set -aeux")
        assert shell.load_agent_env() == ["BASH_TOOL_TIMEOUT", "COUNT", "KEY", "MODE", "PATH"]
        assert "FIXED odd.name" in caplog.text
        assert b"s3cret" not in service.replay()
        seen = shell.exec('printf %s "$KEY|$MODE|$PATH|$COUNT|$PWD"', text=False).stdout
        assert seen == os.fsencode(f"{SECRET}|app|/opt/venv/bin|a[$(touch ran)]|{folder}")
        assert shell.run("{ set +x; } 2>&-; echo $FIXED").output == "0\n"
        assert not list(folder.iterdir())

        (folder / "sub").mkdir()
        flags = ["--agent-url", str(port), "--agent-env", "--cwd", "sub", "--env", "MODE=mine"]
        assert cli("exec", *flags, "--", "eval", "echo $MODE $PATH $PWD").startswith(
            f"mine /opt/venv/bin {folder}/sub\n"
        )


def test_the_port_is_that_of_the_protocol(service, shell):
    service.behaviour.protocol = "a2a"
    # So that no listener of this machine is seen.
    shell.run("unset EMULATOR_AGENT_PORT; echo : >~/../bin/cat; chmod +x ~/../bin/cat")
    with pytest.raises(UsageError, match=r"listens on port 9000, .* Nothing was changed"):
        shell.load_agent_env()


def test_a_process_that_cannot_be_found_or_read_is_named(service, tmp_path):
    async def main(pid, port):
        async with AsyncShell(agent_url=port) as shell:
            for given, reason in (
                (None, "serves port"),
                (pid, "can't be read"),
                (4_194_305, "has no process"),
            ):
                with pytest.raises(UsageError, match=reason):
                    await shell.load_agent_env(given)
            for bad in ("1; ls", 0, -1, True):
                with pytest.raises(UsageError, match="not a process id"):
                    await shell.load_agent_env(bad)
            assert (await shell.run("pwd")).output == "/\n"

    service.behaviour.unprivileged = True
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Only root may read a process that is not dumpable.
        code = "import ctypes; ctypes.CDLL(None).prctl(4, 0); print(flush=True); input()"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [listener.fileno()]}
        hidden, port = subprocess.Popen(["python", "-c", code], **pipes), listener.getsockname()[1]
    with hidden:
        hidden.stdout.readline()
        asyncio.run(main(hidden.pid, port))
        hidden.kill()
    said = cli("exec", "--agent-url", str(port), "--agent-env", "--", "echo", "it ran", exit_code=255)
    assert (f"listens on port {port}" in said, "it ran" in said) == (True, False)


def test_a_notebook_shows_only_the_names(kernel, tmp_path):
    said = kernel.out("%agentcore env --agent\necho $AGENT_NAME")
    assert said.endswith(": AGENT_NAME HOME PATH\nscripted\n")
    with app(tmp_path, KEY=SECRET) as (pid, _):
        kernel.out(f"pid={pid}")
        assert (
            kernel.out("%agentcore env --agent $pid")
            == f"Took the folder and the variables of process {pid}: KEY\n"
        )
    assert "not a process id" in kernel.run("%agentcore env --agent KEY").error
    assert "env --agent [PID]" in kernel.run("%agentcore env").error
