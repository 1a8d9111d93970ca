"""Reading the command line. Only the module of the command that is run is imported."""

import argparse
import logging
import os
import sys
from collections.abc import Iterable
from dataclasses import fields
from importlib import import_module
from typing import Any

from agentcore_kernel import __version__
from agentcore_kernel.base.caller import Caller
from agentcore_kernel.base.errors import AgentCoreError, UsageError
from agentcore_kernel.base.settings import FLAGS, LOCAL_PORT, SYNC_SWITCHES, flag
from agentcore_kernel.base.startup import lasting_imports
from agentcore_kernel.base.trace import log
from agentcore_kernel.cli.usage import EXEC_USAGE, KILLED_BY_SIGPIPE, OWN_FAILURE, TRANSFERS
from agentcore_kernel.emulator.behaviour import Behaviour
from agentcore_kernel.wire.upgrade import MAX_PRESIGN_SECONDS

# Each command's module, which has a function of its name, and what it does.
COMMANDS = {
    "install": ("kernelspec", "Add a kernelspec, optionally bound to a target and profile."),
    "start": ("sessions", "Start a VM that outlives this command, and print its session id."),
    "shell": ("entering", "Open a terminal on the VM. Ctrl-] detaches."),
    "exec": ("remote_command", "Run a command on the VM, with this one's input, output and exit code."),
    "put": ("transfers", "Copy files, folders or patterns to the VM. A lone - is stdin."),
    "get": ("transfers", "Copy files, folders or patterns from the VM. A last - is stdout."),
    "sync": ("transfers", "Send a folder's changes to the VM, and leave the VM's own alone."),
    "pull": ("transfers", "Bring the VM's changes to a folder home, and leave your own alone."),
    "diff": ("transfers", "Print what the VM has changed in a folder, as a patch."),
    "invoke": ("prompting", "Prompt the agent, and print its reply."),
    "forward": ("forwarding", "Make a TCP port of the VM a port on this machine, and print its URL."),
    "targets": ("sessions", "List runtimes and harnesses."),
    "sessions": ("sessions", "List the sessions that you have opened."),
    "stop": ("sessions", "End sessions' VMs."),
    "presign": ("sessions", "Print a short-lived URL that opens one shell without credentials."),
    "doctor": ("doctor", "Check the install, credentials and target, and report what the service does."),
    "emulator": ("emulating", "Run the emulator alone. Its shells run on this machine, with no sandbox."),
}
_DESTINATION_FLAGS = ("target", "session_id", "name", "shell_id", "qualifier", "profile", "region")
_DIALLING_FLAGS = (*_DESTINATION_FLAGS, "auth", "bearer_token_file")
_WORK_FLAGS = [name for name in FLAGS if name not in ("output_limit", "detach_after")]
_LASTING_FLAGS = (*_DIALLING_FLAGS, "stop_on_close", "retry_delays", "retry_for")
_TAKE_WORDS = (*TRANSFERS, "invoke", "forward")


def main() -> int:
    own = sys.argv[1:]
    # The usual 1 and 2 could pass for the exit code of a command.
    failure = OWN_FAILURE if own[:1] in (["exec"], ["shell"]) else 1
    (notices := logging.StreamHandler()).setFormatter(logging.Formatter("agentcore-kernel: %(message)s"))
    log.addHandler(notices)
    try:
        name = (arguments := _parse(own)).pop("command")
        if not str(arguments.get("session_id")).strip():
            raise UsageError("--session-id is empty, so nothing was done. Is its variable set?")
        with lasting_imports():
            module = import_module(f"{__package__}.{COMMANDS[name][0]}")
        with Caller():
            return int(getattr(module, name)(**arguments) or 0)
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
        return KILLED_BY_SIGPIPE
    except OSError as error:
        print(f"agentcore-kernel: {error}", file=sys.stderr)
        return failure
    finally:
        log.removeHandler(notices)


def _parse(own: list[str]) -> dict[str, Any]:
    parser, end = _parser(), [*own, "--"].index("--")
    if own[:1] == ["exec"]:
        arguments, rest = parser.parse_known_args(own[:end])
        if rest:
            raise UsageError(f"unrecognized arguments: {' '.join(rest)}. {EXEC_USAGE}")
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
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")

    def command(name: str, flags: Iterable[str] = ()) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=COMMANDS[name][1], description=COMMANDS[name][1], allow_abbrev=False
        )
        for setting in flags:
            sub.add_argument(flag(setting), help=FLAGS[setting])
            if setting == "target" and name not in ("stop", *_TAKE_WORDS):
                sub.add_argument("target", nargs="?", default=argparse.SUPPRESS, help="the same as --target")
        return sub

    install = command("install", [name for name in FLAGS if name != "name"])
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
    command("start", (*_DIALLING_FLAGS, "protocol", "agent_url"))
    command("shell", _LASTING_FLAGS)
    execute = command("exec", _WORK_FLAGS)
    execute.usage = "%(prog)s [TARGET] [flags] -- WORD..."
    execute.add_argument("--cwd", metavar="DIR", help="the directory on the VM to start in")
    execute.add_argument(
        "--env", action="append", default=[], metavar="K=V", help="a variable to add; K alone takes yours"
    )
    execute.add_argument(
        "--agent-env", action="store_true", help="start with the variables and folder of the agent's process"
    )
    for name, usage in TRANSFERS.items():
        transfer = command(name, _WORK_FLAGS)
        transfer.usage = f"%(prog)s [TARGET] [flags] {usage}"
        for option in {"sync": SYNC_SWITCHES, "pull": SYNC_SWITCHES, "diff": ["no_ignore"]}.get(name, ()):
            transfer.add_argument(flag(option), action="store_true", help=SYNC_SWITCHES[option])
    command("invoke", _WORK_FLAGS).usage = "%(prog)s [TARGET] [flags] PROMPT"
    forward = command("forward", [name for name in _LASTING_FLAGS if name != "shell_id"])
    forward.usage = "%(prog)s [TARGET] [flags] PORT"
    forward.add_argument("--local-port", metavar="PORT", help=LOCAL_PORT)
    command("targets", ("profile", "region"))
    command("sessions").add_argument("--json", dest="as_json", action="store_true", help="print JSON")
    which = command("stop", ("target", "profile")).add_mutually_exclusive_group(required=True)
    which.add_argument(
        "session", nargs="*", default=[], help="a session's id or its start, or a name or a pattern of names"
    )
    which.add_argument(
        "--all", dest="everything", action="store_true", help="every recorded session, or all on --target"
    )
    command("presign", _DESTINATION_FLAGS).add_argument(
        "--expires", type=int, default=MAX_PRESIGN_SECONDS, help="the URL's life in seconds, at most 300"
    )
    command("doctor", _DIALLING_FLAGS).add_argument(
        "--probe",
        dest="is_probe",
        action="store_true",
        help="measure what AWS leaves open, for a bug report; it starts and stops two billed VMs",
    )
    emulator = command("emulator")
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
