"""What each `%agentcore` command does. It runs on the cell's thread."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import INTERRUPTED, CellInterruptedError, UsageError
from agentcore_kernel.base.events import Arrival, Ended, Event
from agentcore_kernel.base.sequences import printable
from agentcore_kernel.base.settings import ON_SUCCESS, Settings
from agentcore_kernel.client import sessions
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.job import Batch, Job
from agentcore_kernel.jupyter.commands.page import PAGE_KEY, connect_for_page
from agentcore_kernel.jupyter.commands.syntax import (
    help_text,
    parse,
    parse_cell,
    prompting_in,
    with_plain_quotes,
)
from agentcore_kernel.jupyter.commands.variables import MarkedLine, as_word
from agentcore_kernel.jupyter.notebook.notebook import Notebook
from agentcore_kernel.jupyter.notebook.runner import Work
from agentcore_kernel.jupyter.output.frontend import Frontend
from agentcore_kernel.jupyter.output.presenter import Tap, show_all
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.stopping import StopReport, stop_vms
from agentcore_kernel.wire.link_state import Phase

if TYPE_CHECKING:
    from agentcore_kernel.agent.reply import Reply
    from agentcore_kernel.shell.terminal.terminal import Terminal

T = TypeVar("T")

# Any other command reads the variables of a shell that is connected, and starts no VM for them.
_NEED_THE_VM = ("put", "get", "sync", "pull", "diff", "edit", "forward")
_LOCAL_PATHS = ("local", "bearer_token_file")
NEEDS_LAB = (
    "`%agentcore edit` needs a notebook in JupyterLab. Here, use `%agentcore get FILE`, edit the copy, and "
    "send it back with `%agentcore put`. With widgets, `%%agentcore terminal` can run an editor such as vi."
)


class Commands:
    def __init__(
        self, notebook: Notebook, frontend: Frontend, python_names: Mapping[str, object] | None = None
    ) -> None:
        """Without `python_names`, a line's variables are the shell's."""
        self._notebook, self._frontend, self._python_names = notebook, frontend, python_names
        self._runner, self._choice = notebook.runner, notebook.choice

    def run_line(self, line: str) -> "Reply | None":
        """Returns the agent's reply, if the line prompts it."""
        if prompting := prompting_in(line):
            return self._invoke(prompting.prompt, prompting.timeout)
        marked = MarkedLine.of(with_plain_quotes(line), has_braces=self._python_names is not None)
        try:
            name, given = parse(marked.text)
        except UsageError:
            # The message should have the words as they were typed.
            parse(line)
            raise
        getattr(self, f"_{name}")(**self._expand(name, given, marked) if marked.references else given)
        return None

    def _expand(self, name: str, given: dict[str, Any], marked: MarkedLine) -> dict[str, Any]:
        if (known := self._python_names) is not None:
            values = {each: as_word(each, known[each]) for each in marked.names if each in known}
        elif name == "env" and not given["agent"]:
            raise UsageError(
                "Type the names without $. The VM may not choose which of your variables it gets."
            )
        else:
            values = self._read_variables(marked.names, may_connect=name in _NEED_THE_VM)
        marked.check_set(values)
        for paths in filter(None, map(given.get, _LOCAL_PATHS if known is None else ())):
            for path in paths if isinstance(paths, list) else [paths]:
                marked.check_local_path(path, values)

        def expand(word: Any) -> Any:
            if isinstance(word, list):
                return list(map(expand, word))
            return marked.expand(word, values) if isinstance(word, str) else word

        return {key: expand(word) for key, word in given.items()}

    def _read_variables(self, names: set[str], may_connect: bool) -> dict[str, str]:
        async def read(client: Client, _: object) -> dict[str, str]:
            return await (await client.cells()).read_variables(sorted(filter(str.isascii, names)))

        is_connected = self._notebook.status.link.value.phase is Phase.CONNECTED
        return self._follow(read) if names and (may_connect or is_connected) else {}

    def run_cell(self, line: str, code: str) -> Ended | None:
        """Returns how the cell ended, if it ran in the shell."""
        if (prompting := prompting_in(line)) and not prompting.prompt:
            self._invoke(code.replace("\r\n", "\n").rstrip().lstrip("\n"), prompting.timeout)
            return None
        ended: Ended | None = getattr(self, f"_{parse_cell(line)}_cell")(code)
        return ended

    def _background_cell(self, code: str) -> None:
        from agentcore_kernel.jupyter.widgets.background import run_in_background

        run_in_background(self._notebook, self._frontend, code)

    def _invoke(self, prompt: str, timeout: str | None = None) -> "Reply":
        from agentcore_kernel.jupyter.commands.prompting import prompt_agent

        return prompt_agent(self._notebook, self._frontend, prompt, timeout)

    def _terminal_cell(self, code: str) -> Ended:
        if not self._frontend.keyboard:
            launch = Launch.cell(code, terminal_input=False)
            return self._follow(lambda client, job: client.run(job, launch))
        from agentcore_kernel.jupyter.widgets.cell_terminal import run_in_terminal

        return run_in_terminal(self._notebook, self._frontend, code)

    def _connect(self, new: bool, **flags: str | None) -> None:
        # A cell's own metadata comes there too.
        sent = self._notebook.request_metadata
        if "cellId" not in sent and isinstance(page := sent.get(PAGE_KEY), dict):
            connect_for_page(self._notebook, self._frontend, flags, new, page.get("seen"))
        else:
            self._open(partial(self._runner.connect, self._frontend, flags, new))

    def _reconnect(self) -> None:
        self._open(partial(self._follow, lambda client, _: client.connect()))

    def _open(self, connect: Callable[[Tap], object]) -> None:
        said: list[str] = []

        def keep_arrival(batch: Batch) -> list[Event]:
            said.extend(event.text for event in batch.events if isinstance(event, Arrival))
            return [event for event in batch.events if not isinstance(event, Arrival)]

        connect(keep_arrival)
        if text := "\n".join(said + loop.call(self._describe_stop_rule)):
            self._frontend.show({"text/plain": text})
        self._status()

    def _describe_stop_rule(self) -> list[str]:
        client = self._choice.client()
        if client.lifetime.wants_stop and client.lifetime.is_ours:
            unless = ", unless its last cell has failed" * (client.settings.stop_on_close == ON_SUCCESS)
            return [f"The VM will be stopped when this kernel shuts down{unless}."]
        unowned = "This kernel will not stop the VM, since it can't show that it started it."
        return [unowned] if client.settings.stop_on_close else []

    def _status(self) -> None:
        from agentcore_kernel.jupyter.widgets.status import status_bundle

        self._frontend.show(status_bundle(self._notebook))

    def _terminal(self) -> None:
        from agentcore_kernel.jupyter.widgets.terminal import TerminalWidget

        async def open_terminal(client: Client, _: object) -> "Terminal":
            # A notebook that has left its shell stays away from it.
            if not client.shell or client.state.value.phase is Phase.ENDED:
                await client.connect(take_back=False)
            return await client.open_terminal()

        terminal = self._follow(open_terminal)
        self._frontend.show(TerminalWidget(terminal, self._notebook).bundle())

    def _detach(self) -> None:
        if not loop.call(lambda: (client := self._choice.open_client) and client.has_shell):
            raise UsageError("There is no shell to detach from.")
        self._follow(lambda client, _: client.detach())
        line = self._notebook.status.view.value["reattach"]
        self._print(f"Detached. The shell goes on until its VM expires. To reattach:\n{line}\n")

    def _sessions(self) -> None:
        self._print(sessions.table_of_sessions())

    def _stop(
        self, all: bool, session: str = "", target: str | None = None, profile: str | None = None
    ) -> None:
        if all and session:
            raise UsageError("%agentcore stop takes a session or --all, but not both.")
        own = loop.call(lambda: self._choice.current.destination if self._choice.current else None)
        session = session or (
            own.session_id if own else self._choice.settings.session_id or self._choice.settings.name or ""
        )
        if (
            not all
            and own
            and session == own.session_id
            and not (target or profile or own.settings.presigned_url)
        ):
            chosen = [own]
        elif all or session:
            chosen = self._wait_for(partial(sessions.to_stop, [] if all else [session], target, profile))
        else:
            raise UsageError("This notebook has no session. Name one from `%agentcore sessions`.")
        if own and not own.settings.presigned_url and any(map(own.is_at, chosen)):
            if client := self._choice.open_client:
                self._follow(lambda *_: client.run_exit_trap())
            # Its own has any token that the record lacks.
            chosen = [own if own.is_at(each) and not profile else each for each in chosen]
        if not chosen:
            self._print(sessions.nothing_to_stop(target))
        self._stop_all(chosen, own)

    def _stop_all(self, chosen: list[Destination], own: Destination | None) -> None:
        stopped: list[StopReport] = []
        try:
            self._wait_for(partial(stop_vms, chosen, stopped.append))
        finally:
            self._print("".join(f"{report}\n" for report in stopped))
            if own and any(own.is_at(report.destination) for report in stopped):
                loop.submit(self._choice.forget_session()).result()

    def _targets(self, **flags: str) -> None:
        settings = Settings.load(**self._choice.flags | flags)
        table, problems = self._wait_for(lambda: sessions.table_of_targets(settings))
        self._print(table)
        for problem in problems:
            self._frontend.notify(problem)

    def _put(self, local: list[str], remote: str = ".", timeout: str | None = None) -> None:
        from agentcore_kernel.files.upload import report

        self._print(report(local, self._follow(lambda client, _: client.put(local, remote, timeout))) + "\n")

    def _get(self, remote: list[str], local: str = ".", timeout: str | None = None) -> None:
        from agentcore_kernel.files.download import report

        self._print(report(remote, self._follow(lambda client, _: client.get(remote, local, timeout))) + "\n")

    def _sync(self, **given: Any) -> None:
        self._mirror("sync", **given)

    def _pull(self, path: Sequence[str] = (), **given: Any) -> None:
        self._mirror("pull", paths=path, **given)

    def _mirror(self, verb: str, no_ignore: bool, **given: Any) -> None:
        synced = self._follow(lambda client, _: client.mirror(verb, ignore=not no_ignore, **given))
        self._show_at_length(f"{synced}\n")

    def _diff(self, local: str, remote: str, no_ignore: bool, timeout: str | None = None) -> None:
        from agentcore_kernel.files.sync.patch import for_screen

        patch = self._follow(lambda client, _: client.diff(local, remote, not no_ignore, timeout))
        self._show_at_length(for_screen(patch) or "The VM has changed nothing.\n")

    def _show_at_length(self, text: str) -> None:
        """As a cell's output, so that its limits apply."""

        async def emit(_: Client, job: Job[None]) -> None:
            job.emit(text.encode())

        self._follow(emit)

    def _edit(self, remote: str) -> None:
        """Asks the page that ran the cell to open one of the VM's files."""
        from agentcore_kernel.files.chores import explaining
        from agentcore_kernel.files.entries import Kind
        from agentcore_kernel.files.operations import resolve

        # JupyterLab's notebooks send this with each cell. Their comm can't tell us, since it may open later.
        if "deletedCells" not in self._notebook.request_metadata:
            raise UsageError(NEEDS_LAB)
        with explaining(f"{remote} can't be opened", ""):
            found = self._follow(lambda client, _: client.do_chores(lambda chores: resolve(chores, remote)))
        view = self._notebook.status.view.value
        where = {"target": view["target"], "session": view["session"], "path": found.path}
        self._notebook.tell_page("agentcore_edit", where | {"isFolder": found.kind is Kind.FOLDER})
        self._print(printable(f"Asked JupyterLab to open {found.path}.") + "\n")

    def _forward(self, port: str, close: bool, local_port: str | None = None) -> None:
        from agentcore_kernel.jupyter.widgets.forward import forward_bundle
        from agentcore_kernel.ports.numbers import port_in

        there, here = port_in(port), local_port and port_in(local_port)
        same = [
            each
            for each in loop.call(lambda: list(self._choice.forwarders))
            if there in (each.port, close and each.address[1]) and here in (None, each.address[1])
        ]
        if not close:
            # A cell that is run again keeps its link.
            forwarder = same[0] if same else self._follow(lambda client, _: client.forward(there, here))
            return self._frontend.show(forward_bundle(self._notebook, forwarder))
        for each in same:
            loop.submit(each.close()).result()
        self._print(f"Port {there} is {'no longer' if same else 'not'} forwarded.\n")

    def _env(self, agent: bool, name: Sequence[str] = ()) -> None:
        if (len(name) > 1) if agent else not name:
            raise UsageError("Write `%agentcore env NAME...`, or `%agentcore env --agent [PID]`.")
        if agent:
            self._print(f"{self._follow(lambda client, _: client.load_agent_env(next(iter(name), None)))}\n")
        else:
            self._export(name)

    def _export(self, name: Sequence[str]) -> None:
        if any("=" in each for each in name):
            raise UsageError("Give only the name: a value here would be saved in the notebook.")
        values = {each: os.environ.get(each) or self._ask_secret(each) for each in name}

        async def export(client: Client, _: object) -> None:
            await (await client.cells()).assign(values, export=True)

        self._follow(export)

    def _ask_secret(self, name: str) -> str:
        keyboard = self._frontend.keyboard
        if not keyboard:
            raise UsageError(
                f"{name} is not set here, and this client allows no input. Export it before starting."
            )
        answer = keyboard.ask_secret(f"{name}: ", lambda: not self._runner.is_interrupted)
        if answer is None:
            raise CellInterruptedError(INTERRUPTED)
        return answer

    def _help(self) -> None:
        self._print(help_text())

    def _follow(self, work: Work[T], tap: Tap = show_all) -> T:
        return self._runner.follow(self._frontend, work, tap)

    def _wait_for(self, work: Callable[[], T]) -> T:
        return self._runner.wait_for(self._frontend, work)

    def _print(self, text: str) -> None:
        self._frontend.write("stdout", text)
