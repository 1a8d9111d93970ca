"""The `agentcore-kernel` command."""

import argparse
import asyncio
import json
import os
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, fields
from typing import Any

from agentcore_kernel import __version__
from agentcore_kernel.account import sessions
from agentcore_kernel.base.caller import Asker
from agentcore_kernel.base.errors import AgentCoreError, UsageError
from agentcore_kernel.base.settings import FLAGS, SYNC_SWITCHES, Settings, clean, flag
from agentcore_kernel.cli import doctor, kernelspec, probe, prompting, remote_command, transfers
from agentcore_kernel.client import reports
from agentcore_kernel.client.sessions import list_sessions
from agentcore_kernel.emulator.behaviour import Behaviour
from agentcore_kernel.emulator.local import require_linux
from agentcore_kernel.vm.destination import Destination, with_recorded_flags
from agentcore_kernel.vm.stopping import find_session
from agentcore_kernel.wire.upgrade import MAX_PRESIGN_SECONDS

_DESTINATION_FLAGS = ("target", "session_id", "shell_id", "qualifier", "profile", "region")
_WORK_FLAGS = [name for name in FLAGS if name not in ("output_limit", "detach_after")]
_TAKE_WORDS = ("put", "get", "sync", "pull", "diff", "invoke")


def main() -> int:
    own = sys.argv[1:]
    # The usual 1 and 2 could pass for the exit code of a command.
    failure = remote_command.OWN_FAILURE if own[:1] == ["exec"] else 1
    try:
        arguments = _parse(own)
        with Asker():
            return int(arguments.pop("run")(**arguments) or 0)
    except SystemExit as leaving:
        raise SystemExit(failure if failure != 1 and leaving.code else leaving.code) from None
    except AgentCoreError as error:
        print(f"agentcore-kernel: {error}", file=sys.stderr)
        return failure
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Python would fail again, when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return remote_command.KILLED_BY_SIGPIPE


