"""Taking on the variables and the folder of the agent's process. bash/environment.bash does it on the VM."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from agentcore_kernel.base.bash_text import call, quote, source_of
from agentcore_kernel.base.errors import AgentCoreError, UsageError
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.emulator.behaviour import AGENT_PORT_VARIABLE
from agentcore_kernel.helper.command import Preparation

_PORTS = {"http": "8080", "agui": "8080", "a2a": "9000", "mcp": "8000", None: "8080 9000 8000"}
_REPORT = re.compile(r"agent:(\w+):([\d,]+)(?::(\d*):([\w.,?-]*))?", re.ASCII)


@dataclass(frozen=True)
class Taken:
    pid: str
    port: str
    names: list[str]
    # Those that bash can't hold, or that the shell has made read-only.
    left_out: list[str]

    def __str__(self) -> str:
        process = f"process {self.pid}" + f", which serves port {self.port}" * bool(self.port)
        return f"Took the folder and the variables of {process}: {' '.join(self.names) or 'it has none'}"


def check_pid(pid: int | str | None) -> str:
    if pid is not None and not re.fullmatch(r"[1-9][0-9]{0,9}", str(pid).strip()):
        raise UsageError(f"{pid!r} is not a process id. Give its number, or nothing for the agent's server.")
    return str(pid or "").strip()


def for_shell(pid: str, settings: Settings) -> str:
    """A request, whose output `read_report` reads."""
    report = '\\builtin printf "<%s>" "${__ack_agent-}"; \\builtin unset __ack_agent'
    return "; ".join([_taking(pid, settings, '"$__ack_env"'), report, call("renew_environment")])


def for_process(settings: Settings) -> Preparation:
    taking = _taking("", settings, "PATH=$__ack_path env")
    code = f'{taking} || __ack_refuse "${{__ack_agent:-agent:none:0}}"; __ack_folder=$PWD'
    return Preparation(code, _explain)


def read_report(output: str) -> Taken:
    found = re.search(f"<{_REPORT.pattern}>", output, re.ASCII)
    if not found or found[1] != "found":
        raise _explain(found[0][1:-1] if found else "")
    names = sorted(set(filter(None, (found[4] or "").split(","))))
    left_out = [name[1:] for name in names if name.startswith("-")]
    return Taken(found[2], found[3], [name for name in names if not name.startswith("-")], left_out)


def _taking(pid: str, settings: Settings, env: str) -> str:
    # All of the emulator's VMs share one machine's ports, so each says which is its agent's.
    ports = f"${{{AGENT_PORT_VARIABLE}:-{_PORTS[settings.protocol]}}}"
    ports = str(urlsplit(settings.agent_url).port or 80) if settings.agent_url else ports
    script = quote(f"{source_of(__package__)}describe '{pid}' {ports}")
    # With -p, the new bash takes none of the user's functions and options.
    describing = f'{env} "PATH=$__ack_path" QUOTING_STYLE=literal bash -pc {script}'
    return f'\\builtin eval -- "$({describing} || \\builtin echo false)" 2>/dev/null'


def _explain(report: str) -> AgentCoreError:
    found = _REPORT.fullmatch(report)
    match found and found.group(1, 2):
        case "unheard", ports:
            why = (
                f"No process on the VM listens on port {ports.replace(',', ' or ')}, so the agent's was not "
                "found. If it has yet to start, prompt it first. Or give its pid to `%agentcore env --agent` "
                "or `load_agent_env`."
            )
        case "hidden", port:
            why = f"The process that serves port {port} can't be read, and probably runs as another user."
        case "gone", pid:
            why = f"The VM has no process {pid}."
        case "unreadable", pid:
            why = f"The variables of process {pid} can't be read. It probably runs as another user."
        case "folder", pid:
            why = f"The folder of process {pid} can't be entered, and may have been deleted."
        case _:
            why = "The agent's process could not be looked for. Check that the VM has bash, cat and ls."
    return UsageError(f"{why} Nothing was changed.")
