"""`agentcore-kernel doctor`: checks each thing that a cell depends on, in order."""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_core.paths import jupyter_path

from agentcore_kernel import __version__
from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import AgentCoreError, LinkError, UsageError
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.cli import probe
from agentcore_kernel.cli.kernelspec import KERNEL_NAME
from agentcore_kernel.client.client import Client
from agentcore_kernel.shell.recovery.replay import Backlog, await_replay
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.lifetime import COMMAND
from agentcore_kernel.wire.link_state import LinkState, Phase

TOOLS = "tail head stty sha256sum mv"
REPLAY_PAUSE = 1


def doctor(is_probe: bool, **flags: str | None) -> int:
    settings = replace(Settings.load(**flags), stop_on_close=None)
    return 0 if (probe.run if is_probe else _examine)(settings) else 1


def _examine(settings: Settings) -> bool:
    """Prints a line for each check, and returns whether all passed."""
    doctor = Doctor(settings)
    installed = _report("Install", _check_install)
    try:
        passed = all(_report(name, check) for name, check in doctor.checks.items())
    finally:
        is_tidy = doctor.clean_up()
    return installed and passed and is_tidy


def _report(name: str, check: Callable[[], str]) -> bool:
    try:
        passed, text = True, check()
    except AgentCoreError as error:
        passed, text = False, str(error)
    # Some of this comes from the VM.
    text = "".join(character for character in text if character.isprintable() or character == "\n")
    print(f"{'ok  ' if passed else 'FAIL'}  {name:12} {text}", flush=True)
    return passed


def _check_install() -> str:
    if KERNEL_NAME not in KernelSpecManager().find_kernel_specs():
        raise UsageError("Jupyter has no AgentCore Bash kernel. Run `agentcore-kernel install`.")
    if not any(Path(folder, "agentcore-kernel").is_dir() for folder in jupyter_path("labextensions")):
        raise UsageError("The JupyterLab extension is missing. Install the package again with pip.")
    return f"agentcore-kernel {__version__} on Python {sys.version.split()[0]}"


class Doctor:
    def __init__(self, settings: Settings) -> None:
        self._client = Client(settings, COMMAND)
        self.checks = {
            "Target": self._target,
            "Credentials": self._credentials,
            "Permission": self._permission,
            "Bash": self._bash,
            "Tools": self._tools,
            "Round trip": self._round_trip,
            "Replay": self._replay,
        }

    def clean_up(self) -> bool:
        client = self._client

        def stop() -> str:
            if client.lifetime.must_stop:
                return str(loop.submit(client.stop()).result())
            return (
                f"Session {client.prepare().vm.session_id} is left running, since you named it or its shell."
            )

        try:
            return not client.lifetime.may_run or _report("Stop", stop)
        finally:
            loop.submit(client.close(keep_vm=True)).result()

    def _target(self) -> str:
        if not (self._client.settings.target or self._client.settings.names_vm or self._client.settings.name):
            raise UsageError(
                "None is set. Pass one, or set AGENTCORE_TARGET. `agentcore-kernel targets` lists them."
            )
        self._client.destination = Destination.find(self._client.settings)
        return self._client.destination.target

    def _credentials(self) -> str:
        destination = self._client.destination
        assert destination
        destination.auth().upgrade(destination.address)
        return (
            "none are needed for this machine"
            if destination.is_local
            else f"found, for {destination.settings.auth_kind}"
        )

    def _permission(self) -> str:
        began = time.monotonic()
        loop.submit(self._client.connect()).result()
        return f"a shell opened in {time.monotonic() - began:.1f} s"

    def _bash(self) -> str:
        return self._ask('echo "$BASH_VERSION on $HOSTTYPE, as ${USER:-$UID}"')

    def _tools(self) -> str:
        missing = self._ask(
            f"for __ack_name in {TOOLS}; do type -P $__ack_name >/dev/null || echo $__ack_name; done"
        )
        if self._ask('echo "$__ack_journal"'):
            journal = "there is a journal"
        elif self._client.settings.journal:
            journal = "there is no journal (it needs script or python3, and a writable temporary folder)"
        else:
            journal = "the journal is switched off"
        if missing:
            return f"{journal}; missing {', '.join(missing.split())} (add coreutils to the image)"
        return f"{journal}; all optional tools are present"

    def _round_trip(self) -> str:
        began = time.monotonic()
        self._ask(":")
        return f"{(time.monotonic() - began) * 1000:.0f} ms for a command"

    def _replay(self) -> str:
        replay = loop.submit(self._capture_replay()).result()
        return "the whole recent transcript" if b"seen-42" in replay else "only output made while detached"

    async def _capture_replay(self) -> bytes:
        shell, backlog = await self._client.cells(), Backlog()
        await shell.request("echo seen-$((6 * 7))")
        await shell.detach()
        link = shell.vm.open_link(
            shell.shell_id, lambda event: backlog.append(event) if isinstance(event, bytes) else None
        )
        link.start()
        try:
            await link.changes.until(lambda: link.connected or not link.active)
            if not link.active:
                raise LinkError(f"Reconnecting failed. {link.error}")
            replay = await await_replay(link, backlog, REPLAY_PAUSE, lambda part: b"seen-42" in part)
        finally:
            if connection := link.halt(LinkState(Phase.ENDED)):
                await connection.close()
        await shell.connect()
        # That shell is still there, so these dials have started no VM.
        shell.vm.news.is_due = False
        return replay

    def _ask(self, code: str) -> str:
        shell = self._client.shell
        assert shell
        return loop.submit(shell.query(code, 30)).result().text.strip()
