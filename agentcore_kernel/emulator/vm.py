"""What stands in for a microVM: a temporary home folder and its shells. It is no sandbox."""

import fcntl
import os
import pwd
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import termios
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agentcore_kernel.emulator.behaviour import AGENT_PORT_VARIABLE, Behaviour
from agentcore_kernel.emulator.processes import Mark
from agentcore_kernel.emulator.pty_shell import PtyShell

PROMISED_TOOLS = ("sh", "sleep", "base64", "cat", "dirname", "env", "ls", "mkdir", "rm")
LONGEST_RESULT = 100_000
PROMPT = r"\[\e]0;\u@\h: \w\a\]\[\e[01;32m\]\u@local\[\e[00m\]:\[\e[01;34m\]\w\[\e[00m\]\$ "


class Vm:
    def __init__(self, behaviour: Behaviour) -> None:
        self.shells: dict[str, PtyShell] = {}
        self._agents: set[int] = set()
        self._mark = Mark()
        self.ready_at = self.last_used = time.monotonic() + behaviour.start_delay
        self.container_at = self.ready_at + behaviour.container_delay
        self._user = pwd.getpwnam("nobody") if behaviour.unprivileged and not os.getuid() else None
        self._behaviour = behaviour
        self._root = Path(tempfile.mkdtemp(prefix="agentcore-vm-"))
        self.home, tools = self._root / "home", self._root / "bin"
        self.home.mkdir()
        tools.mkdir()
        (self._root / "tmp").mkdir()
        (self._root / "tmp").chmod(0o1777)
        self._bash = tools / "bash"
        self._bash.symlink_to(shutil.which(behaviour.bash) or behaviour.bash)
        self._path = f"{tools}:{os.environ.get('PATH', os.defpath)}"
        if behaviour.bare_image:
            self._path = str(tools)
            for tool in PROMISED_TOOLS:
                (tools / tool).symlink_to(shutil.which(tool) or tool)
        elif behaviour.busybox:
            self._path, program = str(tools), shutil.which(behaviour.busybox) or behaviour.busybox
            for tool in set(subprocess.check_output([program, "--list"], text=True).split()) - {"bash"}:
                (tools / tool).symlink_to(program)
        for tool in behaviour.extra_tools:
            (tools / Path(tool).name).symlink_to(shutil.which(tool) or tool)
        if self._user:
            self._root.chmod(0o755)
            os.chown(self.home, self._user.pw_uid, self._user.pw_gid)
        # What an image's ENV gives the agent, and a shell lacks.
        self._agent_variables = {"HOME": str(self.home), "PATH": self._path, "AGENT_NAME": "scripted"}
        self._server, port = self._start_server()
        port = (urlsplit(behaviour.agent_url).port or 80) if behaviour.agent_url else port
        # /etc/profile sets both of these for the real machine.
        profile = f"PATH={shlex.quote(self._path)}\nPS1={shlex.quote(PROMPT)}\n"
        # So that temporary files go with the VM.
        profile += f"export TMPDIR={shlex.quote(str(self._root))}/tmp\n"
        profile += f"export {AGENT_PORT_VARIABLE}={port}\n"
        if behaviour.profile_delay:
            profile += f"sleep {behaviour.profile_delay}\n"
        (self.home / ".bash_profile").write_text(profile)

    def _start_server(self) -> tuple[subprocess.Popen[bytes], int]:
        """The scripted agent's process, and its port. It only holds that port, until its input ends."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            server = subprocess.Popen(
                [shutil.which("cat") or "cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                cwd=self.home,
                env=self._agent_variables,
                start_new_session=True,
                **self._as_user(),
            )
            return server, listener.getsockname()[1]

    def _as_user(self) -> dict[str, Any]:
        return (
            {"user": self._user.pw_uid, "group": self._user.pw_gid, "extra_groups": []} if self._user else {}
        )

    def start_shell(self, shell_id: str) -> PtyShell:
        self.shells[shell_id] = PtyShell(self._start_bash, self._behaviour, lambda: self.shells.pop(shell_id))
        return self.shells[shell_id]

    def _start_bash(self, terminal: int) -> subprocess.Popen[bytes]:
        if self._behaviour.unprivileged and not self._user:
            # Only root can give a terminal away, and this has the same effect.
            os.fchmod(terminal, 0)
        return subprocess.Popen(
            [self._bash, "--login"],
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            cwd=self.home if self._behaviour.start_at_home else "/",
            env={
                "HOME": str(self.home),
                "PATH": self._path,
                "SHELL": str(self._bash),
                "TERM": "xterm-256color",
                "USER": (self._user or pwd.getpwuid(os.getuid())).pw_name,
            },
            **self._as_user(),
            start_new_session=True,
            preexec_fn=self._take_terminal,
        )

    def _take_terminal(self) -> None:
        self._mark.put_on()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        # Whoever started the emulator may ignore these, and bash could not undo that.
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    def run(self, command: str, log: str) -> tuple[int, str]:
        """Blocks while the agent runs a command. Returns its exit code, and what the log gained meanwhile."""
        script = command.encode(errors="replace").replace(b"\0", b"")
        with open(self.home / log, "ab+", buffering=0) as output:
            output.write(b"agent$ %b\n" % script)
            start = output.tell()
            process = subprocess.Popen(
                [self._bash, "-c", script],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.home,
                env=self._agent_variables,
                **self._as_user(),
                start_new_session=True,
                preexec_fn=self._mark.put_on,
            )
            self._agents.add(process.pid)
            code = process.wait()
            self._agents.remove(process.pid)
            return code, os.pread(output.fileno(), LONGEST_RESULT, start).decode(errors="replace")

    def has_expired(self) -> bool:
        now = time.monotonic()
        if self._agents or any(shell.viewer for shell in self.shells.values()):
            self.last_used = now
        return (
            now - self.last_used > self._behaviour.vm_idle_limit
            or now - self.ready_at > self._behaviour.vm_limit
        )

    def stop(self) -> None:
        for shell in list(self.shells.values()):
            if shell.viewer and self._behaviour.stop_with == "killed":
                shell.viewer.exited(-signal.SIGKILL)
            elif shell.viewer:
                shell.viewer.drop(self._behaviour.stop_with)
            shell.kill()
        self._mark.kill_all()
        with self._server:
            self._server.kill()
        shutil.rmtree(self._root, ignore_errors=True)