def _parse(own: list[str]) -> dict[str, Any]:
    parser, end = _parser(), [*own, "--"].index("--")
    if own[:1] == ["exec"]:
        arguments, rest = parser.parse_known_args(own[:end])
        if rest:
            raise UsageError(f"unrecognized arguments: {' '.join(rest)}. {remote_command.USAGE}")
        return vars(arguments) | {"words": own[end + 1 :]}
    if own[:1] and own[0] in _TAKE_WORDS:
        # These may stand before, among and after the flags.
        arguments, rest = parser.parse_known_args(own[:end])
        if unknown := [word for word in rest if word.startswith("--") and " " not in word]:
            parser.error(f"unrecognized arguments: {' '.join(unknown)}")
        last = own[end + 1 :]
        return vars(arguments) | {"words": rest + ([" ".join(last)] if own[0] == "invoke" and last else last)}
    return vars(parser.parse_args(own))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("agentcore-kernel", description="AgentCore Bash for Jupyter.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[..., object], flags: Iterable[str] = ()) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
        sub.set_defaults(run=run)
        for setting in flags:
            sub.add_argument(flag(setting), help=FLAGS[setting])
            if setting == "target" and name not in ("stop", *_TAKE_WORDS):
                sub.add_argument("target", nargs="?", default=argparse.SUPPRESS, help="the same as --target")
        return sub

    install = command("install", _install, FLAGS)
    install.add_argument("--name", help="the kernelspec's name")
    install.add_argument("--display-name", help="its name in the launcher")
    install.add_argument("--prefix", help="install under this prefix, not for the user")
    install.add_argument(
        "--sys-prefix",
        dest="prefix",
        action="store_const",
        const=sys.prefix,
        help="install into this environment",
    )
    install.add_argument(
        "--user", dest="prefix", action="store_const", const=None, help="install for the user (the default)"
    )
    command("exec", _exec, _WORK_FLAGS).usage = "%(prog)s [TARGET] [flags] -- WORD..."
    for name, usage in transfers.USAGES.items():
        transfer = command(name, getattr(transfers, name), _WORK_FLAGS)
        transfer.usage = f"%(prog)s [TARGET] [flags] {usage}"
        for option in {"sync": SYNC_SWITCHES, "pull": SYNC_SWITCHES, "diff": ["no_ignore"]}.get(name, ()):
            transfer.add_argument(flag(option), action="store_true", help=SYNC_SWITCHES[option])
    command("invoke", prompting.invoke, _WORK_FLAGS).usage = "%(prog)s [TARGET] [flags] PROMPT"
    command("targets", _targets, ("profile", "region"))
    command("sessions", _sessions).add_argument(
        "--json", dest="as_json", action="store_true", help="print JSON"
    )
    which = command("stop", _stop, ("target", "profile")).add_mutually_exclusive_group(required=True)
    which.add_argument("session", nargs="*", default=[], help="a session id, or its start")
    which.add_argument(
        "--all", dest="everything", action="store_true", help="every recorded session, or all on --target"
    )
    command("presign", _presign, _DESTINATION_FLAGS).add_argument(
        "--expires", type=int, default=MAX_PRESIGN_SECONDS, help="the URL's life in seconds, at most 300"
    )
    command("doctor", _doctor, (*_DESTINATION_FLAGS, "auth", "bearer_token_file")).add_argument(
        "--probe",
        dest="is_probe",
        action="store_true",
        help="measure what AWS leaves open, for a bug report; it starts and stops two billed VMs",
    )
    emulator = command("emulator", _emulator)
    emulator.add_argument(
        "--port", type=int, default=0, help="the port on 127.0.0.1; any free one by default"
    )
    for switch in fields(Behaviour):
        usual = getattr(Behaviour(), switch.name)
        shape: dict[str, Any] = {"type": type(usual), "choices": switch.metadata["choices"]}
        if isinstance(usual, bool):
            shape = {"action": "store_true"}
        elif isinstance(usual, list):
            shape |= {"type": str, "nargs": "+"}
        emulator.add_argument(flag(switch.name), default=usual, help=switch.metadata["help"], **shape)
    return parser


def _install(name: str | None, display_name: str | None, prefix: str | None, **flags: str | None) -> None:
    """Add a kernelspec, optionally bound to a target and profile."""
    settings = Settings.load(**flags)
    given = {key: clean(value) for key, value in flags.items() if value}
    if "target" in given and given["target"].startswith("arn:"):
        Destination.find(settings)
    if "bearer_token_file" in given:
        given["bearer_token_file"] = os.path.abspath(settings.bearer_token_file or "")
    aws = {"profile": "AWS_PROFILE", "region": "AWS_DEFAULT_REGION"}
    variables = {aws.get(key, f"AGENTCORE_{key.upper()}"): value for key, value in given.items()}
    variables |= {"AWS_REGION": given["region"]} if "region" in given else {}
    print(f"Installed {kernelspec.install(variables, name, display_name, prefix)}")


def _exec(words: list[str], **flags: str | None) -> int:
    """Run a command on the VM, with this one's input, output and exit code."""
    return remote_command.run(Settings.load(**with_recorded_flags(flags)), words)


def _targets(**flags: str | None) -> None:
    """List runtimes and harnesses."""
    table, problems = reports.list_targets(Settings.load(**flags))
    print(table, end="")
    for problem in problems:
        print(problem, file=sys.stderr)


def _sessions(as_json: bool) -> None:
    """List the sessions that you have opened."""
    if as_json:
        print(json.dumps([asdict(session) for session in list_sessions()], indent=2))
    else:
        print(reports.list_sessions(), end="")


def _stop(session: list[str], everything: bool, target: str | None, profile: str | None) -> None:
    """End sessions' VMs."""
    named = [find_session(each, target, profile) for each in session]
    if chosen := reports.recorded_destinations(target, profile) if everything else named:
        reports.stop_sessions(chosen, print)
    else:
        print(reports.nothing_to_stop(target), end="")


def _presign(expires: int, **flags: str | None) -> None:
    """Print a short-lived URL that opens one shell without credentials."""
    if not 1 <= expires <= MAX_PRESIGN_SECONDS:
        raise UsageError(f"--expires must be 1 to {MAX_PRESIGN_SECONDS} seconds.")
    destination = Destination.find(Settings.load(auth="presigned", **flags))
    if destination.is_local or destination.settings.presigned_url:
        raise UsageError("Only a runtime or harness can be presigned. Name one.")
    print(destination.auth().upgrade(destination.address, expires).url)
    sessions.remember(destination.record())


def _doctor(is_probe: bool, **flags: str | None) -> int:
    """Check the install, credentials and target, and report what the service does."""
    settings = Settings.load(**flags)
    is_well = probe.run(settings) if is_probe else doctor.examine(settings)
    return 0 if is_well else 1


def _emulator(port: int, **switches: Any) -> None:
    """Run the emulator alone. Its shells run on this machine, with no sandbox."""
    require_linux()
    from agentcore_kernel.emulator.server import Emulator
    from agentcore_kernel.emulator.signatures import Keys

    async def serve(emulator: Emulator) -> None:
        serving = asyncio.create_task(emulator.serve())
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving

    try:
        emulator = Emulator(Behaviour(**switches), Keys(), port)
    except (OSError, OverflowError) as error:
        raise UsageError(f"Port {port} can't be used ({error}). Choose another.") from None
    with emulator.environment_file() as path:
        print(f"Listening on {emulator.endpoint}. To use it from another shell:\n  source {path}", flush=True)
        asyncio.run(serve(emulator))
