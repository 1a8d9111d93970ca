"""The AgentCore Bash kernel."""

import asyncio
import re
import signal
from itertools import islice
from typing import Any

import comm
import ipykernel
from ipykernel.kernelbase import Kernel

from agentcore_kernel import __version__
from agentcore_kernel.base.errors import AgentCoreError, CommandError, UsageError
from agentcore_kernel.base.events import Ended
from agentcore_kernel.base.waiting import ignore
from agentcore_kernel.jupyter.commands.commands import Commands
from agentcore_kernel.jupyter.commands.completing import ask_shell, complete_bash, complete_command
from agentcore_kernel.jupyter.commands.syntax import refuse_open_prompt
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.output.frontend import KernelFrontend
from agentcore_kernel.shell.completion import queries, words
from agentcore_kernel.shell.protocol.launch import Launch

# Comments and blank lines may stand among the commands that open a cell.
_COMMAND = re.compile(r"((?:[ \t]*(?:#[^\n]*)?\r?\n)*+)[ \t]*(%%?)agentcore(?!\S)([^\n]*)")
_BASH = re.compile(r"(?m)^[^\S\n]*[^#\s]")

# What to write in place of IPython's magics.
_TIME = "Write `time COMMAND`, or `time { ...; }` round several lines."
_SCRIPT = "Leave that line out: the cell is bash already."
INSTEAD = {
    "cd": "Write `cd FOLDER`, which lasts for later cells too.",
    "time": _TIME,
    "timeit": _TIME,
    "writefile": "Write `cat >FILE <<'EOF'`, then the text, and then a line with `EOF`.",
    "env": "Write `export NAME=value`, or `env` to list the variables.",
    "bash": _SCRIPT,
    "sh": _SCRIPT,
} | {name: f"Write `{name}` without the %." for name in ("pip", "conda", "pwd", "ls", "cat", "mkdir")}
_OTHERWISE = "This kernel's only magic is %agentcore, and its lines must come before the cell's bash."
_MAGIC = re.compile(rf"(?m)^[ \t]*%(%[a-z]+|agent[a-z]*|(?:{'|'.join(INSTEAD)})(?!\S))")


class AgentCoreKernel(Kernel):
    implementation = "agentcore-kernel"
    implementation_version = __version__
    banner = "AgentCore Bash: cells run in a remote shell. `%agentcore help` lists the commands."
    language_info = {  # noqa: RUF012
        "name": "bash",
        "codemirror_mode": "shell",
        "pygments_lexer": "bash",
        "mimetype": "text/x-sh",
        "file_extension": ".sh",
    }

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)  # type: ignore[no-untyped-call]
        # Our output is on its way before the reply is, so the usual pause buys nothing.
        self._execute_sleep = 0
        self.notebook = Notebook(self)
        self._ended: Ended | None = None
        self.comm_manager = comm.get_comm_manager()
        for kind in ("comm_open", "comm_msg", "comm_close"):
            self.shell_handlers[kind] = getattr(self.comm_manager, kind)
        # After a reload, the page asks here for all widgets. ipywidgets is slow to import.
        self.comm_manager.register_target("jupyter.widget.control", _open_widget_control)
        self.notebook.serve_pages()

    @property
    def kernel_info(self) -> dict[str, Any]:
        # The base class would import the debugger, which is slow, and offer subshells.
        # With those on offer, JupyterLab shows a busy kernel as idle.
        names = ("implementation", "implementation_version", "language_info", "banner", "help_links")
        facts = {name: getattr(self, name) for name in names}
        version = ipykernel.kernel_protocol_version  # type: ignore[attr-defined]
        return facts | {"protocol_version": version, "supported_features": []}

    async def kernel_info_request(self, stream: Any, ident: Any, parent: Any) -> None:
        await super().kernel_info_request(stream, ident, parent)  # type: ignore[no-untyped-call]
        # Any earlier, it would hold up this reply, for which a client waits.
        self.notebook.warm_up()

    def pre_handler_hook(self) -> None:
        self.saved_sigint_handler = signal.signal(signal.SIGINT, lambda *_: self.notebook.runner.interrupt())

    async def interrupt_request(self, stream: Any, ident: Any, parent: Any) -> None:
        self.notebook.runner.interrupt()
        assert self.session
        self.session.send(stream, "interrupt_reply", {"status": "ok"}, parent, ident=ident)

    def init_metadata(self, parent: Any) -> Any:
        # Before execute_input goes out, so that an interrupt in answer to it is not forgotten.
        self.notebook.runner.begin_cell()
        return super().init_metadata(parent)  # type: ignore[no-untyped-call]

    async def do_execute(  # type: ignore[override]
        self, code: str, silent: bool, store_history: bool, user_expressions: Any, allow_stdin: bool
    ) -> dict[str, Any]:
        frontend, self._ended = KernelFrontend(self, self.notebook.boxes, allow_stdin, silent), None
        # A silent request is no cell, and nobody would see what it reported.
        end_cell = ignore if silent else self.notebook.end_cell
        if not silent:
            self.notebook.begin_cell(frontend.notify)
        try:
            self._ended = await asyncio.to_thread(self._run, frontend, code.removeprefix("\ufeff"))
            if self._ended and self._ended.exit_code:
                raise CommandError(self._ended.exit_code)
        except Exception as error:
            if not isinstance(error, AgentCoreError):
                self.log.exception("A cell failed unexpectedly")
                error = AgentCoreError(f"Unexpected {error!r}. Jupyter's log has the details.")
            failure = {
                "ename": type(error).__name__,
                "evalue": str(error),
                "traceback": error._render_traceback_(),
            }
            end_cell(True, frontend.notify)
            frontend.send("error", failure)
            return {"status": "error", "execution_count": self.execution_count, **failure}
        end_cell(False, frontend.notify)
        return {
            "status": "ok",
            "execution_count": self.execution_count,
            "payload": [],
            "user_expressions": {},
        }

    def finish_metadata(self, parent: Any, metadata: Any, reply_content: Any) -> Any:
        if reply_content["status"] == "aborted":
            return metadata
        return metadata | {"agentcore": self.notebook.describe(self._ended)}

    async def do_complete(self, code: str, cursor_pos: int) -> dict[str, Any]:
        text = code[:cursor_pos]
        if (line := text.rpartition("\n")[2].lstrip()).startswith("%"):
            return await complete_command(self.notebook, line, cursor_pos)
        return await complete_bash(self.notebook, text, cursor_pos)

    async def do_inspect(
        self, code: str, cursor_pos: int, detail_level: int = 0, omit_sections: Any = ()
    ) -> dict[str, Any]:
        text = await ask_shell(self.notebook, lambda shell: queries.explain(shell, code, cursor_pos), "")
        return {
            "status": "ok",
            "found": bool(text),
            "data": {"text/plain": text} if text else {},
            "metadata": {},
        }

    async def do_is_complete(self, code: str) -> dict[str, str]:
        return {"status": "complete"} if words.is_complete(code) else {"status": "incomplete", "indent": ""}

    async def do_shutdown(self, restart: bool) -> dict[str, Any]:
        await asyncio.to_thread(self.notebook.close, is_restart=restart)
        return {"status": "ok", "restart": restart}

    def _run(self, frontend: KernelFrontend, code: str) -> Ended | None:
        start, opening = 0, list[re.Match[str]]()
        while (command := _COMMAND.match(code, start)) and not (opening and opening[-1][2] == "%%"):
            start = command.end()
            opening.append(command)
        if not (opening and opening[-1][2] == "%%" and opening[-1][3].split()[:1] == ["invoke"]):
            _refuse_stray_magic(code[start:])
        if opening and opening[-1][2] == "%" and _BASH.search(code, start):
            refuse_open_prompt(opening[-1][3], "bash")
        for command in opening:
            if command[2] == "%%":
                return Commands(self.notebook, frontend).run_cell(command[3], code[start:])
            Commands(self.notebook, frontend).run_line(command[3])
        if not code[start:].strip():
            return None
        # Blank lines keep the line numbers in bash's messages right.
        script = "\n" * code.count("\n", 0, start) + code[start:]
        launch = Launch.cell(script, terminal_input=frontend.keyboard is not None)
        return self.notebook.runner.follow(frontend, lambda client, job: client.run(job, launch))


def _open_widget_control(channel: Any, message: Any) -> None:
    from ipywidgets import Widget

    Widget.handle_control_comm_opened(channel, message)


def _refuse_stray_magic(script: str) -> None:
    """Bash would take one of IPython's magics for a job's name, and go on."""
    for stray in islice(_MAGIC.finditer(script), 20) if "%" in script else ():
        if words.is_complete(script[: stray.start()].replace("\r\n", "\n")):
            advice = INSTEAD.get(stray[1].lstrip("%"), _OTHERWISE)
            raise UsageError(f"{stray[0].strip()} can't run there, so nothing ran. {advice}")
